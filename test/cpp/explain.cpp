// Graph::explain. The Python tests have the many causes.
#include "support.h"

using namespace support;

TEST_CASE("explain names the cause, and its suggestion builds", "[explain]") {
    Attention a({2, 4, 128, 36});
    REQUIRE_OK(a.graph.waive_cures({"head-dim"}));
    Graph const& graph = a.forward();
    std::string const before = graph.print();
    fe::graph::Explanation const found = graph.explain(nullptr, 1);
    CHECK((!found && found.step == "create_execution_plans" && graph.print() == before));
    REQUIRE(found.suggestions.size() == 1);
    std::ostringstream text;
    text << found;
    check_words(text.str(), {"has no plan", "multiple of 8", "head dim", "from 36 to 40"});

    Graph changed = new_graph();
    REQUIRE_OK(changed.deserialize(json::parse(found.suggestions[0].json)));
    REQUIRE_OK(plan(changed));
    CHECK(changed.explain().plan == found.suggestions[0].plan);
}

TEST_CASE("explain tries a callback that validation never reached, and leaves its tensors alone", "[explain]") {
    Attention a({1, 4, 128, 64}, new_graph(), Type::FLOAT);
    Tensor const factor = input(a.graph, "factor", {1, 1, 1, 1}, Type::FLOAT);
    auto const scale = [&](auto const& inner, auto const& x) { return inner->pointwise(x, factor, op(Mode::MUL)); };
    auto const found = a.forward(SDPA_attributes().set_score_mod(scale)).explain(nullptr, 1);
    REQUIRE(found.suggestions.size() == 1);
    check_words(found.suggestions[0].change, {"'query'", "BFLOAT16"});
    check_words(found.suggestions[0].json, {"score_mod", "factor"});
    CHECK((!factor->has_uid() && a.q->get_data_type() == Type::NOT_SET));
}

TEST_CASE("cuDNN's report is cut to each cause once, the most telling first", "[explain]") {
    std::string const tail = "Warning: CUDNN_STATUS_NOT_SUPPORTED; Reason: check_types(node)\n\n";
    auto const refusal = [&](char const* engine, char const* cause) {
        return fe::detail::concat(
            {R"({"engineId":)", engine, ",}\nWarning: CUDNN_STATUS_NOT_SUPPORTED_", cause, "\n", tail});
    };
    fe::detail::Refusals refusals;
    refusals.add_report(refusal("9", "ARCH_MISMATCH; Reason: old") + refusal("4", "DATA_TYPE; Reason: wide") +
                        refusal("-1", "SHAPE; Reason: none") + refusal("4", "DATA_TYPE; Reason: wide") +
                        refusal("7", "DATA_TYPE; Reason: wide"));
    CHECK(refusals.text(1) ==
          "\neng4, eng7: CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE; Reason: wide (in check_types)\nand 1 more");
    refusals.add_report("words in another form: CUDA_ERROR_OUT_OF_MEMORY");
    check_words(refusals.text(), {"eng9", "CUDA_ERROR_OUT_OF_MEMORY"});
    CHECK(refusals.text().find("CUDA_VISIBLE_DEVICES") == std::string::npos);
    refusals.add("eng8", "no kernel image is available for execution on the device");
    check_words(refusals.text(), {"profile of another", "CUDA_VISIBLE_DEVICES="});
}

TEST_CASE("a DOUBLE scalar, which cuDNN would misread, is kept from it", "[explain]") {
    Graph graph = new_graph();
    output(graph.pointwise(product(graph), graph.tensor(0.5), op(Mode::MUL, "halve")));
    CHECK_ERROR(whole(graph).build_operation_graph(), GRAPH_NOT_SUPPORTED, "'halve'", "must be FLOAT");
}
