// Graph: the facade that users see.
#pragma once

#include "graph_operations.h"
#include "inspect/dot.h"
#include "inspect/explain.h"

namespace cudnn_frontend::graph {

/// Describe it with `tensor` and the operations, `build` it, then `execute` it. Copies share tensors and built plans.
/// Threads may call the const methods of one built graph at once, each with its own handle and workspace.
class Graph : public detail::GraphOperations {
    using Dims = std::vector<int64_t>;
    using DimsList = std::vector<Dims>;

public:
    // ---- Settings ----

    /// The defaults for real tensors, virtual tensors and operations. An operation takes those in force when it is
    /// added.
    Graph& set_io_data_type(DataType_t type) { return change().types.io = type, *this; }
    Graph& set_intermediate_data_type(DataType_t type) { return change().types.intermediate = type, *this; }
    Graph& set_compute_data_type(DataType_t type) { return change().types.compute = type, *this; }

    Graph& set_name(std::string const& name) { return change().name = name, *this; }

    /// Leaves out the cures of these faults of cuDNN, for data that cannot trigger them. The names are the ids in
    /// docs/faults.md and docs/attention-support.md, and they replace those of the last call. A refusal changes
    /// nothing.
    error_t waive_cures(std::vector<std::string> const& ids) {
        std::string waived;
        for (auto const& id : ids) CHECK_CUDNN_FRONTEND_ERROR(detail::check_waiver(id));
        for (detail::Faults const& table : {detail::attention_rules(), detail::tensor_faults()}) {
            for (detail::Fault const& row : table) {
                if (std::find(ids.begin(), ids.end(), row.id) != ids.end())
                    detail::append(waived, {waived.empty() ? "" : " ", row.id});
            }
        }
        change().waived = waived;
        return {};
    }

    /// After a build or a load: the ids of the faults whose cures are part of the launch.
    std::vector<std::string> get_cures() const {
        std::vector<std::string> ids;
        detail::Launch const* const launch = _state.plans.launch({});
        detail::Layout const* const layout = launch ? &launch->layout() : _state.plans.layout();
        std::istringstream words(layout ? layout->cured : "");
        for (std::string id; words >> id;) ids.push_back(id);
        return ids;
    }

    /// Has the heuristics aim at this many SMs.
    Graph& set_sm_count(int32_t count) { return change().sm_count = count, *this; }

    /// The architecture that support is checked for: 10 * major + minor. By default, that of the device.
    Graph& set_sm_version(int32_t version) { return change().sm_version = version, *this; }

    /// Builds for the described GPU, with no handle.
    Graph& set_device_properties(std::shared_ptr<const DeviceProperties> device) {
        return change().device = std::move(device), *this;
    }

    /// Asks for kernels that do not depend on the shapes. Needs cuDNN 9.4.
    Graph& set_dynamic_shape_enabled(bool value) { return change().dynamic_shapes = value, *this; }

    /// Reuses the kernels of graphs that differ only in shape. Needs dynamic shapes.
    Graph& set_kernel_cache(std::shared_ptr<KernelCache> cache) {
        return change().kernel_cache = std::move(cache), *this;
    }

    /// Lets `execute` take other shapes than those of the build. Needs cuDNN 9.21.
    Graph& set_override_shape_enabled(bool value) { return change().override_shapes = value, *this; }

    /// Whether each CUDA graph that is recorded from a plan keeps that plan alive. cuDNN heeds it from 9.28.
    Graph& set_cuda_graph_retention(CudaGraphRetention_t value) { return change().retention = value, *this; }

    /// Unless it was set, the variable CUDNN_CUDA_GRAPH_RETENTION decides.
    CudaGraphRetention_t get_cuda_graph_retention() const {
        char const* const chosen = detail::environment("CUDNN_CUDA_GRAPH_RETENTION");
        return settings().retention.value_or(chosen && !std::strcmp(chosen, "none") ? CudaGraphRetention_t::NONE
                                                                                    : CudaGraphRetention_t::PER_GRAPH);
    }

    // ---- Building, in order ----

    /// Checks the graph, and fills in the types, dims and strides that are unset.
    error_t validate() {
        detail::Verdict verdict;
        return logged("validate", _state.validate(settings(), trace, verdict));
    }

    /// The part of `validate` that depends on neither the GPU nor cuDNN.
    error_t _infer() {
        detail::Inference inference(settings(), trace);
        CHECK_CUDNN_FRONTEND_ERROR(inference.run(_state.structure.nodes));
        return inference.untyped;
    }

    /// Gives each tensor a uid and describes the graph to cuDNN. With no handle it needs device properties.
    error_t build_operation_graph(cudnnHandle_t handle = nullptr) {
        error_t const result = _state.lower(settings(), trace, handle);
        if (detail::logging()) detail::log_line({"graph '", settings().name, "' is ", print()});
        return logged("build_operation_graph", result);
    }

    /// Appends the candidates of every mode, in cuDNN's order.
    error_t create_execution_plans(std::vector<HeurMode_t> const& modes) {
        return logged("create_execution_plans", _state.plans.suggest(modes));
    }

    /// Good only if `build_plans` will succeed. It compiles the plan to know, and that work is not done again.
    error_t check_support(cudnnHandle_t /*unused*/ = nullptr) {
        return logged("check_support", _state.plans.check_support());
    }

    /// Builds and selects the first candidate that can be built; ALL builds the others too.
    error_t build_plans(BuildPlanPolicy_t policy = BuildPlanPolicy_t::HEURISTICS_CHOICE, bool multithreaded = false) {
        return logged("build_plans", _state.plans.build(policy, multithreaded));
    }
    error_t build_plans(cudnnHandle_t const& /*unused*/,
                        BuildPlanPolicy_t policy = BuildPlanPolicy_t::HEURISTICS_CHOICE, bool multithreaded = false) {
        return build_plans(policy, multithreaded);
    }

    /// Builds one candidate and selects it.
    error_t build_plan_at_index(int64_t index) { return logged("build_plan_at_index", _state.plans.build_at(index)); }
    error_t build_plan_at_index(cudnnHandle_t const& /*unused*/, int64_t index) { return build_plan_at_index(index); }

    /// All of the steps above.
    CUDNN_FRONTEND_OUTLINED error_t build(cudnnHandle_t const& handle, std::vector<HeurMode_t> const& modes,
                                          BuildPlanPolicy_t policy = BuildPlanPolicy_t::HEURISTICS_CHOICE,
                                          bool multithreaded = false) {
        CHECK_CUDNN_FRONTEND_ERROR(build_operation_graph(handle));
        CHECK_CUDNN_FRONTEND_ERROR(create_execution_plans(modes));
        return build_plans(policy, multithreaded);
    }
    error_t build(std::vector<HeurMode_t> const& modes, BuildPlanPolicy_t policy = BuildPlanPolicy_t::HEURISTICS_CHOICE,
                  bool multithreaded = false) {
        return build(nullptr, modes, policy, multithreaded);
    }

    /// In any state, and without changing the graph: whether it has a plan, why not, and up to `most` changes under
    /// which it was built. With no handle it uses the device properties, or else the current GPU. It may take seconds.
    template <class Entry = Suggestion>
    detail::ExplanationOf<Entry> explain(cudnnHandle_t handle = nullptr, size_t most = 3) const {
        return detail::Explainer<Entry>(handle, trace, most).run(_state, settings());
    }

    /// Derives the graph of the gradients. `Result` is `Backward`, from <cudnn_frontend/backward.h>.
    template <class Result>
    error_t backward(std::vector<T> const& outputs, std::vector<T> const& inputs, Result& result) {
        return logged("backward", result._derive(*this, outputs, inputs));
    }

    /// After `validate()`: whether every output is empty, so that all later steps do nothing.
    bool is_zero_element_graph() const { return _state.plans.no_op != nullptr; }

    // ---- Filters. Those on notes accumulate; the others replace their last value. ----

    Graph& select_numeric_notes(std::vector<NumericalNote_t> const& notes) {
        return note(filters().numerical.required, notes);
    }
    Graph& deselect_numeric_notes(std::vector<NumericalNote_t> const& notes) {
        return note(filters().numerical.barred, notes);
    }
    Graph& select_behavior_notes(std::vector<BehaviorNote_t> const& notes) {
        return note(filters().behavior.required, notes);
    }
    Graph& deselect_behavior_notes(std::vector<BehaviorNote_t> const& notes) {
        return note(filters().behavior.barred, notes);
    }
    Graph& deselect_workspace_greater_than(int64_t bytes) { return filters().max_workspace = bytes, *this; }
    Graph& deselect_shared_mem_greater_than(int64_t bytes) { return _state.plans.limit_shared_memory(bytes), *this; }

    /// Bars the plans whose name contains one of these.
    Graph& deselect_engines(std::vector<std::string> const& names) { return filters().barred_names = names, *this; }

    // ---- Plans, engines and knobs ----

    /// Counts the candidates, built or not and barred or not.
    int64_t get_execution_plan_count() const { return _state.plans.count(); }

    error_t get_plan_name(std::string& name) const {
        CUDNN_FRONTEND_REQUIRE(!is_zero_element_graph(), GRAPH_NOT_SUPPORTED,
                               "a zero-element graph has no plan to name");
        return _state.plans.selected < 0 ? _state.plans.not_built({})
                                         : get_plan_name_at_index(_state.plans.selected, name);
    }

    error_t get_plan_name_at_index(int64_t index, std::string& name) const {
        CHECK_CUDNN_FRONTEND_ERROR(_state.plans.check_index(index));
        name = _state.plans.at(index).name();
        return {};
    }

    error_t get_behavior_notes(std::vector<BehaviorNote_t>& notes) const {
        notes.clear();
        if (is_zero_element_graph()) return {};
        CUDNN_FRONTEND_REQUIRE(_state.plans.selected >= 0, INVALID_VALUE,
                               "no plan is selected; call build_plans first");
        return get_behavior_notes_for_plan_at_index(_state.plans.selected, notes);
    }

    error_t get_behavior_notes_for_plan_at_index(int64_t index, std::vector<BehaviorNote_t>& notes) const {
        CHECK_CUDNN_FRONTEND_ERROR(_state.plans.check_index(index));
        notes.clear();
        for (int64_t value : _state.plans.at(index).behavior_notes) notes.push_back(static_cast<BehaviorNote_t>(value));
        return {};
    }

    /// Engines are numbered from 0. Many of them refuse any one graph.
    error_t get_engine_count(int64_t& count) const {
        count = 0;
        if (is_zero_element_graph()) return {};
        CHECK_CUDNN_FRONTEND_ERROR(_state.plans.require_whole("get_engine_count"));
        return _state.plans.lowered.engine_count(count);
    }

    error_t get_knobs_for_engine(int64_t engine, std::vector<Knob>& knobs) const {
        knobs.clear();
        if (is_zero_element_graph()) return {};
        CHECK_CUDNN_FRONTEND_ERROR(_state.plans.require_whole("get_knobs_for_engine"));
        return _state.plans.lowered.knobs(engine, knobs);
    }

    /// Appends one candidate. `Map` is a std::unordered_map<KnobType_t, int64_t>.
    template <class Map = std::unordered_map<KnobType_t, int64_t>>
    error_t create_execution_plan(int64_t engine, Map const& knobs) {
        detail::EngineChoice choice{engine, {}, {}};
        for (auto const& knob : knobs) choice.add(knob.first, knob.second);
        return logged("create_execution_plan", _state.plans.configure(choice));
    }

    /// What `create_execution_plan` needs to make the same plan for an equal graph.
    template <class Map>
    error_t get_engine_and_knobs_at_index(int64_t index, int64_t& engine, Map& knobs) const {
        CHECK_CUDNN_FRONTEND_ERROR(_state.plans.check_index(index));
        detail::EngineChoice const& choice = _state.plans.at(index).choice;
        CUDNN_FRONTEND_REQUIRE(!_state.plans.at(index).is_split(), GRAPH_NOT_SUPPORTED, "plan ", index,
                               " is split, so no one engine makes it; serialize it, or let the plan cache keep it");
        engine = choice.engine;
        knobs.clear();
        for (size_t i = 0; i < choice.knobs.size(); ++i)
            knobs[static_cast<KnobType_t>(choice.knobs[i])] = choice.values[i];
        return {};
    }

    // ---- Workspace, in bytes. The forms that return the size give 0 on failure. ----

    error_t get_workspace_size(int64_t& bytes) const { return _state.workspace_size({}, bytes); }
    error_t get_workspace_size_plan_at_index(int64_t index, int64_t& bytes) const {
        return _state.workspace_size(index, bytes);
    }

    int64_t get_workspace_size() const {
        int64_t bytes = 0;
        return logged("get_workspace_size", get_workspace_size(bytes)).is_good() ? bytes : 0;
    }

    int64_t get_workspace_size_plan_at_index(int64_t index) const {
        int64_t bytes = 0;
        return logged("get_workspace_size", get_workspace_size_plan_at_index(index, bytes)).is_good() ? bytes : 0;
    }

    /// For overridden shapes. Needs cuDNN 9.23.
    error_t get_workspace_size(cudnnHandle_t handle, int64_t& bytes, Dims const& uids, DimsList const& shapes,
                               DimsList const& strides) const {
        return _state.workspace_size(handle, {}, settings(), {uids, shapes, strides}, bytes);
    }
    error_t get_workspace_size_plan_at_index(cudnnHandle_t handle, int64_t index, int64_t& bytes, Dims const& uids,
                                             DimsList const& shapes, DimsList const& strides) const {
        return _state.workspace_size(handle, index, settings(), {uids, shapes, strides}, bytes);
    }

    /// Enough for every built plan.
    int64_t get_autotune_workspace_size() const { return detail::largest_workspace(_state.plans); }

    // ---- Running. Work goes to the handle's stream, with no synchronization. ----

    /// `pointers` has every real tensor that the graph uses: on the device, or on the host if it is passed by value.
    error_t execute(cudnnHandle_t handle, detail::UidMap const& pointers, void* workspace) const {
        return _state.execute(handle, pointers, workspace, {});
    }

    template <class Pointer>
    error_t execute(cudnnHandle_t handle, detail::TensorMap<Pointer> const& pointers, void* workspace) const {
        return _state.execute(handle, pointers, workspace, {});
    }

    /// With other dims and strides for the tensors in `uids`.
    error_t execute(cudnnHandle_t handle, detail::UidMap const& pointers, void* workspace, Dims const& uids,
                    DimsList const& shapes, DimsList const& strides) const {
        return _state.execute(handle, pointers, workspace, {}, settings(), {uids, shapes, strides});
    }

    /// `pointers` are in the order of `get_variant_pack_uids_sorted()`.
    error_t execute(cudnnHandle_t handle, void** pointers, int count, void* workspace) const {
        return _state.execute(handle, detail::SortedPointers{pointers, count}, workspace, {});
    }

    error_t execute_plan_at_index(cudnnHandle_t handle, detail::UidMap const& pointers, void* workspace, int64_t index,
                                  Dims const& uids = {}, DimsList const& shapes = {},
                                  DimsList const& strides = {}) const {
        return _state.execute(handle, pointers, workspace, index, settings(), {uids, shapes, strides});
    }

    template <class Pointer>
    error_t execute_plan_at_index(cudnnHandle_t handle, detail::TensorMap<Pointer> const& pointers, void* workspace,
                                  int64_t index) const {
        return _state.execute(handle, pointers, workspace, index);
    }

    error_t execute_plan_at_index(cudnnHandle_t handle, void** pointers, int count, void* workspace, int64_t index,
                                  Dims const& uids = {}, DimsList const& shapes = {},
                                  DimsList const& strides = {}) const {
        return _state.execute(handle, detail::SortedPointers{pointers, count}, workspace, index, settings(),
                              {uids, shapes, strides});
    }

    /// Fills an empty CUDA graph with the selected plan. `pointers` maps uids or tensors, as for `execute`; scalars are
    /// copied now. This graph must outlive the CUDA graph.
    template <class Map = detail::UidMap>
    error_t populate_cuda_graph(cudnnHandle_t handle, Map const& pointers, void* workspace,
                                cudaGraph_t cuda_graph) const {
        return _state.write_cuda_graph(handle, pointers, workspace, cuda_graph, false);
    }

    /// Puts other pointers into a CUDA graph that `populate_cuda_graph` filled.
    template <class Map = detail::UidMap>
    error_t update_cuda_graph(cudnnHandle_t handle, Map const& pointers, void* workspace,
                              cudaGraph_t cuda_graph) const {
        return _state.write_cuda_graph(handle, pointers, workspace, cuda_graph, true);
    }

    /// The uids of the tensors that the user supplies, ascending. Empty before `build_operation_graph`.
    std::vector<int64_t> get_variant_pack_uids_sorted() const {
        Dims uids;
        if (detail::Layout const* layout = _state.plans.layout()) {
            for (auto const& argument : layout->arguments) uids.push_back(argument.uid);
        }
        return uids;
    }

    /// Loads the selected plan's kernels without running them. It does nothing during a stream capture.
    error_t warmup(cudnnHandle_t handle) const {
        detail::Launch const* launch = _state.plans.launch({});
        return logged("warmup", launch ? launch->warm_up(handle) : _state.plans.not_built({}));
    }

    /// Does now what the first `execute` would still do on the host: it loads the library's own kernels.
    error_t prepare_variant_pack_template() const {
        detail::Launch const* const launch = _state.plans.launch({});
        if (!launch) return _state.plans.not_built({});
        void* kernel = nullptr;
        for (detail::Module const* module : launch->modules()) {
            if (module && detail::current_device() >= 0) CHECK_CUDNN_FRONTEND_ERROR(module->load(kernel));
        }
        return {};
    }

    /// Runs the built plans on these pointers, keeps them fastest first and selects index 0.
    template <class Map = detail::UidMap>  // So that only its users compile it.
    error_t autotune(cudnnHandle_t handle, detail::UidMap const& pointers, void* workspace,
                     void* /*unused*/ = nullptr) {
        return logged("autotune", _state.autotune<Map>(handle, pointers, workspace));
    }

    template <class Pointer>
    error_t autotune(cudnnHandle_t handle, detail::TensorMap<Pointer> const& pointers, void* workspace,
                     void* /*unused*/ = nullptr) {
        return logged("autotune", _state.autotune(handle, pointers, workspace));
    }

    /// Takes the build steps that are left, builds all candidates, and then does as `autotune` in a workspace of its
    /// own. `options` are TuneOptions, and `table` is a std::vector<TunedPlan>, whose row i is then plan i.
    template <class Map = detail::UidMap, class Progress = TuneProgress, class Row = TunedPlan>
    error_t tune(cudnnHandle_t handle, Map const& pointers, detail::TuneOptions<Progress> const& options = {},
                 std::vector<Row>* table = nullptr) {
        if (!_state.plans.layout()) CHECK_CUDNN_FRONTEND_ERROR(build_operation_graph(handle));
        return logged("tune", _state.tune(handle, pointers, options, table));
    }

    // ---- Identity and storage ----

    /// A hash of all that reaches cuDNN, the same before and after `validate()`. Names do not count, nor, under
    /// dynamic shapes, dims and strides.
    size_t key() const { return _state.key(settings(), trace); }

    /// The structure as JSON text, in any state.
    std::string print() const { return _state.print(settings(), trace); }

    /// A picture for Graphviz, in any state. `expand` shows the primitives that cuDNN is given. The graph ends as it
    /// was, but is validated meanwhile, so no other thread may use it.
    template <class Text = std::string>  // So that only its users compile it.
    Text to_dot(bool expand = false) const {
        return detail::write_dot(_picture<Text>(expand));
    }

    template <class Text = std::string>
    detail::Picture<Text> _picture(bool expand) const {
        detail::Plans const& plans = _state.plans;
        return {_state.structure, settings(), trace, expand,
                plans.selected < 0 ? nullptr : plans.at(plans.selected).split.get()};
    }

    error_t query_tensor_attributes_of_uid(int64_t uid, Tensor_attributes& attributes) const {
        detail::TensorIndex const tensors = _state.structure.all_tensors();
        for (auto const& candidate : tensors.all()) {
            if (candidate->has_uid() && candidate->get_uid() == uid) return attributes = *candidate, error_t{};
        }
        return detail::fail(error_code_t::INVALID_VALUE, {"the graph has no tensor with uid ", uid});
    }

    /// The selected plan, with all that `execute` needs.
    error_t serialize(std::vector<uint8_t>& bytes) const {
        return logged("serialize", _state.save_plan(settings(), key(), bytes));
    }

    /// Replaces the graph by a saved plan, which executes by uid at once. A failure leaves the graph as it was.
    /// A blob always holds a built plan, so there is nothing for `enforce_precompiled` to refuse.
    error_t deserialize(cudnnHandle_t handle, std::vector<uint8_t> const& bytes, bool /*enforce_precompiled*/ = false,
                        bool run_warmup = true) {
        CHECK_CUDNN_FRONTEND_ERROR(logged("deserialize", _state.load_plan(bytes, handle, change())));
        // The plan is sound without the warm-up, whose failure is logged.
        if (handle && run_warmup) (void)warmup(handle);
        return {};
    }

    /// The same, for the GPU of the device properties.
    error_t deserialize(std::vector<uint8_t> const& bytes, bool enforce_precompiled = false) {
        return deserialize(nullptr, bytes, enforce_precompiled);
    }

#ifndef CUDNN_FRONTEND_SKIP_JSON_LIB
    /// The structure, into a nlohmann::json.
    template <class Json, class = typename Json::object_t>
    void serialize(Json& json) const {
        json = Json::parse(print());
    }

    /// Replaces the structure; the build steps follow. A failure leaves the graph as it was.
    template <class Json, class = typename Json::object_t>
    error_t deserialize(Json const& json);
#endif

private:
    detail::Settings const& settings() const { return context._settings; }
    detail::Settings& change() { return context._settings; }
    detail::Filters& filters() { return _state.plans.filters; }

    template <class Note>
    Graph& note(Dims& list, std::vector<Note> const& notes) {
        for (Note value : notes) list.push_back(static_cast<int64_t>(value));
        return *this;
    }

    CUDNN_FRONTEND_OUTLINED error_t logged(char const* step, error_t result) const {
        if (result.is_bad()) annotate(step, result);
        if (detail::logging()) {
            detail::log_line({result.is_bad() ? "ERROR: " : "", step, " of graph '", settings().name,
                              "': ", result.code, result.is_bad() ? ": " : "", result.err_msg});
        }
        return result;
    }

    CUDNN_FRONTEND_COLD void annotate(char const* step, error_t& error) const {
        // cuDNN reports a library that it cannot load as one more reason why no engine takes the graph.
        if (std::strstr(error.err_msg.c_str(), "RUNTIME_PREREQUISITE_MISSING") ||
            std::strstr(error.err_msg.c_str(), "SUBLIBRARY_")) {
            error.err_msg +=
                "\nThe installation may be at fault, and not the graph: cuDNN lacks a library, such as NVRTC or the "
                "driver. `python -m cudnn doctor` checks them";
        }
        // What `deserialize` refuses is its data, and not the graph that it would have replaced.
        if (std::strcmp(step, "deserialize") != 0) detail::dump_failure(step, _state.structure, settings(), error);
    }
};

inline std::ostream& operator<<(std::ostream& out, Graph const& graph) { return out << graph.print(); }

}  // namespace cudnn_frontend::graph

inline void cudnn_frontend::detail::GraphBase::trace(Subgraph& body, Settings const& settings) {
    std::shared_ptr<graph::Graph> const inner(new graph::Graph);
    inner->context._settings = settings;
    body.output = body.callback(inner, body.input);
    body.nodes = inner->_state.structure.nodes;
}
