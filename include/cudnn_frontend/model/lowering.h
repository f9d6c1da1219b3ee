// The pass that turns primitive nodes into backend descriptors.
#pragma once

#include "expansion.h"

namespace cudnn_frontend::detail {

class Lowering {
public:
    struct Binding {
        Gated attribute;
        Tensor const& tensor;
    };

    Lowering(Uids& uids, Expansion const& expansion) : uids_(uids), expansion_(expansion) {}

    /// From now on cuDNN is told numbers from 1 up in place of uids: first for the tensors of these nodes, as
    /// `Structure::assign_uids` counts them, and then for the others. So it sees no difference between graphs that
    /// differ only in uids.
    CUDNN_FRONTEND_OUTLINED void renumber(Nodes const& nodes) {
        renumbers_ = true;
        TensorIndex const used(nodes);
        for (auto const& tensor : used.all()) uid(tensor);
    }

    /// An operation descriptor with the tensors of the node's ports, under the attributes that `describe` gives.
    CUDNN_FRONTEND_OUTLINED Descriptor operation(Gated type, Node const& node) {
        Descriptor op(type, "operation");
        for (auto const& use : uses_of(const_cast<Node&>(node))) {
            if (*use.tensor && use.port.attribute.id != UNBOUND.id) op.set(use.port.attribute, descriptor(*use.tensor));
        }
        return op;
    }

    /// Sets a port that takes a list, unless that is empty.
    void set_list(Descriptor& op, Gated attribute, Tensors const& tensors) {
        std::vector<Descriptor> list;
        for (auto const& tensor : tensors) list.push_back(descriptor(tensor));
        if (!list.empty()) op.set(attribute, list);
    }

    /// The same, for ports whose attributes depend on more than the node. Null tensors are left out.
    CUDNN_FRONTEND_OUTLINED Descriptor operation(Gated type, std::initializer_list<Binding> ports) {
        Descriptor op(type, "operation");
        for (auto const& port : ports) {
            if (port.tensor) op.set(port.attribute, descriptor(port.tensor));
        }
        return op;
    }

    /// The node's finalized operation.
    CUDNN_FRONTEND_OUTLINED Descriptor finished(Node const& node) { return node.lower(*this).finalize(); }

    /// An operation graph, not yet finalized.
    CUDNN_FRONTEND_OUTLINED Descriptor graph(Nodes const& nodes) {
        Descriptor whole(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, "operation graph");
        std::vector<Descriptor> operations;
        for (auto const& node : nodes) {
            operations.push_back(finished(*node));
            if (!operations.back().ok()) return whole.reject(node->blame(operations.back().error()));
        }
        return whole.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
    }

    /// One descriptor for each tensor serves all operations.
    CUDNN_FRONTEND_OUTLINED Descriptor descriptor(Tensor const& tensor) {
        if (!positions_.has(tensor)) {
            Descriptor made = describe(tensor);
            if (!made.ok())
                made = Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, "tensor")
                           .reject(within({"tensor ", tensor}, made.error()));
            positions_.set(tensor, tensors_.size());
            tensors_.push_back(tensor);
            descriptors_.push_back(made);
        }
        return descriptors_[positions_.find(tensor)];
    }

    /// The number by which cuDNN knows the tensor.
    int64_t uid(Tensor const& tensor) { return uids_.assign(data(tensor)), number_of(data(tensor).uid); }

    CUDNN_FRONTEND_OUTLINED int64_t number_of(int64_t uid) {
        if (!renumbers_) return uid;
        if (!numbers_.has(uid)) numbered_.push_back(uid), numbers_.set(uid, numbered_.size());
        return static_cast<int64_t>(numbers_.find(uid));
    }

    /// The uid behind each number from 1 up.
    Dims const& numbered() const { return numbered_; }

    /// Every tensor that cuDNN was told of.
    Tensors const& tensors() const { return tensors_; }

private:
    Descriptor describe(Tensor const& tensor) {
        TensorData const& t = data(tensor);
        Descriptor d(CUDNN_BACKEND_TENSOR_DESCRIPTOR, "descriptor");
        d.set(CUDNN_ATTR_TENSOR_DATA_TYPE, t.type)
            .set(CUDNN_ATTR_TENSOR_DIMENSIONS, t.dim)
            .set(CUDNN_ATTR_TENSOR_STRIDES, t.stride)
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, uid(tensor))
            .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, expansion_.alignment(tensor))
            .set_unless_default(CUDNN_ATTR_TENSOR_IS_VIRTUAL, !expansion_.has_memory(tensor), false)
            .set_unless_default(CUDNN_ATTR_TENSOR_IS_BY_VALUE, t.by_value, false)
            .set_unless_default(CUDNN_ATTR_TENSOR_REORDERING_MODE, t.reordering, TensorReordering_t::NONE)
            .set_unless_default(CUDNN_ATTR_TENSOR_VECTOR_COUNT, t.vector_count, int64_t{1})
            .set_unless_default(CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, t.vector_dimension, int64_t{-1});
        if (t.ragged_offset) {
            d.set(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, descriptor(t.ragged_offset))
                .set_unless_default(CUDNN_FRONTEND_SINCE(92400, CUDNN_ATTR_TENSOR_RAGGED_OFFSET_MULTIPLIER),
                                    t.ragged_multiplier, int64_t{1});
        }
        int64_t const constant = t.constant ? t.constant.bytes() : 0;
        if (t.constant) d.set_constant(CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_TENSOR_CONSTANT_VALUE), constant);
        return d.finalize();
    }

    Uids& uids_;
    Expansion const& expansion_;
    bool renumbers_ = false;
    Dims numbered_;
    IndexMap numbers_;
    IndexMap positions_;
    Tensors tensors_;
    std::vector<Descriptor> descriptors_;
};

}  // namespace cudnn_frontend::detail
