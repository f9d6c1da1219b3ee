// The steps of a launch, and where each of their pointers comes from.
#pragma once

#include "../kernel/together.h"
#include "signature.h"
#include "step.h"

namespace cudnn_frontend::detail {

/// The same for all plans of a graph. The library's part of the workspace comes first, then cuDNN's.
struct Layout : Signature {
    Dims uids;                ///< Of the plan's variant pack,
    std::vector<Slot> slots;  ///< and its pointers.
    std::vector<Step> steps;
    int64_t scratch_bytes = 0;
    Paging paging;
    std::string cured;  ///< The ids of the rows whose cures it holds.
    /// For each slot in the workspace whose dims follow an argument's: its uid, the argument's position, and its
    /// own dims and strides, at the argument's rank.
    Dims followers;
    Step detour;  ///< Only its words and follows, which Role describes.
    Dims roles;   ///< For each slot, if there is a detour.

    Layout() = default;
    CUDNN_FRONTEND_OUTLINED Layout(Layout const&) = default;
    CUDNN_FRONTEND_OUTLINED Layout& operator=(Layout const&) = default;
    CUDNN_FRONTEND_OUTLINED ~Layout() = default;

    CUDNN_FRONTEND_OUTLINED Slot slot_of(Tensor const& tensor, Expansion const& expansion) const {
        if (!tensor) return {Slot::NOTHING, 0, 0};
        if (data(tensor).value) return {Slot::SCALAR, 0, data(tensor).value.bytes()};
        Placement const place = expansion.placement_of(tensor);
        if (place.paging >= 0) return {Slot::PAGING, place.paging, place.offset};
        if (!place.source) return {Slot::WORKSPACE, 0, place.offset};
        return {Slot::ARGUMENT, find(place.source->get_uid()), place.offset};
    }

    CUDNN_FRONTEND_COLD Step step_of(Errand const& errand, Expansion const& expansion) const {
        Step step{errand.kernel, {}, errand.words, {}, errand.blocks};
        for (auto const& operand : errand.operands) {
            Slot slot = slot_of(operand, expansion);
            if (TensorData const* t = operand ? &data(operand) : nullptr; t && t->by_value) {
                slot = t->is_held() ? Slot{Slot::NUMBER, 0, t->held().bytes()}
                                    : Slot{Slot::HOST, slot.argument, t->bytes_of(1)};
            }
            step.slots.push_back(slot);
        }
        for (size_t i = 0; i < errand.taken.size(); i += 3) {
            Tensor const& operand = errand.operands[static_cast<size_t>(errand.taken[i + 1])];
            Tensor const origin = expansion.origin(operand);
            auto const part = static_cast<size_t>(errand.taken[i + 2]);
            if (!origin || data(origin).rank() != data(operand).rank()) continue;
            // A stand-in keeps its strides, and any dim that it does not share.
            if (part < MAX_RANK ? data(origin).dim[part] != data(operand).dim[part]
                                : !expansion.placement_of(operand).source)
                continue;
            for (int64_t number : {errand.taken[i], find(origin->get_uid()), errand.taken[i + 2]})
                step.follows.push_back(number);
        }
        return step;
    }
};

/// `lowered` are the tensors that cuDNN was told of.
CUDNN_FRONTEND_OUTLINED inline error_t make_layout(Tensors const& lowered, Expansion const& expansion, Layout& layout) {
    CUDNN_FRONTEND_REQUIRE(expansion.scratch_bytes < TOO_LARGE / 2, INVALID_VALUE,
                           "the workspace size overflows 64 bits");
    TensorIndex used;
    used.add(lowered);
    for (auto const* errands : {&expansion.before, &expansion.after}) {
        for (auto const& errand : *errands) used.add(errand.operands);
    }
    IndexMap supplied;
    Tensors arguments;
    for (auto const& tensor : used.all()) {
        Tensor const source = expansion.placement_of(tensor).source;
        if (!is_real(source) || data(source).is_held() || supplied.has(source)) continue;
        supplied.set(source, 0);
        arguments.push_back(source);
    }
    layout.aligned = expansion.aligned;
    layout.positive = expansion.positive;
    layout.nonzero = expansion.nonzero;
    layout.limits = expansion.limits;
    layout.set_arguments(arguments);
    layout.scratch_bytes = expansion.scratch_bytes;
    layout.paging = expansion.paging;
    layout.cured = expansion.cured;
    layout.detour = layout.step_of(expansion.detour, expansion);

    IndexMap listed;
    Dims moves;
    for (auto const& tensor : lowered) {
        TensorData const& t = data(tensor);
        if (!expansion.has_memory(tensor) || t.constant || listed.has(t.uid)) continue;
        listed.set(t.uid, 0);
        layout.uids.push_back(t.uid);
        layout.slots.push_back(layout.slot_of(tensor, expansion));
        Placement const place = expansion.placement_of(tensor);
        if (!expansion.detour.words.empty()) layout.roles.push_back(place.role);
        moves.push_back(place.batch_bytes);
        moves.push_back(place.group_bytes);
        if (!place.leader) continue;
        TensorData const& stand_in = data(place.stand_in);
        for (int64_t number : {t.uid, layout.find(place.leader->get_uid())}) layout.followers.push_back(number);
        for (Dims const* list : {&stand_in.dim, &stand_in.stride})
            layout.followers.insert(layout.followers.end(), list->begin(), list->end());
    }

    auto const add = [&](std::vector<Errand> const& errands) {
        for (auto const& errand : errands::merged(errands, expansion))
            layout.steps.push_back(layout.step_of(errand, expansion));
    };
    std::vector<Errand> const& before = expansion.before;
    for (size_t run = 0; run == 0 || run < expansion.starts.size(); run += 2) {
        add({before.begin() + static_cast<int64_t>(run ? expansion.once : 0), before.end()});
        layout.steps.emplace_back();
        for (size_t i = 0; run > 0 && i < moves.size(); i += 2)
            layout.steps.back().words.push_back(moves[i] * expansion.starts[run] +
                                                moves[i + 1] * expansion.starts[run + 1]);
    }
    add({expansion.after.rbegin(), expansion.after.rend()});
    return {};
}

}  // namespace cudnn_frontend::detail
