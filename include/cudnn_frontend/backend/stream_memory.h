// Device memory for one launch.
#pragma once

#include "machine.h"

namespace cudnn_frontend::detail {

/// It is taken and given back in a stream's order, so a capture records both.
class StreamMemory : Pinned {
public:
    ~StreamMemory() {
        if (CUDNN_FRONTEND_RARELY(memory_)) release_(memory_, stream_);
    }

    char* data() const { return static_cast<char*>(memory_); }

    CUDNN_FRONTEND_OUTLINED error_t allocate(int64_t bytes, cudaStream_t stream, char const* action) {
        using Allocate = cudaError_t (*)(void**, size_t, cudaStream_t);
        auto const take = CUDNN_FRONTEND_OVERLOADED_ENTRY(Allocate, cudaMallocAsync);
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
