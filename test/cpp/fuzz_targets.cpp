// The targets of tools/fuzz, without libFuzzer: their seeds, and a fixed run of edits to each.
#include "../fuzz/targets.h"
#include "support.h"

using namespace support;

namespace {

void replay(fuzz::Target const& target, Words const& seeds, int edits) {
    fuzz::Random random(1);
    size_t outcomes[2] = {};
    for (auto const& seed : seeds) {
        CHECK(target.read(seed));
        std::string input = seed;
        for (int i = 0; i < edits; ++i) {
            std::string const edited = target.edit(input, random);
            INFO(target.name << ", edit " << i << ": " << edited.substr(0, 4000));
            bool const accepted = target.read(edited);
            ++outcomes[accepted];
            if (accepted) input = edited;
        }
    }
    CHECK(outcomes[false] > 0);
    CHECK(outcomes[true] > 0);
}

std::string fixture_text(std::string const& name) {
    Bytes const bytes = read_file("test/fixtures/" + name);
    return {bytes.begin(), bytes.end()};
}

}  // namespace

TEST_CASE("the JSON reader keeps its promises on edited fixtures", "[fuzz]") {
    Words seeds;
    for (char const* file : {"graphs_v1.json", "operations_v1.json", "options_v1.json"}) {
        for (auto const& graph : json::parse(fixture_text(file))) seeds.push_back(graph.dump());
    }
    replay(fuzz::TARGETS[0], seeds, 1);
}

TEST_CASE("the blob reader keeps its promises on edited fixtures", "[fuzz]") {
    replay(fuzz::TARGETS[1], {fixture_text("matmul_plan_v1.bin"), fixture_text("launches_v2/paged_causal.bin")}, 100);
}

TEST_CASE("the cache reader keeps its promises on edited fixtures", "[fuzz]") {
    replay(fuzz::TARGETS[2],
           {fixture_text("cache_v1/cudnn-v1-12305f91aa38873b.entry"),
            fixture_text("cache_v1/cudnn-v1-fe15dce767194bf7.entry")},
           100);
}
