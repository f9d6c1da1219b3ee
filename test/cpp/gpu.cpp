// Execution on a GPU. The inputs are small integers, so every result is exact.
#include <cuda_runtime_api.h>

#include "overloads.h"

using namespace support;

namespace {

#define REQUIRE_CUDA(call) REQUIRE((call) == cudaSuccess)

/// A handle on its own stream, and the memory of y = scale * x + z.
class Gpu {
public:
    Gpu() {
        int count = 0;
        cudaError_t const status = cudaGetDeviceCount(&count);
        if (status != cudaSuccess || count == 0) SKIP("there is no GPU: " << cudaGetErrorString(status));
        REQUIRE(cudnnCreate(&handle) == CUDNN_STATUS_SUCCESS);
        REQUIRE_CUDA(cudaStreamCreate(&stream));
        REQUIRE(cudnnSetStream(handle, stream) == CUDNN_STATUS_SUCCESS);
        std::vector<float> x(Axpy::COUNT), z(Axpy::COUNT);
        std::iota(x.begin(), x.end(), -100.0F);
        std::iota(z.rbegin(), z.rend(), 0.0F);
        p = {upload(x), upload(z), allocate(Y_BYTES), nullptr};
    }
    Gpu(Gpu const&) = delete;
    Gpu& operator=(Gpu const&) = delete;
    ~Gpu() {
        cudnnDestroy(handle);
        cudaStreamDestroy(stream);
        for (void* pointer : owned_) cudaFree(pointer);
    }

    /// Memory that holds NaN.
    void* allocate(int64_t bytes) {
        if (bytes == 0) return nullptr;
        void* pointer = nullptr;
        REQUIRE_CUDA(cudaMalloc(&pointer, static_cast<size_t>(bytes)));
        owned_.push_back(pointer);
        REQUIRE_CUDA(cudaMemsetAsync(pointer, 0xFF, static_cast<size_t>(bytes), stream));
        return pointer;
    }

    template <class Element>
    void* upload(std::vector<Element> const& values) {
        size_t const bytes = values.size() * sizeof(Element);
        void* const pointer = allocate(static_cast<int64_t>(bytes));
        REQUIRE_CUDA(cudaMemcpyAsync(pointer, values.data(), bytes, cudaMemcpyHostToDevice, stream));
        REQUIRE_CUDA(cudaStreamSynchronize(stream));
        return pointer;
    }

    template <class Element>
    std::vector<Element> download(void const* pointer, size_t count) const {
        std::vector<Element> values(count);
        REQUIRE_CUDA(cudaStreamSynchronize(stream));
        REQUIRE_CUDA(cudaMemcpy(values.data(), pointer, count * sizeof(Element), cudaMemcpyDeviceToHost));
        return values;
    }

    void prepare(Graph& graph) {
        REQUIRE_OK(plan(graph, handle));
        REQUIRE_OK(graph.build_plan_at_index(handle, 0));
        p.workspace = allocate(graph.get_workspace_size());
    }

    UidMap pointers() const { return {{30, p.x}, {10, p.z}, {20, p.y}}; }
    void clear_y() const { REQUIRE_CUDA(cudaMemsetAsync(p.y, 0xFF, Y_BYTES, stream)); }

    /// Also checks that the guard elements after y are untouched.
    void check_y(float scale) const {
        std::vector<float> wanted(Axpy::COUNT);
        for (int i = 0; i < Axpy::COUNT; ++i)
            wanted[i] = scale * static_cast<float>(i - 100) + static_cast<float>(255 - i);
        CHECK(download<float>(p.y, Axpy::COUNT) == wanted);
        CHECK(untouched(static_cast<float*>(p.y) + Axpy::COUNT));
    }

    bool untouched(void const* pointer) const {
        return download<int32_t>(pointer, Axpy::COUNT) == std::vector<int32_t>(Axpy::COUNT, -1);
    }

    /// Captures the work that `enqueue` adds to the stream.
    template <class Enqueue>
    std::shared_ptr<CUgraph_st> capture(Enqueue enqueue) const {
        cudaGraph_t captured = nullptr;
        REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        fe::error_t const result = enqueue();
        REQUIRE_CUDA(cudaStreamEndCapture(stream, &captured));
        std::shared_ptr<CUgraph_st> owner(captured, cudaGraphDestroy);
        REQUIRE_OK(result);
        return owner;
    }

    cudnnHandle_t handle = nullptr;
    cudaStream_t stream = nullptr;
    AxpyPointers p{};

private:
    static constexpr int64_t Y_BYTES = 2 * Axpy::COUNT * sizeof(float);
    std::vector<void*> owned_;
};

}  // namespace

TEST_CASE("every overload of execute gives the right values", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph());
    gpu.prepare(a.graph);
    for_each_overload(
        a, gpu.handle, gpu.p, 0, [&] { gpu.clear_y(); }, [&] { gpu.check_y(3); });
}

TEST_CASE("a held scalar outlives the graph that was copied", "[gpu]") {
    Gpu gpu;
    auto original = std::make_unique<Axpy>(typed_graph(), -5.0F);
    gpu.prepare(original->graph);
    Graph const copy = original->graph;
    original.reset();
    REQUIRE_OK(copy.execute(gpu.handle, gpu.pointers(), gpu.p.workspace));
    gpu.check_y(-5);
}

TEST_CASE("a by-value tensor is read from the host at each launch", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph());
    *a.scale = Tensor_attributes().set_dim({1, 1, 1}).set_stride({1, 1, 1}).set_is_pass_by_value(true).set_uid(40);
    gpu.prepare(a.graph);
    for (float scale : {2.0F, -7.0F}) {
        UidMap pointers = gpu.pointers();
        pointers[40] = &scale;
        REQUIRE_OK(a.graph.execute(gpu.handle, pointers, gpu.p.workspace));
        gpu.check_y(scale);
    }
}

TEST_CASE("warmup restores the stream, and adds nothing to a capture", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph());
    gpu.prepare(a.graph);
    REQUIRE_OK(a.graph.warmup(gpu.handle));
    cudaStream_t stream = nullptr;
    REQUIRE(cudnnGetStream(gpu.handle, &stream) == CUDNN_STATUS_SUCCESS);
    CHECK(stream == gpu.stream);
    REQUIRE_CUDA(cudaDeviceSynchronize());

    size_t nodes = 1;
    REQUIRE_CUDA(cudaGraphGetNodes(gpu.capture([&] { return a.graph.warmup(gpu.handle); }).get(), nullptr, &nodes));
    CHECK(nodes == 0);
    REQUIRE_OK(a.graph.execute(gpu.handle, gpu.pointers(), gpu.p.workspace));
    gpu.check_y(3);
}

TEST_CASE("a captured execute runs only when it is replayed", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph());
    gpu.prepare(a.graph);
    auto const captured = gpu.capture([&] { return a.graph.execute(gpu.handle, gpu.pointers(), gpu.p.workspace); });
    CHECK(gpu.untouched(gpu.p.y));
    cudaGraphExec_t replay = nullptr;
    REQUIRE_CUDA(cudaGraphInstantiateWithFlags(&replay, captured.get(), 0));
    REQUIRE_CUDA(cudaGraphLaunch(replay, gpu.stream));
    gpu.check_y(3);
    REQUIRE_CUDA(cudaGraphExecDestroy(replay));
}

TEST_CASE("a CUDA graph is filled, and then given another output", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph());
    a.graph.select_behavior_notes({fe::BehaviorNote_t::SUPPORTS_CUDA_GRAPH_NATIVE_API});
    REQUIRE_OK(build(a.graph, gpu.handle));
    void* const workspace = gpu.allocate(a.graph.get_workspace_size());
    UidMap elsewhere = gpu.pointers();
    elsewhere[20] = gpu.allocate(Axpy::COUNT * sizeof(float));

    cudaGraph_t graph = nullptr;
    REQUIRE_CUDA(cudaGraphCreate(&graph, 0));
    CHECK_ERROR(a.graph.update_cuda_graph(gpu.handle, elsewhere, workspace, graph), INVALID_VALUE, "0 nodes");
    REQUIRE_OK(a.graph.populate_cuda_graph(gpu.handle, elsewhere, workspace, graph));
    CHECK_ERROR(a.graph.populate_cuda_graph(gpu.handle, elsewhere, workspace, graph), INVALID_VALUE, "must be empty");
    REQUIRE_OK(a.graph.update_cuda_graph(gpu.handle, gpu.pointers(), workspace, graph));
    cudaGraphExec_t replay = nullptr;
    REQUIRE_CUDA(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    REQUIRE_CUDA(cudaGraphLaunch(replay, gpu.stream));
    gpu.check_y(3);
    REQUIRE_CUDA(cudaGraphExecDestroy(replay));
    REQUIRE_CUDA(cudaGraphDestroy(graph));
}

TEST_CASE("autotune keeps the built plans and selects the first", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph());
    gpu.prepare(a.graph);
    int64_t const second = a.graph.get_execution_plan_count();
    for (int i = 0; i < 2; ++i) REQUIRE_OK(a.graph.create_execution_plans({fe::HeurMode_t::A}));
    REQUIRE_OK(a.graph.build_plan_at_index(second));
    void* const workspace = gpu.allocate(a.graph.get_autotune_workspace_size());
    REQUIRE_OK(a.graph.autotune(gpu.handle, gpu.pointers(), workspace));
    CHECK(a.graph.get_execution_plan_count() == 2);
    CHECK(plan_name(a.graph) == plan_name(a.graph, 0));
    gpu.clear_y();
    REQUIRE_OK(a.graph.execute(gpu.handle, gpu.pointers(), workspace));
    gpu.check_y(3);
}

TEST_CASE("tune builds what it needs, and leaves an input that the output overwrites as it was", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph());
    std::vector<float> const before = gpu.download<float>(gpu.p.z, Axpy::COUNT);
    std::vector<fe::TunedPlan> table;
    REQUIRE_OK(a.graph.tune(gpu.handle, TensorMap{{a.x, gpu.p.x}, {a.z, gpu.p.z}, {a.y, gpu.p.z}}, {}, &table));
    CHECK(gpu.download<float>(gpu.p.z, Axpy::COUNT) == before);
    REQUIRE_FALSE(table.empty());
    CHECK(table[0].name == plan_name(a.graph));
    CHECK(table[0].microseconds > 0);
    REQUIRE_OK(a.graph.execute(gpu.handle, gpu.pointers(), gpu.allocate(a.graph.get_workspace_size())));
    gpu.check_y(3);
}

TEST_CASE("a blob runs, with the scalar that it holds", "[gpu]") {
    Gpu gpu;
    Axpy a(typed_graph(), 9);
    gpu.prepare(a.graph);
    Bytes blob;
    Graph loaded;
    REQUIRE_OK(a.graph.serialize(blob));
    REQUIRE_OK(loaded.deserialize(gpu.handle, blob));
    REQUIRE_OK(loaded.execute(gpu.handle, gpu.pointers(), gpu.p.workspace));
    gpu.check_y(9);
}

TEST_CASE("attention built for the H100 profile runs on an H100", "[gpu]") {
    Gpu gpu;
    if (fe::detail::current_sm_version() != 90) SKIP("the plan is for SM90");
    Attention a({1, 1, 128, 64});
    Bytes blob;
    Graph loaded;
    REQUIRE_OK(build(a.forward()));
    REQUIRE_OK(a.graph.serialize(blob));
    REQUIRE_OK(loaded.deserialize(gpu.handle, blob));

    // Q = 0 weighs all keys alike, so each row of O is the mean of the rows of V: 63.5 + its column.
    std::vector<half> v;
    std::vector<float> wanted, found;
    for (int row = 0; row < 128; ++row) {
        for (int column = 0; column < 64; ++column) {
            v.push_back(__float2half(static_cast<float>(row + column)));
            wanted.push_back(63.5F + static_cast<float>(column));
        }
    }
    void* const o = gpu.allocate(static_cast<int64_t>(v.size() * sizeof(half)));
    TensorMap const pointers = {
        {a.q, gpu.upload(std::vector<uint16_t>(v.size()))}, {a.k, gpu.upload(v)}, {a.v, gpu.upload(v)}, {a.o, o}};
    REQUIRE_OK(loaded.execute(gpu.handle, pointers, gpu.allocate(loaded.get_workspace_size())));
    for (half value : gpu.download<half>(o, v.size())) found.push_back(__half2float(value));
    CHECK(found == wanted);
}
