// A range of each axis. A slice of an input is a view of its memory.
#pragma once

#include "builder.h"

namespace cudnn_frontend {
namespace graph {

class Slice_attributes : public detail::Attributes<Slice_attributes> {
public:
    enum class input_names { X };
    enum class output_names { Y };
    detail::Ports<input_names::X> inputs;
    detail::Ports<output_names::Y> outputs;

    /// One half-open range for each axis.
    template <class Range = std::pair<int64_t, int64_t>>
    Slice_attributes& set_slices(std::vector<Range> const& ranges) {
        _starts.clear();
        _limits.clear();
        for (auto const& range : ranges) {
            _starts.push_back(range.first);
            _limits.push_back(range.second);
        }
        return *this;
    }

    /// The step along each axis. Those left out are 1.
    Slice_attributes& set_strides(std::vector<int64_t> const& steps) { return assign(_steps, steps); }

    detail::Dims _starts, _limits, _steps;
};

}  // namespace graph

namespace detail {

class SliceNode final : public NodeOf<graph::Slice_attributes> {
public:
    Node* clone() const override { return new SliceNode(*this); }

    explicit SliceNode(graph::Slice_attributes const& attributes = {}) : NodeOf("slice", attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X), CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_SLICE_XDESC));
        f.result("Y", port(Out::Y), CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_SLICE_YDESC));
        f.field("starts", a._starts);
        f.field("limits", a._limits);
        f.field("steps", a._steps);
        f.field_unless("as_in_python", as_in_python_, false);
    }

    error_t infer(Inference& inference) override {
        TensorData const& x = data(port(In::X));
        CUDNN_FRONTEND_REQUIRE(!a._starts.empty() || as_in_python_, ATTRIBUTE_NOT_SET,
                               "it has no ranges; call set_slices");
        starts_ = a._starts;
        limits_ = a._limits;
        if (as_in_python_) clamp(x.dim);
        CUDNN_FRONTEND_REQUIRE(starts_.size() == x.rank() && limits_.size() == x.rank() && a._steps.size() <= x.rank(),
                               INVALID_VALUE, "X ", port(In::X),
                               " needs one range and at most one step for each axis, not ", starts_.size(), " and ",
                               a._steps.size());
        CUDNN_FRONTEND_REQUIRE(!x.ragged_offset && !x.by_value && x.reordering == TensorReordering_t::NONE,
                               GRAPH_NOT_SUPPORTED, "X ", port(In::X),
                               " is ragged, reordered or passed by value, so a range of it is no view");
        for (size_t i = 0; i < x.rank(); ++i) {
            CUDNN_FRONTEND_REQUIRE(starts_[i] >= 0 && starts_[i] <= limits_[i] && limits_[i] <= x.dim[i], INVALID_VALUE,
                                   "on axis ", i, ", the range [", starts_[i], ",", limits_[i], ") is not within the ",
                                   x.dim[i], " elements of X ", port(In::X));
            CUDNN_FRONTEND_REQUIRE(steps()[i] > 0, INVALID_VALUE, "the steps ", a._steps, " must be positive");
        }
        is_view_ = inference.is_in_memory(port(In::X));
        TensorData& y = data(port(Out::Y));
        if (y.type == DataType_t::NOT_SET) y.type = x.type;
        CHECK_CUDNN_FRONTEND_ERROR(expect_shape("Y", port(Out::Y), dims(), strides()));
        if (is_view_ && !y.is_virtual) return {};
        CHECK_CUDNN_FRONTEND_ERROR(check_type("Y", port(Out::Y), x.type));
        if (!is_view_) return {};
        inference.note_view(port(Out::Y));
        CUDNN_FRONTEND_REQUIRE(y.rank() == y.stride.size() && same_layout(y.dim, y.stride, strides()), INVALID_VALUE,
                               "Y ", port(Out::Y), " is a view of X, so its strides are ", strides(), ", not ",
                               y.stride);
        return {};
    }

    error_t check_support(Settings const& settings) const override {
        CUDNN_FRONTEND_REQUIRE(!settings.override_shapes, GRAPH_NOT_SUPPORTED,
                               "its ranges are fixed, so its graph cannot take shape overrides");
        if (!is_view_) return versions().require(92200, {"a slice of the result ", port(In::X)});
        CUDNN_FRONTEND_REQUIRE(first_element() % 8 * bits() % 8 == 0, GRAPH_NOT_SUPPORTED, "the slice of X ",
                               port(In::X), " starts at ", starts_, ", which is inside a byte");
        return {};
    }

    bool expand(Expansion& expansion, Nodes& out) const override {
        if (!is_view_) return false;
        int64_t const offset = first_element() / 8 * bits() + first_element() % 8 * bits() / 8;
        if (is_real(port(Out::Y))) {
            Builder(out, *this)
                .apply(PointwiseMode_t::IDENTITY, expansion.alias(port(In::X), dims(), strides(), offset), {},
                       port(Out::Y));
        } else {
            expansion.place_in(port(Out::Y), port(In::X), offset);
        }
        return true;
    }

    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        Recipe::Id const x = r.of(port(In::X));
        return r.finish(port(Out::Y), r.view(x, dims(), strides(r[x].stride), first_element(r[x].stride))), true;
    }

    Descriptor lower(Lowering& lowering) const override {
        return lowering.operation(CUDNN_FRONTEND_SINCE(92200, CUDNN_BACKEND_OPERATION_SLICE_DESCRIPTOR), *this)
            .set(CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_SLICE_START_INDICES), starts_)
            .set(CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_SLICE_LIMIT_INDICES), limits_)
            .set(CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_SLICE_STRIDES), steps());
    }

    Dims const& starts() const { return starts_; }

private:
    int64_t bits() const { return static_cast<int64_t>(get_element_size_in_bits(data(port(In::X)).type)); }

    Dims steps() const {
        Dims all = a._steps;
        while (all.size() < starts_.size()) all.push_back(1);
        return all;
    }

    Dims dims() const {
        Dims all = steps();
        for (size_t i = 0; i < all.size(); ++i) all[i] = divide_up(limits_[i] - starts_[i], all[i]);
        return all;
    }

    Dims strides() const { return strides(data(port(In::X)).stride); }
    int64_t first_element() const { return first_element(data(port(In::X)).stride); }

    Dims strides(Dims const& source) const {
        Dims all = steps();
        for (size_t i = 0; i < all.size(); ++i) all[i] = saturating_product(all[i], source[i]);
        return all;
    }

    int64_t first_element(Dims const& source) const {
        int64_t position = 0;
        for (size_t i = 0; i < starts_.size(); ++i) position += starts_[i] * source[i];
        return position;
    }

    /// Negative positions count from the end, ranges stop at the edges, and axes that are left out stay whole.
    void clamp(Dims const& sizes) {
        for (size_t i = 0; i < sizes.size(); ++i) {
            if (i == starts_.size()) starts_.push_back(0);
            if (i == limits_.size()) limits_.push_back(sizes[i]);
            auto const inside = [size = sizes[i]](int64_t at) {
                return at < -size ? 0 : at < 0 ? at + size : at < size ? at : size;
            };
            starts_[i] = inside(starts_[i]);
            limits_[i] = inside(limits_[i]) < starts_[i] ? starts_[i] : inside(limits_[i]);
        }
    }

    bool as_in_python_ = false;
    // What inference found.
    Dims starts_, limits_;
    bool is_view_ = false;
};

}  // namespace detail
}  // namespace cudnn_frontend
