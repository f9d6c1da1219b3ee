// Multiplies each block of a small-float tensor by its own scale.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class BlockScaleDequantizeNode;
}

namespace graph {

class Block_scale_dequantize_attributes : public detail::Attributes<Block_scale_dequantize_attributes> {
public:
    using Self = Block_scale_dequantize_attributes;
    enum class input_names { X, scale };
    enum class output_names { Y };
    detail::Ports<input_names::scale> inputs;
    detail::Ports<output_names::Y> outputs;

    /// Sets one of the block's sizes. Earlier ones that are still unset become 1.
    Self& set_block_size(int32_t size, int32_t index = 0) {
        // An index that no tensor could have leaves a size that `validate` refuses.
        if (index < 0 || index >= static_cast<int32_t>(detail::MAX_RANK))
            return assign(block_size_, detail::Dims(1, 0));
        while (block_size_.size() <= static_cast<size_t>(index)) block_size_.push_back(1);
        return assign(block_size_[static_cast<size_t>(index)], size);
    }

    Self& set_block_size(int32_t const* sizes, int32_t count = 1) {
        block_size_.clear();
        for (int32_t i = 0; sizes && i < count; ++i) block_size_.push_back(sizes[i]);
        return *this;
    }

    template <class Size = int32_t>
    Self& set_block_size(std::vector<Size> const& sizes) {
        return assign(block_size_, detail::Dims(sizes.begin(), sizes.end()));
    }

    /// Needs cuDNN 9.14.
    Self& set_is_negative_scale(bool value) { return assign(negative_scale_, value); }
    bool get_is_negative_scale() const { return negative_scale_; }

private:
    friend class detail::BlockScaleDequantizeNode;
    detail::Dims block_size_;
    bool negative_scale_ = false;
};

}  // namespace graph

namespace detail {

class BlockScaleDequantizeNode final : public NodeOf<graph::Block_scale_dequantize_attributes> {
public:
    Node* clone() const override { return new BlockScaleDequantizeNode(*this); }

    explicit BlockScaleDequantizeNode(graph::Block_scale_dequantize_attributes const& attributes = {})
        : NodeOf("block_scale_dequantize", attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X), CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_XDESC));
        f.input("scale", port(In::scale),
                CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_SCALE_DESC));
        f.result("Y", port(Out::Y), CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_YDESC));
        f.field("block_size", a.block_size_);
        f.field("is_negative_scale", a.negative_scale_);
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        TensorData const& x = data(port(In::X));
        CUDNN_FRONTEND_REQUIRE(!a.block_size_.empty(), ATTRIBUTE_NOT_SET, "it has no block size; call set_block_size");
        for (int64_t size : a.block_size_) {
            CUDNN_FRONTEND_REQUIRE(size > 0 && size <= INT32_MAX && a.block_size_.size() <= x.rank(), INVALID_VALUE,
                                   "the block size ", a.block_size_, " must be positive and fit the rank of X ",
                                   port(In::X));
        }
        CUDNN_FRONTEND_REQUIRE(data(port(In::scale)).rank() == x.rank(), INVALID_VALUE, "scale ", port(In::scale),
                               " must have the rank of X ", port(In::X));
        return expect_shape("Y", port(Out::Y), x.dim, x.stride);
    }

    error_t check_support(Settings const&) const override {
        CUDNN_FRONTEND_REQUIRE(!is_real(port(Out::Y)), GRAPH_NOT_SUPPORTED, "cuDNN needs Y ", port(Out::Y),
                               " to stay virtual");
        return versions().require(a.negative_scale_ ? 91400 : 90700,
                                  {a.negative_scale_ ? "a negative scale" : "the operation"});
    }

    /// Programs give one size for operands of either orientation, so the scales' dims say where the blocks lie.
    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        if (a.negative_scale_) return false;
        TensorData const &x = data(port(In::X)), &scales = data(port(In::scale));
        Dims block = widened(a.block_size_, x.rank());
        int64_t sizes = 0, shorter = 0;
        size_t axis = 0, fastest = 0;
        for (size_t i = 0; i < x.rank(); ++i) {
            sizes += block[i] > 1;
            if (scales.dim[i] < x.dim[i]) ++shorter, axis = i;
            if (x.dim[i] > 1 && (x.dim[fastest] == 1 || x.stride[i] < x.stride[fastest])) fastest = i;
        }
        if (sizes == 1) (block = Dims(x.rank(), 1))[shorter == 1 ? axis : fastest] = volume(a.block_size_);
        for (size_t i = 0; i < x.rank(); ++i) {
            if (scales.dim[i] < divide_up(x.dim[i], block[i]))
                return r.refuse({port(In::scale), " has too few scales for blocks ", block, " of ", port(In::X)}), true;
        }
        return r.finish(port(Out::Y),
                        r.apply("MUL", {r.of(port(In::X)), r.repeated(r.of(port(In::scale)), block, x.dim)})),
               true;
    }

    Descriptor lower(Lowering& lowering) const override {
        int32_t sizes[MAX_RANK] = {};
        for (size_t i = 0; i < a.block_size_.size(); ++i) sizes[i] = static_cast<int32_t>(a.block_size_[i]);
        return lowering
            .operation(CUDNN_FRONTEND_SINCE(90700, CUDNN_BACKEND_OPERATION_BLOCK_SCALE_DEQUANTIZE_DESCRIPTOR), *this)
            .set(CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_MATH_PREC), compute())
            .set(CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_BLOCK_SIZE), CUDNN_TYPE_INT32,
                 a.block_size_.size(), sizes)
            .set_unless_default(CUDNN_FRONTEND_SINCE(91400, CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_NEG_SCALE),
                                a.negative_scale_, false);
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
