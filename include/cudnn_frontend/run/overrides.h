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
            size_t const rank = data(tensor).rank();
            CUDNN_FRONTEND_REQUIRE(
                given.shapes[i].size() == rank && given.strides[i].size() == rank && volume(given.shapes[i]) > 0,
                INVALID_VALUE, "tensor ", tensor, " cannot be overridden with dims ", given.shapes[i], " and strides ",
                given.strides[i], "; both need rank ", rank, " and dims above 0");
            CHECK_CUDNN_FRONTEND_ERROR(check_strides(layout, tensor, given.shapes[i], given.strides[i]));
            CUDNN_FRONTEND_REQUIRE(!contains(layout.limits.queries, given.uids[i]) || rank < 3 ||
                                       (given.shapes[i][2] == 1) == (data(tensor).dim[2] == 1),
                                   GRAPH_NOT_SUPPORTED, "tensor ", tensor, " cannot be overridden with dims ",
                                   given.shapes[i],
                                   ": a plan of attention is for one query or for several; build one for each");
            Dims batched = data(tensor).dim;
            batched[0] = given.shapes[i][0];
            CUDNN_FRONTEND_REQUIRE(
                !contains(layout.limits.batch_only, given.uids[i]) ||
                    (given.shapes[i] == batched && same_layout(batched, given.strides[i], data(tensor).stride)),
                GRAPH_NOT_SUPPORTED, "tensor ", tensor, " cannot be overridden with dims ", given.shapes[i],
                " and strides ", given.strides[i],
                ": on SM90, attention follows only a new batch size unless its tensors are ragged");
            CUDNN_FRONTEND_REQUIRE(!contains(layout.limits.fixed, given.uids[i]) ||
                                       (given.shapes[i] == data(tensor).dim &&
                                        same_layout(batched, given.strides[i], data(tensor).stride)),
                                   GRAPH_NOT_SUPPORTED, "tensor ", tensor, " cannot be overridden with dims ",
                                   given.shapes[i], " and strides ", given.strides[i], ": the cures of this graph (",
                                   layout.cured, ") depend on its own");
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

    CUDNN_FRONTEND_OUTLINED static error_t check_strides(Layout const& layout, Tensor const& tensor, Dims const& dims,
                                                         Dims const& strides) {
        TensorData const& t = data(tensor);
        char const* fault = nullptr;
        if (contains(layout.aligned, t.uid) && t.has_aligned_rows() && !t.has_aligned_rows(dims, strides))
            fault = "they must stay multiples of 16 bytes";
        for (size_t i = 0; i < strides.size(); ++i) {
            if (strides[i] == 0 && dims[i] > 1 && t.stride[i] != 0) fault = "kernels follow no new stride of 0";
        }
        bool is_negative = false;
        for (int64_t stride : strides) is_negative = is_negative || stride < 0;
        if (is_negative) {
            fault = "they cannot be negative";
        } else if (!t.ragged_offset && contains(layout.written, t.uid) && overlaps(dims, strides)) {
            fault = "its elements would overlap";
        }
        CUDNN_FRONTEND_REQUIRE(!fault, INVALID_VALUE, "tensor ", tensor, " cannot be overridden with dims ", dims,
                               " and strides ", strides, ": ", fault);
        return {};
    }

    Overrides const* given_ = nullptr;
    Dims entries_;  // For each argument, its position among those, or -1.
    Dims uids_;
    std::vector<Dims> shapes_, strides_;
    Overrides const view_{uids_, shapes_, strides_};
};

}  // namespace cudnn_frontend::detail
