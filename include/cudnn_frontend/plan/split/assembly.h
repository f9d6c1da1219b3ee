// Makes the launch of a split plan: its steps in order, their memory, and their kernels.
#pragma once

#include "../../kernel/glue.h"
#include "../../run/memory.h"
#include "partition.h"

namespace cudnn_frontend::detail {

class Assembly {
public:
    using Id = Recipe::Id;

    CUDNN_FRONTEND_COLD Assembly(SplitSource const& source, Partition& partition)
        : source_(source), partition_(partition), r_(partition.recipe), schedule_(r_, outputs(source, r_)) {}

    CUDNN_FRONTEND_COLD error_t run(Candidate& candidate) {
        std::shared_ptr<Split> const split(new Split);
        std::shared_ptr<const Layout> const layout(layout_ = new Layout);
        IndexMap numbers;
        for (size_t i = 0; i < partition_.parts.size(); ++i) numbers.set(partition_.parts[i].term, i);
        for (size_t i = 0; i < schedule_.groups.size(); ++i) {
            size_t const found = numbers.find(schedule_.groups[i].terms.back());
            split->parts.push_back(found == IndexMap::ABSENT ? describe_kernel(i) : partition_.parts[found]);
            split->parts.back().number = static_cast<int64_t>(found);
        }
        sign(split->parts);
        lay_out(split->parts);
        CUDNN_FRONTEND_REQUIRE(layout->scratch_bytes < TOO_LARGE / 2, INVALID_VALUE,
                               "the workspace size overflows 64 bits");

        Touches touches(*layout_);
        Launches launches;
        for (size_t i = 0; i < split->parts.size(); ++i) {
            Part& part = split->parts[i];
            layout_->steps.push_back(part.plan.launch ? plan_step(part, i, touches) : kernel_step(part, i, touches));
            CUDNN_FRONTEND_REQUIRE(layout->steps.back().blocks <= INT32_MAX, GRAPH_NOT_SUPPORTED,
                                   partition_.flow.at(part.nodes[0]).label(), " has too many elements for one kernel");
            launches.push_back(part.plan.launch);
            for (int64_t& node : part.nodes) node = partition_.flow.origins[static_cast<size_t>(node)];
            make_set(part.nodes);
            append(split->digest, {part.nodes, part.plan.name(), part.arguments.size(), layout->steps.back().words});
        }
        Modules modules;
        Settings const& settings = source_.settings;
        CHECK_CUDNN_FRONTEND_ERROR(
            find_kernels(*layout, settings.device ? settings.device->_sm_version() : current_sm_version(), modules));
        gather_notes(split->parts, candidate);
        candidate.launch.reset(new Launch(layout, modules, launches));
        candidate.workspace = candidate.launch->workspace_bytes();
        candidate.split = split;
        return {};
    }

private:
    CUDNN_FRONTEND_COLD static void make_set(Dims& list) {
        std::sort(list.begin(), list.end());
        list.erase(std::unique(list.begin(), list.end()), list.end());
    }

    /// The plan has each note and cure of a part, but fills a CUDA graph only if every part does.
    CUDNN_FRONTEND_COLD void gather_notes(std::vector<Part> const& parts, Candidate& candidate) const {
        constexpr auto FILLS = static_cast<int64_t>(BehaviorNote_t::SUPPORTS_CUDA_GRAPH_NATIVE_API);
        Dims &numerical = candidate.numerical_notes = {},
             &behavior = candidate.behavior_notes = {static_cast<int64_t>(BehaviorNote_t::SPLIT)};
        bool fills = true;
        for (Part const& part : parts) {
            if (!part.plan.launch) {
                behavior.push_back(static_cast<int64_t>(BehaviorNote_t::RUNTIME_COMPILATION));
                continue;
            }
            for (int64_t note : part.plan.numerical_notes) numerical.push_back(note);
            for (int64_t note : part.plan.behavior_notes) behavior.push_back(note == FILLS ? behavior[0] : note);
            fills = fills && contains(part.plan.behavior_notes, FILLS);
            std::istringstream cures(part.plan.launch->layout().cured);
            for (std::string id; cures >> id;) note_cure(layout_->cured, id.c_str());
        }
        if (fills) behavior.push_back(FILLS);
        make_set(numerical);
        make_set(behavior);
    }

    CUDNN_FRONTEND_COLD static Dims outputs(SplitSource const& source, Recipe& recipe) {
        IndexMap results;
        note_results(source.nodes, results, 0);
        Dims roots;
        for (auto const& tensor : source.copies) {
            if (results.has(tensor)) roots.push_back(recipe[recipe.of(tensor)].root);
        }
        return roots;
    }

    Tensor const& owner(Id id) const { return r_[r_[id].root].tensor; }
    int64_t position(Id id) const {
        return owner(id) && !data(owner(id)).is_held() ? layout_->find(owner(id)->get_uid()) : -1;
    }

    /// A kernel's arguments are its loads, and then its stores.
    CUDNN_FRONTEND_COLD Part describe_kernel(size_t index) const {
        Group const& group = schedule_.groups[index];
        Part part;
        make_set(part.arguments = group.loads);
        for (Id id : group.terms) {
            if (contains(group.loads, id)) continue;
            if (schedule_.stores(index, id)) part.arguments.push_back(id);
            part.nodes.push_back(r_[id].node);
        }
        part.why = group.shares > 1 ? "its reductions have too few results to fill a GPU, so a later kernel ends them"
                   : group.rows.empty() ? "it has all that is ready and has these dims"
                                        : "it has the reductions along these axes, and what has their dims";
        return part;
    }

    /// Large tensors are held to the alignment that they declare, so that kernels can read them in wide words.
    CUDNN_FRONTEND_COLD void sign(std::vector<Part> const& parts) {
        for (Part const& part : parts) {
            for (size_t i = 0; i < part.arguments.size(); ++i) {
                Tensor const& tensor = owner(part.arguments[i]);
                if (!tensor || data(tensor).by_value) continue;
                if (part.plan.launch ? part.plan.launch->layout().arguments[i].alignment >= 16
                                     : data(tensor).alignment % 16 == 0 && tensor->get_volume() >= 4096)
                    layout_->aligned.push_back(tensor->get_uid());
            }
        }
        make_set(layout_->aligned);
        source_.sign(*layout_);
    }

    /// Each root in the workspace lives from the first step that touches it to the last.
    CUDNN_FRONTEND_COLD void lay_out(std::vector<Part> const& parts) {
        Dims last(static_cast<size_t>(r_.size()), -1);
        offsets_ = last;
        for (size_t i = 0; i < parts.size(); ++i) {
            for (Id id : parts[i].arguments) last[static_cast<size_t>(r_[id].root)] = static_cast<int64_t>(i);
        }
        Arena arena;
        for (size_t i = 0; i < parts.size(); ++i) {
            for (bool const ends : {false, true}) {
                for (Id id : parts[i].arguments) {
                    auto const at = static_cast<size_t>(r_[id].root);
                    Term const& root = r_[r_[id].root];
                    if (root.tensor || root.kind == Term::INDEX) continue;
                    int64_t const elements = saturating_product(span(root.dim, root.stride), root.count);
                    if (offsets_[at] < 0)
                        offsets_[at] = arena.take(divide_up(saturating_product(elements, root.bits()), 8));
                    if (ends && last[at] == static_cast<int64_t>(i)) arena.give_back(offsets_[at]), last[at] = -1;
                }
            }
        }
        layout_->scratch_bytes = arena.size;
    }

    Slot slot(Id id, int64_t bytes) const {
        if (owner(id)) return {Slot::ARGUMENT, position(id), bytes};
        return {Slot::WORKSPACE, 0, offsets_[static_cast<size_t>(r_[id].root)] + bytes};
    }

    /// A part looks for its own overlaps, so what it reads whole counts as read before it writes.
    CUDNN_FRONTEND_COLD Step plan_step(Part const& part, size_t index, Touches& touches) const {
        Step step;
        Layout const& own = part.plan.launch->layout();
        for (size_t i = 0; i < part.arguments.size(); ++i) {
            Id const id = part.arguments[i];
            bool const written = contains(own.written, own.arguments[i].uid);
            step.slots.push_back(slot(id, r_[id].offset * r_[id].bits() / 8));
            touches.note(position(id), written, static_cast<int64_t>(2 * index + (written || r_[id].offset)), 0);
        }
        return step;
    }

    CUDNN_FRONTEND_COLD Step kernel_step(Part const& part, size_t index, Touches& touches) const {
        Group const& group = schedule_.groups[index];
        Glue glue;
        Step step;
        for (Id id : part.arguments) {
            Term const& term = r_[id];
            int64_t const at = position(id);
            bool const written = glue.accesses.size() >= group.loads.size();
            glue.accesses.push_back({id, written, at < 0 ? 16 : layout_->arguments[static_cast<size_t>(at)].alignment});
            touches.note(at, written, static_cast<int64_t>(2 * index),
                         Touches::pattern(strides_in(term, WIDEST_RANK), term.offset, term.bits()));
            step.slots.push_back(term.kind == Term::INDEX ? Slot{Slot::NOTHING, 0, 0}
                                 : !r_.is_scalar(id)      ? slot(id, 0)
                                 : at < 0                 ? Slot{Slot::NUMBER, 0, data(term.tensor).value.bytes()}
                                                          : Slot{Slot::HOST, at, divide_up(term.bits(), 8)});
        }
        glue.write(r_, group);
        step.kernel = glue.text;
        step.words = glue.words;
        step.blocks = glue.blocks;
        return step;
    }

    SplitSource const& source_;
    Partition const& partition_;
    Recipe& r_;
    Schedule const schedule_;
    Layout* layout_ = nullptr;
    Dims offsets_;  // Of each root in the workspace.
};

/// Builds the split plan that `candidate.choice` describes.
CUDNN_FRONTEND_COLD inline error_t build_split(SplitSource const& source, Filters const& filters, Dims const& modes,
                                               Candidate& candidate) {
    PartOptions options{source, filters, modes};
    options.filters.behavior.required.clear();
    for (int64_t note : filters.behavior.required) {
        if (note != static_cast<int64_t>(BehaviorNote_t::SPLIT)) options.filters.behavior.required.push_back(note);
    }
    if (!contains(modes, static_cast<int64_t>(HeurMode_t::FALLBACK)))
        options.modes.push_back(static_cast<int64_t>(HeurMode_t::FALLBACK));
    std::vector<Postponed> postponed;
    options.postponed = ParallelBuild::is_default() ? &postponed : nullptr;
    for (;; options.postponed = nullptr, postponed.clear()) {
        Partition partition(options, candidate.choice);
        CHECK_CUDNN_FRONTEND_ERROR(partition.run());
        CHECK_CUDNN_FRONTEND_ERROR(Partition::compile(postponed));
        if (!partition.adopt(postponed)) continue;
        CHECK_CUDNN_FRONTEND_ERROR(Assembly(source, partition).run(candidate));
        break;
    }
    log_line({"built plan ", candidate.name(), " of ", candidate.split->parts.size(), " parts with a workspace of ",
              candidate.workspace, " bytes"});
    return {};
}

}  // namespace cudnn_frontend::detail
