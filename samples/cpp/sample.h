// What the samples share: error checks, device memory, and building with or without a GPU.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn_frontend.h>

#include <cstdio>
#include <iterator>
#include <random>

namespace fe = cudnn_frontend;
using Values = std::vector<double>;

inline void check(fe::error_t const& result) {
    if (result.is_bad()) throw std::runtime_error(result.get_message());
}

inline void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

inline double to_bf16(double x) { return __bfloat162float(__float2bfloat16(static_cast<float>(x))); }
inline double exact(double x) { return x; }

/// Normal numbers that bfloat16 holds exactly.
inline Values random_values(int64_t count, unsigned seed) {
    std::minstd_rand generator(seed);
    std::normal_distribution<float> normal;
    Values values(static_cast<size_t>(count));
    for (double& value : values) value = to_bf16(normal(generator));
    return values;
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

/// A fused kernel rounds in other places than separate steps do, so it may be up to three times as far off.
inline bool report(char const* name, Values const& result, Values const& reference, Values const& unfused) {
    double const error = max_error(result, reference);
    double const limit = 3 * max_error(unfused, reference);
    std::printf("%-2s max error against float64: %.2e (limit %.2e) %s\n", name, error, limit,
                error <= limit ? "ok" : "FAILED");
    return error <= limit;
}

/// Device memory that starts as NaN, so that an element that is never written shows.
class Buffer {
public:
    explicit Buffer(int64_t bytes) : bytes_(static_cast<size_t>(bytes)) {
        if (bytes_ == 0) return;
        check(cudaMalloc(&data_, bytes_));
        check(cudaMemset(data_, 0xFF, bytes_));
    }
    explicit Buffer(Values const& values) : Buffer(static_cast<int64_t>(values.size() * sizeof(nv_bfloat16))) {
        std::vector<nv_bfloat16> host(values.size());
        for (size_t i = 0; i < host.size(); ++i) host[i] = __float2bfloat16(static_cast<float>(values[i]));
        check(cudaMemcpy(data_, host.data(), bytes_, cudaMemcpyHostToDevice));
    }
    Buffer(Buffer const&) = delete;
    Buffer& operator=(Buffer const&) = delete;
    ~Buffer() { cudaFree(data_); }

    void* get() const { return data_; }

    Values read_bf16() const {
        std::vector<nv_bfloat16> host(bytes_ / sizeof(nv_bfloat16));
        check(cudaMemcpy(host.data(), data_, bytes_, cudaMemcpyDeviceToHost));
        Values values(host.size());
        for (size_t i = 0; i < host.size(); ++i) values[i] = __bfloat162float(host[i]);
        return values;
    }

private:
    size_t bytes_;
    void* data_ = nullptr;
};

/// The GPU of this machine or, where there is none, the bundled H100 profile.
class Target {
public:
    Target() {
        std::string const version = fe::detail::get_backend_version_string();
        int count = 0;
        if (cudaGetDeviceCount(&count) == cudaSuccess && count > 0) {
            cudaDeviceProp gpu{};
            check(cudaGetDeviceProperties(&gpu, 0));
            check(fe::detail::check_cudnn(cudnnCreate(&handle_), "cudnnCreate"));
            std::printf("%s, cuDNN %s\n", gpu.name, version.c_str());
            return;
        }
        std::ifstream file(SAMPLE_DEVICE_PROFILE, std::ios::binary);
        if (!file) throw std::runtime_error("there is no GPU, and " SAMPLE_DEVICE_PROFILE " cannot be read");
        profile_ = std::make_shared<fe::DeviceProperties>();
        check(profile_->deserialize({std::istreambuf_iterator<char>(file), {}}));
        driver_ = find_driver();
        std::printf("No GPU: building for the bundled H100 profile, cuDNN %s\n", version.c_str());
    }
    Target(Target const&) = delete;
    Target& operator=(Target const&) = delete;
    ~Target() {
        if (handle_) cudnnDestroy(handle_);
    }

    /// Null with no GPU.
    cudnnHandle_t handle() const { return handle_; }

    /// bfloat16 in memory, float inside the kernel.
    fe::graph::Graph new_graph() const {
        fe::graph::Graph graph;
        graph.set_io_data_type(fe::DataType_t::BFLOAT16)
            .set_intermediate_data_type(fe::DataType_t::FLOAT)
            .set_compute_data_type(fe::DataType_t::FLOAT);
        if (profile_) graph.set_device_properties(profile_);
        return graph;
    }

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

    void say_nothing_ran() const {
        if (driver_ == Driver::NONE)
            std::puts("Stopped before the heuristics: they need libcuda.so.1, and none loads.");
        if (driver_ == Driver::STUB) std::puts("Stopped after check_support: libcuda.so.1 is the toolkit's stub.");
        std::printf("%s: there is no GPU.\n", driver_ == Driver::REAL ? "The kernels were compiled, but nothing was run"
                                                                      : "No kernel was compiled, and nothing was run");
    }

private:
    enum class Driver { NONE, STUB, REAL };

    static Driver find_driver() {
        auto const library = fe::detail::open_library("libcuda.so.1");
        void* const init = library ? fe::detail::find_symbol(library, "cuInit") : nullptr;
        if (!init) return Driver::NONE;
        return reinterpret_cast<decltype(&cuInit)>(init)(0) == CUDA_ERROR_STUB_LIBRARY ? Driver::STUB : Driver::REAL;
    }

    cudnnHandle_t handle_ = nullptr;
    std::shared_ptr<fe::DeviceProperties> profile_;
    Driver driver_ = Driver::REAL;
};
