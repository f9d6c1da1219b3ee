// The extension module, its errors and its enums.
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

PyObject* not_supported_error = nullptr;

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

template <class Enum>
void bind_enum(py::module_& module, char const* name, char const* doc) {
    py::enum_<Enum> bound(module, name, doc, py::module_local());
    for (auto const& entry : _enum_info(Enum{})) bound.value(entry.name, static_cast<Enum>(entry.value));
}

}  // namespace

void raise(fe::error_t const& error) {
    PyErr_SetObject(exception_for(error.code), to_str(error.err_msg).ptr());
    throw py::error_already_set();
}

void bind_errors(py::module_& module) {
    auto& type =
        py::register_local_exception<fe::cudnnGraphNotSupportedException>(module, "cudnnGraphNotSupportedError");
    type.doc() = "The request is valid, but nothing can run it on this GPU and cuDNN: the signal to fall back.";
    not_supported_error = type.ptr();
}

void bind_enums(py::module_& module) {
    bind_enum<fe::DataType_t>(module, "data_type", "The type of a tensor's elements, or of a computation.");
    bind_enum<fe::HeurMode_t>(module, "heur_mode",
                              "A source of candidate plans: A is quick, B slower, and FALLBACK is the most general.");
    bind_enum<fe::BuildPlanPolicy_t>(module, "build_plan_policy",
                                     "Whether build_plans builds the first candidate that works, or all.");
    bind_enum<fe::TensorReordering_t>(module, "tensor_reordering", "A blocked order of a tensor's elements in memory.");
    bind_enum<fe::AttentionImplementation_t>(module, "attention_implementation",
                                             "Whether cuDNN is given attention as one operation or as primitives.");
    bind_enum<fe::DiagonalAlignment_t>(module, "diagonal_alignment",
                                       "The corner of the scores in which a causal mask's diagonal ends.");
    bind_enum<fe::ReductionMode_t>(module, "reduction_mode", "How a reduction combines elements.");
    bind_enum<fe::BehaviorNote_t>(module, "behavior_note", "A fact about how an engine runs, for plan filters.");
    bind_enum<fe::NumericalNote_t>(module, "numerical_note", "A fact about an engine's arithmetic, for plan filters.");
    bind_enum<fe::graph::ScalarType>(module, "scalar_type",
                                     "Whether a scalar is passed at each launch or compiled into the kernel.");
    bind_enum<fe::ReshapeMode_t>(module, "reshape_mode",
                                 "Whether a reshape views the same memory, or keeps the logical order of elements.");
    bind_enum<fe::KnobType_t>(module, "knob_type", "The name of an engine's tuning parameter.");
    bind_enum<fe::ConvolutionMode_t>(module, "convolution_mode", "Whether the filter is flipped (CONVOLUTION) or not.");
    bind_enum<fe::NormFwdPhase_t>(module, "norm_forward_phase",
                                  "Whether a normalization also gives the statistics for training.");
    bind_enum<fe::MoeGroupedMatmulMode_t>(module, "moe_grouped_matmul_mode",
                                          "Whether a grouped matmul gathers or scatters its tokens.");
    bind_enum<fe::ResampleMode_t>(module, "resample_mode", "The kind of pooling or interpolation.");
    bind_enum<fe::PaddingMode_t>(module, "padding_mode", "What a resampling window reads outside the tensor.");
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
    GraphClass graph(module, "_Graph", py::module_local());
    bind_structure(graph);
    bind_introspection(graph);
    bind_plans(module, graph);
    bind_execution(graph);
    bind_tuning(graph);
    bind_explain(module, graph);
}
