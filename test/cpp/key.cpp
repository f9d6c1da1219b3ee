// Graph::key.
#include "support.h"

using namespace support;

TEST_CASE("the key is the same at every step, and asking for it changes nothing", "[key]") {
    Attention a;
    a.forward(SDPA_attributes().set_attn_scale(0.5F).set_score_mod(scaling_by(2)));
    size_t const key = a.graph.key();
    CHECK(a.o->get_dim().empty());
    REQUIRE_OK(a.graph.validate());
    CHECK(a.graph.key() == key);
    REQUIRE_OK(plan(a.graph));
    CHECK(a.graph.key() == key);

    Graph graph = Axpy().graph;
    REQUIRE_OK(build(graph));
    CHECK(graph.key() == Axpy().graph.key());
}

TEST_CASE("all that reaches the kernel changes the key", "[key]") {
    std::set<size_t> keys;
    auto const is_new = [&](Graph const& graph) { return keys.insert(graph.key()).second; };
    CHECK(is_new(Attention().forward()));
    CHECK_FALSE(is_new(Attention().forward()));
    CHECK(is_new(Attention().backward()));
    CHECK(is_new(Attention().forward(SDPA_attributes().set_attn_scale(0.5F))));
    CHECK(is_new(Attention().forward(SDPA_attributes().set_attn_scale(std::nextafter(0.5F, 1.0F)))));
    CHECK(is_new(Attention().forward(SDPA_attributes().set_causal_mask(true))));
    CHECK(is_new(Attention().forward(SDPA_attributes().set_score_mod(scaling_by(2)))));
    CHECK_FALSE(is_new(Attention().forward(SDPA_attributes().set_score_mod(scaling_by(2)))));
    CHECK(is_new(Attention().forward(SDPA_attributes().set_score_mod(scaling_by(3)))));
    CHECK(is_new(Attention({2, 4, 256, 64}).forward()));
    CHECK(is_new(Attention({2, 4, 128, 64}, new_graph(), Type::BFLOAT16).forward()));
    CHECK(is_new(Axpy(new_graph(), 3).graph));
    CHECK(is_new(Axpy(new_graph(), 4).graph));

    Attention a;
    a.forward();
    a.k->set_stride({32768, 64, 256, 1});
    CHECK(is_new(a.graph));
    a.k->set_alignment(32);
    CHECK(is_new(a.graph));
    a.k->set_uid(5);
    CHECK(is_new(a.graph));
}

TEST_CASE("names and assigned uids do not count", "[key]") {
    Attention a;
    a.forward().set_name("other");
    a.q->set_name("renamed");
    REQUIRE_OK(plan(a.graph));
    REQUIRE(a.q->has_uid());
    CHECK(a.graph.key() == Attention().forward().key());
}

TEST_CASE("under dynamic shapes, dims and strides do not count", "[key]") {
    auto const key = [](int64_t rows) {
        Graph graph = new_graph().set_dynamic_shape_enabled(true);
        output(product(graph, rows));
        return graph.key();
    };
    CHECK(key(32) == key(64));
    CHECK(key(32) != matmul_graph().key());
}
