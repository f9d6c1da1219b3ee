// The C++ forms of the convolutions, norms, views and the rest. Their values are checked from Python.
#include "operation_graphs.h"
#include "support.h"

using namespace support;

TEST_CASE("each operation builds, and its JSON gives the same graph", "[operations]") {
    auto const graphs = operation_graphs(new_graph());
    REQUIRE(graphs.size() > 20);
    for (auto [name, since, graph] : graphs) {
        INFO(name);
        Graph loaded = new_graph();
        REQUIRE_OK(loaded.deserialize(json(graph)));
        CHECK(loaded.print() == graph.print());
        CHECK(loaded.key() == graph.key());
        if (!has(since)) {
            CHECK_ERROR(plan(whole(graph)), GRAPH_NOT_SUPPORTED, "needs cuDNN 9.");
        } else if (name == "moe_grouped_matmul_bwd") {
            REQUIRE_OK(graph.build_operation_graph());  // Its one engine needs a GPU.
        } else {
            REQUIRE_OK(plan(graph));
        }
    }
}

TEST_CASE("their JSON of format version 1 still opens", "[operations]") {
    json const saved = json::parse(read_file("test/fixtures/operations_v1.json"));
    for (auto const& each : operation_graphs(new_graph())) {
        INFO(each.name);
        Graph loaded = new_graph();
        REQUIRE_OK(loaded.deserialize(saved.at(each.name)));
        CHECK(loaded.key() == each.graph.key());
    }
}

TEST_CASE("required attributes are asked for by their setters", "[operations]") {
    Graph graph = new_graph();
    Tensor const x = input(graph, "x", {2, 8, 4, 4});
    Tensor const scale = input(graph, "scale", {1, 8, 4, 4});
    std::string word;
    SECTION("epsilon") {
        graph.layernorm(x, scale, scale, Layernorm_attributes().set_forward_phase(fe::NormFwdPhase_t::TRAINING));
        word = "EPSILON";
    }
    SECTION("dbias") { graph.rmsnorm_backward(x, x, scale, x, {}), word = "has_dbias"; }
    SECTION("padding") { graph.conv_fprop(x, scale, {}), word = "set_pre_padding"; }
    SECTION("mode") { graph.resample(x, {}), word = "set_resampling_mode"; }
    SECTION("slices") { graph.slice(x, {}), word = "set_slices"; }
    SECTION("axis") { graph.concatenate({x, x}, {}), word = "set_axis"; }
    SECTION("a null part") {
        graph.concatenate({x, nullptr}, Concatenate_attributes().set_axis(1)), word = "X is null";
    }
    SECTION("block size") { graph.block_scale_quantize(x, {}), word = "set_block_size"; }
    CHECK_ERROR(graph.validate(), ATTRIBUTE_NOT_SET, word);
}

TEST_CASE("a slice stays inside its source, and is given by the source's pointer", "[operations]") {
    Graph graph = new_graph();
    Tensor const x = input(graph, "x", {2, 16, 64});
    x->set_uid(5);
    auto const rows = [&](int64_t from, int64_t to) {
        auto const options = Slice_attributes().set_name("cut").set_slices({{0, 2}, {from, to}, {0, 64}});
        output(graph.pointwise(graph.slice(x, options), op(Mode::RELU_FWD)))->set_uid(6);
    };
    SECTION("outside") {
        rows(10, 20);
        CHECK_ERROR(graph.validate(), INVALID_VALUE, "'cut'", "axis 1", "[10,20)", "16");
    }
    SECTION("inside") {
        rows(4, 12);
        REQUIRE_OK(build(graph));
        CHECK(graph.get_variant_pack_uids_sorted() == Dims{5, 6});
    }
}

TEST_CASE("one attributes object with a float epsilon serves two graphs", "[operations]") {
    auto const options = Rmsnorm_attributes().set_forward_phase(fe::NormFwdPhase_t::INFERENCE).set_epsilon(1e-5F);
    for (int64_t uid : {1, 4}) {
        Graph graph = new_graph();
        Tensor const x = input(graph, "x", {8, 64, 1, 1});
        auto const [y, inverse] = graph.rmsnorm(x, input(graph, "scale", {1, 64, 1, 1}), options);
        x->set_uid(uid);
        output(y);
        CHECK(!inverse);
        REQUIRE_OK(plan(graph));
        CHECK(graph.get_variant_pack_uids_sorted().size() == 3);
    }
}

TEST_CASE("a transposed quantization makes its axis the fastest", "[operations]") {
    Graph graph = new_graph();
    auto const options = Block_scale_quantize_attributes().set_block_size(32).set_axis(1).set_transpose(true);
    auto const [y, scale] = graph.block_scale_quantize(input(graph, "x", {2, 64, 128}), options);
    REQUIRE_OK(graph.validate());
    CHECK(y->get_stride() == Dims{64, 1, 128});
    CHECK(scale->get_dim() == Dims{2, 2, 128});
    CHECK(scale->get_stride() == Dims{2, 1, 4});
}

TEST_CASE("a kernel cache needs dynamic shapes, and is tied to its first graph", "[operations]") {
    auto const cache = std::make_shared<fe::KernelCache>();
    Graph graph = matmul_graph().set_kernel_cache(cache);
    CHECK_ERROR(graph.validate(), GRAPH_NOT_SUPPORTED, "set_dynamic_shape_enabled");
    CHECK(!cache->is_finalized());
    REQUIRE_OK(graph.set_dynamic_shape_enabled(true).build_operation_graph());
    CHECK(cache->is_finalized());
    REQUIRE_OK(cache->status());
}
