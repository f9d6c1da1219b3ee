// The one table of all operations. Only a program that reads JSON, or the Python module, compiles it.
#pragma once

#include "../model/writer.h"
#include "sdpa/node.h"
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
