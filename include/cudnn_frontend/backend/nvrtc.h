// Compiles device code with NVRTC. It is loaded on first use, so programs need neither its header nor a link flag.
#pragma once

#include "cudnn_api.h"

namespace cudnn_frontend::detail {

class Nvrtc {
public:
    /// The NVRTC of the CUDA that cuDNN was built for, which cuDNN needs too.
    CUDNN_FRONTEND_COLD static std::string name() {
        size_t const major = CUDNN_FRONTEND_ENTRY(cudnnGetCudartVersion)() / 1000;
#ifdef _WIN32
        return concat({"nvrtc64_", major, "0_0.dll"});
#else
        return concat({"libnvrtc.so.", major});
#endif
    }

    /// Machine code for the architecture `sm`, which needs no GPU.
    CUDNN_FRONTEND_COLD static error_t compile(std::string const& source, int64_t sm, std::string& cubin) {
        Library library = open_library(name().c_str());
        CUDNN_FRONTEND_REQUIRE(library, NVRTC_COMPILATION_FAILED, "cannot load ", name(),
                               "; put NVRTC on the library path");
        using Text = char const*;
        void* program = nullptr;
        int status = reinterpret_cast<int (*)(void**, Text, Text, int, Text*, Text*)>(
            find_symbol(library, "nvrtcCreateProgram"))(&program, source.c_str(), "step.cu", 0, nullptr, nullptr);
        CUDNN_FRONTEND_REQUIRE(status == 0, NVRTC_COMPILATION_FAILED, "nvrtcCreateProgram failed with ", status);

        std::string const architecture = concat({"-arch=sm_", sm});
        Text options[] = {architecture.c_str(), "-std=c++17", "-default-device"};
        status = reinterpret_cast<int (*)(void*, int, Text*)>(find_symbol(library, "nvrtcCompileProgram"))(program, 3,
                                                                                                           options);
        std::string const getter = status == 0 ? "nvrtcGetCUBIN" : "nvrtcGetProgramLog";
        size_t size = 0;
        reinterpret_cast<int (*)(void*, size_t*)>(find_symbol(library, (getter + "Size").c_str()))(program, &size);
        std::string result(size, '\0');
        reinterpret_cast<int (*)(void*, char*)>(find_symbol(library, getter.c_str()))(program, result.data());
        reinterpret_cast<int (*)(void**)>(find_symbol(library, "nvrtcDestroyProgram"))(&program);
        CUDNN_FRONTEND_REQUIRE(status == 0, NVRTC_COMPILATION_FAILED, name(), " cannot compile for SM", sm, ": ",
                               result.c_str());
        cubin.swap(result);
        return {};
    }
};

}  // namespace cudnn_frontend::detail
