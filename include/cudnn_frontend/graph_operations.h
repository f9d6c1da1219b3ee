// The methods of Graph that add the other operations.
#pragma once

#include "graph_norms.h"
#include "node/block_scale_quantize.h"
#include "node/concatenate.h"
#include "node/convolution.h"
#include "node/custom_reduction.h"
#include "node/matmul_fp8.h"
#include "node/moe_grouped_matmul.h"
#include "node/resample.h"
#include "node/rope.h"
#include "node/slice.h"
#include "node/transpose.h"

namespace cudnn_frontend::detail {

class GraphOperations : public GraphNorms {
    using Conv = ConvolutionNode;

public:
    /// [...,M,K] x [...,K,N]. Batch dims may differ by a whole factor.
    T matmul(T const& a, T const& b, graph::Matmul_attributes const& attributes) {
        return add(new MatmulNode(attributes), {a, b})[0];
    }

    /// The inputs broadcast as in NumPy.
    T pointwise(T const& a, graph::Pointwise_attributes const& attributes) { return pointwise(a, nullptr, attributes); }
    T pointwise(T const& a, T const& b, graph::Pointwise_attributes const& attributes) {
        return pointwise(a, b, nullptr, attributes);
    }
    CUDNN_FRONTEND_OUTLINED T pointwise(T const& a, T const& b, T const& c,
                                        graph::Pointwise_attributes const& attributes) {
        return add(new PointwiseNode(attributes), {a, b, c})[0];
    }

    /// Set the result's dims to choose the axes: 1 reduces.
    T reduction(T const& x, graph::Reduction_attributes const& attributes) {
        return add(new ReductionNode(attributes), {x})[0];
    }

    /// Gives one result for each input.
    template <class Graph = graph::Graph>
    Tensors custom_reduction(std::vector<T> const& inputs, graph::Custom_reduction_attributes const& attributes) {
        auto const node = std::make_shared<CustomReductionNode>(attributes);
        node->trace<Graph>(inputs, context._settings);
        return append(node);
    }

    T reshape(T const& x, graph::Reshape_attributes const& attributes) {
        return add(new ReshapeNode(attributes), {x})[0];
    }

    T transpose(T const& x, graph::Transpose_attributes const& attributes) {
        return add(new TransposeNode(attributes), {x})[0];
    }

    T rng(T const& seed, T const& offset, graph::Rng_attributes const& attributes) {
        return add(new RngNode(attributes), {seed, offset})[0];
    }

    T block_scale_dequantize(T const& x, T const& scale, graph::Block_scale_dequantize_attributes const& attributes) {
        return add(new BlockScaleDequantizeNode(attributes), {x, scale})[0];
    }

    /// Replaces the hidden elements of `x` by `fill`. Unused tensors are null.
    T diagonal_band_mask(T const& x, T const& fill, T const& seq_len_q, T const& seq_len_kv, T const& left_bound,
                         T const& shift_right_bound, graph::DiagonalBandMask_attributes const& attributes) {
        return add(new DiagonalBandMaskNode(attributes),
                   {x, seq_len_q, seq_len_kv, left_bound, shift_right_bound, fill})[0];
    }

    /// Gives Y and its scales.
    std::array<T, 2> block_scale_quantize(T const& x, graph::Block_scale_quantize_attributes const& attributes) {
        return first<2>(add(new BlockScaleQuantizeNode(attributes), {x}));
    }

    /// Gives C and Amax_C. `scale_c` may be null, and Amax_C is computed only if it is made an output.
    std::array<T, 2> matmul_fp8(T const& a, T const& b, T const& descale_a, T const& descale_b, T const& scale_c,
                                graph::Matmul_fp8_attributes const& attributes) {
        return first<2>(add(new MatmulFp8Node(attributes), {a, b, descale_a, descale_b, scale_c}));
    }

    /// X [N,C,spatial...] with W [K,C/groups,filter...]. The result is channels-last unless its strides are set.
    T conv_fprop(T const& x, T const& w, graph::Conv_fprop_attributes const& attributes) {
        return add(new Conv(Conv::FPROP, attributes), {x, w})[0];
    }

    /// The gradient of X. Set the result's dims.
    T conv_dgrad(T const& dy, T const& w, graph::Conv_dgrad_attributes const& attributes) {
        return add(new Conv(Conv::DGRAD, attributes), {Conv::In::DY, Conv::In::W}, {dy, w})[0];
    }

    /// The gradient of W. Set the result's dims.
    T conv_wgrad(T const& dy, T const& x, graph::Conv_wgrad_attributes const& attributes) {
        return add(new Conv(Conv::WGRAD, attributes), {Conv::In::DY, Conv::In::X}, {dy, x})[0];
    }

    /// Gives Y and, for MAXPOOL if asked, Index.
    std::array<T, 2> resample(T const& x, graph::Resample_attributes const& attributes) {
        return first<2>(add(new ResampleNode(attributes), {x}));
    }

    /// `execute` takes the pointer of `x`. Only a slice that is made an output is copied.
    T slice(T const& x, graph::Slice_attributes const& attributes) { return add(new SliceNode(attributes), {x})[0]; }

    T concatenate(std::vector<T> const& parts, graph::Concatenate_attributes attributes) {
        attributes.inputs = parts;
        return add(new ConcatenateNode(attributes))[0];
    }

    /// Token [1,T,K] x Weight [experts,K,N]. The last two tensors may be null, unless the mode needs them.
    T moe_grouped_matmul(T const& token, T const& weight, T const& first_token_offset, T const& token_index,
                         T const& token_ks, graph::Moe_grouped_matmul_attributes const& attributes) {
        return add(new MoeGroupedMatmulNode(attributes), {token, weight, first_token_offset, token_index, token_ks})[0];
    }

    /// The gradient of Weight.
    T moe_grouped_matmul_bwd(T const& doutput, T const& token, T const& first_token_offset,
                             graph::Moe_grouped_matmul_bwd_attributes const& attributes) {
        return add(new MoeGroupedMatmulBwdNode(attributes), {doutput, token, first_token_offset})[0];
    }

    /// `freqs` holds FLOAT angles, [S,1,1,rope dim], of which the first half of each row is used.
    T rope(T const& input, T const& freqs, graph::RoPE_attributes const& attributes) {
        return add(new RopeNode(false, attributes), {input, freqs})[0];
    }

    T rope_backward(T const& dy, T const& freqs, graph::RoPE_backward_attributes const& attributes) {
        return add(new RopeNode(true, attributes), {RopeNode::In::DY, RopeNode::In::FREQS}, {dy, freqs})[0];
    }
};

}  // namespace cudnn_frontend::detail
