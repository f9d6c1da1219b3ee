// One entry of a recipe, and the arithmetic of its strides.
#pragma once

#include <algorithm>

#include "fault.h"
#include "tensor_index.h"

namespace cudnn_frontend::detail {

/// Dims are compared with ones in front, up to this.
constexpr size_t WIDEST_RANK = 2 * MAX_RANK + 2;

struct Term {
    enum Kind {
        MEMORY,  ///< A tensor of the user's, a scalar, room in the workspace, or a view of any term.
        INDEX,   ///< Each element is its own position under the strides.
        MAP,     ///< `function` of the operands, which broadcast to its dims.
        REDUCE,  ///< `function` folded over the axes on which it has 1 and its operand more.
        PART,    ///< A plan of cuDNN's. The first `count` operands are read, and the others written.
    };

    Kind kind;
    Dims dim, stride;
    DataType_t type;
    int64_t root;               ///< The term whose memory it has, if it is ever stored.
    int64_t offset = 0;         ///< Elements into that.
    Tensor tensor = {};         ///< For a root that is not in the workspace.
    std::string function = {};  ///< Of kernel/glue.inc.
    Dims operands = {};
    DataType_t work = DataType_t::NOT_SET;  ///< The type of the arithmetic.
    int64_t count = 1;                      ///< A REDUCE gives so many partial results, one after another.
    int64_t node = 0;                       ///< The position of the operation that it comes from.

    int64_t bits() const { return static_cast<int64_t>(get_element_size_in_bits(type)); }
};

/// The strides under which `dims` show the same elements in the same row-major order; empty if there are none.
CUDNN_FRONTEND_COLD inline Dims restride(Dims const& from, Dims const& strides, Dims const& dims) {
    Dims out(dims.size(), 1);
    size_t next = from.size();
    int64_t left = 1, step = 1;  // What remains of the present run of evenly spaced elements.
    for (size_t axis = dims.size(); axis-- > 0;) {
        while (left % dims[axis] != 0) {
            if (from[--next] == 1) continue;
            if (left > 1 && strides[next] != step * left) return {};
            if (left == 1) step = strides[next];
            left *= from[next];
        }
        out[axis] = step;
        step *= dims[axis];
        left /= dims[axis];
    }
    return out;
}

inline size_t position_in(Dims const& list, int64_t value) {
    return static_cast<size_t>(std::find(list.begin(), list.end(), value) - list.begin());
}

/// `values` with `fill` in front, up to `rank` entries.
CUDNN_FRONTEND_COLD inline Dims widened(Dims values, size_t rank, int64_t fill = 1) {
    if (values.size() < rank) values.insert(values.begin(), rank - values.size(), fill);
    return values;
}

/// The term's strides along the axes of a space that it broadcasts to.
CUDNN_FRONTEND_COLD inline Dims strides_in(Term const& term, size_t rank) {
    Dims strides = term.stride;
    for (size_t i = 0; i < strides.size(); ++i) strides[i] = term.dim[i] > 1 ? strides[i] : 0;
    return widened(strides, rank, 0);
}

/// With 1 where the stride is 0.
CUDNN_FRONTEND_COLD inline Dims stepped_dims(Dims dims, Dims const& strides) {
    for (size_t i = 0; i < dims.size(); ++i) dims[i] = strides[i] ? dims[i] : 1;
    return dims;
}

/// `operand` broadcasts to `root`, which is packed. Finds the strides and the offset under which it shows the elements
/// that go with those of `view`, a view of that root. There are none if an axis of the view wraps around.
CUDNN_FRONTEND_COLD inline bool follow_view(Term const& view, Term const& root, Term const& operand, Dims& strides,
                                            int64_t& offset) {
    Dims const own = strides_in(root, WIDEST_RANK), other = strides_in(operand, WIDEST_RANK),
               dims = widened(root.dim, WIDEST_RANK), seen = strides_in(view, 0);
    auto const axis_at = [&](int64_t stride) { return position_in(own, stride); };
    strides.assign(seen.size(), 0);
    // Each turn takes a run of axes through which both step evenly. In the root, its strides go from `low` to `high`.
    for (int64_t low = 1, high = 1; low < volume(dims); low = high) {
        if (axis_at(low) == own.size()) return false;
        int64_t const step = other[axis_at(low)];
        while (axis_at(high) < own.size() && other[axis_at(high)] == step * (high / low)) high *= dims[axis_at(high)];
        int64_t reach = view.offset % high / low;
        offset += reach * step;
        for (size_t i = 0; i < seen.size(); ++i) {
            strides[i] += seen[i] % high / low * step;
            reach += seen[i] % high / low * (view.dim[i] - 1);
        }
        if (reach >= high / low) return false;
    }
    return true;
}

}  // namespace cudnn_frontend::detail
