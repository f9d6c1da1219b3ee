// Outputs that share memory with inputs. That is harmless if the input has been read by the time that the output is
// written, or if one kernel takes both element for element. Any other such input is copied before the launch.
#pragma once

#include "../core/value.h"
#include "signature.h"

namespace cudnn_frontend::detail {

/// Gathers the last read of each input and the first write of each output, in the order of time.
class Touches {
public:
    explicit Touches(Signature& signature) : signature_(signature) {}

    /// Equal for two accesses that reach the same bytes from each position of a kernel. Never 0.
    CUDNN_FRONTEND_COLD static int64_t pattern(Dims const& strides, int64_t offset, int64_t bits) {
        std::string const text = concat({strides, offset, " ", bits});
        return static_cast<int64_t>(hash_bytes(text.data(), text.size()) | 1);
    }

    CUDNN_FRONTEND_COLD void note(int64_t position, bool written, int64_t time, int64_t pattern) {
        if (position < 0) return;
        Argument const& argument = signature_.arguments[static_cast<size_t>(position)];
        TensorData const& t = data(argument.built);
        Dims& list = written ? signature_.writes : signature_.reads;
        if (t.by_value || t.ragged_offset || (!written && seen_.has(2 * position + 1))) return;
        if (!seen_.has(2 * position + written)) {
            seen_.set(2 * position + written, list.size());
            list.insert(list.end(), {position, time, pattern, t.bytes_of(span(t.dim, t.stride))});
        }
        int64_t* const entry = &list[seen_.find(2 * position + written)];
        if (entry[1] == time && entry[2] != pattern) entry[2] = 0;
        if (entry[1] < time && !written) entry[1] = time, entry[2] = pattern;
    }

    /// For nodes that are one plan. Its only output may be an operand of the pointwise operations that end it.
    CUDNN_FRONTEND_OUTLINED void note_plan(Nodes const& nodes) {
        IndexMap early;  // What leads to any other operation.
        for (size_t i = nodes.size(); i-- > 0;) {
            PortList const ports(*nodes[i]);
            bool const is_last =
                std::strcmp(nodes[i]->operation, "pointwise") == 0 && !early.has(*ports.uses.back().tensor);
            bool is_paged = false;
            for (auto const& use : ports.uses)
                is_paged = is_paged || (*use.tensor && listed(use.port.name, "Page_table_K Page_table_V"));
            for (auto const& use : ports.uses) {
                // Only its table tells where a pool of pages ends.
                if (!*use.tensor || (is_paged && listed(use.port.name, "K V"))) continue;
                TensorData const& t = data(*use.tensor);
                if (!is_last) early.set(*use.tensor, 0);
                // cuDNN's own interface has these in place.
                if (t.is_virtual || listed(use.port.name, "PREV_RUNNING_MEAN PREV_RUNNING_VAR PEER_STATS") ||
                    std::strcmp(nodes[i]->operation, "concatenate") == 0)
                    continue;
                bool const is_plain = is_last && signature_.written.size() == 1 &&
                                      t.dim == data(*ports.uses.back().tensor).dim && !overlaps(t.dim, t.stride);
                note(signature_.find(t.uid), contains(signature_.written, t.uid), 0,
                     is_plain ? pattern(t.stride, 0, t.bits()) : 0);
            }
        }
    }

private:
    Signature& signature_;
    IndexMap seen_;
};

/// Whether an output would overwrite this entry of `reads` too soon. Two tensors with gaps may be interleaved.
inline bool is_overwritten(Signature const& signature, int64_t const* read, void* const* arguments) {
    auto const from = reinterpret_cast<intptr_t>(arguments[read[0]]);
    for (size_t i = 0; i < signature.writes.size(); i += 4) {
        int64_t const* const write = &signature.writes[i];
        int64_t const gap = reinterpret_cast<intptr_t>(arguments[write[0]]) - from;
        if (CUDNN_FRONTEND_RARELY(gap < read[3] && -gap < write[3]) && write[1] <= read[1]) {
            bool const is_dense = signature.arguments[static_cast<size_t>(read[0])].dense_bytes ||
                                  signature.arguments[static_cast<size_t>(write[0])].dense_bytes;
            if (gap ? is_dense : write[1] < read[1] || !read[2] || read[2] != write[2]) return true;
        }
    }
    return false;
}

/// The first such entry from `at` on, or the end.
inline size_t next_overwritten(Signature const& signature, void* const* arguments, size_t at = 0) {
    while (at < signature.reads.size() && !is_overwritten(signature, &signature.reads[at], arguments)) at += 4;
    return at;
}

}  // namespace cudnn_frontend::detail
