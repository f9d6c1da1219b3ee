// The pass that replaces composite nodes by primitive ones, and notes what must run around cuDNN's plan. It never
// changes a tensor of the user's.
#pragma once

#include "fault.h"
#include "tensor_index.h"

namespace cudnn_frontend::detail {

constexpr int64_t WORKSPACE_ALIGNMENT = 16;
constexpr int64_t MOST_SEQUENCES = 65535;  ///< Under overrides, the offsets and lengths of cures have room for so many.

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

/// One launch of a kernel of our own, in terms of tensors. kernel/errands.h makes them.
struct Errand {
    std::string kernel;
    Tensors operands;  ///< Its pointers. Any may be null.
    Dims words;
    Dims taken;  ///< For each word that an override may change: its position, the operand, and the axis or 8 + axis.
    int64_t blocks;

    void take_dim(size_t word, size_t operand, size_t axis) { take(word, operand, axis); }
    void take_stride(size_t word, size_t operand, size_t axis) { take(word, operand, MAX_RANK + axis); }

private:
    CUDNN_FRONTEND_COLD void take(size_t word, size_t operand, size_t part) {
        TensorData const& t = data(operands[operand]);
        words[word] = part < MAX_RANK ? t.dim[part] : t.stride[part - MAX_RANK];
        for (size_t number : {word, operand, part}) taken.push_back(static_cast<int64_t>(number));
    }
};

/// What a pointer of attention's plan is to run/detour.h. Ragged offsets come right after their tensor. Blobs store
/// these numbers, and WORDS for each of Q and K: its element's bytes, the codes of its offsets and lengths, 0, its
/// dims and its strides.
struct Role {
    enum : int64_t { NONE, SCALE, LENGTHS, Q, K = Q + 2 };
    static constexpr size_t WORDS = 12;
};

/// Where the memory of a real tensor that the user never sees comes from.
struct Placement {
    Tensor source;       ///< A tensor of the user's, or null for the workspace.
    int64_t offset = 0;  ///< Bytes into either.
    /// In the workspace: the tensor that the memory was made for, and the user's whose dims it follows under overrides.
    Tensor stand_in, leader;
    int64_t batch_bytes = 0, group_bytes = 0;  ///< How it moves with each batch entry and group of heads, in a split.
    int64_t paging = -1;                       ///< One of Paging's addresses, in place of all the above.
    int64_t role = Role::NONE;
};

/// A container of pages, and a pool in the workspace that cuDNN is to take for more of its pages. See
/// Bases::place_pool.
struct Paging {
    enum Address : int64_t { POOL, ORIGIN, ORIGIN_IF_NEAR };

    int64_t uid = 0;         ///< Of the container.
    int64_t page_bytes = 0;  ///< From one page to the next; 0 if nothing is paged.
    int64_t offset = 0;      ///< Of the pool.
    int64_t far_bytes = 0;   ///< The size of a pool for every page, if the one in the workspace is smaller.
};

/// What the overrides of a launch must keep to. Each list has the uids of arguments.
struct ShapeLimits {
    Dims batch_only;  ///< Their kernel follows an override of dim 0 and of nothing else.
    Dims queries;     ///< Attention's Q, whose kernel is either for one query or for several.
    Dims fixed;       ///< A cure depends on their dims and strides.
};

class Expansion {
public:
    CUDNN_FRONTEND_OUTLINED Expansion(Settings const& graph_settings, Nodes const& nodes) : settings(graph_settings) {
        for (auto const& node : nodes) {
            for (auto const& use : uses_of(*node)) {
                bool const seen = uses_.has(*use.tensor);
                if (!use.port.is_input()) {
                    uses_.set(*use.tensor, WRITTEN);
                } else if (uses_.find(*use.tensor) != WRITTEN) {
                    uses_.set(*use.tensor, seen ? READ_OFTEN : READ_ONCE);
                }
            }
        }
    }
    CUDNN_FRONTEND_OUTLINED ~Expansion() = default;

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
        Placement placement = placement_of(source);
        placement.offset += offset;
        place(view, placement);
        // The operation that gave it is gone, and a copy of it must not be written back.
        if (is_written(view) && !is_written(source)) uses_.set(view, READ_OFTEN);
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
        if (!find(tensor)) reserve(tensor, data(tensor).bytes_of(span(data(tensor).dim, data(tensor).stride)), nullptr);
    }

    /// Makes `tensor` real, in the workspace. Its dims follow the overrides of `leader`, if that is given.
    CUDNN_FRONTEND_OUTLINED Tensor in_workspace(Tensor tensor, int64_t bytes, Tensor const& leader = nullptr) {
        tensor->set_output(true);
        reserve(tensor, bytes, leader);
        return tensor;
    }

    CUDNN_FRONTEND_OUTLINED void place(Tensor const& tensor, Placement const& placement) {
        positions_.set(tensor, placements_.size());
        placements_.push_back(placement);
        placed_.push_back(tensor);
    }

    Placement const* find(Tensor const& tensor) const {
        size_t const position = positions_.find(tensor);
        return position == IndexMap::ABSENT ? nullptr : &placements_[position];
    }

    /// A tensor of the user's is its own source.
    CUDNN_FRONTEND_OUTLINED Placement placement_of(Tensor const& tensor) const {
        Placement const* found = find(tensor);
        return found ? *found : Placement{tensor, 0, nullptr, nullptr};
    }

    /// The tensor of the user's that this one shows or stands in for, or null.
    CUDNN_FRONTEND_COLD Tensor origin(Tensor const& tensor) const {
        Placement const placement = placement_of(tensor);
        return placement.source ? placement.source : placement.leader;
    }

    bool is_written(Tensor const& tensor) const { return uses_.find(tensor) == WRITTEN; }
    void note_written(Tensor const& tensor) { uses_.set(tensor, WRITTEN); }

    bool has_memory(Tensor const& tensor) const {
        Placement const* placement = find(tensor);
        return is_real(tensor) || (placement && (!placement->source || is_real(placement->source)));
    }

    /// What can be promised of the tensor's address.
    int64_t alignment(Tensor const& tensor) const {
        Placement const* placement = find(tensor);
        if (!placement) return data(tensor).alignment;
        int64_t const base = placement->source ? data(placement->source).alignment : WORKSPACE_ALIGNMENT;
        return std::gcd(std::gcd(data(tensor).alignment, base), placement->offset);
    }

    /// Has the pointer behind the tensor checked as one that kernels access in wide words. False for a view that no
    /// such pointer can align.
    CUDNN_FRONTEND_COLD bool require_words(Tensor const& tensor) {
        Placement const placement = placement_of(tensor);
        if (placement.offset % 16 != 0 && data(tensor).has_aligned_rows()) return false;
        if (placement.source && !contains(aligned, data(placement.source).uid))
            aligned.push_back(data(placement.source).uid);
        return true;
    }

    /// Notes that a row's cure is part of the launch.
    void note(Fault const& row) { note_cure(cured, row.id); }

    Settings const& settings;
    EngineChoice required;       ///< Replaces the heuristics, where only one configuration is right.
    bool reuses_kernels = true;  ///< False where a kernel from the kernel cache would keep its first shape.
    ShapeLimits limits;
    Dims aligned;     ///< The uids of tensors that kernels access in wide words, whatever alignment is declared.
    Dims positive;    ///< The uids of by-value FLOATs that must be above 0,
    Dims nonzero;     ///< and of those that must not be 0.
    Errand detour{};  ///< The words of the tensors that take other values of such a FLOAT, if any can.
    Paging paging;
    std::string cured;  ///< The ids of the rows whose cures were applied.
    int64_t scratch_bytes = 0;

    std::vector<Errand> before;  ///< They run in this order, ahead of the plan,
    std::vector<Errand> after;   ///< and these behind it, from the last to the first.
    Dims starts;                 ///< If the plan runs several times: each time's first batch entry and group of heads.
    size_t once = 0;             ///< Then, how many of `before` are not repeated with it.

private:
    enum Use : size_t { READ_ONCE, READ_OFTEN, WRITTEN };

    CUDNN_FRONTEND_OUTLINED void reserve(Tensor const& tensor, int64_t bytes, Tensor const& leader) {
        place(tensor, {nullptr, scratch_bytes, tensor, leader});
        scratch_bytes = saturating_sum(scratch_bytes, round_up(bytes, WORKSPACE_ALIGNMENT));
    }

    IndexMap uses_;
    IndexMap positions_;
    std::vector<Placement> placements_;
    Tensors placed_;  // Keeps the addresses in `positions_` from being reused.
};

}  // namespace cudnn_frontend::detail
