// ExecutionPlanBuilder.
#pragma once

#include "../backend/kernel_number.h"
#include "engine.h"

namespace cudnn_frontend {

class ExecutionPlan_v8 : public detail::v0::Product {
public:
    int64_t getWorkspaceSize() const { return _workspace; }
    std::string const& getTag() const { return _tag; }
    /// In milliseconds, as time_sorted_plan measured it; 0 before.
    float getExecutionTime() const { return _milliseconds; }
    void setExecutionTime(float milliseconds) { _milliseconds = milliseconds; }

    template <class Note = cudnnBackendNumericalNote_t>
    std::vector<Note> getAllNumericNotes() const {
        return as_enums<Note>(_numerical_notes);
    }

    template <class Note = cudnnBackendBehaviorNote_t>
    std::vector<Note> getAllBehaviorNotes() const {
        return as_enums<Note>(_behavior_notes);
    }

    /// What `loadFromJson` takes. Some engines cannot be saved.
    template <bool Throws = detail::v0::THROWS>
    std::string getJsonRepresentation() const {
        std::string text;
        auto const result = _input("getJsonRepresentation").get(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, text);
        if (result.is_good()) return text;
        detail::v0::complain<Throws>(detail::v0::status_of(result), {describe(), ": ", result.err_msg});
        return {};
    }

    std::string _tag;
    int64_t _workspace = 0;
    float _milliseconds = 0;
    detail::Dims _numerical_notes, _behavior_notes;

private:
    template <class Note>
    static std::vector<Note> as_enums(detail::Dims const& numbers) {
        std::vector<Note> notes;
        notes.reserve(numbers.size());
        for (int64_t number : numbers) notes.push_back(detail::as_backend_enum<Note>(static_cast<int>(number)));
        return notes;
    }
};

namespace detail::v0 {

/// Only `loadFromJson` needs device properties.
template <bool Throws>
class ExecutionPlanBuilder : public OnDevice<ExecutionPlanBuilder<Throws>> {
    using Self = ExecutionPlanBuilder;
    using Part = Later<Descriptor, Throws>;

public:
    Self& setEngineConfig(EngineConfig_v8 const& config) {
        return config_ = config._input("setEngineConfig"), graph_tag_ = config._graph_tag, *this;
    }

    Self& setEngineConfig(Later<ManagedOpaqueDescriptor, Throws> const& config, std::string const& graph_tag = "") {
        return config_ = shared_input(config, "setEngineConfig"), graph_tag_ = graph_tag, *this;
    }

    ExecutionPlan_v8 build() const {
        Part d = begin();
        need(d, this->handle_ || versions().has(90800), {"setHandle was not called, or was given null"});
        need(d, static_cast<bool>(config_), {"setEngineConfig was not called"});
        ExecutionPlan_v8 plan;
        if (config_) inspect(d.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config_), config_, plan);
        return finish(d.finalize(), plan);
    }

    /// In place of `build`. The text fits only the cuDNN version and the GPU that it was made for.
    ExecutionPlan_v8 loadFromJson(std::string const& text) const {
        Part d = begin();
        // With neither, cuDNN crashes.
        need(d, this->handle_ || this->device_, {"loadFromJson needs setHandle or setDeviceProperties first"});
        need(d, !text.empty(), {"loadFromJson was given no text"});
        if (!this->handle_ && this->device_)
            d.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP), this->device_);
        std::string renumbered = text;
        need(d, prepare_to_load(renumbered), {UNSAFE_KERNEL});
        d.set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, renumbered).finalize();
        Part const config = part_of(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                    "engine configuration");
        ExecutionPlan_v8 plan;
        inspect(d, config, plan);
        Settings settings;
        settings.sm_version = this->handle_ ? 0 : this->sm_;
        std::string const fault = d.ok() ? objection(SavedGraph(text).bars(settings), engine_of(config)) : "";
        if (!fault.empty()) refuse(d, {"its engine ", fault});
        return finish(d, plan);
    }

private:
    Part begin() const {
        Part d = start(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "execution plan");
        // EXECUTION_PLAN_HANDLE, by number: the headers deprecate it.
        if (this->handle_) d.set(numbered(400), this->handle_);
        return d;
    }

    void inspect(Part& d, Part const& config, ExecutionPlan_v8& plan) const {
        if (!d.ok()) return;
        Part const engine = engine_of(config);
        plan._tag = graph_tag_ + name_of(d, config, engine);
        plan._numerical_notes = notes_of<NumericalNote_t>(d, engine);
        plan._behavior_notes = notes_of<BehaviorNote_t>(d, engine);
    }

    static ExecutionPlan_v8 finish(Part& d, Later<ExecutionPlan_v8, Throws>& plan) {
        absorb(d, d.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, plan._workspace));
        plan.template _adopt<Throws>(d, {"execution plan ", plan._tag});
        return std::move(plan);
    }

    Part config_;
    std::string graph_tag_;
};

}  // namespace detail::v0

using ExecutionPlan = ExecutionPlan_v8;
using ExecutionPlanBuilder_v8 = detail::v0::ExecutionPlanBuilder<detail::v0::THROWS>;
using ExecutionPlanBuilder = ExecutionPlanBuilder_v8;

}  // namespace cudnn_frontend
