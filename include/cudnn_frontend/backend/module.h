// One compiled kernel of our own, and its launch through the driver.
#pragma once

#include "machine.h"

/// Calls a function of the driver that takes just these arguments, and gives an error_t.
#define CUDNN_FRONTEND_DRIVER(name, ...)                                             \
    ::cudnn_frontend::detail::call_driver(                                           \
        [] {                                                                         \
            static void* const at = ::cudnn_frontend::detail::find_in_driver(#name); \
            return at;                                                               \
        }(),                                                                         \
        #name, __VA_ARGS__)

namespace cudnn_frontend::detail {

template <class... Arguments>
error_t call_driver(void* function, char const* name, Arguments... arguments) {
    int const status = function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : 0;
    CUDNN_FRONTEND_REQUIRE(function, CUDA_API_FAILED, "the CUDA driver has no ", name,
                           "; it must be for CUDA 12 or later");
    CUDNN_FRONTEND_REQUIRE(status == 0, CUDA_API_FAILED, name, " failed with CUresult ", status);
    return {};
}

/// The one parameter of every kernel: POINTERS or more pointers, and then its words. A kernel of device.inc has at
/// least WORDS of those. Blobs store kernels with their words, so this layout must not change.
struct Parameters {
    static constexpr size_t POINTERS = 8, WORDS = 56, MOST = 512;
    int64_t values[MOST];
};

class Module {
public:
    static constexpr unsigned THREADS = 256;  ///< In a block.

    /// The module with this key, or null. Each lasts as long as the process, since a CUDA graph may outlive its
    /// launch. A new one is made from `cubin`, if that is given.
    CUDNN_FRONTEND_COLD static Module const* find(std::string const& key, std::string const* cubin = nullptr) {
        static std::mutex mutex;
        static Module* first = nullptr;
        Lock const lock(mutex);
        Module* found = first;
        while (found && found->key_ != key) found = found->next_;
        return found || !cubin ? found : first = new Module(key, *cubin, first);
    }

    std::string const& cubin() const { return cubin_; }

    /// The kernel, for whichever context is current at its launch.
    error_t load(void*& kernel) const {
        kernel = kernel_.load(std::memory_order_acquire);
        return kernel ? error_t{} : load_first(kernel);
    }

    CUDNN_FRONTEND_OUTLINED error_t launch(int64_t blocks, Parameters& parameters, cudaStream_t stream) const {
        void* kernel = nullptr;
        CHECK_CUDNN_FRONTEND_ERROR(load(kernel));
        void* arguments[] = {&parameters};
        // CUlaunchAttribute, for programmatic stream serialization, and CUlaunchConfig.
        alignas(8) static constexpr int EARLY_START[18] = {6, 0, 1};
        struct {
            unsigned grid[3], block[3], shared_bytes;
            cudaStream_t stream;
            int const* attributes;
            unsigned count;
        } const config = {{static_cast<unsigned>(blocks), 1, 1}, {THREADS, 1, 1}, 0, stream, EARLY_START, waits_};
        for (bool retried = false;; retried = true) {
            error_t result = CUDNN_FRONTEND_DRIVER(cuLaunchKernelEx, &config, kernel, arguments, nullptr);
            // A thread that has made no CUDA call has no context, until it is asked for one.
            if (result.is_good() || retried || current_context() == 0) return result;
        }
    }

private:
    /// The name of a kernel that itself waits for the one before it. Others, as in older blobs, must not start early.
    static constexpr char const* WAITING = "cudnn_frontend_step_early";

    Module(std::string key, std::string cubin, Module* next)
        : key_(std::move(key)),
          cubin_(std::move(cubin)),
          next_(next),
          waits_(cubin_.find(WAITING) != std::string::npos) {}

    CUDNN_FRONTEND_COLD error_t load_first(void*& kernel) const {
        Lock const lock(mutex_);
        kernel = kernel_.load();
        if (kernel) return {};
        void* library = nullptr;
        CHECK_CUDNN_FRONTEND_ERROR(CUDNN_FRONTEND_DRIVER(cuLibraryLoadData, &library, cubin_.data(), nullptr, nullptr,
                                                         0U, nullptr, nullptr, 0U));
        CHECK_CUDNN_FRONTEND_ERROR(
            CUDNN_FRONTEND_DRIVER(cuLibraryGetKernel, &kernel, library, waits_ ? WAITING : "cudnn_frontend_step"));
        kernel_.store(kernel, std::memory_order_release);
        return {};
    }

    std::string key_, cubin_;
    Module* next_;
    bool waits_;
    mutable std::mutex mutex_;
    mutable std::atomic<void*> kernel_{nullptr};
};

}  // namespace cudnn_frontend::detail
