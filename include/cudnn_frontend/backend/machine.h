// What a plan depends on besides its graph: the library, its switches and the GPU.
#pragma once

#include "cuda_api.h"

namespace cudnn_frontend::detail {

/// Whether cuDNN missed its precompiled engines or its heuristics. It then goes on in silence with the other engines,
/// and numbers them anew. It has tried to load them by the time that a graph is finalized.
CUDNN_FRONTEND_COLD inline bool lacks_engines() {
    static bool const lacks = !environment("CUDNN_LIB_CONFIG") &&
                              loaded_library("libcudnn_engines_runtime_compiled.so.9") &&
                              !loaded_library("libcudnn_heuristic.so.9");
    return lacks;
}

/// Equal text means that cuDNN makes the same plans. It holds nothing that is particular to one process.
CUDNN_FRONTEND_COLD inline std::string describe_machine_for_plans() {
    std::string text =
        concat({"cuDNN ", get_backend_version(), " CUDA ", CUDNN_FRONTEND_ENTRY(cudnnGetCudartVersion)()});
    for (char const* name : {"NVIDIA_TF32_OVERRIDE", "CUDNN_ERRATA_JSON_FILE", "CUDNN_LIB_CONFIG",
                             "CUDNN_RESCALE_THRESHOLD", "CUDNN_FORWARD_COMPAT_DISABLE"}) {
        if (char const* value = environment(name)) append(text, {" ", name, "=", value});
    }
    if (lacks_engines()) text += " reduced";
    int const device = current_device();
    if (device < 0) return text;
    for (auto attribute :
         {cudaDevAttrComputeCapabilityMajor, cudaDevAttrComputeCapabilityMinor, cudaDevAttrMultiProcessorCount,
          cudaDevAttrMaxSharedMemoryPerBlockOptin, cudaDevAttrL2CacheSize, cudaDevAttrGlobalMemoryBusWidth}) {
        int value = 0;
        (void)check_cuda(CUDNN_FRONTEND_ENTRY(cudaDeviceGetAttribute)(&value, attribute, device), "");
        append(text, {" ", value});
    }
    return text;
}

/// Null if the driver lacks it. A linked program goes through the runtime, and so needs neither libcuda nor libdl.
inline void* find_in_driver(char const* name) {
    void* address = nullptr;
#if defined(NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING)
    address = find_symbol(open_library(DRIVER_NAME), name);
#elif CUDART_VERSION >= 13000
    (void)check_cuda(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, nullptr), "");
#else
    // The runtime would give the signature of its own release, and some changed after 12.0.
    void* find = nullptr;
    (void)check_cuda(cudaGetDriverEntryPoint("cuGetProcAddress", &find, cudaEnableDefault), "");
    if (find)
        reinterpret_cast<int (*)(char const*, void**, int, uint64_t, void*)>(find)(name, &address, 12000, 0, nullptr);
#endif
    return address;
}

/// Names the very GPU, and changes when it is reset, which unloads every kernel. 0 where there is none.
CUDNN_FRONTEND_COLD inline int64_t current_context() {
    int const device = current_device();
    if (device < 0) return 0;
    using Query = int (*)(void*, unsigned long long*);
    static auto const query = reinterpret_cast<Query>(find_in_driver("cuCtxGetId"));
    unsigned long long id = 0;
    // A thread that has made no CUDA call yet has no context. Choosing its device again gives it one.
    if (query && query(nullptr, &id) != 0 && check_cuda(CUDNN_FRONTEND_ENTRY(cudaSetDevice)(device), "").is_good())
        query(nullptr, &id);
    return static_cast<int64_t>(id << 16) + device + 1;
}

}  // namespace cudnn_frontend::detail
