// The pass that replaces composite nodes by primitive ones. It never changes a tensor of the user's.
#pragma once

#include "tensor_index.h"

namespace cudnn_frontend::detail {

/// An engine with its knobs, as parallel lists of KnobType_t numbers and values.
struct EngineChoice {
    int64_t engine = -1;
    Dims knobs;
    Dims values;

    CUDNN_FRONTEND_OUTLINED void add(KnobType_t knob, int64_t value) {
        knobs.push_back(static_cast<int64_t>(knob));
        values.push_back(value);
    }
};

/// What a family of engines would get wrong in a graph. One with a fault is barred.
struct EngineFaults {
    std::string cublaslt;
    std::string compiled;     ///< Those that compile a kernel for the graph.
    std::string precompiled;  ///< All others.
    std::string elementwise;  ///< Engine 1 of graphs with only pointwise operations and reductions.
    int64_t shunned = -1;     ///< An engine that is wrong only for rare values: offered if no other is, and not barred.
};

/// Where the memory of a real tensor that the user never sees comes from.
struct Placement {
    Tensor source;         ///< A tensor of the user's, or null for the workspace.
    int64_t offset = 0;    ///< Bytes into the source.
    int64_t bytes = 0;     ///< Size in the workspace.
    bool zeroed = false;   ///< Cleared before each launch.
    std::string contents;  ///< Copied from the host before each launch.
};

class Expansion {
public:
    CUDNN_FRONTEND_OUTLINED Expansion(Settings const& graph_settings, Nodes const& nodes) : settings(graph_settings) {
        for (auto const& node : nodes) {
            PortList const ports(*node);
            for (auto const& use : ports.uses) {
                bool const seen = uses_.has(*use.tensor);
                if (!use.port.is_input()) {
                    uses_.set(*use.tensor, WRITTEN);
                } else if (uses_.find(*use.tensor) != WRITTEN) {
                    uses_.set(*use.tensor, seen ? READ_OFTEN : READ_ONCE);
                }
            }
        }
    }

    /// Appends the primitive form of `nodes`. It recurses only as deep as composites are made of composites.
    CUDNN_FRONTEND_OUTLINED void flatten(Nodes const& nodes, Nodes& primitives) {
        for (auto const& node : nodes) {
            Nodes parts;
            if (node->expand(*this, parts)) {
                flatten(parts, primitives);
            } else {
                primitives.push_back(node);
            }
        }
    }

    /// Another description of the source's memory, under a uid of its own.
    CUDNN_FRONTEND_OUTLINED Tensor alias(Tensor const& source, Dims const& dims, Dims const& strides,
                                         int64_t offset = 0) {
        Tensor view = make_tensor(*source);
        view->set_dim(dims).set_stride(strides).clear_uid();
        place_in(view, source, offset);
        return view;
    }

    /// Has `view`, even if it is virtual, stand for the source's memory from a byte offset on.
    CUDNN_FRONTEND_OUTLINED void place_in(Tensor const& view, Tensor const& source, int64_t offset) {
        Placement placement;
        if (Placement const* inner = find(source)) placement = *inner;
        if (!placement.source) placement.source = source;
        placement.offset += offset;
        place(view, placement);
    }

    /// The same tensor to cuDNN, with other dims and strides. It keeps the uid, which is the only link to a producer,
    /// unless cuDNN would then meet one input uid with two descriptions.
    CUDNN_FRONTEND_OUTLINED Tensor redescribe(Tensor const& source, Dims const& dims, Dims const& strides) {
        Tensor view = alias(source, dims, strides);
        if (uses_.find(source) != READ_OFTEN && source->has_uid()) view->set_uid(source->get_uid());
        return view;
    }

    CUDNN_FRONTEND_OUTLINED Tensor transposed(Tensor const& source) {
        return redescribe(source, swap_last_two(data(source).dim), swap_last_two(data(source).stride));
    }

    /// Gives memory to a virtual tensor of the user's, which stays as it is.
    void materialize(Tensor const& tensor) {
        TensorData const& t = data(tensor);
        place(tensor, {nullptr, 0, t.bytes_of(span(t.dim, t.stride)), false, {}});
    }

    /// Makes `tensor` real, in the workspace.
    CUDNN_FRONTEND_OUTLINED Tensor in_workspace(Tensor tensor, int64_t bytes, bool zeroed = false,
                                                std::string const& contents = {}) {
        tensor->set_output(true);
        place(tensor, {nullptr, 0, bytes, zeroed, contents});
        return tensor;
    }

    Placement const* find(Tensor const& tensor) const {
        size_t const position = positions_.find(tensor);
        return position == IndexMap::ABSENT ? nullptr : &placements_[position];
    }

    bool has_memory(Tensor const& tensor) const {
        Placement const* placement = find(tensor);
        return is_real(tensor) || (placement && (!placement->source || is_real(placement->source)));
    }

    /// What can be promised of the tensor's address.
    int64_t alignment(Tensor const& tensor) const {
        Placement const* placement = find(tensor);
        if (!placement || !placement->source) return data(tensor).alignment;
        return std::gcd(std::gcd(data(tensor).alignment, data(placement->source).alignment), placement->offset);
    }

    /// Has the pointer behind the tensor checked as one that kernels access in wide words. False for a view that no
    /// such pointer can align.
    CUDNN_FRONTEND_COLD bool require_words(Tensor const& tensor) {
        Placement const* placement = find(tensor);
        if (placement && !placement->source) return true;
        aligned.push_back(data(placement ? placement->source : tensor).uid);
        return !placement || placement->offset % 16 == 0 || !data(tensor).has_aligned_rows();
    }

    Settings const& settings;
    EngineChoice required;  ///< Replaces the heuristics, where only one configuration is right.
    EngineFaults faults;
    bool reuses_kernels = true;  ///< False where a kernel from the kernel cache would keep its first shape.
    Dims batch_only;             ///< The uids of tensors whose kernel follows an override of dim 0 and of nothing else.
    Dims queries;                ///< The uids of attention's Q, whose kernel is either for one query or for several.
    Dims aligned;  ///< The uids of tensors that kernels access in wide words, whatever alignment is declared.

private:
    enum Use : size_t { READ_ONCE, READ_OFTEN, WRITTEN };

    CUDNN_FRONTEND_OUTLINED void place(Tensor const& tensor, Placement const& placement) {
        positions_.set(tensor, placements_.size());
        placements_.push_back(placement);
        placed_.push_back(tensor);
    }

    IndexMap uses_;
    IndexMap positions_;
    std::vector<Placement> placements_;
    Tensors placed_;  // Keeps the addresses in `positions_` from being reused.
};

}  // namespace cudnn_frontend::detail
