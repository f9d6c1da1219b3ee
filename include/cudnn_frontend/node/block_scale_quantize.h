// Converts each block of a tensor to a small float type, with a scale of its own.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace graph {

class Block_scale_quantize_attributes : public detail::Attributes<Block_scale_quantize_attributes> {
public:
    enum class input_names { X };
    enum class output_names { Y, scale };
    detail::Ports<input_names::X> inputs;
    detail::Ports<output_names::scale> outputs;

    Block_scale_quantize_attributes& set_block_size(int32_t size) { return assign(_block_size, size); }

    /// The axis along which the blocks lie. The default is the last.
    Block_scale_quantize_attributes& set_axis(int64_t axis) { return assign(_axis, axis); }

    /// Makes that axis the fastest one of both results.
    Block_scale_quantize_attributes& set_transpose(bool value) { return assign(_transpose, value); }

    std::optional<int64_t> _block_size, _axis;
    bool _transpose = false;
};

}  // namespace graph

namespace detail {

class BlockScaleQuantizeNode final : public NodeOf<graph::Block_scale_quantize_attributes> {
public:
    Node* clone() const override { return new BlockScaleQuantizeNode(*this); }

    explicit BlockScaleQuantizeNode(graph::Block_scale_quantize_attributes const& attributes = {})
        : NodeOf("block_scale_quantize", attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X), CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_QUANTIZE_XDESC));
        f.result("Y", port(Out::Y), CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_QUANTIZE_YDESC));
        f.result("scale", port(Out::scale),
                 CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_QUANTIZE_SCALE_DESC));
        f.field("block_size", a._block_size);
        f.field("axis", a._axis);
        f.field("transpose", a._transpose);
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        TensorData const& x = data(port(In::X));
        CUDNN_FRONTEND_REQUIRE(a._block_size, ATTRIBUTE_NOT_SET, "it has no block size; call set_block_size");
        CUDNN_FRONTEND_REQUIRE(*a._block_size > 0 && *a._block_size <= INT32_MAX, INVALID_VALUE, "the block size ",
                               *a._block_size, " must be positive");
        size_t const axis = a._axis ? static_cast<size_t>(*a._axis) : x.rank() - 1;
        CUDNN_FRONTEND_REQUIRE(axis < x.rank(), INVALID_VALUE, "axis ", *a._axis, " is out of range for X ",
                               port(In::X));
        Dims const order = a._transpose ? rotated_order(x, axis) : x.stride;
        Dims blocks = x.dim;
        blocks[axis] = divide_up(blocks[axis], *a._block_size);
        // Reordered scales are padded, so the user may give them larger dims.
        data(port(Out::scale)).suggest(blocks, packed_like(blocks, order));
        return expect_shape("Y", port(Out::Y), x.dim, a._transpose ? packed_like(x.dim, order) : x.stride);
    }

    error_t check_support(Settings const&) const override { return versions().require(90700, {"the operation"}); }

    /// Each scale is the least number of its type that brings the block into the range of Y.
    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        using Id = Recipe::Id;
        using T = DataType_t;
        TensorData const &y = data(port(Out::Y)), &scales = data(port(Out::scale));
        size_t const axis = a._axis ? static_cast<size_t>(*a._axis) : y.rank() - 1;
        Dims blocks = y.dim, whole = y.dim;
        blocks[axis] = divide_up(y.dim[axis], *a._block_size);
        whole[axis] = blocks[axis] * *a._block_size;
        for (size_t i = 0; i < blocks.size(); ++i) {
            if (scales.rank() != blocks.size() || scales.dim[i] < blocks[i])
                return r.refuse({port(Out::scale), " must have at least the dims ", blocks}), true;
        }
        Id x = r.of(port(In::X));
        if (whole != y.dim) x = r.padded(x, y.dim, y.dim, whole, row_major, r[x].type);
        Dims const rows = r.split_runs(x, blocks);
        Id scale = r.apply("DIV", {r.reduce("MAX", r.apply("ABS", {x}), rows), r.number(highest(y.type))});
        if (is_float(scales.type) && scales.bits() <= 8) {
            T const type = scales.type;
            double const fraction = type == T::FP8_E8M0 ? 0 : type == T::FP8_E4M3 ? 3 : type == T::FP8_E5M2 ? 2 : 1;
            double const least = type == T::FP8_E8M0 ? -127 : type == T::FP8_E4M3 ? -6 : type == T::FP8_E5M2 ? -14 : 0;
            scale = r.cast(r.apply("ROUND_UP", {scale, r.number(fraction), r.number(least)}), rows, type);
        } else {
            scale = r.apply("BINARY_SELECT", {scale, r.number(1), scale});
        }
        // Scales beyond the blocks, which only pad, are 0.
        Id const home = r.home(port(Out::scale));
        r.assign(r.reshaped(r.clear_beyond(home, blocks), rows), scale);
        Id const quotients = r.apply("DIV", {x, scale});
        if (whole == y.dim) return r.assign(r.reshaped(r.home(port(Out::Y)), r[x].dim), quotients), true;
        return r.finish(port(Out::Y), r.range(r.reshaped(quotients, whole), axis, 0, y.dim[axis])), true;
    }

    Descriptor lower(Lowering& lowering) const override {
        return lowering
            .operation(CUDNN_FRONTEND_SINCE(90700, CUDNN_BACKEND_OPERATION_BLOCK_SCALE_QUANTIZE_DESCRIPTOR), *this)
            .set(CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_QUANTIZE_MATH_PREC), compute())
            .set(CUDNN_FRONTEND_SINCE(90700, CUDNN_ATTR_OPERATION_BLOCK_SCALE_QUANTIZE_BLOCK_SIZE),
                 static_cast<int32_t>(*a._block_size));
    }

private:
    static double highest(DataType_t type) {
        switch (type) {
            case DataType_t::FP4_E2M1: return 6;
            case DataType_t::FP8_E4M3: return 448;
            case DataType_t::FP8_E5M2: return 57344;
            case DataType_t::HALF: return 65504;
            case DataType_t::INT4: return 7;
            case DataType_t::INT8: return 127;
            case DataType_t::UINT8: return 255;
            default: return is_float(type) ? 0x1.FEp127 : INT32_MAX;
        }
    }

    /// Each axis's place in the order of the strides, turned until `axis` comes first. On a tie, size 1 is faster.
    static Dims rotated_order(TensorData const& x, size_t axis) {
        auto const rank = static_cast<int64_t>(x.rank());
        Dims places(x.rank(), 0);
        for (size_t i = 0; i < x.rank(); ++i) {
            for (size_t j = 0; j < x.rank(); ++j) {
                bool const wins_tie = (x.dim[j] == 1) == (x.dim[i] == 1) ? j < i : x.dim[j] == 1;
                places[i] += x.stride[j] < x.stride[i] || (x.stride[j] == x.stride[i] && wins_tie);
            }
        }
        int64_t const first = places[axis];
        for (int64_t& place : places) place = (place + rank - first) % rank;
        return places;
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
