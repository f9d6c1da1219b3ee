// What kernel/glue.inc needs of CUDA, on the CPU. A block's threads are fibers, which take turns between barriers.
#pragma once

#include <math.h>
#include <string.h>
#include <ucontext.h>

// NOLINTBEGIN
struct Place {
    unsigned x;
};
static Place threadIdx, blockIdx;

struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

#define UNROLLED
#define __shared__ static
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __expf expf
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __fdividef(a, b) ((a) / (b))
#define rsqrt(x) (1 / sqrt(x))
#define atomicAnd(p, x) (*(p) &= (x))
#define atomicOr(p, x) (*(p) |= (x))

constexpr bool HAS_FP8 = false;
inline unsigned to_fp8(float, int) { return 0; }
inline float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short to_half(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }
inline unsigned short to_bfloat16(float x) {
    unsigned const bits = __float_as_uint(x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

using Kernel = void (*)(char* const*, long long const*);
static ucontext_t scheduler, fibers[256];
static unsigned running, progress;

/// Waits for the SIZE threads of the caller's block or warp.
template <unsigned SIZE>
void meet() {
    static unsigned long long arrivals[256 / SIZE];
    unsigned long long& count = arrivals[threadIdx.x / SIZE];
    ++progress;
    for (auto const round = count++ / SIZE; count / SIZE == round;) swapcontext(&fibers[threadIdx.x], &scheduler);
}

inline void __syncthreads() { meet<256>(); }

/// What `use` makes of the values that the lanes of a warp give.
template <class T, class Use>
auto exchange(T x, Use use) {
    static T all[256];
    all[threadIdx.x] = x;
    meet<32>();
    auto const result = use(all + threadIdx.x / 32 * 32);
    meet<32>();
    return result;
}

template <class T>
T __shfl_sync(unsigned, T x, int lane) {
    return exchange(x, [&](T const* all) { return all[lane]; });
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T x, int mask) {
    return __shfl_sync(lanes, x, threadIdx.x % 32 ^ mask);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
    return exchange(vote, [](bool const* all) {
        unsigned bits = 0;
        for (int i = 0; i < 32; ++i) bits |= unsigned{all[i]} << i;
        return bits;
    });
}

/// Blocks and threads go from the last to the first, so that nothing can count on their natural order.
inline void launch(Kernel kernel, bool meets, long long blocks, char* const* p, long long const* w) {
    static char stacks[256][1 << 16];
    static bool has_ended[256];
    static struct {
        Kernel kernel;
        char* const* p;
        long long const* w;
    } call;
    call = {kernel, p, w};
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
        for (threadIdx.x = running = 256; threadIdx.x-- > 0;) {
            if (!meets) {
                kernel(p, w);
                continue;
            }
            ucontext_t& fiber = fibers[threadIdx.x];
            getcontext(&fiber);
            fiber.uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]};
            fiber.uc_link = &scheduler;
            has_ended[threadIdx.x] = false;
            makecontext(
                &fiber, [] { call.kernel(call.p, call.w), has_ended[threadIdx.x] = true, --running, ++progress; }, 0);
        }
        while (meets && running) {
            progress = 0;
            for (threadIdx.x = 256; threadIdx.x-- > 0;) {
                if (!has_ended[threadIdx.x]) swapcontext(&scheduler, &fibers[threadIdx.x]);
            }
            if (!progress) __builtin_trap();  // Some threads missed a barrier.
        }
    }
}

#define CUDNN_FRONTEND_DEVICE_CODE(...) __VA_ARGS__
#include "cudnn_frontend/kernel/glue.inc"
// NOLINTEND
