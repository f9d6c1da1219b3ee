// The one table of all operations. Only a program that reads JSON, or the Python module, compiles it.
#pragma once

#include "../model/writer.h"
#include "block_scale_quantize.h"
#include "concatenate.h"
#include "convolution.h"
#include "custom_reduction.h"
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

/// Its address stands for an attribute class.
template <class Attrs>
inline char attribute_class;

struct NodeKind {
    Node* (*make)(void const* attributes);  ///< Null gives an empty node.
    char const* attributes;
};

template <class NodeType, class Attrs, auto... ARGUMENTS>
Node* make_of(void const* attributes) {
    return attributes ? new NodeType(ARGUMENTS..., *static_cast<Attrs const*>(attributes)) : new NodeType(ARGUMENTS...);
}

template <class NodeType, class Attrs = decltype(NodeType::a), auto... ARGUMENTS>
constexpr NodeKind KIND = {make_of<NodeType, Attrs, ARGUMENTS...>, &attribute_class<Attrs>};

/// A template, so that it is instantiated only on use.
template <class = void>
auto const& node_kinds() {
    using namespace graph;
    using Norm = NormMode_t;
    static constexpr NodeKind kinds[] = {
        KIND<PointwiseNode>,
        KIND<MatmulNode>,
        KIND<ReductionNode>,
        KIND<CustomReductionNode>,
        KIND<ReshapeNode>,
        KIND<TransposeNode>,
        KIND<RngNode>,
        KIND<DiagonalBandMaskNode>,
        KIND<BlockScaleDequantizeNode>,
        KIND<BlockScaleQuantizeNode>,
        KIND<MatmulFp8Node>,
        KIND<ResampleNode>,
        KIND<SliceNode>,
        KIND<ConcatenateNode>,
        KIND<MoeGroupedMatmulNode>,
        KIND<MoeGroupedMatmulBwdNode>,
        KIND<ConvolutionNode, Conv_fprop_attributes, ConvolutionNode::FPROP>,
        KIND<ConvolutionNode, Conv_dgrad_attributes, ConvolutionNode::DGRAD>,
        KIND<ConvolutionNode, Conv_wgrad_attributes, ConvolutionNode::WGRAD>,
        KIND<NormForwardNode, Layernorm_attributes, Norm::LAYER_NORM, false>,
        KIND<NormBackwardNode, Layernorm_backward_attributes, Norm::LAYER_NORM>,
        KIND<NormForwardNode, AdaLayernorm_attributes, Norm::ADA_LAYER_NORM, false>,
        KIND<NormBackwardNode, AdaLayernorm_backward_attributes, Norm::ADA_LAYER_NORM>,
        KIND<NormForwardNode, Rmsnorm_attributes, Norm::RMS_NORM, false>,
        KIND<NormBackwardNode, Rmsnorm_backward_attributes, Norm::RMS_NORM>,
        KIND<NormForwardNode, Instancenorm_attributes, Norm::INSTANCE_NORM, false>,
        KIND<NormBackwardNode, Instancenorm_backward_attributes, Norm::INSTANCE_NORM>,
        KIND<NormForwardNode, Batchnorm_attributes, Norm::BATCH_NORM, false>,
        KIND<NormBackwardNode, Batchnorm_backward_attributes, Norm::BATCH_NORM>,
        KIND<NormForwardNode, Batchnorm_inference_attributes, Norm::BATCH_NORM, true>,
        KIND<GenstatsNode, Genstats_attributes>,
        KIND<BnFinalizeNode, BN_finalize_attributes>,
        KIND<DbnWeightNode, DBN_weight_attributes>,
        KIND<RopeNode, RoPE_attributes, false>,
        KIND<RopeNode, RoPE_backward_attributes, true>,
        KIND<AttentionForwardNode, SDPA_attributes, Precision::BITS_16>,
        KIND<AttentionForwardNode, SDPA_attributes, Precision::FP8>,
        KIND<AttentionForwardNode, SDPA_attributes, Precision::MXFP8>,
        KIND<AttentionBackwardNode, SDPA_backward_attributes, Precision::BITS_16>,
        KIND<AttentionBackwardNode, SDPA_fp8_backward_attributes, Precision::FP8>,
        KIND<AttentionBackwardNode, SDPA_fp8_backward_attributes, Precision::MXFP8>,
    };
    return kinds;
}

/// The first kind of node that takes this class of attributes.
template <class User, class Attrs>
NodePtr node_of(Attrs const& attributes) {
    NodeKind const* kind = node_kinds<User>();
    while (kind->attributes != &attribute_class<Attrs>) ++kind;
    return own(kind->make(&attributes));
}

/// An empty node for a JSON tag, or null.
template <class User = void>
NodePtr make_node(std::string const& tag) {
    // Each node knows its own name, so the tags are learnt from one node of each kind.
    static Nodes const samples = [] {
        Nodes nodes;
        for (NodeKind const& kind : node_kinds<User>()) nodes.push_back(own(kind.make(nullptr)));
        return nodes;
    }();
    for (size_t i = 0; i < samples.size(); ++i) {
        if (tag_of(samples[i]->operation) == tag) return own(node_kinds<User>()[i].make(nullptr));
    }
    return nullptr;
}

}  // namespace cudnn_frontend::detail
