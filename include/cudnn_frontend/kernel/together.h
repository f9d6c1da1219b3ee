// Merges errands that do not depend on each other into one launch, since a launch costs more than most of them.
#pragma once

#include "../model/expansion.h"

namespace cudnn_frontend::detail::errands {

/// The layout of the kernel `together`: room for MEMBERS errands, whose words follow a header.
constexpr int64_t MEMBERS = 4, MEMBER_POINTERS = 8, MEMBER_WORDS = 32, KINDS = 8, HEADER = 12;

/// A bit for each operand that the kernel writes. 0 for a kernel that keeps its place and runs alone.
CUDNN_FRONTEND_COLD inline unsigned results_of(Errand const& errand) {
    char const* const kernel = errand.kernel.c_str();
    if (listed(kernel, "copy convert rows offsets lengths product quotient")) return 1;
    return listed(kernel, "pages rescale") ? 0x21 : listed(kernel, "one_key") ? 3 : 0;
}

/// Whether one of the two may write memory that the other uses.
CUDNN_FRONTEND_COLD inline bool depend(Errand const& a, Errand const& b, Expansion const& expansion) {
    unsigned const of_a = results_of(a), of_b = results_of(b);
    if (!of_a || !of_b) return true;
    for (size_t i = 0; i < a.operands.size(); ++i) {
        for (size_t j = 0; a.operands[i] && j < b.operands.size(); ++j) {
            if (!b.operands[j] || ((of_a >> i | of_b >> j) & 1) == 0) continue;
            Placement const x = expansion.placement_of(a.operands[i]), y = expansion.placement_of(b.operands[j]);
            if (x.source == y.source && x.stand_in == y.stand_in) return true;
        }
    }
    return false;
}

/// One launch for the errands at these positions.
CUDNN_FRONTEND_COLD inline Errand together(std::vector<Errand> const& all, Dims const& positions) {
    Errand whole{"together<", {}, Dims(HEADER), {}, 0};
    Dims kinds;  // The first errand with each kernel.
    for (int64_t member = 0; member < static_cast<int64_t>(positions.size()); ++member) {
        int64_t const position = positions[static_cast<size_t>(member)];
        Errand const& errand = all[static_cast<size_t>(position)];
        size_t kind = 0;
        while (kind < kinds.size() && all[static_cast<size_t>(kinds[kind])].kernel != errand.kernel) ++kind;
        if (kind == kinds.size()) append(whole.kernel, {kind ? "," : "", errand.kernel}), kinds.push_back(position);
        whole.blocks += errand.blocks;
        std::fill(whole.words.begin() + member + 1, whole.words.begin() + MEMBERS + 1, whole.blocks);
        whole.words[static_cast<size_t>(KINDS + member)] = static_cast<int64_t>(kind);
        for (size_t i = 0; i < errand.taken.size(); i += 3) {
            whole.taken.insert(whole.taken.end(),
                               {HEADER + member * MEMBER_WORDS + errand.taken[i],
                                member * MEMBER_POINTERS + errand.taken[i + 1], errand.taken[i + 2]});
        }
        whole.operands.resize(static_cast<size_t>(member * MEMBER_POINTERS));
        whole.operands.insert(whole.operands.end(), errand.operands.begin(), errand.operands.end());
        whole.words.insert(whole.words.end(), errand.words.begin(), errand.words.end());
    }
    whole.kernel += '>';
    whole.operands.resize(MEMBERS * MEMBER_POINTERS);
    whole.words.resize(HEADER + MEMBERS * MEMBER_WORDS);
    return whole;
}

/// Launches with the effect of `all` in its order. Each errand joins the first that comes after what it depends on.
CUDNN_FRONTEND_COLD inline std::vector<Errand> merged(std::vector<Errand> const& all, Expansion const& expansion) {
    std::vector<Dims> groups;
    for (size_t i = 0; i < all.size(); ++i) {
        size_t home = groups.size();
        for (size_t at = home; at-- > 0;) {
            bool waits = false;
            for (int64_t other : groups[at])
                waits = waits || depend(all[i], all[static_cast<size_t>(other)], expansion);
            if (waits) break;
            if (groups[at].size() < MEMBERS) home = at;
        }
        if (home == groups.size()) groups.emplace_back();
        groups[home].push_back(static_cast<int64_t>(i));
    }
    std::vector<Errand> launches;
    launches.reserve(groups.size());
    for (Dims const& group : groups)
        launches.push_back(group.size() > 1 ? together(all, group) : all[static_cast<size_t>(group[0])]);
    return launches;
}

}  // namespace cudnn_frontend::detail::errands
