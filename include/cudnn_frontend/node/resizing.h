// A copy of a graph for inputs of other dims. Only the Python module compiles it.
#pragma once

#include "../model/copy.h"
#include "../model/structure.h"
#include "sdpa/node.h"

namespace cudnn_frontend::detail {

/// Results take the dims that follow from the new ones, and keep the order of their axes in memory. Where the user
/// chose a result's dims, and the old ones do not show how they follow, it refuses.
class Resizing {
public:
    /// The graph has passed inference.
    explicit Resizing(Structure const& graph) : before_(graph.all_tensors()) {
        structure.nodes = copy_of(graph.nodes);
        structure.declared = detach(structure.nodes, before_);
        after_.add(structure.declared);
    }

    Structure structure;

    void resize(Tensor const& input, Dims const& dims) {
        Tensor const& x = structure.declared.at(before_.position(input));
        x->set_dim(dims).set_stride(in_order(dims, old(x)));
    }

    error_t run(Settings const& settings) {
        Inference inference(settings, nullptr);
        for (auto const& node : structure.nodes) {
            PortList const ports(*node);
            Tensors const results = results_of(*node);
            error_t const result = prepare(*node, ports, results);
            if (result.is_bad()) return node->blame(result);
            CHECK_CUDNN_FRONTEND_ERROR(inference.run({node}));
            for (auto const& y : results) {
                CUDNN_FRONTEND_REQUIRE(!is_ragged(y), GRAPH_NOT_SUPPORTED, "the ragged tensor ", y,
                                       " has a fixed size");
                bool const is_view = node->is("slice") && inference.is_in_memory(y);
                if (!old(y).stride_inferred && !is_view)
                    y->set_stride(data(y).dim == old(y).dim ? old(y).stride : in_order(data(y).dim, old(y)));
            }
        }
        return {};
    }

private:
    TensorData const& old(Tensor const& x) const { return data(before_.all()[after_.position(x)]); }

    /// The axes from the slowest to the fastest.
    static std::vector<size_t> order_of(TensorData const& t, bool in_memory = true) {
        std::vector<size_t> axes(t.rank());
        std::iota(axes.begin(), axes.end(), 0);
        if (in_memory && !overlaps(t.dim, t.stride) && !same_layout(t.dim, t.stride, row_major(t.dim)))
            std::stable_sort(axes.begin(), axes.end(), [&](size_t a, size_t b) { return t.stride[a] > t.stride[b]; });
        return axes;
    }

    static Dims in_order(Dims const& dims, TensorData const& model) {
        Dims ranks(dims.size());
        auto slowness = static_cast<int64_t>(dims.size());
        for (size_t axis : order_of(model)) ranks.at(axis) = slowness--;
        return packed_like(dims, ranks);
    }

    static error_t unclear(Tensor const& x, Dims const& former, Tensor const& y) {
        return fail(
            error_code_t::GRAPH_NOT_SUPPORTED,
            {"the dims of ", y, " were chosen for an operand of ", former, ", and do not show what they are for ", x,
             "; describe another graph for this size. If an axis of 1 grew, give it more in the example"});
    }

    error_t prepare(Node& node, PortList const& ports, Tensors const& results) {
        CUDNN_FRONTEND_REQUIRE(!node.is("rng"), GRAPH_NOT_SUPPORTED,
                               "its dims are fixed; describe another graph for this size");
        Tensor const &x = *ports.uses[0].tensor, &y = results[0];
        if (node.is("reshape")) return follow_reshape(static_cast<ReshapeNode&>(node), x, y);
        if (node.is("conv_wgrad")) return {};
        if (node.is("reduction") || node.is("conv_dgrad")) return follow_axes(node, x, y);
        for (auto const& each : results) data(each).dim_inferred = data(each).stride_inferred = true;
        if (node.is("pointwise") && !old(y).dim_inferred) follow_broadcast(ports, y);
        if (node.is("custom_reduction")) return {};
        for (Subgraph* body : ports.subgraphs) {
            Dims scores = data(x).dim;
            scores.back() = data(static_cast<AttentionNode&>(node).port(AttentionInput::K)).dim[2];
            body->callback = nullptr;
            body->input->set_dim(scores).set_stride(row_major(scores));
            TensorIndex const inner(body->nodes);
            for (auto const& each : inner.all()) {
                if (!is_real(each) && each != body->input) data(each).dim_inferred = data(each).stride_inferred = true;
            }
        }
        return {};
    }

    /// An axis to which the user broadcast the result keeps its size.
    void follow_broadcast(PortList const& ports, Tensor const& y) const {
        Dims dims = old(y).dim, former(dims.size(), 1), present = former;
        for (auto const& use : ports.uses) {
            if (!*use.tensor || !use.port.is_input()) continue;
            broadcast_into(former, old(*use.tensor).dim);
            broadcast_into(present, data(*use.tensor).dim);
        }
        for (size_t i = 0; i < dims.size(); ++i) dims[i] = former[i] == dims[i] ? present[i] : dims[i];
        y->set_dim(dims);
    }

    /// A reduction follows the axes that it kept, and the gradient of an image follows the batch.
    error_t follow_axes(Node const& node, Tensor const& x, Tensor const& y) const {
        Dims const &former = old(x).dim, &present = data(x).dim;
        Dims dims = old(y).dim;
        for (size_t i = 0; i < dims.size(); ++i) {
            if (former[i] == present[i]) continue;
            bool const is_clear =
                node.is("reduction") ? former[i] > 1 && (dims[i] == 1 || dims[i] == former[i]) : i == 0;
            if (!is_clear) return unclear(x, former, y);
            if (dims[i] == former[i]) dims[i] = present[i];
        }
        y->set_dim(dims);
        data(y).stride_inferred = true;
        return {};
    }

    /// The axes fall into groups of equal volume on both sides. A group may change if it is one axis of the result.
    error_t follow_reshape(ReshapeNode const& node, Tensor const& x, Tensor const& y) const {
        TensorData const &from = old(x), &to = old(y), &present = data(x);
        bool const in_memory = node.a.get_reshape_mode() != ReshapeMode_t::LOGICAL;
        if (present.dim == from.dim && (!in_memory || same_layout(from.dim, from.stride, present.stride))) return {};
        bool const is_packed =
            from.is_packed() && to.is_packed() && same_layout(present.dim, present.stride, in_order(present.dim, from));
        if ((in_memory && !is_packed) || volume(from.dim) == 0) return unclear(x, from.dim, y);
        std::vector<size_t> const targets = order_of(to, in_memory);
        Dims dims = to.dim;
        int64_t read = 1, written = 1, size = 1;
        size_t next = 0, members = 0, last = 0;
        bool changed = false;
        for (size_t axis : order_of(from, in_memory)) {
            changed = changed || present.dim[axis] != from.dim[axis];
            if (from.dim[axis] == 1 && present.dim[axis] != 1) return unclear(x, from.dim, y);
            read *= from.dim[axis];
            size = saturating_product(size, present.dim[axis]);
            for (; written < read; ++next) {
                if (to.dim[targets[next]] == 1) continue;
                last = targets[next];
                written *= to.dim[last];
                ++members;
            }
            if (written != read) continue;
            if (changed && members != 1) return unclear(x, from.dim, y);
            if (changed) dims[last] = size;
            size = 1, members = 0, changed = false;
        }
        y->set_dim(dims).set_stride(in_order(dims, to));
        return {};
    }

    TensorIndex const before_;
    TensorIndex after_;
};

}  // namespace cudnn_frontend::detail
