// Instantiates much of the interface, so that the compiler has it all to warn about. It is never run.
#include "attention.h"

namespace wide_api {

using Graph = fe::graph::Graph;

void training(Graph& forward, Graph& backward) {
    auto const options =
        fe::graph::SDPA_attributes().set_generate_stats(true).set_causal_mask(true).set_attn_scale(0.125F);
    auto [o, stats] = forward.sdpa(input(forward, "Q", 2), input(forward, "K", 2), input(forward, "V", 2), options);
    o->set_output(true).set_uid(1);
    stats->set_output(true).set_data_type(fe::DataType_t::FLOAT);

    auto const gradients = backward.sdpa_backward(
        input(backward, "Q", 2), input(backward, "K", 2), input(backward, "V", 2), backward.tensor_like(o),
        input(backward, "dO", 2), backward.tensor_like(stats),
        fe::graph::SDPA_backward_attributes().set_causal_mask(true).set_deterministic_algorithm(true));
    for (Tensor const& gradient : gradients) gradient->set_output(true);
}

/// TransformerEngine assigns a chain of setters to options that it made before, and goes on from there.
template <class Options>
Options masked(Tensor const& t) {
    Options options;
    options = Options().set_name("masked").set_causal_mask(true).set_attn_scale(t);
    options.set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT).set_diagonal_band_left_bound(int64_t{8});
    options.set_diagonal_band_right_bound(0).set_padding_mask(true).set_seq_len_q(t).set_seq_len_kv(t);
    return options.set_dropout(0.5F, t, t).set_sink_token(t);
}

/// Both recipes of FP8 attention, with a scale for each tensor or for each block.
size_t fp8(Graph& graph, Tensor const& t) {
    auto forward = masked<fe::graph::SDPA_fp8_attributes>(t).set_generate_stats(true);
    forward.set_cu_seq_len_q(t).set_cu_seq_len_kv(t).set_implementation(fe::AttentionImplementation_t::UNIFIED);
    auto backward = masked<fe::graph::SDPA_fp8_backward_attributes>(t);
    backward.set_deterministic_algorithm(true).set_dsink_token(t);
    std::array<Tensor, 4> const a =
        graph.sdpa_fp8(t, t, t, t, t, t, t, graph.tensor_like(t, "s"), graph.tensor(1.0F), forward);
    std::array<Tensor, 3> const b = graph.sdpa_fp8(t, t, t, t, t, t, forward);
    std::array<Tensor, 7> const c =
        graph.sdpa_fp8_backward(t, t, t, t, t, t, t, t, t, t, t, t, t, t, t, t, t, t, backward);
    std::array<Tensor, 6> const d =
        graph.sdpa_fp8_backward(t, t, t, t, t, t, t, t, t, t, t, t, t, t, t, t, t, backward);
    return a.size() + b.size() + c.size() + d.size();
}

Tensor matmul(Graph& graph) {
    Tensor const product = graph.matmul(input(graph, "A", 1), input(graph, "B", 1), fe::graph::Matmul_attributes());
    Tensor const gelu =
        graph.pointwise(product, fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::GELU_FWD));
    return graph.reduction(gelu, fe::graph::Reduction_attributes().set_mode(fe::ReductionMode_t::ADD));
}

fe::error_t run(Graph& graph, cudnnHandle_t handle, Tensor const& tensor, void* memory) {
    CHECK_CUDNN_FRONTEND_ERROR(graph.validate());
    CHECK_CUDNN_FRONTEND_ERROR(graph.build(handle, {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));

    int64_t engine = 0;
    std::unordered_map<fe::KnobType_t, int64_t> knobs;
    CHECK_CUDNN_FRONTEND_ERROR(graph.get_engine_and_knobs_at_index(0, engine, knobs));
    knobs[fe::KnobType_t::TILE_CGA] = 0;
    CHECK_CUDNN_FRONTEND_ERROR(graph.create_execution_plan(engine, knobs));

    std::unordered_map<int64_t, void*> by_uid{{1, memory}};
    std::unordered_map<Tensor, void*> by_tensor{{tensor, memory}};
    CHECK_CUDNN_FRONTEND_ERROR(graph.autotune(handle, by_uid, memory));
    fe::TuneOptions options;
    options.search_knobs = true;
    std::vector<fe::TunedPlan> table;
    CHECK_CUDNN_FRONTEND_ERROR(graph.tune(handle, by_tensor, options, &table));
    CHECK_CUDNN_FRONTEND_ERROR(graph.execute(handle, by_tensor, memory));

    std::vector<uint8_t> blob;
    CHECK_CUDNN_FRONTEND_ERROR(graph.serialize(blob));
    CHECK_CUDNN_FRONTEND_ERROR(graph.deserialize(handle, blob));
    std::cout << graph << graph.key() << graph.get_workspace_size();
    return graph.execute(handle, by_uid, memory);
}

size_t rank_plans(cudnnHandle_t handle, fe::Tensor const& tensor, void* memory) {
    fe::OperationBuilder builder(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    builder.setxDesc(fe::TensorBuilder().cloneFrom(tensor, 1).build()).setcDesc(fe::ConvDescBuilder().build());
    auto&& operation = builder.setpwDesc(fe::PointWiseDescBuilder().build()).build();
    fe::Operation_v8 const* operations[] = {&operation};
    auto graph = fe::OperationGraphBuilder().setHandle(handle).setOperationGraph(1, operations).build();
    auto const engine = fe::EngineBuilder().setOperationGraph(graph).setGlobalEngineIdx(0).build();
    fe::GeneratorSource const source = [&](fe::OperationGraph& g) {
        fe::EngineConfigList configs = {fe::EngineConfigBuilder().setEngine(engine).build().get_desc()};
        fe::get_heuristics_list<1>({"heuristics_mode_b"}, g, fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_FFT>, configs);
        return configs;
    };
    auto const pack = fe::VariantPackBuilder().setDataPointers(1, &memory).build();
    auto const plans = fe::EngineConfigGenerator(1, &source).cudnnGetPlan(handle, graph);
    fe::ExecutionPlanCache cache("plans");
    fe::ExecutionPlan const* kept = nullptr;
    fe::EngineConfigGenerator(1, &source).cudnnFindPlanAndCache<fe::CUDNN_FIND_SAMPLE_ONCE>(handle, graph, pack, cache);
    fe::throw_if([&] { return !cache.get_plan_from_cache(graph, kept); }, "no plan", CUDNN_STATUS_NOT_SUPPORTED);
    builder.setResampleDesc(fe::ResampleDescBuilder().setSpatialDim(1, tensor.getDim()).build());
    builder.setPeerStatTensor({tensor}).setPrevRunningMeanAndVar(tensor, tensor).setComputeType(CUDNN_DATA_FLOAT);
    fe::cudnnReorderFilterAndBiasInt8x32(handle, tensor, fe::ConvDesc(), memory, memory, nullptr, nullptr);
    return fe::time_sorted_plan<fe::CUDNN_FIND_SAMPLE_ONCE>(handle, plans, pack).size();
}

#ifndef CUDNN_FRONTEND_SKIP_JSON_LIB
fe::error_t copy(Graph const& from, Graph& to) {
    json structure;
    from.serialize(structure);
    return to.deserialize(structure);
}
#endif

}  // namespace wide_api
