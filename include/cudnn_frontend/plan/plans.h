// A graph's candidates and its choice among them.
#pragma once

#include "parallel_build.h"

namespace cudnn_frontend::detail {

struct Plans {
    CachedGraph lowered;  ///< The form that the candidates are of.
    std::vector<Candidate> candidates;
    Filters filters;
    int64_t selected = -1;
    std::shared_ptr<const Launch> no_op;  ///< Set for a zero-element graph, and then stands for every plan.

    size_t most_reasons = Refusals::SHORT;  ///< That an error lists.

    /// Forgets all but the filters.
    CUDNN_FRONTEND_OUTLINED void reset() {
        lowered = {};
        other_forms_.clear();
        candidates.clear();
        selected = -1;
        no_op = nullptr;
        modes_.clear();
    }

    /// Lowers the graph as it is, and in each form that would lift a bar on its engines.
    CUDNN_FRONTEND_OUTLINED error_t lower(Nodes const& nodes, Uids& uids, Settings const& settings,
                                          cudnnHandle_t handle) {
        CHECK_CUDNN_FRONTEND_ERROR(lowered.build(nodes, uids, settings, handle, Treatment::BARS));
        for (auto form : {Treatment::COPIES, Treatment::CUTS}) {
            CachedGraph other;
            if (lowered.is_helped_by(form) && other.build(nodes, uids, settings, handle, form).is_good())
                other_forms_.push_back(other);
        }
        return {};
    }

    /// Calls `add(form)`, which appends candidates. While there are none, it turns to the next form that gives some.
    template <class Add>
    error_t in_some_form(Add add) {
        error_t result = add(lowered);
        for (size_t i = 0; result.is_bad() && candidates.empty() && i < other_forms_.size(); ++i) {
            if (add(other_forms_[i]).is_bad()) continue;
            std::swap(lowered, other_forms_[i]);
            return {};
        }
        return result;
    }

    int64_t count() const { return static_cast<int64_t>(candidates.size()); }
    Candidate const& at(int64_t index) const { return candidates[static_cast<size_t>(index)]; }

    /// The heuristic modes that were asked.
    Dims modes() const {
        Dims asked;
        for (int64_t mode : modes_) {
            if (mode != HAND_PICKED && !contains(asked, mode)) asked.push_back(mode);
        }
        return asked;
    }

    CUDNN_FRONTEND_OUTLINED error_t check_index(int64_t index) const {
        CUDNN_FRONTEND_REQUIRE(index >= 0 && index < count(), GRAPH_EXECUTION_FAILED, "plan index ", index,
                               " is out of range: the graph has ", count(), " plans",
                               count() ? "" : "; call create_execution_plans first");
        return {};
    }

    /// The launch of the plan at `index`, or of the selected plan. Null if there is none.
    Launch const* launch(std::optional<int64_t> index) const {
        if (no_op) return no_op.get();
        int64_t const position = index.value_or(selected);
        return position >= 0 && position < count() ? at(position).launch.get() : nullptr;
    }

    /// That of all plans, or null before the graph is lowered or loaded.
    Layout const* layout() const {
        return lowered ? &lowered.layout() : count() > 0 ? &at(0).launch->layout() : nullptr;
    }

    /// Why `launch` gave null.
    CUDNN_FRONTEND_COLD error_t not_built(std::optional<int64_t> index) const {
        CUDNN_FRONTEND_REQUIRE(index, GRAPH_EXECUTION_FAILED, "no plan is built; call ",
                               lowered ? "" : "build_operation_graph, ", count() ? "" : "create_execution_plans, ",
                               "check_support and build_plans first, or build");
        CHECK_CUDNN_FRONTEND_ERROR(check_index(*index));
        return fail(error_code_t::GRAPH_EXECUTION_FAILED,
                    {"plan ", *index, " of ", count(), " is not built; call build_plan_at_index(", *index, ") first"});
    }

    CUDNN_FRONTEND_OUTLINED error_t require_lowered(char const* step) const {
        CUDNN_FRONTEND_REQUIRE(lowered, HEURISTIC_QUERY_FAILED, "call build_operation_graph before ", step);
        return {};
    }

    error_t suggest(std::vector<HeurMode_t> const& modes) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(require_lowered("create_execution_plans"));
        Dims numbers;
        for (HeurMode_t mode : modes) numbers.push_back(static_cast<int64_t>(mode));
        for (int64_t number : numbers) modes_.push_back(number);
        refusal_ =
            in_some_form([&](CachedGraph const& form) { return form.suggest(numbers, candidates, most_reasons); });
        limit_shared_memory(filters.max_shared_memory);
        log_line({"the graph has ", count(), " candidate plans"});
        return refusal_;
    }

    error_t configure(EngineChoice const& choice) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(require_lowered("create_execution_plan"));
        modes_.push_back(HAND_PICKED);
        return in_some_form([&](CachedGraph const& form) { return form.configure(choice, candidates); });
    }

    /// Only a candidate's configuration tells its shared memory.
    CUDNN_FRONTEND_OUTLINED void limit_shared_memory(int64_t bytes) {
        filters.max_shared_memory = bytes;
        if (bytes == INT64_MAX || !lowered) return;
        for (auto& candidate : candidates) (void)lowered.complete(candidate);
    }

    /// Has later graphs with these modes and filters select the plan that is selected now.
    void remember_selection() const {
        if (lowered && !contains(modes_, HAND_PICKED)) lowered.remember(request(), at(selected));
    }

    CUDNN_FRONTEND_OUTLINED error_t check_support() const {
        if (no_op) return {};
        // Some clients ignore the heuristics' result, and learn its reason only here.
        CUDNN_FRONTEND_REQUIRE(
            count() > 0, GRAPH_EXECUTION_PLAN_CREATION_FAILED, "the graph has no candidate plans: ",
            lowered && refusal_.is_bad() ? refusal_.err_msg.c_str() : "call create_execution_plans first");
        Refusals refusals;
        for (auto const& candidate : candidates) {
            std::string const objection = filters.objection(candidate);
            if (objection.empty()) return {};
            refusals.add(concat({"eng", candidate.choice.engine}), objection);
        }
        return fail(error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED,
                    {"the filters bar every plan:", refusals.text(most_reasons)});
    }

    /// Builds and selects one candidate.
    CUDNN_FRONTEND_OUTLINED error_t build_at(int64_t index) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(check_index(index));
        Candidate& candidate = candidates[static_cast<size_t>(index)];
        std::string objection = filters.objection(candidate);
        if (objection.empty() && !candidate.launch) {
            error_t const result = lowered.compile(candidate);
            objection = result.is_bad() ? result.err_msg : filters.objection(candidate);
        }
        CUDNN_FRONTEND_REQUIRE(objection.empty(), GRAPH_EXECUTION_PLAN_CREATION_FAILED, "plan ", index, " (",
                               candidate.name(), "): ", objection);
        selected = index;
        return {};
    }

    /// Keeps a selected plan that the filters still allow. Otherwise it selects the first one that builds.
    CUDNN_FRONTEND_OUTLINED error_t build(BuildPlanPolicy_t policy, bool multithreaded = false) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(check_support());
        int64_t choice = selected >= 0 && filters.objection(at(selected)).empty() ? selected : -1;
        bool const may_be_tuned = choice < 0 && policy != BuildPlanPolicy_t::ALL;
        if (policy == BuildPlanPolicy_t::ALL && (multithreaded || ParallelBuild::is_default())) {
            CHECK_CUDNN_FRONTEND_ERROR(build_in_parallel(lowered, filters, candidates));
        }
        Refusals failures;
        for (int64_t index = 0; index < count() && (choice < 0 || policy == BuildPlanPolicy_t::ALL); ++index) {
            error_t const result = build_at(index);
            if (result.is_bad()) failures.add(at(index).name(), result.err_msg.substr(result.err_msg.find("): ") + 3));
            if (result.is_good() && choice < 0) choice = index;
        }
        selected = choice;
        CUDNN_FRONTEND_REQUIRE(choice >= 0, GRAPH_EXECUTION_PLAN_CREATION_FAILED,
                               "no plan could be built:", failures.text(most_reasons));
        // The first plan is built all the same, since programs count on running it by its index.
        if (may_be_tuned) select_tuned();
        return {};
    }

private:
    static constexpr int64_t HAND_PICKED = -1;

    std::string request() const { return concat({modes_, filters.describe()}); }

    /// Builds and selects the winner of an earlier tuning. One that a search of the knobs found is
    /// appended.
    CUDNN_FRONTEND_OUTLINED void select_tuned() {
        if (!lowered || contains(modes_, HAND_PICKED) || !lowered.recall(request(), candidates)) return;
        int64_t const last = count() - 1;
        int64_t index = 0;
        while (at(index).name() != at(last).name()) ++index;
        bool const built = build_at(index).is_good();
        if (index < last || !built) candidates.pop_back();
    }

    Dims modes_;  // Those that were asked, and HAND_PICKED for each candidate that the user made.
    error_t refusal_;
    std::vector<CachedGraph> other_forms_;
};

}  // namespace cudnn_frontend::detail
