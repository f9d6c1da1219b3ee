// One part of a split graph that cuDNN runs: a graph of its own, whose tensors stand for terms of the recipe.
#pragma once

#include "../parallel_build.h"
#include "source.h"

namespace cudnn_frontend::detail {

/// How each of cuDNN's parts is chosen. A split plan's `EngineChoice` lists picks as the values of the parts' numbers,
/// and first, under ALL, the pick of those that are not listed.
struct Picks {
    /// A pick is a style + STYLES * a plan's rank. PRECOMPILED fuses only what needs no compiler: for a product, that
    /// is what cuBLASLt takes. REPACKED for ALL also runs FP8 attention's backward pass in 16 bits.
    enum : int64_t { ALL = -1, UNFUSED = 1, REPACKED = 2, PRECOMPILED = 4, STYLES = 5 };

    static int64_t of(EngineChoice const& choice, int64_t part) {
        int64_t pick = 0;
        for (size_t i = 0; i < choice.knobs.size(); ++i) {
            if (choice.knobs[i] == part || choice.knobs[i] == ALL) pick = choice.values[i];
        }
        return pick;
    }
};

/// A part whose kernel is compiled once all parts are known, side by side with the others.
struct Postponed {
    CachedGraph graph;
    Candidate plan;
    int64_t term;
};

/// What every part of one split plan is built with.
struct PartOptions {
    SplitSource const& source;
    Filters filters;
    Dims modes;
    std::vector<Postponed>* postponed = nullptr;  ///< If null, each part is compiled at once.
};

class PartDraft {
public:
    using Id = Recipe::Id;

    explicit PartDraft(Recipe& recipe) : r_(recipe) {}

    Part part;

    /// Makes `tensor` stand for the term's memory. One of the user's keeps all that was said of it.
    CUDNN_FRONTEND_COLD Tensor show(Tensor tensor, Id id, bool written) {
        Term const& term = r_[id];
        if (!term.tensor) {
            tensor->set_dim(term.dim).set_stride(term.stride).set_data_type(term.type).set_output(true);
            tensor->set_alignment(r_.alignment(id));
        }
        shown_.push_back(tensor);
        terms_.push_back(id);
        (written ? writes_ : reads_).push_back(id);
        return tensor;
    }

    /// Builds the plan that `pick` names, or the next that compiles. With `may_cure`, the part may have steps of its
    /// own around the plan.
    CUDNN_FRONTEND_COLD error_t build(PartOptions const& options, bool may_cure, int64_t pick) {
        TensorIndex const tensors(part.graph);
        Uids uids;
        for (auto const& tensor : tensors.all()) uids.assign(tensor->clear_uid()._data());
        error_t first;
        for (auto form : {Treatment::BARS, Treatment::COPIES}) {
            CachedGraph graph;
            error_t result = graph.build(part.graph, uids, options.source.settings, options.source.handle, form);
            if (result.is_good() && !may_cure && graph.layout().steps.size() > 1)
                return fail(error_code_t::GRAPH_NOT_SUPPORTED, {"cuDNN would need the cures ", graph.layout().cured});
            if (result.is_good()) result = choose(graph, options, pick);
            if (result.is_good()) {
                add_to_recipe(graph.layout());
                if (!part.plan.launch) options.postponed->push_back({graph, part.plan, part.term});
                return result;
            }
            if (first.is_good()) first = result;
            if (!may_cure || !graph.is_helped_by(Treatment::COPIES)) break;
        }
        return first;
    }

private:
    CUDNN_FRONTEND_COLD error_t choose(CachedGraph const& graph, PartOptions const& options, int64_t pick) {
        std::vector<Candidate> candidates;
        CHECK_CUDNN_FRONTEND_ERROR(graph.suggest(options.modes, candidates, Refusals::SHORT));
        // cuBLASLt's products are as fast as those that cuDNN compiles, and need no compiler.
        bool is_product = false;
        for (auto const& node : part.graph) is_product = is_product || node->is("matmul");
        for (auto front = candidates.begin(), at = front; is_product && at != candidates.end(); ++at) {
            if (!at->is_compiled()) std::rotate(front++, at, at + 1);
        }
        Refusals failures;
        int failed = 0;
        int64_t rank = pick / Picks::STYLES;
        for (size_t i = 0; i < candidates.size() && failed < FAILURES_BEFORE_A_CUT; ++i) {
            if (options.filters.max_shared_memory < INT64_MAX) (void)graph.complete(candidates[i]);
            std::string objection = options.filters.objection(candidates[i]);
            if (pick % Picks::STYLES == Picks::PRECOMPILED && part.graph.size() > 1 && candidates[i].is_compiled())
                objection = "it is compiled";
            if (objection.empty() && rank-- > 0 && i + 1 < candidates.size()) continue;
            bool const waits = options.postponed && candidates[i].is_compiled();
            if (objection.empty() && !waits) objection = graph.compile(candidates[i]).err_msg, ++failed;
            if (objection.empty()) return part.plan = candidates[i], error_t{};
            failures.add(candidates[i].name(), objection);
        }
        return fail(error_code_t::GRAPH_NOT_SUPPORTED, {"no plan could be built:", failures.text()});
    }

    CUDNN_FRONTEND_COLD void add_to_recipe(Layout const& layout) {
        Dims operands = reads_;
        operands.insert(operands.end(), writes_.begin(), writes_.end());
        part.term = r_.part(operands, static_cast<int64_t>(reads_.size()));
        for (Argument const& argument : layout.arguments) {
            auto const position = std::find(shown_.begin(), shown_.end(), argument.tensor) - shown_.begin();
            part.arguments.push_back(terms_[static_cast<size_t>(position)]);
        }
    }

    Recipe& r_;
    Tensors shown_;
    Dims terms_, reads_, writes_;
};

}  // namespace cudnn_frontend::detail
