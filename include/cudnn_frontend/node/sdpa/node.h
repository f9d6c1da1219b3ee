// The attention nodes.
#pragma once

#include "backward.h"
#include "checks.h"
#include "composite_forward.h"
#include "cures.h"
#include "unified_forward.h"

namespace cudnn_frontend::detail {

class AttentionNode : public NodeOf<AttentionData> {
public:
    CUDNN_FRONTEND_OUTLINED void describe(Fields& f) override {
        for (int i = 0; i <= static_cast<int>(In::Scale_dP); ++i) list(f, static_cast<In>(i));
        for (int i = 0; i <= static_cast<int>(Out::DSINK_TOKEN); ++i) list(f, static_cast<Out>(i));
        AttentionOptions& o = a._options;
        f.field("attn_scale", o.scale);
        f.field("dropout_probability", o.dropout);
        f.field("diagonal_alignment", o.alignment);
        f.field("left_bound", o.left_bound);
        f.field("right_bound", o.right_bound);
        f.field("padding_mask", o.padding);
        f.field("alibi_mask", o.alibi);
        f.field("max_total_seq_len_q", o.total_q);
        f.field("max_total_seq_len_kv", o.total_kv);
        f.subgraph("score_mod", o.score_mod);
        if (pass_ == Pass::BACKWARD) {
            f.field("is_deterministic", o.deterministic);
            f.subgraph("score_mod_bprop", o.score_mod_bprop);
            return;
        }
        f.field("generate_stats", o.stats);
        f.field("stats_use_log2", o.stats_log2);
        f.field("max_seq_len_kv", o.max_seq_len_kv);
        f.field("implementation", o.implementation);
        f.field("unfuse_fma", o.unfuse_fma);
    }

    /// Programs give the mask and the scale of dropout in either order, since the product is the same.
    void prepare(Inference const&) override {
        Tensor &mask = port(In::Dropout_mask), &scale = port(In::Dropout_scale);
        if (mask && scale && mask->get_volume() == 1 && scale->get_volume() > 1) mask.swap(scale);
    }

    error_t infer(Inference& inference) override {
        AttentionProblem const p = problem();
        CHECK_CUDNN_FRONTEND_ERROR(AttentionChecks(p).run());
        // With no dropout, nothing writes the dump, and it would be left as it was.
        CUDNN_FRONTEND_REQUIRE(!port(Out::RNG_DUMP) || a._options.dropout.value_or(0) > 0, ATTRIBUTE_NOT_SET,
                               "RNG_DUMP ", port(Out::RNG_DUMP), " is set without a dropout probability above 0");
        CHECK_CUDNN_FRONTEND_ERROR(inference.run("score_mod", a._options.score_mod, *this, p.scores()));
        return inference.run("score_mod_bprop", a._options.score_mod_bprop, *this, p.scores());
    }

    error_t check_support(Settings const& settings) const override {
        AttentionFacts const facts = padded(problem().facts(settings));
        CHECK_CUDNN_FRONTEND_ERROR(check_implementation(facts, a._options.implementation));
        CUDNN_FRONTEND_REQUIRE(!applies(Cure::REFUSE, facts), GRAPH_NOT_SUPPORTED, reasons(Cure::REFUSE, facts), " (Q ",
                               port(In::Q), ", K ", port(In::K), ", V ", port(In::V), "; ", describe_machine(facts),
                               ")");
        return {};
    }

    bool always_stores(Tensor const& y) const override {
        return y == port(Out::O) || y == port(Out::dQ) || y == port(Out::dK) || y == port(Out::dV);
    }

    /// Sets the given ports to the given tensors.
    CUDNN_FRONTEND_OUTLINED AttentionNode* with(std::initializer_list<In> keys, Operands tensors) {
        for (size_t i = 0; i < keys.size(); ++i) port(keys.begin()[i]) = tensors.begin()[i].tensor;
        return this;
    }

protected:
    CUDNN_FRONTEND_OUTLINED AttentionNode(char const* operation_name, AttentionData const& attributes, Pass pass,
                                          Precision precision)
        : NodeOf(operation_name, attributes), pass_(pass), precision_(precision) {}

    /// A split plan gives virtual gradients their memory.
    void cure(Staging& staging) override {
        for (Out key : {Out::dQ, Out::dK, Out::dV}) {
            if (port(key) && !is_real(port(key)))
                staging.error =
                    fail(error_code_t::GRAPH_NOT_SUPPORTED, {"cuDNN stores ", port(key), ", which is virtual"});
        }
        AttentionCures(*this, a, pass_, precision_, staging).run();
    }

    /// Attention kernels are compiled for their shapes. Those of SM90 take others only through ragged offsets.
    void limit_shapes(Expansion& expansion) const override {
        expansion.reuses_kernels = false;
        if (expansion.settings.override_shapes) expansion.limits.queries.push_back(port(In::Q)->get_uid());
        if (!expansion.settings.override_shapes || expansion.settings.sm() / 10 != 9) return;
        for (In key : {In::Q, In::K, In::V}) {
            if (!is_ragged(port(key))) expansion.limits.batch_only.push_back(port(key)->get_uid());
        }
    }

    AttentionProblem problem() const { return {*this, a, pass_, precision_}; }

private:
    // Each of the six kinds of node is one bit, so that a port can say which kinds have it.
    enum Kinds : unsigned {
        F16 = 1,
        B16 = 2,
        F8 = 4,
        B8 = 8,
        FMX = 16,
        BMX = 32,
        FORWARD = F16 | F8 | FMX,
        BACKWARD = B16 | B8 | BMX,
        EVERY = FORWARD | BACKWARD,
    };

    bool is_among(unsigned kinds) const {
        return (kinds >> (static_cast<unsigned>(pass_) + 2 * static_cast<unsigned>(precision_)) & 1) != 0;
    }

    static unsigned required_by(In key) {
        switch (key) {
            case In::Q:
            case In::K:
            case In::V: return EVERY;
            case In::O:
            case In::dO:
            case In::Stats: return BACKWARD;
            case In::Q_T:
            case In::K_T:
            case In::dO_T:
            case In::dO_f16:
            case In::Descale_Q_T:
            case In::Descale_K_T:
            case In::Descale_dO_T: return BMX;
            case In::Descale_Q:
            case In::Descale_K:
            case In::Descale_V: return F8 | B8 | FMX | BMX;
            case In::Descale_dO: return B8 | BMX;
            case In::Descale_S:
            case In::Scale_S: return F8 | B8;
            case In::Scale_O: return F8;
            default: return key >= In::Descale_O ? unsigned{B8} : 0U;
        }
    }

    static unsigned optional_in(In key) {
        switch (key) {
            case In::CU_SEQ_LEN_Q:
            case In::CU_SEQ_LEN_KV:
            case In::Page_table_K:
            case In::Page_table_V:
            case In::Block_mask: return FORWARD;
            case In::Dropout_scale_inv: return BACKWARD;
            default: return required_by(key) ? 0U : unsigned{EVERY};
        }
    }

    static unsigned produced_by(Out key) {
        switch (key) {
            case Out::O:
            case Out::Stats:
            case Out::Max:
            case Out::Sum_exp: return FORWARD;
            case Out::Amax_S: return F8;
            case Out::Amax_O: return F8 | FMX;
            case Out::Amax_dQ:
            case Out::Amax_dK:
            case Out::Amax_dV: return B8 | BMX;
            case Out::Amax_dP: return B8;
            case Out::RNG_DUMP: return EVERY;
            case Out::dBias: return B16;
            default: return BACKWARD;
        }
    }

    // A port that this kind lacks is listed only if it has a tensor, which is then refused.
    void list(Fields& f, In key) {
        Port entry = port_of(key);
        entry.role = is_among(required_by(key))   ? Port::INPUT
                     : is_among(optional_in(key)) ? Port::OPTIONAL_INPUT
                                                  : Port::FOREIGN;
        if (entry.role != Port::FOREIGN || port(key)) f.port(entry, port(key));
    }

    void list(Fields& f, Out key) {
        Port entry = port_of(key);
        entry.role = !is_among(produced_by(key)) ? Port::FOREIGN
                     : key >= Out::Max           ? Port::OPTIONAL_OUTPUT
                                                 : Port::RESULT;
        if (entry.role == Port::RESULT && key == Out::Stats && !a._options.stats) entry.role = Port::UNWANTED_RESULT;
        if (entry.role != Port::FOREIGN || port(key)) f.port(entry, port(key));
    }

    Pass pass_;
    Precision precision_;
};

class AttentionForwardNode final : public AttentionNode {
public:
    Node* clone() const override { return new AttentionForwardNode(*this); }

    explicit AttentionForwardNode(Precision precision, AttentionData const& attributes = {})
        : AttentionNode(precision == Precision::BITS_16 ? "sdpa"
                        : precision == Precision::FP8   ? "sdpa_fp8"
                                                        : "sdpa_mxfp8",
                        attributes, Pass::FORWARD, precision) {}

    error_t admit(Settings const& settings) const override {
        if (a._options.implementation != AttentionImplementation_t::AUTO) return {};
        return check_implementation(padded(problem().early_facts(settings)), AttentionImplementation_t::AUTO);
    }

    bool expand(Expansion& expansion, Nodes& out) const override {
        AttentionProblem const p = problem();
        if (a._options.implementation != AttentionImplementation_t::COMPOSITE &&
            can_be_unified(p.facts(expansion.settings))) {
            UnifiedForward(p, expansion, out).run();
        } else {
            CompositeForward(p, expansion, out).run();
        }
        return true;
    }
};

class AttentionBackwardNode final : public AttentionNode {
public:
    Node* clone() const override { return new AttentionBackwardNode(*this); }

    explicit AttentionBackwardNode(Precision precision, AttentionData const& attributes = {})
        : AttentionNode(precision == Precision::BITS_16 ? "sdpa_backward"
                        : precision == Precision::FP8   ? "sdpa_fp8_backward"
                                                        : "sdpa_mxfp8_backward",
                        attributes, Pass::BACKWARD, precision) {}

    bool expand(Expansion& expansion, Nodes& out) const override {
        Backward(problem(), expansion, out).run();
        return true;
    }
};

}  // namespace cudnn_frontend::detail
