// What a Graph holds, and the steps that change it.
#pragma once

#include "../model/reader.h"
#include "../run/arguments.h"
#include "blob.h"
#include "tune/tuner.h"

namespace cudnn_frontend::detail {

struct GraphState {
    Structure structure;
    Plans plans;
    bool validated = false;
    size_t loaded_key = 0;  ///< The key of the graph that a deserialized plan was built from.

    GraphState() = default;
    CUDNN_FRONTEND_OUTLINED GraphState(GraphState const&) = default;
    CUDNN_FRONTEND_OUTLINED GraphState(GraphState&&) = default;
    CUDNN_FRONTEND_OUTLINED GraphState& operator=(GraphState const&) = default;
    CUDNN_FRONTEND_OUTLINED GraphState& operator=(GraphState&&) = default;
    CUDNN_FRONTEND_OUTLINED ~GraphState() = default;

    /// Drops all that was derived from the structure.
    void invalidate() {
        plans.reset();
        validated = false;
        loaded_key = 0;
    }

    CUDNN_FRONTEND_OUTLINED error_t validate(Settings const& settings, Inference::Tracer tracer, Verdict& verdict) {
        validated = false;
        plans.no_op = nullptr;
        CHECK_CUDNN_FRONTEND_ERROR(detail::validate(structure, settings, tracer, verdict));
        validated = true;
        if (verdict.zero_element) {
            plans.reset();
            plans.no_op.reset(new Launch);
            return {};
        }
        CHECK_CUDNN_FRONTEND_ERROR(check_faults(verdict.only_cudnns, settings));
        CUDNN_FRONTEND_REQUIRE(!settings.kernel_cache || settings.dynamic_shapes, GRAPH_NOT_SUPPORTED,
                               "a kernel cache needs set_dynamic_shape_enabled(true)");
        if (settings.dynamic_shapes) CHECK_CUDNN_FRONTEND_ERROR(versions().require(90400, {"a dynamic shape"}));
        return settings.override_shapes ? versions().require(92100, {"overriding shapes"}) : error_t{};
    }

    /// Validates again, since tensors are live handles that may have changed, and lowers.
    CUDNN_FRONTEND_OUTLINED error_t lower(Settings const& settings, Inference::Tracer tracer, cudnnHandle_t handle) {
        CUDNN_FRONTEND_REQUIRE(!structure.nodes.empty(), ATTRIBUTE_NOT_SET, "the graph has no operations",
                               loaded_key ? "; a deserialized plan is ready to execute as it is" : "");
        plans.reset();
        Verdict verdict;
        CHECK_CUDNN_FRONTEND_ERROR(validate(settings, tracer, verdict));
        CHECK_CUDNN_FRONTEND_ERROR(verdict.untyped);
        CUDNN_FRONTEND_REQUIRE(
            verdict.has_output, ATTRIBUTE_NOT_SET,
            "no tensor is an output; call set_output(true) on the results that you need, such as that of ",
            structure.nodes.back()->operation, " '", structure.nodes.back()->name, "'");
        Uids uids;
        CHECK_CUDNN_FRONTEND_ERROR(structure.assign_uids(uids));
        if (verdict.zero_element) return {};
        CUDNN_FRONTEND_REQUIRE(!settings.device || settings.device->_descriptor(), ATTRIBUTE_NOT_SET,
                               "the device properties are empty; call build() or deserialize() on them");
        CUDNN_FRONTEND_REQUIRE(handle || settings.device, ATTRIBUTE_NOT_SET,
                               "build_operation_graph needs a handle, or set_device_properties first");
        return plans.lower(structure.nodes, uids, settings, handle);
    }

    CUDNN_FRONTEND_OUTLINED size_t key(Settings const& settings, Inference::Tracer tracer) const {
        if (loaded_key) return loaded_key;
        auto const hash = [&] {
            std::string const text = fingerprint(structure.nodes, settings);
            return static_cast<size_t>(hash_bytes(text.data(), text.size()));
        };
        if (validated) return hash();
        TrialInference trial(structure);
        trial.run(settings, tracer);
        return hash();
    }

    CUDNN_FRONTEND_OUTLINED std::string print(Settings const& settings, Inference::Tracer tracer) const {
        if (structure.has_untraced_callback()) TrialInference(structure).run(settings, tracer);
        return graph_to_json(write_graph(structure, settings));
    }

    /// Replaces the structure, or leaves all as it was.
    error_t read(Value const& json, NodeFactory factory, Settings& settings) {
        Structure fresh;
        Settings fresh_settings;
        error_t const result = read_graph(json, factory, fresh, fresh_settings);
        if (result.is_bad()) return unreadable_json(result);
        fresh_settings.keep_resources_of(settings);
        settings = fresh_settings;
        structure = fresh;
        invalidate();
        return {};
    }

    /// Before 9.21, dynamic shapes are what allows overrides, but only the kernels of matrix products follow them.
    CUDNN_FRONTEND_OUTLINED bool takes_overrides(Settings const& settings) const {
        if (settings.override_shapes || !settings.dynamic_shapes || versions().has(92100))
            return settings.override_shapes;
        for (auto const& node : structure.nodes) {
            if (std::strcmp(node->operation, "matmul") != 0 && std::strcmp(node->operation, "pointwise") != 0)
                return false;
        }
        return true;
    }

    error_t save_plan(Settings const& settings, size_t graph_key, Bytes& bytes) const {
        CUDNN_FRONTEND_REQUIRE(!plans.no_op, GRAPH_NOT_SUPPORTED,
                               "a zero-element graph has no plan to serialize; save its JSON, or build it again");
        if (!plans.launch({})) return plans.not_built({});
        SavedPlan saved;
        Candidate const& plan = plans.at(plans.selected);
        // A split plan's kernels are for the GPU, whichever architecture support was checked for.
        saved.sm = !plan.is_split()  ? settings.sm()
                   : settings.device ? settings.device->_sm_version()
                                     : current_sm_version();
        CHECK_CUDNN_FRONTEND_ERROR(saved.capture(plan));
        saved.waived = settings.waived;
        saved.key = static_cast<int64_t>(graph_key);
        saved.override_shapes = takes_overrides(settings);
        return saved.pack(structure.all_tensors(), bytes);
    }

    /// Replaces the graph by a plan, or leaves all as it was.
    error_t load_plan(Bytes const& bytes, cudnnHandle_t handle, Settings& settings) {
        SavedPlan saved;
        Structure fresh;
        CHECK_CUDNN_FRONTEND_ERROR(saved.unpack(bytes, fresh.declared));
        CHECK_CUDNN_FRONTEND_ERROR(saved.load(handle, settings));
        structure = fresh;
        invalidate();
        plans.candidates.push_back(saved.candidate);
        plans.selected = 0;
        loaded_key = static_cast<size_t>(saved.key);
        settings.override_shapes = saved.override_shapes;
        settings.waived = saved.waived;
        return {};
    }

    /// Calls `use(launch, arguments)` for the plan at `index`, or the selected one.
    template <class Given, class Use>
    error_t with_arguments(std::optional<int64_t> index, Given const& given, Use use) const {
        Launch const* launch = plans.launch(index);
        if (!launch) return plans.not_built(index);
        Pointers arguments(launch->layout().arguments.size());
        CHECK_CUDNN_FRONTEND_ERROR(gather(*launch, given, arguments));
        return use(*launch, arguments.data());
    }

    template <class Given>
    error_t execute(cudnnHandle_t handle, Given const& given, void* workspace, std::optional<int64_t> index) const {
        return with_arguments(index, given, [&](Launch const& launch, void* const* arguments) {
            return launch.run(handle, arguments, workspace);
        });
    }

    template <class Given>
    error_t execute(cudnnHandle_t handle, Given const& given, void* workspace, std::optional<int64_t> index,
                    Settings const& settings, Overrides const& overrides) const {
        if (overrides.empty()) return execute(handle, given, workspace, index);
        return with_arguments(index, given, [&](Launch const& launch, void* const* arguments) {
            TranslatedOverrides translated;
            CHECK_CUDNN_FRONTEND_ERROR(translated.translate(launch.layout(), takes_overrides(settings), overrides));
            return launch.run(handle, arguments, workspace, &translated);
        });
    }

    template <class Given>
    error_t write_cuda_graph(cudnnHandle_t handle, Given const& given, void* workspace, cudaGraph_t graph,
                             bool update) const {
        return with_arguments({}, given, [&](Launch const& launch, void* const* arguments) {
            if (launch.is_empty()) return error_t{};
            CHECK_CUDNN_FRONTEND_ERROR(versions().require(90500, {"filling a CUDA graph"}));
            Candidate const& plan = plans.at(plans.selected);
            constexpr auto NOTE = BehaviorNote_t::SUPPORTS_CUDA_GRAPH_NATIVE_API;
            CUDNN_FRONTEND_REQUIRE(contains(plan.behavior_notes, static_cast<int64_t>(NOTE)), GRAPH_NOT_SUPPORTED,
                                   "plan ", plan.name(), " cannot fill a CUDA graph; select the behavior note ", NOTE,
                                   " before building, or capture execute on a stream");
            return launch.write_cuda_graph(handle, arguments, workspace, graph, update);
        });
    }

    template <class Given>
    error_t autotune(cudnnHandle_t handle, Given const& given, void* workspace) {
        return with_arguments({}, given, [&](Launch const& launch, void* const* arguments) {
            if (launch.is_empty()) return error_t{};
            CHECK_CUDNN_FRONTEND_ERROR(launch.check(arguments, workspace));
            return detail::autotune(plans, handle, arguments, workspace);
        });
    }

    template <class Given, class Options, class Table>
    error_t tune(cudnnHandle_t handle, Given const& given, Options const& options, Table* table) {
        auto const bind = [&](int64_t index, std::vector<void*>& pointers) {
            return with_arguments(index, given, [&](Launch const& launch, void* const* arguments) {
                return pointers.assign(arguments, arguments + launch.layout().arguments.size()), error_t{};
            });
        };
        Table unwanted;
        return Tuner<Options, Table>(plans, options).run(handle, bind, table ? *table : unwanted);
    }

    CUDNN_FRONTEND_OUTLINED error_t workspace_size(std::optional<int64_t> index, int64_t& bytes) const {
        Launch const* launch = plans.launch(index);
        if (!launch) return plans.not_built(index);
        bytes = launch->workspace_bytes();
        return {};
    }

    error_t workspace_size(cudnnHandle_t handle, std::optional<int64_t> index, Settings const& settings,
                           Overrides const& overrides, int64_t& bytes) const {
        Launch const* launch = plans.launch(index);
        if (!launch || overrides.empty()) return workspace_size(index, bytes);
        TranslatedOverrides translated;
        CHECK_CUDNN_FRONTEND_ERROR(translated.translate(launch->layout(), takes_overrides(settings), overrides));
        return launch->workspace_bytes(handle, translated.view(), bytes);
    }
};

}  // namespace cudnn_frontend::detail
