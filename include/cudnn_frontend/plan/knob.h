// A tuning parameter of an engine.
#pragma once

#include "../core/enums.h"

namespace cudnn_frontend {

/// It takes the values from `minValue` to `maxValue`, in steps of `stride`.
struct Knob {
    KnobType_t type = KnobType_t::NOT_SET;
    int64_t maxValue = 0;
    int64_t minValue = 0;
    int64_t stride = 0;

    Knob() = default;
    Knob(KnobType_t knob_type, int64_t max_value, int64_t min_value, int64_t step)
        : type(knob_type), maxValue(max_value), minValue(min_value), stride(step) {}
};

}  // namespace cudnn_frontend
