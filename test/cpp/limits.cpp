// The limits on saved data: what is at them opens, and what is past them is refused before it is copied.
#include <sys/resource.h>
#include <sys/wait.h>

#include "support.h"

using namespace support;

namespace {

using fe::detail::Value;

/// Runs `prepare` in a child process, and then the call that it gives with 64 MiB more address space than is in use.
/// Whether that call is a refusal with these words.
template <class Prepare>
bool refuses_in_little_memory(Prepare prepare, std::string const& words) {
    pid_t const child = fork();
    if (child == 0) {
        auto const call = prepare();
        rlim_t pages = 0;
        std::ifstream("/proc/self/statm") >> pages;
        rlim_t const bytes = pages * static_cast<rlim_t>(getpagesize()) + (64 << 20);
        rlimit const limit{bytes, bytes};
        if (setrlimit(RLIMIT_AS, &limit) != 0) _exit(2);
        fe::error_t const result = [&]() noexcept { return call(); }();
        _exit(result == Code::UNSUPPORTED_GRAPH_FORMAT && result.err_msg.find(words) != std::string::npos ? 0 : 1);
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

/// A blob with a true header.
Bytes blob_around(std::string const& body) {
    std::string blob = "CUDNNFEP";
    for (uint64_t number : {uint64_t{1}, uint64_t{body.size()}, fe::detail::hash_bytes(body.data(), body.size())})
        fe::detail::put_number(blob, number);
    blob += body;
    return {blob.begin(), blob.end()};
}

std::string list_header(uint64_t count) {
    std::string bytes(1, Value::LIST);
    fe::detail::put_number(bytes, count);
    return bytes;
}

}  // namespace

TEST_CASE("too many values are refused under a cap on memory", "[limits]") {
    // Copied, either would take 900 MB.
    CHECK(refuses_in_little_memory(
        [] { return [list = json(json::array_t(8000000))] { return Graph().deserialize(list); }; }, "8000000 values"));
    CHECK(refuses_in_little_memory(
        [] {
            return [blob = blob_around(list_header(8000000) + std::string(8000000, '\0'))] {
                return Graph().deserialize(blob);
            };
        },
        "8000000 values"));
}

TEST_CASE("too many bytes are refused under a cap on memory", "[limits]") {
    constexpr size_t BYTES = (size_t{1} << 28) + 1;
    CHECK(refuses_in_little_memory(
        [] { return [text = json(std::string(BYTES, 'a'))] { return Graph().deserialize(text); }; },
        "268435456 bytes"));
    CHECK(refuses_in_little_memory(
        [] {
            Bytes blob(BYTES);
            std::copy_n("CUDNNFEP", 8, blob.begin());
            return [bytes = std::move(blob)] { return Graph().deserialize(bytes); };
        },
        "268435456 bytes"));
}

TEST_CASE("a blob's nesting is limited, and its counts are not trusted", "[limits]") {
    auto const nested = [](int levels) {
        std::string body;
        for (int i = 1; i < levels; ++i) body += list_header(1);
        return blob_around(body + list_header(0));
    };
    CHECK_ERROR(Graph().deserialize(nested(32)), UNSUPPORTED_GRAPH_FORMAT, "expected an object");
    CHECK_ERROR(Graph().deserialize(nested(33)), UNSUPPORTED_GRAPH_FORMAT, "limit of 32 levels");
    CHECK_ERROR(Graph().deserialize(blob_around(list_header(UINT64_MAX))), UNSUPPORTED_GRAPH_FORMAT, "corrupt at byte");
}

TEST_CASE("a rank of 64 is read, and left for validation to refuse", "[limits]") {
    json saved = Axpy().graph;
    Graph graph;
    saved["tensors"][0]["dim"] = saved["tensors"][0]["stride"] = Dims(64, 1);
    REQUIRE_OK(graph.deserialize(saved));
    CHECK_ERROR(graph.validate(), INVALID_VALUE, "'x'", "rank is 64");
    saved["tensors"][0]["dim"].push_back(1);
    CHECK_ERROR(graph.deserialize(saved), UNSUPPORTED_GRAPH_FORMAT, "\"dim\" of 'x' has 65 entries", "limit of 64");
}

TEST_CASE("a small graph cannot ask for gigabytes of ALiBi slopes", "[limits]") {
    Graph graph = Attention({1, INT32_MAX, 8, 8}).forward(SDPA_attributes().set_causal_mask(true).set_alibi_mask(true));
    CHECK_ERROR(graph.validate(), GRAPH_NOT_SUPPORTED, "ALiBi", "'query'", "1048576");
}

TEST_CASE("a list of inputs is no rank", "[limits]") {
    Graph graph = typed_graph(), copy;
    graph.concatenate(std::vector<Tensor>(100, input(graph, "x", {2, 8})), Concatenate_attributes().set_axis(0));
    REQUIRE_OK(copy.deserialize(json(graph)));
    CHECK(copy.key() == graph.key());
}

TEST_CASE("a plan that could not be read back is not serialized", "[limits]") {
    Axpy a;
    REQUIRE_OK(build(a.graph));
    input(a.graph, "unused", Dims(65, 1));
    Bytes bytes{1, 2, 3};
    CHECK_ERROR(a.graph.serialize(bytes), UNSUPPORTED_GRAPH_FORMAT, "read back", "'unused'", "limit of 64");
    CHECK(bytes == Bytes{1, 2, 3});
}
