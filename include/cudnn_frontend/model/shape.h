// Arithmetic on dims and strides. None of it overflows: a result that is too large comes out as TOO_LARGE.
#pragma once

#include <numeric>

#include "../core/text.h"

namespace cudnn_frontend::detail {

constexpr size_t MAX_RANK = 8;
constexpr int64_t TOO_LARGE = INT64_MAX;

constexpr int64_t saturating_product(int64_t a, int64_t b) {
    return a <= 0 || b <= 0 ? 0 : a > TOO_LARGE / b ? TOO_LARGE : a * b;
}

constexpr int64_t saturating_sum(int64_t a, int64_t b) { return b > 0 && a > TOO_LARGE - b ? TOO_LARGE : a + b; }
constexpr int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return saturating_product(divide_up(a, multiple), multiple); }

CUDNN_FRONTEND_OUTLINED inline int64_t volume(Dims const& dims) {
    int64_t count = 1;
    for (int64_t dim : dims) count = saturating_product(count, dim);
    return count;
}

inline bool contains(Dims const& values, int64_t wanted) {
    for (int64_t value : values) {
        if (value == wanted) return true;
    }
    return false;
}

/// The number of elements from the first to the last, gaps included.
CUDNN_FRONTEND_OUTLINED inline int64_t span(Dims const& dims, Dims const& strides) {
    int64_t count = 1;
    for (size_t i = 0; i < dims.size(); ++i) count = saturating_sum(count, saturating_product(dims[i] - 1, strides[i]));
    return volume(dims) == 0 ? 0 : count;
}

/// Packed strides whose axes are in the order of `model`. On a tie the lower axis is faster.
CUDNN_FRONTEND_OUTLINED inline Dims packed_like(Dims const& dims, Dims const& model) {
    Dims strides(dims.size(), 1);
    for (size_t i = 0; i < dims.size() && model.size() == dims.size(); ++i) {
        for (size_t j = 0; j < dims.size(); ++j) {
            bool const faster = model[j] < model[i] || (model[j] == model[i] && j < i);
            if (faster && dims[j] > 1) strides[i] = saturating_product(strides[i], dims[j]);
        }
    }
    return strides;
}

/// Packed, with the last axis fastest.
CUDNN_FRONTEND_OUTLINED inline Dims row_major(Dims const& dims) {
    Dims strides(dims.size(), 1);
    for (size_t i = dims.size(); i > 1; --i) {
        strides[i - 2] = saturating_product(strides[i - 1], dims[i - 1] > 1 ? dims[i - 1] : 1);
    }
    return strides;
}

/// Packed, with axis 1 fastest and the others in row-major order (NHWC).
CUDNN_FRONTEND_OUTLINED inline Dims channels_last(Dims const& dims) {
    Dims order(dims.size(), 0);
    for (size_t i = 0; i < dims.size(); ++i) order[i] = i == 1 ? 0 : static_cast<int64_t>(dims.size() - i);
    return packed_like(dims, order);
}

CUDNN_FRONTEND_OUTLINED inline Dims swap_last_two(Dims values) {
    if (values.size() >= 2) std::swap(values[values.size() - 1], values[values.size() - 2]);
    return values;
}

/// Packed, with the last but one axis fastest.
inline Dims column_major(Dims const& dims) { return swap_last_two(row_major(swap_last_two(dims))); }

/// Whether both strides give every element the same address. Axes of size 1 do not matter.
inline bool same_layout(Dims const& dims, Dims const& strides, Dims const& other) {
    for (size_t i = 0; i < dims.size(); ++i) {
        if (dims[i] > 1 && strides[i] != other[i]) return false;
    }
    return true;
}

/// True only when two elements certainly share an address, so that no interleaved layout is refused.
CUDNN_FRONTEND_OUTLINED inline bool overlaps(Dims const& dims, Dims const& strides) {
    if (volume(dims) == 0) return false;
    for (size_t i = 0; i < dims.size(); ++i) {
        if (dims[i] > 1 && strides[i] == 0) return true;
        for (size_t j = 0; j < i && dims[i] > 1; ++j) {
            int64_t const unit = std::gcd(strides[i], strides[j]);
            if (dims[j] > 1 && strides[j] / unit < dims[i] && strides[i] / unit < dims[j]) return true;
        }
    }
    return volume(dims) > span(dims, strides);
}

/// Widens `dims` by NumPy's rule to cover `other`. Returns the axis at which they disagree, or -1.
CUDNN_FRONTEND_OUTLINED inline int broadcast_into(Dims& dims, Dims const& other) {
    if (dims.size() < other.size()) dims.insert(dims.begin(), other.size() - dims.size(), 1);
    size_t axis = dims.size() - other.size();
    for (int64_t dim : other) {
        if (dims[axis] == 1) dims[axis] = dim;
        if (dim != 1 && dim != dims[axis]) return static_cast<int>(axis);
        ++axis;
    }
    return -1;
}

/// Whether every dim of `small` is 1 or equals that of `full`, at the same rank.
inline bool broadcasts_to(Dims const& small, Dims const& full) {
    Dims wide = full;
    return small.size() == full.size() && broadcast_into(wide, small) < 0 && wide == full;
}

}  // namespace cudnn_frontend::detail
