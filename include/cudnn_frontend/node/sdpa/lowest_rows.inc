// The end of the forward kernel that deep_rows.h writes. Its matrices are Stats, O, and V twice.
//
// A row that overflowed has a Stats of -inf, like one with no key. At that depth FLOAT rounds every product away, and
// two scores that differ are far apart. So a warp gives the row the mean of V over the keys with the highest bias.
CUDNN_FRONTEND_DEVICE_CODE(
constexpr int PAIRS = (DV + 63) / 64;
// A warp has four runs of 8 rows. They are scattered, since such rows come in stretches.
i64 lane = threadIdx.x % 32, warps = w[4] / 32, own = lane / 8 * warps, head = -1, before = 0;
own = (own + (blockIdx.x * 8 + threadIdx.x / 32 + lane / 8 * 40503) % warps) * 8 + lane % 8;
float none = FLOAT::get(0xFF800000), old = 0, count = 0, sum[2 * PAIRS];
for (u32 rest = __ballot_sync(~0u, visit(own) && *(float*)row(0, h, q) == none); rest; rest &= rest - 1) {
    visit(__shfl_sync(~0u, own, __ffs(rest) - 1));
    i64 n = keys(), now = q;
    float top = none;
    for (k = lane; k < n; k += 32) top = fmaxf(top, score(0));
    for (int j = 16; j; j /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, j));
    if (top == none || top > -1e38f) continue;
    auto ties = [&](i64 query, float level) { return q = query, __ballot_sync(~0u, k < n && score(0) == level); };
    // Neighbours mostly have the same keys, or a few more. So the sum of the row before goes on until a key drops out.
    for (k = lane; k - lane < n; k += 32) {
        u32 counted = ties(before, old), fresh = ties(now, top) ^ counted;
        if (fresh & counted || head != b * w[1] + h) {
            head = b * w[1] + h, old = none - none, count = 0, k = lane - 32;
            for (float& x : sum) x = 0;
        } else if (fresh) {
            count += __popc(fresh);
            u32* v = (u32*)row(3, h / w[2], k - lane) + lane;
            UNROLLED for (int i = 0; i < 32; ++i, v += w[19] / 2) UNROLLED for (int j = 0; j < PAIRS; ++j) {
                u32 pair = fresh >> i & 1 && lane + 32 * j < DV / 2 ? v[32 * j] : 0;
                sum[2 * j] += T::get(pair & 0xFFFF), sum[2 * j + 1] += T::get(pair >> 16);
            }
        }
    }
    // cuDNN 9.29 gives that Stats to a row with a NaN among its scores too. The NaN in its O stays.
    auto o = (unsigned short*)row(1, h, q);
    UNROLLED for (int j = 0; j < 2 * PAIRS; ++j) {
        if (int c = j / 2 * 64 + 2 * lane + j % 2; c < DV) o[c] = T::put(sum[j] / count + 0 * T::get(o[c]));
    }
    *(float*)row(0, h, q) = old = top, before = q;
}
)
