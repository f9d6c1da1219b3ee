// The end of the backward kernel that deep_rows.h writes. Its matrices are the copies of Stats and dO, and Q and K.
//
// The backward pass takes each weight to be exp(score - Stats). FLOAT rounds the Stats of a deep row so coarsely that
// its weights may add up to 0, to the number of keys or to infinity. So a thread computes that row's scores again,
// gives it the nearest Stats, and divides its dO by what the weights then add up to. Every gradient is linear in dO.
CUDNN_FRONTEND_DEVICE_CODE(
// There is a thread for each row. Yet without the loop, ptxas spreads out the loads of a key, which is far slower.
for (i64 i = blockIdx.x * 256LL + threadIdx.x; i < w[0] * w[1] * w[3]; i += w[4]) {
    if (!visit(i)) continue;
    float &stats = *(float*)row(0, h, q), size = fabsf(stats), top = -0x1.FFFFFEp127f, total = 0;
    if (!(size > 65536 && size <= -top)) continue;
    u32 query[D / 2], key[D / 2], pairs[DV / 2], used = 0;
    char* gradient = row(1, h, q);
    transfer<2 * DV, false>(pairs, gradient);
    for (u32 pair : pairs) used |= pair & 0x7FFF7FFF;
    // Padding seldom has a gradient. Then it is enough that no weight is infinite.
    if (!used) { stats = -top; continue; }
    i64 group = h / w[2];
    transfer<2 * D, false>(query, row(2, h, q));
    for (k = keys(); k-- > 0;) {
        float x = score(0), dot = 0;
        // With no score_mod, no product brings a key near that the bias leaves far off, or outlasts 2^48.
        if (!IS_PLAIN || (size < 0x1p48f && fabsf(x - stats) < size / 2)) {
            transfer<2 * D, false>(key, row(3, group, k));
            // Loads are made in this order, so first comes one half of each 32 bytes, and the other is then in the cache.
            UNROLLED for (int i = 0; i < D; ++i) {
                int j = i % (D / 2);
                if (j / 4 % 2 == i * 2 / D)
                    dot += T::get(query[j] & 0xFFFF) * T::get(key[j] & 0xFFFF) + T::get(query[j] >> 16) * T::get(key[j] >> 16);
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
