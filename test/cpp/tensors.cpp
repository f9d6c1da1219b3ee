// Tensors, scalars, uids and shape inference.
#include "support.h"

using namespace support;

namespace {

template <class Number>
void check_scalar(Number value, Type type) {
    Tensor_attributes const scalar(value);
    CHECK(scalar.get_data_type() == type);
    CHECK(scalar.get_is_pass_by_value());
    CHECK(scalar.get_volume() == 1);
    REQUIRE(scalar.get_pass_by_value());
    Number const held = std::get<Number>(*scalar.get_pass_by_value());
    CHECK(std::memcmp(&held, &value, sizeof value) == 0);  // NOLINT(bugprone-suspicious-memory-comparison)
}

}  // namespace

TEST_CASE("a new tensor is real, has no uid and is aligned to 16 bytes", "[tensors]") {
    Tensor_attributes tensor;
    CHECK_FALSE(tensor.get_is_virtual());
    CHECK_FALSE(tensor.has_uid());
    CHECK(tensor.get_alignment() == 16);
    CHECK(tensor.set_uid(0).has_uid());
    CHECK_FALSE(tensor.clear_uid().has_uid());
}

TEST_CASE("a scalar keeps its type and its bits", "[tensors]") {
    check_scalar(int64_t{INT64_MAX - 1}, Type::INT64);
    check_scalar(int32_t{-7}, Type::INT32);
    check_scalar(0.1F, Type::FLOAT);
    check_scalar(0.1, Type::DOUBLE);
    check_scalar(__float2half(0.1F), Type::HALF);
    check_scalar(__float2bfloat16(0.1F), Type::BFLOAT16);
    Tensor_attributes const constant(2.0F, ScalarType::COMPILE_TIME_CONST);
    CHECK(constant.get_has_compile_time_constant());
    CHECK_FALSE(constant.get_pass_by_value());
}

TEST_CASE("tensor_like copies all but the uid and the name", "[tensors]") {
    Axpy a;
    Tensor const copy = a.graph.tensor_like(a.x, "copy");
    CHECK(copy->get_dim() == a.x->get_dim());
    CHECK(copy->get_stride() == a.x->get_stride());
    CHECK(copy->get_name() == "copy");
    CHECK_FALSE(copy->has_uid());
    CHECK_FALSE(a.graph.tensor_like(nullptr));
}

TEST_CASE("validate infers types, dims and strides, and follows later changes", "[tensors]") {
    Graph graph = new_graph();
    Tensor const bias = input(graph, "bias", {64});
    Tensor const a = input(graph, "a", {2, 32, 48});
    Tensor const c = graph.matmul(a, input(graph, "b", {1, 48, 64}), {});
    Tensor const y = output(graph.pointwise(c, bias, op(Mode::ADD)));
    REQUIRE_OK(graph.validate());
    CHECK(c->get_data_type() == Type::FLOAT);
    CHECK(y->get_data_type() == Type::HALF);
    CHECK(y->get_dim() == Dims{2, 32, 64});
    CHECK(y->get_stride() == Dims{2048, 64, 1});

    a->set_dim({2, 16, 48});
    REQUIRE_OK(plan(graph));
    CHECK(y->get_dim() == Dims{2, 16, 64});
    CHECK(bias->get_dim() == Dims{64});
}

TEST_CASE("building changes no dim or stride of the user's", "[tensors]") {
    Dims const bshd = {32768, 64, 256, 1};
    Attention a;
    a.k->set_stride(bshd);
    a.v->set_stride(bshd);
    SECTION("forward") { a.forward(SDPA_attributes().set_implementation(Implementation::COMPOSITE)); }
    SECTION("backward") { a.backward(); }
    REQUIRE_OK(plan(a.graph));
    for (Tensor const& tensor : {a.k, a.v}) {
        CHECK(tensor->get_dim() == a.dims);
        CHECK(tensor->get_stride() == bshd);
    }
}

TEST_CASE("assigned uids avoid the user's, and names need not be unique", "[tensors]") {
    Graph graph = new_graph();
    Tensor const a = input(graph, "same", {2, 32, 48});
    Tensor const b = input(graph, "same", {2, 48, 64});
    Tensor const c = output(graph.matmul(a, b, {}));
    b->set_uid(1);
    c->set_uid(0);
    REQUIRE_OK(plan(graph));
    REQUIRE(a->has_uid());
    CHECK(graph.get_variant_pack_uids_sorted() == Dims{0, 1, a->get_uid()});

    Tensor_attributes found;
    REQUIRE_OK(graph.query_tensor_attributes_of_uid(0, found));
    CHECK(found.get_dim() == Dims{2, 32, 64});
    CHECK_ERROR(graph.query_tensor_attributes_of_uid(4242, found), INVALID_VALUE, "4242");
}

TEST_CASE("an input may overlap itself, and may come from another graph", "[tensors]") {
    Graph other = new_graph();
    Graph graph = new_graph();
    Tensor const a = input(other, "a", {2, 32, 48});
    a->set_stride({0, 48, 1});
    output(graph.matmul(a, input(graph, "b", {2, 48, 64}), {}));
    REQUIRE_OK(plan(graph));
}
