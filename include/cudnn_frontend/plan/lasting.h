// Which of cuDNN's refusals are due to the graph alone, and so may be kept.
#pragma once

#include "../backend/nvrtc.h"

namespace cudnn_frontend::detail {

/// Whether each status in cuDNN's reasons is one that refuses, and none tells of the installation or of a shortage.
CUDNN_FRONTEND_COLD inline bool is_lasting(std::string const& reasons) {
    for (char const* sign :
         {"PREREQUISITE", "SUBLIBRARY", "INCOMPATIBLE_CUDA", "cublas_handle", "nvrtc", "NVRTC", "driver", "Driver",
          "CUDA_ERROR", "cudaError", "CUDA_SUCCESS", "cudaSuccess", "ALLOC", "out of memory"}) {
        if (reasons.find(sign) != std::string::npos) return false;
    }
    for (size_t at = 0; (at = reasons.find("CUDNN_STATUS_", at)) != std::string::npos;) {
        at += 13;
        auto const is = [&](char const* start) { return reasons.compare(at, std::strlen(start), start) == 0; };
        // The last is how one engine refuses two products that are no attention.
        if (!is("NOT_SUPPORTED") && !is("BAD_PARAM") &&
            !is("INTERNAL_ERROR_UNEXPECTED_VALUE; Reason: The mode for fused attention was not found"))
            return false;
    }
    return true;
}

/// The same for a plan that failed to build for the architecture `sm`.
CUDNN_FRONTEND_COLD inline bool is_lasting_failure(std::string const& message, int64_t sm) {
    if (message.find("compilationResult != NVRTC_SUCCESS") == std::string::npos)
        return message.find("CUDNN_STATUS_NOT_SUPPORTED") != std::string::npos && is_lasting(message);
    // cuDNN says just this whether its source is wrong or NVRTC is broken, so NVRTC must show that it works.
    std::string cubin;
    return Nvrtc::compile("__global__ void nothing() {}", sm, cubin).is_good();
}

}  // namespace cudnn_frontend::detail
