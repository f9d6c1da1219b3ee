// The steps that the expansions of attention have in common.
#pragma once

#include "../../kernel/staging.h"
#include "../block_scale_dequantize.h"
#include "../rng.h"
#include "modifiers.h"
#include "problem.h"
#include "softmax.h"

namespace cudnn_frontend::detail {

class AttentionSteps : protected AttentionProblem {
protected:
    using Mode = PointwiseMode_t;

    CUDNN_FRONTEND_OUTLINED AttentionSteps(AttentionProblem const& problem, Expansion& pass, Nodes& parts)
        : AttentionProblem(problem), expansion(pass), nodes(parts), make(parts, node), known(facts(pass.settings)) {
        lengths = {operand(In::SEQ_LEN_Q), operand(In::SEQ_LEN_KV), operand(In::CU_SEQ_LEN_Q),
                   operand(In::CU_SEQ_LEN_KV)};
        scale = options.scale ? make.f32(*options.scale) : in(In::Attn_scale);
        // FP8 kernels take the first factor of the scores for the scale, and do not compile without it.
        // Nor does any engine match a dBias whose gradient goes straight on to the matmuls.
        if (!scale && ((fp8 && !mx) || known.dbias)) scale = make.f32(1);
    }

    CUDNN_FRONTEND_OUTLINED ~AttentionSteps() = default;

    /// An operand under a uid of its own if an earlier port has the same tensor: cuDNN tells roles apart by uid.
    CUDNN_FRONTEND_OUTLINED Tensor operand(In key) {
        Tensor& chosen = operands_[key];
        if (chosen) return chosen;
        bool const holds_lengths = key >= In::SEQ_LEN_Q && key <= In::CU_SEQ_LEN_KV;
        if (holds_lengths && in(key) && data(in(key)).rank() == 1) {  // cuDNN takes them only with rank 4.
            return chosen = expansion.alias(in(key), {dim(key, 0), 1, 1, 1}, {data(in(key)).stride[0], 1, 1, 1});
        }
        for (int i = 0; i < static_cast<int>(key) && is_real(in(key)); ++i) {
            if (in(static_cast<In>(i)) != in(key)) continue;
            return chosen = expansion.alias(in(key), data(in(key)).dim, data(in(key)).stride);
        }
        return in(key);
    }

    /// The product of two operands with the dims of the scores.
    CUDNN_FRONTEND_OUTLINED Tensor score_product(Tensor const& left, Tensor const& right) {
        return make.matmul(left, right, lengths.q, lengths.kv, nullptr, make.temporary(scores()));
    }

    /// Places a callback's operations after the step that `write` makes, which must write the tensor it is given.
    template <class Write>
    Tensor through(Subgraph const& body, Write write) {
        Tensor const x = write(body.input);
        for (auto const& part : body.nodes) nodes.push_back(part);
        return body ? body.output : x;
    }

    /// Q times K, the given factors, and then the user's score_mod.
    CUDNN_FRONTEND_OUTLINED Tensor raw_scores(Tensor const& q, Tensor const& kt) {
        Tensor const descale_q = fp8 && !mx ? operand(In::Descale_Q) : nullptr;
        Tensor const descale_k = fp8 && !mx ? operand(In::Descale_K) : nullptr;
        return through(options.score_mod, [&](Tensor const& into) {
            if (into && !scale && !descale_q) return make.matmul(q, kt, lengths.q, lengths.kv, nullptr, into);
            return make.multiply(score_product(q, kt), {scale, descale_q, descale_k}, into);
        });
    }

    CUDNN_FRONTEND_OUTLINED Tensor add_biases(Tensor x) {
        if (in(In::Bias)) x = make.apply(Mode::ADD, x, in(In::Bias));
        if (!options.alibi) return x;
        std::string slopes;
        for (int64_t head = 0; head < hq; ++head) {
            float const slope = alibi_slope(head, hq);
            slopes.append(reinterpret_cast<char const*>(&slope), sizeof slope);
        }
        return add_alibi(make, x,
                         Staging(expansion).constant(make.temporary({1, hq, 1, 1}, DataType_t::FLOAT), slopes));
    }

    /// Below -LOWEST_KEPT, scores keep their order at a quarter of the slope.
    CUDNN_FRONTEND_OUTLINED Tensor raise_lowest(Tensor const& x, bool here = true) {
        if (!here || !options.raises_lowest) return x;
        Tensor const quarter = make.apply(Mode::MUL, x, make.f32(0.25));
        return make.apply(Mode::MAX, x, make.apply(Mode::ADD, quarter, make.f32(-0.75 * errands::LOWEST_KEPT)));
    }

    Tensor mask_bounds(Tensor const& x) {
        return mask_band(make, x, {options.alignment, options.left_bound, options.right_bound, sq, skv}, lengths);
    }

    /// A softmax with the outputs that are wanted. The caller places it.
    CUDNN_FRONTEND_OUTLINED SoftmaxNode* make_softmax(Tensor const& x) const {
        auto* softmax = new SoftmaxNode;
        softmax->x = x;
        softmax->y = make.temporary(scores());
        softmax->sink = in(In::SINK_TOKEN);
        softmax->stats = is_real(out(Out::Stats)) ? out(Out::Stats) : nullptr;
        softmax->max = out(Out::Max);
        softmax->sum_exp = out(Out::Sum_exp);
        softmax->stats_log2 = options.stats_log2 && softmax->stats;
        return softmax;
    }

    /// 1 for each score that Philox dropout keeps.
    CUDNN_FRONTEND_OUTLINED Tensor philox_mask() {
        auto* rng = new RngNode;
        make.add(rng);
        rng->a.set_distribution(RngDistribution_t::BERNOULLI).set_bernoulli_probability(1.0 - *options.dropout);
        rng->port(RngNode::In::Seed) = in(In::Seed);
        rng->port(RngNode::In::Offset) = operand(In::Offset);
        return rng->port(RngNode::Out::Y) = out(Out::RNG_DUMP) ? out(Out::RNG_DUMP) : make.temporary(scores());
    }

    /// An MXFP8 operand times its block scales.
    CUDNN_FRONTEND_OUTLINED Tensor dequantize(Tensor const& x, Tensor const& scales) {
        auto* step = new BlockScaleDequantizeNode;
        make.add(step);
        step->a.set_block_size(32, 1);
        step->port(BlockScaleDequantizeNode::In::X) = x;
        step->port(BlockScaleDequantizeNode::In::scale) = scales;
        Tensor y = make.temporary();
        y->set_dim(data(x).dim).set_stride(data(x).stride);
        return step->port(BlockScaleDequantizeNode::Out::Y) = y;
    }

    /// K or V with its last two axes swapped, dequantized if it is MXFP8.
    CUDNN_FRONTEND_OUTLINED Tensor transposed(In key, In scales) {
        Tensor const view = expansion.transposed(in(key));
        return mx ? dequantize(view, expansion.transposed(in(scales))) : view;
    }

    Tensor plain(In key, In scales) { return mx ? dequantize(operand(key), in(scales)) : operand(key); }

    struct Fp8Tail {
        In descale_left, descale_right, scale;
        Out amax;
    };

    /// A matmul that writes an FP8 result, summing over grouped heads. Per-tensor FP8 takes the amax before scaling.
    CUDNN_FRONTEND_OUTLINED void fp8_product(Tensor const& left, Tensor const& right, Tensor const& m, Tensor const& k,
                                             Out key, Fp8Tail const& tail) {
        Tensor const& y = out(key);
        Dims all_heads = data(y).dim;
        all_heads[1] = hq;
        bool const grouped = all_heads != data(y).dim;
        Tensor u =
            make.matmul(left, right, m, nullptr, k, mx && !grouped ? y : make.temporary(all_heads, DataType_t::FLOAT));
        if (grouped) u = make.reduce(ReductionMode_t::ADD, u, mx ? y : make.temporary(data(y).dim, DataType_t::FLOAT));
        if (!mx) {
            u = make.multiply(u, {operand(tail.descale_left), operand(tail.descale_right)});
            make.apply(Mode::MUL, u, operand(tail.scale), y);
        }
        make.reduce(ReductionMode_t::AMAX, u, out(tail.amax));
    }

    Expansion& expansion;
    Nodes& nodes;
    Builder make;
    AttentionFacts const known;
    Lengths lengths;
    Tensor scale;

private:
    Ports<In::Scale_dP> operands_;
};

}  // namespace cudnn_frontend::detail
