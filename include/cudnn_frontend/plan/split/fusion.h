// One attempt to have cuDNN run a matmul or a convolution together with some of the operations around it.
#pragma once

#include "flow.h"
#include "part.h"

namespace cudnn_frontend::detail {

class Fusion {
public:
    using Id = Recipe::Id;

    Fusion(Recipe& recipe, Flow const& flow, Dims epilogue)
        : r_(recipe), flow_(flow), draft_(recipe), epilogue_(std::move(epilogue)) {}

    /// `prologues` has one for each operand. On success the recipe has the part, and its results.
    CUDNN_FRONTEND_COLD error_t run(int64_t core, Dims const (&prologues)[2], int level, PartOptions const& options,
                                    int64_t pick) {
        NodePtr const node = own(flow_.at(core).clone());
        PortList const ports(*node);
        fitting_ = {level, {r_.of(*ports.uses[0].tensor), r_.of(*ports.uses[1].tensor)}};
        node->fit(r_, fitting_);
        for (size_t side = 0; side < 2; ++side)
            CHECK_CUDNN_FRONTEND_ERROR(add_operand(*ports.uses[side].tensor, fitting_.operands[side], prologues[side]));
        draft_.part.nodes.push_back(core);
        draft_.part.graph.push_back(node);
        CHECK_CUDNN_FRONTEND_ERROR(add_result(*node, *ports.uses.back().tensor,
                                              node->is("matmul") && pick % Picks::STYLES == Picks::PRECOMPILED));
        CHECK_CUDNN_FRONTEND_ERROR(r_.error);
        CHECK_CUDNN_FRONTEND_ERROR(draft_.build(options, false, pick));
        for (size_t i = 0; i < results_.size(); ++i) {
            r_.node = flow_.writer(results_[i]);
            bool const is_narrowed =
                !is_real(results_[i]) && r_[values_[i]].type == flow_.kept_type(results_[i], epilogue_);
            is_narrowed ? r_.bind(results_[i], values_[i]) : r_.finish(results_[i], values_[i]);
        }
        return {};
    }

    Part& part() { return draft_.part; }

private:
    CUDNN_FRONTEND_COLD static Tensor named_like(Tensor const& model) {
        return make_tensor(graph::Tensor_attributes().set_name(data(model).name));
    }

    CUDNN_FRONTEND_COLD error_t add_operand(Tensor& port, Id id, Dims const& prologue) {
        Tensor const original = std::exchange(port, named_like(port));
        Term const& operand = r_[id];
        if (prologue.empty()) return draft_.show(port, id, false), error_t{};
        CUDNN_FRONTEND_REQUIRE(volume(operand.dim) == original->get_volume(), GRAPH_NOT_SUPPORTED, original,
                               " is repeated or padded");
        port->set_dim(operand.dim).set_stride(operand.stride).set_data_type(operand.type).set_is_virtual(true);
        CUDNN_FRONTEND_REQUIRE(is_16_bit_float(operand.type) && data(port).has_aligned_rows(), GRAPH_NOT_SUPPORTED,
                               original,
                               " is not in 16 bits with rows of whole words, where prologues have been proved by runs");
        keep(original, port);
        Space const space{data(original).dim, operand.dim,
                          operand.stride == fitting_.order(operand.dim) ? fitting_.order : column_major, true};
        for (int64_t position : prologue) CHECK_CUDNN_FRONTEND_ERROR(absorb(position, space));
        return {};
    }

    /// Alone, a contraction writes the type of its sums, unless it is known to write the declared one.
    /// cuBLASLt takes an epilogue only behind FLOAT sums, and no conversion, though it can write those sums.
    CUDNN_FRONTEND_COLD error_t add_result(Node& node, Tensor& port, bool for_cublaslt) {
        bool const stays_wide =
            for_cublaslt && !epilogue_.empty() && !flow_.leaves(port, epilogue_) && is_16_bit_float(data(port).type);
        if (stays_wide && only_widens()) {
            port = Flow::result(flow_.at(epilogue_[0]));
            draft_.part.nodes.push_back(epilogue_[0]);
            epilogue_.clear();
        }
        Tensor const result = port;
        DataType_t const product = r_[fitting_.operands[0]].type,
                         declared = stays_wide ? DataType_t::FLOAT : flow_.kept_type(result, epilogue_);
        bool const fuses = product != DataType_t::DOUBLE && product != DataType_t::INT8;
        node.compute_type = fuses ? DataType_t::FLOAT : product == DataType_t::INT8 ? DataType_t::INT32 : product;
        bool const is_kept =
            fuses && (declared == product || (fitting_.level == Fitting::AS_GIVEN && is_16_bit_float(declared)));
        DataType_t const type = is_kept ? declared : node.compute_type;
        CUDNN_FRONTEND_REQUIRE(epilogue_.empty() || (fuses && fitting_.padded == fitting_.folded), GRAPH_NOT_SUPPORTED,
                               "cuDNN fuses nothing with a product that is padded, or in integers or DOUBLE");
        Space const space{data(result).dim, fitting_.folded, fitting_.order, false};
        if (fitting_.padded == fitting_.folded) {
            CHECK_CUDNN_FRONTEND_ERROR(write(port, epilogue_.empty() ? type : declared, space));
        } else {
            Id const room = r_.room(fitting_.padded, fitting_.order(fitting_.padded), type);
            port = draft_.show(named_like(result), room, true);
            pend(result, r_.reshaped(r_.view(room, fitting_.folded, r_[room].stride), space.dims));
        }
        for (int64_t position : epilogue_) CHECK_CUDNN_FRONTEND_ERROR(absorb(position, space));
        return {};
    }

    /// Whether the epilogue only writes the result to a FLOAT output.
    CUDNN_FRONTEND_COLD bool only_widens() const {
        Node& node = flow_.at(epilogue_[0]);
        return epilogue_.size() == 1 && node.is("pointwise") &&
               static_cast<PointwiseNode&>(node).a.get_mode() == PointwiseMode_t::IDENTITY &&
               is_real(Flow::result(node)) && data(Flow::result(node)).type == DataType_t::FLOAT;
    }

    /// The dims of an operand or of the result, and how cuDNN sees them.
    struct Space {
        Dims const &dims, &folded;
        Recipe::Order order;
        bool is_operand;
    };

    void keep(Tensor const& original, Tensor const& fresh) {
        positions_.set(original, inside_.size());
        inside_.push_back(fresh);
    }

    void pend(Tensor const& result, Id value) {
        results_.push_back(result);
        values_.push_back(value);
    }

    /// Puts a term that broadcasts to the space into the port, if it is aligned and packed in the space's order.
    CUDNN_FRONTEND_COLD error_t show(Tensor const& port, Id id, Space const& space, bool written) {
        Dims dims = space.folded;
        Dims const strides = restride(space.dims, strides_in(r_[id], space.dims.size()), dims);
        for (size_t i = 0; i < strides.size(); ++i) dims[i] = strides[i] ? dims[i] : 1;
        CUDNN_FRONTEND_REQUIRE(
            !strides.empty() && r_.alignment(id) % 16 == 0 && same_layout(dims, strides, space.order(dims)),
            GRAPH_NOT_SUPPORTED, port, " is not aligned and packed like the product");
        draft_.show(port, r_.view(id, dims, space.order(dims)), written);
        return {};
    }

    /// Puts the part's own tensor into the port of a result. One that leaves the part gets memory.
    CUDNN_FRONTEND_COLD error_t write(Tensor& port, DataType_t type, Space const& space) {
        Tensor const result = port;
        TensorData const& t = data(result);
        keep(result, port = named_like(result));
        if (space.is_operand || !flow_.leaves(result, epilogue_)) {
            port->set_dim(space.folded).set_stride(space.order(space.folded)).set_data_type(type).set_is_virtual(true);
            return {};
        }
        bool const is_direct = !t.is_virtual && t.type == type && t.alignment % 16 == 0 &&
                               same_layout(t.dim, t.stride, space.order(t.dim));
        Id const home = is_direct ? r_.of(result) : r_.room(t.dim, space.order(t.dim), type);
        if (!is_direct) pend(result, home);
        return show(port, home, space, true);
    }

    CUDNN_FRONTEND_COLD error_t absorb(int64_t position, Space const& space) {
        NodePtr const node = own(flow_.at(position).clone());
        for (auto const& use : uses_of(*node)) {
            Tensor& port = *use.tensor;
            if (!port) continue;
            if (positions_.has(port)) {
                port = inside_[positions_.find(port)];
            } else if (!use.port.is_input()) {
                CHECK_CUDNN_FRONTEND_ERROR(
                    write(port, space.is_operand ? data(port).type : flow_.kept_type(port, epilogue_), space));
            } else if (Id const id = r_.of(port); r_.is_scalar(id)) {
                Dims const ones(space.folded.size(), 1);
                port = draft_.show(make_tensor(*r_[id].tensor), id, false);
                port->set_dim(ones).set_stride(ones);
            } else {
                CHECK_CUDNN_FRONTEND_ERROR(show(port = named_like(port), id, space, false));
            }
        }
        draft_.part.nodes.push_back(position);
        draft_.part.graph.push_back(node);
        return {};
    }

    Recipe& r_;
    Flow const& flow_;
    PartDraft draft_;
    Dims epilogue_;
    Fitting fitting_ = {};
    Tensors inside_;
    IndexMap positions_;
    Tensors results_;  // Those that cuDNN writes to the workspace,
    Dims values_;      // and where.
};

}  // namespace cudnn_frontend::detail
