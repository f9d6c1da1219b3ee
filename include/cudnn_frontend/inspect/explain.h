// Why a graph has no plan, and which graphs near it have one. All of it is templates, compiled only on use.
#pragma once

#include "../plan/graph_state.h"
#include "nearby.h"

namespace cudnn_frontend {
namespace graph {

/// A change under which the graph was built, kernels and all.
struct Suggestion {
    std::string change;
    std::string plan;         ///< The name of its plan; for two graphs, both names.
    std::string json;         ///< The changed graph.
    std::string second_json;  ///< If the change makes two graphs: the one that runs second.
};

/// One step of a split plan.
struct PlanPart {
    std::string operations;  ///< Those that it does all or some of. A loaded plan does not know them.
    std::string plan;        ///< The name of cuDNN's plan; empty for a kernel of ours.
    std::string why;         ///< It ends where it does.
    std::string json;        ///< The graph that cuDNN was given.
};

}  // namespace graph

namespace detail {

template <class Entry>
struct ExplanationOf {
    bool supported = false;
    std::string plan;                  ///< If it is supported: the name of its plan.
    std::string cures;                 ///< And the ids of the faults that its launch cures, with spaces between.
    std::string step;                  ///< If not: the build step that refused.
    std::vector<std::string> reasons;  ///< The refusal, then each distinct reason of an engine or a plan.
    std::vector<std::conditional_t<true, graph::PlanPart, Entry>> parts;  ///< Of a split plan, whose `reasons` say why.
    std::vector<Entry> suggestions;
    bool _searched = false;

    explicit operator bool() const { return supported; }

    /// All of it, for people.
    std::string text() const {
        if (supported && plan.empty()) return "The graph has no elements, and needs no plan.";
        std::string out =
            supported ? concat({"The graph has the plan ", plan, cures.empty() ? "" : ", with the cures ", cures, "."})
                      : concat({"The graph has no plan: ", step, " refuses it."});
        for (size_t i = 0; i < parts.size(); ++i) {
            graph::PlanPart const& part = parts[i];
            append(out, {"\n  ", i + 1, ". ", part.plan.empty() ? "Our kernel" : "cuDNN's ", part.plan});
            if (!part.why.empty())
                append(out, {" for ", part.operations, ": ", part.why.substr(0, part.why.find('\n'))});
        }
        if (supported && !reasons.empty()) out += "\ncuDNN does not run it whole:";
        for (auto const& reason : reasons) append(out, {"\n  ", reason});
        if (_searched)
            out += suggestions.empty() ? "\nNo graph near it could be built." : "\nIt builds if you do one of these:";
        for (Entry const& entry : suggestions) append(out, {"\n  - ", entry.change, " (plan ", entry.plan, ")"});
        return out;
    }

    friend std::ostream& operator<<(std::ostream& out, ExplanationOf const& it) { return out << it.text(); }
};

/// Builds a draft, and then the drafts near it: one change away and, if none of those builds, two and three.
template <class Entry, class Record = Value>
class Explainer : Pinned {
public:
    Explainer(cudnnHandle_t handle, Inference::Tracer tracer, size_t wanted)
        : handle_(handle), tracer_(tracer), wanted_(wanted) {}

    ~Explainer() {
        if (owns_handle_) (void)destroy_handle(handle_);
    }

    ExplanationOf<Entry> run(GraphState const& state, Settings const& settings) {
        if (Launch const* launch = state.plans.launch({})) {
            result_.supported = true;
            result_.cures = launch->layout().cured;
            if (!launch->is_empty()) result_.plan = state.plans.at(state.plans.selected).name();
            if (launch->is_split()) describe_parts(state, settings);
            return result_;
        }
        if (settings.device) handle_ = nullptr;
        if (!settings.device && !handle_ && current_sm_version() > 0)
            owns_handle_ = create_handle(&handle_) == CUDNN_STATUS_SUCCESS;
        if (!state.structure.has_untraced_callback()) return run(Copy(state.structure, settings, state.plans));
        // Callbacks use the graph's own tensors, which must end as they began.
        TrialInference trial(state.structure);
        trial.run(settings, tracer_);
        return run(Copy(state.structure, settings, state.plans));
    }

private:
    using Copy = Draft<Record>;

    // Bounds on the search: the nodes of all trials, each counted as ten or more, and the compilations that fail. A
    // subject is dropped at its second such failure.
    static constexpr int64_t WORK = 30000;
    static constexpr int FAILED_COMPILATIONS = 24;
    static constexpr size_t DEPTH = 3;

    enum Step { VALIDATE, LOWER, HEURISTICS, FILTERS, COMPILE, BUILT, SEEN };

    struct Outcome {
        Step step = VALIDATE;
        std::string refusal, cures;
        Entry built;
    };

    struct Lead {
        Copy draft;
        std::string change;
        Step step;
        size_t length;  ///< Of its refusal.
    };

    ExplanationOf<Entry> run(Copy const& origin) {
        static constexpr char const* STEPS[] = {"validate", "build_operation_graph", "create_execution_plans",
                                                "check_support", "build_plans"};
        Outcome const outcome = build(origin, true);
        result_.supported = outcome.step == BUILT;
        result_.plan = outcome.built.plan;
        result_.cures = outcome.cures;
        if (result_.supported) return result_;
        result_.step = STEPS[outcome.step];
        add_reasons(outcome.refusal);
        is_news(outcome.refusal);
        result_._searched = wanted_ > 0;
        std::vector<Lead> leads{{origin, "", outcome.step, outcome.refusal.size()}};
        for (size_t depth = 0; depth < DEPTH && result_.suggestions.empty(); ++depth) leads = follow(leads);
        return result_;
    }

    void add_reasons(std::string const& lines) {
        for (size_t at = 0, end = 0; end != std::string::npos; at = end + 1) {
            end = lines.find('\n', at);
            if (end != at && at < lines.size()) result_.reasons.push_back(lines.substr(at, end - at));
        }
    }

    void describe_parts(GraphState const& state, Settings const& settings) {
        add_reasons(state.plans.refusal());
        for (Part const& part : state.plans.at(state.plans.selected).split->parts) {
            graph::PlanPart& entry = result_.parts.emplace_back();
            for (int64_t node : part.nodes)
                append(entry.operations, {entry.operations.empty() ? "" : ", ",
                                          state.structure.nodes[static_cast<size_t>(node)]->label()});
            entry.why = part.why;
            if (part.plan.launch) entry.plan = part.plan.name();
            if (!part.graph.empty()) entry.json = graph_to_json(write_graph({part.graph, {}}, settings));
        }
    }

    bool goes_on() const {
        return work_ > 0 && failed_compilations_ < FAILED_COMPILATIONS && result_.suggestions.size() < wanted_;
    }

    /// Tries what is near the leads, those that got furthest first. A change that is refused for a new reason is a
    /// lead.
    std::vector<Lead> follow(std::vector<Lead> const& leads) {
        std::vector<Lead> next;
        std::string closed, failed;
        size_t closer = 0;
        for (int step = COMPILE; step >= VALIDATE; --step) {
            for (Lead const& lead : leads) {
                if (lead.step != step || !goes_on() || !result_.suggestions.empty()) continue;
                auto const visit = [&](std::string const& subject, std::string const& change, Copy const& draft) {
                    work_ -= std::max<int64_t>(10, static_cast<int64_t>(draft.nodes.items.size()));
                    std::string const mark = "\n" + subject + "\n";
                    if (closed.find(mark) != std::string::npos) return goes_on();
                    Outcome outcome = build(draft, false);
                    outcome.built.change = lead.change.empty() ? change : lead.change + ", and " + change;
                    if (outcome.step == COMPILE) (failed.find(mark) == std::string::npos ? failed : closed) += mark;
                    if (outcome.step == BUILT) {
                        closed += mark;
                        result_.suggestions.push_back(outcome.built);
                    } else if (outcome.step != SEEN && outcome.step >= lead.step && is_news(outcome.refusal)) {
                        next.push_back({draft, outcome.built.change, outcome.step, outcome.refusal.size()});
                        // A refusal lists the rows that hold, so one that has lost some of them goes first.
                        if (outcome.refusal.size() < lead.length && outcome.refusal.find("] (") != std::string::npos)
                            std::swap(next[closer++], next.back());
                    }
                    return goes_on();
                };
                Nearby<Copy, decltype(visit)> const walk(lead.draft, tracer_, visit);
            }
        }
        return next;
    }

    /// Whether the message is new, but for the sizes in it.
    bool is_news(std::string const& message) {
        std::string words;
        for (char c : message) {
            if (c < '0' || c > '9') words += c;
        }
        return is_first(words);
    }

    bool is_first(std::string const& text) {
        auto const hash = static_cast<int64_t>(hash_bytes(text.data(), text.size()));
        return !seen_.has(hash) && (seen_.set(hash, 0), true);
    }

    Outcome build(Copy const& original, bool in_full) {
        Copy draft = original.copy();
        Outcome outcome;
        Nodes nodes;
        outcome.refusal = draft.make_nodes(nodes).err_msg;
        if (!outcome.refusal.empty()) return outcome;
        Settings every_extent = draft.settings;
        every_extent.dynamic_shapes = false;
        if (!is_first(concat({fingerprint(nodes, every_extent), draft.settings.dynamic_shapes, draft.filters.describe(),
                              draft.modes, draft.cut}))) {
            outcome.step = SEEN;
            return outcome;
        }
        // The user's kernel cache is tied to the first graph that uses it.
        if (draft.settings.kernel_cache) draft.settings.kernel_cache.reset(new KernelCache);

        GraphState parts[2];
        for (size_t i = 0; i < nodes.size(); ++i)
            parts[draft.cut && i >= draft.cut].structure.nodes.push_back(nodes[i]);
        size_t const count = draft.cut ? 2 : 1;
        for (int step = VALIDATE; step < BUILT; ++step) {
            outcome.step = static_cast<Step>(step);
            for (size_t i = 0; i < count; ++i) {
                error_t const result = take(outcome.step, parts[i], draft, in_full);
                failed_compilations_ += result.is_bad() && step == COMPILE;
                if (step == HEURISTICS && result == error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED)
                    outcome.step = FILTERS;
                if (result.is_bad()) return outcome.refusal = result.err_msg, outcome;
            }
        }
        outcome.step = BUILT;
        for (size_t i = 0; i < count && !parts[i].plans.no_op; ++i) {
            append(outcome.built.plan, {i ? " and " : "", parts[i].plans.at(parts[i].plans.selected).name()});
            outcome.cures = parts[i].plans.launch({})->layout().cured;
            if (in_full && parts[i].plans.launch({})->is_split()) describe_parts(parts[i], draft.settings);
            if (!in_full)
                (i ? outcome.built.second_json : outcome.built.json) = parts[i].print(draft.settings, tracer_);
        }
        return outcome;
    }

    /// Asks cuDNN directly, so that the many trials that fail leave the plan cache alone.
    static error_t has_candidate(Plans const& plans, Dims const& modes) {
        Plans trial = plans;
        CHECK_CUDNN_FRONTEND_ERROR(trial.in_some_form(
            [&](CachedGraph const& form) { return form.OperationGraph::suggest(modes, trial.candidates); }));
        return trial.check_filters();
    }

    error_t take(Step step, GraphState& state, Copy const& draft, bool in_full) const {
        Plans& plans = state.plans;
        plans.filters = draft.filters;
        plans.most_reasons = in_full ? SIZE_MAX : Refusals::SHORT;
        Verdict verdict;
        std::vector<HeurMode_t> modes;
        for (int64_t mode : draft.modes) modes.push_back(static_cast<HeurMode_t>(mode));
        switch (step) {
            case VALIDATE: return state.validate(draft.settings, tracer_, verdict);
            case LOWER: return state.lower(draft.settings, tracer_, handle_);
            case HEURISTICS:
                if (!in_full && !plans.no_op && !plans.may_split())
                    CHECK_CUDNN_FRONTEND_ERROR(has_candidate(plans, draft.modes));
                return plans.suggest(modes);
            case FILTERS: return plans.check_filters();
            default: break;
        }
        if (in_full || plans.no_op || plans.may_split()) return plans.build(BuildPlanPolicy_t::HEURISTICS_CHOICE);
        // Where the first kernel does not compile, the others seldom do.
        int64_t first = 0;
        while (!plans.filters.objection(plans.at(first)).empty()) ++first;
        return plans.build_at(first);
    }

    cudnnHandle_t handle_;
    bool owns_handle_ = false;
    Inference::Tracer tracer_;
    size_t wanted_;
    int64_t work_ = WORK;
    int failed_compilations_ = 0;
    IndexMap seen_;
    ExplanationOf<Entry> result_;
};

}  // namespace detail

namespace graph {
using Explanation = detail::ExplanationOf<Suggestion>;
}

}  // namespace cudnn_frontend
