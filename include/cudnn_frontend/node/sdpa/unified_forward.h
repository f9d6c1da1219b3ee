// The forward pass as cuDNN's single attention operation.
#pragma once

#include "steps.h"

namespace cudnn_frontend::detail {

/// Made only by attention's expansion, so it lists no ports and infers nothing.
class UnifiedNode final : public Node {
public:
    Node* clone() const override { return new UnifiedNode(*this); }

    using In = AttentionInput;
    using Out = AttentionOutput;

    UnifiedNode() : Node("unified attention", {}) {}

    void describe(Fields&) override {}
    error_t infer(Inference&) override { return {}; }

    Descriptor lower(Lowering& lowering) const override {
#define CUDNN_FRONTEND_SDPA(version, name) CUDNN_FRONTEND_SINCE(version, CUDNN_ATTR_OPERATION_SDPA_FWD_##name)
        Descriptor op =
            lowering.operation(CUDNN_FRONTEND_SINCE(91301, CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR),
                               {{CUDNN_FRONTEND_SDPA(91301, QDESC), a.inputs[In::Q]},
                                {CUDNN_FRONTEND_SDPA(91301, KDESC), a.inputs[In::K]},
                                {CUDNN_FRONTEND_SDPA(91301, VDESC), a.inputs[In::V]},
                                {CUDNN_FRONTEND_SDPA(91301, ODESC), a.outputs[Out::O]},
                                {CUDNN_FRONTEND_SDPA(91301, STATSDESC), a.outputs[Out::Stats]},
                                {CUDNN_FRONTEND_SDPA(91301, SCALEDESC), a.inputs[In::Attn_scale]},
                                {CUDNN_FRONTEND_SDPA(91400, BLOCK_MASK_DESC), a.inputs[In::Block_mask]},
                                {CUDNN_FRONTEND_SDPA(91500, PAGE_TABLE_KDESC), a.inputs[In::Page_table_K]},
                                {CUDNN_FRONTEND_SDPA(91500, PAGE_TABLE_VDESC), a.inputs[In::Page_table_V]},
                                {CUDNN_FRONTEND_SDPA(91500, SEQ_LEN_QDESC), a.inputs[In::SEQ_LEN_Q]},
                                {CUDNN_FRONTEND_SDPA(91500, SEQ_LEN_KVDESC), a.inputs[In::SEQ_LEN_KV]},
                                {CUDNN_FRONTEND_SDPA(92100, DROPOUT_SEED_DESC), a.inputs[In::Seed]},
                                {CUDNN_FRONTEND_SDPA(92100, DROPOUT_OFFSET_DESC), a.inputs[In::Offset]},
                                {CUDNN_FRONTEND_SDPA(92100, DROPOUT_RNG_DUMP_DESC), a.outputs[Out::RNG_DUMP]},
                                {CUDNN_FRONTEND_SDPA(92400, CU_SEQ_LEN_QDESC), a.inputs[In::CU_SEQ_LEN_Q]},
                                {CUDNN_FRONTEND_SDPA(92400, CU_SEQ_LEN_KVDESC), a.inputs[In::CU_SEQ_LEN_KV]},
                                {CUDNN_FRONTEND_SDPA(92500, DESCALE_QDESC), a.inputs[In::Descale_Q]},
                                {CUDNN_FRONTEND_SDPA(92500, DESCALE_KDESC), a.inputs[In::Descale_K]},
                                {CUDNN_FRONTEND_SDPA(92500, DESCALE_VDESC), a.inputs[In::Descale_V]},
                                {CUDNN_FRONTEND_SDPA(92500, DESCALE_SDESC), a.inputs[In::Descale_S]},
                                {CUDNN_FRONTEND_SDPA(92500, SCALE_SDESC), a.inputs[In::Scale_S]},
                                {CUDNN_FRONTEND_SDPA(92500, SCALE_ODESC), a.inputs[In::Scale_O]},
                                {CUDNN_FRONTEND_SDPA(92500, AMAX_SDESC), a.outputs[Out::Amax_S]},
                                {CUDNN_FRONTEND_SDPA(92500, AMAX_ODESC), a.outputs[Out::Amax_O]}});
        Subgraph const& modifiers = a._options.score_mod;
        if (!modifiers.nodes.empty()) {
            op.set(CUDNN_FRONTEND_SDPA(92100, SUBGRAPH), lowering.graph(modifiers.nodes).finalize())
                .set(CUDNN_FRONTEND_SDPA(92100, SUBGRAPH_INPUT_UID), lowering.uid(modifiers.input))
                .set(CUDNN_FRONTEND_SDPA(92100, SUBGRAPH_OUTPUT_UID), lowering.uid(modifiers.output));
        }
        if (softmax) op.set(CUDNN_FRONTEND_SDPA(92100, SOFTMAX_DESC), lowering.finished(*softmax));
        auto const dropout = static_cast<float>(a._options.dropout.value_or(0));
        return op.set_unless_default(CUDNN_FRONTEND_SDPA(92100, DROPOUT_PROBABILITY), dropout, 0.0F)
            .set_unless_default(CUDNN_FRONTEND_SDPA(92200, UNFUSE_FMA), a._options.unfuse_fma, false);
#undef CUDNN_FRONTEND_SDPA
    }

    AttentionData a;  ///< Just what the backend operation takes. Its score_mod holds all score modifiers.
    NodePtr softmax;
};

class UnifiedForward : AttentionSteps {
public:
    UnifiedForward(AttentionProblem const& problem, Expansion& pass, Nodes& parts)
        : AttentionSteps(problem, pass, parts) {}

    void run() {
        auto* op = new UnifiedNode;
        NodePtr const owned = own(op);
        op->name = node.name;
        AttentionData& a = op->a;
        for (int i = 0; i <= static_cast<int>(In::Scale_dP); ++i)
            a.inputs[static_cast<In>(i)] = operand(static_cast<In>(i));
        for (Out key : {Out::O, Out::Amax_S, Out::Amax_O}) a.outputs[key] = out(key);
        a.inputs[In::Attn_scale] = scale;
        a._options.unfuse_fma = options.unfuse_fma && known.arch() == 10 && known.usable >= 92200;
        if (known.dropout) {
            a._options.dropout = options.dropout;
            a.outputs[Out::RNG_DUMP] = out(Out::RNG_DUMP);
        } else {
            a.inputs[In::Seed] = a.inputs[In::Offset] = nullptr;
        }

        bool const has_stats = is_real(out(Out::Stats));
        if (!versions().has(92100)) {
            if (has_stats) a.outputs[Out::Stats] = out(Out::Stats);
        } else if (has_stats || known.max || known.sum_exp || known.sink) {
            op->softmax = own(make_softmax(make.temporary(scores())));
        }

        // The modifiers form a graph of their own. The operation itself scales, and masks by the lengths.
        Subgraph& modifiers = a._options.score_mod;
        modifiers.input = options.score_mod ? options.score_mod.input : make.temporary(scores());
        modifiers.output = mask_bounds(
            raise_lowest(add_biases(through(options.score_mod, [&](Tensor const&) { return modifiers.input; }))));
        expansion.flatten(nodes, modifiers.nodes);
        nodes.clear();
        nodes.push_back(owned);
    }
};

}  // namespace cudnn_frontend::detail
