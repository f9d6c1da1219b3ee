// The one table of all operations. Only a program that reads JSON, or the Python module, compiles it.
#pragma once

#include "../model/writer.h"
#include "block_scale_quantize.h"
#include "concatenate.h"
#include "convolution.h"
#include "matmul_fp8.h"
#include "moe_grouped_matmul.h"
#include "norm/backward.h"
#include "norm/batch_parts.h"
#include "norm/forward.h"
#include "resample.h"
#include "rope.h"
#include "sdpa/node.h"
#include "slice.h"
#include "transpose.h"

namespace cudnn_frontend::detail {

template <class NodeType, auto... ARGUMENTS>
Node* make_empty() {
    return new NodeType(ARGUMENTS...);
}

/// An empty node for a JSON tag, or null. A template, so that it is instantiated only on use.
template <class = void>
NodePtr make_node(std::string const& tag) {
    static constexpr Node* (*makers[])() = {
        make_empty<PointwiseNode>,
        make_empty<MatmulNode>,
        make_empty<ReductionNode>,
        make_empty<ReshapeNode>,
        make_empty<TransposeNode>,
        make_empty<RngNode>,
        make_empty<DiagonalBandMaskNode>,
        make_empty<BlockScaleDequantizeNode>,
        make_empty<BlockScaleQuantizeNode>,
        make_empty<MatmulFp8Node>,
        make_empty<ConvolutionNode, ConvolutionNode::FPROP>,
        make_empty<ConvolutionNode, ConvolutionNode::DGRAD>,
        make_empty<ConvolutionNode, ConvolutionNode::WGRAD>,
        make_empty<NormForwardNode, NormMode_t::LAYER_NORM>,
        make_empty<NormForwardNode, NormMode_t::ADA_LAYER_NORM>,
        make_empty<NormForwardNode, NormMode_t::RMS_NORM>,
        make_empty<NormForwardNode, NormMode_t::INSTANCE_NORM>,
        make_empty<NormForwardNode, NormMode_t::BATCH_NORM>,
        make_empty<NormBackwardNode, NormMode_t::LAYER_NORM>,
        make_empty<NormBackwardNode, NormMode_t::ADA_LAYER_NORM>,
        make_empty<NormBackwardNode, NormMode_t::RMS_NORM>,
        make_empty<NormBackwardNode, NormMode_t::INSTANCE_NORM>,
        make_empty<NormBackwardNode, NormMode_t::BATCH_NORM>,
        make_empty<NormForwardNode, NormMode_t::BATCH_NORM, true>,
        make_empty<GenstatsNode>,
        make_empty<BnFinalizeNode>,
        make_empty<DbnWeightNode>,
        make_empty<ResampleNode>,
        make_empty<SliceNode>,
        make_empty<ConcatenateNode>,
        make_empty<MoeGroupedMatmulNode>,
        make_empty<MoeGroupedMatmulBwdNode>,
        make_empty<RopeNode, false>,
        make_empty<RopeNode, true>,
        make_empty<AttentionForwardNode, Precision::BITS_16>,
        make_empty<AttentionForwardNode, Precision::FP8>,
        make_empty<AttentionForwardNode, Precision::MXFP8>,
        make_empty<AttentionBackwardNode, Precision::BITS_16>,
        make_empty<AttentionBackwardNode, Precision::FP8>,
        make_empty<AttentionBackwardNode, Precision::MXFP8>,
    };
    // Each node knows its own name, so the tags are learnt from one node of each kind.
    static Nodes const samples = [] {
        Nodes nodes;
        for (auto maker : makers) nodes.push_back(own(maker()));
        return nodes;
    }();
    for (size_t i = 0; i < samples.size(); ++i) {
        if (tag_of(samples[i]->operation) == tag) return own(makers[i]());
    }
    return nullptr;
}

}  // namespace cudnn_frontend::detail
