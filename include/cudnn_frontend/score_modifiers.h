// Ready-made parts for attention's score_mod callbacks. Each adds operations to `graph` and returns the new scores.
#pragma once

#include "graph.h"

namespace cudnn_frontend {
namespace detail {

inline Builder builder_of(std::shared_ptr<graph::Graph> const& graph) {
    graph->_state.invalidate();
    return {graph->_state.structure.nodes, graph->context._settings.name, graph->context._settings.types};
}

}  // namespace detail

namespace graph::attn::score_modifiers {

/// Keeps `left_bound` keys up to the diagonal and `right_bound` after it. For BOTTOM_RIGHT, the lengths place the
/// diagonal: the tensors if they are given, else `s_q` and `s_kv`.
inline detail::Tensor sliding_window_mask(std::shared_ptr<Graph> const& graph, detail::Tensor const& score,
                                          DiagonalAlignment_t alignment, std::optional<int64_t> left_bound,
                                          std::optional<int64_t> right_bound, int64_t s_q, int64_t s_kv,
                                          detail::Tensor const& seq_len_q, detail::Tensor const& seq_len_kv) {
    if (!score) return nullptr;
    detail::Builder builder = detail::builder_of(graph);
    return detail::mask_band(builder, score, {alignment, left_bound, right_bound, s_q, s_kv},
                             {seq_len_q, seq_len_kv, {}, {}});
}

inline detail::Tensor causal_mask(std::shared_ptr<Graph> const& graph, detail::Tensor const& score) {
    return sliding_window_mask(graph, score, DiagonalAlignment_t::TOP_LEFT, {}, 0, 0, 0, nullptr, nullptr);
}

inline detail::Tensor causal_mask_bottom_right(std::shared_ptr<Graph> const& graph, detail::Tensor const& score,
                                               int64_t s_q, int64_t s_kv, detail::Tensor const& seq_len_q,
                                               detail::Tensor const& seq_len_kv) {
    return sliding_window_mask(graph, score, DiagonalAlignment_t::BOTTOM_RIGHT, {}, 0, s_q, s_kv, seq_len_q,
                               seq_len_kv);
}

/// Note the order: the keys' lengths come first.
inline detail::Tensor padding_mask(std::shared_ptr<Graph> const& graph, detail::Tensor const& score,
                                   detail::Tensor const& seq_len_kv, detail::Tensor const& seq_len_q) {
    detail::Builder builder = detail::builder_of(graph);
    return detail::mask_padding(builder, score, {seq_len_q, seq_len_kv, {}, {}});
}

inline detail::Tensor bias(std::shared_ptr<Graph> const& graph, detail::Tensor const& score,
                           detail::Tensor const& addend) {
    return detail::builder_of(graph).apply(PointwiseMode_t::ADD, score, addend);
}

/// Adds slope * (column - row). A null `slopes` is set to a new FLOAT [1,heads,1,1] input of `slopes_size` bytes,
/// which the caller fills and passes to `execute`.
inline detail::Tensor alibi_mask(std::shared_ptr<Graph> const& graph, detail::Tensor const& score,
                                 detail::Tensor& slopes, int64_t heads, int64_t& slopes_size) {
    detail::Builder builder = detail::builder_of(graph);
    if (!slopes) {
        slopes = builder.temporary({1, heads, 1, 1}, DataType_t::FLOAT);
        slopes->set_name("alibi_slopes").set_is_virtual(false);
    }
    slopes_size = detail::saturating_product(heads, sizeof(float));
    return detail::add_alibi(builder, score, slopes);
}

/// cap * tanh(score / cap). `backward` reuses a tensor of `forward`, so one object serves both callbacks of a node.
class Softcap {
public:
    detail::Tensor forward(std::shared_ptr<Graph> const& graph, detail::Tensor const& score,
                           detail::Tensor const& cap) {
        detail::Builder builder = detail::builder_of(graph);
        before_tanh_ = builder.apply(PointwiseMode_t::DIV, score, cap);
        return builder.apply(PointwiseMode_t::MUL, builder.apply(PointwiseMode_t::TANH_FWD, before_tanh_), cap);
    }

    detail::Tensor backward(std::shared_ptr<Graph> const& graph, detail::Tensor const& gradient,
                            detail::Tensor const& cap) {
        detail::Builder builder = detail::builder_of(graph);
        detail::Tensor const scaled = builder.apply(PointwiseMode_t::MUL, gradient, cap);
        return builder.apply(PointwiseMode_t::DIV, builder.apply(PointwiseMode_t::TANH_BWD, scaled, before_tanh_), cap);
    }

private:
    detail::Tensor before_tanh_;
};

}  // namespace graph::attn::score_modifiers
}  // namespace cudnn_frontend
