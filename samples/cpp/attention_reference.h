// Attention on the CPU, in float64.
#pragma once

#include "sample.h"

/// Appends one query's result to `out`. The rows of its keys and values begin at `starts`.
inline void attend(double const* query, Values const& k, Values const& v, std::vector<int64_t> const& starts,
                   int64_t head_dim, Values& out) {
    Values sum(head_dim);
    double total = 0;
    for (int64_t start : starts) {
        double const weight =
            std::exp(std::inner_product(query, query + head_dim, &k[start], 0.0) / std::sqrt(head_dim));
        for (int64_t d = 0; d < head_dim; ++d) sum[d] += weight * v[start + d];
        total += weight;
    }
    for (double value : sum) out.push_back(value / total);
}

struct Shape {
    int64_t batch, heads, kv_heads, tokens, head_dim;

    int64_t elements(int64_t head_count) const { return batch * head_count * tokens * head_dim; }
    float scale() const { return 1 / std::sqrt(static_cast<float>(head_dim)); }
};

struct Inputs {
    Values q, k, v, dO;
};

struct Results {
    Values o, dQ, dK, dV;
};

/// Causal attention with grouped heads, forward and backward, for packed [B,H,S,D] tensors.
/// `round` is applied wherever separate kernels would write to memory.
inline Results reference(Shape const& s, Inputs const& in, double (*round)(double)) {
    Results out{Values(in.q.size()), Values(in.q.size()), Values(in.k.size()), Values(in.v.size())};
    int64_t const D = s.head_dim;
    auto const dot = [D](double const* a, double const* b) { return std::inner_product(a, a + D, b, 0.0); };
    for (int64_t row = 0; row < s.batch * s.heads * s.tokens; ++row) {
        int64_t const seen = row % s.tokens + 1;
        int64_t const first_key = row / s.tokens / (s.heads / s.kv_heads) * s.tokens;
        Values p(seen), dP(seen);
        for (int64_t j = 0; j < seen; ++j) {
            p[j] = std::exp(round(s.scale() * dot(&in.q[row * D], &in.k[(first_key + j) * D])));
            dP[j] = round(dot(&in.dO[row * D], &in.v[(first_key + j) * D]));
        }
        double const total = std::accumulate(p.begin(), p.end(), 0.0);
        for (double& weight : p) weight = round(weight / total);
        double const mean_dP = std::inner_product(p.begin(), p.end(), dP.begin(), 0.0);
        for (int64_t j = 0; j < seen; ++j) {
            double const dS = round(s.scale() * p[j] * (dP[j] - mean_dP));
            for (int64_t d = 0; d < D; ++d) {
                int64_t const query = row * D + d, key = (first_key + j) * D + d;
                out.o[query] += p[j] * in.v[key];
                out.dQ[query] += dS * in.k[key];
                out.dK[key] += dS * in.q[query];
                out.dV[key] += p[j] * in.dO[query];
            }
        }
    }
    for (Values* values : {&out.o, &out.dQ, &out.dK, &out.dV}) {
        for (double& value : *values) value = round(value);
    }
    return out;
}
