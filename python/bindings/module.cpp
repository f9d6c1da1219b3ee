// The extension module, and its errors.
#include "bindings.h"

cudnn_frontend::detail::Library cudnn_frontend::cudnn_dlhandle = nullptr;

namespace bindings {

py::str to_str(std::string const& text) {
    PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<py::ssize_t>(text.size()), "replace");
    if (!decoded) throw py::error_already_set();
    return py::reinterpret_steal<py::str>(decoded);
}

std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

namespace {

PyObject *not_supported_error = nullptr, *engine_refusal = nullptr;

PyObject* exception_for(fe::error_code_t code) {
    switch (code) {
        case fe::error_code_t::GRAPH_NOT_SUPPORTED:
        case fe::error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED:
        case fe::error_code_t::HEURISTIC_QUERY_FAILED:
        case fe::error_code_t::UNSUPPORTED_GRAPH_FORMAT: return not_supported_error;
        case fe::error_code_t::ATTRIBUTE_NOT_SET:
        case fe::error_code_t::SHAPE_DEDUCTION_FAILED:
        case fe::error_code_t::INVALID_TENSOR_NAME:
        case fe::error_code_t::INVALID_VARIANT_PACK: return PyExc_ValueError;
        default: return PyExc_RuntimeError;
    }
}

}  // namespace

void raise(fe::error_t const& error) {
    PyErr_SetObject(exception_for(error.code), to_str(error.err_msg).ptr());
    throw py::error_already_set();
}

void check_engine(fe::error_t const& result) {
    if (result.is_good()) return;
    if (exception_for(result.code) != not_supported_error) raise(result);
    PyErr_SetObject(engine_refusal, to_str(result.err_msg).ptr());
    throw py::error_already_set();
}

void bind_errors(py::module_& module) {
    auto& type =
        py::register_local_exception<fe::cudnnGraphNotSupportedException>(module, "cudnnGraphNotSupportedError");
    type.doc() = "The request is valid, but nothing can run it on this GPU and cuDNN: the signal to fall back.";
    not_supported_error = type.ptr();
    py::tuple const bases = py::make_tuple(type, py::handle(PyExc_RuntimeError));
    engine_refusal = py::exception<void>(module, "_EngineRefusal", bases).release().ptr();
}

}  // namespace bindings

PYBIND11_MODULE(_compiled_module, module) {
    using namespace bindings;
    module.attr("__version__") = fe::detail::concat(
        {CUDNN_FRONTEND_MAJOR_VERSION, ".", CUDNN_FRONTEND_MINOR_VERSION, ".", CUDNN_FRONTEND_PATCH_VERSION});
#ifdef __OPTIMIZE__
    module.attr("_optimized") = true;
#else
    module.attr("_optimized") = false;
#endif
    bind_errors(module);
    bind_enums(module);
    bind_backend(module);
    bind_cuda_runtime(module);
    bind_handles(module);
    bind_tensor(module);
    bind_attention_support(module);
    bind_cache(module);
    bind_recipes(module);
    bind_shortcuts(module);
    bind_xla(module);
    GraphClass graph(module, "_Graph", py::module_local());
    bind_structure(graph);
    bind_introspection(graph);
    bind_plans(module, graph);
    bind_execution(graph);
    bind_backward(graph);
    bind_tuning(graph);
    bind_explain(module, graph);
}
