// The source of each of our kernels, and its machine code: from memory, from the cache folder, or compiled.
#pragma once

#include "../backend/module.h"
#include "../backend/nvrtc.h"
#include "../backend/threads.h"
#include "../store/cache.h"

namespace cudnn_frontend::detail {

#define CUDNN_FRONTEND_DEVICE_CODE(...) #__VA_ARGS__

/// `kernel` is a function of device.inc, or a body in braces over glue.inc. Nothing of the user's enters the text.
CUDNN_FRONTEND_COLD inline std::string kernel_source(std::string const& kernel, size_t pointers, size_t words) {
    // From SM90 on, a kernel may be launched while the one before it ends, and waits for that itself.
    static constexpr char const* GPU_ONLY = R"(
#if __CUDA_ARCH__ >= 900
#define cudnn_frontend_step cudnn_frontend_step_early
#define WAIT asm volatile("griddepcontrol.wait;" ::: "memory");
#else
#define WAIT
#endif
#define UNROLLED _Pragma("unroll")
inline float from_half(unsigned short h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
inline unsigned short to_half(float x) { unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
inline unsigned short to_bfloat16(float x) {
#if __CUDA_ARCH__ >= 800
    unsigned short h; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;
#else
    unsigned bits = __float_as_uint(x); return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}
constexpr bool HAS_FP8 = __CUDA_ARCH__ >= 890;
inline unsigned to_fp8(float x, int exponent) {
    unsigned short pair = 0;
#if __CUDA_ARCH__ >= 890
    if (exponent == 4) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
    else asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
#endif
    return pair;
}
)";
    static constexpr char const* ERRANDS =
#include "device.inc"
        ;
    static constexpr char const* GLUE =
#include "glue.inc"
        ;
    bool const is_errand = kernel[0] != '{';
    return concat({GPU_ONLY, is_errand ? ERRANDS : GLUE, "struct Parameters { char* p[", pointers, "]; i64 w[",
                   is_errand ? std::max(words, Parameters::WORDS) : words,
                   "]; };\nextern \"C\" __global__ void __launch_bounds__(256", is_errand ? ", 4" : "",
                   ") cudnn_frontend_step(",
                   "const __grid_constant__ Parameters a) { char* const* p = a.p; const i64* w = a.w;\nWAIT ", kernel,
                   is_errand ? "(p, w, {blockIdx.x, gridDim.x});" : "", "}\n"});
}

#undef CUDNN_FRONTEND_DEVICE_CODE

inline std::string kernel_label(std::string const& kernel, int64_t sm) {
    return concat({"kernel ", kernel, " for SM", sm});
}

CUDNN_FRONTEND_COLD inline error_t find_kernel(std::string const& kernel, size_t pointers, size_t words, int64_t sm,
                                               Module const*& found) {
    std::string const label = kernel_label(kernel, sm);
    found = Module::find(label);
    if (found) return {};
    std::string const source = kernel_source(kernel, pointers, words);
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
