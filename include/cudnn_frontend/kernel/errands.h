// The pointers and words with which each kernel of device.inc is called.
#pragma once

#include "../backend/module.h"
#include "../model/expansion.h"

namespace cudnn_frontend::detail::errands {

/// The per-sequence lengths of one side of attention, or their prefix sums. With neither, sequences are full.
struct Counts {
    Tensor tensor;
    bool cumulative = false;
};

inline int64_t size_of(Tensor const& tensor) { return data(tensor).bits() / 8; }
inline int64_t code_of(Counts const& counts) {
    return counts.tensor ? size_of(counts.tensor) + (counts.cumulative ? 16 : 0) : 0;
}
inline Tensor offsets_of(Tensor const& tensor) { return tensor ? data(tensor).ragged_offset : nullptr; }

inline int64_t offsets_code(Tensor const& tensor) {
    return is_ragged(tensor) ? size_of(offsets_of(tensor)) + 32 * data(tensor).ragged_multiplier : 0;
}

/// 0 for a type that `convert` does not have.
CUDNN_FRONTEND_COLD inline int64_t type_code(DataType_t type, bool written) {
    using T = DataType_t;
    auto const bits = static_cast<int64_t>(get_element_size_in_bits(type));
    if (type == T::DOUBLE || type == T::FLOAT || is_16_bit_float(type)) return 4 * bits + (type == T::BFLOAT16);
    if (is_index_type(type) || (type == T::INT8 && !written)) return 4 * bits + 2;
    return !written && (type == T::UINT8 || type == T::BOOLEAN || type == T::BYTE_BOOLEAN) ? 4 * bits + 3 : 0;
}

/// Enough blocks for `work` threads to loop a few times each, and no more than fill a large GPU.
inline int64_t blocks_for(int64_t work, int64_t most = 2048) {
    int64_t const blocks = divide_up(work, int64_t{4} * Module::THREADS);
    return blocks < 1 ? 1 : blocks < most ? blocks : most;
}

CUDNN_FRONTEND_COLD inline Errand begin(char const* kernel, Operands operands, std::initializer_list<int64_t> words,
                                        int64_t blocks) {
    Errand errand{kernel, {}, words, {}, blocks};
    for (auto const& operand : operands) errand.operands.push_back(operand.tensor);
    errand.words.resize(32);
    return errand;
}

/// Sets the axes of an errand over every element of its first operand. The second broadcasts to it.
CUDNN_FRONTEND_COLD inline Errand over_elements(Errand errand) {
    TensorData const& to = data(errand.operands[0]);
    Tensor const& source = errand.operands[1];
    auto const pace = [&](size_t axis) { return to.dim[axis] > 1 ? to.stride[axis] : TOO_LARGE; };
    for (size_t place = 0; place < MAX_RANK; ++place) errand.words[8 + place] = 1;
    for (size_t axis = 0; axis < to.rank(); ++axis) {
        size_t place = 0;
        for (size_t other = 0; other < to.rank(); ++other)
            place += pace(other) < pace(axis) || (pace(other) == pace(axis) && other < axis);
        errand.take_dim(8 + place, 0, axis);
        if (to.dim[axis] == 1 && source != errand.operands[0]) continue;  // In place, an override may enlarge it.
        errand.take_stride(16 + place, 0, axis);
        if (source && data(source).dim[axis] == to.dim[axis]) errand.take_stride(24 + place, 1, axis);
    }
    return errand;
}

enum Function { AS_IT_IS, TANH, TIMES_LN_2, LOWER_AGAIN };
constexpr double LOWEST_KEPT = 0x1p127;  ///< The cure of "lowest-scores" raises what is below minus this.

/// Casts, sums over the last two axes where `to` has 1 and `from` more, and then applies the function.
CUDNN_FRONTEND_COLD inline Errand convert(Tensor const& to, Tensor const& from, Function function = AS_IT_IS) {
    TensorData const &y = data(to), &x = data(from);
    Errand errand = begin("convert", {to, from}, {type_code(y.type, true), type_code(x.type, false), function, 0, 1, 1},
                          blocks_for(saturating_product(4, volume(y.dim))));
    for (size_t i = 0; i < 2 && i < x.rank(); ++i) {
        size_t const axis = x.rank() - 1 - i;
        if (x.dim[axis] <= y.dim[axis]) continue;
        errand.take_dim(5 - i, 1, axis);
        errand.take_stride(7 - i, 1, axis);
    }
    return over_elements(errand);
}

CUDNN_FRONTEND_COLD inline Errand copy(Tensor const& to, Tensor const& from) {
    if (data(to).type != data(from).type) return convert(to, from);
    return over_elements(begin("copy", {to, from}, {size_of(to)}, blocks_for(to->get_volume())));
}

constexpr uint32_t FLOAT_ONE = 0x3F800000, MINUS_INFINITY = 0xFF800000;

/// Four bytes, twice.
inline int64_t repeated(uint32_t bits) { return static_cast<int64_t>(uint64_t{bits} << 32 | bits); }

CUDNN_FRONTEND_COLD inline Errand fill(Tensor const& to, uint32_t bits) {
    return over_elements(begin("copy", {to, Tensor()}, {size_of(to), repeated(bits)}, blocks_for(to->get_volume())));
}

constexpr size_t WRITE_BYTES = 8 * (Parameters::WORDS - 1);

/// Up to WRITE_BYTES, in multiples of 4. They travel with the launch, so no host memory has to outlive it.
CUDNN_FRONTEND_COLD inline Errand write(Tensor const& to, std::string const& bytes) {
    Errand errand = begin("write", {to}, {static_cast<int64_t>(bytes.size() / 4)}, 1);
    errand.words.resize(Parameters::WORDS);
    std::memcpy(&errand.words[1], bytes.data(), bytes.size());
    return errand;
}

/// The rows of [B,H,S,D] tensors of one type, dense or ragged, up to each of `lengths` and then up to a multiple of
/// `tile`. What `from` lacks becomes `bits`. With `only_empty`, just the sequences whose length there is 0.
CUDNN_FRONTEND_COLD inline Errand rows(Tensor const& to, Tensor const& from, Counts const& lengths, int64_t tile = 1,
                                       Counts const& only_empty = {}, uint32_t bits = 0) {
    Dims const& dims = data(to).dim;
    // Where all sequences are usually skipped, few blocks keep the launch short.
    int64_t const share = blocks_for(volume(dims) / dims[0], divide_up(only_empty.tensor && tile ? 128 : 512, dims[0]));
    Errand errand = begin("rows", {to, from, offsets_of(to), offsets_of(from), lengths.tensor, only_empty.tensor},
                          {size_of(to), repeated(bits), tile, share, offsets_code(to), offsets_code(from),
                           code_of(lengths), code_of(only_empty)},
                          share * (dims[0] < 2048 ? dims[0] : 2048));
    for (size_t axis = 0; axis < 4; ++axis) {
        errand.take_dim(8 + axis, 0, axis);
        errand.take_stride(16 + axis, 0, axis);
        if (from) errand.take_stride(24 + axis, 1, axis);
        if (axis >= 2) errand.take_dim(10 + axis, from ? 1 : 0, axis);
    }
    return errand;
}

/// The `tile` with which `rows` writes a result's padding too. Programs count on zeros in that of a dense one.
inline int64_t with_padding(Tensor const& result) { return data(result).ragged_offset ? 1 : INT32_MAX; }

/// `bits` in the rows of a dense tensor that come after each of `lengths`, and in the sequences that `others` has as 0.
CUDNN_FRONTEND_COLD inline Errand clear_padding(Tensor const& to, Counts const& lengths, Counts const& others = {},
                                                uint32_t bits = 0) {
    return rows(to, nullptr, lengths, 0, others, bits);
}

/// The ragged offsets of `model`: its own batch stride or, with `lengths`, one sequence right after another.
CUDNN_FRONTEND_COLD inline Errand offsets(Tensor const& to, Tensor const& model, Counts const& lengths = {}) {
    Errand errand = begin("offsets", {to, lengths.tensor, model}, {0, 0, size_of(to), code_of(lengths)}, 1);
    errand.take_dim(0, 2, 0);
    errand.take_stride(1, 2, lengths.tensor ? 2 : 0);
    errand.take_dim(4, 2, 2);
    return errand;
}

/// One length for all the sequences of `model`. If that is its dim 2, it follows an override too.
CUDNN_FRONTEND_COLD inline Errand lengths(Tensor const& to, int64_t length, Tensor const& model) {
    Errand errand = begin("lengths", {to, model}, {0, length}, blocks_for(data(model).dim[0]));
    errand.take_dim(0, 1, 0);
    if (length == data(model).dim[2]) errand.take_dim(1, 1, 2);
    return errand;
}

/// `model` gives the batch size.
CUDNN_FRONTEND_COLD inline Errand one_key(Tensor const& to_queries, Tensor const& to_keys, Counts const& queries,
                                          Counts const& keys, Tensor const& model) {
    Errand errand = begin("one_key", {to_queries, to_keys, queries.tensor, keys.tensor, model},
                          {0, code_of(queries), code_of(keys)}, blocks_for(data(model).dim[0]));
    errand.take_dim(0, 4, 0);
    return errand;
}

/// `origin` is where page numbers count from, if that is near both the container and the pool.
CUDNN_FRONTEND_COLD inline Errand pages(Tensor const& to_table, Tensor const& table, Counts const& keys,
                                        Tensor const& container, Tensor const& pool, Tensor const& origin) {
    TensorData const& v = data(container);
    int64_t const batch = data(table).dim[0], size = size_of(container), share = divide_up(512, batch);
    Errand errand = begin("pages", {to_table, table, offsets_of(table), keys.tensor, container, pool, origin},
                          {0, 0, v.dim[2], v.dim[1], v.dim[3] * size, share, offsets_code(table), code_of(keys)},
                          share * (batch < 2048 ? batch : 2048));
    errand.take_dim(0, 0, 0);
    errand.take_dim(1, 0, 2);
    errand.take_stride(8, 1, 0);
    errand.take_stride(9, 1, 2);
    errand.take_stride(10, 0, 0);
    for (size_t axis = 0; axis < 3; ++axis) {
        errand.words[12 + axis] = v.stride[axis] * size;
        errand.words[16 + axis] = data(pool).stride[axis] * size;
    }
    return errand;
}

/// `operands` are the words to change, the scale if it is on the device, and what is left of it.
CUDNN_FRONTEND_COLD inline Errand sign(Operands operands, int64_t words, double scale, int64_t signs) {
    return begin("sign", operands, {words, Scalar(static_cast<float>(scale)).bytes(), signs}, blocks_for(words));
}

/// Sets what the kernels of attention's arithmetic share: two types, and which pointers are scalars passed by value.
CUDNN_FRONTEND_COLD inline Errand with_types(Errand errand, Tensor const& first, Tensor const& second) {
    for (size_t i = 0; i < 2; ++i) {
        DataType_t const type = data(i ? second : first).type;
        errand.words[i] = is_8_bit_float(type) ? 32 + (type == DataType_t::FP8_E5M2) : type_code(type, false);
    }
    errand.words[2] = 0;
    for (size_t i = 0; i < errand.operands.size(); ++i)
        errand.words[2] |= int64_t{errand.operands[i] && data(errand.operands[i]).by_value} << i;
    errand.taken.clear();
    return errand;
}

/// `number` times up to three FLOATs, of which any may be null.
CUDNN_FRONTEND_COLD inline Errand product(Tensor const& to, Tensors const& factors, double number) {
    Errand errand = begin("product", {to}, {}, 1);
    errand.operands.insert(errand.operands.end(), factors.begin(), factors.end());
    errand = with_types(errand, to, to);
    errand.words[0] = Scalar(static_cast<float>(number)).bytes();
    return errand;
}

/// Of two FLOATs.
CUDNN_FRONTEND_COLD inline Errand quotient(Tensor const& to, Tensor const& dividend, Tensor const& divisor) {
    return with_types(begin("quotient", {to, dividend, divisor}, {}, 1), to, to);
}

/// `to` is `from` times `factor`, which has one value or one for each row, times `scale`. `amax` is raised to the
/// largest size before `scale`. With a table, `from` is a container of pages. All tensors but `from` may be null.
CUDNN_FRONTEND_COLD inline Errand rescale(Tensor const& to, Tensor const& from, Counts const& lengths,
                                          Tensor const& amax, Tensor const& factor, Tensor const& scale,
                                          Tensor const& table = nullptr) {
    Errand errand = rows(to ? to : from, from, lengths);
    errand.kernel = "rescale";
    errand.operands = {
        to,     from, offsets_of(to), offsets_of(table ? table : from), lengths.tensor, table ? table : amax,
        factor, scale};
    errand.words[7] = factor && factor->get_volume() > 1;
    if (table) {
        errand.words[5] = offsets_code(table);
        errand.words[14] = data(table).stride[0];
        errand.words[15] = std::max<int64_t>(data(table).stride[2], 1);
    }
    return with_types(errand, to ? to : from, from);
}

/// `statistics` are Max, Sum_exp and Stats. They and `shares` are packed.
CUDNN_FRONTEND_COLD inline Errand softmax(Tensors const& statistics, Tensor const& shares, Counts const& lengths,
                                          Tensor const& sink, Tensor const& amax, Tensor const& factor,
                                          bool in_base_2) {
    Dims const& dims = data(shares).dim;
    return begin("softmax", {statistics[0], statistics[1], statistics[2], shares, lengths.tensor, sink, amax, factor},
                 {in_base_2, 0, 0, 0, 0, 0, code_of(lengths), 0, dims[0], dims[1], dims[2]}, blocks_for(volume(dims)));
}

/// Into how many parts `sink` divides the sum of each head: groups of sequences, and shares of their rows.
CUDNN_FRONTEND_COLD inline Dims sink_parts(Dims const& o) {
    int64_t const most = std::min<int64_t>(divide_up(512, o[1]), 128), shares = blocks_for(o[2] * o[3] / 2, most);
    return {1, o[1], std::min(o[0], most / shares), shares};
}

/// `parts` is packed, with the dims of `sink_parts`.
CUDNN_FRONTEND_COLD inline Errand sink(Tensor const& parts, Tensor const& o, Tensor const& d_out, Tensor const& stats,
                                       Counts const& lengths, Tensor const& logits, Tensor const& factor) {
    Errand errand = rows(o, d_out, lengths);
    errand.kernel = "sink";
    errand.operands = {parts,  o,      offsets_of(o), offsets_of(d_out), lengths.tensor, d_out,
                       logits, factor, stats,         offsets_of(stats)};
    errand.words[3] = data(parts).dim[3];
    errand.words[7] = offsets_code(stats);
    errand.words[12] = data(parts).dim[2];
    std::copy_n(data(stats).stride.begin(), 3, &errand.words[28]);
    errand.blocks = parts->get_volume();
    return with_types(errand, o, d_out);
}

}  // namespace cudnn_frontend::detail::errands
