// A graph's candidates and its choice among them.
#pragma once

#include "../model/writer.h"
#include "parallel_build.h"
#include "split/assembly.h"

namespace cudnn_frontend::detail {

struct Plans {
    CachedGraph lowered;  ///< The form that cuDNN's candidates are of. Empty if it refused the graph whole.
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
        source_ = nullptr;
        signature_ = nullptr;
        refusal_ = {};
    }

    /// Lowers the graph as it is, and in each form that would lift a bar on its engines.
    CUDNN_FRONTEND_OUTLINED error_t lower(Nodes const& nodes, Uids& uids, Settings const& settings,
                                          cudnnHandle_t handle) {
        Nodes others;
        Tensor const empty = find_empty(nodes);
        refusal_ = empty ? fail(error_code_t::GRAPH_NOT_SUPPORTED,
                                {"tensor ", empty, " has no elements, and cuDNN takes no dim of 0"})
                         : check_availability(nodes, settings, false, others);
        if (refusal_.is_good() && nodes.size() > MOST_NODES)
            refusal_ =
                fail(error_code_t::GRAPH_NOT_SUPPORTED, {"cuDNN takes at most ", MOST_NODES, " operations at once"});
        if (refusal_.is_good()) refusal_ = lowered.build(nodes, uids, settings, handle, Treatment::BARS);
        bool const is_fault = refusal_.is_bad() && refusal_ != error_code_t::GRAPH_NOT_SUPPORTED &&
                              (refusal_ != error_code_t::CUDNN_BACKEND_API_FAILED || settings.kernel_cache);
        bool has_parts = nodes.size() > 1 || empty || !others.empty() || can_widen(*nodes[0]);
        PortList const first(*nodes[0]);
        for (auto const& use : first.uses)
            has_parts = has_parts || (*use.tensor && !is_real(*use.tensor) && nodes[0]->always_stores(*use.tensor));
        if (!is_fault && !settings.override_shapes && has_parts)
            source_.reset(new SplitSource(nodes, settings, handle, lowered));
        prefers_copies_ = settings.dynamic_shapes;
        if (refusal_.is_bad()) {
            if (!may_split()) return source_ = nullptr, refusal_;
            auto* const signature = new Layout;
            signature_.reset(signature);
            source_->sign(*signature);
            lowered = {};
            lowered.call(fingerprint(nodes, source_->settings), settings);
            return {};
        }
        for (auto form : {Treatment::COPIES, Treatment::CUTS}) {
            CachedGraph other;
            if (lowered.is_helped_by(form) && other.build(nodes, uids, settings, handle, form).is_good())
                other_forms_.push_back(other);
        }
        return {};
    }

    /// Whether `lower` has succeeded.
    bool is_lowered() const { return lowered || signature_; }

    /// Whether a plan may run the graph in parts.
    bool may_split() const { return source_ && filters.objection(Candidate::of_split()).empty(); }

    /// Why cuDNN has no plan for the whole graph, if that is known.
    std::string const& refusal() const { return refusal_.err_msg; }

    /// Calls `add(form)`, which appends candidates. While there are none, it turns to the next form that gives some.
    template <class Add>
    error_t in_some_form(Add add) {
        error_t result = lowered ? add(lowered) : refusal_;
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
        if (is_lowered()) return lowered ? &lowered.layout() : signature_.get();
        return count() > 0 ? &at(0).launch->layout() : nullptr;
    }

    /// Why `launch` gave null.
    CUDNN_FRONTEND_COLD error_t not_built(std::optional<int64_t> index) const {
        CUDNN_FRONTEND_REQUIRE(index, GRAPH_EXECUTION_FAILED, "no plan is built; call ",
                               is_lowered() ? "" : "build_operation_graph, ", count() ? "" : "create_execution_plans, ",
                               "check_support and build_plans first, or build");
        CHECK_CUDNN_FRONTEND_ERROR(check_index(*index));
        return fail(error_code_t::GRAPH_EXECUTION_FAILED,
                    {"plan ", *index, " of ", count(), " is not built; call build_plan_at_index(", *index, ") first"});
    }

    CUDNN_FRONTEND_OUTLINED error_t require_lowered(char const* step) const {
        CUDNN_FRONTEND_REQUIRE(is_lowered(), HEURISTIC_QUERY_FAILED, "call build_operation_graph before ", step);
        return {};
    }

    /// For what is asked of cuDNN's engines.
    CUDNN_FRONTEND_OUTLINED error_t require_whole(char const* step) const {
        CHECK_CUDNN_FRONTEND_ERROR(require_lowered(step));
        CUDNN_FRONTEND_REQUIRE(lowered, GRAPH_NOT_SUPPORTED, step,
                               " needs a graph that cuDNN takes whole: ", refusal());
        return {};
    }

    error_t suggest(std::vector<HeurMode_t> const& modes) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(require_lowered("create_execution_plans"));
        Dims numbers;
        for (HeurMode_t mode : modes) numbers.push_back(static_cast<int64_t>(mode));
        for (int64_t number : numbers) modes_.push_back(number);
        if (!numbers.empty() && numbers == Dims(numbers.size(), static_cast<int64_t>(HeurMode_t::OPENSOURCE))) {
            if (refusal_.is_good() && !count())
                refusal_ = fail(
                    error_code_t::HEURISTIC_QUERY_FAILED,
                    {"OPENSOURCE stands for NVIDIA's own kernels, which this library lacks; pass HeurMode_t::A too"});
            return {};
        }
        auto const ask = [&](CachedGraph const& form) { return form.suggest(numbers, candidates, most_reasons); };
        // Our own kernels do in one step what the other forms need copies for.
        bool const splits = may_split() && !numbers.empty();
        if (lowered) refusal_ = splits && !prefers_copies_ ? ask(lowered) : in_some_form(ask);
        if (refusal_.is_bad() && splits) split_index();
        limit_shared_memory(filters.max_shared_memory);
        log_line({"the graph has ", count(), " candidate plans"});
        return splits ? error_t{} : refusal_;
    }

    error_t configure(EngineChoice const& choice) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(require_whole("create_execution_plan"));
        modes_.push_back(HAND_PICKED);
        return in_some_form([&](CachedGraph const& form) { return form.configure(choice, candidates); });
    }

    /// Only a candidate's configuration tells its shared memory.
    CUDNN_FRONTEND_OUTLINED void limit_shared_memory(int64_t bytes) {
        filters.max_shared_memory = bytes;
        if (bytes == INT64_MAX || !lowered) return;
        for (auto& candidate : candidates) {
            if (!candidate.is_split()) (void)lowered.complete(candidate);
        }
    }

    /// Has later graphs with these modes and filters select the plan that is selected now.
    void remember_selection() const {
        if (is_lowered() && !contains(modes_, HAND_PICKED)) lowered.remember(request(), at(selected));
    }

    /// Good if a candidate passes the filters. A filter that selects split plans adds one.
    CUDNN_FRONTEND_OUTLINED error_t check_filters() {
        if (no_op) return {};
        if (count() > 0 && offers_split() &&
            contains(filters.behavior.required, static_cast<int64_t>(BehaviorNote_t::SPLIT)))
            split_index();
        // Some clients ignore the heuristics' result, and learn its reason only here.
        CUDNN_FRONTEND_REQUIRE(count() > 0, GRAPH_EXECUTION_PLAN_CREATION_FAILED, "the graph has no candidate plans: ",
                               is_lowered() && !modes_.empty() && refusal_.is_bad()
                                   ? refusal_.err_msg.c_str()
                                   : "call create_execution_plans first");
        Refusals refusals;
        for (auto const& candidate : candidates) {
            std::string const objection = filters.objection(candidate);
            if (objection.empty()) return {};
            refusals.add(candidate.is_split() ? "split" : concat({"eng", candidate.choice.engine}), objection);
        }
        if (refusal_.is_bad()) refusals.add("whole", refusal());
        return fail(error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED,
                    {"the filters bar every plan:", refusals.text(most_reasons)});
    }

    /// Builds what `build` would, so that its answer is the same, and selects nothing.
    error_t check_support() {
        int64_t index = 0;
        return no_op || is_selection_allowed() ? error_t{} : find_first(index);
    }

    /// Whether split plans may join the candidates: not those that the user picked by hand.
    bool offers_split() const { return may_split() && !contains(modes_, HAND_PICKED); }

    CUDNN_FRONTEND_OUTLINED error_t compile(Candidate& candidate) const {
        if (!candidate.is_split()) return lowered.compile(candidate);
        CUDNN_FRONTEND_REQUIRE(source_, GRAPH_NOT_SUPPORTED, "this graph cannot be split");
        return build_split(*source_, filters, modes(), candidate);
    }

    /// Builds and selects one candidate.
    CUDNN_FRONTEND_OUTLINED error_t build_at(int64_t index) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(check_index(index));
        CHECK_CUDNN_FRONTEND_ERROR(check_threads());
        std::string const objection = prepare(index);
        CUDNN_FRONTEND_REQUIRE(objection.empty(), GRAPH_EXECUTION_PLAN_CREATION_FAILED, "plan ", index, " (",
                               at(index).name(), "): ", objection);
        selected = index;
        return {};
    }

    /// Keeps a selected plan that the filters still allow. Otherwise it selects the first one that builds.
    CUDNN_FRONTEND_OUTLINED error_t build(BuildPlanPolicy_t policy, bool multithreaded = false) {
        if (no_op) return {};
        CHECK_CUDNN_FRONTEND_ERROR(check_filters());
        bool const is_kept = is_selection_allowed(), builds_all = policy == BuildPlanPolicy_t::ALL;
        bool const may_be_tuned = !is_kept && !builds_all;
        if (builds_all && (multithreaded || ParallelBuild::is_default()))
            CHECK_CUDNN_FRONTEND_ERROR(ParallelBuild(lowered, filters, candidates).run());
        if (!is_kept) {
            int64_t index = selected = -1;
            CHECK_CUDNN_FRONTEND_ERROR(find_first(index));
            selected = index;
        }
        for (int64_t index = 0; builds_all && index < count(); ++index) prepare(index);
        // The first plan is built all the same, since programs count on running it by its index.
        if (may_be_tuned) select_tuned();
        return {};
    }

private:
    static constexpr int64_t HAND_PICKED = -1;
    static constexpr size_t MOST_NODES = 250;

    /// Any candidate may use threads. A bad number of them must not pass for that candidate's refusal.
    static error_t check_threads() {
        int64_t threads = 1;
        return default_thread_count(threads);
    }

    /// That of the first split candidate, which is appended if there is none.
    CUDNN_FRONTEND_COLD int64_t split_index() {
        int64_t index = 0;
        while (index < count() && !at(index).is_split()) ++index;
        if (index == count()) candidates.push_back(Candidate::of_split());
        return index;
    }

    /// Builds the candidate if the filters allow it. Gives why not, or nothing.
    CUDNN_FRONTEND_OUTLINED std::string prepare(int64_t index) {
        Candidate& candidate = candidates[static_cast<size_t>(index)];
        std::string objection = filters.objection(candidate);
        if (!objection.empty() || candidate.launch) return objection;
        error_t const result = compile(candidate);
        return result.is_bad() ? result.err_msg : filters.objection(candidate);
    }

    /// Builds the first candidate that can be built. Where cuDNN's own fail to compile, that is a split one.
    CUDNN_FRONTEND_OUTLINED error_t find_first(int64_t& index) {
        CHECK_CUDNN_FRONTEND_ERROR(check_filters());
        CHECK_CUDNN_FRONTEND_ERROR(check_threads());
        Refusals failures;
        int failed = 0;
        bool has_split = false;
        for (int64_t next = 0; next < count(); ++next) {
            if (at(next).is_split() && has_split) continue;
            failed += filters.objection(at(next)).empty();
            std::string objection = prepare(index = next);
            if (objection.empty()) return {};
            failures.add(at(next).name(), objection);
            has_split = has_split || at(next).is_split();
            if (has_split || !offers_split() || (failed != FAILURES_BEFORE_A_CUT && next + 1 < count())) continue;
            has_split = true;
            if (refusal_.is_good())
                refusal_ = fail(error_code_t::GRAPH_NOT_SUPPORTED, {"no plan could be built:", failures.text()});
            if ((objection = prepare(index = split_index())).empty()) return {};
            failures.add("split", objection);
        }
        return fail(error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED,
                    {"no plan could be built:", failures.text(most_reasons)});
    }

    bool is_selection_allowed() const { return selected >= 0 && filters.objection(at(selected)).empty(); }

    std::string request() const { return concat({modes_, filters.describe()}); }

    /// Builds and selects the winner of an earlier tuning. One that a search of the knobs found is
    /// appended.
    CUDNN_FRONTEND_OUTLINED void select_tuned() {
        if (!is_lowered() || contains(modes_, HAND_PICKED) || !lowered.recall(request(), candidates)) return;
        int64_t const last = count() - 1;
        int64_t index = 0;
        while (at(index).name() != at(last).name()) ++index;
        bool const built = build_at(index).is_good();
        if (index < last || !built) candidates.pop_back();
    }

    Dims modes_;  // Those that were asked, and HAND_PICKED for each candidate that the user made.
    error_t refusal_;
    std::shared_ptr<const SplitSource> source_;  // Null for a graph that is never split.
    std::shared_ptr<const Layout> signature_;    // Only if `lowered` is empty.
    bool prefers_copies_ = false;                // They keep dynamic shapes, which a split plan does not.
    std::vector<CachedGraph> other_forms_;
};

}  // namespace cudnn_frontend::detail
