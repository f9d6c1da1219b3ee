// Finds other ways to cut a graph, since a fused kernel is not always faster than a plain one and ours.
#pragma once

#include "../split/partition.h"

namespace cudnn_frontend::detail {

inline void add_styles(std::vector<Candidate>& out) {
    out.push_back(Candidate::of_split());
    for (int64_t style = 1; style < Picks::STYLES; ++style) out.push_back(Candidate::of_split({Picks::ALL}, {style}));
}

/// The plans that differ from `base` in one part: by its style, or by one of cuDNN's next two plans for it.
inline void add_split_neighbours(Candidate const& base, std::vector<Candidate>& out) {
    if (!base.split) return;
    for (Part const& part : base.split->parts) {
        int64_t const present = Picks::of(base.choice, part.number), style = present % Picks::STYLES;
        for (int64_t pick : Dims{0, 1, 2, 3, 4, style + Picks::STYLES, style + 2 * Picks::STYLES}) {
            if (!part.plan.launch || pick == present) continue;
            Candidate next = Candidate::of_split();
            for (size_t i = 0; i < base.choice.knobs.size(); ++i) {
                if (base.choice.knobs[i] == part.number) continue;
                next.choice.knobs.push_back(base.choice.knobs[i]);
                next.choice.values.push_back(base.choice.values[i]);
            }
            next.choice.knobs.push_back(part.number);
            next.choice.values.push_back(pick);
            out.push_back(next);
        }
    }
}

/// False for a built plan that does what one of `others` or of those in `digests` does. It is then noted there.
inline bool is_new_split(Candidate const& plan, std::vector<Candidate> const& others, std::string& digests) {
    std::vector<Part> const& parts = plan.split->parts;
    bool is_new = digests.find("\n" + plan.split->digest + "\n") == std::string::npos;
    for (Candidate const& other : others) {
        is_new = is_new &&
                 (other.split ? other.split->digest != plan.split->digest : parts.size() > 1 || !parts[0].plan.launch);
    }
    append(digests, {"\n", plan.split->digest, "\n"});
    return is_new;
}

}  // namespace cudnn_frontend::detail
