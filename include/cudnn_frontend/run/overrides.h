// Shape overrides at a launch.
#pragma once

#include "../backend/variant_pack.h"
#include "layout.h"

namespace cudnn_frontend::detail {

/// The user's shape overrides, as cuDNN must see them: under each uid that stands for the tensor. It takes those
/// of attention's K as they are, although composite attention describes K transposed.
class TranslatedOverrides {
public:
    CUDNN_FRONTEND_OUTLINED error_t translate(Layout const& layout, bool enabled, Overrides const& given) {
        CUDNN_FRONTEND_REQUIRE(
            !layout.steps.empty(), GRAPH_NOT_SUPPORTED,
            "a zero-element graph has no plan, so it takes no shape overrides; build it with dims above 0");
        CUDNN_FRONTEND_REQUIRE(!layout.uids.empty(), GRAPH_NOT_SUPPORTED,
                               "cuDNN does not run this graph whole, and a split plan takes no shape overrides");
        CUDNN_FRONTEND_REQUIRE(given.uids.size() == given.shapes.size() && given.uids.size() == given.strides.size(),
                               INVALID_VALUE, "there are ", given.uids.size(), " override uids, ", given.shapes.size(),
                               " shapes and ", given.strides.size(), " strides; each uid needs one of each");
        CHECK_CUDNN_FRONTEND_ERROR(versions().require(91800, {"overriding shapes"}));
        CUDNN_FRONTEND_REQUIRE(
            enabled, INVALID_VALUE,
            "shapes can be overridden only after set_override_shape_enabled(true), before the build, which needs cuDNN "
            "9.21; with dynamic shapes, older ones do it for matmul and pointwise alone");
        given_ = &given;
        entries_.assign(layout.arguments.size(), -1);
        for (size_t i = 0; i < given.uids.size(); ++i) {
            int64_t const argument = layout.find(given.uids[i]);
            // Like extra pointers, overrides of tensors that the plan does not use are ignored.
            if (argument < 0) continue;
            Tensor const& tensor = layout.arguments[static_cast<size_t>(argument)].built;
            CHECK_CUDNN_FRONTEND_ERROR(check(layout, tensor, given.shapes[i], given.strides[i]));
            entries_[static_cast<size_t>(argument)] = static_cast<int64_t>(i);
            for (size_t at = 0; at < layout.slots.size(); ++at) {
                Slot const& slot = layout.slots[at];
                if (slot.is_argument() && slot.argument == argument)
                    add(layout.uids[at], given.shapes[i], given.strides[i]);
            }
        }
        return add_followers(layout);
    }

    /// Null if no override is of a tensor that the plan uses.
    Overrides const* view() const { return uids_.empty() ? nullptr : &view_; }

    /// Sets each word that `follows` lists, as a step's do, to its argument's new dim or stride.
    void apply(Dims const& follows, int64_t* words) const {
        for (size_t i = 0; i < follows.size(); i += 3) {
            int64_t const entry = entries_[static_cast<size_t>(follows[i + 1])];
            if (entry < 0) continue;
            auto const part = static_cast<size_t>(follows[i + 2]);
            words[follows[i]] =
                (part < MAX_RANK ? given_->shapes : given_->strides)[static_cast<size_t>(entry)][part % MAX_RANK];
        }
    }

private:
    CUDNN_FRONTEND_OUTLINED void add(int64_t uid, Dims const& dims, Dims const& strides) {
        uids_.push_back(uid);
        shapes_.push_back(dims);
        strides_.push_back(strides);
    }

    /// A copy takes its argument's dims within its own room. A column of lengths or offsets takes its batch size.
    CUDNN_FRONTEND_COLD error_t add_followers(Layout const& layout) {
        for (auto at = layout.followers.begin(); at != layout.followers.end();) {
            auto const position = static_cast<size_t>(at[1]);
            Tensor const& tensor = layout.arguments[position].built;
            Dims const& built = data(tensor).dim;
            auto const rank = static_cast<int64_t>(built.size());
            int64_t const uid = at[0];
            Dims dims(at + 2, at + 2 + rank);
            Dims const strides(at + 2 + rank, at + 2 + 2 * rank);
            at += 2 + 2 * rank;
            if (entries_[position] < 0) continue;
            Dims const& wanted = given_->shapes[static_cast<size_t>(entries_[position])];
            bool const is_copy = dims == built;
            bool fits = is_copy || wanted[0] <= built[0] || wanted[0] <= MOST_SEQUENCES;
            for (size_t axis = 0; is_copy && axis < built.size(); ++axis) fits = fits && wanted[axis] <= built[axis];
            CUDNN_FRONTEND_REQUIRE(fits, GRAPH_NOT_SUPPORTED, "tensor ", tensor, " cannot be overridden with dims ",
                                   wanted, ": the cures of this graph (", layout.cured,
                                   ") have no room for them; build it with the largest dims");
            dims[0] += wanted[0] - built[0];
            add(uid, is_copy ? wanted : dims, strides);
        }
        return {};
    }

    CUDNN_FRONTEND_OUTLINED static error_t check(Layout const& layout, Tensor const& tensor, Dims const& dims,
                                                 Dims const& strides) {
        TensorData const& t = data(tensor);
        auto code = error_code_t::INVALID_VALUE;
        auto const refuse = [&](std::string const& why) {
            return fail(code, {"tensor ", tensor, " cannot be overridden with dims ", dims, " and strides ", strides,
                               ": ", why});
        };
        if (dims.size() != t.rank() || strides.size() != t.rank() || volume(dims) <= 0)
            return refuse(concat({"both need rank ", t.rank(), " and dims above 0"}));
        for (int64_t stride : strides) {
            if (stride < 0) return refuse("they cannot be negative");
        }
        if (!t.ragged_offset && contains(layout.written, t.uid) && overlaps(dims, strides))
            return refuse("its elements would overlap");
        for (size_t i = 0; i < strides.size(); ++i) {
            if (strides[i] == 0 && dims[i] > 1 && t.stride[i] != 0) return refuse("kernels follow no new stride of 0");
        }
        if (contains(layout.aligned, t.uid) && t.has_aligned_rows() && !t.has_aligned_rows(dims, strides))
            return refuse("they must stay multiples of 16 bytes");

        code = error_code_t::GRAPH_NOT_SUPPORTED;
        if (contains(layout.limits.queries, t.uid) && t.rank() > 2 && (dims[2] == 1) != (t.dim[2] == 1))
            return refuse("a plan of attention is for one query or for several; build one for each");
        Dims batched = t.dim;
        batched[0] = dims[0];
        bool const is_alike = dims == batched && same_layout(dims, strides, t.stride);
        if (contains(layout.limits.batch_only, t.uid) && !is_alike)
            return refuse("on SM90, attention follows only a new batch size unless its tensors are ragged");
        if (contains(layout.limits.fixed, t.uid) && (!is_alike || dims != t.dim))
            return refuse(concat({"the cures of this graph (", layout.cured, ") depend on its own"}));
        return {};
    }

    Overrides const* given_ = nullptr;
    Dims entries_;  // For each argument, its position among those, or -1.
    Dims uids_;
    std::vector<Dims> shapes_, strides_;
    Overrides const view_{uids_, shapes_, strides_};
};

}  // namespace cudnn_frontend::detail
