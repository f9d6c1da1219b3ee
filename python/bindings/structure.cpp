// A graph's settings, tensors, nodes and JSON. Every operation is added through the one list of its ports and fields.
#include "values.h"

namespace bindings {
namespace {

using fe::detail::RecordReader;
using fe::detail::Tally;
using fe::detail::Tensors;
using fe::detail::Value;

/// A tensor, or a list of them, as positions in `tensors`.
Value to_reference(py::handle port, py::handle object, Tensors& tensors, bool in_list = false) {
    if (object.is_none()) return {};
    if (py::isinstance<Tensor_attributes>(object)) {
        tensors.push_back(object.cast<Tensor>());
        return Value(Value::INTEGER, static_cast<int64_t>(tensors.size() - 1));
    }
    if (in_list || !py::isinstance<py::list>(object)) {
        throw py::type_error(std::string(py::str(port)) + " must be a cudnn.tensor, not " + type_name(object) +
                             "; make one with graph.tensor or graph.tensor_like");
    }
    Value list(Value::LIST);
    for (py::handle item : object) list.push(to_reference(port, item, tensors, true));
    return list;
}

Value to_ports(py::dict const& ports, Tensors& tensors) {
    Value record(Value::RECORD);
    record.items.reserve(ports.size());
    for (auto const& port : ports) record.put(py::str(port.first), to_reference(port.first, port.second, tensors));
    return record;
}

/// Takes subgraphs as Python callables.
class CallReader final : public RecordReader {
public:
    CallReader(Value const& record, Source const& source, py::dict callbacks)
        : RecordReader(record, source), callbacks_(std::move(callbacks)) {}

    void subgraph(char const* name, fe::detail::Subgraph& body) override {
        if (!callbacks_.contains(name)) return;
        // A build copies nodes with no GIL, so a copy must not count a reference of Python's.
        std::shared_ptr<py::object> const function(new py::object(callbacks_[name]), [](py::object* last) {
            py::gil_scoped_acquire const held;
            delete last;
        });
        body.callback = [function](std::shared_ptr<fe::graph::Graph> inner, Tensor const& x) {
            return (*function)(PyGraph{std::move(inner)}, x).cast<Tensor>();
        };
    }

private:
    py::dict callbacks_;
};

Tensors add_node(PyGraph& self, std::string const& operation, py::handle name, py::handle compute,
                 py::dict const& inputs, py::dict const& outputs, py::dict const& fields, py::dict const& callbacks) {
    if (!name.is_none() && !py::isinstance<py::str>(name))
        throw py::type_error(operation + ": name must be a str, not " + type_name(name));
    Tensors tensors;
    Value record = to_value(fields);
    record.items.reserve(record.items.size() + 4);
    record.put("name", to_value(name));
    record.put("compute_data_type", Value(fe::detail::concat({to_data_type(compute)})));
    record.put("inputs", to_ports(inputs, tensors));
    record.put("outputs", to_ports(outputs, tensors));
    auto const node = fe::detail::make_node(fe::detail::tag_of(operation.c_str()));
    if (!node) throw py::value_error("there is no operation " + operation);
    RecordReader::Source const source{tensors, {}};
    fe::error_t const result = CallReader(record, source, callbacks).read(*node);
    if (result.is_bad()) throw py::type_error(operation + ": " + result.err_msg);
    return self->_add(node);
}

Tensor add_scalar(PyGraph& self, py::handle value, fe::graph::ScalarType kind) {
    if (!PyIndex_Check(value.ptr()))
        return self->tensor(static_cast<float>(py::float_(py::reinterpret_borrow<py::object>(value))), kind);
    py::detail::make_caster<int64_t> caster;
    if (!caster.load(value, true))
        throw py::value_error("the scalar " + std::string(py::repr(value)) + " does not fit in INT64");
    auto const number = static_cast<int64_t>(caster);
    return number == static_cast<int32_t>(number) ? self->tensor(static_cast<int32_t>(number), kind)
                                                  : self->tensor(number, kind);
}

}  // namespace

void bind_structure(GraphClass& graph) {
    graph.def(py::init<>())
        .def(py::init<PyGraph const&>())
        .def("_configure",
             [](PyGraph& self, std::string const& name, fe::DataType_t io, fe::DataType_t intermediate,
                fe::DataType_t compute, py::object const& handle, int32_t sm_count, int32_t sm_version,
                std::shared_ptr<fe::DeviceProperties> const& device, std::shared_ptr<fe::KernelCache> const& kernels,
                bool dynamic_shapes, bool override_shapes, bool replay_expected, py::handle retention) {
                 if (EnumCaster<fe::CudaGraphRetention_t> given; given.load(retention, false)) {
                     self->set_cuda_graph_retention(given.value);
                 } else if (!retention.is_none()) {
                     throw py::type_error("cuda_graph_retention must be a cudnn.cuda_graph_retention, not " +
                                          type_name(retention));
                 }
                 to_handle(handle);  // A bad one is refused here, and not at its first use.
                 self.handle = handle;
                 self.replay_expected = replay_expected;
                 self->set_name(name).set_io_data_type(io).set_intermediate_data_type(intermediate);
                 self->set_compute_data_type(compute).set_sm_count(sm_count).set_sm_version(sm_version);
                 self->set_device_properties(device).set_dynamic_shape_enabled(dynamic_shapes);
                 self->set_override_shape_enabled(override_shapes).set_kernel_cache(kernels);
             })
        .def(
            "waive_cures", [](PyGraph& self, std::vector<std::string> const& ids) { check(self->waive_cures(ids)); },
            py::arg("ids"),
            "Leaves out the cures of these faults of cuDNN, for data that cannot trigger them. Call it before the "
            "build. The ids are those of docs/faults.md and docs/attention-support.md, and replace the last call's.")
        .def(
            "get_cures", [](PyGraph const& self) { return self->get_cures(); },
            "After a build or a load: the ids of the faults whose cures are part of the launch.")
        .def("_declare", [](PyGraph& self, Tensor_attributes const& attributes) { return self->tensor(attributes); })
        .def("_copy_tensor",
             [](PyGraph& self, Tensor const& model, std::string const& name) { return self->tensor_like(model, name); })
        .def(
            "tensor_scalar",
            [](PyGraph& self, py::handle value, fe::graph::ScalarType kind, std::string const& name) {
                Tensor scalar = add_scalar(self, value, kind);
                if (!name.empty()) scalar->set_name(name);
                return scalar;
            },
            "value"_a, "scalar_type"_a = fe::graph::ScalarType::RUNTIME_PARAM, "name"_a = "",
            "A scalar that the graph holds: FLOAT for a float, INT32 or INT64 for an int.")
        .def("_add_node", add_node)
        .def("_custom_reduction",
             [](PyGraph& self, Tensors const& inputs, py::function const& reducer, Dims const& axes,
                std::vector<fe::DataType_t> const& types, std::string const& name) {
                 auto const trace = [&](std::shared_ptr<fe::graph::Graph> inner, Tensors const& left,
                                        Tensors const& right) {
                     return reducer(PyGraph{std::move(inner)}, left, right).cast<Tensors>();
                 };
                 auto attributes = fe::graph::Custom_reduction_attributes().set_name(name).set_reducer(trace);
                 return self->custom_reduction(inputs,
                                               attributes.set_reduction_dims(axes).set_compute_data_types(types));
             })
        .def(
            "query_tensor_attributes_of_uid",
            [](PyGraph const& self, int64_t uid) {
                Tensor copy = fe::detail::make_tensor();
                check(self->query_tensor_attributes_of_uid(uid, *copy));
                return copy;
            },
            "uid"_a, "A copy of the tensor with this uid.")
        .def(
            "key", [](PyGraph const& self) { return self->key(); }, "A hash of all that reaches cuDNN.")
        .def_static("_check_saved_size",
                    [](size_t bytes) {
                        fe::error_t const result = Tally{bytes}.check();
                        if (result.is_bad()) raise(fe::detail::within({"the data cannot be read"}, result));
                    })
        .def_static("_check_json_size",
                    [](py::str const& text) {
                        fe::error_t const result = measure(text);
                        if (result.is_bad()) raise(fe::detail::unreadable_json(result));
                    })
        .def("_read_json",
             [](PyGraph& self, py::handle json) {
                 check(self->_state.read(to_value(json), fe::detail::make_node<>, self->context._settings));
             })
        .def("__repr__", [](PyGraph const& self) { return self->print(); });
}

}  // namespace bindings
