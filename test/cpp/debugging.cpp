// Dumps and pictures, as C++ reaches them. test/python/test_dump.py and test_pictures.py have the details.
#include <filesystem>

#include "support.h"
#include "temporary_folder.h"

using namespace support;

namespace {

/// Sets CUDNN_FRONTEND_DUMP_DIR while it lives.
struct DumpFolder : TemporaryFolder {
    DumpFolder() { ::setenv("CUDNN_FRONTEND_DUMP_DIR", path.c_str(), 1); }
    ~DumpFolder() { ::unsetenv("CUDNN_FRONTEND_DUMP_DIR"); }
};

Graph saved_by(std::string const& message) {
    std::string const lead = "The graph is saved as ";
    REQUIRE(message.find(lead) != std::string::npos);
    std::ifstream file(message.substr(message.find(lead) + lead.size()));
    Graph graph;
    REQUIRE_OK(graph.deserialize(json::parse(file)));
    return graph;
}

}  // namespace

TEST_CASE("A failing graph is saved, and fails again when it is read", "[debugging]") {
    DumpFolder const folder;
    Graph graph = new_graph();
    graph.set_name("\xff/\xc3");
    output(product(graph))->set_dim({2, 3, 4});
    fe::error_t const result = graph.build({fe::HeurMode_t::A});
    CHECK_ERROR(result, INVALID_VALUE, "matmul 'mm'", "must have dims");
    CHECK_ERROR(saved_by(result.err_msg).validate(), INVALID_VALUE, "matmul 'mm'", "must have dims");
}

TEST_CASE("Attention that is refused at once is saved with its score_mod", "[debugging]") {
    DumpFolder const folder;
    Attention attention({2, 4, 128, 64}, typed_graph().set_sm_version(75));
    std::string message;
    try {
        attention.forward(SDPA_attributes().set_score_mod(scaling_by(0.5F)));
    } catch (fe::cudnnGraphNotSupportedException const& refusal) {
        message = refusal.what();
    }
    Graph saved = saved_by(message);
    CHECK_ERROR(saved.validate(), GRAPH_NOT_SUPPORTED, "sdpa 'attn'", "SM75");
    check_words(saved.to_dot(), {"score_mod of 'attn'", "pointwise MUL"});
}

TEST_CASE("A picture infers, and leaves the graph as it was", "[debugging]") {
    Graph graph;
    graph.set_io_data_type(Type::HALF).set_compute_data_type(Type::FLOAT);
    Tensor const between = product(graph);
    output(graph.pointwise(between, op(Mode::RELU_FWD)))->set_name("a\"\\&\xff");
    graph.set_intermediate_data_type(Type::FLOAT);
    check_words(graph.to_dot(), {"digraph", "FLOAT [2,32,64]", R"(label="a\"\\&amp;\\xff")"});
    CHECK(between->get_dim().empty());

    graph.set_intermediate_data_type(Type::HALF);
    REQUIRE_OK(graph.validate());
    CHECK(between->get_data_type() == Type::HALF);
}
