// A lowered graph whose candidates, plans and refusals come from the plan cache where they can.
#pragma once

#include "../backend/machine.h"
#include "../store/cache.h"
#include "lasting.h"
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
        architecture_ = settings.sm();
        // A graph with a kernel cache is there to fill it.
        if (kernel_cache_) return {};
        key_ = concat({describe_machine_for_plans(), "\n", settings.device ? settings.device->_json() : "", "\n",
                       sm_count_, " ", required_.engine, required_.knobs, required_.values});
        bars_at_ = key_.size();
        append(key_, {bars_.describe(), " ", layout_->scratch_bytes, "\n"});
        graph_.transcribe(key_);
        return {};
    }

    /// For a graph that cannot be lowered whole: what its winners of tuning are kept under.
    CUDNN_FRONTEND_COLD void call(std::string const& fingerprint, Settings const& settings) {
        key_ = concat(
            {describe_machine_for_plans(), "\n", settings.device ? settings.device->_json() : "", "\n", fingerprint});
    }

    CUDNN_FRONTEND_OUTLINED error_t suggest(Dims const& modes, std::vector<Candidate>& out, size_t most) const {
        if (key_.empty()) return OperationGraph::suggest(modes, out, most);
        PlanCache& cache = PlanCache::instance();
        auto const entry = cache.entry(concat({"candidates ", modes, "\n", key_}), 0);
        Lock const lock(entry->mutex);
        // A refusal with all its reasons is for people, and is always made afresh.
        bool const is_short = most == Refusals::SHORT;
        if (entry->text.empty() && entry->refusal.empty()) entry->text = read(entry->key);
        size_t const first = out.size();
        if (decode_sound(entry->text, out)) return {};
        if (is_short && has_refusal(*entry)) return refusal(*entry);

        Evidence evidence;
        error_t result = OperationGraph::suggest(modes, out, most, is_short ? &evidence : nullptr);
        if (result.is_bad()) {
            if (!evidence.reasons.empty() && is_lasting(evidence.reasons))
                keep_refusal(*entry, result, evidence.barred);
            return result;
        }
        entry->text.clear();
        bool compiles = false;
        for (size_t i = first; i < out.size(); ++i) {
            encode(out[i], entry->text);
            compiles = compiles || out[i].is_compiled();
        }
        // Without NVRTC or the driver, cuDNN leaves out engines in silence. That list must not outlive a repair.
        if (cache.writes() && (compiles || (open_library(DRIVER_NAME) && open_library(Nvrtc::name().c_str()))))
            cache.write(entry->key, entry->text);
        return {};
    }

    /// Threads may call it at once, for different candidates. The launch's layout has the numbers that its plan knows
    /// the tensors by, which need not be those of `layout()`.
    CUDNN_FRONTEND_OUTLINED error_t compile(Candidate& candidate) const {
        if (key_.empty()) return OperationGraph::compile(candidate);
        PlanCache& cache = PlanCache::instance();
        auto const entry = cache.entry(concat({"plan ", candidate.name(), " ", candidate.workspace,
                                               retention_ ? Piece(*retention_) : Piece(""), "\n", key_}),
                                       current_context());
        Lock const lock(entry->mutex);
        if (entry->plan)
            return cache.count(&plan_cache::Statistics::memory_hits), adopt(entry->plan, candidate, entry->uids);
        if (!entry->refusal.empty()) return refusal(*entry);

        Dims uids;
        std::string saved = read(entry->key, &uids);
        if (!saved.empty() && renumber_kernel(saved)) {
            Descriptor const plan = load_plan(saved, handle_, device_, retention_);
            if (cache.note(adopt(plan, candidate, uids))) {
                entry->plan = plan;
                entry->uids = uids;
                return cache.count(&plan_cache::Statistics::disk_hits), error_t{};
            }
        }
        if (has_refusal(*entry)) return refusal(*entry);
        cache.count(&plan_cache::Statistics::misses);
        CHECK_CUDNN_FRONTEND_ERROR(complete(candidate));
        error_t result = OperationGraph::compile(candidate);
        if (result.is_bad()) {
            if (is_lasting_failure(result.err_msg, architecture_)) keep_refusal(*entry, result, {});
            return result;
        }
        entry->plan = candidate.launch->plan();
        if (cache.writes() && plan_to_json(entry->plan, saved).is_good()) cache.write(entry->key, saved);
        return {};
    }

    /// Gives a candidate from the cache its configuration: the heuristics' own, if they offered it.
    CUDNN_FRONTEND_COLD error_t complete(Candidate& candidate) const {
        if (candidate.config) return {};
        Lock const lock(offered_->mutex);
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
        Lock const lock(entry->mutex);
        entry->text.clear();
        encode(winner, entry->text);
        PlanCache::instance().write(entry->key, entry->text);
    }

    /// Appends that winner, if there is one.
    CUDNN_FRONTEND_OUTLINED bool recall(std::string const& request, std::vector<Candidate>& out) const {
        if (key_.empty()) return false;
        auto const entry = PlanCache::instance().entry(concat({"winner ", request, "\n", key_}), 0, false);
        Lock const lock(entry->mutex);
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
    /// What was stored for the graph with no engine barred, as by a release that knew fewer faults, serves too. So does
    /// what a release stored that told cuDNN the graph's own uids; `uids` then gets those.
    CUDNN_FRONTEND_OUTLINED std::string read(std::string key, Dims* uids = nullptr) const {
        PlanCache& cache = PlanCache::instance();
        size_t const bars_at = key.size() - key_.size() + bars_at_;
        for (bool own = false;; own = true) {
            std::string text = cache.read(key);
            if (text.empty() && !bars_.empty())
                text = cache.read(std::string(key).replace(bars_at, bars_.describe().size(), Bars().describe()));
            if (own && uids) *uids = numbered_;
            if (own || !text.empty() || !put_own_uids(key, bars_at)) return text;
        }
    }

    /// Puts the uid in place of each number in the key's transcript. False if that changes nothing.
    CUDNN_FRONTEND_COLD bool put_own_uids(std::string& key, size_t from) const {
        bool changed = false;
        for (Gated const attribute : {Gated(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                                      CUDNN_FRONTEND_SINCE(92100, CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH_INPUT_UID),
                                      CUDNN_FRONTEND_SINCE(92100, CUDNN_ATTR_OPERATION_SDPA_FWD_SUBGRAPH_OUTPUT_UID)}) {
            if (attribute.id == 0) continue;  // These headers lack it.
            int32_t const head[] = {attribute.id, 1};
            for (size_t at = from; (at = key.find(reinterpret_cast<char const*>(head), at, 8)) < key.size() - 16;
                 at += 16) {
                auto const position = static_cast<size_t>(number_at(key, at + 8) - 1);
                if (position >= numbered_.size()) return false;
                changed = changed || numbered_[position] != static_cast<int64_t>(position + 1);
                std::memcpy(&key[at + 8], &numbered_[position], 8);
            }
        }
        return changed;
    }

    /// It has a file of its own, which releases that keep no refusals never ask for.
    CUDNN_FRONTEND_COLD static bool has_refusal(CacheEntry& entry) {
        if (entry.refusal.empty()) entry.refusal = PlanCache::instance().read("refusal " + entry.key);
        return !entry.refusal.empty();
    }

    /// The error's code, its message, a NUL and the barred candidates. Their faults name tensors, so the message has
    /// the bytes 1, 2 and so on in their place.
    CUDNN_FRONTEND_COLD void keep_refusal(CacheEntry& entry, error_t const& error,
                                          std::vector<Candidate> const& barred) const {
        std::string text = error.err_msg + '\0';
        char mark = 0;
        for (Candidate const& candidate : barred) {
            std::string const fault = fault_of(candidate);
            if (++mark == '\t') return;
            if (size_t const at = text.find(fault); at != std::string::npos) text.replace(at, fault.size(), 1, mark);
            encode(candidate, text);
        }
        entry.refusal = static_cast<char>(error.code) + text;
        PlanCache::instance().write("refusal " + entry.key, entry.refusal);
    }

    CUDNN_FRONTEND_COLD error_t refusal(CacheEntry const& entry) const {
        std::string const& kept = entry.refusal;
        std::vector<Candidate> barred;
        decode(kept.substr(kept.find('\0') + 1), barred);
        error_t error(kept[0] ? static_cast<error_code_t>(kept[0]) : error_code_t::GRAPH_NOT_SUPPORTED, "");
        for (char const* c = kept.c_str() + 1; *c; ++c) {
            auto const position = static_cast<size_t>(*c - 1);
            position < barred.size() ? error.err_msg += fault_of(barred[position]) : error.err_msg += *c;
        }
        log_line({"the plan cache has a refusal for this request"});
        return error;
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
    int64_t architecture_ = 0;
    cudnnHandle_t handle_ = nullptr;
    std::shared_ptr<Offered> offered_;
};

}  // namespace cudnn_frontend::detail
