// The renumbering of kernels in cuDNN's JSON of a plan.
#include "support.h"

namespace {

std::string stored_plan(std::string const& operation) {
    support::Bytes const blob = support::read_file("test/fixtures/" + operation + "_plan_v1.bin");
    std::string const text(blob.begin(), blob.end());
    size_t const begin = text.find("{\"cudnnVersion\""), end = text.find("}}}", text.find("\"guid\"")) + 3;
    return text.substr(begin, end - begin);
}

nlohmann::json payload_of(std::string const& plan) { return nlohmann::json::parse(plan)["engine"]["payload"]; }

nlohmann::json renumbered_payload(std::string plan) {
    REQUIRE(cudnn_frontend::detail::renumber_kernel(plan));
    return payload_of(plan);
}

}  // namespace

TEST_CASE("a kernel's number comes from its bytes, however the JSON is laid out", "[blob]") {
    std::string plan = stored_plan("relu");
    nlohmann::json const payload = renumbered_payload(plan);
    CHECK(payload["guid"] > UINT32_MAX);
    CHECK(payload["guid"] != renumbered_payload(stored_plan("tanh"))["guid"]);
    CHECK(payload["RecordSize"] == payload_of(plan)["RecordSize"].get<size_t>() + 8);
    CHECK(payload == renumbered_payload(nlohmann::json::parse(plan).dump(2)));
    REQUIRE(cudnn_frontend::detail::renumber_kernel(plan));
    CHECK(payload == renumbered_payload(plan));
}

TEST_CASE("a kernel that is not understood is left as it is", "[blob]") {
    std::string const plan = stored_plan("relu"), records = payload_of(plan)["Records"];
    auto const with = [&](std::string const& from, std::string const& to) {
        return std::string(plan).replace(plan.find(from), from.size(), to);
    };
    for (std::string const& given :
         {with("\"guid\":0", "\"guid\":7"), with("\"Records\"", "\"Other\""), with(records, ""),
          with(records, "?" + records), with(records, records.substr(0, records.size() / 2)),
          with(records, std::string(records.size(), '/')), std::string("\"guid\":0,\"Records\":\"AAAA")}) {
        std::string text = given;
        CHECK_FALSE(cudnn_frontend::detail::renumber_kernel(text));
        CHECK(text == given);
    }
    // Each digit of the tables at both ends, damaged: nothing is read or written out of bounds.
    size_t const first = plan.find(records);
    size_t refused = 0;
    for (size_t at = 0; at < records.size(); at = at == 60 ? records.size() - 1000 : at + 1) {
        std::string text = plan;
        text[first + at] = '/';
        refused += !cudnn_frontend::detail::renumber_kernel(text);
    }
    CHECK(refused > 20);
}

TEST_CASE("a blob whose kernel is not understood is refused where cuDNN numbers kernels", "[blob]") {
    namespace detail = cudnn_frontend::detail;
    support::Bytes const stored = support::read_file("test/fixtures/relu_plan_v1.bin");
    detail::Value record;
    REQUIRE_OK(detail::BlobParser(stored).parse(record));
    for (detail::Value& field : record.items) {
        if (field.key == "plan") field.text.replace(field.text.rfind("\"guid\":0"), 8, "\"guid\":7");
    }
    auto graph = support::new_graph();
    // Older releases get as far as cuDNN, which refuses the plan of another release.
    CHECK_ERROR(graph.deserialize(detail::pack_blob(record, 1)), UNSUPPORTED_GRAPH_FORMAT,
                cudnnGetVersion() >= 92400 ? "stored in an unknown layout" : "built with cuDNN 9.29.0");
    CHECK(graph.get_execution_plan_count() == 0);
}

TEST_CASE("the v0 builder renumbers the kernel that it loads", "[blob][legacy]") {
    auto const loader = cudnn_frontend::ExecutionPlanBuilder().setDeviceProperties(support::profile());
    std::string const plan = stored_plan("tanh");
    if (cudnnGetVersion() == 92900) {
        CHECK(payload_of(loader.loadFromJson(plan).getJsonRepresentation()) == renumbered_payload(plan));
    } else {
        CHECK_THROWS_AS(loader.loadFromJson(plan), cudnn_frontend::cudnnException);
    }
}
