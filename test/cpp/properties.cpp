// What holds for random graphs. The seeds are fixed, and a failure names its own.
#include "random_graphs.h"

using namespace support;

namespace {

/// All that cuDNN is told of a graph's operations, and the values of its scalars; empty if cuDNN refuses one of them.
/// No engine is looked for: that is slow, and most random graphs have none.
std::string told_to_cudnn(Graph& graph) {
    using namespace fe::detail;
    REQUIRE_OK(graph.validate());
    Structure const& structure = graph._state.structure;
    Uids uids;
    REQUIRE_OK(structure.assign_uids(uids));
    Expansion expansion(graph.context._settings, structure.nodes);
    Nodes primitives;
    expansion.flatten(structure.nodes, primitives);
    Lowering lowering(uids, expansion);
    Descriptor const operations = lowering.graph(primitives);
    if (!operations.ok()) return {};
    std::string text;
    operations.transcribe(text);
    for (auto const& tensor : lowering.tensors()) append(text, {" ", data(tensor).value.bytes()});
    return text;
}

Graph reloaded(Graph const& graph) {
    Graph copy;
    copy.set_device_properties(graph.context._settings.device);
    REQUIRE_OK(copy.deserialize(json::parse(graph.print())));
    return copy;
}

}  // namespace

TEST_CASE("a random valid graph and its JSON are the same graph", "[properties]") {
    std::set<std::string> operations;
    size_t lowered = 0;
    constexpr uint64_t COUNT = 5 * RandomGraph::OPERATIONS;
    for (uint64_t seed = 0; seed < COUNT; ++seed) {
        CAPTURE(seed);
        RandomGraph made(seed);
        Graph& graph = made.graph;
        for (auto const& node : graph._state.structure.nodes) operations.insert(node->operation);
        size_t const key = graph.key();
        Graph copy = reloaded(graph);
        CHECK(copy.print() == graph.print());
        CHECK(copy.key() == key);
        if (!has(made.since)) {
            CHECK_ERROR(whole(copy).build_operation_graph(), GRAPH_NOT_SUPPORTED, "cuDNN 9.");
            continue;
        }
        std::string const told = told_to_cudnn(graph);
        lowered += !told.empty();
        CHECK((told_to_cudnn(copy) == told));
        CHECK(copy.print() == graph.print());
        CHECK(graph.key() == key);

        Graph late_copy = reloaded(graph);
        CHECK((told_to_cudnn(late_copy) == told));
        CHECK(late_copy.key() == key);
    }
    CHECK(operations.size() == RandomGraph::OPERATIONS);
    CHECK(lowered > COUNT / 4);
}

TEST_CASE("a random graph with one fault is refused, and the error names the culprit", "[properties]") {
    for (uint64_t seed = 0; seed < 12 * RandomGraph::OPERATIONS; ++seed) {
        CAPTURE(seed);
        auto const site = seed / RandomGraph::OPERATIONS % 2 ? RandomGraph::IN_TENSOR : RandomGraph::IN_OPERATION;
        // Only an rng with a fixed seed has no tensor to spoil.
        size_t const sites = RandomGraph(seed).sites[site];
        RandomGraph made(seed, sites ? site : RandomGraph::IN_OPERATION, sites ? fuzz::Random(~seed).below(sites) : 0);
        REQUIRE(!made.culprit.empty());
        fe::error_t const result = made.graph.validate();
        REQUIRE(result.is_bad());
        check_words(result.err_msg, made.culprit);
    }
}
