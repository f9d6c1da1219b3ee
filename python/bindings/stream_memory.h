// Device memory for one launch.
#pragma once

#include "bindings.h"

namespace bindings {

/// It is taken and given back in a stream's order, so a capture records both.
class StreamMemory {
public:
    StreamMemory() = default;
    StreamMemory(StreamMemory const&) = delete;
    StreamMemory& operator=(StreamMemory const&) = delete;

    ~StreamMemory() {
        if (CUDNN_FRONTEND_RARELY(memory_)) release_(memory_, stream_);
    }

    char* allocate(int64_t bytes, cudaStream_t stream, char const* action) {
        // The name is overloaded in CUDA's C++ header, so its type is spelled out.
        using Allocate = cudaError_t (*)(void**, size_t, cudaStream_t);
        auto const take = reinterpret_cast<Allocate>(CUDNN_FRONTEND_SYMBOL("cudaMallocAsync").get());
        release_ = CUDNN_FRONTEND_ENTRY(cudaFreeAsync);
        stream_ = stream;
        check(fe::detail::check_cuda(take(&memory_, static_cast<size_t>(bytes), stream), action));
        return static_cast<char*>(memory_);
    }

private:
    void* memory_ = nullptr;
    cudaStream_t stream_ = nullptr;
    cudaError_t (*release_)(void*, cudaStream_t) = nullptr;
};

}  // namespace bindings
