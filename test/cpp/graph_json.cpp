// A graph's structure to and from JSON.
#include "node_graphs.h"

using namespace support;

TEST_CASE("every kind of node survives a JSON round trip", "[json]") {
    for (auto& [tag, graph] : graph_of_each_node()) {
        INFO(tag);
        for (bool const validated : {false, true}) {
            if (validated && (tag != "TRANSPOSE" || has(92200))) REQUIRE_OK(graph.build_operation_graph());
            json const saved = graph;
            check_words(saved.dump(), {"\"tag\":\"" + tag + "\""});
            Graph loaded;
            loaded.set_device_properties(profile(tag == "BLOCK_SCALE_DEQUANTIZE" ? "sm100-derived" : "h100"));
            REQUIRE_OK(loaded.deserialize(saved));
            CHECK(json(loaded).dump() == saved.dump());
            CHECK(loaded.key() == graph.key());
        }
    }
}

TEST_CASE("a score_mod read from JSON needs no callback and gets the same plan", "[json]") {
    Graph graph = band_mask_graph();
    Graph loaded = new_graph();
    REQUIRE_OK(loaded.deserialize(json::parse(graph.print())));
    REQUIRE_OK(plan(graph));
    REQUIRE_OK(plan(loaded));
    CHECK(plan_name(loaded, 0) == plan_name(graph, 0));
    CHECK(loaded.get_variant_pack_uids_sorted() == graph.get_variant_pack_uids_sorted());
}

TEST_CASE("JSON keeps tensors of one name apart, and holds any name", "[json]") {
    Axpy a;
    std::string const name = "\"quoted\"\\\n\xC3\xA9";
    a.x->set_name(name);
    a.z->set_name(name);
    Graph loaded;
    REQUIRE_OK(loaded.deserialize(json(a.graph)));
    for (int64_t uid : {10, 30}) {
        Tensor_attributes found;
        REQUIRE_OK(loaded.query_tensor_attributes_of_uid(uid, found));
        CHECK(found.get_name() == name);
    }
}

TEST_CASE("JSON reads the same with a byte-order mark, CRLF, escaped names and keys in another order", "[json]") {
    Axpy a;
    a.x->set_name("<b>\xE5\xB1\x82\xF0\x9F\x99\x82</b>");
    std::string text = "\xEF\xBB\xBF";
    for (char c : json(a.graph).dump(4, ' ', true)) text += c == '\n' ? "\r\n" : std::string(1, c);
    REQUIRE(text.find("context") < text.find("json_version"));
    Graph loaded;
    REQUIRE_OK(loaded.deserialize(json::parse(text)));
    CHECK(loaded.print() == a.graph.print());
}

TEST_CASE("a scalar keeps the rank of its first operation, so that validating again changes nothing", "[json]") {
    Graph graph = new_graph(), loaded = new_graph();
    Tensor const scale = graph.tensor(3.0F, ScalarType::RUNTIME_PARAM);
    Tensor const square = graph.pointwise(scale, scale, op(Mode::MUL));
    output(graph.pointwise(input(graph, "x", {2, 8, 16}), scale, op(Mode::MUL)));
    REQUIRE_OK(graph.validate());
    size_t const key = graph.key();
    REQUIRE_OK(loaded.deserialize(json(graph)));
    for (Graph* each : {&graph, &loaded}) {
        REQUIRE_OK(each->validate());
        CHECK(each->key() == key);
    }
    CHECK(square->get_dim() == scale->get_dim());
}

TEST_CASE("attention with virtual gradients is still valid after a round trip", "[json]") {
    Attention a;
    Graph loaded = new_graph();
    Tensor const stats = input(a.graph, "stats", {2, 4, 128, 1}, Type::FLOAT);
    a.graph.sdpa_backward(a.q, a.k, a.v, a.graph.tensor_like(a.q), a.graph.tensor_like(a.q), stats, {});
    REQUIRE_OK(a.graph.validate());
    REQUIRE_OK(loaded.deserialize(json(a.graph)));
    CHECK_ERROR(plan(loaded), ATTRIBUTE_NOT_SET, "no tensor is an output");
}

TEST_CASE("bad JSON says what is wrong and leaves the graph as it was", "[json]") {
    json bad = Axpy().graph;
    Words words;
    SECTION("no object") { bad = {1, 2, 3}, words = {"expected an object", "[1,"}; }
    SECTION("no nodes") { bad.erase("nodes"), words = {"\"nodes\" is missing"}; }
    SECTION("a later version") { bad["json_version"] = 99, words = {"json_version is 99", "version 1"}; }
    SECTION("an unknown tag") { bad["nodes"][1]["tag"] = "WARP", words = {"node 1", "WARP"}; }
    SECTION("an unknown key") { bad["nodes"][0]["speed"] = 1, words = {"node 0", "speed"}; }
    SECTION("an unknown mode") { bad["nodes"][0]["mode"] = "FROB", words = {"FROB", "PointwiseMode_t"}; }
    SECTION("a wrong type") { bad["tensors"][0]["dim"] = "wide", words = {"'x'", "\"dim\"", "wide"}; }
    SECTION("a dangling tensor") { bad["nodes"][0]["inputs"]["IN_0"] = 777, words = {"IN_0", "777"}; }
    SECTION("a cycle of offsets") { bad["tensors"][0]["ragged_offset"] = 0, words = {"'x'", "ragged"}; }
    SECTION("a value with no type") { bad["tensors"][1].erase("value_type"), words = {"tensor 1", "value_type"}; }
    SECTION("a number too wide") { bad["context"]["sm_count"] = 1LL << 32, words = {"sm_count", "4294967296"}; }
    SECTION("a binary value") { bad["tensors"][0]["dim"] = json::binary({1, 2}), words = {"binary"}; }
    SECTION("a failed parse") { bad = json::parse("{", nullptr, false), words = {"could not be parsed"}; }
    SECTION("deep nesting") {
        bad = json::parse(std::string(100000, '[') + std::string(100000, ']'));
        words = {"nested deeper"};
    }
    Graph graph = matmul_graph();
    check_error(graph.deserialize(bad), Code::UNSUPPORTED_GRAPH_FORMAT, words);
    CHECK(graph.print() == matmul_graph().print());
    REQUIRE_OK(plan(graph));
}

TEST_CASE("graph JSON of format version 1 still opens", "[json]") {
    json const saved = json::parse(read_file("test/fixtures/graphs_v1.json"));
    auto const graphs = graph_of_each_node();
    REQUIRE(saved.size() == 12);
    for (auto const& entry : saved.items()) {
        INFO(entry.key());
        CHECK(entry.value().at("json_version").get<int>() == 1);
        Graph loaded = new_graph(entry.key() == "BLOCK_SCALE_DEQUANTIZE" ? "sm100-derived" : "h100");
        REQUIRE_OK(loaded.deserialize(entry.value()));
        CHECK(loaded.key() == graphs.at(entry.key()).key());
    }
}
