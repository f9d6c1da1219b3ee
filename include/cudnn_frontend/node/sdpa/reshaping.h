// The cures that give attention's tensors other dims or types, for which cuDNN has a kernel that is right.
#pragma once

#include "../../kernel/staging.h"
#include "../../model/copy.h"
#include "../builder.h"
#include "problem.h"

namespace cudnn_frontend::detail {

/// It changes the attributes of a node that is a copy.
class AttentionReshaping {
public:
    CUDNN_FRONTEND_COLD AttentionReshaping(Node& attention, AttentionData& attributes, Pass pass, Precision& precision,
                                           Staging& tools)
        : node(attention),
          a(attributes),
          options(attributes._options),
          staging(tools),
          expansion(tools.expansion),
          pass_(pass),
          precision_(precision) {}

protected:
    using In = AttentionInput;
    using Out = AttentionOutput;
    using Counts = Staging::Counts;

    CUDNN_FRONTEND_COLD AttentionProblem problem() const { return {node, a, pass_, precision_}; }
    Tensor& in(In key) { return a.inputs[key]; }
    Tensor& out(Out key) { return a.outputs[key]; }

    void become_16_bit() {
        precision_ = Precision::BITS_16;
        node.operation = pass_ == Pass::BACKWARD ? "sdpa_backward" : "sdpa";
    }

    /// A tensor with a row for each query or key.
    struct Matrix {
        Tensor* tensor;
        bool written, of_keys, is_paged;
    };

    /// Calls `use` for each of Q, K, V, O, their gradients, and the statistics.
    template <class Use>
    void each_matrix(Use use) {
        Matrix const all[] = {{&in(In::Q), false, false, false},
                              {&in(In::K), false, true, in(In::Page_table_K) != nullptr},
                              {&in(In::V), false, true, in(In::Page_table_V) != nullptr},
                              {&in(In::O), false, false, false},
                              {&in(In::dO), false, false, false},
                              {&in(In::Stats), false, false, false},
                              {&out(Out::O), true, false, false},
                              {&out(Out::Stats), true, false, false},
                              {&out(Out::Max), true, false, false},
                              {&out(Out::Sum_exp), true, false, false},
                              {&out(Out::dQ), true, false, false},
                              {&out(Out::dK), true, true, false},
                              {&out(Out::dV), true, true, false}};
        for (Matrix const& matrix : all) {
            if (*matrix.tensor) use(matrix);
        }
    }

    static bool is_statistic(Matrix const& matrix) { return data(*matrix.tensor).type == DataType_t::FLOAT; }

    CUDNN_FRONTEND_COLD Counts lengths(bool of_keys) {
        Tensor const& plain = in(of_keys ? In::SEQ_LEN_KV : In::SEQ_LEN_Q);
        return plain ? Counts{plain, false} : Counts{in(of_keys ? In::CU_SEQ_LEN_KV : In::CU_SEQ_LEN_Q), true};
    }

    /// The most tokens that one side's ragged tensors hold.
    CUDNN_FRONTEND_COLD int64_t tokens(Matrix const& matrix) const {
        Dims const& dims = data(*matrix.tensor).dim;
        int64_t const total = (matrix.of_keys ? options.total_kv : options.total_q).value_or(0);
        return total > 0 && total < dims[0] * dims[2] ? total : dims[0] * dims[2];
    }

    /// Puts a packed stand-in into the port. That of a ragged tensor is ragged, unless it is to be `dense`.
    CUDNN_FRONTEND_COLD void restage(Matrix const& matrix, Dims const& dims, bool dense = false) {
        Tensor& tensor = *matrix.tensor;
        bool const ragged = is_ragged(tensor) && !dense;
        bool const whole = matrix.is_paged || (!options.padding && !is_ragged(tensor));
        tensor = staging.rows(tensor, matrix.written, dims, whole ? Counts{} : lengths(matrix.of_keys),
                              ragged ? tokens(matrix) : 0);
    }

    /// Zeros change neither a score nor the columns of O that are kept.
    CUDNN_FRONTEND_COLD void pad_head_dim(AttentionFacts const& after) {
        each_matrix([&](Matrix const& matrix) {
            Dims dims = data(*matrix.tensor).dim;
            bool of_values = false;
            for (Tensor const* port : {&in(In::V), &in(In::O), &in(In::dO), &out(Out::O), &out(Out::dV)})
                of_values = of_values || matrix.tensor == port;
            if (is_statistic(matrix) || dims[3] == (of_values ? after.dv : after.d)) return;
            dims[3] = of_values ? after.dv : after.d;
            restage(matrix, dims);
        });
    }

    /// The added queries are zeros, whose results are dropped and which add nothing to a gradient.
    CUDNN_FRONTEND_COLD void pad_queries(AttentionFacts const& before, AttentionFacts const& after) {
        Tensor const q = in(In::Q);
        each_matrix([&](Matrix const& matrix) {
            Tensor& tensor = *matrix.tensor;
            Dims dims = data(tensor).dim;
            if (matrix.of_keys) return;
            dims[2] = after.sq;
            if (is_statistic(matrix) && !expansion.has_memory(tensor)) {
                (tensor = make_tensor(*tensor))->set_dim(dims).set_stride(row_major(dims));
            } else if (is_ragged(tensor)) {
                staging.fix(expansion.origin(tensor));
                view(matrix, dims, data(tensor).stride);
            } else {
                restage(matrix, dims);
            }
        });
        for (In key : {In::Bias, In::Dropout_mask}) {
            if (!in(key) || data(in(key)).dim[2] == 1) continue;
            Dims dims = data(in(key)).dim;
            dims[2] = after.sq;
            in(key) = staging.rows(in(key), false, dims, {});
        }
        if (Tensor& dump = out(Out::RNG_DUMP); is_real(dump))
            dump = staging.rows(dump, true, {before.b, before.hq, after.sq, before.skv}, {});
        if (after.padding && !before.padding && !before.lengths && !before.cumulative) {
            in(In::SEQ_LEN_Q) = staging.full_lengths(q, before.sq);
            in(In::SEQ_LEN_KV) = staging.full_lengths(in(In::K), before.skv);
            has_own_lengths = true;
        }
        options.padding = after.padding;
        widen_bodies();
    }

    /// The same memory under other dims and strides.
    CUDNN_FRONTEND_COLD void view(Matrix const& matrix, Dims const& dims, Dims const& strides) {
        if (!staging.admit(*matrix.tensor, matrix.written, true)) return;
        *matrix.tensor = expansion.alias(*matrix.tensor, dims, strides);
        if (matrix.written) expansion.note_written(*matrix.tensor);
    }

    /// Repeats the bias, and the operands of score_mod, along the axis that kernels would misread.
    CUDNN_FRONTEND_COLD void full_columns(AttentionFacts const& f) {
        AttentionProblem const p = problem();
        auto const widen = [&](Tensor const& tensor) {
            Dims dims = data(tensor).dim;
            (f.skv > 1 ? dims[3] : dims[2]) = f.skv > 1 ? f.skv : f.sq;
            return staging.dense(tensor, false, dims, row_major(dims), data(tensor).type);
        };
        if (f.column_bias && (f.backward || p.is_batch_scalar(data(in(In::Bias))))) in(In::Bias) = widen(in(In::Bias));
        for (Tensor const& operand : operands()) {
            if (!is_index_type(data(operand).type) && p.is_batch_scalar(data(operand)))
                replace(operand, widen(operand));
        }
        widen_bodies();
    }

    /// Describes them with every row, at stride 0.
    CUDNN_FRONTEND_COLD void full_rows(AttentionFacts const& f) {
        auto const widen = [&](Tensor const& tensor) {
            Tensor const full = of_rank_4(tensor);
            Dims dims = data(full).dim, strides = data(full).stride;
            dims[2] = f.sq;
            strides[2] = 0;
            return expansion.redescribe(full, dims, strides);
        };
        if (f.row_bias) in(In::Bias) = widen(in(In::Bias));
        for (Tensor const& operand : operands()) {
            if (problem().is_row(data(operand))) replace(operand, widen(operand));
        }
        widen_bodies();
    }

    /// cuDNN writes every row and column, and our kernel sums them.
    CUDNN_FRONTEND_COLD void full_dbias(AttentionFacts const& f) {
        Tensor& gradient = out(Out::dBias);
        Dims const dims{data(gradient).dim[0], data(gradient).dim[1], f.sq, f.skv};
        gradient = staging.dense(gradient, true, dims, row_major(dims), data(in(In::Q)).type);
        // Kernels skip the tiles that a mask hides.
        if (f.padding || f.bounded()) expansion.before.push_back(errands::fill(gradient, 0));
    }

    /// Each BOOLEAN operand becomes a comparison with its copy in floats. cuDNN wants the first input of each operation
    /// to come from the scores, so that is their index times 0.
    CUDNN_FRONTEND_COLD void float_masks() {
        Subgraph& body = options.score_mod ? options.score_mod : options.score_mod_bprop;
        Nodes parts;
        Builder make(parts, node);
        for (Tensor const& operand : operands()) {
            if (!AttentionProblem::is_boolean(data(operand))) continue;
            Tensor const mask = of_rank_4(operand);
            Tensor const floats =
                staging.dense(mask, false, data(mask).dim, row_major(data(mask).dim), DataType_t::FLOAT);
            Tensor const zero =
                make.apply(PointwiseMode_t::MUL, make.index(body.input, 3, DataType_t::FLOAT), make.f32(0));
            replace(operand, make.apply(PointwiseMode_t::CMP_LT, zero, floats, make.temporary(DataType_t::BOOLEAN)));
        }
        body.nodes.insert(body.nodes.begin(), parts.begin(), parts.end());
        widen_bodies();
    }

    /// The scale becomes the first operation of score_mod, behind a scale of 1 that kernels may fold.
    CUDNN_FRONTEND_COLD void separate_scale() {
        Nodes parts;
        Builder make(parts, node);
        Tensor const scale = options.scale ? make.f32(*options.scale) : std::exchange(in(In::Attn_scale), nullptr);
        options.scale = 1;
        if (!scale) return;
        Subgraph& body = options.score_mod;
        Tensor const scores = make.temporary(problem().scores());
        Tensor const scaled = make.apply(PointwiseMode_t::MUL, scores, scale, body ? body.input : nullptr);
        if (!body || body.output == body.input) body.output = scaled;
        body.input = scores;
        body.nodes.insert(body.nodes.begin(), parts[0]);
    }

    Node& node;
    AttentionData& a;
    AttentionOptions& options;
    Staging& staging;
    Expansion& expansion;
    bool has_own_lengths = false;  ///< They are full, and the padding behind them is zeros.

private:
    /// What the pointwise operations of both callbacks read from the device.
    CUDNN_FRONTEND_COLD Tensors operands() const {
        TensorIndex found;
        for (Subgraph const* body : {&options.score_mod, &options.score_mod_bprop}) {
            for (auto const& part : body->nodes) {
                for (auto const& use : uses_of(*part)) {
                    if (AttentionProblem::mode_of(*part) != PointwiseMode_t::NOT_SET && use.port.is_input() &&
                        is_real(*use.tensor) && !data(*use.tensor).by_value)
                        found.add(*use.tensor);
                }
            }
        }
        return found.all();
    }

    CUDNN_FRONTEND_COLD Tensor of_rank_4(Tensor const& tensor) {
        Dims dims = data(tensor).dim, strides = data(tensor).stride;
        if (dims.size() >= 4) return tensor;
        strides.insert(strides.begin(), 4 - dims.size(), span(dims, strides));
        dims.insert(dims.begin(), 4 - dims.size(), 1);
        return expansion.alias(tensor, dims, strides);
    }

    // NOLINTNEXTLINE(performance-unnecessary-value-param): either may be a port that changes.
    CUDNN_FRONTEND_COLD void replace(Tensor old, Tensor fresh) {
        for (Subgraph* body : {&options.score_mod, &options.score_mod_bprop}) {
            substitute(body->nodes, old, fresh);
            if (body->input == old) body->input = fresh;
            if (body->output == old) body->output = fresh;
        }
    }

    /// Gives the virtual tensors of both callbacks the dims that follow from new scores and operands.
    CUDNN_FRONTEND_COLD void widen_bodies() {
        auto const widen = [&](Tensor const& tensor, Dims const& dims) {
            if (dims == data(tensor).dim || (is_real(tensor) && !staging.admit(tensor, true, false))) return;
            Tensor const wide = make_tensor(*tensor);
            wide->set_dim(dims).set_stride(row_major(dims));
            replace(tensor, wide);
        };
        for (Subgraph* body : {&options.score_mod, &options.score_mod_bprop}) {
            if (body->input) widen(body->input, problem().scores());
            for (auto const& part : body->nodes) {
                Dims dims;
                for (auto const& use : uses_of(*part)) {
                    if (!*use.tensor) continue;
                    broadcast_into(dims, data(*use.tensor).dim);
                    if (!use.port.is_input()) widen(*use.tensor, dims);
                }
            }
        }
    }

    Pass pass_;
    Precision& precision_;
};

}  // namespace cudnn_frontend::detail
