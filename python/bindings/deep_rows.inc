// For each row of scores, the sum of the weights that the backward pass derives from the log-sum-exp. That is 1 unless
// a bias makes the log-sum-exp so large that float32 rounds it coarsely, and only such rows take any work.
// cudnn/torch/_cudnn/deep_rows.py uses it. Like tables.inc, it is compiled for the host too.
CUDNN_FRONTEND_DEVICE_CODE(
struct DeepRows {
    using Word = Tables::Word;
    using View = Tables::View;
    enum { SUMS, LSE, GRAD, Q, K, BIAS, SLOPES, LEN_Q, LEN_KV, VIEWS };

    View views[VIEWS];  // The last three may have no data.
    Word left, right, bottom_right, is_half;
    float scale, softcap, deep;

    static float highest() { return 0x1.FFFFFEp127f; }

    static float of_bits(unsigned bits) {
        float x;
        memcpy(&x, &bits, 4);
        return x;
    }

    float real(int which, Word b, Word h, Word row = 0, Word column = 0) const {
        const View& x = views[which];
        unsigned bits = (unsigned)x.bits(b * x.stride[0] + h * x.stride[1] + row * x.stride[2] + column * x.stride[3]);
        if (x.bytes == 4) return of_bits(bits);
        return is_half ? of_bits((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * 0x1p112f : of_bits(bits << 16);
    }

    Word length(int lengths, int tensor, Word b) const {
        Word most = views[tensor].dim[2];
        return views[lengths].data ? Tables::clamped(views[lengths].at(b), most) : most;
    }

    // Before the bias. `ahead` is the number of keys less that of queries.
    float score(Word b, Word h, Word row, Word key, Word ahead) const {
        Word shared = h / (views[Q].dim[1] / views[K].dim[1]);
        float x = 0;
        for (Word d = 0; d < views[Q].dim[3]; ++d) x += real(Q, b, h, row, d) * real(K, b, shared, key, d);
        x = softcap > 0 ? softcap * tanhf(x * scale / softcap) : x * scale;
        return views[SLOPES].data ? x - real(SLOPES, b, h) * fabsf((float)(row + ahead - key)) : x;
    }

    bool has_gradient(Word b, Word h, Word row) const {
        for (Word d = 0; d < views[GRAD].dim[3]; ++d) {
            if (real(GRAD, b, h, row, d) != 0) return true;
        }
        return false;
    }

    float sum(Word b, Word h, Word row) const {
        float lse = real(LSE, b, h, row), size = fabsf(lse);
        if (!(size > deep && size <= highest())) return 1;
        Word queries = length(LEN_Q, Q, b), keys = length(LEN_KV, K, b);
        if (row >= queries || !has_gradient(b, h, row)) return 1;
        Word diagonal = bottom_right ? row + keys - queries : row;
        Word end = right < 0 ? keys : Tables::clamped(diagonal + right + 1, keys);
        float top = -highest(), total = 0;
        for (Word key = left < 0 ? 0 : Tables::clamped(diagonal - left, keys); key < end; ++key) {
            float x = real(BIAS, b, h, row, key);
            if (!(fabsf(x - lse) < size / 2)) continue;  // No score brings it near.
            if (size < 0x1p48f) x += score(b, h, row, key, keys - queries);
            if (x > top) total *= expf(top - x), top = x;
            total += expf(x - top);
        }
        // From here on the log-sum-exp is just the highest score, to which cuDNN gives a weight of 1.
        if (size < 0x1p28f) total *= expf(top - lse);
        return total > 0 ? total : 1;
    }

    void write(Word block, Word blocks, Word lane, Word lanes) const {
        const Word* dim = views[SUMS].dim;
        for (Word i = block * lanes + lane; i < dim[0] * dim[1] * dim[2]; i += blocks * lanes) {
            Word b = i, row = Tables::peel(b, dim[2]), h = Tables::peel(b, dim[1]);
            ((float*)views[SUMS].data)[i] = sum(b, h, row);
        }
    }
};
)
