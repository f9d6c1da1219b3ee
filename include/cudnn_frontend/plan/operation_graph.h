// A lowered graph, and what cuDNN can be asked about it: heuristics, engines, knobs and plans.
#pragma once

#include "../faults/cures.h"
#include "../model/lowering.h"
#include "candidate.h"
#include "knob.h"
#include "refusals.h"

namespace cudnn_frontend::detail {

/// Changes each number by which the layout names a tensor to cuDNN.
template <class Change>
void change_plan_uids(Layout& layout, Change change) {
    for (int64_t& uid : layout.uids) uid = change(uid);
    Dims& list = layout.followers;
    for (size_t at = 0; at < list.size();) {
        list[at] = change(list[at]);
        at += 2 + 2 * data(layout.arguments[static_cast<size_t>(list[at + 1])].built).rank();
    }
}

/// All that led to a graph having no candidates.
struct Evidence {
    std::string reasons;
    std::vector<Candidate> barred;  ///< One for each fault that the error may quote.
};

class OperationGraph {
public:
    explicit operator bool() const { return static_cast<bool>(graph_); }

    /// Cures, expands and lowers valid nodes whose tensors have uids.
    CUDNN_FRONTEND_OUTLINED error_t build(Nodes const& nodes, Uids& uids, Settings const& settings,
                                          cudnnHandle_t handle, Treatment::Form form) {
        Expansion expansion(settings, nodes);
        Nodes primitives;
        Treatment treatment(expansion, form);
        error_t const treated = treatment.run(nodes, primitives);
        cured_ = expansion.cured;
        CHECK_CUDNN_FRONTEND_ERROR(treated);

        forget_last_error();
        Lowering lowering(uids, expansion);
        // A kernel cache may have been saved under the graph's own uids.
        if (!settings.kernel_cache) lowering.renumber(nodes);
        Descriptor graph = lowering.graph(primitives);
        // OPERATIONGRAPH_HANDLE, by number: the headers deprecate it, but without device properties it names the GPU.
        if (handle) graph.set(Gated(800, 0, ""), handle);
        if (settings.dynamic_shapes) {
            graph.set(CUDNN_FRONTEND_SINCE(90400, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED), true);
        }
        if (settings.override_shapes) {
            graph.set(CUDNN_FRONTEND_SINCE(92100, CUDNN_ATTR_OPERATIONGRAPH_IS_OVERRIDE_SHAPE_ENABLED), true);
        }
        CHECK_CUDNN_FRONTEND_ERROR(graph.finalize().error());

        // A kernel cache belongs to the first form.
        expansion.reuses_kernels = expansion.reuses_kernels && form == Treatment::BARS;
        if (settings.kernel_cache && form == Treatment::BARS)
            CHECK_CUDNN_FRONTEND_ERROR(settings.kernel_cache->_build(graph.raw(), graph));

        auto* layout = new Layout;
        layout_.reset(layout);
        CHECK_CUDNN_FRONTEND_ERROR(make_layout(lowering.tensors(), expansion, *layout));
        change_plan_uids(*layout, [&](int64_t uid) { return lowering.number_of(uid); });
        numbered_ = lowering.numbered();
        add_written_uids(nodes, layout->written);
        Touches(*layout).note_plan(nodes);
        device_ = settings.device ? settings.device->_descriptor() : Descriptor();
        sm_count_ = static_cast<int32_t>(settings.sm_count);
        kernel_cache_ = expansion.reuses_kernels ? settings.kernel_cache : nullptr;
        retention_ = settings.retention;
        required_ = expansion.required;
        bars_ = treatment.bars;
        for (int i = 0; i < Treatment::FORMS; ++i) helps_[i] = treatment.helps[i];
        // Our kernels are for the GPU that cuDNN's are for, whichever support is checked for.
        sm_ = layout->steps.size() == 1 ? 0 : settings.device ? settings.device->_sm_version() : current_sm_version();
        graph_ = graph;
        log_line({"lowered ", nodes.size(), " nodes to ", primitives.size(), " cuDNN operations",
                  expansion.cured.empty() ? "" : ", with the cures of ", expansion.cured});
        return {};
    }

    /// Appends what each mode offers, best first. It fails only if there is nothing at all, with `most` of cuDNN's
    /// reasons.
    CUDNN_FRONTEND_OUTLINED error_t suggest(Dims const& modes, std::vector<Candidate>& out,
                                            size_t most = Refusals::SHORT, Evidence* evidence = nullptr) const {
        if (required_.engine >= 0) {
            error_t const result = configure(required_, out);
            CUDNN_FRONTEND_REQUIRE(result.is_good(), HEURISTIC_QUERY_FAILED,
                                   "the one engine that is right for this graph refuses it: ", result.err_msg);
            return {};
        }
        size_t const before = out.size();
        Refusals refusals;
        bool asked = false;
        for (int64_t number : modes) {
            auto const mode = static_cast<HeurMode_t>(number);
            if (mode == HeurMode_t::OPENSOURCE) continue;
            asked = true;
            forget_last_error();
            std::vector<Descriptor> configs;
            error_t const result = heuristic(mode).get(
                CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "engine configuration", configs);
            if (configs.empty() || result.is_bad()) {
                refusals.add_report(result.is_bad() ? result.err_msg : get_last_error_string_());
                continue;
            }
            for (auto const& config : configs) {
                CHECK_CUDNN_FRONTEND_ERROR(inspect(config, out));
                out.back().mode = number;
                char const* const fault = fault_of(out.back());
                if (!*fault) continue;
                refusals.add(concat({"eng", out.back().choice.engine}), concat({"it ", fault}));
                if (evidence && evidence->reasons.find(fault) == std::string::npos)
                    evidence->reasons += fault, evidence->barred.push_back(out.back());
                out.pop_back();
            }
        }
        if (out.size() > before) return {};
        CUDNN_FRONTEND_REQUIRE(
            asked, HEURISTIC_QUERY_FAILED,
            "cuDNN has no engine for this graph. No mode that asks it was given; pass HeurMode_t::A");
        if (refusals.empty() || most > Refusals::SHORT) ask_each_engine(refusals);
        error_t refusal =
            fail(error_code_t::HEURISTIC_QUERY_FAILED,
                 {"cuDNN has no engine for this graph",
                  most > Refusals::SHORT ? "." : "; its explain() tells what would work.", refusals.text(most)});
        if (!evidence) return refusal;
        // Heuristics that offer something do not tell why they left out the rest.
        if (!evidence->barred.empty()) ask_each_engine(refusals);
        evidence->reasons = refusals.text(SIZE_MAX);
        return refusal;
    }

    /// Appends the candidate with this engine and these knobs.
    CUDNN_FRONTEND_OUTLINED error_t configure(EngineChoice const& choice, std::vector<Candidate>& out) const {
        Descriptor chosen;
        CHECK_CUDNN_FRONTEND_ERROR(engine(choice.engine, chosen));
        std::vector<Descriptor> knobs;
        for (size_t i = 0; i < choice.knobs.size(); ++i) {
            knobs.push_back(Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, "knob choice")
                                .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, static_cast<KnobType_t>(choice.knobs[i]))
                                .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, choice.values[i])
                                .finalize());
        }
        Descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "engine configuration");
        config.set(CUDNN_ATTR_ENGINECFG_ENGINE, chosen);
        if (!knobs.empty()) config.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
        if (!config.finalize().ok()) return within({"engine ", choice.engine}, config.error());
        CHECK_CUDNN_FRONTEND_ERROR(inspect(config, out));
        if (char const* const fault = fault_of(out.back()); *fault) {
            out.pop_back();
            return fail(error_code_t::GRAPH_NOT_SUPPORTED, {"engine ", choice.engine, " ", fault});
        }
        // cuDNN also lists the knobs that were left alone, as -1.
        EngineChoice& stored = out.back().choice;
        EngineChoice const listed = std::exchange(stored, {choice.engine, {}, {}});
        Dims given;
        for (int64_t knob : choice.knobs) given.push_back(to_backend(static_cast<KnobType_t>(knob)));
        for (size_t i = 0; i < listed.knobs.size(); ++i) {
            if (contains(given, to_backend(static_cast<KnobType_t>(listed.knobs[i]))))
                stored.add(static_cast<KnobType_t>(listed.knobs[i]), listed.values[i]);
        }
        return {};
    }

    error_t engine_count(int64_t& count) const {
        return graph_.get(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, count);
    }

    error_t knobs(int64_t index, std::vector<Knob>& out) const {
        Descriptor chosen;
        std::vector<Descriptor> infos;
        CHECK_CUDNN_FRONTEND_ERROR(engine(index, chosen));
        CHECK_CUDNN_FRONTEND_ERROR(
            chosen.get(CUDNN_ATTR_ENGINE_KNOB_INFO, CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, "knob", infos, MAX_KNOBS));
        for (auto const& info : infos) {
            Knob knob;
            int type = 0;
            CHECK_CUDNN_FRONTEND_ERROR(info.get(CUDNN_ATTR_KNOB_INFO_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type));
            CHECK_CUDNN_FRONTEND_ERROR(info.get(CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE, knob.maxValue));
            CHECK_CUDNN_FRONTEND_ERROR(info.get(CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE, knob.minValue));
            CHECK_CUDNN_FRONTEND_ERROR(info.get(CUDNN_ATTR_KNOB_INFO_STRIDE, knob.stride));
            knob.type = from_backend<KnobType_t>(type);
            out.push_back(knob);
        }
        return {};
    }

    /// Builds the plan, which compiles its kernels if they are made at run time.
    CUDNN_FRONTEND_OUTLINED error_t compile(Candidate& candidate) const {
        Descriptor plan = begin_plan(retention_);
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate.config);
        if (kernel_cache_) {
            kernel_cache_->_finalize(plan);
        } else {
            plan.finalize();
        }
        CHECK_CUDNN_FRONTEND_ERROR(adopt(plan, candidate));
        log_line({"built plan ", candidate.name(), " with a workspace of ", candidate.workspace, " bytes"});
        return {};
    }

    Layout const& layout() const { return *layout_; }

    /// The rows that the graph shows, even if one of them made `build` fail.
    std::string const& cured() const { return cured_; }
    bool uses_kernel_cache() const { return kernel_cache_ != nullptr; }

    /// Whether only one engine, with fixed knobs, is right for this graph.
    bool has_required_engine() const { return required_.engine >= 0; }

    /// Whether that form would lift a bar of this one.
    bool is_helped_by(Treatment::Form form) const { return helps_[form]; }

    /// Empty for a candidate that can be trusted.
    char const* fault_of(Candidate const& candidate) const {
        return candidate.is_split() ? "" : bars_.objection(candidate.choice.engine, candidate.behavior_notes);
    }

protected:
    /// `uids` are those that the plan has in place of the numbers from 1 up, if any.
    CUDNN_FRONTEND_OUTLINED error_t adopt(Descriptor const& plan, Candidate& candidate, Dims const& uids = {}) const {
        int64_t bytes = 0;
        CHECK_CUDNN_FRONTEND_ERROR(plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, bytes));
        Modules modules;
        CHECK_CUDNN_FRONTEND_ERROR(find_kernels(*layout_, sm_, modules));
        std::shared_ptr<const Layout> layout = layout_;
        if (!uids.empty()) {
            auto* const own = new Layout(*layout_);
            layout.reset(own);
            change_plan_uids(*own, [&](int64_t number) { return uids[static_cast<size_t>(number - 1)]; });
        }
        candidate.launch.reset(new Launch(plan, bytes, layout, modules));
        candidate.workspace = candidate.launch->workspace_bytes();
        return {};
    }

    Descriptor graph_;
    Descriptor device_;
    std::shared_ptr<KernelCache> kernel_cache_;
    Retention retention_;
    int32_t sm_count_ = -1;
    int sm_ = 0;
    bool helps_[Treatment::FORMS] = {};
    EngineChoice required_;
    Bars bars_;
    std::string cured_;
    std::shared_ptr<const Layout> layout_;
    Dims numbered_;  // The uid behind each number that cuDNN knows, from 1 up.

private:
    /// The heuristics report only on the engines that they would have proposed.
    CUDNN_FRONTEND_COLD void ask_each_engine(Refusals& refusals) const {
        int64_t count = 0;
        Descriptor chosen;
        (void)engine_count(count);
        for (int64_t index = 0; index < count; ++index) {
            std::string const refusal = engine(index, chosen).err_msg;
            if (refusal.find("Reason: ") != std::string::npos)
                refusals.add(concat({"eng", index}), Refusals::cause_in(refusal));
        }
        if (refusals.empty())
            refusals.add("cuDNN", "it offers none for this pattern of operations, and gives no reason");
    }

    Descriptor heuristic(HeurMode_t mode) const {
        Descriptor d(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, "heuristic");
        d.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
        if (device_) d.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP), device_);
        if (sm_count_ >= 0) d.set(CUDNN_ATTR_ENGINEHEUR_SM_COUNT_TARGET, sm_count_);
        std::unique_lock<std::mutex> lock(mode_b_mutex(), std::defer_lock);
        if (mode == HeurMode_t::B) lock.lock();
        return d.finalize();
    }

    error_t engine(int64_t index, Descriptor& d) const {
        int64_t count = 0;
        CHECK_CUDNN_FRONTEND_ERROR(engine_count(count));
        CUDNN_FRONTEND_REQUIRE(index >= 0 && index < count, INVALID_VALUE, "engine ", index,
                               " is out of range: the graph has ", count, " engines");
        forget_last_error();
        d = Descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, "engine");
        d.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_).set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
        if (device_) d.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_ENGINE_DEVICEPROP), device_);
        if (sm_count_ >= 0) d.set(CUDNN_ATTR_ENGINE_SM_COUNT_TARGET, sm_count_);
        return d.finalize().ok() ? error_t{} : within({"engine ", index}, d.error());
    }

    /// Appends the candidate for a finalized configuration.
    CUDNN_FRONTEND_OUTLINED error_t inspect(Descriptor const& config, std::vector<Candidate>& out) const {
        Candidate c;
        c.config = config;
        std::vector<Descriptor> parts;
        CHECK_CUDNN_FRONTEND_ERROR(
            config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, "engine", parts, 1));
        for (auto const& part : parts) {
            CHECK_CUDNN_FRONTEND_ERROR(part.get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, c.choice.engine));
            CHECK_CUDNN_FRONTEND_ERROR(
                part.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, _enum_info(NumericalNote_t{}), c.numerical_notes));
            CHECK_CUDNN_FRONTEND_ERROR(
                part.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, _enum_info(BehaviorNote_t{}), c.behavior_notes));
        }
        CHECK_CUDNN_FRONTEND_ERROR(config.get(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                                              "knob choice", parts, MAX_KNOBS));
        for (auto const& part : parts) {
            int type = 0;
            int64_t value = 0;
            CHECK_CUDNN_FRONTEND_ERROR(part.get(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type));
            CHECK_CUDNN_FRONTEND_ERROR(part.get(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value));
            // Newer releases list them in no fixed order, and names must not depend on it.
            auto at = c.choice.knobs.begin();
            while (at != c.choice.knobs.end() && to_backend(static_cast<KnobType_t>(*at)) < type) ++at;
            c.choice.values.insert(c.choice.values.begin() + (at - c.choice.knobs.begin()), value);
            c.choice.knobs.insert(at, static_cast<int64_t>(from_backend<KnobType_t>(type)));
        }
        // Before 9.2 only a built plan tells this.
        int64_t bytes = 0;
        if (config.get(CUDNN_FRONTEND_SINCE(90200, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE), bytes).is_good()) {
            c.workspace = layout_->scratch_bytes + bytes;
        }
        out.push_back(c);
        return {};
    }
};

}  // namespace cudnn_frontend::detail
