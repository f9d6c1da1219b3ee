// cudnn.tensor.
#include "bindings.h"

namespace bindings {
namespace {

template <class Argument>
auto chained(Tensor_attributes& (Tensor_attributes::*setter)(Argument)) {
    return [setter](Tensor const& self, Argument value) { return ((*self).*setter)(value), self; };
}

/// For a setter of integers. pybind11's own refusal would bury the tensor and the value in a list of signatures.
template <class Argument>
auto checked(Tensor_attributes& (Tensor_attributes::*setter)(Argument), char const* what, char const* wanted) {
    return [=](Tensor const& self, py::handle value) {
        py::detail::make_caster<Argument> caster;
        if (!caster.load(value, true)) {
            throw py::type_error(fe::detail::concat({"tensor ", self, ": ", what, " must be ", wanted,
                                                     " of at most 64 bits, not ", std::string(py::repr(value))}));
        }
        return ((*self).*setter)(py::detail::cast_op<Argument>(std::move(caster))), self;
    };
}

Tensor set_alignment_value(Tensor const& self, int64_t value) {
    if (value >= 1) return self->_data().value_multiple = value, self;
    throw py::value_error(
        fe::detail::concat({"tensor ", self, ": alignment_value is ", value, "; it must be positive"}));
}

}  // namespace

fe::DataType_t to_data_type(py::handle object) {
    if (EnumCaster<fe::DataType_t> type; type.load(object, false)) return type.value;
    return py::module_::import("cudnn.datatypes").attr("_to_data_type")(object).cast<fe::DataType_t>();
}

void bind_tensor(py::module_& module) {
    using T = Tensor_attributes;
    auto const get_name = [](T const& self) { return to_str(self.get_name()); };
    auto const set_data_type = [](Tensor const& self, py::handle type) {
        return self->set_data_type(to_data_type(type)), self;
    };
    py::class_<T, Tensor>(module, "tensor", py::module_local(),
                          "A tensor of a graph. Setters return the tensor itself.")
        .def(py::init<>())
        .def_property("name", get_name, chained(&T::set_name), "The name that messages and pictures show.")
        .def_property("data_type", &T::get_data_type, set_data_type, "The type of the elements.")
        .def_property("dim", &T::get_dim, checked(&T::set_dim, "dim", "a list of ints"), "The size of each dimension.")
        .def_property("stride", &T::get_stride, checked(&T::set_stride, "stride", "a list of ints"),
                      "The step of each dimension, in elements.")
        .def_property("uid", &T::get_uid, checked(&T::set_uid, "uid", "an int"),
                      "The number that stands for the tensor in execute.")
        .def_property("is_virtual", &T::get_is_virtual, chained(&T::set_is_virtual),
                      "Whether it has no memory of its own.")
        .def_property("is_pass_by_value", &T::get_is_pass_by_value, chained(&T::set_is_pass_by_value),
                      "Whether it is one element, read from host memory.")
        .def_property("reordering_type", &T::get_reordering_type, chained(&T::set_reordering_type),
                      "The blocked order of its elements, if any.")
        .def_property("ragged_offset_multiplier", &T::get_ragged_offset_multiplier,
                      chained(&T::set_ragged_offset_multiplier), "The elements in one unit of the ragged offsets.")
        .def_property(
            "alignment_value", [](Tensor const& self) { return fe::detail::data(self).value_multiple; },
            set_alignment_value, "A promise that its values, such as offsets, are multiples of this number.")
        .def_property(
            "ragged_offset", [](Tensor const& self) { return fe::detail::data(self).ragged_offset; },
            chained(&T::set_ragged_offset), "The tensor of the start of each batch in packed memory, or None.")
        .def(
            "validate", [](T const& self) { check(self.validate()); }, "Checks this tensor alone.")
        .def("set_alignment_value", set_alignment_value, "value"_a,
             "Sets `alignment_value`. The alignment of an address is set_alignment.")
        .def("set_name", chained(&T::set_name), "name"_a, "Sets `name`.")
        .def("get_name", get_name, "The name that messages and pictures show.")
        .def("set_dim", checked(&T::set_dim, "dim", "a list of ints"), "dim"_a, "Sets `dim`.")
        .def("get_dim", &T::get_dim, "The size of each dimension.")
        .def("set_stride", checked(&T::set_stride, "stride", "a list of ints"), "stride"_a, "Sets `stride`.")
        .def("get_stride", &T::get_stride, "The step of each dimension, in elements.")
        .def("set_data_type", set_data_type, "data_type"_a = fe::DataType_t::NOT_SET,
             "Sets `data_type`, from a cudnn.data_type or a framework's dtype.")
        .def("set_data_type", set_data_type, "dtype"_a)
        .def("get_data_type", &T::get_data_type, "The type of the elements.")
        .def("set_uid", checked(&T::set_uid, "uid", "an int"), "uid"_a, "Sets `uid`.")
        .def("_has_uid", &T::has_uid)
        .def("get_uid", &T::get_uid, "The number that stands for the tensor in execute.")
        .def("set_output", chained(&T::set_output), "value"_a,
             "Makes a result an output, which has memory, or virtual again.")
        .def("set_is_virtual", chained(&T::set_is_virtual), "value"_a, "Sets `is_virtual`.")
        .def("get_is_virtual", &T::get_is_virtual, "Whether it has no memory of its own.")
        .def("set_is_pass_by_value", chained(&T::set_is_pass_by_value), "value"_a, "Sets `is_pass_by_value`.")
        .def("get_is_pass_by_value", &T::get_is_pass_by_value, "Whether it is one element, read from host memory.")
        .def("set_ragged_offset", chained(&T::set_ragged_offset), "ragged_offset"_a, "Sets `ragged_offset`.")
        .def("set_ragged_offset_multiplier", chained(&T::set_ragged_offset_multiplier), "multiplier"_a,
             "Sets `ragged_offset_multiplier`.")
        .def("get_ragged_offset_multiplier", &T::get_ragged_offset_multiplier,
             "The elements in one unit of the ragged offsets.")
        .def("set_reordering_type", chained(&T::set_reordering_type), "reordering_type"_a, "Sets `reordering_type`.")
        .def("get_reordering_type", &T::get_reordering_type, "The blocked order of its elements, if any.")
        .def("set_alignment", chained(&T::set_alignment), "Promises that its address is a multiple of so many bytes.")
        .def("get_alignment", &T::get_alignment, "The promised alignment of its address, in bytes; 16 by default.")
        .def(
            "set_vector_count_and_dimension",
            [](Tensor const& self, int64_t count, int64_t axis) {
                return self->set_vector_count_and_dimension(count, axis), self;
            },
            "Packs `count` elements of one dimension into a vector.")
        .def("get_vector_count", &T::get_vector_count, "The elements in one vector.")
        .def("get_vector_dimension", &T::get_vector_dimension, "The dimension that is packed into vectors.")
        .def("get_has_compile_time_constant", &T::get_has_compile_time_constant,
             "Whether it is a scalar that is compiled into the kernel.")
        .def("__repr__", fe::detail::tensor_to_json);

    module.def("_pointwise_mode",
               [](int number) { return fe::detail::concat({static_cast<fe::PointwiseMode_t>(number)}); });
    module.def("_describe_dlpack", [](py::handle object) {
        Buffer const buffer = read_dlpack(object);
        return py::make_tuple(buffer.dims, buffer.strides, buffer.type, buffer.on_host);
    });
}

}  // namespace bindings
