// Tensors joined along one axis. cuDNN has engines for it only in front of a convolution.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace graph {

class Concatenate_attributes : public detail::Attributes<Concatenate_attributes> {
public:
    enum class input_names {};
    enum class output_names { Y };
    detail::Tensors inputs;
    detail::Ports<output_names::Y> outputs;

    Concatenate_attributes& set_axis(int64_t axis) { return assign(_axis, axis); }

    /// The input that already lies inside the result, and is not copied. It counts only if the result is an output.
    Concatenate_attributes& set_in_place_index(int64_t index) { return assign(_in_place_index, index); }

    std::optional<int64_t> _axis, _in_place_index;
};

}  // namespace graph

namespace detail {

class ConcatenateNode final : public NodeOf<graph::Concatenate_attributes> {
public:
    Node* clone() const override { return new ConcatenateNode(*this); }

    explicit ConcatenateNode(graph::Concatenate_attributes const& attributes = {})
        : NodeOf("concatenate", attributes) {}

    void describe(Fields& f) override {
        f.inputs("X", a.inputs);
        f.result("Y", port(Out::Y), CUDNN_ATTR_OPERATION_CONCAT_OUTPUT_DESC);
        f.field("axis", a._axis);
        f.field("in_place_index", a._in_place_index);
    }

    error_t infer(Inference&) override {
        CUDNN_FRONTEND_REQUIRE(a._axis, ATTRIBUTE_NOT_SET, "it has no axis; call set_axis");
        CUDNN_FRONTEND_REQUIRE(!a.inputs.empty(), INVALID_VALUE, "it has no inputs");
        Tensor const& first = a.inputs[0];
        auto const axis = static_cast<size_t>(*a._axis);
        CUDNN_FRONTEND_REQUIRE(axis < data(first).rank(), INVALID_VALUE, "axis ", *a._axis, " is out of range for ",
                               first);
        CUDNN_FRONTEND_REQUIRE(static_cast<size_t>(a._in_place_index.value_or(0)) < a.inputs.size(), INVALID_VALUE,
                               "the in-place index ", *a._in_place_index, " is out of range for ", a.inputs.size(),
                               " inputs");
        Dims dims = data(first).dim;
        int64_t total = 0;
        for (auto const& input : a.inputs) {
            if (data(input).rank() == dims.size()) dims[axis] = data(input).dim[axis];
            CHECK_CUDNN_FRONTEND_ERROR(check_dims("input", input, dims, first));
            total = saturating_sum(total, dims[axis]);
        }
        dims[axis] = total;
        return expect_shape("Y", port(Out::Y), dims, packed_like(dims, data(first).stride));
    }

    error_t check_support(Settings const&) const override { return versions().require(90700, {"the operation"}); }

    // The engine takes a virtual result too, and then writes it through a wild pointer.
    bool expand(Expansion& expansion, Nodes&) const override {
        if (!is_real(port(Out::Y))) expansion.materialize(port(Out::Y));
        return false;
    }

    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        TensorData const& y = data(port(Out::Y));
        auto const axis = static_cast<size_t>(*a._axis);
        Recipe::Id const whole = r.home(port(Out::Y));
        int64_t start = 0;
        for (size_t i = 0; i < a.inputs.size(); ++i) {
            int64_t const count = data(a.inputs[i]).dim[axis];
            if (y.is_virtual || a._in_place_index != static_cast<int64_t>(i) || !is_real(a.inputs[i]))
                r.assign(r.range(whole, axis, start, count), r.of(a.inputs[i]));
            start += count;
        }
        return true;
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor op = lowering.operation(CUDNN_BACKEND_OPERATION_CONCAT_DESCRIPTOR, *this);
        lowering.set_list(op, CUDNN_ATTR_OPERATION_CONCAT_INPUT_DESCS, a.inputs);
        if (a._in_place_index && is_real(port(Out::Y)))
            op.set(CUDNN_ATTR_OPERATION_CONCAT_INPLACE_INDEX, *a._in_place_index);
        return op.set(CUDNN_ATTR_OPERATION_CONCAT_AXIS, *a._axis);
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
