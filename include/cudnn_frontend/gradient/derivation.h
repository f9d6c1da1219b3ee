// Derives the gradient of a graph: copies its operations, runs their rules from last to first, and drops what is
// unused.
#pragma once

#include "../model/structure.h"
#include "attention.h"
#include "elements.h"
#include "norms.h"
#include "products.h"
#include "views.h"

namespace cudnn_frontend::detail::gradient {

inline error_t choose_rule(Tape& t, Node& node, Node& again) {
    auto const among = [&](char const* names) { return listed(node.operation, names); };
    if (node.is("pointwise")) return pointwise_rule(t, static_cast<PointwiseNode&>(node));
    if (node.is("reduction")) return reduction_rule(t, static_cast<ReductionNode&>(node));
    if (node.is("diagonal_band_mask")) return band_mask_rule(t, static_cast<DiagonalBandMaskNode&>(node));
    if (node.is("reshape")) return reshape_rule(t, static_cast<ReshapeNode&>(node));
    if (node.is("transpose")) return transpose_rule(t, static_cast<TransposeNode&>(node));
    if (node.is("slice")) return slice_rule(t, static_cast<SliceNode&>(node));
    if (node.is("concatenate")) return concatenate_rule(t, static_cast<ConcatenateNode&>(node));
    if (among("rope rope_backward")) return rope_rule(t, static_cast<RopeNode&>(node));
    if (node.is("matmul")) return matmul_rule(t, static_cast<MatmulNode&>(node));
    if (among("conv_fprop conv_dgrad conv_wgrad")) return convolution_rule(t, static_cast<ConvolutionNode&>(node));
    if (node.is("batchnorm_inference")) return batchnorm_inference_rule(t, static_cast<NormForwardNode&>(node));
    if (among("layernorm adalayernorm rmsnorm instancenorm batchnorm"))
        return norm_rule(t, static_cast<NormForwardNode&>(node), static_cast<NormForwardNode&>(again));
    if (node.is("sdpa"))
        return AttentionRule(t, static_cast<AttentionNode&>(node)).run(static_cast<AttentionNode&>(again));
    return fail(error_code_t::GRAPH_NOT_SUPPORTED, {"it has no rule for its gradient"});
}

inline error_t apply_rule(Tape& t, Node& node, Node& again) {
    t.work_for(node);
    error_t const result = choose_rule(t, node, again);
    return result.is_bad() ? node.blame(result) : result;
}

class Derivation {
public:
    /// The graph has passed inference, and its tensors have uids.
    explicit Derivation(Structure const& graph) : originals_(graph.all_tensors()), forward_(copy_of(graph.nodes)) {
        copies_ = detach(forward_, originals_);
        // The meaning of a reshape depends on strides, so nothing is inferred anew.
        for (auto const& x : copies_) data(x).dim_inferred = data(x).stride_inferred = false;
        for (auto const& node : forward_) {
            for (auto const& y : results_of(*node)) results_.add(y);
            for (Subgraph* body : PortList(*node).subgraphs) body->callback = nullptr;
        }
    }

    Structure structure;
    Tensors seeds, gradients;
    std::vector<std::pair<Tensor, Tensor>> saved;

    error_t run(Tensors const& outputs, Tensors const& inputs) {
        CHECK_CUDNN_FRONTEND_ERROR(check_ends("outputs", outputs, true));
        CHECK_CUDNN_FRONTEND_ERROR(check_ends("inputs", inputs, false));
        for (auto const& x : inputs) t_.want(copy(x));
        t_.follow(forward_);
        Nodes const again = copy_of(forward_);
        for (size_t i = 0; i < again.size(); ++i) repeat(*forward_[i], again[i]);
        for (auto const& y : outputs) {
            seeds.push_back(make_tensor());
            describe_gradient(copy(y), seeds.back());
            t_.give(copy(y), seeds.back());
        }
        for (size_t i = again.size(); i-- > 0;) {
            // Nothing flows through a tensor with no elements.
            if (t_.reaches(*forward_[i]) && !find_empty({forward_[i]}))
                CHECK_CUDNN_FRONTEND_ERROR(apply_rule(t_, *forward_[i], *again[i]));
        }
        hide_padding();
        add_outputs(inputs);
        return finish();
    }

private:
    Tensor const& copy(Tensor const& x) const { return copies_[originals_.position(x)]; }

    error_t check_ends(char const* list, Tensors const& tensors, bool are_results) const {
        CUDNN_FRONTEND_REQUIRE(!tensors.empty(), INVALID_VALUE, "the list of ", list, " is empty");
        IndexMap seen;
        for (auto const& x : tensors) {
            CUDNN_FRONTEND_REQUIRE(x, INVALID_VALUE, "one of the ", list, " is null");
            CUDNN_FRONTEND_REQUIRE(originals_.position(x) != IndexMap::ABSENT, INVALID_VALUE, "tensor ", x, " of the ",
                                   list, " is not part of this graph");
            CUDNN_FRONTEND_REQUIRE(!seen.has(x), INVALID_VALUE, "tensor ", x, " is among the ", list, " twice");
            seen.set(x, 0);
            bool const is_result = results_.position(copy(x)) != IndexMap::ABSENT;
            CUDNN_FRONTEND_REQUIRE(are_results ? is_result : !is_result && is_real(x), INVALID_VALUE, "tensor ", x,
                                   " is among the ", list, ", but ", are_results ? "no" : "an", " operation writes it");
            CHECK_CUDNN_FRONTEND_ERROR(x->validate());
            CUDNN_FRONTEND_REQUIRE(is_float(type_of(x)), INVALID_VALUE, "tensor ", x, " is ", type_of(x),
                                   "; only a floating-point tensor has a gradient");
        }
        return {};
    }

    static void describe_gradient(Tensor const& x, Tensor const& gradient) {
        gradient->set_name(data(x).name + "::gradient").set_dim(dims_of(x)).set_data_type(type_of(x)).set_output(true);
        copy_layout(x, gradient);
    }

    /// Appends the copy of a forward operation. Its outputs are inputs here, so it writes unused stand-ins for them.
    void repeat(Node& node, NodePtr const& again) {
        t_.work_for(node);
        t_.nodes.push_back(again);
        for (auto const& use : uses_of(*again)) {
            if (use.port.is_input() || !is_real(*use.tensor)) continue;
            Tensor const stand_in = make_tensor(**use.tensor);
            stand_in->clear_uid().set_name(data(stand_in).name + "::again").set_is_virtual(true);
            *use.tensor = use.port.role == Port::OPTIONAL_OUTPUT ? nullptr : stand_in;
        }
        if (node.is("slice")) return free_strides(static_cast<SliceNode&>(*again));
        if (!node.is("sdpa")) return;
        auto& attention = static_cast<AttentionNode&>(node);
        Tensor const& o = attention.port(AttentionOutput::O);
        Tensor const cleaned = without_padding(t_, o, lengths_of(t_, attention, false));
        if (cleaned != o) padded_.push_back({o, cleaned, t_.nodes.size()});
    }

    /// A slice of what was an output is a view here, which cannot have strides of its own.
    void free_strides(SliceNode& slice) {
        Tensor const y = slice.port(SliceNode::Out::Y);
        Dims natural = data(slice.port(SliceNode::In::X)).stride;
        for (size_t i = 0; i < slice.a._steps.size(); ++i)
            natural[i] = saturating_product(natural[i], slice.a._steps[i]);
        if (same_layout(dims_of(y), data(y).stride, natural)) return;
        t_.filled(slice.port(SliceNode::Out::Y) = t_.temporary(dims_of(y), type_of(y)), dims_of(y));
        static_cast<PointwiseNode&>(*t_.nodes.back()).port(PointwiseNode::Out::OUT_0) = y;
    }

    /// The padding of attention's result may hold NaN, which even a gradient of 0 would carry into a weight's.
    void hide_padding() {
        for (auto const& entry : padded_) {
            entry.cleaned->set_stride(data(entry.result).stride);
            for (size_t i = entry.first_reader; i < t_.nodes.size(); ++i) {
                if (!t_.nodes[i]->is("sdpa_backward")) substitute({t_.nodes[i]}, entry.result, entry.cleaned);
            }
        }
    }

    /// Whether the operation that computes `sum` can write it straight to an output of this type.
    bool can_store(Tensor const& sum, DataType_t type) const {
        bool can = false;
        for (auto const& node : t_.nodes) {
            Tensors const reads = reads_of(node), results = results_of(*node);
            if (std::find(reads.begin(), reads.end(), sum) != reads.end()) return false;
            if (std::find(results.begin(), results.end(), sum) == results.end()) continue;
            can = !listed(node->operation, "reshape transpose slice") &&
                  (!node->is_only_cudnns() || type_of(sum) == type);
        }
        return can && !is_real(sum);
    }

    void add_outputs(Tensors const& inputs) {
        bool const all_empty = std::all_of(inputs.begin(), inputs.end(), [](auto& x) { return x->get_volume() == 0; });
        Tensors sums;
        for (auto const& x : inputs) sums.push_back(t_.gradient(copy(x)));
        for (size_t i = 0; i < inputs.size(); ++i) {
            Tensor const& x = inputs[i];
            Tensor const& sum = sums[i];
            t_.prefix = data(x).name + "::gradient";
            t_.work = at_least_float(type_of(x));
            if (x->get_volume() == 0 && !all_empty) {
                gradients.push_back(make_tensor());  // It needs no operation.
            } else if (sum && std::count(sums.begin(), sums.end(), sum) == 1 && can_store(sum, type_of(x))) {
                gradients.push_back(sum);
            } else {
                gradients.push_back(t_.filled(sum ? Argument(sum) : 0.0, dims_of(x)));
            }
            describe_gradient(copy(x), gradients.back());
        }
    }

    /// Keeps the operations that the gradients need, and numbers the new tensors apart from the forward graph's.
    error_t finish() {
        TensorIndex needed;
        needed.add(gradients);
        for (auto node = t_.nodes.rbegin(); node != t_.nodes.rend(); ++node) {
            Tensors const results = results_of(**node);
            auto const is_needed = [&](Tensor const& y) { return needed.position(y) != IndexMap::ABSENT; };
            if (std::none_of(results.begin(), results.end(), is_needed)) continue;
            needed.add(reads_of(*node));
            structure.nodes.push_back(*node);
        }
        std::reverse(structure.nodes.begin(), structure.nodes.end());
        structure.declared = seeds;
        structure.declared.insert(structure.declared.end(), gradients.begin(), gradients.end());
        TensorIndex const kept = structure.all_tensors();
        for (auto const& x : originals_.all()) {
            if (is_real(x) && !data(x).is_held() && kept.position(copy(x)) != IndexMap::ABSENT)
                saved.emplace_back(x, copy(x));
        }
        Uids uids;
        CHECK_CUDNN_FRONTEND_ERROR(uids.reserve(copies_));
        for (auto const& x : structure.declared) uids.assign(data(x));
        return {};
    }

    struct Padded {
        Tensor result, cleaned;
        size_t first_reader;
    };

    TensorIndex const originals_;
    Nodes const forward_;
    Tensors copies_;
    TensorIndex results_;
    std::vector<Padded> padded_;
    Tape t_{apply_rule};
};

}  // namespace cudnn_frontend::detail::gradient
