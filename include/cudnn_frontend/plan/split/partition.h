// Cuts a graph into the fewest parts that run. Contractions and attention go to cuDNN, each contraction with as much
// of what surrounds it as cuDNN fuses. All else becomes arithmetic for our own kernels.
#pragma once

#include "fusion.h"

namespace cudnn_frontend::detail {

class Partition {
public:
    CUDNN_FRONTEND_COLD Partition(PartOptions const& options, EngineChoice const& picks)
        : flow(options.source.nodes, options.source.settings, Picks::of(picks, Picks::ALL) == Picks::REPACKED),
          options_(options),
          picks_(picks) {}

    Flow flow;
    Recipe recipe;
    std::vector<Part> parts;

    /// A contraction waits for the last operation of its epilogue, whose other operands may be computed after it.
    CUDNN_FRONTEND_COLD error_t run() {
        std::vector<Dims> waiting(flow.nodes.size());
        for (int64_t i = 0; i < static_cast<int64_t>(flow.nodes.size()); ++i) {
            if (find_empty({flow.nodes[static_cast<size_t>(i)]})) {
                recipe.node = i;
                recipe.finish(Flow::result(flow.at(i)), recipe.number(flow.at(i).of_nothing().value_or(0)));
                CHECK_CUDNN_FRONTEND_ERROR(refusal(i, recipe.error));
            } else if (flow.at(i).is_contraction()) {
                Dims group = flow.claim_epilogue(i);
                group.insert(group.begin(), i);
                waiting[static_cast<size_t>(group.back())] = group;
            } else if (!flow.is_claimed(i)) {
                CHECK_CUDNN_FRONTEND_ERROR(add_alone(i));
            }
            Dims const& due = waiting[static_cast<size_t>(i)];
            if (!due.empty()) CHECK_CUDNN_FRONTEND_ERROR(add_contraction(due[0], Dims(due.begin() + 1, due.end())));
        }
        return {};
    }

    CUDNN_FRONTEND_COLD static error_t compile(std::vector<Postponed>& postponed) {
        auto const job = [](void* list, size_t i) {
            Postponed& each = static_cast<Postponed*>(list)[i];
            (void)each.graph.compile(each.plan);
        };
        return Jobs(postponed.size(), job, postponed.data()).run();
    }

    /// False if one of them did not compile, which only another partition can mend.
    CUDNN_FRONTEND_COLD bool adopt(std::vector<Postponed> const& postponed) {
        auto part = parts.begin();
        for (Postponed const& each : postponed) {
            if (!each.plan.launch) return false;
            while (part->term != each.term) ++part;
            part->plan = each.plan;
        }
        return true;
    }

private:
    int64_t pick() const { return Picks::of(picks_, static_cast<int64_t>(parts.size())); }
    bool has_style(int64_t style) const { return pick() % Picks::STYLES & style; }

    CUDNN_FRONTEND_COLD error_t refusal(int64_t position, error_t const& cause) const {
        return cause.is_good() ? cause : flow.at(position).blame({error_code_t::GRAPH_NOT_SUPPORTED, cause.err_msg});
    }

    bool compose(int64_t position) {
        recipe.node = position;
        recipe.work_in(flow.at(position).compute());
        return flow.at(position).compose(recipe);
    }

    /// Pooling is cuDNN's if it has an engine, since its padding would cost us a copy.
    CUDNN_FRONTEND_COLD error_t add_alone(int64_t position) {
        if (!flow.at(position).is("resample") && compose(position)) return refusal(position, recipe.error);
        error_t result = add_whole(position, false);
        if (result.is_bad() && compose(position)) return refusal(position, recipe.error);
        if (result.is_bad() && flow.at(position).is("resample")) result = add_whole(position, true);
        if (result.is_bad() && flow.at(position).is("sdpa") && add_whole(position, false, true).is_good()) result = {};
        return refusal(position, result.is_good() ? recipe.error : result);
    }

    /// One operation as it is, with its tensors in memory. With `repacks`, they are channels-last copies. With
    /// `narrows`, a virtual O has the type of Q, which is the only one that some of attention's engines write.
    CUDNN_FRONTEND_COLD error_t add_whole(int64_t position, bool repacks, bool narrows = false) {
        recipe.node = position;
        PartDraft draft(recipe);
        draft.part.nodes = {position};
        Nodes const& graph = draft.part.graph = copy_of({flow.nodes[static_cast<size_t>(position)]});
        TensorIndex const index(graph);
        Tensors const fresh = detach(graph, index);
        Dims rooms(fresh.size(), -1);
        for (size_t i = 0; i < fresh.size(); ++i) {
            Tensor const& tensor = index.all()[i];
            TensorData const& t = data(tensor);
            bool const written = flow.writer(tensor) == position;
            if (t.is_held() || (written && !flow.leaves(tensor, {}) && !graph[0]->always_stores(fresh[i]))) continue;
            CUDNN_FRONTEND_REQUIRE(!t.is_virtual || !t.ragged_offset, GRAPH_NOT_SUPPORTED, tensor,
                                   " is ragged, so it must be an output to pass between parts");
            DataType_t const type = narrows && graph[0]->always_stores(fresh[i]) ? data(fresh[0]).type : t.type;
            if (written && (t.is_virtual || repacks))
                rooms[i] = recipe.room(t.dim, repacks ? channels_last(t.dim) : flow.kept_strides(tensor), type);
            Recipe::Id id = rooms[i] < 0 ? recipe.of(tensor) : rooms[i];
            if (repacks && !written) id = recipe.copy(id, t.dim, channels_last(t.dim), t.type);
            if (recipe[id].tensor != tensor && !written) {
                id = recipe.alignment(id) < 16 ? recipe.copy(id, t.dim, row_major(t.dim), t.type) : id;
                id = recipe.view(id, t.dim, recipe[id].stride);
            }
            draft.show(fresh[i], id, written);
        }
        CHECK_CUDNN_FRONTEND_ERROR(check_support(graph, options_.source.settings));
        CHECK_CUDNN_FRONTEND_ERROR(draft.build(options_, true, pick() - pick() % Picks::STYLES));
        for (size_t i = 0; i < rooms.size(); ++i) {
            if (rooms[i] >= 0) recipe.finish(index.all()[i], rooms[i]);
        }
        draft.part.why = "cuDNN runs this operation only on its own";
        parts.push_back(draft.part);
        return {};
    }

    /// Tries the longest fusion first, and then plainer and plainer forms of the contraction alone.
    CUDNN_FRONTEND_COLD error_t add_contraction(int64_t core, Dims const& epilogue) {
        PortList const ports(flow.at(core));
        Tensor const &left = *ports.uses[0].tensor, &right = *ports.uses[1].tensor;
        bool const fuses = !has_style(Picks::UNFUSED);
        Dims const none[2];
        Dims const before[2] = {left != right ? flow.prologue(left, core, recipe) : Dims(),
                                left != right ? flow.prologue(right, core, recipe) : Dims()};
        error_t last;
        std::string why = fuses ? "nothing more around it can be fused" : "it was asked for on its own";
        for (int level = has_style(Picks::REPACKED) ? Fitting::PADDED : 0; level < Fitting::LEVELS; ++level) {
            bool const may_fuse = fuses && level <= Fitting::PADDED;
            for (size_t count = may_fuse ? epilogue.size() + 1 : 1; count-- > 0;) {
                if (count < epilogue.size() && !is_worth_cutting(core, epilogue, count, level)) continue;
                for (bool const with_prologue : {true, false}) {
                    if (with_prologue && (!may_fuse || before[0].size() + before[1].size() == 0)) continue;
                    recipe.node = core;
                    recipe.work_in(DataType_t::FLOAT);
                    Fusion fusion(recipe, flow, Dims(epilogue.begin(), epilogue.begin() + static_cast<int64_t>(count)));
                    last = fusion.run(core, with_prologue ? before : none, level, options_, pick());
                    CHECK_CUDNN_FRONTEND_ERROR(refusal(core, recipe.error));
                    if (last.is_good()) {
                        fusion.part().why = why;
                        parts.push_back(fusion.part());
                        return add_rest(epilogue, count);
                    }
                    why = concat({with_prologue ? "with its prologue"
                                  : count       ? "with " + flow.at(epilogue[count - 1]).label()
                                                : "as it was given",
                                  ", ", last.err_msg});
                }
            }
        }
        CHECK_CUDNN_FRONTEND_ERROR(refusal(core, compose(core) ? recipe.error : last));
        return add_rest(epilogue, 0);
    }

    /// Whether to leave all but `count` operations of the epilogue to a kernel of ours, at this level. Our kernel does
    /// a few more for nothing, so the cut must not widen what passes through memory. cuDNN transposes an NCHW image
    /// itself, both ways, and so it is better given channels-last, in which it fuses.
    CUDNN_FRONTEND_COLD bool is_worth_cutting(int64_t core, Dims const& epilogue, size_t count, int level) const {
        if (count == 0) return level > Fitting::AS_GIVEN || flow.at(core).is("matmul") || has_style(Picks::UNFUSED);
        Tensor const last = Flow::result(flow.at(epilogue[count - 1]));
        return is_real(last) || data(last).bits() <= data(Flow::result(flow.at(core))).bits();
    }

    error_t add_rest(Dims const& epilogue, size_t fused) {
        while (fused < epilogue.size()) CHECK_CUDNN_FRONTEND_ERROR(add_alone(epilogue[fused++]));
        return {};
    }

    PartOptions const& options_;
    EngineChoice const& picks_;
};

}  // namespace cudnn_frontend::detail
