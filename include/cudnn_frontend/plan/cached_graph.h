// A lowered graph whose candidates and plans come from the plan cache where they can.
#pragma once

#include "../backend/machine.h"
#include "../store/cache.h"
#include "operation_graph.h"

namespace cudnn_frontend::detail {

/// Candidates from the cache have no configuration, so that a hit never loads cuDNN's heuristics. The filters then
/// choose among them as among fresh ones, and so need not be in the key of a plan.
class CachedGraph : public OperationGraph {
public:
    CUDNN_FRONTEND_OUTLINED error_t build(Nodes const& nodes, Uids& uids, Settings const& settings,
                                          cudnnHandle_t handle, Treatment::Form form) {
        CHECK_CUDNN_FRONTEND_ERROR(OperationGraph::build(nodes, uids, settings, handle, form));
        handle_ = settings.device ? nullptr : handle;
        offered_.reset(new Offered);
        // A graph with a kernel cache is there to fill it.
        if (kernel_cache_) return {};
        key_ = concat({describe_machine_for_plans(), "\n", settings.device ? settings.device->_json() : "", "\n",
                       sm_count_, " ", required_.engine, required_.knobs, required_.values});
        bars_at_ = key_.size();
        append(key_, {bars_.describe(), " ", layout_->scratch_bytes, "\n"});
        graph_.transcribe(key_);
        return {};
    }

    CUDNN_FRONTEND_OUTLINED error_t suggest(Dims const& modes, std::vector<Candidate>& out, size_t most) const {
        if (key_.empty()) return OperationGraph::suggest(modes, out, most);
        PlanCache& cache = PlanCache::instance();
        auto const entry = cache.entry(concat({"candidates ", modes, "\n", key_}), 0);
        std::lock_guard<std::mutex> const lock(entry->mutex);
        if (entry->text.empty()) entry->text = read(entry->key);
        size_t const first = out.size();
        if (decode_sound(entry->text, out)) return {};
        CHECK_CUDNN_FRONTEND_ERROR(OperationGraph::suggest(modes, out, most));
        entry->text.clear();
        for (size_t i = first; i < out.size(); ++i) encode(out[i], entry->text);
        cache.write(entry->key, entry->text);
        return {};
    }

    /// Threads may call it at once, for different candidates.
    CUDNN_FRONTEND_OUTLINED error_t compile(Candidate& candidate) const {
        if (key_.empty()) return OperationGraph::compile(candidate);
        PlanCache& cache = PlanCache::instance();
        auto const entry =
            cache.entry(concat({"plan ", candidate.name(), " ", candidate.workspace, "\n", key_}), current_context());
        std::lock_guard<std::mutex> const lock(entry->mutex);
        if (entry->plan) return cache.count(&plan_cache::Statistics::memory_hits), adopt(entry->plan, candidate);

        std::string saved = read(entry->key);
        if (!saved.empty() && renumber_kernel(saved)) {
            Descriptor const plan = load_plan(saved, handle_, device_);
            if (cache.note(adopt(plan, candidate)))
                return entry->plan = plan, cache.count(&plan_cache::Statistics::disk_hits), error_t{};
        }
        cache.count(&plan_cache::Statistics::misses);
        CHECK_CUDNN_FRONTEND_ERROR(complete(candidate));
        CHECK_CUDNN_FRONTEND_ERROR(OperationGraph::compile(candidate));
        entry->plan = candidate.launch->plan();
        if (cache.has_folder() && plan_to_json(entry->plan, saved).is_good()) cache.write(entry->key, saved);
        return {};
    }

    /// Gives a candidate from the cache its configuration: the heuristics' own, if they offered it.
    CUDNN_FRONTEND_COLD error_t complete(Candidate& candidate) const {
        if (candidate.config) return {};
        std::lock_guard<std::mutex> const lock(offered_->mutex);
        std::vector<Candidate>& offered = offered_->candidates;
        if (candidate.mode >= 0 && !contains(offered_->modes, candidate.mode)) {
            offered_->modes.push_back(candidate.mode);
            (void)OperationGraph::suggest(Dims(1, candidate.mode), offered);
        }
        for (auto const& other : offered) {
            if (other.name() == candidate.name() && other.workspace == candidate.workspace)
                return candidate.config = other.config, error_t{};
        }
        CHECK_CUDNN_FRONTEND_ERROR(configure(candidate.choice, offered));
        candidate.config = offered.back().config;
        return {};
    }

    /// Keeps the winner of tuning for later graphs that make the same `request`: their modes and filters.
    CUDNN_FRONTEND_COLD void remember(std::string const& request, Candidate const& winner) const {
        if (key_.empty()) return;
        auto const entry = PlanCache::instance().entry(concat({"winner ", request, "\n", key_}), 0);
        std::lock_guard<std::mutex> const lock(entry->mutex);
        entry->text.clear();
        encode(winner, entry->text);
        PlanCache::instance().write(entry->key, entry->text);
    }

    /// Appends that winner, if there is one.
    CUDNN_FRONTEND_OUTLINED bool recall(std::string const& request, std::vector<Candidate>& out) const {
        if (key_.empty()) return false;
        auto const entry = PlanCache::instance().entry(concat({"winner ", request, "\n", key_}), 0, false);
        std::lock_guard<std::mutex> const lock(entry->mutex);
        return decode_sound(entry->text.empty() ? read(entry->key) : entry->text, out);
    }

    /// The mode, the engine and the workspace; then four lists, each after its length. Knobs and notes have our
    /// numbers.
    static void encode(Candidate const& c, std::string& out) {
        for (int64_t number : {c.mode, c.choice.engine, c.workspace}) put_number(out, static_cast<uint64_t>(number));
        for (Dims const* list : {&c.choice.knobs, &c.choice.values, &c.numerical_notes, &c.behavior_notes}) {
            put_number(out, list->size());
            for (int64_t number : *list) put_number(out, static_cast<uint64_t>(number));
        }
    }

    /// Appends all of them or, if the text is empty or unsound, none.
    CUDNN_FRONTEND_OUTLINED static bool decode(std::string const& text, std::vector<Candidate>& out) {
        size_t const first = out.size();
        size_t at = 0;
        auto const next = [&] { return (at += 8) <= text.size() ? static_cast<int64_t>(number_at(text, at - 8)) : 0; };
        bool sound = !text.empty();
        while (sound && at < text.size()) {
            Candidate c;
            for (int64_t* number : {&c.mode, &c.choice.engine, &c.workspace}) *number = next();
            for (Dims* list : {&c.choice.knobs, &c.choice.values, &c.numerical_notes, &c.behavior_notes}) {
                for (auto left = static_cast<uint64_t>(next()); left > 0 && at <= text.size(); --left)
                    list->push_back(next());
            }
            sound = at <= text.size() && c.choice.knobs.size() == c.choice.values.size();
            out.push_back(c);
        }
        while (!sound && out.size() > first) out.pop_back();
        return sound;
    }

private:
    /// What was stored for the graph with no engine barred, as by a release that knew fewer faults, serves too.
    CUDNN_FRONTEND_OUTLINED std::string read(std::string key) const {
        std::string text = PlanCache::instance().read(key);
        if (!text.empty() || bars_.empty()) return text;
        return PlanCache::instance().read(
            key.replace(key.size() - key_.size() + bars_at_, bars_.describe().size(), Bars().describe()));
    }

    /// Leaves out the candidates that are barred. False if none is left.
    CUDNN_FRONTEND_OUTLINED bool decode_sound(std::string const& text, std::vector<Candidate>& out) const {
        size_t const first = out.size();
        std::vector<Candidate> stored;
        decode(text, stored);
        for (Candidate const& candidate : stored) {
            if (!*fault_of(candidate)) out.push_back(candidate);
        }
        return out.size() > first;
    }

    struct Offered {
        std::mutex mutex;
        Dims modes;
        std::vector<Candidate> candidates;
    };

    size_t bars_at_ = 0;  // Where they are in the key.
    std::string key_;     // Empty if the cache is not used.
    cudnnHandle_t handle_ = nullptr;
    std::shared_ptr<Offered> offered_;
};

}  // namespace cudnn_frontend::detail
