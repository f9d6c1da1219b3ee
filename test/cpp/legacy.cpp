// The v0 builders, from tensors to timed plans. legacy_operations.cpp has pooling and the norms.
#include "legacy.h"

#include <unistd.h>

#include <filesystem>

using namespace legacy;
using support::check_words;

namespace {

/// INT8, in vectors of 32 along the axis.
fe::Tensor vectors(Dims const& dims, int64_t axis) {
    return tensor('w', dims, CUDNN_DATA_INT8).setVectorCountAndDimension(32, axis).build();
}

bool is_padded(int64_t padding) { return padding > 0; }

fe::OperationGraph matmul_relu(double upper_clip, cudnnHandle_t handle = nullptr) {
    auto const product = fe::OperationBuilder(fe::DescriptorType_t::OPERATION_MATMUL_DESCRIPTOR)
                             .setaMatDesc(tensor(1, {1, 64, 32}, CUDNN_DATA_HALF).build())
                             .setbMatDesc(tensor(2, {1, 32, 64}, CUDNN_DATA_HALF).build())
                             .setcMatDesc(tensor(3, {1, 64, 64}).setVirtual().build())
                             .setmatmulDesc(fe::MatMulDescBuilder().build())
                             .build();
    auto const relu =
        fe::PointwiseDescBuilder().setMode(fe::PointwiseMode_t::RELU_FWD).setClipping(0, upper_clip).build();
    auto last = fe::OperationBuilder(POINTWISE).setpwDesc(relu).setxDesc(product.getOutputTensor());
    return graph_of({product, last.setyDesc(tensor(4, {1, 64, 64}).build()).build()}, handle);
}

}  // namespace

TEST_CASE("a v0 tensor holds what it was given", "[legacy]") {
    fe::Tensor first = tensor(7, {2, 3, 4}, CUDNN_DATA_HALF).setVirtual().build();
    fe::Tensor const clone = fe::TensorBuilder().cloneFrom(first, 8).setDataType(fe::DataType_t::INT32).build();
    CHECK(Dims(clone.getDim(), clone.getDim() + clone.getDimCount()) == Dims{2, 3, 4});
    CHECK(Dims(clone.getStride(), clone.getStride() + 3) == Dims{12, 4, 1});
    CHECK((clone.getId() == 8 && clone.getAlignment() == 16 && clone.isVirtualTensor()));
    CHECK(Dims(clone.getDimArray(), clone.getDimArray() + clone.getDimensionCount()) == Dims{2, 3, 4});
    CHECK(Dims(clone.getStrideArray(), clone.getStrideArray() + 3) == Dims{12, 4, 1});
    CHECK(clone.getPackedElementCount() == 24);
    CHECK(vectors({4, 2, 3, 3}, 1).getPackedElementCount() == 2304);
    CHECK(first.getDataType() == CUDNN_DATA_HALF);
    check_words(clone.describe(), {"tensor 8", "INT32", "[2,3,4]", "virtual"});

    auto const raw = clone.get_desc()->get_backend_descriptor();
    CHECK(attribute<int64_t>(raw, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64) == 8);
    CHECK(attribute<int>(raw, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE) == CUDNN_DATA_INT32);
    CHECK(attribute<bool>(raw, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN));
    check_words(window().build().describe(), {"CROSS_CORRELATION in FLOAT", "strides [2,2]"});
}

TEST_CASE("the v0 builders name what is wrong", "[legacy]") {
    int64_t const three[] = {1, 1, 1};
    void* pointers[] = {nullptr, nullptr};
    CHECK_REFUSED(fe::TensorBuilder().build(), "setId");
    CHECK_REFUSED(tensor(5, X).setStride(3, three).build(), "tensor 5", "setStride", "3 values", "4 are needed");
    CHECK_REFUSED(tensor(5, X).setDim(4, nullptr).build(), "setDim", "null");
    CHECK_REFUSED(tensor(5, {0, 2}).build(), "[0,2]", "positive");
    CHECK_REFUSED(tensor(5, {1}).setVirtual().setByValue().build(), "both virtual and");
    CHECK_REFUSED(tensor(5, X).setRaggedOffset(std::make_shared<fe::Tensor>()).build(), "setRaggedOffset");
    CHECK_REFUSED(window().setDilation(3, three).build(), "setDilation", "2 are needed");
    CHECK_REFUSED(fe::PointWiseDescBuilder().build(), "setMode");
    CHECK_REFUSED(fe::ReductionDescBuilder().build(), "setReductionOp");
    CHECK_REFUSED(fe::OperationBuilder(FORWARD).build(), "ConvFwd", "setxDesc");
    CHECK_REFUSED(convolution(FORWARD).setwDesc(fe::Tensor()).build(), "setwDesc", "never built");
    CHECK_REFUSED(convolution(FORWARD).setyDesc(tensor('y', X).build()).build(), "ConvFwd", "CUDNN_STATUS_BAD_PARAM");
    CHECK_REFUSED(convolution(DATA).setdxDesc(tensor('d', X).build()).build(), "setdxDesc and setxDesc");
    CHECK_REFUSED(pointwise(CUDNN_POINTWISE_MUL).setxDesc(tensor(1, X).build()).setyDesc(tensor(2, X).build()).build(),
                  "MUL", "setbDesc");
    CHECK_REFUSED(graph_of({}), "setOperationGraph");
    CHECK_REFUSED(fe::OperationGraphBuilder().setOperationGraph({convolution(FORWARD).build()}).build(), "setHandle");
    CHECK_REFUSED(fe::EngineHeuristicsBuilder().build(), "setOperationGraph");
    CHECK_REFUSED(fe::EngineBuilder().setOperationGraph(fused()).setGlobalEngineIdx(9999).build(), "engine 9999");
    CHECK_REFUSED(fe::EngineConfigBuilder().build(), "setEngine");
    CHECK_REFUSED(fe::ExecutionPlanBuilder().setEngineConfig(nullptr).build(), "setEngineConfig", "null");
    CHECK_REFUSED(fe::ExecutionPlanBuilder().loadFromJson("{}"), "setHandle");
    CHECK_REFUSED(fe::ExecutionPlan().getJsonRepresentation(), "never built");
    CHECK_REFUSED(fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_FFT>(nullptr), "notes");
    CHECK_REFUSED(fe::VariantPackBuilder().setDataPointers(2, pointers).setUids(3, three).build(), "setUids", "2 are");
    auto const pack = fe::VariantPackBuilder().setDataPointers(1, pointers).setUids(1, three).build();
    CHECK_REFUSED(fe::time_sorted_plan<fe::CUDNN_FIND_SAMPLE_ONCE>(nullptr, {}, pack), "handle is null");
    check_throws([] { fe::OperationBuilder(CUDNN_BACKEND_ENGINE_DESCRIPTOR).build(); }, {"ENGINE", "Graph"}, 3);
}

TEST_CASE("v0 operations and graphs have the tags that errata rules match", "[legacy]") {
    CHECK(graph_of({convolution(DATA).build()}).getTag() == "ConvBwdData_");
    CHECK(convolution(FILTER, CUDNN_DATA_DOUBLE).setAlpha(0.1).build().getTag() == "ConvBwdFilter");
    CHECK(matmul_relu(6).getTag() == "Matmul_RELU_FWD_");
    fe::OperationGraph const graph = fused();
    CHECK(graph.getTag() == "ConvFwd_ADD_ADD_RELU_FWD_");
    CHECK(graph.getOpCount() == 4);

    Dims const rows = {4, 64, 1, 1}, row = {1, 64, 1, 1}, column = {4, 1, 1, 1};
    auto const t = [](int64_t id, Dims const& dims) { return tensor(id, dims).build(); };
    auto const sum = fe::ReductionDescBuilder().setReductionOp(CUDNN_REDUCE_TENSOR_ADD).build();
    auto reduction = fe::OperationBuilder(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR).setreductionDesc(sum);
    CHECK(reduction.setxDesc(t(1, rows)).setyDesc(t(2, column)).build().getTag() == "Reduction");
    auto relu = pointwise(CUDNN_POINTWISE_RELU_BWD).setxDesc(t(1, rows)).setdyDesc(t(2, rows));
    CHECK(relu.setdxDesc(t(3, rows)).build().getTag() == "RELU_BWD");

    fe::OperationBuilder forward(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR);
    forward.setNormFwdPhase(fe::NormFwdPhase_t::TRAINING).setyDesc(t(2, rows)).setScaleAndBias(t(3, row), t(4, row));
    forward.setEpsilonTensor(tensor(5, {1, 1, 1, 1}).setByValue().build());
    fe::OperationBuilder backward(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR);
    backward.setdyDesc(t(2, rows)).setScale(t(3, row)).setdxDesc(t(4, rows)).setDScaleAndDBias(t(5, row), t(8, row));
    for (auto* norm : {&forward, &backward}) {
        norm->setNormalizationMode(CUDNN_LAYER_NORM)
            .setxDesc(t(1, rows))
            .setSavedMeanAndInvVar(t(6, column), t(7, column));
        fe::OperationGraph const alone = graph_of({norm->build()});
        CHECK(alone.getTag() == (norm == &forward ? "Norm_Fwd_" : "Norm_Bwd_"));
        CHECK(fe::EngineHeuristicsBuilder().setOperationGraph(alone).build().getEngineConfigCount() > 0);
    }
}

TEST_CASE("v0 heuristics are listed, cut and filtered in order", "[legacy]") {
    fe::OperationGraph const graph = graph_of({convolution(FORWARD).build()});
    auto heuristics = fe::EngineHeuristicsBuilder().setOperationGraph(graph).setHeurMode(CUDNN_HEUR_MODE_A).build();
    auto const name = [](fe::ManagedOpaqueDescriptor const& config) {
        return fe::ExecutionPlanBuilder().setEngineConfig(config).build().getTag();
    };
    fe::EngineConfigList const best = heuristics.getEngineConfig();
    fe::EngineConfigList const all = heuristics.getEngineConfig(100000);
    REQUIRE(all.size() > 2);
    REQUIRE(best.size() == 1);
    CHECK(name(best[0]) == name(all[0]));
    CHECK(heuristics.getEngineConfig() == fe::EngineConfigList{all[0]});

    fe::EngineConfigList from = {all[0], all[1], all[2]}, to = {all[2]};
    fe::filter(from, to, [&](void* config) { return config == all[1]->get_backend_descriptor(); });
    CHECK(to == fe::EngineConfigList{all[2], all[0], all[2]});
    CHECK(from == fe::EngineConfigList{all[1]});

    using Statuses = std::vector<cudnnStatus_t>;
    std::array<std::string, 2> const modes = {"heuristics_mode_z", "heuristics_mode_a"};
    fe::EngineConfigList found;
    CHECK(fe::get_heuristics_list(modes, graph, fe::allowAllConfig, found) == Statuses{CUDNN_STATUS_BAD_PARAM});
    CHECK(fe::get_heuristics_list<2>(modes, graph, fe::AllowAll, found, true) ==
          Statuses{CUDNN_STATUS_BAD_PARAM, CUDNN_STATUS_SUCCESS});
    CHECK(found.size() == all.size());
}

TEST_CASE("the v0 operations of TransformerEngine's FP8 attention are built", "[legacy]") {
    auto const scores = tensor(1, {2, 4, 64, 64}).setVirtual().build();
    auto const lengths = tensor(2, {2, 1, 1, 1}, CUDNN_DATA_INT32).build();
    auto bernoulli = fe::RngDescBuilder().setRngDistribution(CUDNN_RNG_DISTRIBUTION_BERNOULLI);
    CHECK_REFUSED(bernoulli.setBernoulliDistProbability(1.5).build(), "1.5", "0 to 1");
    fe::OperationBuilder mask(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR);
    mask.setRngDesc(bernoulli.setBernoulliDistProbability(0.75).build()).setyDesc(scores);
    mask.setSeedDesc(tensor(3, {1, 1, 1, 1}, CUDNN_DATA_INT64).build())
        .setOffsetDesc(tensor(4, {1, 1, 1, 1}, CUDNN_DATA_INT64).build());
    auto const fixed =
        fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR).setyDesc(scores).setRngDesc(bernoulli.build());
    CHECK_REFUSED(fixed.build(), "setSeedDesc, setOffsetDesc");
    auto const seeded = [&](int64_t seed) { return graph_of({fe::OperationBuilder(fixed).setSeed(seed).build()}); };
    CHECK(seeded(1).getFeatureVector() != seeded(2).getFeatureVector());
    auto const turned = fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                            .setxDesc(scores)
                            .setyDesc(fe::TensorBuilder().cloneFrom(scores, 5).build())
                            .build();
    auto const logical = [&] {
        fe::OperationBuilder builder(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
        builder.setxDesc(scores).setyDesc(tensor(5, {2, 4, 32, 128}).build());
        return builder.setReshapeMode(fe::ReshapeMode_t::LOGICAL).build();
    };
    if (fe::detail::versions().has(92200)) {
        CHECK(attribute<int>(logical().get_raw_desc(), fe::detail::as_backend_enum<cudnnBackendAttributeName_t>(2202),
                             fe::detail::as_backend_enum<cudnnBackendAttributeType_t>(31)) == 1);
    } else {
        check_throws(logical, {"LOGICAL", "9.22"}, 3);
    }
    fe::OperationBuilder product(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    product.setaMatDesc(turned.getOutputTensor())
        .setbMatDesc(tensor(6, {2, 4, 64, 32}).build())
        .setcMatDesc(tensor(7, {2, 4, 64, 32}).build());
    product.setmOverrideDesc(lengths).setkOverrideDesc(lengths).setmatmulDesc(
        fe::MatMulDescBuilder().setPaddingValue(-2).build());
    CHECK(graph_of({mask.build(), turned, product.build()}).getTag() == "Rng_Reshape_Matmul_");
    CHECK_REFUSED(product.setnOverrideDesc(fe::Tensor()).build(), "setnOverrideDesc");

    std::set<std::pair<uint64_t, void*>> const pairs = {{9, &product}};
    CHECK(fe::VariantPackBuilder().setDataPointers(pairs).build().get_status() == CUDNN_STATUS_SUCCESS);
    check_throws([] { fe::set_error_and_throw_exception(nullptr, CUDNN_STATUS_NOT_SUPPORTED, "mine"); }, {"mine"}, 3);
}

TEST_CASE("a v0 program names a status and throws for its own reasons", "[legacy]") {
    CHECK(fe::to_string(CUDNN_STATUS_NOT_SUPPORTED) == "CUDNN_STATUS_NOT_SUPPORTED");
    CHECK_REFUSED(fe::throw_if([] { return true; }, "by function", CUDNN_STATUS_BAD_PARAM), "by function");
    CHECK_REFUSED(fe::throw_if(true, "by value", CUDNN_STATUS_BAD_PARAM), "by value");
    CHECK_NOTHROW(fe::throw_if([] { return false; }, "never", CUDNN_STATUS_BAD_PARAM));
}

TEST_CASE("the kinds of descriptor have their names and the backend's numbers", "[legacy]") {
    using Kind = fe::DescriptorType_t;
    int number = -1;
    for (auto const& entry : _enum_info(Kind{})) CHECK((entry.backend == number++ && entry.value == number));
    CHECK(static_cast<int>(Kind::OPERATION_ROPE_BWD_DESCRIPTOR) == number);
    CHECK(fe::detail::to_backend(Kind::OPERATION_RNG_DESCRIPTOR) == CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR);
    CHECK(json(Kind::RESAMPLE_DESCRIPTOR) == "RESAMPLE_DESCRIPTOR");
}

TEST_CASE("the v0 plan cache tells graphs apart by all that they were given", "[legacy]") {
    auto const graph = [](fe::OperationBuilder const& builder) { return graph_of({builder.build()}); };
    fe::OperationGraph const plain = graph(convolution(FORWARD));
    auto const plans = plans_of(plain, nullptr, 2);
    REQUIRE(plans.size() == 2);
    fe::ExecutionPlanCache cache("convolutions");
    fe::ExecutionPlan const* found = nullptr;
    CHECK(cache.is_fastest_plan_stable(plain, plans[0].getTag()));
    CHECK_FALSE(cache.get_plan_from_cache(plain, found));
    for (auto const& plan : plans) cache.add_plan_to_cache(plain, plan);
    REQUIRE(cache.get_plan_from_cache(graph(convolution(FORWARD)), found));
    CHECK(found->get_raw_desc() == plans[0].get_raw_desc());

    for (auto const& other : {convolution(DATA), convolution(FORWARD, CUDNN_DATA_DOUBLE),
                              convolution(FORWARD).setBeta(1), convolution(FORWARD).setxDesc(tensor('X', X).build()),
                              convolution(FORWARD).setxDesc(tensor('x', X).setAlignment(4).build()),
                              convolution(FORWARD).setcDesc(window().setMathMode(CUDNN_CONVOLUTION).build())}) {
        CHECK_FALSE(cache.get_plan_from_cache(graph(other), found));
    }
    fe::OperationGraph keyed = fused(), same_key = plain;
    for (auto* each : {&keyed, &same_key}) each->setFeatureVector({4, 2});
    CHECK(keyed.getFeatureVector() == fe::feature_vector_t{4, 2});
    cache.add_plan_to_cache(keyed, plans[1]);
    REQUIRE(cache.get_plan_from_cache(same_key, found));
    CHECK(found->get_raw_desc() == plans[1].get_raw_desc());

    fe::ExecutionPlanCache patient("patient", 2);
    CHECK_FALSE(patient.is_fastest_plan_stable(plain, "a"));
    CHECK_FALSE(patient.is_fastest_plan_stable(plain, "b"));
    CHECK_FALSE(patient.is_fastest_plan_stable(keyed, "a"));
    CHECK(patient.is_fastest_plan_stable(plain, "a"));
}

TEST_CASE("a filter of vectors is reordered by its dims in single elements", "[legacy]") {
    auto const dims = [](fe::Tensor const& filter) { return fe::detail::v0::filter_dims(filter._fields, 2); };
    CHECK(dims(vectors({32, 2, 3, 5}, 1)) == std::vector<int>{32, 64, 3, 5});
    CHECK(dims(vectors({4, 32, 2, 3, 5}, 2)) == std::vector<int>{128, 64, 3, 5});
    auto const reorder = [](fe::Tensor const& filter) {
        return fe::cudnnReorderFilterAndBiasInt8x32(nullptr, filter, window().build(), nullptr, nullptr, nullptr,
                                                    nullptr);
    };
    CHECK_REFUSED(reorder(vectors({32, 2, 3}, 1)), "[32,2,3]", "no filter");
    CHECK_REFUSED(reorder(vectors({32, 2, 3, 5}, 1)), "cudnnReorderFilterAndBias", "CUDNN_STATUS_BAD_PARAM");
}

TEST_CASE("v0 plans outlive their graph, and load from JSON", "[legacy]") {
    CHECK_FALSE(plans_of(fused()).empty());
    // PyTorch reads the architecture from the JSON of a convolution's plan.
    CHECK(
        json::parse(
            plans_of(graph_of({convolution(FORWARD).build()})).at(0).getJsonRepresentation())["engine"]["smVersion"] ==
        900);
    fe::executionPlans_t plans = plans_of(graph_of({convolution(FILTER).build()}), nullptr, 2);
    REQUIRE(plans.size() == 2);
    fe::ExecutionPlan const plan = plans[0];
    plans.clear();
    CHECK(plan.getTag().rfind("ConvBwdFilter_eng", 0) == 0);
    CHECK(plan.getWorkspaceSize() ==
          attribute<int64_t>(plan.get_raw_desc(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64));

    fe::EngineConfigList configs;
    fe::get_heuristics_list<1>({"heuristics_mode_a"}, matmul_relu(6), fe::AllowAll, configs);
    REQUIRE_FALSE(configs.empty());
    auto const compiled = fe::ExecutionPlanBuilder().setEngineConfig(configs[0]).build();
    auto const notes = compiled.getAllBehaviorNotes();
    CHECK(std::count(notes.begin(), notes.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 1);
    auto const loader = fe::ExecutionPlanBuilder().setDeviceProperties(support::profile());
    auto const loaded = loader.loadFromJson(compiled.getJsonRepresentation());
    CHECK(loaded.getWorkspaceSize() == compiled.getWorkspaceSize());
    CHECK(loaded.getAllNumericNotes() == compiled.getAllNumericNotes());
    CHECK_REFUSED(loader.loadFromJson("{\"cut"), "execution plan");
}

TEST_CASE("a v0 engine passes on the knobs that were chosen", "[legacy]") {
    fe::OperationGraph const graph = graph_of({convolution(FORWARD).build()});
    auto const plans = plans_of(graph, nullptr, 20);
    auto const tuned = std::find_if(plans.begin(), plans.end(),
                                    [](auto const& p) { return p.getTag().find("_k") != std::string::npos; });
    REQUIRE(tuned != plans.end());
    std::string const& tag = tuned->getTag();
    int64_t const index = std::stoll(tag.substr(std::strlen("ConvFwd_eng")));
    fe::Engine engine = fe::EngineBuilder().setOperationGraph(graph).setGlobalEngineIdx(index).build();
    support::Words wanted = {"ConvFwd_eng" + std::to_string(index) + "_"};
    for (auto& knob : engine.getSupportedKnobs()) {
        CHECK(knob.getChoice() == -1);
        check_words(knob.describe(), {"knob ", " to " + std::to_string(knob.getMaxValue()), "choice -1"});
        std::string const key = "_k" + std::to_string(knob.getKnobType()) + "=";
        if (tag.find(key) == std::string::npos) continue;
        knob.setChoice(std::stoll(tag.substr(tag.find(key) + key.size())));
        wanted.push_back(key + std::to_string(knob.getChoice()));
    }
    REQUIRE(wanted.size() > 1);
    check_words(fe::ExecutionPlanBuilder()
                    .setEngineConfig(fe::EngineConfigBuilder().setEngine(engine).build())
                    .build()
                    .getTag(),
                wanted);
    engine.getSupportedKnobs()[0].setChoice(987654);
    check_throws([&] { fe::EngineConfigBuilder().setEngine(engine).build(); }, {"987654"}, 3);
}

TEST_CASE("errata rules block plans by tag and version", "[legacy]") {
    auto const blocks = [](std::string const& more, char const* tag, bool applies = true) {
        auto const errata =
            json::parse(R"({"version": 1, "rules": [{"operation": "ConvFwd", "engine": 5)" + more + "}]}");
        return fe::check_errata(errata, tag, nullptr, [=] { return applies; });
    };
    std::string const now = std::to_string(CUDNN_VERSION);
    CHECK(blocks("", "ConvFwd_eng5"));
    CHECK(blocks(R"(, "knob": ["k2=1"], "cudnn_version_end": -1, "cudnn_version_start": )" + now, "ConvFwd_eng5_k2=1"));
    CHECK_FALSE(blocks("", "ConvFwd_eng5", false));
    CHECK_FALSE(blocks("", "ConvFwd_eng55"));
    CHECK_FALSE(blocks("", "ConvFwd_ADD_eng5"));
    CHECK_FALSE(blocks(R"(, "knob": ["k2=1", "k3=0"])", "ConvFwd_eng5_k2=1"));
    CHECK_FALSE(blocks(R"(, "cudnn_version_end": )" + now, "ConvFwd_eng5"));
    CHECK_FALSE(blocks(R"(, "cudnn_version_start": 1)" + now, "ConvFwd_eng5"));
    CHECK_REFUSED(blocks(R"(, "knob": [2])", "ConvFwd_eng5"), "rule 0", "knob");
    CHECK_REFUSED(blocks("}, {", "ConvFwd_eng5"), "rule 1", "operation");

    json const rules = json::parse(R"({"rules": [{"operation": "ConvFwd", "engine": 5}]})");
    for (int64_t padding : {0, 1}) {
        auto bound = std::bind(is_padded, padding);
        CHECK(fe::check_errata<decltype(bound)>(rules, "ConvFwd_eng5", nullptr, bound) == (padding == 1));
        CHECK(fe::check_errata(rules, "ConvFwd_eng5", nullptr, bound) == (padding == 1));
    }

    fe::OperationGraph const graph = graph_of({convolution(FORWARD).build()});
    auto const fits = [&](char const* keys) {
        json shaped = rules;
        shaped["rules"][0].update(json::parse(keys));
        return fe::check_errata(shaped, "ConvFwd_eng5", nullptr, graph, [] { return true; });
    };
    CHECK(fits(R"({"shape_format": "NCHW", "input_shape": [-1, 8, 6, 10], "filter_shape": [16, 8, 3, 3]})"));
    CHECK(fits(R"({"shape_format": "NHWC", "input_shape": [2, 6, 10, 8]})"));
    CHECK_FALSE(fits(R"({"shape_format": "NCHW", "input_shape": [2, 6, 10, 8]})"));
    CHECK_FALSE(fits(R"({"shape_format": "NCHW", "filter_shape": [16, 8, 3]})"));
    CHECK_REFUSED(fits(R"({"input_shape": [2, 8, 6, 10]})"), "rule 0", "shape_format");
    CHECK_REFUSED(fits(R"({"shape_format": "NCHW", "input_shape": "2x8"})"), "rule 0", "array of integers");

    std::string const path = std::filesystem::temp_directory_path() / ("errata-" + std::to_string(getpid()) + ".json");
    json errata;
    CHECK_FALSE(fe::load_from_config(errata, path));
    std::ofstream(path) << "{\"rules\": [";
    CHECK_REFUSED(fe::load_from_config(errata, path), path, "not valid JSON");
    std::ofstream(path) << "{\"rules\": []}";
    setenv("CUDNN_ERRATA_JSON_FILE", path.c_str(), 1);
    CHECK(fe::load_from_config(errata, "elsewhere"));
    unsetenv("CUDNN_ERRATA_JSON_FILE");
    CHECK(errata.contains("rules"));
    std::remove(path.c_str());
}

namespace {

/// The results of all three directions, each from the other two tensors, and of the fused graph.
struct Reference {
    Reference() {
        for (int i = 0; i < static_cast<int>(y.size()); ++i) {
            int const n = i / 240, k = i / 15 % 16, p = i / 5 % 3, q = i % 5;
            for (int j = 0; j < 72; ++j) {
                int const c = j / 9, row = 2 * p - 1 + j / 3 % 3, column = 2 * q - 1 + j % 3;
                if (row < 0 || row >= 6 || column < 0 || column >= 10) continue;
                int const at = ((n * 8 + c) * 6 + row) * 10 + column;
                forward[i] += x[at] * w[k * 72 + j];
                data[at] += y[i] * w[k * 72 + j];
                filter[k * 72 + j] += y[i] * x[at];
            }
            activated[i] = std::max(forward[i] + 2 * z[i] + b[k], 0.0F);
        }
    }

    Values x = pattern(X, 3), w = pattern(W, 5), y = pattern(Y, 2), z = pattern(Y, 4), b = pattern(B, 1);
    Values forward = Values(y.size()), data = Values(x.size()), filter = Values(w.size()), activated = forward;
};

}  // namespace

TEST_CASE("v0 convolutions give the right values, with each timed plan", "[gpu][legacy]") {
    Device gpu;
    Reference const r;
    auto const check = [&](fe::OperationGraph const& graph, Dims const& uids, std::vector<Values> const& inputs,
                           Values const& wanted) {
        auto const plans = plans_of(graph, gpu.handle);
        REQUIRE_FALSE(plans.empty());
        auto const pack = gpu.pack(plans, uids, inputs, wanted.size());
        CHECK(fe::time_sorted_plan<fe::CUDNN_FIND_SAMPLE_TILL_STABLE>(gpu.handle, plans, pack, 1).size() == 1);
        CHECK(fe::time_sorted_plan<fe::CUDNN_FIND_SAMPLE_MEDIAN_OF_THREE>(gpu.handle, {fe::ExecutionPlan(), plans[0]},
                                                                          pack)
                  .size() == 1);
        auto const ranked =
            fe::time_sorted_plan<fe::CudnnFindSamplingTechnique::CUDNN_FIND_SAMPLE_ONCE>(gpu.handle, plans, pack);
        CHECK(ranked.size() == plans.size());
        float before = FLT_MIN;
        for (auto const& plan : ranked) {
            CHECK(plan.getExecutionTime() >= before);
            before = plan.getExecutionTime();
            gpu.check(plan, pack, wanted);
        }
    };
    check(graph_of({convolution(FORWARD).build()}, gpu.handle), {'x', 'w', 'y'}, {r.x, r.w}, r.forward);
    check(graph_of({convolution(DATA).build()}, gpu.handle), {'y', 'w', 'x'}, {r.y, r.w}, r.data);
    check(graph_of({convolution(FILTER).build()}, gpu.handle), {'x', 'y', 'w'}, {r.x, r.y}, r.filter);
    check(fused(gpu.handle), {'x', 'w', 'z', 'b', 'y'}, {r.x, r.w, r.z, r.b}, r.activated);
}

TEST_CASE("cudnnFindPlanAndCache keeps a plan that gives the right values", "[gpu][legacy]") {
    Device gpu;
    Reference const r;
    fe::OperationGraph graph = graph_of({convolution(FORWARD).build()}, gpu.handle);
    auto const plans = plans_of(graph, gpu.handle, 1);
    REQUIRE(plans.size() == 1);
    auto const pack = gpu.pack(plans, {'x', 'w', 'y'}, {r.x, r.w}, r.y.size());
    fe::GeneratorSource const source = [](fe::OperationGraph& g) {
        fe::EngineConfigList configs;
        fe::get_heuristics_list<2>({"heuristics_instant", "heuristics_fallback"}, g, fe::AllowAll, configs);
        return configs;
    };
    fe::EngineConfigGenerator const generator(1, &source);
    auto const others = [&](fe::ExecutionPlan const& plan) { return plan.getTag() != plans[0].getTag(); };
    constexpr auto ONCE = fe::CUDNN_FIND_SAMPLE_ONCE;
    CHECK(generator.cudnnFindPlan<ONCE>(gpu.handle, graph, pack, others).at(0).getExecutionTime() > 0);

    fe::ExecutionPlanCache cache("twice", 2);
    fe::ExecutionPlan const* kept = nullptr;
    for (bool stable : {false, true}) {
        gpu.check(generator.cudnnFindPlanAndCache<ONCE>(gpu.handle, graph, pack, cache, others), pack, r.forward);
        REQUIRE(cache.get_plan_from_cache(graph, kept) == stable);
    }
    gpu.check(*kept, pack, r.forward);
    auto const all = [](fe::ExecutionPlan const&) { return true; };
    check_throws([&] { generator.cudnnFindPlanAndCache<ONCE>(gpu.handle, graph, pack, cache, all); }, {"no plan"}, 3);
}

TEST_CASE("a reordered filter and bias hold the same bytes in another order", "[gpu][legacy]") {
    Device gpu;
    fe::Tensor const filter = vectors({32, 2, 3, 3}, 1);
    Values const weights = pattern({32, 16, 3, 3}, 5), bias = pattern({1, 32, 1, 1}, 3);
    void* const results[] = {gpu.upload(Values(weights.size(), NAN)), gpu.upload(Values(bias.size(), NAN))};
    REQUIRE(fe::cudnnReorderFilterAndBiasInt8x32(gpu.handle, filter, window().build(), gpu.upload(weights), results[0],
                                                 gpu.upload(bias), results[1]) == CUDNN_STATUS_SUCCESS);
    auto const bytes = [](Values const& values) {
        return std::string(reinterpret_cast<char const*>(values.data()), values.size() * 4);
    };
    for (int i : {0, 1}) {
        Values const& given = i ? bias : weights;
        std::string const before = bytes(given), after = bytes(Device::download(results[i], given.size()));
        CHECK(std::multiset<char>(before.begin(), before.end()) == std::multiset<char>(after.begin(), after.end()));
        CHECK((i == 1 || before != after));
    }
}

TEST_CASE("a v0 plan that was loaded from JSON gives the right values", "[gpu][legacy]") {
    Device gpu;
    Reference const r;
    auto const plans = plans_of(graph_of({convolution(FORWARD).build()}, gpu.handle), gpu.handle, 1);
    REQUIRE(plans.size() == 1);
    auto const loaded = fe::ExecutionPlanBuilder().setHandle(gpu.handle).loadFromJson(plans[0].getJsonRepresentation());
    gpu.check(loaded, gpu.pack({loaded}, {'x', 'w', 'y'}, {r.x, r.w}, r.y.size()), r.forward);
}

TEST_CASE("v0 builders leave out the engines that would ignore a stride", "[legacy]") {
    auto const product = [](int64_t row_stride) {
        int64_t const strides[] = {2048, row_stride, 1};
        return graph_of({fe::OperationBuilder(fe::DescriptorType_t::OPERATION_MATMUL_DESCRIPTOR)
                             .setaMatDesc(tensor(1, {1, 64, 32}, CUDNN_DATA_HALF).build())
                             .setbMatDesc(tensor(2, {1, 32, 64}, CUDNN_DATA_HALF).setStride(3, strides).build())
                             .setcMatDesc(tensor(3, {1, 64, 64}).build())
                             .setmatmulDesc(fe::MatMulDescBuilder().build())
                             .build()});
    };
    auto const offered = [](fe::OperationGraph const& graph) {
        fe::EngineConfigList found;
        fe::get_heuristics_list<1>({"heuristics_mode_a"}, graph, fe::allowAllConfig, found);
        return found.size();
    };
    CHECK((offered(product(64)) > 0 && offered(product(0)) == 0));
    check_throws([&] { fe::EngineBuilder().setOperationGraph(product(0)).setGlobalEngineIdx(7).build(); },
                 {"'2'", "[expanded-matrix]"}, 3);
}

TEST_CASE("v0 heuristics keep cuBLASLt from a clipped ReLU", "[gpu][legacy]") {
    Device gpu;  // cuDNN offers that engine only with a real GPU.
    auto const others = [&](double upper_clip) {
        fe::EngineConfigList found;
        fe::get_heuristics_list<1>({"heuristics_mode_a"}, matmul_relu(upper_clip, gpu.handle),
                                   fe::hasBehaviorNote<CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION>, found);
        return found.size();
    };
    CHECK(others(DBL_MAX) > 0);
    CHECK(others(6) == 0);
}
