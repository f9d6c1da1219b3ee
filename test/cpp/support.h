// What the tests share: checks on errors, device profiles and a few small graphs.
#pragma once

#include <cudnn_frontend.h>

#include <catch2/catch_test_macros.hpp>
#include <iterator>

namespace support {

namespace fe = cudnn_frontend;
using namespace fe::graph;
using Code = fe::error_code_t;
using Type = fe::DataType_t;
using Mode = fe::PointwiseMode_t;
using Implementation = fe::AttentionImplementation_t;
using Tensor = std::shared_ptr<Tensor_attributes>;
using Dims = std::vector<int64_t>;
using Bytes = std::vector<uint8_t>;
using Words = std::vector<std::string>;
using UidMap = std::unordered_map<int64_t, void*>;
using TensorMap = std::unordered_map<Tensor, void*>;
using Knobs = std::unordered_map<fe::KnobType_t, int64_t>;

/// Before any test runs, so that none uses the user's plan cache.
inline int const WITHOUT_CACHE_FOLDER = ::setenv("CUDNN_FRONTEND_CACHE_DIR", "", 1);

inline void check_words(std::string const& text, Words const& words) {
    for (auto const& word : words) {
        INFO("expected \"" << word << "\" in: " << text);
        CHECK(text.find(word) != std::string::npos);
    }
}

inline void require_ok(fe::error_t const& result) {
    INFO(result);
    REQUIRE(result.is_good());
}

inline void check_error(fe::error_t const& result, Code code, Words const& words) {
    INFO(result);
    CHECK(result.code == code);
    if (result.is_bad()) check_words(result.err_msg, words);
}

#define REQUIRE_OK(...)                                 \
    do {                                                \
        INFO("line " << __LINE__ << ": " #__VA_ARGS__); \
        ::support::require_ok(__VA_ARGS__);             \
    } while (false)

/// The call fails with this code, and its message holds each of the remaining arguments.
#define CHECK_ERROR(call, code, ...)                                        \
    do {                                                                    \
        INFO("line " << __LINE__ << ": " #call);                            \
        ::support::check_error(call, ::support::Code::code, {__VA_ARGS__}); \
    } while (false)

inline size_t running() { return fe::detail::get_backend_version(); }

/// Whether both the headers and the loaded cuDNN are at least this version.
inline bool has(size_t version) { return CUDNN_VERSION >= version && running() >= version; }

inline std::string dotted(size_t version) {
    return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
           std::to_string(version % 100);
}

/// `path` is relative to the checkout.
inline Bytes read_file(std::string const& path) {
    char const* root = std::getenv("CUDNN_FRONTEND_TEST_ROOT");
    std::string const full = std::string(root && *root ? root : CUDNN_FRONTEND_TEST_ROOT) + "/" + path;
    std::ifstream file(full, std::ios::binary);
    if (!file) throw std::runtime_error("cannot read " + full + "; set CUDNN_FRONTEND_TEST_ROOT to the checkout");
    return {std::istreambuf_iterator<char>(file), {}};
}

inline std::shared_ptr<fe::DeviceProperties> profile(std::string const& name = "h100") {
    auto device = std::make_shared<fe::DeviceProperties>();
    fe::error_t const result = device->deserialize(read_file("python/cudnn/devices/" + name + ".json"));
    if (result.is_bad()) throw std::runtime_error(result.err_msg);
    return device;
}

/// With no device: HALF in memory and FLOAT inside.
inline Graph typed_graph() {
    Graph graph;
    graph.set_io_data_type(Type::HALF).set_intermediate_data_type(Type::FLOAT).set_compute_data_type(Type::FLOAT);
    return graph;
}

inline Graph new_graph(std::string const& device = "h100") {
    return typed_graph().set_device_properties(profile(device));
}

/// Packed, with the last axis fastest.
inline Tensor input(Graph& graph, std::string const& name, Dims const& dims, Type type = Type::NOT_SET) {
    Dims strides(dims.size(), 1);
    for (size_t i = dims.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * std::max<int64_t>(dims[i], 1);
    return graph.tensor(Tensor_attributes().set_name(name).set_dim(dims).set_stride(strides).set_data_type(type));
}

inline Tensor output(Tensor const& tensor, Type type = Type::NOT_SET) {
    tensor->set_output(true).set_data_type(type);
    return tensor;
}

inline Pointwise_attributes op(Mode mode, std::string const& name = "") {
    return Pointwise_attributes().set_mode(mode).set_name(name);
}

/// Bars split plans, so that the graph is cuDNN's to take or refuse.
inline Graph& whole(Graph& graph) { return graph.deselect_behavior_notes({fe::BehaviorNote_t::SPLIT}); }

/// Every step that compiles nothing.
inline fe::error_t plan(Graph& graph, cudnnHandle_t handle = nullptr) {
    CHECK_CUDNN_FRONTEND_ERROR(graph.validate());
    CHECK_CUDNN_FRONTEND_ERROR(graph.build_operation_graph(handle));
    CHECK_CUDNN_FRONTEND_ERROR(graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));
    return graph._state.plans.check_filters();
}

inline fe::error_t build(Graph& graph, cudnnHandle_t handle = nullptr) {
    CHECK_CUDNN_FRONTEND_ERROR(plan(graph, handle));
    CHECK_CUDNN_FRONTEND_ERROR(graph.check_support());
    return graph.build_plans();
}

inline std::string plan_name(Graph const& graph, std::optional<int64_t> index = {}) {
    std::string name;
    require_ok(index ? graph.get_plan_name_at_index(*index, name) : graph.get_plan_name(name));
    return name;
}

/// [2,m,k] x [2,k,64], still virtual.
inline Tensor product(Graph& graph, int64_t m = 32, int64_t k = 48) {
    Tensor const a = input(graph, "a", {2, m, k});
    return graph.matmul(a, input(graph, "b", {2, k, 64}), Matmul_attributes().set_name("mm"));
}

inline Graph matmul_graph() {
    Graph graph = new_graph();
    output(product(graph));
    return graph;
}

/// y = scale * x + z in FLOAT, with the uids 30, 10 and 20 for x, z and y. The graph holds the scale.
struct Axpy {
    static constexpr int64_t COUNT = 256;

    explicit Axpy(Graph base = new_graph(), float value = 3) : graph(std::move(base)) {
        graph.set_io_data_type(Type::FLOAT);
        x = input(graph, "x", {2, 8, 16});
        z = input(graph, "z", {2, 8, 16});
        scale = graph.tensor(value, ScalarType::RUNTIME_PARAM);
        y = output(graph.pointwise(graph.pointwise(x, scale, op(Mode::MUL)), z, op(Mode::ADD)));
        x->set_uid(30);
        z->set_uid(10);
        y->set_uid(20).set_name("y");
    }

    Graph graph;
    Tensor x, z, scale, y;
};

/// The inputs of attention, and each of its four kinds of node on them.
struct Attention {
    explicit Attention(Dims const& shape = {2, 4, 128, 64}, Graph base = new_graph(), Type type = Type::HALF)
        : graph(std::move(base)), dims(shape) {
        graph.set_io_data_type(type);
        q = input(graph, "query", dims);
        k = input(graph, "key", dims);
        v = input(graph, "value", dims);
    }

    static Attention fp8() { return Attention({2, 4, 128, 128}, new_graph(), Type::FP8_E4M3); }

    Graph& forward(SDPA_attributes options = {}) {
        auto const results = graph.sdpa(q, k, v, options.set_name("attn"));
        o = output(results[0]);
        if (results[1]) stats = output(results[1], Type::FLOAT);
        return graph;
    }

    Graph& backward(SDPA_backward_attributes options = {}) {
        Tensor const dO = saved();
        for (auto const& result : graph.sdpa_backward(q, k, v, o, dO, stats, options.set_name("attn"))) output(result);
        return graph;
    }

    Graph& forward_fp8(SDPA_fp8_attributes options = {}) {
        auto const s = scales(6);
        auto const results = graph.sdpa_fp8(q, k, v, s[0], s[1], s[2], s[3], s[4], s[5], options.set_name("attn"));
        for (size_t i = 0; i < results.size(); ++i) {
            if (results[i]) output(results[i], i == 0 ? Type::NOT_SET : Type::FLOAT);
        }
        return graph;
    }

    Graph& backward_fp8(SDPA_fp8_backward_attributes const& options = {}) {
        Tensor const dO = saved();
        auto const s = scales(12);
        auto const results = graph.sdpa_fp8_backward(q, k, v, o, dO, stats, s[0], s[1], s[2], s[3], s[4], s[5], s[6],
                                                     s[7], s[8], s[9], s[10], s[11], options);
        for (size_t i = 0; i < results.size(); ++i) output(results[i], i < 3 ? Type::NOT_SET : Type::FLOAT);
        return graph;
    }

    Tensor lengths(char const* name, int64_t extra = 0) {
        return input(graph, name, {dims[0] + extra, 1, 1, 1}, Type::INT32);
    }

    SDPA_attributes cumulative_lengths() {
        SDPA_attributes options;
        options.set_padding_mask(true).set_cu_seq_len_q(lengths("cu_q", 1));
        return options.set_cu_seq_len_kv(lengths("cu_kv", 1));
    }

    Graph graph;
    Dims dims;
    Tensor q, k, v, o, stats;

private:
    /// Declares what the forward pass saved, and gives dO.
    Tensor saved() {
        o = input(graph, "o", dims);
        stats = input(graph, "stats", {dims[0], dims[1], dims[2], 1}, Type::FLOAT);
        return input(graph, "dO", dims);
    }

    std::vector<Tensor> scales(size_t count) {
        std::vector<Tensor> list(count);
        for (auto& scale : list) scale = input(graph, "scale", {1, 1, 1, 1}, Type::FLOAT);
        return list;
    }
};

/// A score_mod that multiplies by a held scalar.
inline auto scaling_by(float factor) {
    return [factor](std::shared_ptr<Graph> const& graph, Tensor const& score) {
        return graph->pointwise(score, graph->tensor(factor, ScalarType::RUNTIME_PARAM), op(Mode::MUL));
    };
}

}  // namespace support
