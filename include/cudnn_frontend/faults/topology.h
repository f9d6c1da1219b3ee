// How the operations of a graph hang together. cuDNN's engines accept many arrangements of which they run only a part.
#pragma once

#include "sites.h"

namespace cudnn_frontend::detail {

/// A core is an operation that cuDNN builds a kernel around. What is in a score_mod counts as part of its attention.
class Topology {
public:
    int cores = 0;

    CUDNN_FRONTEND_COLD explicit Topology(std::vector<Site> const& sites) : first_(sites.data()) {
        for (Site const& site : sites) {
            if (!site.is_nested && (&site == first_ || site.owner != (&site - 1)->owner)) {
                bool is_core = false;
                for (char const* part : {" conv_", " matmul", "norm", " sdpa", " moe_", " resample "})
                    is_core = is_core || site.is(part);
                cores += is_core;
                follows_.push_back(is_core);
                feeds_.push_back(is_core);
                pieces_.push_back(static_cast<int64_t>(pieces_.size()));
            }
            operations_.push_back(static_cast<int64_t>(pieces_.size()) - 1);
            if (!site.is_input) writers_.set(site.tensor, pieces_.size() - 1);
        }
        // The operations of a v0 graph or of a saved plan are in no order.
        for (bool changed = true; std::exchange(changed, false);) {
            for (Site const& site : sites) {
                size_t const reader = operation(site), writer = writers_.find(site.tensor);
                if (writer == IndexMap::ABSENT) continue;
                pieces_[piece(reader)] = static_cast<int64_t>(piece(writer));
                if (follows_[writer] && !follows_[reader]) follows_[reader] = changed = true;
                if (feeds_[reader] && !feeds_[writer] && cores == 1) feeds_[writer] = changed = true;
            }
        }
    }

    /// Whether the site's operation is a core, or depends on one.
    bool follows_core(Site const& site) const { return follows_[operation(site)]; }
    bool follows_core(Tensor const& tensor) const { return writers_.has(tensor) && follows_[writers_.find(tensor)]; }

    /// Whether the graph's one core depends on the site's operation, or is it.
    bool feeds_core(Site const& site) const { return feeds_[operation(site)]; }

    /// Whether results, whichever way they flow, link the site's operation to the first one. Shared inputs do not.
    bool is_joined(Site const& site) const { return piece(operation(site)) == piece(0); }

private:
    size_t operation(Site const& site) const { return static_cast<size_t>(operations_[size_t(&site - first_)]); }

    CUDNN_FRONTEND_COLD size_t piece(size_t at) const {
        while (pieces_[at] != static_cast<int64_t>(at)) at = size_t(pieces_[at] = pieces_[size_t(pieces_[at])]);
        return at;
    }

    Site const* first_;
    Dims operations_;       // Of each site.
    Dims follows_, feeds_;  // For each operation.
    mutable Dims pieces_;   // For each operation, one that is linked to it, and in the end the same for all those.
    IndexMap writers_;
};

}  // namespace cudnn_frontend::detail
