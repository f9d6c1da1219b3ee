// The backward pass, as the pattern of small operations that cuDNN's engines match.
#pragma once

#include "steps.h"

namespace cudnn_frontend::detail {

class Backward : AttentionSteps {
public:
    Backward(AttentionProblem const& problem, Expansion& pass, Nodes& parts) : AttentionSteps(problem, pass, parts) {}

    void run() {
        if (in(In::Dropout_mask)) {
            keep_ = in(In::Dropout_mask);
            keep_scale_ = in(In::Dropout_scale);
            keep_rate_ = in(In::Dropout_scale_inv);
        } else if (options.dropout && in(In::Seed)) {
            keep_ = philox_mask();
            keep_scale_ = make.f32(1 / (1 - *options.dropout));
            keep_rate_ = make.f32(1 - *options.dropout);
        }
        padded_ = options.padding;
        if (!lengths.given() && applies(Cure::FULL_LENGTHS, known)) {
            lengths.q = Staging(expansion).full_lengths(in(In::Q), sq);
            lengths.kv = Staging(expansion).full_lengths(in(In::K), skv);
            padded_ = true;
        }
        if (applies(Cure::FIXED_ENGINE, known)) require_deterministic_engine();
        fp8 ? run_fp8() : run_16_bit();
    }

private:
    void run_16_bit() {
        Tensor const q = operand(In::Q);
        Tensor const d_out = operand(In::dO);
        Tensor const kt = transposed(In::K, In::Descale_K);
        Tensor const t = row_products(d_out);
        sink_gradient(t);
        // This product looks needless without dropout, but the engine keeps a whole score matrix if it is missing.
        // With a mask of the user's, the SM90 kernel takes its factor for 1 whatever it is, so dP is scaled instead.
        bool const late_scale = keep_ && !known.dropout_mask;
        Tensor const row_sums = make.apply(Mode::MUL, t, late_scale ? keep_rate_ : make.f32(1),
                                           scratch(in(In::Stats), rows(), options.total_q));

        Tensor x = add_biases(raw_scores(q, kt));
        if (padded_) x = mask_padding(make, x, lengths);
        x = make.apply(Mode::SUB, x, in(In::Stats));
        if (padded_ && applies(Cure::MASK_TWICE, known)) x = mask_padding(make, x, lengths);
        Tensor const p = make.apply(Mode::EXP, mask_bounds(x));
        key_gradient(make.multiply(p, {keep_, keep_scale_}), d_out, out(Out::dV));

        Tensor const dp = make.multiply(score_product(d_out, transposed(In::V, In::Descale_V)),
                                        {keep_, late_scale ? nullptr : keep_scale_});
        Tensor g = through(options.score_mod_bprop, [&](Tensor const& into) {
            Tensor ds =
                make.multiply(make.apply(Mode::SUB, dp, row_sums), {p, late_scale ? keep_scale_ : nullptr}, into);
            if (out(Out::dBias)) make.reduce(ReductionMode_t::ADD, ds, out(Out::dBias));
            return ds;
        });
        g = make.multiply(g, {scale});
        key_gradient(g, q, out(Out::dK));

        Tensor const k = make.swapped(kt);
        k->set_ragged_offset(data(kt).ragged_offset);
        // Without the accumulator, dQ is computed from stored score gradients and not by atomic additions.
        Tensor const& dq = out(Out::dQ);
        if (known.dbias || known.deterministic || applies(Cure::FIXED_ENGINE, known)) {
            make.matmul(g, k, lengths.q, nullptr, lengths.kv, dq);
        } else {
            Tensor const sum = scratch(dq, data(dq).dim, options.total_q, applies(Cure::ZERO_ACCUMULATOR, known));
            make.apply(Mode::IDENTITY, make.matmul(g, k, lengths.q, nullptr, lengths.kv, sum), nullptr, dq);
        }
    }

    void run_fp8() {
        Tensor row_sums = row_products(operand(mx ? In::dO_f16 : In::dO));
        if (!mx) row_sums = make.multiply(row_sums, {operand(In::Descale_dO), operand(In::Descale_O)});
        sink_gradient(row_sums);
        if (keep_ || known.sink) row_sums = make.apply(Mode::MUL, row_sums, keep_ ? keep_rate_ : make.f32(1));

        Tensor const q = plain(In::Q, In::Descale_Q);
        Tensor const kt = transposed(In::K, In::Descale_K);
        Tensor x = add_biases(raw_scores(q, kt));
        if (padded_) x = mask_padding(make, x, lengths);
        Tensor const p = make.apply(Mode::EXP, make.apply(Mode::SUB, mask_bounds(x), in(In::Stats)));

        Tensor y = make.multiply(p, {keep_, keep_scale_});
        if (!mx) y = make.apply(Mode::MUL, y, operand(In::Scale_S), make.temporary(io()));
        y = make.swapped(y, data(y).type);
        fp8_product(y, mx ? dequantize(operand(In::dO_T), in(In::Descale_dO_T)) : operand(In::dO), lengths.kv,
                    lengths.q, Out::dV, {In::Descale_S, In::Descale_dO, In::Scale_dV, Out::Amax_dV});

        Tensor const d_out = plain(In::dO, In::Descale_dO);
        Tensor g = score_product(d_out, transposed(In::V, In::Descale_V));
        if (!mx) g = make.multiply(g, {operand(In::Descale_dO), operand(In::Descale_V)});
        g = make.multiply(make.apply(Mode::SUB, g, row_sums), {p, keep_scale_, scale});
        if (!mx) {
            make.reduce(ReductionMode_t::AMAX, g, out(Out::Amax_dP));
            g = make.apply(Mode::MUL, g, operand(In::Scale_dP), make.temporary(data(in(In::dO)).type));
        }
        fp8_product(g, mx ? along_sequence(In::K_T, In::Descale_K_T) : make.swapped(kt), lengths.q, lengths.kv, Out::dQ,
                    {In::Descale_dP, In::Descale_K, In::Scale_dQ, Out::Amax_dQ});
        g = make.swapped(g, data(g).type);
        fp8_product(g, mx ? along_sequence(In::Q_T, In::Descale_Q_T) : q, lengths.kv, lengths.q, Out::dK,
                    {In::Descale_dP, In::Descale_Q, In::Scale_dK, Out::Amax_dK});
    }

    /// The sum of dO * O over each row.
    Tensor row_products(Tensor const& d_out) {
        return make.reduce(ReductionMode_t::ADD, make.apply(Mode::MUL, d_out, operand(In::O)), make.temporary(rows()));
    }

    // The gradient is the negative of this sum: the kernel supplies the sign.
    void sink_gradient(Tensor const& row_sums) {
        if (!known.dsink) return;
        Tensor const share = make.apply(Mode::EXP, make.apply(Mode::SUB, in(In::SINK_TOKEN), in(In::Stats)));
        make.reduce(ReductionMode_t::ADD, make.apply(Mode::MUL, share, row_sums), out(Out::DSINK_TOKEN));
    }

    /// dK or dV: the transposed weights times `right`, summed over each group of heads.
    void key_gradient(Tensor const& weights, Tensor const& right, Tensor const& gradient) {
        TensorData const& target = data(gradient);
        int64_t const group = hq / target.dim[1];
        Tensor all_heads = group == 1 ? gradient : make.temporary({b, hq, skv, target.dim[3]}, io());
        bool const token_major = target.stride[2] >= target.stride[1];
        if (group > 1 && token_major && is_compact(gradient, options.total_kv)) {
            // cuDNN itself multiplies the offsets by the group size.
            Dims const& s = target.stride;
            all_heads->set_stride({saturating_product(s[0], group), s[1], saturating_product(s[2], group), 1});
            expansion.in_workspace(all_heads, compact_bytes(data(all_heads), *options.total_kv));
            all_heads->set_ragged_offset(target.ragged_offset);
        }
        make.matmul(make.swapped(weights, io()), right, lengths.kv, nullptr, lengths.q, all_heads);
        if (group > 1) make.reduce(ReductionMode_t::ADD, all_heads, gradient);
    }

    bool is_compact(Tensor const& model, std::optional<int64_t> const& tokens) const {
        return is_ragged(model) && tokens.value_or(0) > 0 && !applies(Cure::DENSE_WORKSPACE, known);
    }

    /// Four bytes an element, for token-major and head-major layouts alike.
    static int64_t compact_bytes(TensorData const& t, int64_t tokens) {
        int64_t const reach = span({1, t.dim[1], tokens, t.dim[3]}, t.stride);
        int64_t const whole_tokens = saturating_product(tokens, t.stride[2]);
        return saturating_product(4, reach > whole_tokens ? reach : whole_tokens);
    }

    /// A FLOAT tensor in the workspace. It is laid out like a ragged `model` if the total of tokens is known.
    Tensor scratch(Tensor const& model, Dims const& dims, std::optional<int64_t> const& tokens, bool zeroed = false) {
        Tensor tensor = make.temporary(dims, DataType_t::FLOAT);
        int64_t bytes = saturating_product(4, volume(dims));
        if (is_compact(model, tokens)) {
            tensor->set_stride(data(model).stride).set_ragged_offset(data(model).ragged_offset);
            bytes = compact_bytes(data(tensor), *tokens);
        }
        expansion.in_workspace(tensor, bytes);
        if (zeroed) expansion.before.push_back(errands::fill(expansion.alias(tensor, {bytes / 4}, {1}), 0));
        return tensor;
    }

    /// An MXFP8 operand that is quantized along the sequence. The kernel fixes the layout of its scales.
    Tensor along_sequence(In key, In scales) {
        int64_t const heads = dim(key, 1);
        int64_t const head_stride = 512 * divide_up(dim(key, 2), 128);
        Dims const strides{heads * head_stride, head_stride, saturating_product(b, heads * head_stride), 1};
        return dequantize(operand(key), expansion.redescribe(in(scales), data(in(scales)).dim, strides));
    }

    void require_deterministic_engine() {
        EngineChoice& choice = expansion.required;
        choice = {known.sm > 103 ? 17 : 5, {}, {}};
        choice.add(KnobType_t::STAGES, known.dims(256, 256) ? 3 : 2);
        if (known.version < 92300) return choice.add(KnobType_t::KERNEL_CFG, 31);
        choice.add(KnobType_t::KERNEL_CFG, 2);
        choice.add(KnobType_t::TILE_CGA_M, 0);
        choice.add(KnobType_t::STREAM_K, 0);
        choice.add(KnobType_t::TILE_M, 3);
        choice.add(KnobType_t::TILE_N, 2);
    }

    Tensor keep_, keep_scale_, keep_rate_;  // Dropout's mask, 1/(1-p) and 1-p.
    bool padded_ = false;
};

}  // namespace cudnn_frontend::detail
