// One step of a launch: a run of cuDNN's plan, a part of a split graph, or a kernel of our own.
#pragma once

#include "../backend/module.h"

namespace cudnn_frontend::detail {

/// Where one pointer comes from.
struct Slot {
    /// The last two put a scalar in place of the pointer: `value` itself, or so many bytes of an argument that is
    /// passed by value. Blobs store these numbers.
    enum Source : int64_t { ARGUMENT, SCALAR = 2, WORKSPACE, PAGING, NOTHING, NUMBER, HOST };

    int64_t source;
    int64_t argument;  ///< Its position, for ARGUMENT and HOST. For PAGING, which of its addresses.
    int64_t value;     ///< A byte offset from that, or the scalar's bytes.

    bool is_argument() const { return source == ARGUMENT; }
};

struct Step {
    std::string kernel;       ///< Its name in kernel/device.inc, or its generated body; empty for a plan.
    std::vector<Slot> slots;  ///< A kernel's pointers, or the arguments of a part.
    Dims words;    ///< A kernel's numbers. For a plan that runs several times, the bytes that each slot moves on by.
    Dims follows;  ///< For each word that an override changes: its position, the argument's, and the axis or 8 + axis.
    int64_t blocks = 0;

    bool is_plan() const { return kernel.empty(); }
    size_t first_word() const { return slots.size() > Parameters::POINTERS ? slots.size() : Parameters::POINTERS; }
};

}  // namespace cudnn_frontend::detail
