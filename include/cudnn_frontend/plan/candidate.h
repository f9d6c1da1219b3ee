// One way to run a graph, and the filters that may bar it.
#pragma once

#include "../backend/kernel_number.h"
#include "../run/launch.h"

namespace cudnn_frontend::detail {

/// cuDNN writes the JSON into the plan, which graphs and threads share.
inline error_t plan_to_json(Descriptor const& plan, std::string& text) {
    Lock const lock(plan.mutex());
    CHECK_CUDNN_FRONTEND_ERROR(plan.get(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, text));
    renumber_kernel(text);  // Here too, so that a plan that is loaded and saved keeps its bytes.
    return {};
}

CUDNN_FRONTEND_OUTLINED inline Descriptor begin_plan(Retention retention) {
    forget_last_error();
    Descriptor d(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "execution plan");
    if (retention && versions().has(92800))
        d.set(CUDNN_FRONTEND_SINCE(92800, CUDNN_ATTR_EXECUTION_PLAN_CUDA_GRAPH_RETENTION), *retention);
    return d;
}

/// A plan from its JSON, for the handle's GPU or else the described one. With neither, cuDNN crashes.
/// Call `renumber_kernel` first.
CUDNN_FRONTEND_COLD inline Descriptor load_plan(std::string const& plan, cudnnHandle_t handle, Descriptor const& device,
                                                Retention retention) {
    Descriptor d = begin_plan(retention);
    if (handle) {
        d.set(Gated(400, 0, ""), handle);  // EXECUTION_PLAN_HANDLE, by number: the headers deprecate it.
    } else {
        d.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP), device);
    }
    return d.set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, plan).finalize();
}

/// The number in place of an engine's, for a plan that runs the graph in parts.
constexpr int64_t SPLIT_ENGINE = -2;

/// Once so many of its candidates have failed to compile, a graph is cut: the others seldom compile either.
constexpr int FAILURES_BEFORE_A_CUT = 2;

struct Split;

struct Candidate {
    Descriptor config;  ///< Null in a plan that was deserialized, and until it is needed in one from the cache.
    int64_t mode = -1;  ///< The HeurMode_t that offered it, or -1.
    EngineChoice choice;
    Dims numerical_notes;
    Dims behavior_notes;
    int64_t workspace = -1;                ///< The library's and cuDNN's together; -1 while unknown.
    std::shared_ptr<const Launch> launch;  ///< Null until it is built.
    std::shared_ptr<const Split> split;    ///< For a split plan that is built.

    Candidate() = default;
    CUDNN_FRONTEND_OUTLINED Candidate(Candidate const&) = default;
    CUDNN_FRONTEND_OUTLINED Candidate& operator=(Candidate const&) = default;
    CUDNN_FRONTEND_OUTLINED ~Candidate() = default;

    bool is_compiled() const {
        return contains(behavior_notes, static_cast<int64_t>(BehaviorNote_t::RUNTIME_COMPILATION));
    }

    static Candidate of_split(Dims const& parts = {}, Dims const& picks = {}) {
        Candidate made;
        made.choice = {SPLIT_ENGINE, parts, picks};
        made.behavior_notes = {static_cast<int64_t>(BehaviorNote_t::SPLIT)};
        return made;
    }

    bool is_split() const { return choice.engine == SPLIT_ENGINE; }

    /// -1 for the many engines that do not tell.
    int64_t shared_memory() const {
        int32_t bytes = 0;
        Gated const attribute = CUDNN_FRONTEND_SINCE(90200, CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED);
        return config && config.get(attribute, CUDNN_TYPE_INT32, 1, &bytes).is_good() ? bytes : -1;
    }

    /// "eng5_k2=1": the engine, then each knob by the backend's number. "split_p2=1" has a pick for each part.
    CUDNN_FRONTEND_OUTLINED std::string name() const {
        std::string text = is_split() ? "split" : concat({"eng", choice.engine});
        for (size_t i = 0; i < choice.knobs.size(); ++i) {
            if (is_split()) {
                append(text, {choice.knobs[i] < 0 ? "_all" : concat({"_p", choice.knobs[i]}), "=", choice.values[i]});
                continue;
            }
            append(text, {"_k", to_backend(static_cast<KnobType_t>(choice.knobs[i])), "=", choice.values[i]});
        }
        return text;
    }
};

/// One step of a split plan. A loaded one has only `plan`.
struct Part {
    Candidate plan;      ///< With no launch, the step is a kernel of ours.
    Nodes graph;         ///< What cuDNN was given.
    Dims nodes;          ///< The positions of the operations that it does all or some of.
    std::string why;     ///< It ends where it does.
    int64_t number = 0;  ///< Among cuDNN's parts, for picks.
    int64_t term = -1;   ///< While it is planned: its term in the recipe, and that of each argument.
    Dims arguments;
};

struct Split {
    std::vector<Part> parts;
    std::string digest;  ///< Equal for two plans of one graph that do the same.
};

struct NoteFilter {
    Dims required;
    Dims barred;

    CUDNN_FRONTEND_OUTLINED std::string objection(Dims const& notes, EnumInfo const& info, bool are_known) const {
        for (int64_t note : barred) {
            if (contains(notes, note)) return concat({"it has the deselected note ", info.name_of(note)});
        }
        for (int64_t note : required) {
            if (are_known && !contains(notes, note)) return concat({"it lacks the selected note ", info.name_of(note)});
        }
        return {};
    }
};

/// They apply whenever candidates are looked at, so also to those made later, and never renumber them.
struct Filters {
    NoteFilter numerical;
    NoteFilter behavior;
    int64_t max_workspace = INT64_MAX;
    int64_t max_shared_memory = INT64_MAX;
    std::vector<std::string> barred_names;

    std::string describe() const {
        std::string text = concat({numerical.required, numerical.barred, behavior.required, behavior.barred,
                                   max_workspace, " ", max_shared_memory});
        for (auto const& part : barred_names) append(text, {" ", part.size(), ":", part});
        return text;
    }

    /// Why the candidate is barred; empty if it is not.
    CUDNN_FRONTEND_OUTLINED std::string objection(Candidate const& candidate) const {
        bool const known = candidate.launch || !candidate.is_split();
        std::string text = numerical.objection(candidate.numerical_notes, _enum_info(NumericalNote_t{}), known);
        if (text.empty()) text = behavior.objection(candidate.behavior_notes, _enum_info(BehaviorNote_t{}), known);
        if (!text.empty()) return text;
        if (candidate.workspace > max_workspace) {
            return concat({"its workspace of ", candidate.workspace, " bytes is above the limit of ", max_workspace});
        }
        if (max_shared_memory < INT64_MAX && candidate.shared_memory() > max_shared_memory) {
            return concat({"its shared memory of ", candidate.shared_memory(), " bytes is above the limit of ",
                           max_shared_memory});
        }
        for (auto const& part : barred_names) {
            if (candidate.name().find(part) != std::string::npos)
                return concat({"its name has the deselected '", part, "'"});
        }
        return {};
    }
};

}  // namespace cudnn_frontend::detail
