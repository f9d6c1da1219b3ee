// Whether an array that Python passes holds the tensor that a plan was built for.
#pragma once

#include "bindings.h"

namespace bindings {

/// An array, as its library describes it. It refers to the dims and strides.
struct Array {
    fe::DataType_t type;  ///< NOT_SET if cuDNN has none like it.
    int64_t bits;
    bool plain;  ///< Integers or bare bits, in which libraries store the types that they lack.
    size_t rank;
    int64_t const* dims;
    int64_t const* strides;

    /// From its first element to the end of its last.
    int64_t bytes() const;
};

/// What is wrong with the array, or nothing. `dims` and `strides` are the tensor's own, or those that override them.
std::string misfit(Array const& array, fe::detail::TensorData const& tensor, Dims const& dims, Dims const& strides);

}  // namespace bindings
