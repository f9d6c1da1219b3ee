// Shorthand with which the rules of gradients add operations. Every result is virtual, and has its dims and type.
#pragma once

#include "../node/builder.h"
#include "../node/concatenate.h"
#include "../node/slice.h"
#include "../node/transpose.h"

namespace cudnn_frontend::detail::gradient {

using Mode = PointwiseMode_t;

/// An operand of arithmetic: a tensor or a number.
struct Argument {
    Argument(Tensor given) : tensor(std::move(given)) {}
    Argument(double given) : number(given) {}
    Tensor tensor;
    double number = 0;
};

inline Dims const& dims_of(Tensor const& x) { return data(x).dim; }
inline DataType_t type_of(Tensor const& x) { return data(x).type; }

/// Three dims: all that lies before the axis, the axis, and all that lies after it.
inline Dims around(Dims const& dims, size_t axis) {
    auto const at = dims.begin() + static_cast<std::ptrdiff_t>(axis);
    return {volume(Dims(dims.begin(), at)), *at, volume(Dims(at + 1, dims.end()))};
}

class Algebra {
public:
    Nodes nodes;
    std::string prefix;                   ///< Of the names of new nodes and tensors.
    DataType_t io = DataType_t::NOT_SET;  ///< The I/O type of the operation whose rule is running.
    DataType_t work = DataType_t::FLOAT;  ///< The type of arithmetic and of its results.

    template <class NodeType>
    NodeType& append(NodeType* node) {
        nodes.push_back(own(node));
        node->name = concat({prefix, ".", count_++});
        node->types = {io, DataType_t::FLOAT, work};
        node->compute_type = work;
        return *node;
    }

    /// Inference chooses its strides.
    Tensor temporary(Dims const& dims, DataType_t type = DataType_t::NOT_SET) {
        Tensor made = make_tensor();
        made->set_name(concat({prefix, "::t", count_++})).set_dim(dims).set_is_virtual(true);
        made->set_data_type(type == DataType_t::NOT_SET ? work : type);
        return made;
    }

    Tensor number(double value, size_t rank) const {
        Tensor made = work == DataType_t::DOUBLE ? make_tensor(value) : make_tensor(static_cast<float>(value));
        made->set_dim(Dims(rank, 1)).set_stride(Dims(rank, 1));
        return made;
    }

    /// The result broadcasts to `least` too. `settings` give the parameters of an activation.
    Tensor apply(Mode mode, std::initializer_list<Argument> arguments, graph::Pointwise_attributes settings = {},
                 Dims least = {}) {
        settings.inputs = {};
        for (auto const& argument : arguments) {
            if (argument.tensor) broadcast_into(least, dims_of(argument.tensor));
        }
        PointwiseNode& node = append(new PointwiseNode(settings.set_mode(mode)));
        int key = 0;
        for (auto const& argument : arguments) {
            node.port(static_cast<PointwiseNode::In>(key++)) =
                argument.tensor ? argument.tensor : number(argument.number, least.size());
        }
        bool const compares = mode >= Mode::CMP_EQ && mode <= Mode::CMP_LE;
        return node.port(PointwiseNode::Out::OUT_0) = temporary(least, compares ? DataType_t::BOOLEAN : work);
    }

    Tensor add(Argument const& a, Argument const& b) { return apply(Mode::ADD, {a, b}); }
    Tensor sub(Argument const& a, Argument const& b) { return apply(Mode::SUB, {a, b}); }
    Tensor mul(Argument const& a, Argument const& b) { return apply(Mode::MUL, {a, b}); }
    Tensor div(Argument const& a, Argument const& b) { return apply(Mode::DIV, {a, b}); }
    Tensor neg(Tensor const& x) { return apply(Mode::NEG, {x}); }

    /// `yes` where `left` and `right` pass the comparison, and `no` elsewhere.
    Tensor where(Argument const& left, Mode comparison, Argument const& right, Argument const& yes,
                 Argument const& no) {
        return apply(Mode::BINARY_SELECT, {yes, no, apply(comparison, {left, right})});
    }

    /// A new tensor with these dims, to which `x` broadcasts.
    Tensor filled(Argument const& x, Dims const& dims, DataType_t type = DataType_t::NOT_SET) {
        Tensor y = apply(Mode::IDENTITY, {x}, {}, dims);
        if (type != DataType_t::NOT_SET) y->set_data_type(type);
        return y;
    }

    Tensor cast(Tensor const& x, DataType_t type) { return type_of(x) == type ? x : filled(x, dims_of(x), type); }

    /// Each element's position along the axis.
    Tensor positions(Tensor const& x, int64_t axis) {
        Tensor y = apply(Mode::GEN_INDEX, {x}, graph::Pointwise_attributes().set_axis(axis));
        y->set_data_type(DataType_t::INT32);
        return y;
    }

    Tensor reduce(ReductionMode_t mode, Tensor const& x, Dims const& dims) {
        ReductionNode& node = append(new ReductionNode(graph::Reduction_attributes().set_mode(mode)));
        node.port(ReductionNode::In::X) = x;
        Tensor y = node.port(ReductionNode::Out::Y) = temporary(dims);
        y->set_stride(row_major(dims));
        return y;
    }

    /// Undoes broadcasting.
    Tensor sum_to(Tensor const& x, Dims const& dims) {
        Dims const wide = widened(dims, data(x).rank());
        return reshaped(wide == dims_of(x) ? x : reduce(ReductionMode_t::ADD, x, wide), dims);
    }

    Tensor reshaped(Tensor const& x, Dims const& dims) {
        return dims == dims_of(x) ? x : viewed(x, dims, row_major(dims), ReshapeMode_t::LOGICAL);
    }

    Tensor viewed(Tensor const& x, Dims const& dims, Dims const& strides, ReshapeMode_t mode) {
        ReshapeNode& node = append(new ReshapeNode(graph::Reshape_attributes().set_reshape_mode(mode)));
        node.port(ReshapeNode::In::X) = x;
        Tensor y = node.port(ReshapeNode::Out::Y) = temporary(dims, type_of(x));
        y->set_stride(strides);
        return y;
    }

    Tensor permuted(Tensor const& x, Dims const& order) {
        TransposeNode& node = append(new TransposeNode(graph::Transpose_attributes().set_permutation(order)));
        Dims dims;
        for (int64_t axis : order) dims.push_back(dims_of(x)[static_cast<size_t>(axis)]);
        node.port(TransposeNode::In::X) = x;
        return node.port(TransposeNode::Out::Y) = temporary(dims, type_of(x));
    }

    Tensor range(Tensor const& x, size_t axis, int64_t start, int64_t count) {
        Dims dims = dims_of(x);
        if (dims[axis] == count) return x;
        SliceNode& node = append(new SliceNode);
        node.a._starts = Dims(dims.size(), 0);
        node.a._limits = dims;
        node.a._starts[axis] = start;
        node.a._limits[axis] = start + count;
        dims[axis] = count;
        node.port(SliceNode::In::X) = x;
        return node.port(SliceNode::Out::Y) = temporary(dims, type_of(x));
    }

    /// With zeros before and after it, along the axis.
    Tensor padded(Tensor const& x, size_t axis, int64_t before, int64_t after) {
        if (!before && !after) return x;
        Dims dims = dims_of(x);
        graph::Concatenate_attributes parts;
        auto const add_zeros = [&](int64_t count) {
            dims[axis] = count;
            if (count) parts.inputs.push_back(filled(0.0, dims, type_of(x)));
        };
        add_zeros(before);
        parts.inputs.push_back(x);
        add_zeros(after);
        dims[axis] = before + dims_of(x)[axis] + after;
        ConcatenateNode& node = append(new ConcatenateNode(parts.set_axis(static_cast<int64_t>(axis))));
        Tensor y = node.port(ConcatenateNode::Out::Y) = temporary(dims, type_of(x));
        y->set_stride(row_major(dims));
        return y;
    }

private:
    int64_t count_ = 0;
};

}  // namespace cudnn_frontend::detail::gradient
