// Device memory for one launch.
#pragma once

#include "machine.h"

namespace cudnn_frontend::detail {

/// It is taken and given back in a stream's order, so a capture records both.
class StreamMemory {
public:
    StreamMemory() = default;
    StreamMemory(StreamMemory const&) = delete;
    StreamMemory& operator=(StreamMemory const&) = delete;

    ~StreamMemory() {
        if (CUDNN_FRONTEND_RARELY(memory_)) release_(memory_, stream_);
    }

    char* data() const { return static_cast<char*>(memory_); }

    CUDNN_FRONTEND_OUTLINED error_t allocate(int64_t bytes, cudaStream_t stream, char const* action) {
        // CUDA's C++ header overloads the name, so its type is spelled out.
        using Allocate = cudaError_t (*)(void**, size_t, cudaStream_t);
#ifdef NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
        auto const take = reinterpret_cast<Allocate>(CUDNN_FRONTEND_SYMBOL("cudaMallocAsync").get());
#else
        Allocate const take = ::cudaMallocAsync;
#endif
        release_ = CUDNN_FRONTEND_ENTRY(cudaFreeAsync);
        stream_ = stream;
        return check_cuda(take(&memory_, static_cast<size_t>(bytes), stream), action);
    }

private:
    void* memory_ = nullptr;
    cudaStream_t stream_ = nullptr;
    cudaError_t (*release_)(void*, cudaStream_t) = nullptr;
};

}  // namespace cudnn_frontend::detail
