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

template <bool Throws>
class ExecutionPlanBuilder {
    using Self = ExecutionPlanBuilder;
    using Part = Later<Descriptor, Throws>;

public:
    Self& setHandle(cudnnHandle_t handle) { return handle_ = handle, *this; }

    /// In place of a handle, for `loadFromJson`.
    Self& setDeviceProperties(std::shared_ptr<Later<DeviceProperties, Throws> const> const& device) {
        sm_ = device ? device->_sm_version() : 0;
        return device_ = device ? shared_input(device, "setDeviceProperties") : Descriptor(), *this;
    }

    Self& setEngineConfig(EngineConfig_v8 const& config) {
        return config_ = config._input("setEngineConfig"), graph_tag_ = config._graph_tag, *this;
    }

    Self& setEngineConfig(Later<ManagedOpaqueDescriptor, Throws> const& config, std::string const& graph_tag = "") {
        return config_ = shared_input(config, "setEngineConfig"), graph_tag_ = graph_tag, *this;
    }

    ExecutionPlan_v8 build() const {
        Part d = begin();
        need(d, handle_ || versions().has(90800), {"setHandle was not called, or was given null"});
        set_required(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config_, "setEngineConfig");
        ExecutionPlan_v8 plan;
        if (d.ok()) absorb(d, inspect(config_, plan));
        return finish(d.finalize(), plan);
    }

    /// In place of `build`. The text fits only the cuDNN version and the GPU that it was made for.
    ExecutionPlan_v8 loadFromJson(std::string const& text) const {
        Part d = begin();
        // With neither, cuDNN crashes.
        need(d, handle_ || device_, {"loadFromJson needs setHandle or setDeviceProperties first"});
        need(d, !text.empty(), {"loadFromJson was given no text"});
        if (!handle_ && device_) d.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP), device_);
        std::string renumbered = text;
        renumber_kernel(renumbered);
        d.set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, renumbered).finalize();
        Part config;
        absorb(d, read_part(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                            "engine configuration", config));
        ExecutionPlan_v8 plan;
        if (d.ok()) absorb(d, inspect(config, plan));
        Part engine;
        if (d.ok()) absorb(d, read_engine(config, engine));
        Settings settings;
        settings.sm_version = handle_ ? 0 : sm_;
        std::string const fault = d.ok() ? objection(SavedGraph(text).bars(settings), engine) : "";
        if (!fault.empty()) absorb(d, fail(error_code_t::GRAPH_NOT_SUPPORTED, {"its engine ", fault}));
        return finish(d, plan);
    }

private:
    Part begin() const {
        Part d = start(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "execution plan");
        // EXECUTION_PLAN_HANDLE, by number: the headers deprecate it.
        if (handle_) d.set(Gated(400, 0, ""), handle_);
        return d;
    }

    error_t inspect(Part const& config, ExecutionPlan_v8& plan) const {
        Part engine;
        plan._tag = graph_tag_;
        CHECK_CUDNN_FRONTEND_ERROR(read_engine(config, engine));
        CHECK_CUDNN_FRONTEND_ERROR(append_name(config, engine, plan._tag));
        CHECK_CUDNN_FRONTEND_ERROR(read_notes<NumericalNote_t>(engine, plan._numerical_notes));
        return read_notes<BehaviorNote_t>(engine, plan._behavior_notes);
    }

    static ExecutionPlan_v8 finish(Part& d, Later<ExecutionPlan_v8, Throws>& plan) {
        absorb(d, d.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, plan._workspace));
        plan.template _adopt<Throws>(d, {"execution plan ", plan._tag});
        return std::move(plan);
    }

    cudnnHandle_t handle_ = nullptr;
    Part device_, config_;
    int sm_ = 0;
    std::string graph_tag_;
};

}  // namespace detail::v0

using ExecutionPlan = ExecutionPlan_v8;
using ExecutionPlanBuilder_v8 = detail::v0::ExecutionPlanBuilder<detail::v0::THROWS>;
using ExecutionPlanBuilder = ExecutionPlanBuilder_v8;

}  // namespace cudnn_frontend
