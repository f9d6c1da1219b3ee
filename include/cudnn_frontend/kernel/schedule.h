// Sorts the terms of a recipe into steps: cuDNN's parts, and groups that each become one kernel of ours.
#pragma once

#include "../model/recipe.h"

namespace cudnn_frontend::detail {

/// A group goes once over `space`, and all of its reductions give `rows`.
struct Group {
    Dims space, rows;
    Dims terms;  ///< All that it reads or computes, ascending. A part has only its own.
    Dims loads;
    int64_t shares = 1;
    int64_t accesses = 0;
};

/// An anchor is a term that has a place in one step: it must be stored, or it reduces, or too much leads up to it. All
/// other arithmetic is done again by each kernel that needs it, which is cheaper than memory.
class Schedule {
public:
    using Id = Recipe::Id;

    /// `results` are the roots that the user reads.
    CUDNN_FRONTEND_COLD Schedule(Recipe const& recipe, Dims const& results)
        : r_(recipe), stored_(fresh(0)), readers_(fresh(0)), anchored_(fresh(0)), step_(fresh(-1)), ready_(fresh(0)) {
        for (Id id : results) at(stored_, id) = 1;
        for (Id id = r_.size(); id-- > 0;) mark(id);
        Dims sizes = fresh(0), leaves = fresh(0);
        for (Id id = 0; id < r_.size(); ++id) {
            if (r_[id].kind < Term::MAP || !is_live(id)) continue;
            if (r_[id].kind == Term::MAP) weigh(id, sizes, leaves);
            if (at(anchored_, id)) place(id);
        }
    }

    std::vector<Group> groups;

    /// Whether step `index` writes the term to memory.
    bool stores(size_t index, Id id) const {
        return at(step_, id) == static_cast<int64_t>(index) && at(stored_, r_[id].root);
    }

private:
    static constexpr int64_t MOST_TERMS = 160, MOST_ACCESSES = 24;

    Dims fresh(int64_t value) const { return Dims(static_cast<size_t>(r_.size()), value); }
    static int64_t& at(Dims& list, Id id) { return list[static_cast<size_t>(id)]; }
    static int64_t at(Dims const& list, Id id) { return list[static_cast<size_t>(id)]; }
    bool is_live(Id id) const { return at(readers_, id) || at(anchored_, id); }

    /// Readers come after writers, so one pass from the end finds all that the results need.
    CUDNN_FRONTEND_COLD void mark(Id id) {
        Term const& term = r_[id];
        if (term.kind < Term::MAP) return;
        bool anchors = at(stored_, term.root) || (at(readers_, id) && (term.kind == Term::REDUCE || term.root != id));
        for (auto i = static_cast<size_t>(term.count); term.kind == Term::PART && i < term.operands.size(); ++i)
            anchors = anchors || at(stored_, r_[term.operands[i]].root);
        at(anchored_, id) |= anchors;
        if (!is_live(id)) return;
        for (Id operand : term.operands) {
            Term const& x = r_[operand];
            ++at(readers_, operand);
            if (x.kind == Term::MEMORY || term.kind == Term::PART) at(stored_, x.root) = 1;
            int64_t const uses = volume(term.dim);
            if (uses >= 1 << 20 && uses >= 4 * volume(x.dim) && is_costly(x, 3)) at(anchored_, operand) = 1;
        }
    }

    /// Whether a slow function is among the last steps that lead up to the term.
    CUDNN_FRONTEND_COLD bool is_costly(Term const& term, int steps) const {
        bool found = listed(term.function.c_str(), "SIN COS TAN POW PHILOX");
        for (Id operand : term.operands)
            found = found || (term.kind == Term::MAP && steps > 0 && is_costly(r_[operand], steps - 1));
        return found;
    }

    /// Bounds what leads up to a term, counted as a tree. One that is read twice is not worth three large loads.
    CUDNN_FRONTEND_COLD void weigh(Id id, Dims& sizes, Dims& leaves) {
        constexpr int64_t LARGE = 1000;
        for (Id operand : r_[id].operands) {
            bool const is_leaf = r_[operand].kind != Term::MAP || at(anchored_, operand);
            bool const is_large = volume(r_[operand].dim) == volume(r_[id].dim);
            at(sizes, id) += is_leaf ? 1 : at(sizes, operand) + 1;
            at(leaves, id) += is_leaf    ? 1 + LARGE * is_large
                              : is_large ? at(leaves, operand)
                                         : at(leaves, operand) % LARGE;
        }
        int64_t const found = at(leaves, id);
        if (at(sizes, id) > 32 || found % LARGE > 6 || (at(readers_, id) > 1 && found / LARGE > 2))
            at(anchored_, id) = 1;
    }

    /// Adds what the term needs, down to memory and to the anchors of other steps.
    CUDNN_FRONTEND_COLD void gather(Id id, Group& group) const {
        for (Id operand : r_[id].operands) {
            if (contains(group.terms, operand)) continue;
            group.terms.push_back(operand);
            if (r_[operand].kind == Term::MAP && !at(anchored_, operand)) {
                gather(operand, group);
            } else {
                group.loads.push_back(operand);
                ++group.accesses;
            }
        }
    }

    /// Puts an anchor into the oldest of the last few groups that can take it, or else into a new one.
    CUDNN_FRONTEND_COLD void place(Id id) {
        Term const& term = r_[id];
        auto const count = static_cast<int64_t>(groups.size());
        Group own;
        int64_t step = count;
        if (term.kind != Term::PART) {
            bool const reduces = term.kind == Term::REDUCE;
            own.space = widened(reduces ? r_[term.operands[0]].dim : term.dim, WIDEST_RANK);
            own.rows = reduces ? widened(term.dim, WIDEST_RANK) : Dims();
            own.shares = term.count;
            gather(id, own);
            // Going far back would keep the workspace for longer, but one of the user's tensors needs none.
            bool stands_apart = r_[term.root].tensor != nullptr;
            for (Id load : own.loads) stands_apart = stands_apart && r_[load].tensor && at(readers_, load) == 1;
            step = std::max<int64_t>(count - (stands_apart ? 64 : 4), 0);
            for (Id load : own.loads)
                step = std::max(step, at(anchored_, load) ? at(step_, load) : at(ready_, r_[load].root));
            while (step < count && !join(id, step, own)) ++step;
        }
        if (step == count) groups.push_back(own);
        Group& group = groups[static_cast<size_t>(step)];
        group.terms.push_back(id);
        ++group.accesses;
        std::sort(group.terms.begin(), group.terms.end());
        for (Id load : group.loads) at(stored_, r_[load].root) = 1;
        at(step_, id) = step;
        at(ready_, term.root) = std::max(at(ready_, term.root), step + 1);
        for (auto i = static_cast<size_t>(term.count); term.kind == Term::PART && i < term.operands.size(); ++i)
            at(ready_, r_[term.operands[i]].root) = step + 1;
    }

    CUDNN_FRONTEND_COLD bool join(Id id, int64_t step, Group const& own) {
        Group group = groups[static_cast<size_t>(step)];
        if (own.rows.empty() ? own.space != group.space && (own.space != group.rows || group.shares > 1)
                             : own.space != group.space ||
                                   (!group.rows.empty() && (own.rows != group.rows || own.shares != group.shares)))
            return false;
        if (!own.rows.empty()) group.rows = own.rows, group.shares = own.shares;
        gather(id, group);
        if (group.accesses >= MOST_ACCESSES || static_cast<int64_t>(group.terms.size()) > MOST_TERMS) return false;
        groups[static_cast<size_t>(step)] = group;
        return true;
    }

    Recipe const& r_;
    Dims stored_;   // For a root: whether it has memory.
    Dims readers_;  // How many terms read it.
    Dims anchored_, step_;
    Dims ready_;  // For a root: the first step that may read its memory.
};

}  // namespace cudnn_frontend::detail
