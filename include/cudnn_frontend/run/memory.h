// Room in the workspace, which tensors share when their lives do not overlap.
#pragma once

#include "../model/shape.h"

namespace cudnn_frontend::detail {

class Arena {
public:
    /// The offset of the first gap that is large enough.
    CUDNN_FRONTEND_COLD int64_t take(int64_t bytes) {
        bytes = round_up(bytes, ALIGNMENT);
        auto next = taken_.begin();
        int64_t start = 0;
        for (; next != taken_.end() && next[0] - start < bytes; next += 2) start = next[1];
        int64_t const end = saturating_sum(start, bytes);
        taken_.insert(next, {start, end});
        size = end > size ? end : size;
        return start;
    }

    CUDNN_FRONTEND_COLD void give_back(int64_t offset) {
        auto at = taken_.begin();
        while (*at != offset) at += 2;
        taken_.erase(at, at + 2);
    }

    int64_t size = 0;

private:
    static constexpr int64_t ALIGNMENT = 256;

    Dims taken_;  // The start and the end of each, ascending.
};

}  // namespace cudnn_frontend::detail
