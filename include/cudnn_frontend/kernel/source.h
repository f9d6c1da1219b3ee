// The source of each of our kernels, and its machine code: from memory, from the cache folder, or compiled.
#pragma once

#include "../backend/module.h"
#include "../backend/nvrtc.h"
#include "../store/cache.h"

namespace cudnn_frontend::detail {

/// `kernel` is a function of device.inc. Nothing of the user's enters the text.
CUDNN_FRONTEND_COLD inline std::string kernel_source(std::string const& kernel) {
    static constexpr char const* GPU_ONLY = R"(
#define UNROLLED _Pragma("unroll")
inline float from_half(unsigned short h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
inline unsigned short to_half(float x) { unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
)";
#define CUDNN_FRONTEND_DEVICE_CODE(...) #__VA_ARGS__
    static constexpr char const* LIBRARY =
#include "device.inc"
        ;
#undef CUDNN_FRONTEND_DEVICE_CODE
    return concat({GPU_ONLY, LIBRARY, "extern \"C\" __global__ void __launch_bounds__(256) ",
                   "cudnn_frontend_step(const __grid_constant__ Parameters a) { ", kernel, "(a.p, a.w); }\n"});
}

CUDNN_FRONTEND_COLD inline error_t find_kernel(std::string const& kernel, int64_t sm, Module const*& found) {
    std::string const label = concat({"kernel ", kernel, " for SM", sm});
    found = Module::find(label);
    if (found) return {};
    std::string const source = kernel_source(kernel);
    std::string const key = concat({label, " ", Nvrtc::name(), " ", to_hex(hash_bytes(source.data(), source.size()))});
    std::string cubin = PlanCache::instance().read(key);
    if (cubin.empty()) {
        CHECK_CUDNN_FRONTEND_ERROR(Nvrtc::compile(source, sm, cubin));
        PlanCache::instance().write(key, cubin);
        log_line({"compiled the ", label});
    }
    found = Module::find(label, &cubin);
    return {};
}

}  // namespace cudnn_frontend::detail
