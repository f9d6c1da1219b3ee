// The tensors that the user passes to a launch.
#pragma once

#include <algorithm>

#include "../model/expansion.h"

namespace cudnn_frontend::detail {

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

struct Signature {
    std::vector<Argument> arguments;  ///< By ascending uid.
    Dims aligned;                     ///< The uids that kernels access in wide words, whatever alignment is declared.
    Dims written;                     ///< The uids of the outputs.
    Dims positive;                    ///< The uids of by-value FLOATs that must be above 0,
    Dims nonzero;                     ///< and of those that must not be 0.
    ShapeLimits limits;
    /// For overlap.h. Four numbers for each input and output: its position, when it is last read or first written, the
    /// pattern of that access or 0, and its bytes.
    Dims reads, writes;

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
        for (Subgraph const* body : ports.subgraphs) add_written_uids(body->nodes, uids);
    }
}

}  // namespace cudnn_frontend::detail
