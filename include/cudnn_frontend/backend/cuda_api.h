// The few CUDA runtime calls that the library makes itself.
#pragma once

#include "cudnn_api.h"

namespace cudnn_frontend::detail {

/// Also clears the runtime's last error, so that the program's own next check does not find ours.
CUDNN_FRONTEND_OUTLINED inline error_t check_cuda(cudaError_t status, char const* action) {
    if (status == cudaSuccess) return {};
    CUDNN_FRONTEND_ENTRY(cudaGetLastError)();
    return fail(error_code_t::CUDA_API_FAILED, {action, " failed with ", CUDNN_FRONTEND_ENTRY(cudaGetErrorName)(status),
                                                ": ", CUDNN_FRONTEND_ENTRY(cudaGetErrorString)(status)});
}

/// The ordinal of this thread's device, or -1 where there is no GPU, driver or runtime.
inline int current_device() {
    int device = -1;
    bool const has_runtime = CUDNN_FRONTEND_HAS_ENTRY(cudaGetDevice);
    return has_runtime && check_cuda(CUDNN_FRONTEND_ENTRY(cudaGetDevice)(&device), "").is_good() ? device : -1;
}

/// 10 * major + minor of this thread's device, or 0 where there is none.
CUDNN_FRONTEND_OUTLINED inline int current_sm_version() {
    int const device = current_device();
    if (device < 0) return 0;
    int major = 0;
    int minor = 0;
    auto const get = CUDNN_FRONTEND_ENTRY(cudaDeviceGetAttribute);
    bool const known = check_cuda(get(&major, cudaDevAttrComputeCapabilityMajor, device), "").is_good() &&
                       check_cuda(get(&minor, cudaDevAttrComputeCapabilityMinor, device), "").is_good();
    return known ? major * 10 + minor : 0;
}

/// The stream that cuDNN launches on. Null is spelled out, as it means another stream in per-thread builds.
inline error_t stream_of(cudnnHandle_t handle, cudaStream_t& stream) {
    CHECK_CUDNN_FRONTEND_ERROR(check_cudnn(get_stream(handle, &stream), "cudnnGetStream"));
    if (!stream) stream = cudaStreamLegacy;
    return {};
}

inline error_t is_capturing(cudaStream_t stream, bool& capturing) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    auto result = check_cuda(CUDNN_FRONTEND_ENTRY(cudaStreamIsCapturing)(stream, &status), "cudaStreamIsCapturing");
    capturing = status != cudaStreamCaptureStatusNone;
    return result;
}

/// From `begin` until destruction, the handle's work is captured on a private stream and thrown away.
class DiscardedCapture : Pinned {
public:
    explicit DiscardedCapture(cudnnHandle_t handle) : handle_(handle) {}

    error_t begin() {
        CHECK_CUDNN_FRONTEND_ERROR(check_cudnn(get_stream(handle_, &original_), "cudnnGetStream"));
        CHECK_CUDNN_FRONTEND_ERROR(check_cuda(
            CUDNN_FRONTEND_ENTRY(cudaStreamCreateWithFlags)(&stream_, cudaStreamNonBlocking), "cudaStreamCreate"));
        CHECK_CUDNN_FRONTEND_ERROR(check_cudnn(set_stream(handle_, stream_), "cudnnSetStream"));
        return check_cuda(CUDNN_FRONTEND_ENTRY(cudaStreamBeginCapture)(stream_, cudaStreamCaptureModeRelaxed),
                          "cudaStreamBeginCapture");
    }

    ~DiscardedCapture() {
        if (!stream_) return;
        cudaGraph_t graph = nullptr;
        (void)check_cuda(CUDNN_FRONTEND_ENTRY(cudaStreamEndCapture)(stream_, &graph), "cudaStreamEndCapture");
        if (graph) CUDNN_FRONTEND_ENTRY(cudaGraphDestroy)(graph);
        set_stream(handle_, original_);
        CUDNN_FRONTEND_ENTRY(cudaStreamDestroy)(stream_);
    }

private:
    cudnnHandle_t handle_;
    cudaStream_t original_ = nullptr;
    cudaStream_t stream_ = nullptr;
};

/// Measures GPU time on one stream.
class Stopwatch : Pinned {
public:
    explicit Stopwatch(cudaStream_t stream) : stream_(stream) {}

    ~Stopwatch() {
        for (cudaEvent_t event : {start_, stop_}) {
            if (event) CUDNN_FRONTEND_ENTRY(cudaEventDestroy)(event);
        }
    }

    error_t start() { return record(start_); }

    /// Waits for the work since `start`.
    error_t stop(float& milliseconds) {
        CHECK_CUDNN_FRONTEND_ERROR(record(stop_));
        CHECK_CUDNN_FRONTEND_ERROR(check_cuda(CUDNN_FRONTEND_ENTRY(cudaEventSynchronize)(stop_), "the timed kernel"));
        return check_cuda(CUDNN_FRONTEND_ENTRY(cudaEventElapsedTime)(&milliseconds, start_, stop_),
                          "cudaEventElapsedTime");
    }

private:
    error_t record(cudaEvent_t& event) {
        if (!event) {
            CHECK_CUDNN_FRONTEND_ERROR(check_cuda(
                CUDNN_FRONTEND_ENTRY(cudaEventCreateWithFlags)(&event, cudaEventDefault), "cudaEventCreate"));
        }
        return check_cuda(CUDNN_FRONTEND_ENTRY(cudaEventRecord)(event, stream_), "cudaEventRecord");
    }

    cudaStream_t stream_;
    cudaEvent_t start_ = nullptr;
    cudaEvent_t stop_ = nullptr;
};

}  // namespace cudnn_frontend::detail
