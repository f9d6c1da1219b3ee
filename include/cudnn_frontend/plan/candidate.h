// One way to run a graph, and the filters that may bar it.
#pragma once

#include "../backend/kernel_number.h"
#include "../run/launch.h"

namespace cudnn_frontend::detail {

/// cuDNN writes the JSON into the plan, which graphs and threads share.
inline error_t plan_to_json(Descriptor const& plan, std::string& text) {
    std::lock_guard<std::mutex> const lock(plan.mutex());
    CHECK_CUDNN_FRONTEND_ERROR(plan.get(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, text));
    renumber_kernel(text);  // Here too, so that a plan that is loaded and saved keeps its bytes.
    return {};
}

/// A plan from its JSON, for the handle's GPU or else the described one. With neither, cuDNN crashes.
/// Call `renumber_kernel` first: what to do with a plan that it cannot make safe is the caller's choice.
CUDNN_FRONTEND_COLD inline Descriptor load_plan(std::string const& plan, cudnnHandle_t handle,
                                                Descriptor const& device) {
    forget_last_error();
    Descriptor d(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "execution plan");
    if (handle) {
        d.set(Gated(400, 0, ""), handle);  // EXECUTION_PLAN_HANDLE, by number: the headers deprecate it.
    } else {
        d.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP), device);
    }
    return d.set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, plan).finalize();
}

struct Candidate {
    Descriptor config;  ///< Null in a plan that was deserialized, and until it is needed in one from the cache.
    int64_t mode = -1;  ///< The HeurMode_t that offered it, or -1.
    EngineChoice choice;
    Dims numerical_notes;
    Dims behavior_notes;
    int64_t workspace = -1;                ///< The library's and cuDNN's together; -1 while unknown.
    std::shared_ptr<const Launch> launch;  ///< Null until it is built.

    Candidate() = default;
    CUDNN_FRONTEND_OUTLINED Candidate(Candidate const&) = default;
    CUDNN_FRONTEND_OUTLINED Candidate& operator=(Candidate const&) = default;
    CUDNN_FRONTEND_OUTLINED ~Candidate() = default;

    /// -1 for the many engines that do not tell.
    int64_t shared_memory() const {
        int32_t bytes = 0;
        Gated const attribute = CUDNN_FRONTEND_SINCE(90200, CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED);
        return config && config.get(attribute, CUDNN_TYPE_INT32, 1, &bytes).is_good() ? bytes : -1;
    }

    /// "eng5_k2=1": the engine, then each knob by the backend's number.
    CUDNN_FRONTEND_OUTLINED std::string name() const {
        std::string text = concat({"eng", choice.engine});
        for (size_t i = 0; i < choice.knobs.size(); ++i) {
            append(text, {"_k", to_backend(static_cast<KnobType_t>(choice.knobs[i])), "=", choice.values[i]});
        }
        return text;
    }
};

struct NoteFilter {
    Dims required;
    Dims barred;

    CUDNN_FRONTEND_OUTLINED std::string objection(Dims const& notes, EnumInfo const& info) const {
        for (int64_t note : barred) {
            if (contains(notes, note)) return concat({"it has the deselected note ", info.name_of(note)});
        }
        for (int64_t note : required) {
            if (!contains(notes, note)) return concat({"it lacks the selected note ", info.name_of(note)});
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
        std::string text = numerical.objection(candidate.numerical_notes, _enum_info(NumericalNote_t{}));
        if (text.empty()) text = behavior.objection(candidate.behavior_notes, _enum_info(BehaviorNote_t{}));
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
