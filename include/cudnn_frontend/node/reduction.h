// Reduction along the axes on which the result's dims are smaller than the input's.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class ReductionNode;
}

namespace graph {

class Reduction_attributes : public detail::Attributes<Reduction_attributes> {
public:
    enum class input_names { X, GROUP_OFFSET };
    enum class output_names { Y };
    detail::Ports<input_names::GROUP_OFFSET> inputs;
    detail::Ports<output_names::Y> outputs;

    Reduction_attributes& set_mode(ReductionMode_t mode) { return assign(mode_, mode); }

    template <class Mode = ReductionMode_t>
    std::optional<Mode> get_mode() const {
        return mode_ == ReductionMode_t::NOT_SET ? std::optional<Mode>() : std::optional<Mode>(mode_);
    }

    /// The INT32 first row of each group, which is reduced on its own. Needs cuDNN 9.24.
    Reduction_attributes& set_group_offset(detail::Tensor const& offsets) {
        return assign(inputs[input_names::GROUP_OFFSET], offsets);
    }

    /// Needs cuDNN 9.11.
    Reduction_attributes& set_is_deterministic(bool value) { return assign(deterministic_, value); }
    bool get_is_deterministic() const { return deterministic_; }

private:
    friend class detail::ReductionNode;
    ReductionMode_t mode_ = ReductionMode_t::NOT_SET;
    bool deterministic_ = false;
};

}  // namespace graph

namespace detail {

class ReductionNode final : public NodeOf<graph::Reduction_attributes> {
public:
    Node* clone() const override { return new ReductionNode(*this); }

    explicit ReductionNode(graph::Reduction_attributes const& attributes = {}) : NodeOf("reduction", attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X), CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
        f.optional_input("GROUP_OFFSET", port(In::GROUP_OFFSET),
                         CUDNN_FRONTEND_SINCE(92400, CUDNN_ATTR_OPERATION_REDUCTION_GROUP_OFFSET_DESC));
        f.result("Y", port(Out::Y), CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
        f.field("mode", a.mode_);
        f.field("is_deterministic", a.deterministic_);
    }

    error_t infer(Inference&) override {
        CUDNN_FRONTEND_REQUIRE(a.mode_ != ReductionMode_t::NOT_SET, ATTRIBUTE_NOT_SET, "it has no mode; call set_mode");
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        Dims const& from = data(port(In::X)).dim;
        TensorData& y = data(port(Out::Y));
        y.suggest(from, channels_last(from));
        CUDNN_FRONTEND_REQUIRE(y.rank() == from.size(), INVALID_VALUE, "Y ", port(Out::Y), " must have the rank of X ",
                               port(In::X), ", with 1 on each reduced axis");
        // With groups, axis 0 of Y counts them.
        for (size_t i = port(In::GROUP_OFFSET) ? 1 : 0; i < from.size(); ++i) {
            CUDNN_FRONTEND_REQUIRE(
                y.dim[i] == from[i] || y.dim[i] == 1 || (y.dim[i] > 0 && from[i] > 0 && from[i] % y.dim[i] == 0),
                INVALID_VALUE, "axis ", i, " of X ", port(In::X), " cannot be reduced from ", from[i], " to ", y.dim[i],
                " (Y ", port(Out::Y), ")");
        }
        return {};
    }

    error_t check_support(Settings const&) const override {
        if (port(In::GROUP_OFFSET)) return versions().require(92400, {"a grouped reduction"});
        return a.deterministic_ ? versions().require(91100, {"a deterministic reduction"}) : error_t{};
    }

    std::optional<double> of_nothing() const override {
        std::string const mode = concat({a.mode_});
        if (listed(mode.c_str(), "MIN MAX AVG")) return {};
        return listed(mode.c_str(), "MUL MUL_NO_ZEROS");
    }

    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        using Mode = ReductionMode_t;
        if (port(In::GROUP_OFFSET)) return false;
        Mode const mode = a.mode_;
        Dims const& dims = data(port(Out::Y)).dim;
        Recipe::Id x = r.of(port(In::X));
        if (!is_float(compute()))
            r.work = is_float(r[x].type) || mode == Mode::AVG || mode == Mode::NORM2 ? DataType_t::DOUBLE
                                                                                     : DataType_t::INT64;
        // Runs are split first, so that what follows needs no memory.
        Dims const rows = r.split_runs(x, dims);
        if (mode == Mode::AMAX || mode == Mode::NORM1) x = r.apply("ABS", {x});
        if (mode == Mode::NORM2) x = r.apply("MUL", {x, x});
        if (mode == Mode::MUL_NO_ZEROS) x = r.apply("BINARY_SELECT", {x, r.number(1), x});
        x = mode == Mode::AVG ? r.mean(x, rows)
                              : r.reduce(mode == Mode::MUL || mode == Mode::MUL_NO_ZEROS ? "MUL"
                                         : mode == Mode::MAX || mode == Mode::AMAX       ? "MAX"
                                         : mode == Mode::MIN                             ? "MIN"
                                                                                         : "ADD",
                                         x, rows);
        return r.finish(port(Out::Y), r.reshaped(mode == Mode::NORM2 ? r.apply("SQRT", {x}) : x, dims)), true;
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor reduction(CUDNN_BACKEND_REDUCTION_DESCRIPTOR, "reduction settings");
        reduction.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, compute())
            .set(CUDNN_ATTR_REDUCTION_OPERATOR, a.mode_)
            .set_unless_default(CUDNN_FRONTEND_SINCE(91100, CUDNN_ATTR_REDUCTION_IS_DETERMINISTIC), a.deterministic_,
                                false);
        return lowering.operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, *this)
            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction.finalize());
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
