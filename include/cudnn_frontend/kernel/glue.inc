// The device code that generated kernels are made of. Like device.inc, it becomes a string, includes no CUDA header,
// and runs on the CPU in the tests. glue.h writes each kernel's few lines, and lays out its words.
// It is in pieces because some compilers limit the length of a literal.

// Element types, under the names of DataType_t. `get` and `put` go between an element's bits and its value.
CUDNN_FRONTEND_DEVICE_CODE(
typedef long long i64;
typedef unsigned long long u64;
typedef unsigned u32;

template <class T> constexpr bool IS_REAL = false;
template <> constexpr bool IS_REAL<float> = true;
template <> constexpr bool IS_REAL<double> = true;

template <class V, int N> struct Format { typedef V Value; static constexpr int BITS = N; };
struct DOUBLE : Format<double, 64> {
    static double get(u64 c) { return __longlong_as_double(c); }
    static u64 put(double x) { return __double_as_longlong(x); }
};
struct FLOAT : Format<float, 32> {
    static float get(u32 c) { return __uint_as_float(c); }
    static u32 put(float x) { return __float_as_uint(x); }
};
typedef FLOAT FAST_FLOAT_FOR_FP8;
struct HALF : Format<float, 16> {
    static float get(u32 c) { return from_half(c); }
    static u32 put(float x) { return to_half(x); }
};
struct BFLOAT16 : Format<float, 16> {
    static float get(u32 c) { return __uint_as_float(c << 16); }
    static u32 put(float x) { return to_bfloat16(x); }
};
// E bits of exponent and M of fraction. Values stop at the code TOP, and those above it are infinity or NaN.
template <int E, int M, u32 TOP> struct Small : Format<float, 1 + E + M> {
    static constexpr u32 BIAS = (1 << (E - 1)) - 1, SIGN = 1 << (E + M);
    static float get(u32 c) {
        u32 size = c & (SIGN - 1), sign = (c & SIGN) << (31 - E - M);
        if (size > TOP) return __uint_as_float(sign | (E == 5 && size == TOP + 1 ? 0x7F800000 : 0x7FFFFFFF));
        return __uint_as_float(sign | size << (23 - M)) * __uint_as_float((254 - BIAS) << 23);
    }
    static u32 put(float x) {
        if (HAS_FP8 && E > 2) return to_fp8(x, E);
        if (x != x) return SIGN - 1;
        float size = fminf(fabsf(x), get(TOP));
        u32 exponent = __float_as_uint(size) >> 23, least = 128 - BIAS;
        exponent = exponent < least ? least : exponent;
        u32 steps = (u32)rintf(size * __uint_as_float((254 + M - exponent) << 23));
        return (__float_as_uint(x) >> 31) * SIGN + ((exponent - least) << M) + steps;
    }
};
typedef Small<4, 3, 0x7E> FP8_E4M3;
typedef Small<5, 2, 0x7B> FP8_E5M2;
typedef Small<2, 1, 0x7> FP4_E2M1;
struct FP8_E8M0 : Format<float, 8> {
    static float get(u32 c) { return __uint_as_float(c == 0 ? 0x400000 : c == 255 ? 0x7FFFFFFF : c << 23); }
    static u32 put(float x) {
        u32 bits = __float_as_uint(x), c = (bits + 0x400000) >> 23;
        return x != x ? 255 : x <= 0 || bits < 0x600000 ? 0 : c < 254 ? c : 254;
    }
};
// Reals are rounded to the nearest, and all values stop at the limits.
template <class V, int N, i64 LOW, i64 HIGH> struct Integer : Format<V, N> {
    static V get(u64 c) { return N == 4 ? (V)((int)(c ^ 8) - 8) : (V)c; }
    template <class S> static u64 put(S x) {
        i64 n;
        if constexpr (IS_REAL<S>) n = x != x ? 0 : x <= (S)LOW ? LOW : x >= (S)HIGH ? HIGH : (i64)rint(x);
        else n = (i64)x < LOW ? LOW : (i64)x > HIGH ? HIGH : (i64)x;
        return (u64)n & ~0ULL >> (64 - N);
    }
};
typedef Integer<i64, 64, -0x7FFFFFFFFFFFFFFF - 1, 0x7FFFFFFFFFFFFFFF> INT64;
typedef Integer<int, 32, -0x80000000LL, 0x7FFFFFFF> INT32;
typedef Integer<u32, 32, 0, 0xFFFFFFFF> UINT32;
typedef Integer<signed char, 8, -128, 127> INT8;
typedef Integer<unsigned char, 8, 0, 255> UINT8;
typedef Integer<signed char, 4, -8, 7> INT4;
template <int N> struct Truth : Format<bool, N> {
    static bool get(u32 c) { return c; }
    static u32 put(bool x) { return x; }
};
typedef Truth<1> BOOLEAN;
typedef Truth<8> BYTE_BOOLEAN;

// NVRTC 13.0 takes two conversions from DOUBLE to FLOAT for one if only their high words differ, as they do for 0 and 1.
// So the next two functions make no such conversion.

// Narrow types are reached through FLOAT. A first rounding to an odd last bit leaves the second one right.
inline float odd_float(double x) {
    u64 c = __double_as_longlong(x), digits = c << 12 >> 12;
    int exponent = (int)(c >> 52 & 0x7FF) - 897, shift = exponent >= 0 ? 29 : exponent > -34 ? 29 - exponent : 63;
    u32 beyond = exponent == 1150 && digits ? 0x7FFFFFFF : 0x7F800000;
    digits |= (u64)(exponent > -897) << 52;
    u32 size = ((u32)(exponent > 0 ? exponent : 0) << 23) + (u32)(digits >> shift) | (digits << (64 - shift) != 0);
    return __uint_as_float((u32)(c >> 63) << 31 | (exponent > 253 ? beyond : size));
}

template <class T, class S> auto cast(S x) {
    if constexpr (T::BITS == 64 && sizeof(S) == 1) return x; else return T::get(T::put(x));
}
)

// Functions, under the names of PointwiseMode_t. An activation's parameters come last.
CUDNN_FRONTEND_DEVICE_CODE(
template <class T> T ADD(T a, T b) { return a + b; }
template <class T> T SUB(T a, T b) { return a - b; }
template <class T> T MUL(T a, T b) { return a * b; }
template <class T> T ADD_SQUARE(T a, T b) { return a + b * b; }
template <class T> T DIV(T a, T b) { return IS_REAL<T> || (b != 0 && b + 1 != 0) ? a / b : a * b; }
template <class T> T MOD(T a, T b) { if constexpr (IS_REAL<T>) return fmod(a, b); else return a - DIV(a, b) * b; }
template <class T> T MAX(T a, T b) { return a > b || a != a ? a : b; }
template <class T> T MIN(T a, T b) { return a < b || a != a ? a : b; }
template <class T> T IDENTITY(T x) { return x; }
template <class T> T NEG(T x) { return -x; }
template <class T> T ABS(T x) { if constexpr (IS_REAL<T>) return fabs(x); else return x < 0 ? -x : x; }
template <class T> T CEIL(T x) { if constexpr (IS_REAL<T>) return ceil(x); else return x; }
template <class T> T FLOOR(T x) { if constexpr (IS_REAL<T>) return floor(x); else return x; }
template <class T> T POW(T a, T b) { return pow(a, b); }
template <class T> T SQRT(T x) { return sqrt(x); }
template <class T> T RSQRT(T x) { return rsqrt(x); }
template <class T> T RECIPROCAL(T x) { return 1 / x; }
template <class T> T EXP(T x) { return exp(x); }
template <class T> T LOG(T x) { return log(x); }
template <class T> T SIN(T x) { return sin(x); }
template <class T> T COS(T x) { return cos(x); }
template <class T> T TAN(T x) { return tan(x); }
template <class T> T ERF(T x) { return erf(x); }
template <class T> bool CMP_EQ(T a, T b) { return a == b; }
template <class T> bool CMP_NEQ(T a, T b) { return a != b; }
template <class T> bool CMP_GT(T a, T b) { return a > b; }
template <class T> bool CMP_GE(T a, T b) { return a >= b; }
template <class T> bool CMP_LT(T a, T b) { return a < b; }
template <class T> bool CMP_LE(T a, T b) { return a <= b; }
template <class T> bool LOGICAL_AND(bool a, bool b) { return a && b; }
template <class T> bool LOGICAL_OR(bool a, bool b) { return a || b; }
template <class T> bool LOGICAL_NOT(bool x) { return !x; }
template <class T> T BINARY_SELECT(T a, T b, bool keep) { return keep ? a : b; }

template <class T> T SIGMOID_FWD(T x) {
    if constexpr (sizeof(T) == 4) return __fdividef(1.0f, 1 + __expf(-x)); else return 1 / (1 + exp(-x));
}
template <class T> T SIGMOID_BWD(T dy, T x) { T e = SIGMOID_FWD(-fabs(x)); return dy * e * (1 - e); }
template <class T> T TANH_FWD(T x) { return tanh(x); }
template <class T> T TANH_BWD(T dy, T x) { return 4 * SIGMOID_BWD(dy, 2 * x); }
template <class T> T RELU_FWD(T x) { return x < 0 ? 0 : x; }
template <class T> T RELU_BWD(T dy, T x) { return dy * (x > 0); }
template <class T> T RELU_FWD(T x, T low, T high, T leak) {
    return x < low ? (leak != 0 ? low + leak * (x - low) : low) : x > high ? high : x;
}
template <class T> T RELU_BWD(T dy, T x, T low, T high, T leak) { return dy * (x <= low ? leak : x < high); }
template <class T> T ELU_FWD(T x, T alpha) { return x > 0 ? x : alpha * expm1(x); }
template <class T> T ELU_BWD(T dy, T x, T alpha) { return x > 0 ? dy : dy * alpha * exp(x); }
template <class T> T SOFTPLUS_FWD(T x, T beta) { return (MAX<T>(beta * x, 0) + log1p(exp(-fabs(beta * x)))) / beta; }
template <class T> T SOFTPLUS_BWD(T dy, T x, T beta) { return dy * SIGMOID_FWD(beta * x); }
template <class T> T SWISH_FWD(T x, T beta) { return x * SIGMOID_FWD(beta * x); }
template <class T> T SWISH_BWD(T dy, T x, T beta) { T s = SIGMOID_FWD(beta * x); return dy * s * (1 + beta * x * (1 - s)); }
template <class T> T normal_share(T x) { return (T)0.5 + (T)0.5 * erf(x * (T)0.70710678118654752); }
template <class T> T GELU_FWD(T x) { return x * normal_share(x); }
template <class T> T GELU_BWD(T dy, T x) { return dy * (normal_share(x) + x * exp(x * x / -2) * (T)0.39894228040143268); }
// Half of 1 + tanh(z) is the sigmoid of 2 z.
template <class T> T gelu_share(T x) { return SIGMOID_FWD((T)1.5957691216057307 * x * (1 + (T)0.044715 * x * x)); }
template <class T> T GELU_APPROX_TANH_FWD(T x) { return x * gelu_share(x); }
template <class T> T GELU_APPROX_TANH_BWD(T dy, T x) {
    T s = gelu_share(x), slope = s * (1 - s) * x;
    return dy * (s + (slope + slope * x * x * (T)0.134145) * (T)1.5957691216057307);
}

// The least number of a float type with `fraction` bits that is not below x. Its steps end at the exponent `least`.
template <class T> T ROUND_UP(T x, T fraction, T least) {
    int exponent;
    frexp(x, &exponent);
    T step = ldexp((T)1, (x > 0 && exponent - 1 > least ? exponent - 1 : (int)least) - (int)fraction);
    return MAX<T>(ceil(x / step), 1) * step;
}

// Whether the first word of Philox4x32-10 is below the limit.
template <class T> T PHILOX(T index, T seed, T offset, T limit) {
    u32 a = index, b = index >> 32, c = offset, d = offset >> 32, low = seed, high = seed >> 32;
    UNROLLED for (int round = 0; round < 10; ++round, low += 0x9E3779B9, high += 0xBB67AE85) {
        u64 first = (u64)0xD2511F53 * a, second = (u64)0xCD9E8D57 * c;
        a = (u32)(second >> 32) ^ b ^ low, b = second, c = (u32)(first >> 32) ^ d ^ high, d = first;
    }
    return a < limit;
}

template <class T> T ADD_START() { return 0; }
template <class T> T MUL_START() { return 1; }
template <class T> T MIN_START() { if constexpr (IS_REAL<T>) return __uint_as_float(0x7F800000); else return ~0ULL >> 1; }
template <class T> T MAX_START() { return -MIN_START<T>() - 1; }
)

// Where each thread works, and how it reaches memory.
CUDNN_FRONTEND_DEVICE_CODE(
// The axes are in two groups, X and Y, each counted through as one. A thread has U runs of V elements along the first
// axis of X. Its runs lie along X in ROWS and along Y in COLUMNS, which is what is reduced; TURNED makes them neighbours.
// The words: log2 of the threads along X; the runs in X; the size of Y; a block's share of the way that the runs take;
// the blocks along X; the elements between partial results; and then the dims.
enum { ROWS, COLUMNS, TURNED };
template <class Index, int FORM, int LENGTH, int RUNS, int XS, int YS> struct Tile {
    typedef Index I;
    static constexpr int V = LENGTH, U = RUNS, RANK = XS + YS;
    static constexpr bool IN_ROWS = FORM == ROWS;
    const i64* w;
    I begin, end, step, own, other, part, c[U][RANK];
    bool inside, valid[U];

    Tile(const i64* words) : w(words) {
        int shift = w[0];
        I x = threadIdx.x & ((1 << shift) - 1), y = threadIdx.x >> shift;
        I block_y = IN_ROWS && !YS ? 0 : blockIdx.x / (u32)w[4], block_x = blockIdx.x - block_y * (u32)w[4];
        own = IN_ROWS ? x : y;
        step = IN_ROWS ? 1 << shift : 256 >> shift;
        part = IN_ROWS ? block_x : block_y;
        other = IN_ROWS ? (block_y << (8 - shift)) + y : (block_x << shift) + x;
        inside = other < (I)w[1 + IN_ROWS];
        other = inside ? other : 0;
        begin = part * (I)w[3];
        end = MIN<I>(begin + (I)w[3], w[2 - IN_ROWS]);
        seek(begin);
    }
    // A run outside the tensor reads another one, so that loads need no branch.
    void seek(I at) {
        UNROLLED for (int u = 0; u < U; ++u) {
            I i = at + own + (FORM == TURNED ? 0 : u * step);
            valid[u] = inside && i < end;
            i = i < end ? i : end - 1;
            I rest[2] = {IN_ROWS ? i : other, IN_ROWS ? other : i};
            UNROLLED for (int axis = 0; axis < RANK; ++axis) {
                I &left = rest[axis >= XS], dim = w[6 + axis], next = axis == XS - 1 || axis == RANK - 1 ? 0 : left / dim;
                c[u][axis] = left - next * dim;
                left = next;
            }
            c[u][0] *= V;
            if constexpr (FORM == TURNED) c[u][XS] = c[u][XS] * U + u;
        }
    }
};

template <int BYTES, bool STORE> void transfer(u32* c, char* p) {
    if constexpr (BYTES == 1) { if (STORE) *p = *c; else *c = *(unsigned char*)p; }
    else if constexpr (BYTES == 2) { if (STORE) *(unsigned short*)p = *c; else *c = *(unsigned short*)p; }
    else if constexpr (BYTES == 4) { if (STORE) *(u32*)p = *c; else *c = *(u32*)p; }
    else if constexpr (BYTES == 8) {
        if (STORE) *(uint2*)p = uint2{c[0], c[1]};
        else { uint2 x = *(uint2*)p; c[0] = x.x, c[1] = x.y; }
    } else UNROLLED for (int i = 0; i < BYTES / 4; i += 4, p += 16) {
        if (STORE) *(uint4*)p = uint4{c[i], c[i + 1], c[i + 2], c[i + 3]};
        else { uint4 x = *(uint4*)p; c[i] = x.x, c[i + 1] = x.y, c[i + 2] = x.z, c[i + 3] = x.w; }
    }
}

// One element on its own. `s` has an offset and four strides.
inline i64 place(const i64* s, i64 b, i64 h, i64 q, i64 k) { return s[0] + b * s[1] + h * s[2] + q * s[3] + k * s[4]; }
template <class T> auto element(char* p, i64 i) {
    u32 c[2] = {};
    transfer<T::BITS / 8, false>(c, p + i * (T::BITS / 8));
    return T::get((u64)c[1] << 32 | c[0]);
}

// A tensor's elements in one tile. Along a run it has one element, neighbours, or elements with a stride; ACROSS has
// neighbours from run to run. A SCALAR is in place of the pointer, and COUNTS gives each element's position.
// Its words are the offset and the strides, and AXES has a bit for each stride that is not 0.
enum { ONE, NEIGHBOURS, STRIDED, ACROSS, SCALAR, COUNTS };
template <class Tile, class T, int MODE, u32 AXES> struct Access {
    typedef typename Tile::I I;
    static constexpr bool PACKED = MODE == NEIGHBOURS || MODE == ACROSS;
    static constexpr int RUNS = MODE == ACROSS ? Tile::V : Tile::U, BITS = PACKED || T::BITS > 32 ? T::BITS : 32;
    static constexpr int LENGTH = MODE == ACROSS ? Tile::U : MODE == ONE ? 1 : Tile::V, WORDS = (LENGTH * BITS + 31) / 32;
    const Tile& t;
    char* p;
    const i64* w;
    u32 codes[RUNS][WORDS];

    I offset(int u, int v) const {
        I at = (I)w[0] + v * (I)w[1];
        UNROLLED for (int axis = 0; axis < Tile::RANK; ++axis) {
            if (AXES >> axis & 1) at += t.c[u][axis] * (MODE == NEIGHBOURS && axis == 0 ? 1 : (I)w[1 + axis]);
        }
        return at;
    }
    template <bool STORE> void move(int run, I shift) {
        if constexpr (PACKED) {
            u64 at = (MODE == ACROSS ? offset(0, run) : offset(run, 0)) + shift;
            transfer<LENGTH * BITS / 8, STORE>(codes[run], p + (BITS < 8 ? at * BITS / 8 : at * (BITS / 8)));
        } else UNROLLED for (int v = 0; v < LENGTH; ++v) {
            u64 at = offset(run, v) + shift, address = (u64)p + at * T::BITS / 8;
            u32 *code = codes[run] + v * BITS / 32, mask = ~0U >> (BITS - T::BITS), bit = at * T::BITS % 8;
            if constexpr (T::BITS >= 8) transfer<T::BITS / 8, STORE>(code, p + at * (T::BITS / 8));
            else if (!STORE) *code = *(unsigned char*)address >> bit & mask;
            else {
                // Other threads own the rest of the byte.
                bit += address % 4 * 8;
                atomicAnd((u32*)(address & ~3ULL), ~(mask << bit));
                atomicOr((u32*)(address & ~3ULL), *code << bit);
            }
        }
    }
    void load() {
        if constexpr (MODE < SCALAR) UNROLLED for (int run = 0; run < RUNS; ++run) move<false>(run, 0);
    }
    void store() {
        UNROLLED for (int run = 0; run < RUNS; ++run) if (t.valid[MODE == ACROSS ? 0 : run]) move<true>(run, 0);
    }
    // For what has one value along the reduced axes.
    void store_once() { if (t.inside && t.own == 0) move<true>(0, t.part * (I)t.w[5]); }

    typename T::Value operator()(int u, int v) const {
        if constexpr (MODE == COUNTS) return offset(u, v);
        if constexpr (MODE == SCALAR) return T::get((u64)p & ~0ULL >> (64 - T::BITS));
        int bit = (MODE == ACROSS ? u : v % LENGTH) * BITS;
        const u32* code = codes[MODE == ACROSS ? v : u] + bit / 32;
        if constexpr (BITS == 64) return T::get((u64)code[1] << 32 | code[0]);
        else return T::get(*code >> bit % 32 & ~0U >> (32 - BITS));
    }
    template <class S> void set(int u, int v, S x) {
        if (MODE == ONE && v > 0) return;
        int bit = (MODE == ACROSS ? u : v) * BITS;
        u32* code = codes[MODE == ACROSS ? v : u] + bit / 32;
        u64 bits = T::put(x);
        *code = (bit % 32 ? *code : 0) | (u32)bits << bit % 32;
        if constexpr (BITS == 64) code[1] = bits >> 32;
    }
};

// A reduction. Its order is fixed, and after `finish` all the threads that shared it have its result.
template <class Tile, class T, T F(T, T)> struct Total {
    const Tile& t;
    T lanes[Tile::V];

    Total(const Tile& tile, T start) : t(tile) { UNROLLED for (int v = 0; v < Tile::V; ++v) lanes[v] = start; }
    void add(int u, int v, T x) { if (t.valid[u]) lanes[v] = F(lanes[v], x); }
    T operator()(int, int v) const { return lanes[Tile::IN_ROWS ? 0 : v]; }
    void finish() {
        int low = Tile::IN_ROWS ? 1 : 1 << t.w[0], high = Tile::IN_ROWS ? 1 << t.w[0] : 256, first = MAX(low, 32);
        UNROLLED for (int v = 1; Tile::IN_ROWS && v < Tile::V; ++v) lanes[0] = F(lanes[0], lanes[v]);
        UNROLLED for (int v = 0; v < (Tile::IN_ROWS ? 1 : Tile::V); ++v) {
            T& x = lanes[v];
            UNROLLED for (int s = 1; s < 32; s *= 2) if (s >= low && s < high) x = F(x, __shfl_xor_sync(~0U, x, s));
            if (high <= first) continue;
            __shared__ T all[256];
            __syncthreads();
            all[threadIdx.x] = x;
            __syncthreads();
            int base = threadIdx.x & ~(high - first);
            x = all[base];
            for (int s = first; s < high; s += first) x = F(x, all[base + s]);
        }
    }
};
)
