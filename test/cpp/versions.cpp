// Version gates. This file is built with old and new headers, linked and loaded, and each binary runs on any cuDNN.
#include "support.h"

#ifdef NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

void* cudnn_frontend::cudnn_dlhandle = nullptr;
#endif

using namespace support;

namespace {

#ifdef NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
bool cudnn_was_linked = false;

struct Loader : Catch::EventListenerBase {
    using EventListenerBase::EventListenerBase;

    void testRunStarting(Catch::TestRunInfo const&) override {
        cudnn_was_linked = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_NOLOAD) != nullptr;
        fe::cudnn_dlhandle = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_LOCAL);
        if (!fe::cudnn_dlhandle) throw std::runtime_error(dlerror());
    }
};
CATCH_REGISTER_LISTENER(Loader)
#endif

/// Good from version `since`; before it, a refusal that names the feature and all three versions.
void check_gate(fe::error_t const& result, size_t since, std::string const& feature) {
    if (has(since)) return require_ok(result);
    check_error(result, Code::GRAPH_NOT_SUPPORTED, {feature, dotted(since), dotted(CUDNN_VERSION), dotted(running())});
}

Graph reshaped_product(fe::ReshapeMode_t mode) {
    Graph graph = new_graph();
    Reshape_attributes view;
    view.set_name("view").set_dim({2, 32, 48}).set_stride({1536, 48, 1}).set_reshape_mode(mode);
    Tensor const a = graph.reshape(input(graph, "flat", {2, 1, 1536}), view);
    a->set_data_type(Type::HALF);
    output(graph.matmul(a, input(graph, "b", {2, 48, 64}), {}));
    return graph;
}

}  // namespace

#ifdef NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
TEST_CASE("a loaded build has no link-time reference to cuDNN", "[versions]") { CHECK_FALSE(cudnn_was_linked); }
#endif

TEST_CASE("the headers and the library are the intended ones", "[versions]") {
    CHECK(fe::detail::get_compiled_version() == CUDNN_VERSION);
    CHECK(fe::detail::get_backend_version_string() == dotted(running()));
    CHECK(fe::detail::convert_version_to_str(8907) == "8.9.7");
    char const* wanted = std::getenv("CUDNN_FRONTEND_TEST_VERSION");
    if (wanted && *wanted) CHECK(std::to_string(running()) == wanted);
#ifdef CUDNN_FRONTEND_TEST_HEADER_MINOR
    CHECK(CUDNN_MINOR == CUDNN_FRONTEND_TEST_HEADER_MINOR);
#endif
}

TEST_CASE("a view-only reshape is lowered on every version", "[versions]") {
    Graph graph = reshaped_product(fe::ReshapeMode_t::VIEW_ONLY);
    REQUIRE_OK(graph.build_operation_graph());
}

TEST_CASE("sdpa_backward, which holds a reshape, builds on every version", "[versions]") {
    REQUIRE_OK(build(Attention().backward(SDPA_backward_attributes().set_causal_mask(true))));
}

TEST_CASE("a logical reshape needs 9.22 and is never downgraded", "[versions]") {
    Graph graph = reshaped_product(fe::ReshapeMode_t::LOGICAL);
    check_gate(whole(graph).build_operation_graph(), 92200, "LOGICAL");
}

TEST_CASE("what a version lacks is split on it", "[versions]") {
    Graph graph = reshaped_product(fe::ReshapeMode_t::LOGICAL);
    REQUIRE_OK(build(graph));
}

TEST_CASE("transpose needs 9.22", "[versions]") {
    Graph graph = new_graph();
    output(graph.transpose(input(graph, "x", {2, 32, 64}),
                           Transpose_attributes().set_name("swap").set_permutation({0, 2, 1})));
    check_gate(whole(graph).build_operation_graph(), 92200, "swap");
}

TEST_CASE("a compile-time constant needs 9.22", "[versions]") {
    Graph graph = new_graph();
    output(graph.pointwise(product(graph), graph.tensor(2.0F, ScalarType::COMPILE_TIME_CONST), op(Mode::MUL)));
    check_gate(plan(whole(graph)), 92200, "compile-time constant");
}

TEST_CASE("a data type needs the version that introduced it", "[versions]") {
    Graph graph = new_graph();
    Tensor const x = input(graph, "x", {2, 32, 64});
    output(graph.pointwise(x, x, op(Mode::CMP_GT)), Type::BYTE_BOOLEAN);
    check_gate(whole(graph).build_operation_graph(), 92500, "BYTE_BOOLEAN");
}

TEST_CASE("shape overrides need 9.21", "[versions]") {
    Graph graph = matmul_graph().set_override_shape_enabled(true);
    check_gate(graph.build_operation_graph(), 92100, "overriding shapes");
}

TEST_CASE("unified causal attention needs 9.21, and AUTO works everywhere", "[versions]") {
    auto causal = SDPA_attributes().set_causal_mask(true);
    REQUIRE_OK(plan(Attention().forward(causal)));
    check_gate(plan(Attention().forward(causal.set_implementation(Implementation::UNIFIED))), 92100, "UNIFIED");
}

TEST_CASE("cumulative lengths need 9.24", "[versions]") {
    Attention a;
    fe::error_t result;
    try {
        a.forward(a.cumulative_lengths());
        REQUIRE(has(92400));
        result = plan(a.graph);
    } catch (fe::cudnnGraphNotSupportedException const& refusal) {
        result = {Code::GRAPH_NOT_SUPPORTED, refusal.what()};
    }
    check_gate(result, 92400, "cu_seq_len");
}

TEST_CASE("Stats in base 2 needs 9.27", "[versions]") {
    auto const options = SDPA_attributes().set_generate_stats(true).set_stats_use_log2(true);
    check_gate(plan(Attention().forward(options)), 92700, "base 2");
}
