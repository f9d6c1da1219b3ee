// The cures that leave a part of attention's arithmetic to our kernels: scales, the sink, statistics and odd pages.
#pragma once

#include "reshaping.h"

namespace cudnn_frontend::detail {

class AttentionArithmetic : protected AttentionReshaping {
public:
    using AttentionReshaping::AttentionReshaping;

protected:
    /// Stats has the sink in it, so the backward kernels need it for nothing else.
    CUDNN_FRONTEND_COLD void own_sink_gradient(AttentionFacts const& f) {
        Tensor const sink = take(In::SINK_TOKEN), gradient = take(Out::DSINK_TOKEN);
        if (!gradient || !usable(gradient, true) || !usable(sink) || !usable(in(In::Stats)) || !usable(in(In::O)) ||
            !usable(in(In::dO)))
            return;
        Tensor const parts = floats(errands::sink_parts(data(in(In::O)).dim));
        Tensor const factor = f.fp8 ? product({in(In::Descale_O), in(In::Descale_dO)}) : nullptr;
        expansion.before.push_back(
            errands::sink(parts, in(In::O), in(In::dO), in(In::Stats), lengths(false), sink, factor));
        expansion.before.push_back(errands::convert(gradient, parts));
    }

    /// The 16-bit kernel runs with no sink. FP8 operands are widened exactly, so their factors go into the scale and O.
    CUDNN_FRONTEND_COLD void plain_forward(AttentionFacts const& f, bool needs_softmax) {
        Tensor factor;
        if (f.fp8) {
            in(In::Attn_scale) = product({take(In::Descale_Q), take(In::Descale_K), in(In::Attn_scale)},
                                         std::exchange(options.scale, {}).value_or(1));
            factor = product({take(In::Descale_V), take(In::Scale_S), take(In::Descale_S)});
            for (In key : {In::Q, In::K, In::V}) widen(key, nullptr);
            options.max_seq_len_kv.reset();
            widen_mask();
            become_16_bit();
        }
        Tensor const sink = take(In::SINK_TOKEN), largest = amax(Out::Amax_S);
        bool const by_rows = needs_softmax || sink || largest;
        Tensor const shares = by_rows ? floats(problem().rows()) : factor;
        if (sink || f.fp8) narrow(Out::O, shares, take(In::Scale_O), amax(Out::Amax_O));
        if (by_rows && (!sink || usable(sink))) own_softmax(f, shares, sink, largest, factor);
    }

    CUDNN_FRONTEND_COLD void wide_backward(AttentionFacts const& f) {
        // cuDNN has no engine for dBias with a scale on the device, so Q takes a scale that is a tensor.
        Tensor const scale = take(In::Attn_scale);
        widen(In::Q, product({take(In::Descale_Q), scale}));
        for (int i = 1; i <= int(In::dO); ++i) widen(In(i), take(In(int(In::Descale_Q) + i)));
        widen_mask();
        become_16_bit();
        // The FP8 kernel's scales of S and dP, which usually undo each other, are factors of its results.
        Tensor const of_dp = product({take(In::Scale_dP), take(In::Descale_dP)});
        Tensor const factors[] = {scale ? product({of_dp, scale}) : of_dp, of_dp,
                                  product({take(In::Scale_S), take(In::Descale_S)})};
        for (int i = 0; i < 3; ++i)
            narrow(Out(int(Out::dQ) + i), factors[i], take(In(int(In::Scale_dQ) + i)),
                   amax(Out(int(Out::Amax_dQ) + i)));
        Tensor const largest = amax(Out::Amax_dP);
        if (!largest) return;
        // The 16-bit kernel shows the gradient of the scores only as that of a bias.
        Tensor &bias = in(In::Bias), &gradient = out(Out::dBias);
        Dims const dims{f.b, f.hq, bias ? f.sq : 1, f.skv};
        bias = bias ? staging.dense(bias, false, dims, row_major(dims), WIDE) : zeros(dims, WIDE);
        expansion.note_written(gradient = zeros(problem().scores(), WIDE));
        expansion.after.push_back(errands::rescale(nullptr, gradient, lengths(false), largest,
                                                   product({scale}, options.scale.value_or(1)), nullptr));
    }

    /// The scale reaches the scores through score_mod, and dQ and dK afterwards. HALF lacks the range for that.
    CUDNN_FRONTEND_COLD void own_scale() {
        for (Out key : {Out::dQ, Out::dK}) narrow(key, scalar(in(In::Attn_scale)), {}, {});
        separate_scale();
    }

    CUDNN_FRONTEND_COLD void gather_pages() {
        if (in(In::Page_table_K)) widen(In::K, nullptr, data(in(In::K)).type);
        if (in(In::Page_table_V)) widen(In::V, nullptr, data(in(In::V)).type);
        options.max_seq_len_kv.reset();
    }

    CUDNN_FRONTEND_COLD Tensor floats(Dims const& dims, DataType_t type = DataType_t::FLOAT) {
        return staging.scratch(make_tensor(), dims, row_major(dims), type);
    }

private:
    static constexpr DataType_t WIDE = DataType_t::BFLOAT16;

    Tensor take(In key) { return std::exchange(in(key), nullptr); }
    Tensor take(Out key) { return std::exchange(out(key), nullptr); }

    CUDNN_FRONTEND_COLD bool usable(Tensor const& tensor, bool written = false) {
        return staging.fix(expansion.origin(tensor)), staging.admit(tensor, written, true);
    }

    CUDNN_FRONTEND_COLD Tensor zeros(Dims const& dims, DataType_t type) {
        Tensor made = floats(dims, type);
        return expansion.before.push_back(errands::fill(made, 0)), made;
    }

    CUDNN_FRONTEND_COLD Tensor scalar(Tensor const& tensor) {
        return !tensor || data(tensor).by_value || usable(tensor) ? tensor : nullptr;
    }

    CUDNN_FRONTEND_COLD Tensor product(Tensors factors, double number = 1) {
        Tensor made = floats(Dims(4, 1));
        for (Tensor& factor : factors) factor = scalar(factor);
        return expansion.before.push_back(errands::product(made, factors, number)), made;
    }

    /// Takes it out of its port, and clears it. Null if it is not wanted.
    CUDNN_FRONTEND_COLD Tensor amax(Out key) {
        Tensor const tensor = take(key);
        if (!is_real(tensor)) return nullptr;
        return expansion.before.push_back(errands::fill(tensor, 0)), tensor;
    }

    CUDNN_FRONTEND_COLD Tensor room(Tensor& port, Dims const& dims, bool of_keys, DataType_t type) {
        int64_t const count = is_ragged(port) ? tokens({&port, false, of_keys, false}) : 0;
        return staging.rows_like(port, dims, type, lengths(of_keys), count);
    }

    /// Pages are gathered, since a container may be far larger than what is read of it.
    CUDNN_FRONTEND_COLD void widen(In key, Tensor const& factor, DataType_t type = WIDE) {
        bool const of_keys = key == In::K || key == In::V;
        int64_t const keys = problem().skv;
        Tensor const from = in(key),
                     table = of_keys ? take(key == In::K ? In::Page_table_K : In::Page_table_V) : nullptr;
        if (!usable(from) || (table && !usable(table))) return;
        Dims dims = data(from).dim;
        if (table) dims[0] = data(table).dim[0], dims[2] = keys;
        in(key) = room(in(key), dims, of_keys, type);
        expansion.before.push_back(
            errands::rescale(in(key), from, lengths(of_keys), nullptr, scalar(factor), nullptr, table));
    }

    CUDNN_FRONTEND_COLD void widen_mask() {
        Tensor const mask = in(In::Dropout_mask);
        if (!mask || !is_8_bit_float(data(mask).type) || !usable(mask)) return;
        in(In::Dropout_mask) = floats(data(mask).dim, WIDE);
        expansion.before.push_back(errands::rescale(in(In::Dropout_mask), mask, {}, nullptr, nullptr, nullptr));
    }

    CUDNN_FRONTEND_COLD void narrow(Out key, Tensor const& factor, Tensor const& scale, Tensor const& largest) {
        bool const of_keys = key == Out::dK || key == Out::dV;
        Tensor const to = out(key);
        if (!usable(to, true)) return;
        expansion.note_written(out(key) = room(out(key), data(to).dim, of_keys, problem().io()));
        expansion.after.push_back(errands::rescale(to, out(key), lengths(of_keys), largest, factor, scalar(scale)));
    }

    /// cuDNN gives each row's Max and Sum_exp, from which our kernel has the sink's share and all statistics.
    CUDNN_FRONTEND_COLD void own_softmax(AttentionFacts const& f, Tensor const& shares, Tensor const& sink,
                                         Tensor const& largest, Tensor const& factor) {
        Tensors own;
        for (Out key : {Out::Max, Out::Sum_exp, Out::Stats}) {
            Tensor const wanted = take(key);
            own.push_back(floats(problem().rows()));
            if (key != Out::Stats) expansion.note_written(out(key) = own.back());
            if (is_real(wanted) && usable(wanted, true))
                expansion.after.push_back(errands::rows(wanted, own.back(), lengths(false)));
        }
        if (Tensor keep = in(In::Dropout_scale); largest && f.dropout) {
            if (keep && data(keep).type != DataType_t::FLOAT)
                keep = staging.dense(keep, false, data(keep).dim, data(keep).stride, DataType_t::FLOAT);
            expansion.after.push_back(
                errands::product(largest, {largest, keep}, 1 / (1 - options.dropout.value_or(0))));
        }
        expansion.after.push_back(
            errands::softmax(own, shares, lengths(false), sink, largest, factor, options.stats_log2));
        options.stats = options.stats_log2 = false;
    }
};

}  // namespace cudnn_frontend::detail
