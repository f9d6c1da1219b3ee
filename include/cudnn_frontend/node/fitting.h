// One way to show a matmul or a convolution to cuDNN, as a part of a split graph.
#pragma once

#include "../model/recipe.h"

namespace cudnn_frontend::detail {

struct Fitting {
    enum Level {
        AS_GIVEN,  ///< Operands are copied only if no engine could read them.
        PADDED,    ///< Packed in the order that tensor cores want, in multiples of 16 bytes.
        WIDENED,   ///< The same in a wider type.
        PLAINEST,  ///< FLOAT or DOUBLE, and row-major.
        LEVELS
    };

    int level;
    Recipe::Id operands[2];    ///< `Node::fit` replaces them by what cuDNN is to see,
    Dims folded = {};          ///< and gives the result's dims as cuDNN counts them,
    Dims padded = {};          ///< the same with their padding,
    Recipe::Order order = {};  ///< and the layout of the result and of what is fused with it.

    /// The one type in which cuDNN reads both operands. It keeps every digit of those that the user gave, and as
    /// cuDNN's fusions do, it narrows a virtual FLOAT to the 16 bits around it.
    CUDNN_FRONTEND_COLD DataType_t common_type(Tensor const& left, Tensor const& right, DataType_t io) const {
        using T = DataType_t;
        T a = data(left).type, b = data(right).type;
        bool const loose_a = a == T::FLOAT && !is_real(left), loose_b = b == T::FLOAT && !is_real(right);
        if (loose_a && is_16_bit_float(loose_b ? io : b)) a = loose_b ? io : b;
        if (loose_b && is_16_bit_float(a)) b = a;
        if (a == T::DOUBLE || b == T::DOUBLE) return T::DOUBLE;
        if (!is_float(a) && !is_float(b)) return a == T::INT8 && b == a && level < WIDENED ? a : T::DOUBLE;
        auto const small = [](T type) { return get_element_size_in_bits(type) <= 8 && type != T::FP8_E8M0; };
        if (level == PLAINEST) return T::FLOAT;
        if (small(a) && small(b)) return a == b && is_8_bit_float(a) && level < WIDENED ? a : T::BFLOAT16;
        T const wide = small(a) ? b : small(b) || a == b ? a : T::FLOAT;
        return is_16_bit_float(wide) && level < WIDENED ? wide : T::FLOAT;
    }
};

}  // namespace cudnn_frontend::detail
