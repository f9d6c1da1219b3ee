// Where each pointer of a launch comes from.
#pragma once

#include <algorithm>

#include "../model/expansion.h"

namespace cudnn_frontend::detail {

constexpr int64_t WORKSPACE_ALIGNMENT = 16;

/// One tensor that the user supplies.
struct Argument {
    Tensor tensor;
    Tensor built;  ///< A copy from the time of the build, since the user may change the tensor.
    int64_t uid;
    int64_t alignment;     ///< What its pointer is checked against.
    uint64_t dense_bytes;  ///< Its size, or 0 if it is ragged or has gaps.
    bool by_value;
    bool may_be_null;
    mutable uint64_t last_array = 0;  ///< For the Python module: a hash of the description that it last found fitting.
};

/// One entry of the variant pack.
struct Slot {
    /// The second occurs only in saved blobs, and means the same as the first.
    enum Source : int64_t { ARGUMENT, TRANSPOSED_ARGUMENT, SCALAR, WORKSPACE };

    int64_t source;
    int64_t argument;  ///< Its position, for the first two sources.
    int64_t value;     ///< A byte offset into the argument or the workspace, or the scalar's bytes.
};

/// The same for all plans of a graph. The library's part of the workspace comes first, then cuDNN's.
struct Layout {
    std::vector<Argument> arguments;  ///< By ascending uid.
    Dims uids;                        ///< Of the slots.
    std::vector<Slot> slots;
    int64_t scratch_bytes = 0;
    Dims zeroed;            ///< Pairs of offset and size that are cleared before each launch.
    std::string constants;  ///< Copied to the end of the library's part before each launch.
    Dims batch_only;        ///< The uids whose overrides may change only dim 0.
    Dims queries;           ///< The uids whose overrides may not change whether dim 2 is 1.
    Dims aligned;           ///< The uids that kernels access in wide words, whatever alignment is declared.
    Dims written;           ///< The uids of the outputs.

    size_t constants_offset() const { return static_cast<size_t>(scratch_bytes) - constants.size(); }

    /// The position of the argument with this uid, or -1.
    CUDNN_FRONTEND_OUTLINED int64_t find(int64_t uid) const {
        size_t low = 0;
        for (size_t high = arguments.size(); low < high;) {
            size_t const middle = (low + high) / 2;
            if (arguments[middle].uid < uid) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return low < arguments.size() && arguments[low].uid == uid ? static_cast<int64_t>(low) : -1;
    }

    /// Sets the arguments from tensors with distinct uids.
    CUDNN_FRONTEND_OUTLINED void set_arguments(Tensors const& tensors) {
        Dims order;
        IndexMap positions, in_words;
        for (int64_t uid : aligned) in_words.set(uid, 0);
        for (auto const& tensor : tensors) {
            positions.set(tensor->get_uid(), order.size());
            order.push_back(tensor->get_uid());
        }
        std::sort(order.begin(), order.end());
        for (int64_t uid : order) {
            Tensor const& tensor = tensors[positions.find(uid)];
            TensorData const& t = data(tensor);
            auto const dense_bytes =
                static_cast<uint64_t>(t.ragged_offset || !t.is_packed() ? 0 : t.bytes_of(volume(t.dim)));
            // A packed batch with no tokens has no memory.
            arguments.push_back({tensor, make_tensor(*tensor), uid, checked_alignment(t, in_words.has(uid)),
                                 dense_bytes, t.by_value, is_ragged(tensor)});
        }
    }

private:
    // Programs pass scales, lengths and offsets from inside larger buffers and leave the alignment at 16. Kernels
    // read those one element at a time, so only tensors with a contiguous run of 16 bytes are held to their promise.
    static int64_t checked_alignment(TensorData const& t, bool in_words) {
        auto const element = static_cast<int64_t>(get_element_size_in_bits(t.type) + 7) / 8;
        bool vectorized = false;
        for (size_t i = 0; i < t.rank(); ++i) vectorized = vectorized || (t.stride[i] == 1 && t.dim[i] >= 16 / element);
        int64_t const needed = vectorized && !is_index_type(t.type) && t.dim.back() > 1 ? t.alignment : element;
        int64_t alignment = needed < t.alignment ? needed : t.alignment;
        if (in_words && element <= 16) {
            // A word is as wide as the rows allow.
            int64_t word = std::gcd(volume(t.dim), 16 / element);
            for (size_t i = 0; i < t.rank(); ++i)
                word = t.dim[i] > 1 && t.stride[i] > 1 ? std::gcd(word, t.stride[i]) : word;
            alignment = word * element > alignment ? word * element : alignment;
        }
        return t.by_value ? 1 : alignment & -alignment;
    }
};

/// The uids of the tensors that operations write.
CUDNN_FRONTEND_OUTLINED inline void add_written_uids(Nodes const& nodes, Dims& uids) {
    for (auto const& node : nodes) {
        PortList const ports(*node);
        for (auto const& use : ports.uses) {
            if (!use.port.is_input() && is_real(*use.tensor)) uids.push_back(data(*use.tensor).uid);
        }
        for (Subgraph const* body : ports.subgraphs) {
            if (body) add_written_uids(body->nodes, uids);
        }
    }
}

/// `lowered` are the tensors that cuDNN was told of.
CUDNN_FRONTEND_OUTLINED inline error_t make_layout(Tensors const& lowered, Expansion const& expansion, Layout& layout) {
    IndexMap supplied;
    Tensors arguments;
    for (auto const& tensor : lowered) {
        Placement const* placement = expansion.find(tensor);
        Tensor const& source = placement ? placement->source : tensor;
        if (!is_real(source) || data(source).is_held() || supplied.has(source)) continue;
        supplied.set(source, 0);
        arguments.push_back(source);
    }
    layout.queries = expansion.queries;
    layout.aligned = expansion.aligned;
    layout.set_arguments(arguments);
    layout.batch_only = expansion.batch_only;

    IndexMap listed;
    for (bool const constants : {false, true}) {
        for (auto const& tensor : lowered) {
            TensorData const& t = data(tensor);
            Placement const* placement = expansion.find(tensor);
            if (!expansion.has_memory(tensor) || t.constant || listed.has(t.uid)) continue;
            if (constants != (placement && !placement->contents.empty())) continue;
            listed.set(t.uid, 0);
            layout.uids.push_back(t.uid);
            if (t.value) {
                layout.slots.push_back({Slot::SCALAR, 0, t.value.bytes()});
            } else if (!placement) {
                layout.slots.push_back({Slot::ARGUMENT, layout.find(t.uid), 0});
            } else if (placement->source) {
                layout.slots.push_back({Slot::ARGUMENT, layout.find(placement->source->get_uid()), placement->offset});
            } else {
                int64_t const bytes = round_up(placement->bytes, WORKSPACE_ALIGNMENT);
                layout.slots.push_back({Slot::WORKSPACE, 0, layout.scratch_bytes});
                if (placement->zeroed) {
                    layout.zeroed.push_back(layout.scratch_bytes);
                    layout.zeroed.push_back(bytes);
                }
                if (constants) {
                    layout.constants.append(placement->contents)
                        .append(static_cast<size_t>(bytes - placement->bytes), '\0');
                }
                layout.scratch_bytes = saturating_sum(layout.scratch_bytes, bytes);
            }
        }
    }
    CUDNN_FRONTEND_REQUIRE(layout.scratch_bytes < TOO_LARGE / 2, INVALID_VALUE, "the workspace size overflows 64 bits");
    return {};
}

}  // namespace cudnn_frontend::detail
