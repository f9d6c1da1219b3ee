// Pooling and interpolation over the spatial axes of [N,C,spatial...].
#pragma once

#include <cmath>

#include "operation.h"

namespace cudnn_frontend {
namespace detail {

/// One fraction for each spatial axis. With no denominators they are integers.
struct Fractions {
    Dims numerators, denominators;

    int64_t denominator(size_t axis) const { return denominators.empty() ? 1 : denominators[axis]; }
    double operator[](size_t axis) const {
        return static_cast<double>(numerators[axis]) / static_cast<double>(denominator(axis));
    }

    template <class Fraction>
    static Fractions of(std::vector<Fraction> const& values) {
        Fractions out;
        for (auto const& value : values) {
            out.numerators.push_back(value.numerator);
            out.denominators.push_back(value.denominator);
        }
        return out;
    }
};

}  // namespace detail

namespace graph {

/// The window, the stride and the paddings take integers or cudnnFraction_t. The paddings default to 0.
class Resample_attributes : public detail::Attributes<Resample_attributes> {
    using Self = Resample_attributes;

public:
    enum class input_names { X };
    enum class output_names { Y, Index };
    detail::Ports<input_names::X> inputs;
    detail::Ports<output_names::Index> outputs;

    Self& set_resampling_mode(ResampleMode_t mode) { return assign(_mode, mode); }
    Self& set_padding_mode(PaddingMode_t mode) { return assign(_padding_mode, mode); }

    /// Required. Whether MAXPOOL also gives the position of each maximum in its window.
    Self& set_generate_index(bool value) { return _index_chosen = true, assign(_generate_index, value); }
    Self& set_is_inference(bool value) { return set_generate_index(!value); }

#define CUDNN_FRONTEND_FRACTIONS(field)                                                                   \
    Self& set##field(detail::Dims const& values) { return assign(field, detail::Fractions{values, {}}); } \
    template <class Fraction = cudnnFraction_t, class = decltype(Fraction::numerator)>                    \
    Self& set##field(std::vector<Fraction> const& values) {                                               \
        return assign(field, detail::Fractions::of(values));                                              \
    }                                                                                                     \
    detail::Fractions field
    CUDNN_FRONTEND_FRACTIONS(_window);
    CUDNN_FRONTEND_FRACTIONS(_stride);
    CUDNN_FRONTEND_FRACTIONS(_pre_padding);
    CUDNN_FRONTEND_FRACTIONS(_post_padding);
#undef CUDNN_FRONTEND_FRACTIONS

    ResampleMode_t _mode = ResampleMode_t::NOT_SET;
    PaddingMode_t _padding_mode = PaddingMode_t::NOT_SET;
    bool _generate_index = false;
    bool _index_chosen = false;
};

}  // namespace graph

namespace detail {

class ResampleNode final : public NodeOf<graph::Resample_attributes> {
public:
    Node* clone() const override { return new ResampleNode(*this); }

    explicit ResampleNode(graph::Resample_attributes const& attributes = {}) : NodeOf("resample", attributes) {}

    void describe(Fields& f) override {
        f.field("resampling_mode", a._mode);
        f.field("padding_mode", a._padding_mode);
        if (f.present("generate_index", a._index_chosen)) {
            f.field("generate_index", a._generate_index);
            if (f.assigns()) a._index_chosen = true;
        }
        for (auto const& list : LISTS) {
            f.field(list.name, (a.*list.member).numerators);
            f.field_unless_empty(list.denominators, (a.*list.member).denominators);
        }
        f.input("X", port(In::X), CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC);
        f.result("Y", port(Out::Y), CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC);
        f.result("Index", port(Out::Index), CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC,
                 a._generate_index && a._mode == ResampleMode_t::MAXPOOL);
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        CUDNN_FRONTEND_REQUIRE(a._mode != ResampleMode_t::NOT_SET, ATTRIBUTE_NOT_SET,
                               "it has no mode; call set_resampling_mode");
        CUDNN_FRONTEND_REQUIRE(a._padding_mode != PaddingMode_t::NOT_SET, ATTRIBUTE_NOT_SET,
                               "it has no padding mode; call set_padding_mode");
        CUDNN_FRONTEND_REQUIRE(a._index_chosen, ATTRIBUTE_NOT_SET,
                               "call set_generate_index(true) or set_generate_index(false)");
        Dims dims = data(port(In::X)).dim;
        CUDNN_FRONTEND_REQUIRE(dims.size() >= 3, INVALID_VALUE, "X ", port(In::X), " must be [N,C,spatial...]");
        size_t const axes = dims.size() - 2;
        bool whole = true;
        for (auto const& list : LISTS) {
            Fractions const values = filled(list);
            CHECK_CUDNN_FRONTEND_ERROR(check_per_axis(list.name, values.numerators, axes, list.least));
            if (!values.denominators.empty())
                CHECK_CUDNN_FRONTEND_ERROR(check_per_axis(list.denominators, values.denominators, axes, 1));
            whole = whole && volume(values.denominators) == 1;
        }
        for (size_t i = 0; i < axes; ++i) {
            double const room =
                static_cast<double>(dims[i + 2]) + filled(LISTS[2])[i] + filled(LISTS[3])[i] - a._window[i];
            CUDNN_FRONTEND_REQUIRE(room >= 0 && room / a._stride[i] < 1e15, INVALID_VALUE, "on axis ", i + 2,
                                   ", the window ", a._window[i], " does not fit X ", port(In::X), " with its padding");
            dims[i + 2] = 1 + static_cast<int64_t>(std::floor(room / a._stride[i] + 1e-9));
        }
        // How fractions round is for cuDNN to say.
        if (!whole && !data(port(Out::Y)).dim.empty()) dims = data(port(Out::Y)).dim;
        CHECK_CUDNN_FRONTEND_ERROR(expect_shape("Y", port(Out::Y), dims, channels_last(dims)));
        return port(Out::Index) ? expect_shape("Index", port(Out::Index), dims, channels_last(dims)) : error_t{};
    }

    /// Pooling with whole windows. The input is padded in memory, and each window is a view of that.
    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        using Id = Recipe::Id;
        bool const is_max = a._mode == ResampleMode_t::MAXPOOL,
                   counts = a._mode == ResampleMode_t::AVGPOOL_EXCLUDE_PADDING;
        bool fits = (is_max || counts || a._mode == ResampleMode_t::AVGPOOL_INCLUDE_PADDING) &&
                    a._padding_mode != PaddingMode_t::EDGE_VAL_PAD;
        for (auto const& list : LISTS) fits = fits && volume(filled(list).denominators) == 1;
        if (!fits) return false;
        Dims const &result = data(port(Out::Y)).dim, &window = a._window.numerators;
        Dims rows = widened(result, result.size() + window.size()), every = rows;
        std::copy(window.begin(), window.end(), every.begin());
        auto const windows = [&](Id x, double outside) {
            Dims const& dims = r[x].dim;
            Dims whole = dims, starts = widened(filled(LISTS[2]).numerators, dims.size(), 0), strides, seen = window;
            for (size_t i = 2; i < dims.size(); ++i) whole[i] += starts[i] + filled(LISTS[3]).numerators[i - 2];
            if (whole != dims) {
                Id const room = r.room(whole, packed_like(whole, r[x].stride), r.work);
                r.assign(r.clear_beyond(room, dims, starts, outside), x);
                x = room;
            }
            strides.assign(r[x].stride.begin() + 2, r[x].stride.end());
            for (size_t i = 0; i < dims.size(); ++i) {
                seen.push_back(i < 2 ? dims[i] : result[i]);
                strides.push_back(r[x].stride[i] * (i < 2 ? 1 : a._stride.numerators[i - 2]));
            }
            return r.view(x, seen, strides);
        };
        Id const all =
            windows(r.of(port(In::X)), a._padding_mode == PaddingMode_t::NEG_INF_PAD && !counts ? -HUGE_VAL : 0);
        Id y = is_max || counts ? r.reduce(is_max ? "MAX" : "ADD", all, rows) : r.mean(all, rows);
        if (counts) {
            Dims image = data(port(In::X)).dim, places = rows;
            image[0] = image[1] = places[window.size()] = places[window.size() + 1] = 1;
            y = r.apply("DIV", {y, r.reduce("ADD", windows(r.cast(r.number(1), image, r.work), 0), places)});
        }
        r.finish(port(Out::Y), r.reshaped(y, result));
        if (!port(Out::Index)) return true;
        // The first of the maxima, counted through the window in row-major order.
        Dims spots = every;
        std::fill(spots.begin() + static_cast<int64_t>(window.size()), spots.end(), 1);
        Id const found = r.apply("BINARY_SELECT", {r.number(static_cast<double>(volume(window) - 1)),
                                                   r.index(spots, row_major(spots)), r.apply("CMP_LT", {all, y})});
        return r.finish(port(Out::Index), r.reshaped(r.reduce("MIN", found, rows), result)), true;
    }

    Descriptor lower(Lowering& lowering) const override {
        size_t const axes = a._window.numerators.size();
        Descriptor settings(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR, "resampling settings");
        settings.set(CUDNN_ATTR_RESAMPLE_MODE, a._mode)
            .set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, compute())
            .set(CUDNN_ATTR_RESAMPLE_PADDING_MODE, a._padding_mode)
            .set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, static_cast<int64_t>(axes))
            .propagate_nan(CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION);
        for (auto const& list : LISTS) {
            Fractions const values = filled(list);
            cudnnFraction_t fractions[MAX_RANK] = {};
            for (size_t i = 0; i < axes; ++i) fractions[i] = {values.numerators[i], values.denominator(i)};
            settings.set(list.attribute, CUDNN_TYPE_FRACTION, axes, fractions);
        }
        return lowering.operation(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR, *this)
            .set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, settings.finalize());
    }

private:
    using Options = graph::Resample_attributes;
    using Member = Fractions Options::*;  // Declared in place, nvcc adds parentheses that g++ warns of.
    struct List {
        Member member;
        char const* name;
        char const* denominators;
        int64_t least;
        Gated attribute;
    };
    static constexpr List LISTS[] = {
        {&Options::_window, "window", "window_denominators", 1, CUDNN_ATTR_RESAMPLE_WINDOW_DIMS},
        {&Options::_stride, "stride", "stride_denominators", 1, CUDNN_ATTR_RESAMPLE_STRIDES},
        {&Options::_pre_padding, "pre_padding", "pre_padding_denominators", 0, CUDNN_ATTR_RESAMPLE_PRE_PADDINGS},
        {&Options::_post_padding, "post_padding", "post_padding_denominators", 0, CUDNN_ATTR_RESAMPLE_POST_PADDINGS}};

    /// An unset padding is 0 on every axis.
    Fractions filled(List const& list) const {
        Fractions const& values = a.*list.member;
        return list.least == 0 && values.numerators.empty() ? Fractions{Dims(a._window.numerators.size(), 0), {}}
                                                            : values;
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
