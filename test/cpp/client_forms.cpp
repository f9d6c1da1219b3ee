// Graphs and calls with the shapes and the omissions that clients have, planned for device profiles.
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support.h"

using namespace support;

namespace {

constexpr int64_t ROWS = 256, WIDTH = 1024;

struct Norm {
    explicit Norm(std::string const& device = "h100") : graph(new_graph(device)) {
        x = rows("x", ROWS);
        // A zero-centred scale: the stored one plus a host scalar.
        scale = graph.pointwise(rows("scale", 1), scalar("one", Type::FLOAT, true), op(Mode::ADD));
        scale->set_output(false).set_data_type(Type::FLOAT);
    }

    Tensor rows(char const* name, int64_t count, Type type = Type::NOT_SET) {
        Tensor tensor = input(graph, name, {count, WIDTH, 1, 1}, type);
        tensor->set_stride({WIDTH, 1, WIDTH, WIDTH});
        return tensor;
    }

    Tensor scalar(char const* name, Type type, bool by_value) {
        Tensor tensor = input(graph, name, {1, 1, 1, 1}, type);
        tensor->set_is_pass_by_value(by_value);
        return tensor;
    }

    Tensor forward() {
        auto options = Rmsnorm_attributes().set_forward_phase(fe::NormFwdPhase_t::TRAINING);
        auto const [y, inverse] = graph.rmsnorm(x, scale, options.set_epsilon(scalar("epsilon", Type::FLOAT, true)));
        output(inverse, Type::FLOAT);
        return y;
    }

    Graph graph;
    Tensor x, scale;
};

}  // namespace

TEST_CASE("a norm with a per-tensor FP8 output has a plan", "[clients]") {
    Norm n;
    Tensor const y = n.forward(), factor = n.scalar("factor", Type::FLOAT, false);
    output(n.graph.pointwise(y, factor, op(Mode::MUL)), Type::FP8_E4M3);
    output(n.graph.reduction(y, Reduction_attributes().set_mode(fe::ReductionMode_t::AMAX)), Type::FLOAT)
        ->set_dim({1, 1, 1, 1});
    output(n.graph.pointwise(n.scalar("unit", Type::FLOAT, true), factor, op(Mode::DIV)), Type::FLOAT);
    REQUIRE_OK(plan(n.graph));
}

TEST_CASE("a norm that is flattened and quantized along both axes has a plan", "[clients]") {
    Norm n("sm100-derived");
    Tensor const flat = n.graph.reshape(n.forward(), Reshape_attributes());
    flat->set_dim({ROWS, WIDTH});
    for (int64_t axis : {1, 0}) {
        auto const options = Block_scale_quantize_attributes().set_block_size(32).set_axis(axis).set_transpose(false);
        auto const [values, scales] = n.graph.block_scale_quantize(flat, options);
        output(values, Type::FP8_E4M3);
        output(scales, Type::FP8_E8M0);
    }
    REQUIRE_OK(plan(n.graph));
}

TEST_CASE("a backward norm ignores a tensor that it declares and never uses", "[clients]") {
    Norm n;
    input(n.graph, "mean", {ROWS, 1, 1, 1}, Type::FLOAT);
    Tensor const inverse = input(n.graph, "inverse", {ROWS, 1, 1, 1}, Type::FLOAT);
    auto const options = Rmsnorm_backward_attributes().has_dbias(false).set_compute_data_type(Type::FLOAT);
    auto const [dx, dscale, dbias] = n.graph.rmsnorm_backward(n.rows("dy", ROWS), n.x, n.scale, inverse, options);
    output(dx);
    output(dscale);
    CHECK(dbias == nullptr);
    REQUIRE_OK(plan(n.graph));
}

TEST_CASE("a graph with no types of its own takes constants in the type of each operation", "[clients]") {
    auto const check = [](auto value, Type type, Type operands, Type compute) {
        Graph graph;
        graph.set_intermediate_data_type(Type::FLOAT).set_device_properties(profile());
        Tensor const a = input(graph, "a", {1, 64, 32}, operands), b = input(graph, "b", {1, 32, 48}, operands);
        b->set_stride({1, 1, 32});
        Tensor const product = graph.matmul(a, b, Matmul_attributes().set_compute_data_type(compute));
        product->set_data_type(type);
        Tensor const constant = graph.tensor(value);
        constant->set_dim({1, 1, 1}).set_stride({1, 1, 1}).set_data_type(type);
        output(graph.pointwise(product, constant, op(Mode::MAX).set_compute_data_type(compute)), type);
        REQUIRE_OK(plan(graph));
    };
    check(__half(1.5F), Type::HALF, Type::HALF, Type::FLOAT);
    check(__nv_bfloat16(1.5F), Type::BFLOAT16, Type::BFLOAT16, Type::FLOAT);
    check(3, Type::INT32, Type::INT8, Type::INT32);
    check(int8_t{3}, Type::INT8, Type::INT8, Type::INT32);
    check(1.5, Type::DOUBLE, Type::DOUBLE, Type::DOUBLE);
}

TEST_CASE("a virtual result needs no type until the graph is lowered", "[clients]") {
    Graph graph;
    graph.set_io_data_type(Type::HALF).set_compute_data_type(Type::FLOAT).set_device_properties(profile());
    auto const window = Conv_fprop_attributes().set_padding({1, 1}).set_stride({1, 1}).set_dilation({1, 1});
    Tensor const y = graph.conv_fprop(input(graph, "x", {2, 16, 8, 8}), input(graph, "w", {16, 16, 3, 3}), window);
    y->set_name("y");
    REQUIRE_OK(graph.validate());
    CHECK(y->get_dim() == Dims{2, 16, 8, 8});
    output(graph.pointwise(y, op(Mode::RELU_FWD)));
    REQUIRE_OK(graph.validate());
    CHECK_ERROR(graph.build_operation_graph(), ATTRIBUTE_NOT_SET, "'y'", "set_intermediate_data_type");
    y->set_data_type(Type::FLOAT);
    REQUIRE_OK(plan(graph));
}

TEST_CASE("a tensor converts to JSON and back", "[clients]") {
    auto const offsets = std::make_shared<Tensor_attributes>(Tensor_attributes().set_name("offsets").set_dim({3}));
    auto const tensor = Tensor_attributes().set_name("a \"b\"").set_dim({2, 8}).set_uid(0).set_ragged_offset(offsets);
    json const written = tensor;
    auto const read = written.get<Tensor_attributes>();
    CHECK((read.get_name() == tensor.get_name() && read.get_dim() == Dims{2, 8} && read.has_uid()));
    CHECK(read.get_ragged_offset()->get_name() == "offsets");
    CHECK(written == json(read));
    CHECK(json(Tensor_attributes(2.5F)).get<Tensor_attributes>().get_data_type() == Type::FLOAT);
    CHECK_THROWS_WITH(json({{"dim", "wide"}}).get<Tensor_attributes>(), Catch::Matchers::ContainsSubstring("\"dim\""));
}

template <class Attrs>
Attrs through_json(Attrs const& attributes, char const* tag) {
    json const written = attributes;
    CHECK(written["tag"] == tag);
    CHECK(json(written.get<Attrs>()) == written);
    return written.get<Attrs>();
}

TEST_CASE("the attributes of operations convert to JSON and back", "[clients]") {
    auto window = Conv_dgrad_attributes().set_padding({1, 2}).set_name("window").set_compute_data_type(Type::FLOAT);
    window = through_json(window, "CONV_DGRAD");
    CHECK((window.get_post_padding() == Dims{1, 2} && window.name == "window" &&
           window.compute_data_type == Type::FLOAT));
    CHECK(through_json(op(Mode::ERF), "POINTWISE").get_mode() == Mode::ERF);
    auto const norm = through_json(Rmsnorm_attributes().set_epsilon(0.5F), "RMSNORM");
    CHECK(std::get<float>(*norm.inputs[Rmsnorm_attributes::input_names::EPSILON]->get_pass_by_value()) == 0.5F);
    Graph graph;
    auto const attention = through_json(SDPA_attributes().set_bias(input(graph, "bias", {1, 1, 8, 8})), "SDPA");
    CHECK(attention.inputs[SDPA_attributes::input_names::Bias]->get_name() == "bias");
    CHECK_THROWS_WITH(json(window).get<Conv_fprop_attributes>(), Catch::Matchers::ContainsSubstring("CONV_DGRAD"));
}

TEST_CASE("the launch can be prepared only once a plan is built", "[clients]") {
    Norm n;
    output(n.forward());
    REQUIRE_OK(plan(n.graph));
    CHECK_ERROR(n.graph.prepare_variant_pack_template(), GRAPH_EXECUTION_FAILED, "build_plans");
    REQUIRE_OK(n.graph.build_plans());
    REQUIRE_OK(n.graph.prepare_variant_pack_template());
}

TEST_CASE("enums convert to the backend's, unless it lacks the member", "[clients]") {
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    CHECK(fe::detail::convert_to_cudnn_type(Type::BFLOAT16, type) == CUDNN_STATUS_SUCCESS);
    CHECK(fe::detail::convert_to_cudnn_type(Type::NOT_SET, type) == CUDNN_STATUS_BAD_PARAM);
    CHECK((type == CUDNN_DATA_BFLOAT16 && fe::detail::convert_from_cudnn_type(type) == Type::BFLOAT16));
    CHECK((fe::detail::convert_to_cudnn_type(Type::BYTE_BOOLEAN, type) == CUDNN_STATUS_SUCCESS) == has(92500));
}

TEST_CASE("each retention reaches the plan, whether it is built, cached or loaded", "[clients]") {
    using Retention = fe::CudaGraphRetention_t;
    for (Retention const retention : {Retention::NONE, Retention::PER_GRAPH, Retention::NONE}) {
        Norm n;
        output(n.forward());
        Graph loaded = new_graph();
        Bytes blob;
        REQUIRE_OK(build(n.graph.set_cuda_graph_retention(retention)));
        REQUIRE_OK(n.graph.serialize(blob));
        REQUIRE_OK(loaded.set_cuda_graph_retention(retention).deserialize(blob));
        for (Graph const* graph : {&n.graph, &loaded}) {
            int found = -1;
            CHECK(graph->get_cuda_graph_retention() == retention);
            if (!has(92800)) continue;
            auto const attribute = CUDNN_FRONTEND_SINCE(92800, CUDNN_ATTR_EXECUTION_PLAN_CUDA_GRAPH_RETENTION);
            REQUIRE_OK(graph->_state.plans.launch({})->plan().get(attribute, 33, 1, &found));
            CHECK(found == static_cast<int>(retention));
        }
    }
}

TEST_CASE("a custom reduction as XLA writes it is built, stored and loaded", "[clients]") {
    using Tensors = std::vector<Tensor>;
    using Identity = Custom_reduction_identity;
    auto const reducer = [](Custom_reduction_attributes::Graph_t const& body, Tensors const& left,
                            Tensors const& right) {
        CHECK(left[1]->get_data_type() == Type::BYTE_BOOLEAN);
        Tensor const least = body->tensor(__float2half(-4), ScalarType::COMPILE_TIME_CONST);
        Tensor const larger = body->pointwise(left[0], right[0], op(Mode::MAX));
        return Tensors{body->pointwise(larger, least, op(Mode::MAX)),
                       body->pointwise(left[1], right[1], op(Mode::LOGICAL_OR))};
    };
    Custom_reduction_attributes attributes;
    attributes.set_name("any").set_reduction_dims({1}).set_compute_data_types({Type::HALF, Type::BYTE_BOOLEAN});
    attributes.set_identity_values({Identity(__float2half(-4)), Identity(Custom_reduction_byte_boolean{0})})
        .set_reducer(reducer, "any");
    Graph graph = new_graph(), loaded = new_graph();
    Tensors const results = graph.custom_reduction(
        {input(graph, "x", {8, 4}), input(graph, "flags", {8, 4}, Type::BYTE_BOOLEAN)}, attributes);
    for (Tensor const& result : results) output(result);
    Bytes blob;
    REQUIRE_OK(build(graph));
    REQUIRE_OK(graph.serialize(blob));
    REQUIRE_OK(loaded.deserialize(blob));
    CHECK((results[1]->get_dim() == Dims{8, 1} && loaded.get_variant_pack_uids_sorted().size() == 4));
}
