// The pointers that execute hands to cuDNN, and those it refuses. The linker routes two calls through this file.
#include "overloads.h"

using namespace support;

namespace {

/// While one lives, cudnnBackendExecute is recorded in place of being run.
struct Recording {
    Recording() { active = this; }
    Recording(Recording const&) = delete;
    Recording& operator=(Recording const&) = delete;
    ~Recording() { active = nullptr; }

    static inline Recording* active = nullptr;
    bool silent = false;  ///< Records nothing, and so allocates nothing.
    bool fails = false;
    Dims uids;
    std::vector<void*> pointers;
    UidMap launched;
};

Axpy const& built() {
    static Axpy const axpy = [] {
        Axpy a;
        REQUIRE_OK(plan(a.graph));
        REQUIRE_OK(a.graph.build_plan_at_index(0));
        return a;
    }();
    return axpy;
}

// Only the addresses matter.
alignas(256) char memory[1024];
AxpyPointers const POINTERS = {memory, memory + 256, memory + 512, memory + 768};

thread_local size_t allocations = 0;

template <class Call>
size_t allocations_of(Call call) {
    size_t const before = allocations;
    call();
    return allocations - before;
}

}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

// A sanitizer has an operator new of its own, and calls a hook.
#ifdef SANITIZED
extern "C" void __sanitizer_malloc_hook(void const volatile*, size_t) { ++allocations; }
#else
__attribute__((noinline)) void* operator new(size_t size) {
    ++allocations;
    if (void* const memory = std::malloc(size)) return memory;
    throw std::bad_alloc();
}
__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

decltype(cudnnBackendExecute) real_execute __asm__("__real_cudnnBackendExecute");
decltype(cudnnBackendExecute) record_execute __asm__("__wrap_cudnnBackendExecute");
decltype(cudnnBackendSetAttribute) real_set __asm__("__real_cudnnBackendSetAttribute");
decltype(cudnnBackendSetAttribute) record_set __asm__("__wrap_cudnnBackendSetAttribute");

cudnnStatus_t record_set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t count, void const* values) {
    if (Recording* const recording = Recording::active; recording && !recording->silent) {
        auto const* uids = static_cast<int64_t const*>(values);
        auto const* pointers = static_cast<void* const*>(values);
        if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) recording->uids.assign(uids, uids + count);
        if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) recording->pointers.assign(pointers, pointers + count);
    }
    return real_set(descriptor, name, type, count, values);
}

cudnnStatus_t record_execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
    Recording* const recording = Recording::active;
    if (!recording) return real_execute(handle, plan, pack);
    for (size_t i = 0; i < recording->uids.size(); ++i)
        recording->launched[recording->uids[i]] = recording->pointers.at(i);
    return recording->fails ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}

TEST_CASE("every overload of execute passes each pointer under its tensor's number", "[execute]") {
    Axpy a = built();
    SECTION("as built") {}
    SECTION("from a blob") {
        Bytes blob;
        REQUIRE_OK(a.graph.serialize(blob));
        a.graph = new_graph();
        REQUIRE_OK(a.graph.deserialize(blob));
    }
    Recording recording;
    UidMap& launched = recording.launched;
    for_each_overload(
        a, nullptr, POINTERS, 0, [&] { launched.clear(); },
        [&] {
            REQUIRE(launched.size() == 4);
            // cuDNN knows the tensors by the order of their use: x, the scale, their product, z and y.
            CHECK(launched.at(1) == POINTERS.x);
            CHECK(launched.at(4) == POINTERS.z);
            CHECK(launched.at(5) == POINTERS.y);
            float scale = 0;
            std::memcpy(&scale, launched.at(2), sizeof scale);
            CHECK(scale == 3);
        });
}

TEST_CASE("execute allocates only what the bare backend calls do", "[execute]") {
    Axpy const& a = built();
    auto const [x, z, y, workspace] = POINTERS;
    UidMap const by_uid = {{30, x}, {10, z}, {20, y}};
    TensorMap const by_tensor = {{a.x, x}, {a.z, z}, {a.y, y}};
    void* sorted[] = {z, y, x};
    Recording recording;
    REQUIRE_OK(a.graph.execute(nullptr, by_uid, workspace));
    Dims const uids = std::exchange(recording.uids, {});
    recording.silent = true;

    size_t const bare = allocations_of([&] {
        cudnnBackendDescriptor_t pack = nullptr;
        auto const count = static_cast<int64_t>(uids.size());
        cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
        real_set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, uids.data());
        real_set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, recording.pointers.data());
        real_set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &POINTERS.workspace);
        cudnnBackendFinalize(pack);
        cudnnBackendDestroyDescriptor(pack);
    });
    auto const allocated = [&](auto const&... arguments) {
        fe::error_t selected, at_index;
        size_t const count = allocations_of([&] {
            selected = a.graph.execute(nullptr, arguments..., POINTERS.workspace);
            at_index = a.graph.execute_plan_at_index(nullptr, arguments..., POINTERS.workspace, 0);
        });
        REQUIRE_OK(selected);
        REQUIRE_OK(at_index);
        return count;
    };
    CHECK(allocated(by_uid) == 2 * bare);
    CHECK(allocated(by_tensor) == 2 * bare);
    CHECK(allocated(+sorted, 3) == 2 * bare);
    // The counter does see the library's allocations: here, those of a message.
    CHECK(allocations_of([&] { (void)a.graph.execute(nullptr, sorted, 2, POINTERS.workspace); }) > 0);
}

TEST_CASE("a faulty variant pack is named before the handle is looked at", "[execute]") {
    Axpy const& a = built();
    auto const [x, z, y, workspace] = POINTERS;
    auto const run = [&](auto const& pointers) { return a.graph.execute(nullptr, pointers, POINTERS.workspace); };
    void* sorted[] = {z, y};
    UidMap const complete = {{30, x}, {10, z}, {20, y}};
    CHECK_ERROR(run(UidMap{{30, x}, {10, z}}), INVALID_VARIANT_PACK, "'y'", "uid 20");
    CHECK_ERROR(run(TensorMap{{a.x, x}, {a.z, z}, {nullptr, y}}), INVALID_VARIANT_PACK, "'y'", "uid 20");
    CHECK_ERROR(run(UidMap{{30, nullptr}, {10, z}, {20, y}}), INVALID_VARIANT_PACK, "'x'", "null");
    CHECK_ERROR(run(UidMap{{30, memory + 4}, {10, z}, {20, y}}), INVALID_VARIANT_PACK, "'x'", "alignment 16");
    CHECK_ERROR(a.graph.execute(nullptr, sorted, 2, workspace), INVALID_VARIANT_PACK, "3 pointers", "2 were given");
    CHECK_ERROR(a.graph.execute(nullptr, complete, workspace, {30}, {}, {}), INVALID_VALUE, "1 override uids");
    CHECK_ERROR(run(complete), HANDLE_ERROR, "handle is null");
    CHECK_ERROR(a.graph.warmup(nullptr), HANDLE_ERROR, "handle is null");
}

TEST_CASE("a warm-up whose launch fails leaves the stream out of capture", "[gpu]") {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) SKIP("there is no GPU");
    cudnnHandle_t handle = nullptr;
    cudaStream_t stream = nullptr, after = nullptr;
    REQUIRE(cudnnCreate(&handle) == CUDNN_STATUS_SUCCESS);
    REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
    REQUIRE(cudnnSetStream(handle, stream) == CUDNN_STATUS_SUCCESS);
    Axpy a(typed_graph());
    REQUIRE_OK(a.graph.build(handle, {fe::HeurMode_t::A}));
    {
        Recording recording;
        recording.fails = true;
        CHECK_ERROR(a.graph.warmup(handle), CUDNN_BACKEND_API_FAILED, "EXECUTION_FAILED");
    }
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusActive;
    CHECK((cudnnGetStream(handle, &after) == CUDNN_STATUS_SUCCESS && after == stream));
    CHECK((cudaStreamIsCapturing(stream, &status) == cudaSuccess && status == cudaStreamCaptureStatusNone));
    REQUIRE_OK(a.graph.warmup(handle));
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
    cudnnDestroy(handle);
    cudaStreamDestroy(stream);
}
