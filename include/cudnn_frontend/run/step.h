// One step of a launch: a run of cuDNN's plan, or a kernel of our own.
#pragma once

#include "../backend/module.h"

namespace cudnn_frontend::detail {

/// Where one pointer comes from.
struct Slot {
    /// The second occurs only in saved blobs, and means the same as the first.
    enum Source : int64_t { ARGUMENT, TRANSPOSED_ARGUMENT, SCALAR, WORKSPACE, PAGING, NOTHING };

    int64_t source;
    int64_t argument;  ///< Its position, for the first two sources. For PAGING, which of its addresses.
    int64_t value;     ///< A byte offset from that, or the scalar's bytes.

    bool is_argument() const { return source <= TRANSPOSED_ARGUMENT; }
};

struct Step {
    std::string kernel;       ///< Its name in kernel/device.inc; empty for the plan.
    std::vector<Slot> slots;  ///< A kernel's pointers.
    Dims words;    ///< A kernel's numbers. For a plan that runs several times, the bytes that each slot moves on by.
    Dims follows;  ///< For each word that an override changes: its position, the argument's, and the axis or 8 + axis.
    int64_t blocks = 0;

    bool is_plan() const { return kernel.empty(); }
};

}  // namespace cudnn_frontend::detail
