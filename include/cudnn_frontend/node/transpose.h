// A permutation of the axes.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class TransposeNode;
}

namespace graph {

class Transpose_attributes : public detail::Attributes<Transpose_attributes> {
public:
    enum class input_names { X };
    enum class output_names { Y };
    detail::Ports<input_names::X> inputs;
    detail::Ports<output_names::Y> outputs;

    /// Axis i of the result is axis `permutation[i]` of the input.
    Transpose_attributes& set_permutation(std::vector<int64_t> const& value) { return assign(permutation_, value); }
    std::vector<int64_t> get_permutation() const { return permutation_; }
    std::string get_name() const { return name; }

private:
    friend class detail::TransposeNode;
    detail::Dims permutation_;
};

}  // namespace graph

namespace detail {

class TransposeNode final : public NodeOf<graph::Transpose_attributes> {
public:
    Node* clone() const override { return new TransposeNode(*this); }

    explicit TransposeNode(graph::Transpose_attributes const& attributes = {}) : NodeOf("transpose", attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X), CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_TRANSPOSE_XDESC));
        f.result("Y", port(Out::Y), CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_TRANSPOSE_YDESC));
        f.field("permutation", a.permutation_);
    }

    error_t infer(Inference&) override {
        CUDNN_FRONTEND_REQUIRE(!a.permutation_.empty(), ATTRIBUTE_NOT_SET,
                               "it has no permutation; call set_permutation");
        TensorData const& x = data(port(In::X));
        Dims dims;
        Dims strides;
        unsigned seen = 0;
        for (int64_t axis : a.permutation_) {
            if (axis < 0 || axis >= static_cast<int64_t>(x.rank())) break;
            seen |= 1U << axis;
            dims.push_back(x.dim[static_cast<size_t>(axis)]);
            strides.push_back(x.stride[static_cast<size_t>(axis)]);
        }
        CUDNN_FRONTEND_REQUIRE(a.permutation_.size() == x.rank() && seen + 1 == 1U << x.rank(), INVALID_VALUE,
                               "the permutation ", a.permutation_, " must list each axis of X ", port(In::X), " once");
        TensorData& y = data(port(Out::Y));
        if (y.type == DataType_t::NOT_SET) y.type = x.type;
        CUDNN_FRONTEND_REQUIRE(y.type == x.type, INVALID_VALUE, "it keeps the type, but X ", port(In::X), " is ",
                               x.type, " and Y is ", y.type);
        return expect_shape("Y", port(Out::Y), dims, strides);
    }

    error_t check_support(Settings const&) const override { return versions().require(92200, {"the operation"}); }

    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        Recipe::Id const x = r.of(port(In::X));
        Dims strides;
        for (int64_t axis : a.permutation_) strides.push_back(r[x].stride[static_cast<size_t>(axis)]);
        return r.finish(port(Out::Y), r.view(x, data(port(Out::Y)).dim, strides)), true;
    }

    Descriptor lower(Lowering& lowering) const override {
        return lowering.operation(CUDNN_FRONTEND_SINCE(92200, CUDNN_BACKEND_OPERATION_TRANSPOSE_DESCRIPTOR), *this)
            .set(CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_TRANSPOSE_PERMUTATION), a.permutation_);
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
