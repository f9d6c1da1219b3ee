// Built plans to and from bytes.
#include "support.h"

using namespace support;

namespace {

struct Saved {
    explicit Saved(Graph described) : graph(std::move(described)) {
        REQUIRE_OK(build(graph));
        REQUIRE_OK(graph.serialize(bytes));
    }

    Graph graph;
    Bytes bytes;
};

Saved const& axpy() {
    static Saved const saved(Axpy().graph);
    return saved;
}

void check_same_plan(Graph const& loaded, Graph const& original) {
    std::vector<fe::BehaviorNote_t> notes, original_notes;
    REQUIRE_OK(loaded.get_behavior_notes(notes));
    REQUIRE_OK(original.get_behavior_notes(original_notes));
    CHECK(notes == original_notes);
    CHECK(loaded.get_execution_plan_count() == 1);
    CHECK(plan_name(loaded) == plan_name(original));
    CHECK(loaded.get_workspace_size() == original.get_workspace_size());
    CHECK(loaded.get_variant_pack_uids_sorted() == original.get_variant_pack_uids_sorted());
    CHECK(loaded.key() == original.key());
}

}  // namespace

TEST_CASE("a blob restores its plan, and a second blob replaces all of the first", "[blobs]") {
    Saved const attention(Attention().backward());
    REQUIRE(attention.graph.get_workspace_size() > 0);
    Graph loaded = new_graph();
    Tensor_attributes found;
    REQUIRE_OK(loaded.deserialize(axpy().bytes));
    check_same_plan(loaded, axpy().graph);
    REQUIRE_OK(loaded.query_tensor_attributes_of_uid(30, found));
    CHECK(found.get_name() == "x");

    REQUIRE_OK(loaded.deserialize(attention.bytes));
    check_same_plan(loaded, attention.graph);
    CHECK_ERROR(loaded.query_tensor_attributes_of_uid(30, found), INVALID_VALUE, "30");

    Bytes again;
    REQUIRE_OK(loaded.serialize(again));
    REQUIRE_OK(loaded.deserialize(again));
    check_same_plan(loaded, attention.graph);
}

TEST_CASE("a bad blob says what is wrong and leaves the graph as it was", "[blobs]") {
    Bytes bad = axpy().bytes;
    std::string word;
    SECTION("empty") { bad.clear(), word = "empty"; }
    SECTION("cut in the header") { bad.resize(20), word = "truncated"; }
    SECTION("cut in the body") { bad.resize(100), word = "truncated"; }
    SECTION("one byte short") { bad.pop_back(), word = "truncated"; }
    SECTION("one byte long") { bad.push_back(0), word = "after its end"; }
    SECTION("one bit flipped") { bad[bad.size() / 2] ^= 1, word = "corrupt"; }
    SECTION("a later version") { bad[8] = 99, word = "version 99"; }
    SECTION("foreign") { bad = json::to_ubjson({{"cudnn_backend_data", 1}}), word = "no plan blob of this library"; }

    Graph graph = axpy().graph;
    CHECK_ERROR(graph.deserialize(bad), UNSUPPORTED_GRAPH_FORMAT, word);
    CHECK(graph.print() == axpy().graph.print());
    CHECK(plan_name(graph) == plan_name(axpy().graph));
    CHECK_ERROR(Graph().deserialize(nullptr, bad), UNSUPPORTED_GRAPH_FORMAT, word);
}

TEST_CASE("a blob with a true checksum is refused if a field is missing or of the wrong kind", "[blobs]") {
    using fe::detail::Value;
    Value sound;
    REQUIRE_OK(fe::detail::BlobParser(axpy().bytes).parse(sound));
    auto const load = [](Value const& tree) { return new_graph().deserialize(fe::detail::pack_blob(tree)); };
    REQUIRE_OK(load(sound));
    for (size_t i = 0; i < sound.items.size(); ++i) {
        std::string const& key = sound.items[i].key;
        Value bad = sound;
        bad.items[i] = Value(0.5);
        bad.items[i].key = key;
        CHECK_ERROR(load(bad), UNSUPPORTED_GRAPH_FORMAT, "\"" + key + "\" must be");
        // Later releases added lists that an older blob lacks.
        if (fe::detail::listed(key.c_str(),
                               "batch_only_uids query_uids aligned_uids written_uids last_reads first_writes"))
            continue;
        bad.items.erase(bad.items.begin() + static_cast<ptrdiff_t>(i));
        CHECK_ERROR(load(bad), UNSUPPORTED_GRAPH_FORMAT, "\"" + key + "\" is missing");
    }
    for (auto& field : sound.items.back().items[0].items) {
        if (field.key == "uid") field.kind = Value::TEXT, field.text = "thirty";
    }
    CHECK_ERROR(load(sound), UNSUPPORTED_GRAPH_FORMAT, "'x'", "\"uid\" must be an integer", "thirty");
}

TEST_CASE("a sound blob needs a handle or a device", "[blobs]") {
    CHECK_ERROR(Graph().deserialize(axpy().bytes), ATTRIBUTE_NOT_SET, "handle", "set_device_properties");
}

TEST_CASE("a blob of format version 1 still opens", "[blobs]") {
    Graph graph = new_graph();
    fe::error_t const result = graph.deserialize(read_file("test/fixtures/matmul_plan_v1.bin"));
    if (running() != 91900) {
        CHECK_ERROR(result, UNSUPPORTED_GRAPH_FORMAT, "built with cuDNN 9.19.0", "this is cuDNN " + dotted(running()));
        return;
    }
    REQUIRE_OK(result);
    Dims const uids = graph.get_variant_pack_uids_sorted();
    REQUIRE(uids.size() == 3);
    Tensor_attributes found;
    REQUIRE_OK(graph.query_tensor_attributes_of_uid(uids[2], found));
    CHECK(found.get_dim() == Dims{2, 32, 64});
}
