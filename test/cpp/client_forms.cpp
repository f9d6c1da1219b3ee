// Graphs with the shapes and the omissions that TransformerEngine's norms and XLA's fusions have, planned for profiles.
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
