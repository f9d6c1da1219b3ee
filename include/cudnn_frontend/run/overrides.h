// Shape overrides at a launch.
#pragma once

#include "launch.h"

namespace cudnn_frontend::detail {

/// The user's shape overrides, as cuDNN must see them: under each uid that stands for the tensor. It takes those
/// of attention's K as they are, although composite attention describes K transposed.
class TranslatedOverrides {
public:
    CUDNN_FRONTEND_OUTLINED error_t translate(Launch const& launch, bool enabled, Overrides const& given) {
        CUDNN_FRONTEND_REQUIRE(
            launch.plan(), GRAPH_NOT_SUPPORTED,
            "a zero-element graph has no plan, so it takes no shape overrides; build it with dims above 0");
        CUDNN_FRONTEND_REQUIRE(given.uids.size() == given.shapes.size() && given.uids.size() == given.strides.size(),
                               INVALID_VALUE, "there are ", given.uids.size(), " override uids, ", given.shapes.size(),
                               " shapes and ", given.strides.size(), " strides; each uid needs one of each");
        CHECK_CUDNN_FRONTEND_ERROR(versions().require(91800, {"overriding shapes"}));
        CUDNN_FRONTEND_REQUIRE(
            enabled, INVALID_VALUE,
            "shapes can be overridden only after set_override_shape_enabled(true), before the build, which needs cuDNN "
            "9.21; with dynamic shapes, older ones do it for matmul and pointwise alone");
        Layout const& layout = launch.layout();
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
            CUDNN_FRONTEND_REQUIRE(!contains(layout.queries, given.uids[i]) || rank < 3 ||
                                       (given.shapes[i][2] == 1) == (data(tensor).dim[2] == 1),
                                   GRAPH_NOT_SUPPORTED, "tensor ", tensor, " cannot be overridden with dims ",
                                   given.shapes[i],
                                   ": a plan of attention is for one query or for several; build one for each");
            Dims batched = data(tensor).dim;
            batched[0] = given.shapes[i][0];
            CUDNN_FRONTEND_REQUIRE(
                !contains(layout.batch_only, given.uids[i]) ||
                    (given.shapes[i] == batched && same_layout(batched, given.strides[i], data(tensor).stride)),
                GRAPH_NOT_SUPPORTED, "tensor ", tensor, " cannot be overridden with dims ", given.shapes[i],
                " and strides ", given.strides[i],
                ": on SM90, attention follows only a new batch size unless its tensors are ragged");
            for (size_t at = 0; at < layout.slots.size(); ++at) {
                Slot const& slot = layout.slots[at];
                if (slot.source > Slot::TRANSPOSED_ARGUMENT || slot.argument != argument) continue;
                uids_.push_back(layout.uids[at]);
                shapes_.push_back(given.shapes[i]);
                strides_.push_back(given.strides[i]);
            }
        }
        return {};
    }

    Overrides view() const { return {uids_, shapes_, strides_}; }

private:
    CUDNN_FRONTEND_OUTLINED static error_t check_strides(Layout const& layout, Tensor const& tensor, Dims const& dims,
                                                         Dims const& strides) {
        TensorData const& t = data(tensor);
        char const* fault = nullptr;
        if (contains(layout.aligned, t.uid) && t.has_aligned_rows() && !t.has_aligned_rows(dims, strides))
            fault = "they must stay multiples of 16 bytes";
        for (int64_t stride : strides) fault = stride < 0 ? "they cannot be negative" : fault;
        if (!fault && !t.ragged_offset && contains(layout.written, t.uid) && overlaps(dims, strides))
            fault = "its elements would overlap";
        CUDNN_FRONTEND_REQUIRE(!fault, INVALID_VALUE, "tensor ", tensor, " cannot be overridden with dims ", dims,
                               " and strides ", strides, ": ", fault);
        return {};
    }
    Dims uids_;
    std::vector<Dims> shapes_, strides_;
};

}  // namespace cudnn_frontend::detail
