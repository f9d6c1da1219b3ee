// The end of the kernel that deep_rows.h writes, over kernel/glue.inc. It follows the definitions there of the type T,
// the head dims D and DV, IS_PLAIN, a sequence's `queries` and `keys`, and `score`, which is what the softmax gets for a
// product of Q and K. p[0] to p[3] are the copies of Stats and dO, and Q and K. p[4] to p[7] are their ragged offsets.
// The words are the batch, the heads, those of a group, the queries and the threads; and then for each of the four,
// three strides and whether its offsets are INT64.
CUDNN_FRONTEND_DEVICE_CODE(
for (i64 i = blockIdx.x * 256 + threadIdx.x; i < w[0] * w[1] * w[3]; i += w[4]) {
    q = i % w[3], h = i / w[3] % w[1], b = i / w[3] / w[1];
    if (q >= queries()) continue;
    auto row = [&](int m, i64 head, i64 token) {
        const i64* s = w + 5 + 4 * m;
        char* starts = p[4 + m];
        return p[m] + (m ? 2 : 4) * (s[0] * (!starts ? b : s[3] ? ((i64*)starts)[b] : ((int*)starts)[b]) + s[1] * head + s[2] * token);
    };
    float &stats = *(float*)row(0, h, q), size = fabsf(stats), top = -0x1.FFFFFEp127f, total = 0;
    if (!(size > 65536 && size <= -top)) continue;
    u32 query[D / 2], pairs[4], used = 0;
    char* gradient = row(1, h, q);
    for (int j = 0; j < DV; j += 8) {
        transfer<16, false>(pairs, gradient + 2 * j);
        used |= (pairs[0] | pairs[1] | pairs[2] | pairs[3]) & 0x7FFF7FFF;
    }
    // Padding seldom has a gradient. Then it is enough that no weight is infinite.
    if (!used) { stats = -top; continue; }
    i64 group = h / w[2];
    transfer<2 * D, false>(query, row(2, h, q));
    for (k = keys(); k-- > 0;) {
        float x = score(0), dot = 0;
        // With no score_mod, no product brings a key near that the bias leaves far off, or outlasts 2^48.
        if (!IS_PLAIN || (size < 0x1p48f && fabsf(x - stats) < size / 2)) {
            char* key = row(3, group, k);
            UNROLLED for (int j = 0; j < D / 2; ++j) {
                if (j % 4 == 0) transfer<16, false>(pairs, key + 4 * j);
                dot += T::get(query[j] & 0xFFFF) * T::get(pairs[j % 4] & 0xFFFF) + T::get(query[j] >> 16) * T::get(pairs[j % 4] >> 16);
            }
            x = score(dot);
        }
        if (x > top) total *= expf(top - x), top = x;
        total += expf(x - top);
    }
    // Stats that are further off than rounding explains cover other keys too, as in ring attention.
    if (!(fabsf(top - stats + logf(total)) <= size * (size > 0x1p126f ? 0x1p-18f : 0x1p-21f))) continue;
    stats = top + logf(total);
    total *= expf(top - stats);
    for (auto x = (unsigned short*)gradient; x < (unsigned short*)gradient + DV; ++x) *x = T::put(T::get(*x) / total);
}
)
