// The library's enums, as classes of Python's enum module.
#pragma once

#include <pybind11/pybind11.h>

#include <cudnn_frontend/core/enums.h>

// X(C++ type, Python name, docstring)
// clang-format off
#define CUDNN_FRONTEND_PYTHON_ENUMS(X) \
    X(DataType_t, "data_type", \
      "The type of a tensor's elements, or of a computation.") \
    X(HeurMode_t, "heur_mode", \
      "A source of candidate plans: A is quick, B slower, and FALLBACK is the most general.") \
    X(BuildPlanPolicy_t, "build_plan_policy", \
      "Whether build_plans builds the first candidate that works, or all.") \
    X(TensorReordering_t, "tensor_reordering", \
      "A blocked order of a tensor's elements in memory.") \
    X(AttentionImplementation_t, "attention_implementation", \
      "Whether cuDNN is given attention as one operation or as primitives.") \
    X(DiagonalAlignment_t, "diagonal_alignment", \
      "The corner of the scores in which a causal mask's diagonal ends.") \
    X(ReductionMode_t, "reduction_mode", \
      "How a reduction combines elements.") \
    X(BehaviorNote_t, "behavior_note", \
      "A fact about how an engine runs, for plan filters.") \
    X(NumericalNote_t, "numerical_note", \
      "A fact about an engine's arithmetic, for plan filters.") \
    X(graph::ScalarType, "scalar_type", \
      "Whether a scalar is passed at each launch or compiled into the kernel.") \
    X(ReshapeMode_t, "reshape_mode", \
      "Whether a reshape views the same memory, or keeps the logical order of elements.") \
    X(KnobType_t, "knob_type", \
      "The name of an engine's tuning parameter.") \
    X(ConvolutionMode_t, "convolution_mode", \
      "Whether the filter is flipped (CONVOLUTION) or not.") \
    X(NormFwdPhase_t, "norm_forward_phase", \
      "Whether a normalization also gives the statistics for training.") \
    X(MoeGroupedMatmulMode_t, "moe_grouped_matmul_mode", \
      "Whether a grouped matmul gathers or scatters its tokens.") \
    X(ResampleMode_t, "resample_mode", \
      "The kind of pooling or interpolation.") \
    X(PaddingMode_t, "padding_mode", \
      "What a resampling window reads outside the tensor.") \
    X(CudaGraphRetention_t, "cuda_graph_retention", \
      "Whether a CUDA graph that is recorded from a plan keeps it alive.")
// clang-format on

namespace bindings {

/// One enum's class and members, which last as long as the process.
struct PythonEnum {
    PyObject* type = nullptr;
    std::vector<std::pair<PyObject*, int64_t>> members;

    /// False for an object of another class.
    bool read(pybind11::handle object, int64_t& number) const;
    pybind11::object member(int64_t number) const;
};

template <class Enum>
inline PythonEnum python_enum;

template <class Enum>
struct EnumCaster {
    Enum value{};

    bool load(pybind11::handle object, bool /*converts*/) {
        int64_t number = 0;
        return python_enum<Enum>.read(object, number) && (value = static_cast<Enum>(number), true);
    }

    static pybind11::handle cast(Enum given, pybind11::return_value_policy, pybind11::handle) {
        return python_enum<Enum>.member(static_cast<int64_t>(given)).release();
    }

    template <class>
    using cast_op_type = Enum&;
    operator Enum&() { return value; }
};

}  // namespace bindings

#define CUDNN_FRONTEND_CASTER(Enum, python_name, doc)                                                         \
    template <>                                                                                               \
    struct pybind11::detail::type_caster<cudnn_frontend::Enum> : bindings::EnumCaster<cudnn_frontend::Enum> { \
        static constexpr auto name = const_name("cudnn." python_name);                                        \
    };
CUDNN_FRONTEND_PYTHON_ENUMS(CUDNN_FRONTEND_CASTER)
#undef CUDNN_FRONTEND_CASTER
