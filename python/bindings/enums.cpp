// Makes the enum classes, and converts their members.
#include "bindings.h"

namespace bindings {

bool PythonEnum::read(py::handle object, int64_t& number) const {
    if (py::type::handle_of(object).ptr() != type) return false;
    for (auto const& [known, value] : members) {
        if (known == object.ptr()) return number = value, true;
    }
    return number = object.attr("value").cast<int64_t>(), true;
}

py::object PythonEnum::member(int64_t number) const {
    for (auto const& [known, value] : members) {
        if (value == number) return py::reinterpret_borrow<py::object>(known);
    }
    return py::handle(type)(number);
}

namespace {

void bind_enum(py::module_& module, PythonEnum& bound, fe::detail::EnumInfo const& info, char const* name,
               char const* doc) {
    py::dict members;
    for (auto const& entry : info) members[entry.name] = entry.value;
    py::object const type =
        py::module_::import("cudnn._enums").attr("Member")(name, members, "module"_a = module.attr("__name__"));
    type.attr("__doc__") = doc;
    module.attr(name) = type;
    bound.type = type.inc_ref().ptr();
    for (auto const& entry : info)
        bound.members.emplace_back(py::object(type.attr(entry.name)).release().ptr(), entry.value);
}

}  // namespace

void bind_enums(py::module_& module) {
#define CUDNN_FRONTEND_BIND(Enum, name, doc) \
    bind_enum(module, python_enum<fe::Enum>, _enum_info(fe::Enum{}), name, doc);
    CUDNN_FRONTEND_PYTHON_ENUMS(CUDNN_FRONTEND_BIND)
#undef CUDNN_FRONTEND_BIND
}

}  // namespace bindings
