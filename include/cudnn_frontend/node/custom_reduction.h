// A reduction of several tensors at once, by a reducer that the user writes. Our own kernels run it, as a tree.
#pragma once

#include "pointwise.h"

namespace cudnn_frontend {
namespace graph {

struct Custom_reduction_byte_boolean {
    uint8_t value;
};
struct Custom_reduction_fp8_e4m3 {
    uint8_t value;
};
struct Custom_reduction_fp8_e5m2 {
    uint8_t value;
};

/// What the reducer leaves its other argument unchanged by. A tree has no empty leaves, so its value is never needed.
struct Custom_reduction_identity {
    template <class Element>
    Custom_reduction_identity(Element /*value*/) {}
};

class Custom_reduction_attributes : public detail::Attributes<Custom_reduction_attributes> {
public:
    using Graph_t = std::shared_ptr<Graph>;
    using Reducer_t = std::function<detail::Tensors(Graph_t, detail::Tensors, detail::Tensors)>;
    enum class input_names {};
    enum class output_names {};

    /// The axes that become 1 in the results.
    Custom_reduction_attributes& set_reduction_dims(detail::Dims const& axes) { return assign(_axes, axes); }

    /// One for each input.
    Custom_reduction_attributes& set_identity_values(std::vector<Custom_reduction_identity> const& values) {
        return assign(_identities, values.size());
    }

    /// The type in which each input is combined. By default it is that of its result.
    Custom_reduction_attributes& set_compute_data_types(std::vector<DataType_t> const& types) {
        _types.clear();
        for (DataType_t type : types) _types.push_back(static_cast<int64_t>(type));
        return *this;
    }

    /// `reducer(graph, left, right)` combines two partial results, which have a scalar for each input, by pointwise
    /// operations. It must be associative and commutative. It runs once, when the operation is added, and the graph's
    /// key has what it did, so it needs no name.
    Custom_reduction_attributes& set_reducer(Reducer_t const& reducer, std::string const& /*name*/ = "") {
        return assign(_reducer, reducer);
    }

    Reducer_t _reducer;
    detail::Dims _axes, _types;
    size_t _identities = 0;
};

}  // namespace graph

namespace detail {

/// The reducer is a list of steps over numbered values: the left arguments, the right ones, the constants, and then
/// each step's result. A step is a PointwiseMode_t and three values, with -1 for none.
class CustomReductionNode final : public NodeOf<graph::Custom_reduction_attributes> {
public:
    Node* clone() const override { return new CustomReductionNode(*this); }

    explicit CustomReductionNode(graph::Custom_reduction_attributes const& attributes = {})
        : NodeOf("custom_reduction", attributes) {}

    /// Takes the inputs, and runs the reducer on a new graph.
    template <class Graph>
    void trace(Tensors const& inputs, Settings const& settings) {
        x_ = inputs;
        if (a._types.empty() && compute_type != DataType_t::NOT_SET) a._types.assign(x_.size(), int64_t(compute_type));
        auto const reducer = std::exchange(a._reducer, nullptr);
        if (!reducer) return;
        Tensors sides[2];
        for (size_t i = 0; i < 2 * x_.size(); ++i) {
            size_t const at = i % x_.size();
            auto type = DataType_t(at < a._types.size() ? a._types[at] : 0);
            if (type == DataType_t::NOT_SET && x_[at]) type = data(x_[at]).type;
            sides[i / x_.size()].emplace_back(make_tensor())->set_dim({1}).set_stride({1}).set_data_type(type);
        }
        auto const inner = std::make_shared<Graph>();
        inner->context._settings = settings;
        Tensors const results = reducer(inner, sides[0], sides[1]);
        Nodes const& nodes = inner->_state.structure.nodes;
        TensorIndex values, made;
        values.add(sides[0]), values.add(sides[1]);
        for (auto const& node : nodes) made.add(*PortList(*node).uses.back().tensor);
        TensorIndex used(nodes);
        used.add(results);
        for (Tensor const& tensor : used.all()) {
            if (made.position(tensor) == IndexMap::ABSENT && values.position(tensor) == IndexMap::ABSENT)
                values.add(constants_.emplace_back(tensor));
        }
        values.add(made.all());
        for (auto const& node : nodes) {
            auto const* step = node->is("pointwise") ? static_cast<PointwiseNode const*>(node.get()) : nullptr;
            steps_.push_back(step && !step->clips() && !step->leaks() ? int64_t(step->a.get_mode()) : 0);
            for (int i = 0; i < 3; ++i)
                steps_.push_back(step ? int64_t(values.position(step->port(PointwiseNode::In(i)))) : -1);
        }
        for (Tensor const& result : results) results_.push_back(int64_t(values.position(result)));
    }

    void describe(Fields& f) override {
        static constexpr char const* names[MOST] = {"Y0", "Y1", "Y2", "Y3", "Y4", "Y5", "Y6", "Y7"};
        f.inputs("X", x_);
        f.inputs("CONSTANTS", constants_);
        for (size_t i = 0; i < x_.size() && i < MOST; ++i) f.result(names[i], y_[i]);
        f.field("reduction_dims", a._axes);
        f.field("compute_data_types", a._types);
        f.field("reducer_steps", steps_);
        f.field("reducer_results", results_);
    }

    error_t infer(Inference&) override {
        size_t const count = x_.size();
        CUDNN_FRONTEND_REQUIRE(count > 0 && count <= MOST, INVALID_VALUE, "it has ", count, " inputs; it takes 1 to 8");
        bool const counts_fit = results_.size() == count && (a._types.empty() || a._types.size() == count) &&
                                (!a._identities || a._identities == count);
        CUDNN_FRONTEND_REQUIRE(counts_fit, ATTRIBUTE_NOT_SET, "for ", count,
                               " inputs it needs as many results of the reducer, identities and compute types, not ",
                               results_.size(), ", ", a._identities, " and ", a._types.size());
        Dims dims = data(x_[0]).dim;
        for (int64_t axis : a._axes) {
            CUDNN_FRONTEND_REQUIRE(size_t(axis) < dims.size(), INVALID_VALUE, "axis ", axis, " is out of range for ",
                                   x_[0]);
            dims[size_t(axis)] = 1;
        }
        for (int64_t type : a._types)
            CUDNN_FRONTEND_REQUIRE(_enum_info(DataType_t{}).find(type), INVALID_VALUE, "there is no type ", type);
        for (Tensor const& constant : constants_)
            CUDNN_FRONTEND_REQUIRE(constant->get_volume() == 1, INVALID_VALUE, "the reducer reads ", constant,
                                   ", which is no scalar");
        for (size_t i = 0; i < count; ++i) {
            CHECK_CUDNN_FRONTEND_ERROR(check_dims("input", x_[i], data(x_[0]).dim, x_[0]));
            CHECK_CUDNN_FRONTEND_ERROR(expect_shape("result", y_[i], dims, channels_last(dims)));
            if (data(y_[i]).type == DataType_t::NOT_SET) data(y_[i]).type = data(x_[i]).type;
        }
        size_t known = 2 * count + constants_.size();
        for (size_t at = 0; at < steps_.size(); at += 4, ++known) {
            auto const mode = Mode(steps_[at]);
            int const kind = to_backend(mode) / 100;  // Activations are 1 and their gradients 2.
            bool fits = at + 3 < steps_.size() && steps_[at] > 0 && _enum_info(mode).find(steps_[at]) &&
                        mode != Mode::GEN_INDEX && ((kind != 1 && kind != 2) || mode == Mode::RELU_FWD);
            for (int i = 0; fits && i < PointwiseNode::arity(mode); ++i)
                fits = size_t(steps_[at + 1 + size_t(i)]) < known;
            CUDNN_FRONTEND_REQUIRE(fits, INVALID_VALUE, "operation ", at / 4,
                                   " of the reducer must be pointwise arithmetic, a comparison, a choice or a plain "
                                   "ReLU, with all its inputs");
        }
        for (int64_t result : results_)
            CUDNN_FRONTEND_REQUIRE(size_t(result) < known, INVALID_VALUE, "the reducer returned no tensor");
        return {};
    }

    error_t check_support(Settings const&) const override {
        return fail(error_code_t::GRAPH_NOT_SUPPORTED, {"it runs only in a split plan"});
    }

    /// Each level folds the quarters of an axis into one. What a quarter leaves over joins at the end.
    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        Dims all;
        for (Tensor const& x : x_) all.push_back(r.of(x));
        for (int64_t number : a._axes) {
            auto const axis = size_t(number);
            auto const part = [&](int64_t start, int64_t length) {
                Dims ids = all;
                for (int64_t& id : ids) id = r.range(id, axis, start, length);
                return ids;
            };
            Dims rest;
            while (r[all[0]].dim[axis] > 1) {
                int64_t const size = r[all[0]].dim[axis], step = size < 4 ? 1 : size / 4;
                for (int64_t at = size < 4 ? 2 : 4 * step; at < size; ++at) rest = combine(r, part(at, 1), rest);
                Dims const front = combine(r, part(0, step), part(step, step));
                all = combine(r, front, size < 4 ? Dims() : combine(r, part(2 * step, step), part(3 * step, step)));
            }
            all = combine(r, all, rest);
        }
        for (size_t i = 0; i < all.size(); ++i) r.finish(y_[i], all[i]);
        return true;
    }

private:
    using Mode = PointwiseMode_t;
    static constexpr size_t MOST = 8;

    /// A comparison gives a truth, and any other step the type of its first input. Narrow floats are combined in FLOAT.
    CUDNN_FRONTEND_COLD Dims combine(Recipe& r, Dims values, Dims const& right) const {
        if (right.empty()) return values;
        Dims const dims = r[values[0]].dim;
        auto const as = [&](int64_t id, DataType_t type) {
            type = is_float(type) && type != DataType_t::DOUBLE ? DataType_t::FLOAT : type;
            return r[id].type == type && r[id].dim == dims ? id : r.cast(id, dims, type);
        };
        auto const type_of = [&](size_t i) {
            return a._types.empty() || !a._types[i] ? data(y_[i]).type : DataType_t(a._types[i]);
        };
        values.insert(values.end(), right.begin(), right.end());
        for (size_t i = 0; i < values.size(); ++i) values[i] = as(values[i], type_of(i % x_.size()));
        for (Tensor const& constant : constants_) values.push_back(r.flat(r.of(constant)));
        for (auto step = steps_.begin(); step != steps_.end(); step += 4) {
            auto const mode = Mode(*step);
            Dims operands(step + 1, step + 1 + PointwiseNode::arity(mode));
            for (int64_t& operand : operands) operand = values[size_t(operand)];
            DataType_t const type = r[operands[0]].type;
            r.work_in(type);
            PointwiseNode::choose_work(r, mode, type, operands);
            bool const is_truth = to_backend(mode) >= 300 && to_backend(mode) < 500;
            values.push_back(as(r.apply(concat({mode}), operands), is_truth ? DataType_t::BYTE_BOOLEAN : type));
        }
        Dims results;
        for (int64_t result : results_) results.push_back(as(values[size_t(result)], type_of(results.size())));
        return results;
    }

    Tensors x_, constants_;
    Tensor y_[MOST];
    Dims steps_, results_;
};

}  // namespace detail
}  // namespace cudnn_frontend
