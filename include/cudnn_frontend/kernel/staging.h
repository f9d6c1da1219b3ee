// Stand-ins: tensors in the workspace that cuDNN gets in place of the user's, with the copies to and from them.
#pragma once

#include "errands.h"

namespace cudnn_frontend::detail {

/// The first fault sticks, so a series of cures needs one check at its end.
class Staging {
public:
    using Counts = errands::Counts;
    static constexpr int64_t LARGEST_TILE = 256;  ///< In rows, of cuDNN's attention kernels.

    explicit Staging(Expansion& pass) : expansion(pass) {}

    /// Names the row whose cure follows.
    void begin(Fault const& row) {
        expansion.note(row);
        row_ = &row;
    }

    /// Room for a tensor like `model`. Its dims follow the overrides of the model, or else forbid them.
    CUDNN_FRONTEND_COLD Tensor scratch(Tensor const& model, Dims const& dims, Dims const& strides, DataType_t type,
                                       int64_t elements = -1) {
        Tensor leader = expansion.origin(model);
        if (leader && (dims != data(leader).dim || is_ragged(model))) fix(std::exchange(leader, nullptr));
        Tensor const made = make_tensor();
        made->set_name(data(model).name).set_dim(dims).set_stride(strides).set_data_type(type);
        return expansion.in_workspace(made, data(made).bytes_of(elements < 0 ? span(dims, strides) : elements), leader);
    }

    /// A column with `extra` entries more than `model` has sequences.
    CUDNN_FRONTEND_COLD Tensor column(Tensor const& model, int64_t extra, DataType_t type) {
        int64_t const count = data(model).dim[0] + extra;
        Tensor const leader = expansion.settings.override_shapes ? expansion.origin(model) : nullptr;
        Tensor const made = make_tensor();
        made->set_name(concat({data(model).name, extra ? "::offsets" : "::lengths"})).set_data_type(type);
        made->set_dim({count, 1, 1, 1}).set_stride(Dims(4, 1));
        int64_t const room = leader && count <= MOST_SEQUENCES ? MOST_SEQUENCES + 1 : count;
        return expansion.in_workspace(made, data(made).bytes_of(room), leader);
    }

    /// An INT32 length for each sequence of `model`.
    CUDNN_FRONTEND_COLD Tensor full_lengths(Tensor const& model, int64_t length) {
        Tensor made = column(model, 0, DataType_t::INT32);
        expansion.before.push_back(errands::lengths(made, length, model));
        return made;
    }

    /// A small tensor with these bytes, which are a multiple of 4.
    CUDNN_FRONTEND_COLD Tensor constant(Tensor const& tensor, std::string const& bytes) {
        expansion.in_workspace(tensor, static_cast<int64_t>(bytes.size()));
        for (size_t at = 0; at < bytes.size(); at += errands::WRITE_BYTES) {
            Tensor const part = expansion.alias(tensor, {1}, {1}, static_cast<int64_t>(at));
            expansion.before.push_back(errands::write(part, bytes.substr(at, errands::WRITE_BYTES)));
        }
        return tensor;
    }

    /// The same values under other strides or in another type. Larger `dims` repeat an input, and sum to an output.
    CUDNN_FRONTEND_COLD Tensor dense(Tensor const& tensor, bool written, Dims const& dims, Dims const& strides,
                                     DataType_t type) {
        TensorData const& t = data(tensor);
        if (type == t.type && dims == t.dim && same_layout(dims, strides, t.stride) &&
            expansion.alignment(tensor) >= 16)
            return fix(expansion.origin(tensor)), keep_role(expansion.alias(tensor, dims, strides), written);
        bool const converts = type != t.type || (written && dims != t.dim);
        bool const can = converts ? errands::type_code(type, !written) && errands::type_code(t.type, written)
                                  : t.bits() % 8 == 0 && t.bits() <= 128;
        if (!admit(tensor, written, can && !t.ragged_offset)) return tensor;
        Tensor const made = scratch(tensor, dims, strides, type);
        if (written) {
            expansion.after.push_back(converts ? errands::convert(tensor, made) : errands::copy(tensor, made));
        } else {
            expansion.before.push_back(errands::copy(made, tensor));
        }
        return keep_role(made, written);
    }

    /// Room for a [B,H,S,D] tensor of attention. With `tokens`, it is ragged and holds that many.
    CUDNN_FRONTEND_COLD Tensor rows_like(Tensor const& model, Dims const& dims, DataType_t type, Counts const& lengths,
                                         int64_t tokens, Tensor offsets = nullptr) {
        int64_t const token = dims[1] * dims[3];
        Dims const strides = tokens ? Dims{dims[2] * token, dims[3], token, 1} : row_major(dims);
        Tensor made = scratch(model, dims, strides, type, tokens ? saturating_product(tokens, token) : -1);
        if (tokens && !offsets) {
            bool const is_long = saturating_product(tokens, token) > INT32_MAX;
            offsets = column(made, 1, is_long ? DataType_t::INT64 : data(data(model).ragged_offset).type);
            expansion.before.push_back(errands::offsets(offsets, made, lengths));
        }
        return made->set_ragged_offset(offsets), made;
    }

    /// Such a stand-in, of which only the rows within `lengths` are copied. An input has zeros after them, to the end
    /// of the kernels' last tile, and a dense result has zeros in all its padding.
    CUDNN_FRONTEND_COLD Tensor rows(Tensor const& tensor, bool written, Dims const& dims, Counts const& lengths,
                                    int64_t tokens = 0, Tensor const& offsets = nullptr) {
        if (!admit(tensor, written, true)) return tensor;
        Tensor const made = rows_like(tensor, dims, data(tensor).type, lengths, tokens, offsets);
        if (written) {
            expansion.after.push_back(errands::rows(tensor, made, lengths, errands::with_padding(tensor)));
        } else {
            expansion.before.push_back(errands::rows(made, tensor, lengths, tokens ? 1 : tile));
        }
        return keep_role(made, written);
    }

    /// Forbids overrides of a tensor of the user's.
    void fix(Tensor const& tensor) {
        if (tensor && !contains(expansion.limits.fixed, tensor->get_uid()))
            expansion.limits.fixed.push_back(tensor->get_uid());
    }

    /// Our kernels run before or after the whole plan, so they cannot reach what is made and used inside it.
    CUDNN_FRONTEND_COLD bool admit(Tensor const& tensor, bool written, bool can) {
        TensorData const& t = data(tensor);
        can = can && expansion.has_memory(tensor) && written == expansion.is_written(tensor) && !t.by_value &&
              t.reordering == TensorReordering_t::NONE && t.vector_count == 1;
        if (!can && error.is_good()) {
            error = fail(error_code_t::GRAPH_NOT_SUPPORTED,
                         {row_->reason, ", and ", tensor, " of type ", t.type, " and strides ", t.stride,
                          " cannot be copied to cure that [", row_->id, "]"});
        }
        return can;
    }

    Expansion& expansion;
    error_t error;
    int64_t tile = LARGEST_TILE;  ///< The kernels read whole multiples of so many rows.

private:
    Tensor keep_role(Tensor const& tensor, bool written) {
        if (written) expansion.note_written(tensor);
        return tensor;
    }

    Fault const* row_ = nullptr;
};

}  // namespace cudnn_frontend::detail
