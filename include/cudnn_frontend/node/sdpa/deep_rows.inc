// The end of the backward kernel that deep_rows.h writes. Its matrices are the copies of Stats and dO, and Q and K.
//
// The backward pass takes each weight to be exp(score - Stats). FLOAT rounds the Stats of a deep row so coarsely that
// its weights may add up to 0, to the number of keys or to infinity. So a thread computes that row's scores again,
// gives it the nearest Stats, and divides its dO by what the weights then add up to. Every gradient is linear in dO.
CUDNN_FRONTEND_DEVICE_CODE(
if (!visit(blockIdx.x * 256LL + threadIdx.x)) return;
float &stats = *(float*)row(0, h, q), size = fabsf(stats), top = -0x1.FFFFFEp127f, total = 0;
if (!(size > 65536 && size <= -top)) return;
u32 query[D / 2], pairs[4], used = 0;
char* gradient = row(1, h, q);
for (int j = 0; j < DV; j += 8) {
    transfer<16, false>(pairs, gradient + 2 * j);
    used |= (pairs[0] | pairs[1] | pairs[2] | pairs[3]) & 0x7FFF7FFF;
}
// Padding seldom has a gradient. Then it is enough that no weight is infinite.
if (!used) { stats = -top; return; }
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
if (!(fabsf(top - stats + logf(total)) <= size * (size > 0x1p126f ? 0x1p-18f : 0x1p-21f))) return;
stats = top + logf(total);
total *= expf(top - stats);
for (auto x = (unsigned short*)gradient; x < (unsigned short*)gradient + DV; ++x) *x = T::put(T::get(*x) / total);
)
