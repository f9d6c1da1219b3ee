// What timing a plan needs of CUDA: memory, and a clock that the host's speed does not affect.
#pragma once

#include <mutex>  // Also for std::chrono::steady_clock: in C++20, <chrono> itself takes long to compile.

#include "cuda_api.h"

namespace cudnn_frontend::detail {

template <class Clock = std::chrono::steady_clock>
double host_seconds() {
    return static_cast<double>(Clock::now().time_since_epoch().count()) * Clock::period::num / Clock::period::den;
}

inline error_t synchronize(cudaStream_t stream) {
    return check_cuda(CUDNN_FRONTEND_ENTRY(cudaStreamSynchronize)(stream), "the work on the GPU");
}

/// Between any two kinds of memory.
inline error_t copy_memory(void* target, void const* source, int64_t bytes, cudaStream_t stream) {
    auto const copy = CUDNN_FRONTEND_ENTRY(cudaMemcpyAsync);
    return check_cuda(copy(target, source, static_cast<size_t>(bytes), cudaMemcpyDefault, stream), "cudaMemcpyAsync");
}

class DeviceMemory : Pinned {
public:
    ~DeviceMemory() { release(); }

    char* data() const { return static_cast<char*>(memory_); }

    /// Growing loses the contents.
    error_t reserve(int64_t bytes) {
        if (bytes <= bytes_) return {};
        release();
        auto const allocate = CUDNN_FRONTEND_OVERLOADED_ENTRY(cudaError_t(*)(void**, size_t), cudaMalloc);
        CHECK_CUDNN_FRONTEND_ERROR(check_cuda(allocate(&memory_, static_cast<size_t>(bytes)), "cudaMalloc"));
        bytes_ = bytes;
        return {};
    }

private:
    void release() {
        if (bytes_ > 0) CUDNN_FRONTEND_ENTRY(cudaFree)(memory_);
        memory_ = nullptr;
        bytes_ = 0;
    }

    void* memory_ = nullptr;
    int64_t bytes_ = 0;
};

/// Holds a stream back while work is enqueued. Without it, kernels that are shorter than their launch all take as long
/// as the host does.
template <class Clock = std::chrono::steady_clock>
class StreamHold : Pinned {
public:
    explicit StreamHold(cudaStream_t stream) : stream_(stream) {}

    ~StreamHold() {
        release();
        if (begun_) (void)synchronize(stream_);
    }

    error_t begin() {
        begun_ = true;
        return check_cuda(CUDNN_FRONTEND_ENTRY(cudaLaunchHostFunc)(stream_, wait, this), "cudaLaunchHostFunc");
    }

    void release() { released_ = true; }

private:
    // It gives up, since a launch may itself wait for the stream.
    static void CUDART_CB wait(void* self) {
        double const deadline = host_seconds<Clock>() + 0.005;
        while (!static_cast<StreamHold*>(self)->released_ && host_seconds<Clock>() < deadline) {
        }
    }

    cudaStream_t stream_;
    bool begun_ = false;
    std::atomic<bool> released_{false};
};

}  // namespace cudnn_frontend::detail
