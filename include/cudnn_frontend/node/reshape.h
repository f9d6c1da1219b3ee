// The same elements under other dims and strides.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class ReshapeNode;
}

namespace graph {

class Reshape_attributes : public detail::Attributes<Reshape_attributes> {
public:
    enum class input_names { X };
    enum class output_names { Y };
    detail::Ports<input_names::X> inputs;
    detail::Ports<output_names::Y> outputs;

    /// The result's dims and strides. Those set on the result itself win.
    Reshape_attributes& set_dim(std::vector<int64_t> const& dim) { return assign(dim_, dim); }
    Reshape_attributes& set_stride(std::vector<int64_t> const& stride) { return assign(stride_, stride); }
    std::vector<int64_t> get_dim() const { return dim_; }
    std::vector<int64_t> get_stride() const { return stride_; }

    Reshape_attributes& set_reshape_mode(ReshapeMode_t mode) { return assign(mode_, mode); }
    ReshapeMode_t get_reshape_mode() const { return mode_; }

private:
    friend class detail::ReshapeNode;
    detail::Dims dim_, stride_;
    ReshapeMode_t mode_ = ReshapeMode_t::VIEW_ONLY;
};

}  // namespace graph

namespace detail {

class ReshapeNode final : public NodeOf<graph::Reshape_attributes> {
public:
    Node* clone() const override { return new ReshapeNode(*this); }

    explicit ReshapeNode(graph::Reshape_attributes const& attributes = {}) : NodeOf("reshape", attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X), CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
        f.result("Y", port(Out::Y), CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
        f.extent("dim", a.dim_);
        f.extent("stride", a.stride_);
        f.field("reshape_mode", a.mode_);
    }

    error_t infer(Inference&) override {
        TensorData const& x = data(port(In::X));
        TensorData& y = data(port(Out::Y));
        Dims const dims = y.dim.empty() ? a.dim_ : y.dim;
        CUDNN_FRONTEND_REQUIRE(!dims.empty(), SHAPE_DEDUCTION_FAILED, "Y ", port(Out::Y),
                               " has no dims; call set_dim on it or on the attributes");
        y.suggest(dims, a.stride_.empty() ? channels_last(dims) : a.stride_);
        CHECK_CUDNN_FRONTEND_ERROR(port(Out::Y)->validate());
        CUDNN_FRONTEND_REQUIRE(volume(x.dim) == volume(dims), INVALID_VALUE, "X ", port(In::X), " has ", volume(x.dim),
                               " elements but Y ", port(Out::Y), " has ", volume(dims));

        bool const has_default = (y.is_virtual ? types.intermediate : types.io) != DataType_t::NOT_SET;
        if (y.type == DataType_t::NOT_SET && (is_logical() || !has_default)) y.type = x.type;
        CUDNN_FRONTEND_REQUIRE(!is_logical() || y.type == x.type, INVALID_VALUE,
                               "mode LOGICAL keeps the type, but X is ", x.type, " and Y is ", y.type);
        return {};
    }

    error_t check_support(Settings const&) const override {
        return is_logical() ? versions().require(92200, {"mode LOGICAL"}) : error_t{};
    }

    /// A view-only reshape reads X as if it lay in memory under its declared strides.
    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        TensorData const &x = data(port(In::X)), &y = data(port(Out::Y));
        Recipe::Id id = r.of(port(In::X));
        if (is_logical()) return r.finish(port(Out::Y), r.reshaped(id, y.dim)), true;
        if (span(y.dim, y.stride) > span(x.dim, x.stride))
            r.refuse({"the strides ", y.stride, " of Y ", port(Out::Y), " reach past the end of X ", port(In::X)});
        if (!same_layout(x.dim, x.stride, r[id].stride)) id = r.copy(id, x.dim, x.stride, x.type);
        return r.finish(port(Out::Y), r.view(id, y.dim, y.stride)), true;
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor op = lowering.operation(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, *this);
        // Before 9.22 every reshape is view-only, so only a logical one needs the attribute.
        if (is_logical()) op.set(CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_RESHAPE_MODE), a.mode_);
        return op;
    }

private:
    bool is_logical() const { return a.mode_ == ReshapeMode_t::LOGICAL; }
};

}  // namespace detail
}  // namespace cudnn_frontend
