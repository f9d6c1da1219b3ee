// One attention node's tensors, options and sizes, as its checks and expansions see them.
#pragma once

#include <algorithm>

#include "../pointwise.h"
#include "attributes.h"
#include "support.h"

namespace cudnn_frontend::detail {

enum class Pass { FORWARD, BACKWARD };
enum class Precision { BITS_16, FP8, MXFP8 };

class AttentionProblem {
public:
    using In = AttentionInput;
    using Out = AttentionOutput;

    /// The sizes are 0 while Q, K or V has no rank-4 dims.
    CUDNN_FRONTEND_OUTLINED AttentionProblem(Node const& attention, AttentionData const& attributes, Pass pass,
                                             Precision precision)
        : node(attention),
          options(attributes._options),
          backward(pass == Pass::BACKWARD),
          fp8(precision != Precision::BITS_16),
          mx(precision == Precision::MXFP8),
          data_(attributes) {
        if (!is_4d(in(In::Q)) || !is_4d(in(In::K)) || !is_4d(in(In::V))) return;
        b = dim(In::Q, 0);
        hq = dim(In::Q, 1);
        hk = dim(In::K, 1);
        hv = dim(In::V, 1);
        sq = dim(In::Q, 2);
        skv = key_length();
        d = dim(In::Q, 3);
        dv = dim(In::V, 3);
    }

    Tensor const& in(In key) const { return data_.inputs[key]; }
    Tensor const& out(Out key) const { return data_.outputs[key]; }
    int64_t dim(In key, size_t axis) const { return data(in(key)).dim[axis]; }
    static bool is_4d(Tensor const& tensor) { return tensor && data(tensor).rank() == 4; }

    DataType_t io() const { return data(in(In::Q)).type; }
    CUDNN_FRONTEND_OUTLINED Dims scores() const { return {b, hq, sq, skv}; }
    CUDNN_FRONTEND_OUTLINED Dims rows() const { return {b, hq, sq, 1}; }
    bool paged() const { return in(In::Page_table_K) || in(In::Page_table_V); }
    Tensor const& stats() const { return backward ? in(In::Stats) : out(Out::Stats); }

    /// What the attributes alone say. Tensors may still change.
    CUDNN_FRONTEND_OUTLINED AttentionFacts early_facts(Settings const& settings) const {
        AttentionFacts f;
        Versions const available = versions();
        f.sm = settings.sm();
        f.waived = settings.waived.c_str();
        f.version = static_cast<int64_t>(available.running);
        f.usable = static_cast<int64_t>(available.has(available.running) ? available.running : available.compiled);
        f.backward = backward;
        f.fp8 = fp8;
        f.mx = mx;
        f.left = options.left_bound.has_value();
        f.right = options.right_bound.has_value();
        f.causal = f.right && *options.right_bound == 0;
        f.bottom_right = options.alignment == DiagonalAlignment_t::BOTTOM_RIGHT;
        f.padding = options.padding;
        f.lengths = in(In::SEQ_LEN_Q) || in(In::SEQ_LEN_KV);
        f.cumulative = in(In::CU_SEQ_LEN_Q) || in(In::CU_SEQ_LEN_KV);
        f.mixed_lengths = f.cumulative && f.lengths;
        f.paged = paged();
        f.block_mask = in(In::Block_mask) != nullptr;
        f.bias = in(In::Bias) != nullptr;
        f.dbias = out(Out::dBias) != nullptr;
        f.alibi = options.alibi;
        f.score_mod = options.score_mod || options.score_mod_bprop;
        f.philox = options.dropout.has_value();
        f.dropout_mask = in(In::Dropout_mask) != nullptr;
        f.dropout = f.dropout_mask || options.dropout.value_or(0) != 0;
        f.rng_dump = out(Out::RNG_DUMP) != nullptr;
        f.sink = in(In::SINK_TOKEN) != nullptr;
        f.dsink = out(Out::DSINK_TOKEN) != nullptr;
        f.stats = options.stats;
        f.max = out(Out::Max) != nullptr;
        f.sum_exp = out(Out::Sum_exp) != nullptr;
        f.stats_log2 = options.stats_log2;
        f.unfuse_fma = options.unfuse_fma;
        f.composite = options.implementation == AttentionImplementation_t::COMPOSITE;
        f.deterministic = options.deterministic;
        f.dynamic_shapes = settings.dynamic_shapes;
        for (DataType_t type : {node.compute_type, node.types.compute}) {
            f.float_compute = f.float_compute && (type == DataType_t::FLOAT || type == DataType_t::NOT_SET);
        }
        return f;
    }

    /// For a node that has passed inference.
    CUDNN_FRONTEND_OUTLINED AttentionFacts facts(Settings const& settings) const {
        AttentionFacts f = early_facts(settings);
        f.b = b;
        f.hq = hq;
        f.hk = hk;
        f.hv = hv;
        f.sq = sq;
        f.skv = skv;
        f.d = d;
        f.dv = dv;
        f.half = io() == DataType_t::HALF;
        f.e5m2 = io() == DataType_t::FP8_E5M2;
        f.packed_table = is_ragged(in(In::Page_table_K)) || is_ragged(in(In::Page_table_V));
        f.ragged_stats = is_ragged(stats()) || is_ragged(out(Out::Max)) || is_ragged(out(Out::Sum_exp));
        f.strided_stats =
            is_real(stats()) && !is_ragged(stats()) && !same_layout(rows(), data(stats()).stride, row_major(rows()));
        f.row_bias = f.bias && dim(In::Bias, 2) < sq && dim(In::Bias, 3) > 1;
        f.column_bias = f.bias && dim(In::Bias, 3) == 1;
        f.batch_scalars = f.bias && is_batch_scalar(data(in(In::Bias)));
        f.scaled_gradient = !options.score_mod_bprop.nodes.empty();
        note_operands(options.score_mod, f);
        note_operands(options.score_mod_bprop, f);
        note_scale(f);
        // A sink takes the weight of a row that is far down.
        if (!f.sink) f.depth = depth();
        f.v_page = in(In::Page_table_V) ? dim(In::V, 2) : 0;
        int64_t const k_page = in(In::Page_table_K) ? dim(In::K, 2) : 0;
        f.odd_pages = (k_page & (k_page - 1)) != 0 || (f.v_page & (f.v_page - 1)) != 0;
        f.dense_v = !f.v_page && !is_ragged(in(In::V));
        for (In key : {In::Q, In::K, In::V, In::dO}) f.dense_input = f.dense_input || (in(key) && !is_ragged(in(key)));
        for (Tensor const* rows : {&in(In::Q), &out(Out::O)}) {
            f.ragged_q = f.ragged_q || is_ragged(*rows);
            f.long_stride = f.long_stride || (is_ragged(*rows) && data(*rows).stride[0] > sequence_stride(data(*rows)));
        }
        f.gradient_unlike_input =
            backward && !(is_like(Out::dQ, In::Q) && is_like(Out::dK, In::K) && is_like(Out::dV, In::V));
        if (backward) note_placement(In::K, Out::dK, f), note_placement(In::V, Out::dV, f);
        f.narrow_dbias = f.dbias && (data(out(Out::dBias)).dim[2] < sq || data(out(Out::dBias)).dim[3] < skv);
        f.do_unlike_o = backward && !same_layout(data(in(In::O)).dim, data(in(In::O)).stride, data(in(In::dO)).stride);
        for (In key : {In::Q, In::K, In::V, In::O, In::dO, In::Stats}) note_offsets(in(key), f);
        for (Out key : {Out::O, Out::Stats, Out::Max, Out::Sum_exp, Out::dQ, Out::dK, Out::dV})
            note_offsets(out(key), f);
        for (Out key : {Out::O, Out::dQ, Out::dK, Out::dV}) {
            if (!fp8 || !out(key)) continue;
            f.wide_out = f.wide_out || is_16_bit_float(data(out(key)).type);
            f.bf16_out = f.bf16_out || data(out(key)).type == DataType_t::BFLOAT16;
        }
        f.wide_out = f.wide_out || (fp8 && backward && f.arch() == 9 && is_16_bit_float(data(in(In::O)).type));
        for (In key : {In::Descale_Q, In::Descale_K, In::Descale_O, In::Descale_dO, In::Descale_S, In::Descale_dP,
                       In::Scale_dQ, In::Scale_dK, In::Scale_dV})
            f.host_factor = f.host_factor || (in(key) && data(in(key)).by_value);
        return f;
    }

    /// Kernels take it for a vector along the keys or, with one head, along the queries.
    bool is_batch_scalar(TensorData const& t) const {
        return t.rank() == 4 && t.dim[0] > 1 && t.dim[2] == 1 && t.dim[3] == 1 && (t.dim[1] > 1 ? skv : sq) > 1;
    }

    bool is_row(TensorData const& t) const {
        return sq > 1 && t.dim.back() > 1 && (t.rank() == 1 || t.dim[t.rank() - 2] == 1);
    }
    static bool is_boolean(TensorData const& t) {
        return t.type == DataType_t::BOOLEAN || t.type == DataType_t::BYTE_BOOLEAN;
    }

    /// The batch stride of sequences that follow each other.
    static int64_t sequence_stride(TensorData const& t) {
        return std::max(t.dim[1] * t.stride[1], t.dim[2] * t.stride[2]);
    }

    /// NOT_SET for any other operation than a pointwise one.
    static PointwiseMode_t mode_of(Node const& part) {
        return std::strcmp(part.operation, "pointwise") == 0 ? static_cast<PointwiseNode const&>(part).a.get_mode()
                                                             : PointwiseMode_t::NOT_SET;
    }

    Node const& node;
    AttentionOptions const& options;
    bool const backward, fp8, mx;
    int64_t b = 0, hq = 0, hk = 0, hv = 0, sq = 0, skv = 0, d = 0, dv = 0;

private:
    bool is_like(Out gradient, In input) const {
        return same_layout(data(in(input)).dim, data(in(input)).stride, data(out(gradient)).stride);
    }

    // With fewer heads than Q, a gradient is summed by a kernel of its own, which reads the right offsets.
    void note_placement(In input, Out gradient, AttentionFacts& f) const {
        TensorData const &x = data(in(input)), &dx = data(out(gradient));
        if (b == 1 || x.dim[1] != hq || !x.ragged_offset || !dx.ragged_offset) return;
        if (x.ragged_offset == dx.ragged_offset) return;
        f.gradient_own_offsets = true;
        f.gradient_own_step = f.gradient_own_step || (skv > 1 && x.stride[2] != dx.stride[2]);
    }

    void note_scale(AttentionFacts& f) const {
        Tensor const& scale = in(In::Attn_scale);
        bool const is_held = scale && data(scale).is_held();
        f.scale = is_held ? data(scale).held().real : options.scale.value_or(1);
        f.host_scale = scale && !is_held && data(scale).by_value;
        f.device_scale = scale && !data(scale).by_value;
        Nodes const& parts = options.score_mod.nodes;
        f.lone_factor = !scale && !options.scale && parts.size() == 1 && mode_of(*parts[0]) == PointwiseMode_t::MUL;
    }

    /// An operand whose value is not known may be a mask, unless it scales the scores or their tanh, as a cap does.
    CUDNN_FRONTEND_COLD double depth() const {
        double most = 0;
        auto const note = [&](TensorData const& t, bool is_factor) {
            double const size = t.is_held() ? std::fabs(t.held().real) : is_factor ? 0 : FLT_MAX;
            if (is_float(t.type) && t.bits() >= 16 && t.type != DataType_t::HALF && size < HUGE_VAL)
                most = std::max(most, size);
        };
        if (in(In::Bias)) note(data(in(In::Bias)), false);
        Tensor scaled = options.score_mod.input;
        for (auto const& part : options.score_mod.nodes) {
            PointwiseMode_t const mode = mode_of(*part);
            PortList const ports(*part);
            bool const scales = listed(concat({mode}).c_str(), "MUL DIV") && *ports.uses[0].tensor == scaled;
            for (auto const& use : ports.uses) {
                if (is_real(*use.tensor) && use.port.is_input()) note(data(*use.tensor), scales);
            }
            if (mode == PointwiseMode_t::TANH_FWD) scaled = *ports.uses.back().tensor;
        }
        return most;
    }

    void note_operands(Subgraph const& body, AttentionFacts& f) const {
        for (auto const& part : body.nodes) {
            if (mode_of(*part) == PointwiseMode_t::NOT_SET) continue;
            f.indices = f.indices || mode_of(*part) == PointwiseMode_t::GEN_INDEX;
            f.activation_gradient = f.activation_gradient || to_backend(mode_of(*part)) / 100 == 2;
            for (auto const& use : uses_of(*part)) {
                Tensor const& tensor = *use.tensor;
                if (!is_real(tensor) || data(tensor).by_value) continue;
                f.operands = f.operands || tensor->get_volume() > 1;
                f.row_operand = f.row_operand || is_row(data(tensor));
                bool const integers = is_index_type(data(tensor).type);
                f.integer_score_mod = f.integer_score_mod || integers;
                f.boolean_score_mod = f.boolean_score_mod || is_boolean(data(tensor));
                f.batch_scalars = f.batch_scalars || (!integers && is_batch_scalar(data(tensor)));
            }
        }
    }

    static void note_offsets(Tensor const& tensor, AttentionFacts& f) {
        if (!is_ragged(tensor)) return;
        f.ragged = true;
        f.offsets_64 = f.offsets_64 || data(data(tensor).ragged_offset).type == DataType_t::INT64;
        f.offset_multiplier = f.offset_multiplier || data(tensor).ragged_multiplier != 1;
    }

    // A container does not show the length, so with paging it comes from the first of these that does.
    int64_t key_length() const {
        if (paged() && options.max_seq_len_kv) return *options.max_seq_len_kv;
        if (!in(In::Page_table_K)) return dim(In::K, 2);
        if (!in(In::Page_table_V)) return dim(In::V, 2);
        if (is_4d(in(In::Bias)) && dim(In::Bias, 3) > 1) return dim(In::Bias, 3);
        if (is_4d(out(Out::RNG_DUMP))) return data(out(Out::RNG_DUMP)).dim[3];
        if (!is_4d(in(In::Page_table_K)) || !is_4d(in(In::Page_table_V))) return 0;
        int64_t const keys = saturating_product(dim(In::Page_table_K, 2), dim(In::K, 2));
        int64_t const values = saturating_product(dim(In::Page_table_V, 2), dim(In::V, 2));
        return keys < values ? keys : values;
    }

    AttentionData const& data_;
};

}  // namespace cudnn_frontend::detail
