// Lists of engine configurations: from cuDNN's heuristics, and filtered.
#pragma once

#include <array>

#include "notes.h"

namespace cudnn_frontend {
namespace detail::v0 {

/// Appends up to `capacity` results of a heuristic, or with -1 all of them.
template <class Graph, class List>
error_t read_configs(Graph const& graph, Descriptor const& heuristic, int64_t capacity, List& out) {
    std::vector<Descriptor> configs;
    error_t result = heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                   "engine configuration", configs, capacity);
    for (auto const& config : configs) {
        if (result.is_good() && (graph._bars.empty() || objection(graph._bars, engine_of(config)).empty()))
            out.push_back(std::make_shared<typename List::value_type::element_type>(config));
    }
    return result;
}

/// Reads its results only when they are asked for: PyTorch mostly wants the best one alone.
template <class List = EngineConfigList>
class EngineHeuristics : public Product {
public:
    template <bool Throws = THROWS>
    int64_t getEngineConfigCount() const {
        if (all_.empty()) read<Throws>(-1, all_);
        return static_cast<int64_t>(all_.size());
    }

    /// The best `count` configurations, or all if there are fewer. Each call fills the same list anew.
    template <bool Throws = THROWS>
    List& getEngineConfig(int64_t count = 1) {
        best_.clear();
        if (count == 1 && all_.empty()) read<Throws>(1, best_);
        if (!best_.empty() || count <= 0) return best_;
        count = std::min(count, getEngineConfigCount<Throws>());
        best_.assign(all_.begin(), all_.begin() + count);
        return best_;
    }

    OperationGraph_v8 _graph;

private:
    template <bool Throws>
    void read(int64_t capacity, List& out) const {
        error_t const result = read_configs(_graph, _input("getEngineConfig"), capacity, out);
        if (result.is_bad()) complain<Throws>(status_of(result), {describe(), ": ", result.err_msg});
    }

    mutable List all_;
    List best_;
};

template <class List = EngineConfigList>
class EngineFallbackList : public Product {
public:
    List& getFallbackList() { return _configs; }

    List _configs;
};

template <class Graph>
Descriptor make_heuristic(Graph const& graph, HeurMode_t mode) {
    auto d = start_on(graph, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, "heuristic", CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
                      CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP));
    d.set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    std::unique_lock<std::mutex> lock(mode_b_mutex(), std::defer_lock);
    if (mode == HeurMode_t::B) lock.lock();
    return d.finalize();
}

template <bool Throws>
class EngineHeuristicsBuilder : public OfGraph<EngineHeuristicsBuilder<Throws>> {
    using Self = EngineHeuristicsBuilder;

public:
    Self& setHeurMode(Either<HeurMode_t, cudnnBackendHeurMode_t> mode) { return mode_ = mode.value, *this; }

    Later<EngineHeuristics<>, Throws> build() const {
        Later<EngineHeuristics<>, Throws> heuristics;
        heuristics._graph = this->graph_;
        heuristics.template _adopt<Throws>(make_heuristic(this->graph_, mode_),
                                           {"heuristics for ", this->graph_.getTag()});
        return heuristics;
    }

private:
    HeurMode_t mode_ = from_backend<HeurMode_t>(CUDNN_HEUR_MODE_INSTANT);
};

template <bool Throws>
class EngineFallbackListBuilder : public OfGraph<EngineFallbackListBuilder<Throws>> {
    using Self = EngineFallbackListBuilder;

public:
    /// Has no effect: the graph tells its operations.
    Self& setOperation(Either<DescriptorType_t, cudnnBackendDescriptorType_t>) { return *this; }

    Later<EngineFallbackList<>, Throws> build() const {
        Later<EngineFallbackList<>, Throws> list;
        auto d = make_heuristic(this->graph_, HeurMode_t::FALLBACK);
        absorb(d, read_configs(this->graph_, d, -1, list._configs));
        list.template _adopt<Throws>(d, {"fallback list for ", this->graph_.getTag()});
        return list;
    }
};

}  // namespace detail::v0

using EngineHeuristics_v8 = detail::v0::EngineHeuristics<>;
using EngineHeuristics = EngineHeuristics_v8;
using EngineHeuristicsBuilder_v8 = detail::v0::EngineHeuristicsBuilder<detail::v0::THROWS>;
using EngineHeuristicsBuilder = EngineHeuristicsBuilder_v8;
using EngineFallbackList_v8 = detail::v0::EngineFallbackList<>;
using EngineFallbackList = EngineFallbackList_v8;
using EngineFallbackListBuilder_v8 = detail::v0::EngineFallbackListBuilder<detail::v0::THROWS>;
using EngineFallbackListBuilder = EngineFallbackListBuilder_v8;

/// Predicates that reject nothing.
inline bool allowAllConfig(cudnnBackendDescriptor_t) { return false; }
inline bool AllowAll(cudnnBackendDescriptor_t) { return false; }

/// Moves the configurations for which `reject` is false to the end of `to`, in order.
template <class Reject>
void filter(detail::v0::Later<EngineConfigList, std::is_void_v<Reject>>& from,
            detail::v0::Later<EngineConfigList, std::is_void_v<Reject>>& to, Reject&& reject) {
    std::remove_reference_t<decltype(from)> accepted, rejected;
    for (auto const& config : from) {
        (!config || reject(config->get_backend_descriptor()) ? rejected : accepted).push_back(config);
    }
    from.swap(rejected);
    to.insert(to.end(), accepted.begin(), accepted.end());
}

/// Appends what each mode offers and `reject` lets pass. Gives a status for each mode tried, and stops after the first
/// that fails unless `evaluate_all`.
template <size_t Count, class Reject>
auto get_heuristics_list(std::array<std::string, Count> const& modes,
                         detail::v0::Later<OperationGraph_v8, Count != 0> const& graph, Reject&& reject,
                         detail::v0::Later<EngineConfigList, Count != 0>& out, bool evaluate_all = false) {
    std::vector<detail::v0::Later<cudnnStatus_t, Count != 0>> statuses;
    for (std::string const& name : modes) {
        bool const fast = name == "heuristics_instant" || name == "heuristics_mode_a";
        bool const exact = name == "heuristics_mode_b";
        if (fast || exact || name == "heuristics_fallback") {
            HeurMode_t const slower = exact ? HeurMode_t::B : HeurMode_t::FALLBACK;
            detail::Descriptor d = detail::v0::make_heuristic(graph, fast ? HeurMode_t::A : slower);
            std::remove_reference_t<decltype(out)> found;
            detail::v0::absorb(d, detail::v0::read_configs(graph, d, -1, found));
            if (!d.ok()) detail::log_line({"ERROR: ", name, ": ", d.error().err_msg});
            filter(found, out, reject);
            statuses.push_back(d.status());
        } else {
            detail::log_line({"ERROR: '", name, "' is none of heuristics_instant, _mode_a, _mode_b and _fallback"});
            statuses.push_back(CUDNN_STATUS_BAD_PARAM);
        }
        if (statuses.back() != CUDNN_STATUS_SUCCESS && !evaluate_all) break;
    }
    return statuses;
}

}  // namespace cudnn_frontend
