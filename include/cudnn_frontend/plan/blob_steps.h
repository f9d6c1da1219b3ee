// A launch's steps and kernels, as a blob holds them.
#pragma once

#include "../run/launch.h"
#include "../store/blob_format.h"

namespace cudnn_frontend::detail {

/// Three numbers for each.
inline Dims numbers_of(std::vector<Slot> const& slots) {
    Dims numbers;
    for (auto const& slot : slots) numbers.insert(numbers.end(), {slot.source, slot.argument, slot.value});
    return numbers;
}

/// Stored blobs have the source 1 for an argument too.
inline std::vector<Slot> slots_of(Dims const& numbers) {
    std::vector<Slot> slots;
    for (size_t i = 0; i + 2 < numbers.size(); i += 3)
        slots.push_back({numbers[i] == 1 ? Slot::ARGUMENT : numbers[i], numbers[i + 1], numbers[i + 2]});
    return slots;
}

/// A blob has its kernels' machine code, so it needs no compiler, and later releases may change their own kernels.
struct SavedSteps {
    /// For each step: its kernel's position or -1 for the plan, its blocks, and then its slots, words and follows,
    /// each after their count.
    Dims numbers;
    std::string kernels;  ///< For each kernel, its name and its cubin, each after its length.

    void capture(Launch const& launch) {
        Dims seen;
        for (size_t i = 0; i < launch.modules().size(); ++i) {
            Step const& step = launch.layout().steps[i];
            Module const* module = launch.modules()[i];
            auto const position =
                std::find(seen.begin(), seen.end(), reinterpret_cast<intptr_t>(module)) - seen.begin();
            if (module && position == static_cast<int64_t>(seen.size())) {
                seen.push_back(reinterpret_cast<intptr_t>(module));
                put_text(kernels, step.kernel);
                put_text(kernels, module->cubin());
            }
            numbers.insert(numbers.end(), {module ? position : -1, step.blocks});
            for (Dims const& list : {numbers_of(step.slots), step.words, step.follows}) {
                numbers.push_back(static_cast<int64_t>(list.size()));
                numbers.insert(numbers.end(), list.begin(), list.end());
            }
        }
    }

    /// Gives the steps, and each one's cubin. False if the data is unsound.
    bool read(std::vector<Step>& steps, std::vector<std::string>& cubins) const {
        std::vector<std::string> texts;
        for (size_t at = 0; at < kernels.size(); at += 8 + texts.back().size()) {
            if (kernels.size() - at < 8 || number_at(kernels, at) - 1 >= kernels.size() - at - 8) return false;
            texts.push_back(kernels.substr(at + 8, number_at(kernels, at)));
        }
        for (auto at = numbers.begin(); at != numbers.end();) {
            if (numbers.end() - at < 2 || at[0] < -1 || at[0] >= static_cast<int64_t>(texts.size() / 2)) return false;
            auto const name = static_cast<size_t>(2 * at[0]);
            Step step{at[0] < 0 ? "" : texts[name], {}, {}, {}, at[1]};
            cubins.push_back(at[0] < 0 ? "" : texts[name + 1]);
            at += 2;
            Dims slots;
            for (Dims* list : {&slots, &step.words, &step.follows}) {
                if (at == numbers.end() || *at < 0 || *at >= numbers.end() - at) return false;
                list->assign(at + 1, at + 1 + *at);
                at += 1 + *at;
            }
            step.slots = slots_of(slots);
            steps.push_back(step);
        }
        return true;
    }
};

inline bool is_by_value(Layout const& layout, int64_t position) {
    return static_cast<size_t>(position) < layout.arguments.size() &&
           layout.arguments[static_cast<size_t>(position)].by_value;
}

/// Whether a layout that was read keeps the host's own accesses within its lists.
inline bool is_sound(Layout const& layout) {
    auto const count = static_cast<int64_t>(layout.arguments.size());
    auto const rank_of = [&](int64_t position) {
        return position >= 0 && position < count
                   ? static_cast<int64_t>(data(layout.arguments[static_cast<size_t>(position)].built).rank())
                   : 0;
    };
    auto const are_sound = [&](std::vector<Slot> const& slots) {
        bool sound = true;
        for (auto const& slot : slots) {
            if (slot.source == Slot::HOST)
                sound = sound && is_by_value(layout, slot.argument) &&
                        static_cast<uint64_t>(slot.value) <=
                            std::min<uint64_t>(8, layout.arguments[static_cast<size_t>(slot.argument)].dense_bytes);
            int64_t const most = slot.is_argument() ? count : slot.source == Slot::PAGING ? 3 : INT64_MAX;
            sound = sound && slot.source >= 0 && slot.source <= Slot::HOST && slot.argument >= 0 &&
                    slot.argument < most &&
                    (slot.source == Slot::SCALAR || slot.source == Slot::NUMBER || slot.value >= 0) &&
                    (slot.source != Slot::WORKSPACE || slot.value <= layout.scratch_bytes);
        }
        return sound;
    };
    Paging const& paging = layout.paging;
    bool sound = layout.scratch_bytes >= 0 && layout.scratch_bytes < TOO_LARGE / 2 && are_sound(layout.slots) &&
                 layout.uids.size() == layout.slots.size() && !layout.steps.empty() && paging.page_bytes >= 0 &&
                 paging.far_bytes >= 0 && paging.offset >= 0 && paging.offset <= layout.scratch_bytes &&
                 (paging.page_bytes == 0 || layout.find(paging.uid) >= 0);
    for (Dims const* scales : {&layout.positive, &layout.nonzero}) {
        for (int64_t uid : *scales) sound = sound && is_by_value(layout, layout.find(uid));
    }
    for (Dims const* list : {&layout.reads, &layout.writes}) {
        sound = sound && list->size() % 4 == 0;
        for (size_t i = 0; sound && i < list->size(); i += 4) sound = rank_of((*list)[i]) > 0 && (*list)[i + 3] > 0;
    }
    for (size_t at = 0; sound && at < layout.followers.size();) {
        int64_t const rank = at + 1 < layout.followers.size() ? rank_of(layout.followers[at + 1]) : 0;
        at += static_cast<size_t>(2 + 2 * rank);
        sound = rank > 0 && at <= layout.followers.size();
    }
    auto const can_follow = [&](Step const& step) {
        bool can = step.follows.size() % 3 == 0;
        for (size_t i = 0; can && i < step.follows.size(); i += 3) {
            auto const part = static_cast<uint64_t>(step.follows[i + 2]);
            can = static_cast<uint64_t>(step.follows[i]) < step.words.size() && part < 2 * MAX_RANK &&
                  static_cast<int64_t>(part % MAX_RANK) < rank_of(step.follows[i + 1]);
        }
        return can;
    };
    for (Step const& step : layout.steps) {
        sound =
            sound && are_sound(step.slots) && can_follow(step) &&
            (step.is_plan() ? step.words.size() <= layout.slots.size()
                            : step.first_word() + std::max(step.words.size(), Parameters::WORDS) <= Parameters::MOST);
    }
    Dims const& words = layout.detour.words;
    sound = sound && can_follow(layout.detour) && words.size() <= 2 * Role::WORDS &&
            layout.roles.size() == (words.empty() ? 0 : layout.slots.size());
    for (size_t i = 0; i < words.size(); ++i)
        sound = sound && words[i] >= (i % Role::WORDS / 4 == 1) && words[i] < int64_t{1} << 48;
    return sound;
}

}  // namespace cudnn_frontend::detail
