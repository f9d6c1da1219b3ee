// What the samples share: error checks, device memory, and building with or without a GPU.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn_frontend.h>

#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <random>

namespace fe = cudnn_frontend;
using Values = std::vector<double>;

[[noreturn]] inline void fail(std::string const& message) {
    std::fprintf(stderr, "error: %s\n", message.c_str());
    std::exit(1);
}

inline void check(fe::error_t const& result) {
    if (result.is_bad()) fail(result.get_message());
}

inline void check(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) fail(cudnnGetErrorString(status));
}

inline void check(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

inline double to_bf16(double x) { return __bfloat162float(__float2bfloat16(static_cast<float>(x))); }
inline double exact(double x) { return x; }

/// Normal numbers that bfloat16 holds exactly. Drawing is slow, so they repeat after a million.
inline Values random_values(int64_t count, unsigned seed) {
    std::minstd_rand generator(seed);
    std::normal_distribution<float> normal;
    Values values(static_cast<size_t>(count));
    constexpr size_t PERIOD = 1000003;
    for (size_t i = 0; i < values.size(); ++i) values[i] = i < PERIOD ? to_bf16(normal(generator)) : values[i - PERIOD];
    return values;
}

/// [M,K] times [K,N], both row-major.
inline Values multiply(Values const& a, Values const& b, size_t K) {
    size_t const M = a.size() / K, N = b.size() / K;
    Values product(M * N);
    for (size_t i = 0; i < M * N; ++i) {
        for (size_t k = 0; k < K; ++k) product[i] += a[i / N * K + k] * b[k * N + i % N];
    }
    return product;
}

/// The largest difference, or NaN if any is.
inline double max_error(Values const& values, Values const& reference) {
    double worst = 0;
    for (size_t i = 0; i < reference.size() && !std::isnan(worst); ++i) {
        double const error = std::abs(values.at(i) - reference[i]);
        if (!(error <= worst)) worst = error;
    }
    return worst;
}

/// No element may be off by more than `tolerance` times the largest one. A step of bfloat16 is up to 0.008 of a value.
inline bool report(char const* name, Values const& result, Values const& reference, double tolerance = 0.01) {
    double const error = max_error(result, reference);
    double const limit = tolerance * max_error(Values(reference.size()), reference);
    std::printf("%-2s max error against float64: %.2e (limit %.2e) %s\n", name, error, limit,
                error <= limit ? "ok" : "FAILED");
    return error <= limit;
}

/// A fused kernel rounds in other places than separate steps do, so it may be up to three times as far off.
inline bool report(char const* name, Values const& result, Values const& reference, Values const& unfused) {
    return report(name, result, reference,
                  3 * max_error(unfused, reference) / max_error(Values(reference.size()), reference));
}

/// Device memory that starts as NaN, so that an element that is never written shows.
class Buffer {
public:
    explicit Buffer(int64_t bytes) : bytes_(static_cast<size_t>(bytes)) {
        if (bytes_ == 0) return;
        check(cudaMalloc(&data_, bytes_));
        check(cudaMemset(data_, 0xFF, bytes_));
    }
    /// Copies the elements as they are.
    template <class T>
    explicit Buffer(std::vector<T> const& host) : Buffer(static_cast<int64_t>(host.size() * sizeof(T))) {
        check(cudaMemcpy(data_, host.data(), bytes_, cudaMemcpyHostToDevice));
    }
    /// Stores the values as bfloat16.
    explicit Buffer(Values const& values) : Buffer(static_cast<int64_t>(values.size() * sizeof(nv_bfloat16))) {
        std::vector<nv_bfloat16> host(values.size());
        for (size_t i = 0; i < host.size(); ++i) host[i] = __float2bfloat16(static_cast<float>(values[i]));
        check(cudaMemcpy(data_, host.data(), bytes_, cudaMemcpyHostToDevice));
    }
    Buffer(Buffer const&) = delete;
    Buffer& operator=(Buffer const&) = delete;
    ~Buffer() { cudaFree(data_); }

    void* get() const { return data_; }

    /// Waits for the GPU, and reads the memory as elements of type T.
    template <class T = nv_bfloat16>
    Values read() const {
        std::vector<T> host(bytes_ / sizeof(T));
        check(cudaMemcpy(host.data(), data_, bytes_, cudaMemcpyDeviceToHost));
        Values values(host.size());
        for (size_t i = 0; i < host.size(); ++i) values[i] = static_cast<float>(host[i]);
        return values;
    }

private:
    size_t bytes_;
    void* data_ = nullptr;
};

/// A tensor with its last axis fastest.
inline fe::graph::Tensor_attributes row_major(char const* name, std::vector<int64_t> const& dims) {
    std::vector<int64_t> strides(dims.size(), 1);
    for (size_t axis = dims.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims[axis];
    return fe::graph::Tensor_attributes().set_name(name).set_dim(dims).set_stride(strides);
}

/// What `execute` takes. A map from uids works too.
using Pointers = std::unordered_map<std::shared_ptr<fe::graph::Tensor_attributes>, void*>;

/// The GPU of this machine or, where there is none, the bundled H100 profile.
class Target {
public:
    Target() {
        using std::to_string;
        size_t const number = cudnnGetVersion();
        std::string const version =
            to_string(number / 10000) + "." + to_string(number / 100 % 100) + "." + to_string(number % 100);
        int count = 0;
        cudaError_t const status = cudaGetDeviceCount(&count);
        if (status == cudaSuccess && count > 0) {
            cudaDeviceProp gpu{};
            check(cudaGetDeviceProperties(&gpu, 0));
            check(cudnnCreate(&handle_));
            std::printf("%s, cuDNN %s\n", gpu.name, version.c_str());
            return;
        }
        std::string const here = __FILE__;
        std::string const path = here.substr(0, here.rfind("sample.h")) + "../../python/cudnn/devices/h100.json";
        std::ifstream file(path, std::ios::binary);
        if (!file) fail("there is no GPU, and " + path + " cannot be read; run this where it was compiled");
        profile_ = std::make_shared<fe::DeviceProperties>();
        check(profile_->deserialize({std::istreambuf_iterator<char>(file), {}}));
        driver_ = find_driver(status);
        std::printf("No GPU: building for the bundled H100 profile, cuDNN %s\n", version.c_str());
    }
    Target(Target const&) = delete;
    Target& operator=(Target const&) = delete;
    ~Target() {
        if (handle_) cudnnDestroy(handle_);
    }

    /// Null with no GPU.
    cudnnHandle_t handle() const { return handle_; }

    /// A description of the GPU, with which plans are built with no handle.
    std::shared_ptr<fe::DeviceProperties> profile() const {
        if (profile_) return profile_;
        auto local = std::make_shared<fe::DeviceProperties>();
        check(local->set_device_id(0).build());
        return local;
    }

    /// bfloat16 in memory, float inside the kernel.
    fe::graph::Graph new_graph() const {
        fe::graph::Graph graph;
        graph.set_io_data_type(fe::DataType_t::BFLOAT16)
            .set_intermediate_data_type(fe::DataType_t::FLOAT)
            .set_compute_data_type(fe::DataType_t::FLOAT);
        if (profile_) graph.set_device_properties(profile_);
        return graph;
    }

    /// The steps of `graph.build(handle, modes)`, as far as this machine can take them.
    void build(fe::graph::Graph& graph, char const* name) const {
        check(graph.validate());
        check(graph.build_operation_graph(handle_));
        if (driver_ == Driver::NONE) {
            std::printf("%s: cuDNN accepts the operation graph\n", name);
            return;
        }
        check(graph.create_execution_plans({fe::HeurMode_t::A}));
        check(graph.check_support());
        if (driver_ == Driver::STUB) {
            std::printf("%s: supported\n", name);
            return;
        }
        check(graph.build_plans());
        std::string plan;
        check(graph.get_plan_name(plan));
        std::printf("%s: plan %s, workspace %lld bytes\n", name, plan.c_str(),
                    static_cast<long long>(graph.get_workspace_size()));
    }

    /// False where there is not even a driver to compile kernels with.
    bool builds_plans() const { return driver_ == Driver::REAL; }

    /// Gives the exit status.
    int say_nothing_ran() const {
        if (driver_ == Driver::NONE)
            std::puts("Stopped before the heuristics: they need libcuda.so.1, and none loads.");
        if (driver_ == Driver::STUB) std::puts("Stopped after check_support: libcuda.so.1 is the toolkit's stub.");
        std::printf("%s: there is no GPU.\n", driver_ == Driver::REAL ? "The kernels were compiled, but nothing was run"
                                                                      : "No kernel was compiled, and nothing was run");
        return 0;
    }

private:
    enum class Driver { NONE, STUB, REAL };

    static Driver find_driver(cudaError_t status) {
        if (status == cudaErrorStubLibrary) return Driver::STUB;
        int version = 0;
        return cudaDriverGetVersion(&version) == cudaSuccess && version > 0 ? Driver::REAL : Driver::NONE;
    }

    cudnnHandle_t handle_ = nullptr;
    std::shared_ptr<fe::DeviceProperties> profile_;
    Driver driver_ = Driver::REAL;
};
