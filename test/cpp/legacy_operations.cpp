// Pooling and the parts of a batch norm through the v0 builders, in the ways of Paddle and apex.
#include "legacy.h"

namespace legacy::parts {
namespace {

using Builder = fe::OperationBuilder;
using Ports = std::vector<std::pair<cudnnBackendAttributeName_t, int64_t>>;

Dims const IMAGE = {2, 64, 8, 8}, POOLED = {2, 64, 4, 4}, CHANNELS = {1, 64, 1, 1};

/// Packed and channels-last.
fe::TensorBuilder image(int64_t id, Dims const& dims, cudnnDataType_t type = CUDNN_DATA_HALF) {
    int64_t const strides[] = {dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]};
    return tensor(id, dims, type).setStride(4, strides);
}

fe::Tensor channels(int64_t id, cudnnDataType_t type = CUDNN_DATA_FLOAT) { return image(id, CHANNELS, type).build(); }
fe::Tensor inner(int64_t id) { return image(id, IMAGE, CUDNN_DATA_FLOAT).setVirtual().build(); }

fe::Tensor scalar(int64_t id, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return tensor(id, {1, 1, 1, 1}, type).setByValue().build();
}

/// `ports` has every tensor of the operation. cuDNN does not tell most of them, so this reads what it was told: first
/// the operation's attributes, and then their tensors in the same order.
void check_ports(fe::Operation const& op, Ports const& ports) {
    std::string told;
    op._input("").transcribe(told);
    auto const place = [&](auto const& words) {
        size_t const at = told.find(std::string(reinterpret_cast<char const*>(&words), sizeof words));
        REQUIRE(at != std::string::npos);
        return at;
    };
    std::map<size_t, int64_t> by_attribute, by_tensor;
    for (auto const& [name, id] : ports) {
        INFO(op.getTag() << ", attribute " << name);
        by_attribute[place(std::array<int32_t, 2>{name, 1})] = id;
        by_tensor[place(std::array<int32_t, 4>{CUDNN_ATTR_TENSOR_UNIQUE_ID, 1, static_cast<int32_t>(id), 0})] = id;
    }
    auto const same = [](auto const& a, auto const& b) { return a.second == b.second; };
    CHECK(std::equal(by_attribute.begin(), by_attribute.end(), by_tensor.begin(), by_tensor.end(), same));
}

fe::EngineConfigList offered(fe::OperationGraph const& graph) {
    fe::EngineConfigList found;
    fe::get_heuristics_list<2>({"heuristics_instant", "heuristics_fallback"}, graph, fe::AllowAll, found, true);
    return found;
}

/// No engine is offered, and choosing one by hand names the fault.
void check_barred(fe::OperationGraph const& graph, std::string const& fault) {
    CHECK(offered(graph).empty());
    std::string messages;
    for (int64_t index = 0; index < graph.getEngineCount(); ++index) {
        try {
            fe::EngineBuilder().setOperationGraph(graph).setGlobalEngineIdx(index).build();
            FAIL_CHECK("engine " << index << " was built");
        } catch (fe::cudnnException const& error) {
            messages += error.what();
        }
    }
    support::check_words(messages, {"[" + fault + "]"});
}

fe::ResampleDescBuilder maxima() {
    int64_t const twos[] = {2, 2};
    fe::ResampleDescBuilder_v8 builder;
    builder.setComputeType(CUDNN_DATA_FLOAT).setResampleMode(fe::cudnnResampleMode_t::CUDNN_RESAMPLE_MAXPOOL);
    return builder.setPaddingMode(fe::PaddingMode_t::NEG_INF_PAD).setSpatialDim(2, twos).setSpatialStride(2, twos);
}

Builder pooling(cudnnDataType_t type = CUDNN_DATA_HALF) {
    Builder builder(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR);
    builder.setxDesc(image('x', IMAGE, type).build()).setyDesc(image('y', POOLED, type).build());
    return builder.setResampleDesc(maxima().build());
}

/// The tensors have the ids 1 to 15, in the order of the calls.
Builder finalize() {
    Builder builder(CUDNN_BACKEND_OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR);
    builder.setComputeType(CUDNN_DATA_FLOAT).setBNFinalizeMode(CUDNN_BN_FINALIZE_STATISTICS_TRAINING);
    builder.setSumDesc(channels(1)).setSqSumDesc(channels(2)).setScaleAndBias(channels(3), channels(4));
    builder.setPrevRunningMeanAndVar(channels(5), channels(6)).setNextRunningMeanAndVar(channels(7), channels(8));
    builder.setSavedMeanAndInvVar(channels(9), channels(10)).setEqScaleAndBias(channels(11), channels(12));
    builder.setAccumCountTensor(scalar(13, CUDNN_DATA_INT64)).setEpsilonTensor(scalar(14));
    return builder.setExpDecayFactorTensor(scalar(15));
}

/// Of 1x1 filters, between two tensors of one shape.
fe::Operation mixing(cudnnBackendDescriptorType_t kind, fe::Tensor const& x, fe::Tensor const& y) {
    int64_t const zeros[] = {0, 0}, ones[] = {1, 1};
    auto const settings = window().setStrides(2, ones).setPrePadding(2, zeros).setPostPadding(2, zeros).build();
    return Builder(kind)
        .setxDesc(x)
        .setwDesc(image('w', {64, 64, 1, 1}).build())
        .setyDesc(y)
        .setcDesc(settings)
        .build();
}

fe::ExecutionPlan first_plan(fe::OperationGraph graph, cudnnHandle_t handle = nullptr) {
    fe::GeneratorSource const source = offered;
    auto const plans = fe::EngineConfigGenerator(1, &source).cudnnGetPlan(handle, graph, 1);
    REQUIRE(plans.size() == 1);
    return plans[0];
}

}  // namespace

TEST_CASE("v0 resampling settings take integers and fractions", "[legacy]") {
    int64_t const window[] = {3, 4}, before[] = {1, 0}, after[] = {2, 1}, negative[] = {1, -1};
    cudnnFraction_t const strides[] = {{5, 1}, {7, 2}}, endless[] = {{1, 0}, {1, 1}};
    auto builder = maxima().setSpatialDim(2, window).setSpatialStride(2, strides);
    auto const settings = builder.setPrePadding(2, before).setPostPadding(2, after).build();
    auto const read = [&](cudnnBackendAttributeName_t name) {
        cudnnFraction_t v[2] = {};
        REQUIRE_OK(settings._input("").get(name, CUDNN_TYPE_FRACTION, 2, v));
        return Dims{v[0].numerator, v[0].denominator, v[1].numerator, v[1].denominator};
    };
    CHECK(read(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS) == Dims{3, 1, 4, 1});
    CHECK(read(CUDNN_ATTR_RESAMPLE_STRIDES) == Dims{5, 1, 7, 2});
    CHECK(read(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS) == Dims{1, 1, 0, 1});
    CHECK(read(CUDNN_ATTR_RESAMPLE_POST_PADDINGS) == Dims{2, 1, 1, 1});
    auto const nan = [](fe::ResampleDescBuilder const& from) {
        return attribute<int>(from.build().get_raw_desc(), CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION,
                              CUDNN_TYPE_NAN_PROPOGATION);
    };
    CHECK(nan(maxima()) == CUDNN_PROPAGATE_NAN);
    CHECK(nan(maxima().setNanPropagation(CUDNN_NOT_PROPAGATE_NAN)) == CUDNN_NOT_PROPAGATE_NAN);

    CHECK_REFUSED(fe::ResampleDescBuilder().build(), "setResampleMode");
    CHECK_REFUSED(maxima().setSpatialDim(0, window).build(), "setSpatialDim");
    CHECK_REFUSED(maxima().setSpatialStride(2, before).build(), "setSpatialStride", "above 0");
    CHECK_REFUSED(maxima().setSpatialStride(2, endless).build(), "setSpatialStride");
    CHECK_REFUSED(maxima().setPrePadding(1, before).build(), "setPrePadding", "2 values");
    CHECK_REFUSED(maxima().setPostPadding(2, negative).build(), "setPostPadding", "0 or more");
}

TEST_CASE("v0 pooling is planned in both directions", "[legacy]") {
    fe::Tensor const index = image('i', POOLED, CUDNN_DATA_INT8).build();
    auto const forward = pooling().setidxDesc(index).build();
    check_ports(forward, {{CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, 'x'},
                          {CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, 'y'},
                          {CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC, 'i'}});
    CHECK_FALSE(offered(graph_of({forward})).empty());
    CHECK(first_plan(graph_of({pooling(CUDNN_DATA_FLOAT).build()})).getTag().rfind("Resample_fwd_eng", 0) == 0);
    check_barred(graph_of({pooling().setidxDesc(tensor('i', POOLED, CUDNN_DATA_INT8).build()).build()}),
                 "index-strides");
    auto const third = [](cudnnDataType_t type) {
        fe::EngineBuilder().setOperationGraph(graph_of({pooling(type).build()})).setGlobalEngineIdx(3).build();
    };
    CHECK_NOTHROW(third(CUDNN_DATA_HALF));
    check_throws([&] { third(CUDNN_DATA_BFLOAT16); }, {"[bfloat16-pooling]"}, 3);
    // No engine scales, and none may be offered as if it did.
    CHECK(offered(graph_of({pooling().setAlpha(2).build()})).empty());

    Builder backward(CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR);
    CHECK_REFUSED(backward.build(), "Resample_bwd", "setdxDesc, setdyDesc, setResampleDesc");
    backward.setdxDesc(image('X', IMAGE).build())
        .setdyDesc(image('Y', POOLED).build())
        .setResampleDesc(maxima().build());
    CHECK_FALSE(offered(graph_of({Builder(backward).setidxDesc(index).build()})).empty());
    check_ports(backward.setxDesc(image('x', IMAGE).build()).setyDesc(image('y', POOLED).build()).build(),
                {{CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC, 'X'},
                 {CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC, 'Y'},
                 {CUDNN_ATTR_OPERATION_RESAMPLE_BWD_XDESC, 'x'},
                 {CUDNN_ATTR_OPERATION_RESAMPLE_BWD_YDESC, 'y'}});
}

TEST_CASE("a v0 convolution gives the sums of a batch norm", "[legacy]") {
    fe::Tensor const y = image('y', IMAGE).build();
    auto const conv = mixing(FORWARD, image('x', IMAGE).build(), y);
    Builder sums(CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR);
    sums.setxDesc(y).setComputeType(CUDNN_DATA_FLOAT).setGenStatsMode(CUDNN_GENSTATS_SUM_SQSUM).setSumDesc(channels(1));
    CHECK_REFUSED(sums.build(), "GenStats", "setSqSumDesc");
    auto const op = sums.setSqSumDesc(channels(2)).build();
    check_ports(op, {{CUDNN_ATTR_OPERATION_GENSTATS_XDESC, 'y'},
                     {CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, 1},
                     {CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC, 2}});
    CHECK_FALSE(offered(graph_of({conv, op})).empty());
    auto const apply = [](cudnnPointwiseMode_t mode, fe::Tensor const& x, int64_t id) {
        return pointwise(mode).setxDesc(x).setbDesc(channels(id, CUDNN_DATA_HALF)).setyDesc(inner(id + 10)).build();
    };
    CHECK_FALSE(offered(graph_of({apply(CUDNN_POINTWISE_MUL, image('x', IMAGE).build(), 3),
                                  apply(CUDNN_POINTWISE_ADD, inner(13), 4),
                                  apply(CUDNN_POINTWISE_RELU_FWD, inner(14), 5), mixing(FORWARD, inner(15), y), op}))
                    .empty());
    check_barred(
        graph_of(
            {conv, sums.setSqSumDesc(tensor(2, CHANNELS).setStride(4, Dims{128, 2, 128, 128}.data()).build()).build()}),
        "channel-sums");
}

TEST_CASE("v0 statistics are finalized from sums", "[legacy]") {
    check_ports(finalize().build(), {{CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SUM_DESC, 1},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SQ_SUM_DESC, 2},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_SCALE_DESC, 3},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_BIAS_DESC, 4},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_MEAN_DESC, 5},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_VAR_DESC, 6},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_MEAN_DESC, 7},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_VAR_DESC, 8},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_MEAN_DESC, 9},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_INV_STD_DESC, 10},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_SCALE_DESC, 11},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_BIAS_DESC, 12},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_ACCUM_COUNT_DESC, 13},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_EPSILON_DESC, 14},
                                     {CUDNN_ATTR_OPERATION_BN_FINALIZE_EXP_AVERATE_FACTOR_DESC, 15}});
    CHECK(first_plan(graph_of({finalize().build()})).getTag().rfind("BNFinalize_eng", 0) == 0);
    auto const odd = tensor(3, CHANNELS).setStride(4, Dims{1, 1, 1, 1}.data()).build();
    check_barred(graph_of({finalize().setScale(odd).build()}), "channel-extent");
}

TEST_CASE("a v0 data gradient gives those of a batch norm's weights", "[legacy]") {
    fe::Tensor const x = image('x', IMAGE).build(), dx = image('d', IMAGE).build();
    std::vector<fe::Operation> ops = {mixing(DATA, inner(20), image('y', IMAGE).build())};
    // The input of the ReLU is computed again: (x - mean) * inverse deviation * scale + bias.
    for (int64_t i = 0; i < 4; ++i) {
        auto step = pointwise(i % 3 ? CUDNN_POINTWISE_MUL : CUDNN_POINTWISE_ADD).setAlpha2(i ? 1 : -1);
        ops.push_back(step.setxDesc(i ? inner(20 + i) : x).setbDesc(channels(1 + i)).setyDesc(inner(21 + i)).build());
    }
    ops.push_back(pointwise(CUDNN_POINTWISE_RELU_BWD).setdyDesc(inner(20)).setxDesc(inner(24)).setdxDesc(dx).build());
    Builder weights(CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR);
    weights.setComputeType(CUDNN_DATA_FLOAT).setxDesc(x).setdyDesc(dx).setDScaleAndDBias(channels(5), channels(6));
    weights.setEqScalesAndBias(channels(7), channels(8), channels(9));
    CHECK_REFUSED(weights.build(), "setSavedMeanAndInvVar", "setScale");
    ops.push_back(weights.setSavedMeanAndInvVar(channels(1), channels(2)).setScale(channels(3)).build());
    check_ports(ops.back(), {{CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MEAN_DESC, 1},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_INVSTD_DESC, 2},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_BN_SCALE_DESC, 3},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_X_DESC, 'x'},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DY_DESC, 'd'},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_SCALE_DESC, 5},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_BIAS_DESC, 6},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_DY_SCALE_DESC, 7},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_X_SCALE_DESC, 8},
                             {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_BIAS, 9}});
    CHECK(graph_of(ops)._bars.rows.empty());
    CHECK_FALSE(offered(graph_of(ops)).empty());
    ops.back() = weights.setDScale(tensor(5, CHANNELS).setStride(4, Dims{128, 2, 128, 128}.data()).build()).build();
    check_barred(graph_of(ops), "channel-sums");
}

TEST_CASE("a v0 batch norm takes running statistics and peers", "[legacy]") {
    std::vector<fe::Tensor> peers;
    for (int64_t id : {30, 31}) peers.push_back(image(id, {2, 256, 1, 1}, CUDNN_DATA_FLOAT).build());
    Builder forward(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR);
    forward.setNormalizationMode(CUDNN_BATCH_NORM).setNormFwdPhase(CUDNN_NORM_FWD_TRAINING);
    forward.setxDesc(image('x', IMAGE).build()).setyDesc(image('y', IMAGE).build());
    forward.setScaleAndBias(channels(1), channels(2)).setSavedMeanAndInvVar(channels(3), channels(4));
    forward.setPrevRunningMeanAndVar(channels(5), channels(6)).setNextRunningMeanAndVar(channels(7), channels(8));
    forward.setEpsilonTensor(scalar(9, CUDNN_DATA_DOUBLE)).setExpDecayFactorTensor(scalar(10, CUDNN_DATA_DOUBLE));
    check_ports(forward.build(), {{CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, 1},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, 2},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, 3},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, 4},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC, 5},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, 6},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC, 7},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC, 8},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, 9},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC, 10},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, 'x'},
                                  {CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, 'y'}});
    Builder backward(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR);
    backward.setNormalizationMode(CUDNN_BATCH_NORM).setxDesc(image('x', IMAGE).build()).setScale(channels(1));
    backward.setdyDesc(image('Y', IMAGE).build()).setdxDesc(image('X', IMAGE).build());
    backward.setSavedMeanAndInvVar(channels(3), channels(4)).setDScaleAndDBias(channels(5), channels(6));
    check_ports(backward.build(), {{CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, 3},
                                   {CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, 4},
                                   {CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, 'Y'},
                                   {CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, 1},
                                   {CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, 5},
                                   {CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, 6},
                                   {CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, 'x'},
                                   {CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, 'X'}});
    for (Builder const& norm : {forward, backward}) {
        auto const key = [](Builder const& builder) { return graph_of({builder.build()}).getFeatureVector(); };
        Builder const shared = Builder(norm).addPeerStatTensor(peers[1]).setPeerStatTensor(peers);
        CHECK(key(shared) == key(Builder(norm).addPeerStatTensor(peers[0]).addPeerStatTensor(peers[1])));
        CHECK(key(shared) != key(norm));
        CHECK_FALSE(offered(graph_of({shared.build()})).empty());
    }
    auto const odd = tensor(7, CHANNELS).setStride(4, Dims{1, 1, 1, 1}.data()).build();
    check_barred(graph_of({forward.setNextRunningMeanAndVar(odd, channels(8)).build()}), "channel-extent");
}

namespace {

Dims const NARROW = {2, 32, 8, 8};

Builder joining() {
    Builder builder(CUDNN_BACKEND_OPERATION_CONCAT_DESCRIPTOR);
    builder.setInputDescs({image('a', NARROW).build(), image('b', NARROW).build()});
    return builder.setyDesc(image('x', IMAGE).build());
}

/// The joined tensor goes into a 1x1 convolution.
fe::OperationGraph joined(Builder const& join, cudnnHandle_t handle = nullptr) {
    int64_t const zeros[] = {0, 0}, ones[] = {1, 1};
    auto const first = join.build();
    Builder conv(FORWARD);
    conv.setcDesc(window().setPrePadding(2, zeros).setPostPadding(2, zeros).setStrides(2, ones).build());
    conv.setxDesc(first.getOutputTensor()).setwDesc(image('w', {64, 64, 1, 1}).build());
    return graph_of({first, conv.setyDesc(image('y', IMAGE).build()).build()}, handle);
}

}  // namespace

TEST_CASE("a v0 concatenation is planned in front of a convolution", "[legacy]") {
    CHECK_REFUSED(joining().build(), "setAxis");
    CHECK_REFUSED(joining().setAxis(1).setInputDescs({}).build(), "setInputDescs");
    check_throws([] { joining().setAxis(1).setyDesc(inner('x')).build(); }, {"setyDesc", "virtual"}, 3);
    auto const graph = joined(joining().setAxis(1));
    CHECK(graph.getTag() == "Concat_ConvFwd_");
    CHECK(graph.getFeatureVector() != joined(joining().setAxis(1).setInplaceIndex(1)).getFeatureVector());
    CHECK(offered(graph).empty() != support::has(90700));
}

TEST_CASE("a v0 signal takes a flag, and may pass its tensor on", "[legacy]") {
    Builder signal(CUDNN_BACKEND_OPERATION_SIGNAL_DESCRIPTOR);
    signal.setxDesc(image('x', IMAGE).build()).setFlagDesc(tensor('f', {1, 1, 1, 1}, CUDNN_DATA_INT64).build());
    CHECK_REFUSED(signal.build(), "setSignalMode");
    signal.setSignalMode(CUDNN_SIGNAL_SET).setSignalValue(7);
    check_ports(signal.build(),
                {{CUDNN_ATTR_OPERATION_SIGNAL_FLAGDESC, 'f'}, {CUDNN_ATTR_OPERATION_SIGNAL_XDESC, 'x'}});
    auto const waits = signal.setSignalMode(CUDNN_SIGNAL_WAIT).setyDesc(image('y', IMAGE).setVirtual().build()).build();
    check_ports(waits, {{CUDNN_ATTR_OPERATION_SIGNAL_FLAGDESC, 'f'},
                        {CUDNN_ATTR_OPERATION_SIGNAL_XDESC, 'x'},
                        {CUDNN_ATTR_OPERATION_SIGNAL_YDESC, 'y'}});
    CHECK(attribute<int64_t>(waits.get_raw_desc(), CUDNN_ATTR_OPERATION_SIGNAL_VALUE, CUDNN_TYPE_INT64) == 7);
    CHECK(attribute<int>(waits.get_raw_desc(), CUDNN_ATTR_OPERATION_SIGNAL_MODE, CUDNN_TYPE_SIGNAL_MODE) ==
          CUDNN_SIGNAL_WAIT);
    CHECK(waits.getOutputTensor());
}

#if CUDNN_VERSION >= 90500
TEST_CASE("a v0 load of pages is built", "[legacy]") {
    if (!support::has(90500)) SKIP("it needs cuDNN 9.5");
    Builder load(CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR);
    load.setcontainerDesc(tensor('c', {8, 4, 16, 64}, CUDNN_DATA_HALF).build());
    load.setyDesc(tensor('y', {2, 4, 64, 64}, CUDNN_DATA_HALF).setVirtual().build());
    CHECK_REFUSED(load.build(), "setsequenceDesc, setpageTableDesc");
    load.setsequenceDesc(tensor('s', {2, 1, 1, 1}, CUDNN_DATA_INT32).build());
    check_ports(load.setpageTableDesc(tensor('t', {2, 1, 4, 1}, CUDNN_DATA_INT32).build()).build(),
                {{CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC, 'c'},
                 {CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_YDESC, 'y'},
                 {CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_SEQUENCE_DESC, 's'},
                 {CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC, 't'}});
}
#endif

TEST_CASE("v0 random numbers may be normal or uniform", "[legacy]") {
    auto normal = fe::RngDescBuilder().setRngDistribution(CUDNN_RNG_DISTRIBUTION_NORMAL).setNormalDistMean(2);
    auto uniform = fe::RngDescBuilder().setRngDistribution(CUDNN_RNG_DISTRIBUTION_UNIFORM).setUniformDistMin(3);
    CHECK_REFUSED(normal.build(), "setNormalDistStdDev");
    CHECK_REFUSED(uniform.setUniformDistMax(1).build(), "setUniformDistMax");
    auto const told = [](fe::RngDescBuilder const& builder, cudnnBackendAttributeName_t name) {
        return attribute<double>(builder.build().get_raw_desc(), name, CUDNN_TYPE_DOUBLE);
    };
    CHECK(told(normal.setNormalDistStdDev(0.5), CUDNN_ATTR_RNG_NORMAL_DIST_STANDARD_DEVIATION) == 0.5);
    CHECK(told(normal, CUDNN_ATTR_RNG_NORMAL_DIST_MEAN) == 2);
    CHECK(told(uniform.setUniformDistMax(4), CUDNN_ATTR_RNG_UNIFORM_DIST_MAXIMUM) == 4);
    CHECK(told(uniform, CUDNN_ATTR_RNG_UNIFORM_DIST_MINIMUM) == 3);
}

TEST_CASE("a v0 concatenation gives the right values", "[gpu][legacy]") {
    Device gpu;
    if (!support::has(90700)) SKIP("it needs cuDNN 9.7");
    // Two HALF values fill a float. A filter of ones adds 32 ones and 32 twos.
    auto const halves = [](float value, size_t count) {
        __half const pair[] = {__float2half(value), __float2half(value)};
        float both = 0;
        std::memcpy(&both, pair, sizeof both);
        return Values(count / 2, both);
    };
    auto const plan = first_plan(joined(joining().setAxis(1), gpu.handle), gpu.handle);
    std::vector<Values> const inputs = {halves(1, 4096), halves(2, 4096), halves(NAN, 8192), halves(1, 4096)};
    gpu.check(plan, gpu.pack({plan}, {'a', 'b', 'x', 'w', 'y'}, inputs, 4096), halves(96, 8192));
}

TEST_CASE("v0 pooling gives the right values", "[gpu][legacy]") {
    Device gpu;
    Values const x = pattern(IMAGE, 3);
    Values wanted(x.size() / 4, -INFINITY);
    for (size_t i = 0; i < x.size(); ++i) {
        size_t const n = i / 4096, row = i / 512 % 8, column = i / 64 % 8;
        float& highest = wanted[((n * 4 + row / 2) * 4 + column / 2) * 64 + i % 64];
        highest = std::max(highest, x[i]);
    }
    auto const plan = first_plan(graph_of({pooling(CUDNN_DATA_FLOAT).build()}, gpu.handle), gpu.handle);
    gpu.check(plan, gpu.pack({plan}, {'x', 'y'}, {x}, wanted.size()), wanted);
}

TEST_CASE("v0 statistics have the right values", "[gpu][legacy]") {
    Device gpu;
    // Over 4 elements the mean is 3 and the variance 15, or 20 without bias. With epsilon, the deviation is 4.
    float const inputs[] = {12, 96, 8, 1, 1, 2}, wanted[] = {2, 11, 3, 0.25, 2, -5};
    int64_t count = 4;
    float epsilon = 1, momentum = 0.5;
    std::map<int64_t, void*> pointers = {{13, &count}, {14, &epsilon}, {15, &momentum}};
    for (int64_t i = 0; i < 12; ++i) pointers[i + 1] = gpu.upload(Values(64, i < 6 ? inputs[i] : NAN));
    auto const plan = first_plan(graph_of({finalize().build()}, gpu.handle), gpu.handle);
    void* const workspace = gpu.upload(Values(static_cast<size_t>(plan.getWorkspaceSize() / 4 + 1)));
    auto const pack = fe::VariantPackBuilder().setDataPointers(pointers).setWorkspacePointer(workspace).build();
    REQUIRE(cudnnBackendExecute(gpu.handle, plan.get_raw_desc(), pack.get_raw_desc()) == CUDNN_STATUS_SUCCESS);
    for (int64_t i = 0; i < 6; ++i) {
        INFO("tensor " << i + 7);
        for (float found : Device::download(pointers[i + 7], 64)) REQUIRE(std::abs(found - wanted[i]) < 1e-5);
    }
}

}  // namespace legacy::parts
