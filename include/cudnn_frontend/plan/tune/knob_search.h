// Finds candidates that the heuristics did not offer.
#pragma once

#include "../operation_graph.h"

namespace cudnn_frontend::detail {

inline bool splits_sums(KnobType_t knob) { return knob == KnobType_t::SPLIT_K || knob == KnobType_t::SPLIT_K_SLC; }

/// The search never trades precision for speed, nor turns a knob whose effect it cannot know. Notes belong to an
/// engine, and so do not tell whether it adds the parts of a split sum in a fixed order.
inline bool may_turn(KnobType_t knob, bool deterministic) {
    using K = KnobType_t;
    if (knob == K::FULL_PRECISION_MATH || !_enum_info(knob).find(static_cast<int64_t>(knob))) return false;
    for (K split : {K::SPLIT_K, K::SPLIT_K_SLC, K::SPLIT_K_BUF, K::STREAM_K, K::CTA_SPLIT_K_MODE, K::REDUCTION_MODE,
                    K::SPLIT_P_SLC, K::SPLIT_H, K::SPLIT_RS, K::SPLIT_COLS}) {
        if (knob == split) return !deterministic;
    }
    return true;
}

/// Most knobs number unrelated kernels, so all their values count. Splits, and ranges too wide for that, double.
inline Dims values_to_try(Knob const& knob) {
    int64_t const stride = knob.stride > 0 ? knob.stride : 1;
    int64_t const steps = (knob.maxValue - knob.minValue) / stride;
    bool const doubles = splits_sums(knob.type) || steps > 512;
    Dims values;
    for (int64_t step = 0; step <= steps; step = doubles ? saturating_sum(step, step + 1) : step + 1) {
        values.push_back(knob.minValue + step * stride);
        if (step == steps) break;
    }
    return values;
}

/// Appends the sound and allowed candidates that differ from `base` in one knob, while `proceed()` holds.
template <class Proceed>
void add_neighbours(OperationGraph const& graph, Filters const& filters, Candidate const& base,
                    std::vector<Candidate>& out, Proceed proceed) {
    // A split sum needs a copy of the output for each part.
    constexpr int64_t MOST_EXTRA_WORKSPACE = int64_t{256} << 20;
    bool const deterministic =
        contains(filters.numerical.barred, static_cast<int64_t>(NumericalNote_t::NONDETERMINISTIC));
    std::vector<Knob> knobs;
    if (graph.has_required_engine() || graph.knobs(base.choice.engine, knobs).is_bad()) return;
    for (Knob const& knob : knobs) {
        if (!may_turn(knob.type, deterministic)) continue;
        for (int64_t value : values_to_try(knob)) {
            if (!proceed()) return;
            EngineChoice choice{base.choice.engine, {}, {}};
            int64_t present = splits_sums(knob.type) ? knob.minValue : -1;
            for (size_t i = 0; i < base.choice.knobs.size(); ++i) {
                auto const type = static_cast<KnobType_t>(base.choice.knobs[i]);
                if (type == knob.type) present = base.choice.values[i];
                if (type != knob.type) choice.add(type, base.choice.values[i]);
            }
            choice.add(knob.type, value);
            if (value == present || graph.configure(choice, out).is_bad()) continue;
            if (!filters.objection(out.back()).empty() || out.back().workspace - base.workspace > MOST_EXTRA_WORKSPACE)
                out.pop_back();
        }
    }
}

}  // namespace cudnn_frontend::detail
