// Lists of engine configurations: from cuDNN's heuristics, and filtered.
#pragma once

#include <array>

#include "notes.h"

namespace cudnn_frontend {
namespace detail::v0 {

template <class List = EngineConfigList>
class EngineHeuristics : public Product {
public:
    int64_t getEngineConfigCount() const { return static_cast<int64_t>(_configs.size()); }

    /// The best `count` configurations, or all if there are fewer. Each call fills the same list anew.
    List& getEngineConfig(int64_t count = 1) {
        best_.assign(_configs.begin(), _configs.begin() + std::clamp<int64_t>(count, 0, getEngineConfigCount()));
        return best_;
    }

    List _configs;

private:
    List best_;
};

template <class List = EngineConfigList>
class EngineFallbackList : public Product {
public:
    List& getFallbackList() { return _configs; }

    List _configs;
};

template <bool Throws, class Result>
Result ask_heuristic(Later<OperationGraph_v8, Throws> const& graph, bool given, HeurMode_t mode) {
    Later<Descriptor, Throws> d = start(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, "heuristic");
    need(d, given, {"setOperationGraph was not called"});
    d.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph._input("setOperationGraph"));
    d.set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    if (graph._device) d.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP), graph._device);
    {
        std::unique_lock<std::mutex> lock(mode_b_mutex(), std::defer_lock);
        if (mode == HeurMode_t::B) lock.lock();
        d.finalize();
    }
    std::vector<Descriptor> configs;
    absorb(d,
           d.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "engine configuration", configs));
    Result result;
    for (size_t i = 0; d.ok() && i < configs.size(); ++i) {
        Descriptor engine;
        if (graph._clips && (read_engine(configs[i], engine).is_bad() || !is_sound(graph, engine))) continue;
        result._configs.push_back(std::make_shared<Later<OpaqueBackendPointer, Throws>>(configs[i]));
    }
    result.template _adopt<Throws>(d, {"heuristic mode ", to_backend(mode), " for ", graph.getTag()});
    return result;
}

template <bool Throws>
class EngineHeuristicsBuilder {
    using Self = EngineHeuristicsBuilder;

public:
    Self& setOperationGraph(OperationGraph_v8 const& graph) { return graph_ = graph, given_ = true, *this; }
    Self& setHeurMode(Either<HeurMode_t, cudnnBackendHeurMode_t> mode) { return mode_ = mode.value, *this; }

    Later<EngineHeuristics<>, Throws> build() const {
        return ask_heuristic<Throws, EngineHeuristics<>>(graph_, given_, mode_);
    }

private:
    Later<OperationGraph_v8, Throws> graph_;
    bool given_ = false;
    HeurMode_t mode_ = from_backend<HeurMode_t>(CUDNN_HEUR_MODE_INSTANT);
};

template <bool Throws>
class EngineFallbackListBuilder {
    using Self = EngineFallbackListBuilder;

public:
    Self& setOperationGraph(OperationGraph_v8 const& graph) { return graph_ = graph, given_ = true, *this; }
    /// Has no effect: the graph tells its operations.
    Self& setOperation(Either<DescriptorType_t, cudnnBackendDescriptorType_t>) { return *this; }

    Later<EngineFallbackList<>, Throws> build() const {
        return ask_heuristic<Throws, EngineFallbackList<>>(graph_, given_, HeurMode_t::FALLBACK);
    }

private:
    Later<OperationGraph_v8, Throws> graph_;
    bool given_ = false;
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
auto get_heuristics_list(std::array<std::string, Count> const& modes, OperationGraph_v8 const& graph, Reject&& reject,
                         detail::v0::Later<EngineConfigList, Count != 0>& out, bool evaluate_all = false) {
    std::vector<detail::v0::Later<cudnnStatus_t, Count != 0>> statuses;
    for (std::string const& name : modes) {
        bool const fast = name == "heuristics_instant" || name == "heuristics_mode_a";
        bool const exact = name == "heuristics_mode_b";
        if (fast || exact || name == "heuristics_fallback") {
            auto found = detail::v0::ask_heuristic<false, detail::v0::Later<EngineFallbackList, Count != 0>>(
                graph, true,
                fast    ? HeurMode_t::A
                : exact ? HeurMode_t::B
                        : HeurMode_t::FALLBACK);
            filter(found._configs, out, reject);
            statuses.push_back(found.get_status());
        } else {
            detail::log_line({"ERROR: '", name, "' is none of heuristics_instant, _mode_a, _mode_b and _fallback"});
            statuses.push_back(CUDNN_STATUS_BAD_PARAM);
        }
        if (statuses.back() != CUDNN_STATUS_SUCCESS && !evaluate_all) break;
    }
    return statuses;
}

}  // namespace cudnn_frontend
