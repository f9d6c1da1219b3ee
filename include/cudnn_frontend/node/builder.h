// Shorthand with which composite nodes write out their parts.
#pragma once

#include "matmul.h"
#include "pointwise.h"
#include "reduction.h"
#include "reshape.h"

namespace cudnn_frontend::detail {

/// A result goes to `into` where that is given. Otherwise it is virtual, packed row-major and of the intermediate type.
class Builder {
public:
    using Mode = PointwiseMode_t;

    Builder(Nodes& out, std::string const& owner, DefaultTypes const& defaults)
        : out_(out), owner_(owner), types_(defaults) {
        types_.fill_from({DataType_t::NOT_SET, DataType_t::FLOAT, DataType_t::FLOAT});
    }

    Builder(Nodes& out, Node const& owner) : Builder(out, owner.name, owner.types) {}

    /// Appends a node, which computes in the graph's type unless it has its own.
    CUDNN_FRONTEND_OUTLINED void add(Node* node) {
        out_.push_back(own(node));
        node->name = concat({owner_, "::", out_.size() - 1});
        node->types = types_;
    }

    CUDNN_FRONTEND_OUTLINED Tensor temporary(DataType_t type = DataType_t::NOT_SET) const {
        Tensor tensor = make_tensor();
        TensorData& t = data(tensor);
        t.name = concat({owner_, "::t", out_.size()});
        t.type = type == DataType_t::NOT_SET ? types_.intermediate : type;
        t.is_virtual = true;
        return tensor;
    }

    CUDNN_FRONTEND_OUTLINED Tensor temporary(Dims const& dims, DataType_t type = DataType_t::NOT_SET) const {
        Tensor tensor = temporary(type);
        tensor->set_dim(dims).set_stride(row_major(dims));
        return tensor;
    }

    CUDNN_FRONTEND_OUTLINED Tensor scalar(Scalar value) const {
        Tensor tensor = temporary(Dims(4, 1), value.type);
        data(tensor).value = value;
        tensor->set_is_virtual(false).set_is_pass_by_value(true);
        return tensor;
    }

    Tensor f32(double value) const { return scalar(Scalar(static_cast<float>(value))); }
    Tensor i32(int64_t value) const { return scalar(Scalar(static_cast<int32_t>(value))); }

    CUDNN_FRONTEND_OUTLINED Tensor apply(Mode mode, Tensor const& x, Tensor const& y = {}, Tensor const& into = {}) {
        return pointwise(mode, DataType_t::NOT_SET, x, y, {}, into ? into : temporary())
            ->port(PointwiseNode::Out::OUT_0);
    }

    /// Computes in `type`, and gives a result of that type.
    CUDNN_FRONTEND_OUTLINED Tensor apply_in(DataType_t type, Mode mode, Tensor const& x, Tensor const& y) {
        return pointwise(mode, type, x, y, {}, temporary(type))->port(PointwiseNode::Out::OUT_0);
    }

    /// The product with each factor in turn. Null factors are skipped; the last step writes `into`.
    CUDNN_FRONTEND_OUTLINED Tensor multiply(Tensor x, std::initializer_list<Tensor> factors, Tensor const& into = {}) {
        Tensor const* last = nullptr;
        for (auto const& factor : factors) last = factor ? &factor : last;
        for (auto const& factor : factors) {
            if (factor) x = apply(Mode::MUL, x, factor, &factor == last ? into : nullptr);
        }
        return x;
    }

    /// Each element's INT32 position along `axis`.
    CUDNN_FRONTEND_OUTLINED Tensor index(Tensor const& x, int64_t axis, DataType_t compute) {
        auto* node = pointwise(Mode::GEN_INDEX, compute, x, {}, {}, temporary(DataType_t::INT32));
        node->a.set_axis(axis);
        return node->port(PointwiseNode::Out::OUT_0);
    }

    CUDNN_FRONTEND_OUTLINED Tensor select(Tensor const& x, Tensor const& otherwise, Tensor const& keep,
                                          Tensor const& into = {}) {
        return pointwise(Mode::BINARY_SELECT, DataType_t::NOT_SET, x, otherwise, keep, into ? into : temporary())
            ->port(PointwiseNode::Out::OUT_0);
    }

    /// `m`, `n` and `k` are the true sizes of each batch entry, or null.
    CUDNN_FRONTEND_OUTLINED Tensor matmul(Tensor const& left, Tensor const& right, Tensor const& m, Tensor const& n,
                                          Tensor const& k, Tensor const& into) {
        auto* node = new MatmulNode;
        add(node);
        node->a.set_m_override(m).set_n_override(n).set_k_override(k);
        node->port(MatmulNode::In::A) = left;
        node->port(MatmulNode::In::B) = right;
        return node->port(MatmulNode::Out::C) = into;
    }

    CUDNN_FRONTEND_OUTLINED Tensor reduce(ReductionMode_t mode, Tensor const& x, Tensor const& into) {
        auto* node = new ReductionNode;
        add(node);
        node->a.set_mode(mode);
        node->port(ReductionNode::In::X) = x;
        return node->port(ReductionNode::Out::Y) = into;
    }

    /// A view with the last two axes swapped.
    CUDNN_FRONTEND_OUTLINED Tensor swapped(Tensor const& x, DataType_t type = DataType_t::NOT_SET) {
        Tensor view = temporary(type);
        view->set_dim(swap_last_two(data(x).dim)).set_stride(swap_last_two(data(x).stride));
        auto* node = new ReshapeNode;
        add(node);
        node->port(ReshapeNode::In::X) = x;
        return node->port(ReshapeNode::Out::Y) = view;
    }

private:
    CUDNN_FRONTEND_OUTLINED PointwiseNode* pointwise(Mode mode, DataType_t compute, Tensor const& x, Tensor const& y,
                                                     Tensor const& z, Tensor const& result) {
        auto* node = new PointwiseNode;
        add(node);
        node->a.set_mode(mode);
        node->compute_type = compute;
        node->port(PointwiseNode::In::IN_0) = x;
        node->port(PointwiseNode::In::IN_1) = y;
        node->port(PointwiseNode::In::IN_2) = z;
        node->port(PointwiseNode::Out::OUT_0) = result;
        // Inside a user's callback the operands may have no dims yet. Inference then gives the result its own.
        if (x && !data(x).dim.empty() && data(result).dim.empty()) {
            Dims dims = data(x).dim;
            if (y) broadcast_into(dims, data(y).dim);
            data(result).suggest(dims, row_major(dims));
        }
        return node;
    }

    Nodes& out_;
    std::string owner_;
    DefaultTypes types_;
};

}  // namespace cudnn_frontend::detail
