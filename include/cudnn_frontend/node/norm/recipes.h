// The norms as arithmetic for our own kernels, in any layout and over any axes.
#pragma once

#include "attributes.h"

namespace cudnn_frontend::detail {

/// Norms have no compute type: they work in FLOAT, or in DOUBLE if their data is.
class NormRecipe {
public:
    using Id = Recipe::Id;
    using In = NormData::input_names;
    using Out = NormData::output_names;

    /// `statistics` are the dims of the mean.
    NormRecipe(Recipe& recipe, NormData const& attributes, Dims const& statistics, bool is_centred)
        : r_(recipe), a_(attributes), statistics_(statistics), is_centred_(is_centred) {
        r_.work_in(data(a_.inputs[has(In::X) ? In::X : In::SUM]).type);
    }

    CUDNN_FRONTEND_COLD void forward() {
        Id y = normalized();
        if (has(In::SCALE)) y = times(y, in(In::SCALE));
        finish(Out::Y, has(In::BIAS) ? plus(y, in(In::BIAS)) : y);
        if (!has(In::INV_VARIANCE)) finish_statistics(count());
    }

    CUDNN_FRONTEND_COLD void backward() {
        Id const normal = normalized(), dy = in(In::DY);
        if (has(In::SCALE) && is_centred_ && broadcasts_to(r_[in(In::SCALE)].dim, statistics_))
            return backward_by_channel(normal, dy);
        Id const gradient = has(In::SCALE) ? times(dy, in(In::SCALE)) : dy;
        Id const slope = r_.mean(times(gradient, normal), statistics_);
        Id const centred = is_centred_ ? minus(gradient, r_.mean(gradient, statistics_)) : gradient;
        // The sums come first, so that DX may take the place of DY or X.
        for (Out key : {Out::DSCALE, Out::DBIAS}) {
            if (!a_.outputs[key]) continue;
            finish(key, r_.reduce("ADD", key == Out::DSCALE ? times(dy, normal) : dy, data(a_.outputs[key]).dim));
        }
        finish(Out::DX, times(minus(centred, times(normal, slope)), inverse_));
    }

    CUDNN_FRONTEND_COLD void sums() {
        finish(Out::SUM, r_.reduce("ADD", in(In::X), statistics_));
        finish(Out::SQ_SUM, r_.reduce("ADD", times(in(In::X), in(In::X)), statistics_));
    }

    CUDNN_FRONTEND_COLD void from_sums() {
        Id const elements = scalar(In::ACCUM_COUNT);
        mean_ = over(in(In::SUM), elements);
        set_variance(minus(over(in(In::SQ_SUM), elements), times(mean_, mean_)));
        Id const scale = times(in(In::SCALE), inverse_);
        finish(Out::EQ_SCALE, scale);
        finish(Out::EQ_BIAS, minus(in(In::BIAS), times(scale, mean_)));
        finish_statistics(elements);
    }

    CUDNN_FRONTEND_COLD void weight_gradients() {
        Id const dscale = r_.reduce("ADD", times(in(In::DY), normalized()), statistics_);
        Id const dbias = r_.reduce("ADD", in(In::DY), statistics_);
        Id const of_dy = times(in(In::SCALE), inverse_), share = over(r_.apply("NEG", {of_dy}), count());
        Id const of_x = times(times(share, inverse_), dscale);
        finish(Out::DSCALE, dscale);
        finish(Out::DBIAS, dbias);
        finish(Out::EQ_SCALE_DY, of_dy);
        finish(Out::EQ_SCALE_X, of_x);
        finish(Out::EQ_BIAS, minus(times(share, dbias), times(of_x, mean_)));
    }

private:
    bool has(In key) const { return a_.inputs[key] != nullptr; }
    Id in(In key) { return r_.of(a_.inputs[key]); }
    void finish(Out key, Id value) { r_.finish(a_.outputs[key], value); }
    CUDNN_FRONTEND_COLD Id plus(Id a, Id b) { return r_.apply("ADD", {a, b}); }
    CUDNN_FRONTEND_COLD Id minus(Id a, Id b) { return r_.apply("SUB", {a, b}); }
    CUDNN_FRONTEND_COLD Id times(Id a, Id b) { return r_.apply("MUL", {a, b}); }
    CUDNN_FRONTEND_COLD Id over(Id a, Id b) { return r_.apply("DIV", {a, b}); }
    Id count() { return r_.scalar(Scalar(a_.inputs[In::X]->get_volume() / volume(statistics_))); }
    Id scalar(In key) { return r_.flat(in(key)); }

    /// A statistic that takes kernels of its own is ended by the last of them.
    CUDNN_FRONTEND_COLD Id once(Id x) { return has(In::X) && r_.shares(in(In::X), statistics_) > 1 ? r_.once(x) : x; }

    void set_variance(Id variance) {
        inverse_ = once(r_.apply("RSQRT", {plus(variance_ = variance, scalar(In::EPSILON))}));
    }

    /// Where the scale is the same all over a mean, the sums that give its gradient and the bias's also serve DX.
    CUDNN_FRONTEND_COLD void backward_by_channel(Id normal, Id dy) {
        Id const sums[2] = {r_.reduce("ADD", times(dy, normal), statistics_), r_.reduce("ADD", dy, statistics_)};
        Id const slope = once(over(sums[0], count())), centre = once(over(sums[1], count()));
        for (Out key : {Out::DSCALE, Out::DBIAS}) {
            if (a_.outputs[key]) finish(key, r_.reduce("ADD", sums[key == Out::DBIAS], data(a_.outputs[key]).dim));
        }
        finish(Out::DX, times(minus(minus(dy, centre), times(normal, slope)), times(in(In::SCALE), inverse_)));
    }

    /// Reads a tensor that no cache holds once, and not twice. Both sums are taken around the mean of its first 32nd,
    /// which is within 6 standard deviations of the whole mean. So their difference cancels 5 bits at most.
    CUDNN_FRONTEND_COLD bool find_both_moments(Id x) {
        Dims const &dims = r_[x].dim, kept = widened(statistics_, dims.size());
        size_t axis = 0;
        while (axis < dims.size() && (kept[axis] > 1 || dims[axis] < 8)) ++axis;
        if (axis == dims.size() || volume(dims) < 1 << 23 || r_.shares(x, statistics_) == 1) return false;
        Id const guess = once(r_.mean(r_.range(x, axis, 0, divide_up(dims[axis], 32)), statistics_));
        Id const apart = minus(x, guess), rest = r_.mean(apart, statistics_);
        Id const variance = minus(r_.mean(times(apart, apart), statistics_), times(rest, rest));
        mean_ = once(plus(guess, rest));
        set_variance(r_.apply("MAX", {variance, r_.number(0)}));
        return true;
    }

    /// The variance is that of the centred values, which does not cancel as the mean square less the squared mean does.
    CUDNN_FRONTEND_COLD Id normalized() {
        Id x = in(In::X);
        if (is_centred_ && !has(In::MEAN) && !has(In::INV_VARIANCE) && find_both_moments(x))
            return times(minus(x, mean_), inverse_);
        if (is_centred_) x = minus(x, mean_ = has(In::MEAN) ? in(In::MEAN) : once(r_.mean(x, statistics_)));
        if (has(In::INV_VARIANCE)) {
            inverse_ = in(In::INV_VARIANCE);
        } else {
            set_variance(r_.mean(times(x, x), statistics_));
        }
        return times(x, inverse_);
    }

    CUDNN_FRONTEND_COLD void finish_statistics(Id elements) {
        finish(Out::MEAN, mean_);
        finish(Out::INV_VARIANCE, inverse_);
        if (!has(In::MOMENTUM)) return;
        Id const fresh = scalar(In::MOMENTUM), old = minus(r_.number(1), fresh);
        Id const unbiased = over(times(variance_, elements), minus(elements, r_.number(1)));
        finish(Out::NEXT_RUNNING_MEAN, plus(times(in(In::PREV_RUNNING_MEAN), old), times(mean_, fresh)));
        finish(Out::NEXT_RUNNING_VAR, plus(times(in(In::PREV_RUNNING_VAR), old), times(unbiased, fresh)));
    }

    Recipe& r_;
    NormData const& a_;
    Dims const& statistics_;
    bool is_centred_;
    Id mean_ = -1, variance_ = -1, inverse_ = -1;
};

}  // namespace cudnn_frontend::detail
