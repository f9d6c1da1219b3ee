// The device code of our own kernels, which source.h makes a string and a test runs on the CPU. It includes no CUDA
// header, which halves the time to compile it.
// Each kernel is a function of the pointers `p` and the words `w`, which errands.h lays out, and of its share of the
// launch's blocks. Its loops stride over those, so it is right for any sizes whatever their number, unless it says otherwise.
CUDNN_FRONTEND_DEVICE_CODE(
typedef long long i64;
typedef unsigned long long u64;
struct Grid { i64 block, blocks; };
inline i64 own_thread(Grid grid) { return grid.block * blockDim.x + threadIdx.x; }
inline i64 all_threads(Grid grid) { return grid.blocks * blockDim.x; }

// Up to 4 errands in one launch. Errand m has the blocks from w[m] to w[m + 1], and is the one of `kernels` that w[8 + m] counts to.
template <void (*... kernels)(char* const*, const i64*, Grid)>
inline void together(char* const* p, const i64* w, Grid grid) {
    int m = (grid.block >= w[1]) + (grid.block >= w[2]) + (grid.block >= w[3]), kind = 0;
    ((kind++ == w[8 + m] ? kernels(p + 8 * m, w + 12 + 32 * m, {grid.block - w[m], w[m + 1] - w[m]}) : void()), ...);
}

// An index's code is its width in bytes, 16 if it holds prefix sums, and 32 times its multiplier.
inline i64 entry(const char* p, i64 code, i64 i) { return code & 8 ? ((const i64*)p)[i] : ((const int*)p)[i]; }
inline i64 start(const char* p, i64 code, i64 b, i64 stride) { return p ? entry(p, code, b) * (code >> 5) : b * stride; }
inline i64 length(const char* p, i64 code, i64 b, i64 most) {
    i64 n = !p ? most : code & 16 ? entry(p, code, b + 1) - entry(p, code, b) : entry(p, code, b);
    return n < 0 ? 0 : n < most ? n : most;
}

// Gives i mod n, and divides i by n.
inline i64 peel(i64& i, i64 n) {
    i64 q = (i | n) >> 32 ? i / n : (i64)((unsigned)i / (unsigned)n), r = i - q * n;
    i = q;
    return r;
}

inline i64 ratio(i64 i, i64 n) { return peel(i, n), i; }

// The widest access, up to 16 bytes, that divides every address and size in `bits`.
inline int widest(i64 bits) { return (int)((bits | 16) & -(bits | 16)); }

// With no source it stores `fill`, which is an element repeated over 8 bytes.
inline void move(char* to, const char* from, int bytes, u64 fill) {
    if (bytes == 16) *(ulonglong2*)to = from ? *(const ulonglong2*)from : make_ulonglong2(fill, fill);
    else if (bytes == 8) *(u64*)to = from ? *(const u64*)from : fill;
    else if (bytes == 4) *(unsigned*)to = from ? *(const unsigned*)from : (unsigned)fill;
    else if (bytes == 2) *(unsigned short*)to = from ? *(const unsigned short*)from : (unsigned short)fill;
    else *to = from ? *from : (char)fill;
}

// A type is 4 times its bits, plus 0 for IEEE or E4M3, 1 for BFLOAT16 or E5M2, 2 for signed and 3 for unsigned.
inline double load(const char* p, i64 type, i64 i) {
    switch (type) {
        case 256: return ((const double*)p)[i];
        case 128: return ((const float*)p)[i];
        case 64: return from_half(((const unsigned short*)p)[i]);
        case 65: return __uint_as_float((unsigned)((const unsigned short*)p)[i] << 16);
        case 32: return (p[i] & 127) == 127 ? from_half(0x7FFF) : 256 * from_half((p[i] & 128) << 8 | (p[i] & 127) << 7);
        case 33: return from_half((p[i] & 255) << 8);
        case 258: return (double)((const i64*)p)[i];
        case 130: return ((const int*)p)[i];
        case 34: return ((const signed char*)p)[i];
        case 35: return ((const unsigned char*)p)[i];
        default: return p[i >> 3] >> (i & 7) & 1;
    }
}

inline void store(char* p, i64 type, i64 i, double x) {
    unsigned bits = __float_as_uint((float)x);
    switch (type) {
        case 256: ((double*)p)[i] = x; break;
        case 128: ((float*)p)[i] = (float)x; break;
        case 64: ((unsigned short*)p)[i] = to_half((float)x); break;
        case 65: ((unsigned short*)p)[i] = x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16; break;
        case 32: case 33: p[i] = (char)to_fp8((float)x, (int)type - 28); break;
        case 258: ((i64*)p)[i] = (i64)rint(x); break;
        default: ((int*)p)[i] = (int)rint(x);
    }
}

// The words from 8, 16 and 24 on are the dims and both tensors' strides, with the target's fastest axis first.
inline void locate(const i64* w, i64 i, i64 first_dim, i64 first_step, i64& to, i64& from) {
    i64 at = peel(i, first_dim) * first_step;
    to = at * w[16];
    from = at * w[24];
    UNROLLED
    for (int axis = 1; axis < 8; ++axis) {
        if (i == 0) break;
        at = peel(i, w[8 + axis]);
        to += at * w[16 + axis];
        from += at * w[24 + axis];
    }
}

inline i64 outer(const i64* w) { return w[9] * w[10] * w[11] * w[12] * w[13] * w[14] * w[15]; }

// Elements of w[0] bytes, from p[1] or else w[1].
inline void copy(char* const* p, const i64* w, Grid grid) {
    i64 size = w[0], bits = (i64)p[0] | (i64)p[1] | w[8] * size;
    UNROLLED
    for (int axis = 1; axis < 8; ++axis) bits |= (w[16 + axis] | w[24 + axis]) * size;
    int bytes = w[16] == 1 && (w[24] == 1 || !p[1]) ? widest(bits) : (int)size;
    i64 step = bytes / size, row = w[8] / step, count = row * outer(w), to, from;
    for (i64 i = own_thread(grid); i < count; i += all_threads(grid)) {
        locate(w, i, row, step, to, from);
        move(p[0] + to * size, p[1] ? p[1] + from * size : nullptr, bytes, w[1]);
    }
}

// From type w[1] to type w[0], and then through the function w[2]. Each element is the sum of w[4] by w[5], at strides
// w[6] and w[7]. Function 3 stretches what is below the FLOAT w[3] by 4. It errs upwards, so that no weight which a
// backward pass derives from it is infinite.
inline void convert(char* const* p, const i64* w, Grid grid) {
    i64 count = w[8] * outer(w), to, from;
    for (i64 i = own_thread(grid); i < count; i += all_threads(grid)) {
        locate(w, i, w[8], 1, to, from);
        double x = -0.0;
        for (i64 j = 0; j < w[4]; ++j) {
            for (i64 k = 0; k < w[5]; ++k) x += load(p[1], w[1], from + j * w[6] + k * w[7]);
        }
        double knee = __uint_as_float((unsigned)w[3]);
        if (w[2] == 3 && x < knee) x = 4 * x - 3 * knee + 0x1p107;
        store(p[0], w[0], to, w[2] == 1 ? tanhf((float)x) : w[2] == 2 ? x * 0.6931471805599453 : x);
    }
}

// w[0] words of 4 bytes, which follow it.
inline void write(char* const* p, const i64* w, Grid grid) {
    for (i64 i = own_thread(grid); i < w[0]; i += all_threads(grid)) ((int*)p[0])[i] = (int)(w[1 + i / 2] >> i % 2 * 32);
}

// The rows of [B,H,S,D] tensors, up to each length in p[4]. What the source p[1] lacks is w[1], as are the rows up to
// the next multiple of w[2]. p[2] and p[3] are ragged offsets. With p[5], only sequences whose length there is 0.
// A w[2] of 0 fills the rows after each length instead, and all rows of those sequences.
inline void rows(char* const* p, const i64* w, Grid grid) {
    i64 size = w[0], share = w[3];
    const i64 *dim = w + 8, *to_stride = w + 16, *from_stride = w + 24;
    for (i64 job = grid.block; job < dim[0] * share; job += grid.blocks) {
        i64 b = job, part = peel(b, share);
        bool empty = p[5] && !length(p[5], w[7], b, 1);
        if (p[5] && w[2] && !empty) continue;
        i64 known = empty && !w[2] ? 0 : length(p[4], w[6], b, dim[2]), count = w[2] ? ratio(known + w[2] - 1, w[2]) * w[2] : dim[2] - known;
        count = count == 0 && w[2] > 1 ? w[2] : count;  // Kernels read one tile of an empty sequence too.
        count = count < dim[2] ? count : dim[2];
        if (count == 0) continue;
        known = known < w[12] ? known : w[12];
        char* to = p[0] + (start(p[2], w[4], b, to_stride[0]) + (w[2] ? 0 : known * to_stride[2])) * size;
        const char* from = p[1] ? p[1] + start(p[3], w[5], b, from_stride[0]) * size : nullptr;
        i64 strides = to_stride[1] | to_stride[2] | from_stride[1] | from_stride[2];
        bool runs = to_stride[3] == 1 && (from_stride[3] == 1 || !from);
        int bytes = runs ? widest((i64)to | (i64)from | (strides | dim[3] | w[13]) * size) : (int)size;
        i64 step = ratio(bytes, size), row = ratio(dim[3], step), columns = dim[1] * row;
        // A thread keeps its place in a token and takes every `lanes`th one, so that its loop has no division.
        i64 threads = share * blockDim.x, lanes = threads > columns ? ratio(threads, columns) : 1;
        for (i64 i = part * blockDim.x + threadIdx.x; i < lanes * columns; i += threads) {
            i64 s = i, d = peel(s, row) * step, h = peel(s, dim[1]), copied = from && d < w[13] ? known : 0;
            char* y = to + (h * to_stride[1] + s * to_stride[2] + d * to_stride[3]) * size;
            const char* x = from + (h * from_stride[1] + s * from_stride[2] + d * from_stride[3]) * size;
            i64 to_next = lanes * to_stride[2] * size, from_next = lanes * from_stride[2] * size;
            for (; bytes == 16 && s + 3 * lanes < copied; s += 4 * lanes) {
                ulonglong2 values[4];
                UNROLLED
                for (int j = 0; j < 4; ++j, x += from_next) values[j] = *(const ulonglong2*)x;
                UNROLLED
                for (int j = 0; j < 4; ++j, y += to_next) *(ulonglong2*)y = values[j];
            }
            for (; s < count; s += lanes, y += to_next, x += from_next) move(y, s < copied ? x : nullptr, bytes, w[1]);
        }
    }
}

// w[0] + 1 ragged offsets: multiples of w[1], or that times the prefix sums of the lengths p[1]. One block.
inline void offsets(char* const* p, const i64* w, Grid) {
    __shared__ i64 sums[256];
    i64 each = w[0] / 256 + 1, first = threadIdx.x * each, sum = 0;
    for (i64 b = first; p[1] && b < first + each && b < w[0]; ++b) sum += length(p[1], w[3], b, w[4]);
    sums[threadIdx.x] = sum;
    __syncthreads();
    sum = p[1] ? 0 : first;
    for (int i = 0; p[1] && first <= w[0] && i < threadIdx.x; ++i) sum += sums[i];
    for (i64 b = first; b < first + each && b <= w[0]; ++b) {
        if (w[2] & 8) ((i64*)p[0])[b] = sum * w[1];
        else ((int*)p[0])[b] = (int)(sum * w[1]);
        sum += !p[1] ? 1 : b < w[0] ? length(p[1], w[3], b, w[4]) : 0;
    }
}

// Moves a scale, which is at p[1] or has the bits w[1], into w[0] words: 0 clears them, and one below 0 flips their bits
// w[2], if there are any. What is left of the scale goes to p[2].
inline void sign(char* const* p, const i64* w, Grid grid) {
    float scale = p[1] ? *(const float*)p[1] : __uint_as_float((unsigned)w[1]);
    if (own_thread(grid) == 0) *(float*)p[2] = scale == 0 ? 1 : w[2] ? fabsf(scale) : scale;
    for (i64 i = own_thread(grid); scale <= 0 && i < w[0]; i += all_threads(grid))
        ((unsigned*)p[0])[i] = scale == 0 ? 0 : ((unsigned*)p[0])[i] ^ (unsigned)w[2];
}

// w[0] lengths of w[1].
inline void lengths(char* const* p, const i64* w, Grid grid) {
    for (i64 b = own_thread(grid); b < w[0]; b += all_threads(grid)) ((int*)p[0])[b] = (int)w[1];
}

// New lengths for w[0] sequences, under which one with no keys has one key and no queries.
inline void one_key(char* const* p, const i64* w, Grid grid) {
    for (i64 b = own_thread(grid); b < w[0]; b += all_threads(grid)) {
        i64 keys = length(p[3], w[2], b, 0x7FFFFFFF);
        ((int*)p[0])[b] = keys ? (int)length(p[2], w[1], b, 0x7FFFFFFF) : 0;
        ((int*)p[1])[b] = keys ? (int)keys : 1;
    }
}

// Copies each sequence's last page from the container p[4] to the pool p[5], with zeros beyond the length p[3], and
// writes the table p[0], in which pages count from p[6]. With no p[6] every page is copied, and they count from the pool.
inline void pages(char* const* p, const i64* w, Grid grid) {
    i64 width = w[1], size = w[2], heads = w[3], share = w[5];
    const i64 *from_stride = w + 12, *to_stride = w + 16;
    i64 origin = p[6] ? (p[4] - p[6]) / to_stride[0] : 0, pool = p[6] ? (p[5] - p[6]) / to_stride[0] : 0;
    for (i64 job = grid.block; job < w[0] * share; job += grid.blocks) {
        i64 b = job, own = peel(b, share) * blockDim.x + threadIdx.x, step = share * blockDim.x;
        const int* table = (const int*)p[1] + start(p[2], w[6], b, w[8]);
        i64 keys = length(p[3], w[7], b, width * size), last = keys ? (keys - 1) / size : 0, first = p[6] ? last : 0;
        i64 home = p[6] ? b : b * width;
        for (i64 j = own; j < width; j += step) {
            ((int*)p[0])[b * w[10] + j] =
                (int)(j < first ? origin + table[j * w[9]] : pool + home + (j < last ? j : last) - first);
        }
        i64 row = w[4] / 16, count = (last - first + 1) * size * heads * row;
        for (i64 i = own; i < count; i += step) {
            i64 j = i, d = peel(j, row) * 16, h = peel(j, heads), s = peel(j, size);
            const char* x = nullptr;
            if ((first + j) * size + s < keys)
                x = p[4] + table[(first + j) * w[9]] * from_stride[0] + h * from_stride[1] + s * from_stride[2] + d;
            move(p[5] + (home + j) * to_stride[0] + h * to_stride[1] + s * to_stride[2] + d, x, 16, 0);
        }
    }
}
)

// The arithmetic of attention. Bit i of w[2] says that p[i] is itself a FLOAT, and not the address of one.
CUDNN_FRONTEND_DEVICE_CODE(
inline float factor(char* const* p, const i64* w, int i, i64 at) {
    return w[2] >> i & 1 ? __uint_as_float((unsigned)(u64)p[i]) : p[i] ? ((const float*)p[i])[at] : 1;
}

// The bits of sizes are ordered as the sizes are, with NaN above all.
inline unsigned larger(unsigned most, float x) { return __float_as_uint(fabsf(x)) > most ? __float_as_uint(fabsf(x)) : most; }
inline void raise_to(char* p, unsigned most) { if (p && most > *(volatile unsigned*)p) atomicMax((unsigned*)p, most); }

// The bits w[0] times p[1] to p[3].
inline void product(char* const* p, const i64* w, Grid grid) {
    if (own_thread(grid) == 0)
        *(float*)p[0] = __uint_as_float((unsigned)w[0]) * factor(p, w, 1, 0) * factor(p, w, 2, 0) * factor(p, w, 3, 0);
}

inline void quotient(char* const* p, const i64* w, Grid grid) {
    if (own_thread(grid) == 0) *(float*)p[0] = factor(p, w, 1, 0) / factor(p, w, 2, 0);
}

// As `rows`, from type w[1] to type w[0], times p[6] and p[7]. With w[7], p[6] has a value for each row. A dense target has
// zeros after each length. p[5] gets the amax before p[7] or, with w[15], is a table of the source's pages, whose offsets are p[3].
inline void rescale(char* const* p, const i64* w, Grid grid) {
    const i64 *dim = w + 8, *to_stride = w + 16, *from_stride = w + 24;
    i64 share = w[3], step = widest(dim[3] | 4), row = dim[3] / step;
    float scale = factor(p, w, 7, 0);
    unsigned most = 0;
    for (i64 job = grid.block; job < dim[0] * share; job += grid.blocks) {
        i64 b = job, part = peel(b, share), known = length(p[4], w[6], b, dim[2]), count = p[2] ? known : dim[2];
        i64 target = start(p[2], w[4], b, to_stride[0]), source = start(p[3], w[5], b, w[15] ? w[14] : from_stride[0]);
        for (i64 i = part * blockDim.x + threadIdx.x; i < count * dim[1] * row; i += share * blockDim.x) {
            i64 s = i, d = peel(s, row) * step, h = peel(s, dim[1]), page = s, from = source + s * from_stride[2];
            if (w[15] && s < known) {
                from = peel(page, w[12]) * from_stride[2];
                from += ((const int*)p[5])[source + page * w[15]] * from_stride[0];
            }
            float by = factor(p, w, 6, w[7] * ((b * dim[1] + h) * dim[2] + s));
            for (i64 j = d; j < d + step; ++j) {
                float x = s < known ? by * (float)load(p[1], w[1], from + h * from_stride[1] + j * from_stride[3]) : 0;
                most = larger(most, x);
                if (p[0]) store(p[0], w[0], target + h * to_stride[1] + s * to_stride[2] + j * to_stride[3], x * scale);
            }
        }
    }
    if (!w[15]) raise_to(p[5], most);
}

// Brings the sink p[5] into each row's Max p[0] and Sum_exp p[1]. It writes Stats to p[2], in base 2 with w[0], and to p[3] the
// keys' share times p[7]. p[6] gets the largest probability of a key.
inline void softmax(char* const* p, const i64* w, Grid grid) {
    unsigned most = 0;
    for (i64 i = own_thread(grid); i < w[8] * w[9] * w[10]; i += all_threads(grid)) {
        i64 b = i, s = peel(b, w[10]), h = peel(b, w[9]);
        if (s >= length(p[4], w[6], b, w[10])) continue;
        float &top = ((float*)p[0])[i], &sum = ((float*)p[1])[i];
        float sink = p[5] ? ((const float*)p[5])[h] : __uint_as_float(0xFF800000);
        bool blind = sum == 0 || top < -3.4028235e38f;
        float all = blind || sink > top ? sink : top, weight = blind ? 0 : expf(top - all), keys = blind ? 0 : weight * sum;
        top = all;
        sum = keys + (sink < -3e38f ? 0 : expf(sink - all));
        ((float*)p[2])[i] = (all + logf(sum)) * (w[0] ? 1.442695041f : 1);
        ((float*)p[3])[i] = blind ? 0 : keys / sum * factor(p, w, 7, 0);
        if (!blind) most = larger(most, weight / sum);
    }
    raise_to(p[6], most);
}

inline float widened(u64 bits, i64 type) { return type == 64 ? from_half((unsigned short)bits) : __uint_as_float((unsigned)bits << 16); }

// Parts of the gradient of the sink p[6], one from each block: for each head, w[12] groups of sequences by w[3] shares of their rows.
// O, dO and Stats are p[1], p[5] and p[8], with the offsets p[2], p[3] and p[9]. O and dO have the types w[0] and w[1], and the factor p[7].
inline void sink(char* const* p, const i64* w, Grid grid) {
    __shared__ double sums[256];
    i64 group = grid.block, h = peel(group, w[9]), part = peel(group, w[3]), step = widest(w[11] | 8), row = ratio(w[11], step);
    bool runs = step == 8 && w[0] / 2 == 32 && w[1] / 2 == 32 && w[19] == 1 && w[27] == 1 && widest((i64)p[1] | (i64)p[5]) == 16;
    double sum = 0;
    for (i64 b = group; b < w[8]; b += w[12]) {
        i64 count = length(p[4], w[6], b, w[10]) * row;
        if (count == 0) continue;
        i64 o = start(p[2], w[4], b, w[16]) + h * w[17], g = start(p[3], w[5], b, w[24]) + h * w[25];
        const float* stats = (const float*)p[8] + start(p[9], w[7], b, w[28]) + h * w[29];
        for (i64 i = part * blockDim.x + threadIdx.x; i < count; i += w[3] * blockDim.x) {
            i64 s = i, d = peel(s, row) * step, x = o + s * w[18] + d * w[19], y = g + s * w[26] + d * w[27];
            float logit = ((const float*)p[6])[h] - stats[s * w[30]], dot = 0;
            if (runs && (x | y) % 8 == 0) {
                ulonglong2 u = *(const ulonglong2*)(p[1] + 2 * x), v = *(const ulonglong2*)(p[5] + 2 * y);
                UNROLLED
                for (int j = 0; j < 64; j += 16)
                    dot += widened(u.x >> j, w[0]) * widened(v.x >> j, w[1]) + widened(u.y >> j, w[0]) * widened(v.y >> j, w[1]);
            } else {
                for (i64 j = 0; j < step; ++j) dot += (float)(load(p[1], w[0], x + j * w[19]) * load(p[5], w[1], y + j * w[27]));
            }
            if (dot != 0) sum -= expf(logit) * dot;
        }
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int i = 1; i < 256; ++i) sum += sums[i];
    ((float*)p[0])[(h * w[12] + group) * w[3] + part] = (float)sum * factor(p, w, 7, 0);
}
)
