// Mistakes in a graph: each gets its code, and a message that names the culprit.
#include "support.h"

using namespace support;

TEST_CASE("a faulty tensor is named, and accepted once it is corrected", "[errors]") {
    Graph graph = new_graph();
    Tensor const bias = input(graph, "bias", {1, 1, 64});
    Tensor const y = output(graph.pointwise(product(graph), bias, op(Mode::ADD, "add")));
    y->set_name("result");

    SECTION("no strides") {
        bias->set_stride({});
        CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "'bias'", "set_stride");
    }
    SECTION("no dims") {
        bias->set_dim({});
        CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "'bias'", "set_dim");
    }
    SECTION("unequal ranks") {
        bias->set_stride({64, 1});
        CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "'bias'", "3 dims", "2 strides");
    }
    SECTION("a negative dim") {
        bias->set_dim({8, -3, 16});
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'bias'", "[8,-3,16]");
    }
    SECTION("too many elements") {
        bias->set_dim({int64_t{1} << 40, int64_t{1} << 40, 64});
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'bias'", "overflows");
    }
    SECTION("strides that reach too far") {
        bias->set_stride({64, 64, INT64_MAX / 2});
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'bias'", "overflows");
    }
    SECTION("virtual and by value") {
        bias->set_is_virtual(true).set_is_pass_by_value(true);
        CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "'bias'", "virtual", "by value");
    }
    SECTION("one uid twice") {
        bias->set_uid(7);
        y->set_uid(7);
        CHECK_ERROR(plan(graph), INVALID_VALUE, "7", "'bias'", "'result'");
    }
    SECTION("an output that overlaps itself") {
        y->set_stride({2048, 1, 1});
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'result'", "overlap");
    }
    SECTION("no output") {
        y->set_output(false);
        CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "no tensor is an output", "set_output");
    }

    bias->set_dim({1, 1, 64}).set_stride({64, 64, 1}).set_is_virtual(false).set_is_pass_by_value(false).clear_uid();
    y->set_output(true).set_stride({2048, 64, 1});
    REQUIRE_OK(plan(graph));
}

TEST_CASE("a missing type or device names its setter", "[errors]") {
    Graph untyped;
    output(product(untyped));
    CHECK_ERROR(untyped.validate(), ATTRIBUTE_NOT_SET, "'a'", "set_io_data_type");
    Graph graph = typed_graph();
    output(product(graph));
    CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "handle", "set_device_properties");
    graph.set_device_properties(std::make_shared<fe::DeviceProperties>());
    CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "device properties are empty");
    CHECK_ERROR(fe::DeviceProperties().deserialize({'{', '}'}), INVALID_VALUE, "no device profile");
}

TEST_CASE("every operation survives null operands and names the node and the port", "[errors]") {
    Graph graph = new_graph();
    Tensor const x = input(graph, "x", {2, 4, 64, 64});
    auto const named = [](auto attributes) { return attributes.set_name("culprit"); };
    std::string port;
    SECTION("matmul") { port = "B", graph.matmul(x, nullptr, named(Matmul_attributes())); }
    SECTION("pointwise") { port = "IN_1", graph.pointwise(x, nullptr, named(op(Mode::ADD))); }
    SECTION("reduction") { port = "X", graph.reduction(nullptr, named(Reduction_attributes())); }
    SECTION("reshape") { port = "X", graph.reshape(nullptr, named(Reshape_attributes())); }
    SECTION("transpose") { port = "X", graph.transpose(nullptr, named(Transpose_attributes())); }
    SECTION("dequantize") {
        port = "scale", graph.block_scale_dequantize(x, nullptr, named(Block_scale_dequantize_attributes()));
    }
    SECTION("mask") {
        port = "B", graph.diagonal_band_mask(x, {}, {}, {}, {}, {}, named(DiagonalBandMask_attributes()));
    }
    SECTION("sdpa") { port = "K", graph.sdpa(x, nullptr, x, named(SDPA_attributes())); }
    SECTION("backward") { port = "Stats", graph.sdpa_backward(x, x, x, x, x, {}, named(SDPA_backward_attributes())); }
    CHECK_ERROR(graph.validate(), ATTRIBUTE_NOT_SET, "'culprit'", port + " is null");
    check_words(graph.print(), {"culprit"});
}

TEST_CASE("operands and attributes that do not fit name the node", "[errors]") {
    Graph graph = new_graph();
    Tensor const x = input(graph, "x", {2, 10, 8});
    SECTION("a virtual tensor of another graph") {
        Graph other = new_graph();
        output(graph.pointwise(product(other), op(Mode::EXP, "node")));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "'mm::C'", "produces");
    }
    SECTION("broadcast") {
        output(graph.pointwise(x, input(graph, "y", {2, 5, 8}), op(Mode::MUL, "node")));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "axis 1", "10 and 5");
    }
    SECTION("inner dims") {
        output(graph.matmul(x, input(graph, "y", {2, 48, 8}), Matmul_attributes().set_name("node")));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "8 and 48");
    }
    SECTION("no mode") {
        output(graph.pointwise(x, op(Mode::NOT_SET, "node")));
        CHECK_ERROR(plan(graph), ATTRIBUTE_NOT_SET, "'node'", "set_mode");
    }
    SECTION("index axis") {
        output(graph.pointwise(x, op(Mode::GEN_INDEX, "node").set_axis(9)));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "axis 9");
    }
    SECTION("reduced size") {
        output(graph.reduction(x, Reduction_attributes().set_name("node").set_mode(fe::ReductionMode_t::ADD)))
            ->set_dim({2, 3, 8});
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "axis 1", "10 to 3");
    }
    SECTION("reshaped size") {
        output(graph.reshape(x, Reshape_attributes().set_name("node").set_dim({2, 81, 1})));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "160", "162");
    }
    SECTION("permutation") {
        output(graph.transpose(x, Transpose_attributes().set_name("node").set_permutation({0, 99, 1})));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "[0,99,1]");
    }
    SECTION("block size") {
        graph.block_scale_dequantize(x, x, Block_scale_dequantize_attributes().set_name("node").set_block_size(0));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "block size [0]");
    }
    SECTION("probability") {
        Rng_attributes options;
        options.set_name("node").set_distribution(fe::RngDistribution_t::BERNOULLI).set_bernoulli_probability(1.5);
        output(graph.rng(nullptr, nullptr, options.set_seed(1).set_dim({2, 2})));
        CHECK_ERROR(plan(graph), INVALID_VALUE, "'node'", "1.5", "0 to 1");
    }
}

TEST_CASE("mistakes in attention name the tensor or the setter", "[errors]") {
    Attention a;
    SECTION("FLOAT operands") {
        Attention wide({1, 4, 256, 32}, new_graph(), Type::FLOAT);
        CHECK_ERROR(plan(wide.forward()), GRAPH_NOT_SUPPORTED, "'query'", "FLOAT", "HALF or BFLOAT16");
    }
    SECTION("HALF Stats") {
        a.forward(SDPA_attributes().set_generate_stats(true));
        a.stats->set_data_type(Type::HALF);
        CHECK_ERROR(plan(a.graph), INVALID_VALUE, "'attn'", "Stats", "HALF", "FLOAT");
    }
    SECTION("heads") {
        a.q = input(a.graph, "query", {2, 10, 128, 64});
        CHECK_ERROR(plan(a.forward()), GRAPH_NOT_SUPPORTED, "'attn'", "10 heads", "4 of K");
    }
    SECTION("a padding mask with no lengths") {
        CHECK_ERROR(plan(a.forward(SDPA_attributes().set_padding_mask(true))), ATTRIBUTE_NOT_SET, "'attn'",
                    "set_seq_len_q", "set_seq_len_kv");
    }
    SECTION("dropout") {
        Tensor const seed = input(a.graph, "seed", {1, 1, 1, 1}, Type::INT64);
        a.forward(SDPA_attributes().set_dropout(-0.5F, seed, a.graph.tensor_like(seed)));
        CHECK_ERROR(plan(a.graph), INVALID_VALUE, "dropout", "-0.5", "0 to below 1");
    }
    SECTION("a score_mod that returns nothing") {
        a.forward(SDPA_attributes().set_score_mod([](auto const&, auto const&) { return Tensor(); }));
        CHECK_ERROR(plan(a.graph), INVALID_VALUE, "'attn'", "score_mod returned no tensor");
    }
    SECTION("more tokens than cuDNN can index") {
        CHECK_ERROR(plan(Attention({1, 1, int64_t{1} << 32, 64}).forward()), INVALID_VALUE, "'query'", "overflow");
    }
}

TEST_CASE("error codes keep their numbers and print their names", "[errors]") {
    CHECK(static_cast<int>(Code::GRAPH_NOT_SUPPORTED) == 5);
    CHECK(static_cast<int>(Code::NVRTC_COMPILATION_FAILED) == 15);
    std::ostringstream text;
    text << fe::error_t{Code::HANDLE_ERROR, "why"};
    CHECK(text.str() == "HANDLE_ERROR: why");
    CHECK(fe::error_t{} == Code::OK);
}
