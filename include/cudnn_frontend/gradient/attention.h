// The rule of attention in 16 bits.
#pragma once

#include "../node/sdpa/node.h"
#include "tape.h"

namespace cudnn_frontend::detail::gradient {

/// The lengths of the queries or of the keys as [B,1,1,1], or null.
inline Tensor lengths_of(Tape& t, AttentionNode& node, bool of_keys) {
    using In = AttentionInput;
    int64_t const batch = dims_of(node.port(In::Q))[0];
    auto const entries = [&](Tensor const& x, int64_t start) {
        return t.reshaped(t.range(x, 0, start, batch), {batch, 1, 1, 1});
    };
    if (Tensor const& lengths = node.port(of_keys ? In::SEQ_LEN_KV : In::SEQ_LEN_Q)) return entries(lengths, 0);
    Tensor const& sums = node.port(of_keys ? In::CU_SEQ_LEN_KV : In::CU_SEQ_LEN_Q);
    if (!sums) return nullptr;
    Tensor const starts = entries(sums, 0);
    Tensor lengths = t.sub(entries(sums, 1), starts);
    t.nodes.back()->compute_type = DataType_t::INT32;
    lengths->set_data_type(DataType_t::INT32);
    return lengths;
}

/// Attention writes nothing beyond a sequence's length. This has zeros there.
inline Tensor without_padding(Tape& t, Tensor const& x, Tensor const& lengths) {
    if (!lengths || is_ragged(x)) return x;
    Tensor y = t.where(t.positions(x, 2), Mode::CMP_LT, lengths, x, 0.0);
    y->set_data_type(type_of(x));
    return y;
}

class AttentionRule {
    using In = AttentionInput;
    using Out = AttentionOutput;

public:
    AttentionRule(Tape& tape, AttentionNode& node) : t_(tape), node_(node), shared_(node.a) {}

    error_t run(AttentionNode& again) {
        CHECK_CUDNN_FRONTEND_ERROR(t_.only_through(node_, "Q K V Bias SINK_TOKEN O Stats"));
        for (In key : {In::Page_table_K, In::Page_table_V, In::Block_mask}) {
            CUDNN_FRONTEND_REQUIRE(!node_.port(key), GRAPH_NOT_SUPPORTED, "it has no rule for a gradient with ",
                                   port_of(key).name, " ", node_.port(key));
        }
        for (In key : {In::Q, In::K, In::V}) {
            CUDNN_FRONTEND_REQUIRE(!is_ragged(node_.port(key)) || t_.wants(node_.port(key)), GRAPH_NOT_SUPPORTED,
                                   port_of(key).name, " ", node_.port(key),
                                   " is ragged, so its gradient needs memory of yours; list it among the inputs");
        }
        CHECK_CUDNN_FRONTEND_ERROR(derive_score_mod());
        t_.work = DataType_t::FLOAT;
        share_inputs(again);

        DataType_t const type = type_of(node_.port(In::Q));
        Tensor const &o = node_.port(Out::O), &v = node_.port(In::V);
        if (Tensor const g = t_.gradient(o)) {
            Tensor const result = t_.cast(o, type);
            add_pass(v, result, t_.cast(g, type));
        }
        if (Tensor const g = t_.gradient(node_.port(Out::Stats))) {
            // The gradient of a score is P * (dO . V - dO . O), which these operands turn into P * g.
            Tensor const seed = t_.filled(node_.a._options.stats_log2 ? t_.div(g, LN_2) : g, dims_of(o), type);
            Tensor const result = t_.cast(t_.where(t_.positions(seed, 3), Mode::CMP_EQ, 0.0, -1.0, 0.0), type);
            add_pass(t_.filled(0.0, dims_of(v), type), result, seed);
        }
        return {};
    }

private:
    static constexpr double LN_2 = 0.6931471805599453;

    /// Gives the backward pass the options of the forward one, and its statistics.
    void share_inputs(AttentionNode& again) {
        AttentionOptions& options = shared_._options;
        Tensor stats = node_.port(Out::Stats);
        if (!stats) {
            Dims rows = dims_of(node_.port(In::Q));
            rows.back() = 1;
            again.a._options.stats = true;
            stats = again.port(Out::Stats) = t_.temporary(rows);
        }
        shared_.inputs[In::Stats] = options.stats_log2 ? t_.mul(stats, LN_2) : stats;
        shared_.inputs[In::SEQ_LEN_Q] = lengths_of(t_, node_, false);
        shared_.inputs[In::SEQ_LEN_KV] = lengths_of(t_, node_, true);
        shared_.inputs[In::CU_SEQ_LEN_Q] = shared_.inputs[In::CU_SEQ_LEN_KV] = nullptr;
        if (Tensor const& scale = node_.port(In::Dropout_scale)) {
            Scalar const& held = data(scale).value;
            shared_.inputs[In::Dropout_scale_inv] =
                held && is_float(held.type) ? t_.number(1 / held.real, 4) : t_.apply(Mode::RECIPROCAL, {scale});
        }
        shared_.outputs = {};
        options.stats = options.stats_log2 = options.unfuse_fma = false;
        options.implementation = AttentionImplementation_t::AUTO;
    }

    /// Writes score_mod_bprop, by the rules of the operations in score_mod.
    error_t derive_score_mod() {
        Subgraph const& body = node_.a._options.score_mod;
        if (!body) return {};
        TensorIndex const used(body.nodes);
        for (auto const& x : used.all()) {
            CUDNN_FRONTEND_REQUIRE(!t_.wants(x), GRAPH_NOT_SUPPORTED, "it has no rule for the gradient of ", x,
                                   ", which its score_mod reads; pass what is added to the scores as the bias");
        }
        Tape inner(t_.rule);
        inner.work_for(node_);
        inner.want(body.input);
        inner.follow(body.nodes);
        Subgraph& derived = shared_._options.score_mod_bprop;
        Tensor const seed = inner.temporary(dims_of(body.input));
        seed->set_stride(data(body.input).stride);
        inner.give(body.output, seed);
        for (auto step = body.nodes.rbegin(); step != body.nodes.rend(); ++step) {
            if (inner.reaches(**step)) CHECK_CUDNN_FRONTEND_ERROR(inner.rule(inner, **step, **step));
        }
        Tensor const result = inner.gradient(body.input);
        if (result == seed) return {};
        derived.input = seed;
        derived.output = result ? result : inner.mul(seed, 0.0);
        derived.nodes = inner.nodes;
        return {};
    }

    void add_pass(Tensor const& v, Tensor const& o, Tensor const& g) {
        AttentionNode& pass = t_.append(new AttentionBackwardNode(Precision::BITS_16, shared_));
        pass.with({In::V, In::O, In::dO}, {v, o, g});
        separate_callbacks(t_.nodes.back());
        static constexpr std::pair<In, Out> PAIRS[] = {{In::Q, Out::dQ},
                                                       {In::K, Out::dK},
                                                       {In::V, Out::dV},
                                                       {In::Bias, Out::dBias},
                                                       {In::SINK_TOKEN, Out::DSINK_TOKEN}};
        for (auto const& [key, result] : PAIRS) {
            Tensor const& x = pass.port(key);
            bool const is_matrix = key <= In::V;
            if (!is_matrix && !t_.wants(x)) continue;
            // cuDNN writes dBias in the type of Q.
            Tensor const dx = t_.temporary(dims_of(x), type_of(key == In::Bias ? pass.port(In::Q) : x));
            pass.port(result) = dx;
            if (is_ragged(x)) copy_layout(x, dx);
            Tensor const& lengths = pass.port(key == In::Q ? In::SEQ_LEN_Q : In::SEQ_LEN_KV);
            if (t_.wants(x)) t_.give(x, is_matrix ? without_padding(t_, dx, lengths) : dx);
        }
    }

    /// A tensor is written once, so each node needs its own copy of those that callbacks write.
    static void separate_callbacks(NodePtr const& node) {
        TensorIndex const index(Nodes{node});
        Tensors fresh = index.all();
        auto const renew = [&](Tensor const& x) { (fresh[index.position(x)] = make_tensor(*x))->clear_uid(); };
        for (Subgraph* body : PortList(*node).subgraphs) {
            body->nodes = copy_of(body->nodes);
            renew(body->input);
            for (auto const& step : body->nodes) {
                for (auto const& y : results_of(*step)) renew(y);
            }
        }
        rebind({node}, index, fresh);
    }

    Tape& t_;
    AttentionNode& node_;
    AttentionData shared_;
};

}  // namespace cudnn_frontend::detail::gradient
