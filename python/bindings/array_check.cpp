// Whether an array that Python passes holds the tensor that a plan was built for.
#include "array_check.h"

namespace bindings {
namespace {

using fe::detail::concat;
using fe::detail::saturating_product;
using fe::detail::TensorData;
using Type = fe::DataType_t;

/// The axes of more than one element. It allocates nothing, since packed batches come here on every call.
class Axes {
public:
    Axes(int64_t const* dims, int64_t const* strides, size_t rank) {
        for (size_t i = 0; i < rank; ++i) {
            empty_ = empty_ || dims[i] == 0;
            if (dims[i] > 1 && count_ < MOST) axes_[count_++] = {dims[i], strides[i]};
        }
    }

    bool has_dims_of(Axes const& other) const {
        return std::equal(begin(), end(), other.begin(), other.end(), [](Axis a, Axis b) { return a.dim == b.dim; });
    }

    /// Whether all of these strides are among the other's, as they are after axes were merged.
    bool strides_among(Axes const& other) const {
        return std::all_of(begin(), end(), [&](Axis a) {
            return a.stride == 0 ||
                   std::any_of(other.begin(), other.end(), [&](Axis b) { return a.stride == b.stride; });
        });
    }

    /// The runs of evenly spaced elements, innermost first. They describe the memory, whatever the shape.
    Axes runs() const {
        Axes sorted = *this, out = *this;
        std::sort(sorted.axes_, sorted.axes_ + count_, [](Axis a, Axis b) { return a.stride < b.stride; });
        out.count_ = 0;
        for (Axis axis : sorted) {
            Axis* const last = out.count_ ? &out.axes_[out.count_ - 1] : nullptr;
            if (axis.stride == 0) continue;
            if (last && axis.stride > 0 && saturating_product(last->dim, last->stride) == axis.stride) {
                last->dim = saturating_product(last->dim, axis.dim);
            } else {
                out.axes_[out.count_++] = axis;
            }
        }
        return out;
    }

    bool is_flat() const { return count_ == 0 || (count_ == 1 && axes_[0].stride == 1); }
    bool is_dense() const { return runs().is_flat(); }

    int64_t span() const {
        int64_t count = 1;
        for (Axis axis : *this)
            count = fe::detail::saturating_sum(count, saturating_product(axis.dim - 1, axis.stride));
        return empty_ ? 0 : count;
    }

    /// Whether the strides are equal, and no dim is below the other's.
    bool covers(Axes const& other) const {
        return std::equal(begin(), end(), other.begin(), other.end(),
                          [](Axis a, Axis b) { return a.stride == b.stride && a.dim >= b.dim; });
    }

private:
    struct Axis {
        int64_t dim, stride;
    };
    static constexpr size_t MOST = 32;  // More axes of two elements or more than memory would hold, but for broadcasts.

    Axis const* begin() const { return axes_; }
    Axis const* end() const { return axes_ + count_; }

    Axis axes_[MOST];
    size_t count_ = 0;
    bool empty_ = false;
};

/// Whether each element of the array is one of the tensor.
bool has_its_elements(Array const& array, TensorData const& t) {
    if (array.type == Type::BOOLEAN) {
        return t.vector_count == 1 && (t.type == Type::BOOLEAN || t.type == Type::BYTE_BOOLEAN ||
                                       t.type == Type::INT8 || t.type == Type::UINT8);
    }
    if (array.bits != t.bits()) return false;
    if (array.type == t.type || (array.type == Type::FLOAT && t.type == Type::FAST_FLOAT_FOR_FP8)) return true;
    if (array.bits == 8)
        // Libraries that lack the types of block scales store them as FP8.
        return array.plain || t.type == Type::FP8_E8M0 || t.type == Type::FP8_E5M3 ||
               t.reordering != fe::TensorReordering_t::NONE;
    return array.plain && t.type != Type::FLOAT && t.type != Type::DOUBLE;
}

/// Whether an array of another type is meant as bare memory. One that was converted by mistake has the tensor's count
/// of elements, and lengths and scalars are never stored in anything wider than bytes.
bool is_reinterpreted(Array const& array, Axes const& given, TensorData const& t, Axes const& wanted, int64_t bytes) {
    if (array.bits == t.bits() || array.type == Type::BOOLEAN) return false;
    if (t.bits() < 8) return array.plain || array.bits <= 8;
    if (t.vector_count > 1 || (array.bits == 8 && array.plain)) return true;
    if (fe::detail::is_index_type(t.type) || t.by_value || given.span() == wanted.span()) return false;
    return given.is_flat() || array.bytes() == bytes;
}

/// Whether the array is larger only on inner axes, as a cache is of which the tensor is the filled part.
bool is_window(Array const& array, Dims const& dims, Dims const& strides) {
    return array.rank == dims.size() && array.dims[0] == dims[0] &&
           std::equal(strides.begin(), strides.end(), array.strides);
}

bool has_its_layout(Array const& array, Axes const& given, Dims const& dims, Dims const& strides) {
    Axes const wanted(dims.data(), strides.data(), dims.size());
    if (given.has_dims_of(wanted)) return given.covers(wanted);
    if (given.is_flat()) return true;
    bool const regrouped = given.strides_among(wanted) || wanted.strides_among(given);
    if (!given.is_dense()) return regrouped && given.runs().covers(wanted.runs());
    if (!wanted.is_dense() || is_window(array, dims, strides)) return regrouped;
    return regrouped && given.span() == wanted.span();
}

/// Only the offsets tell how many tokens there are, so only the strides within a sequence are compared.
bool has_its_tokens(Array const& array, Axes const& given, Dims const& dims, Dims const& strides) {
    Axes const whole(dims.data(), strides.data(), dims.size()),
        one(dims.data() + 1, strides.data() + 1, dims.size() - 1);
    if (given.is_flat() || one.strides_among(given)) return true;
    bool const has_too_few_heads =
        array.rank == 3 && array.dims[0] > 1 && dims.size() == 4 && dims[2] > 1 && array.strides[0] < strides[2];
    return given.is_dense() && given.strides_among(whole) && !has_too_few_heads;
}

std::string type_of(Array const& array) {
    return array.type != Type::NOT_SET ? concat({array.type}) : concat({"a type of ", array.bits, " bits"});
}

}  // namespace

int64_t Array::bytes() const { return saturating_product(Axes(dims, strides, rank).span(), bits) / 8; }

std::string misfit(Array const& array, TensorData const& t, Dims const& dims, Dims const& strides) {
    Axes const given(array.dims, array.strides, array.rank), wanted(dims.data(), strides.data(), dims.size());
    bool const typed = has_its_elements(array, t);
    int64_t const bytes = typed && array.type == Type::BOOLEAN ? wanted.span() : t.bytes_of(wanted.span());
    if (!typed && !is_reinterpreted(array, given, t, wanted, bytes))
        return concat({" has type ", type_of(array), ", but the graph was built for ", t.type});

    // Reordered and packed elements have no strides to compare.
    bool fits = typed && t.reordering == fe::TensorReordering_t::NONE && array.bits >= 8
                    ? (t.ragged_offset ? has_its_tokens(array, given, dims, strides)
                                       : has_its_layout(array, given, dims, strides))
                    : given.is_dense() || (!wanted.is_dense() && array.bytes() >= bytes) || t.ragged_offset;
    bool const too_small = !t.ragged_offset && array.bytes() < bytes;
    if (fits && !too_small) return {};

    Dims const its_dims(array.dims, array.dims + array.rank), its_strides(array.strides, array.strides + array.rank);
    if (fits)
        return concat({" has ", array.bytes(), " bytes (dims ", its_dims, "), but the graph was built for ", bytes});
    return concat({" has dims ", its_dims, " and strides ", its_strides, ", but the graph was built for dims ", dims,
                   " and strides ", strides, "; build it for these, or copy the data.",
                   " If its memory is laid out as the graph says, pass a flat view or its address"});
}

}  // namespace bindings
