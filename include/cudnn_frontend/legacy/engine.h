// EngineBuilder and EngineConfigBuilder: an engine and its knobs, chosen by hand.
#pragma once

#include "notes.h"

namespace cudnn_frontend {

class EngineConfig_v8 : public detail::v0::Product {
public:
    std::string _graph_tag;
};

namespace detail::v0 {

/// A tuning parameter. Its choice is -1 until one is made.
class EngineKnob {
public:
    cudnnBackendKnobType_t getKnobType() const { return as_backend_enum<cudnnBackendKnobType_t>(_type); }
    int64_t getMinValue() const { return _min; }
    int64_t getMaxValue() const { return _max; }
    int64_t getStride() const { return _stride; }
    int64_t getChoice() const { return _choice; }
    void setChoice(int64_t value) { _choice = value; }

    std::string describe() const {
        return concat({"knob ", from_backend<KnobType_t>(_type), " from ", _min, " to ", _max, " by ", _stride,
                       ", choice ", _choice});
    }

    int _type = 0;
    int64_t _min = 0, _max = 0, _stride = 0, _choice = -1;
};

template <class KnobType = EngineKnob>
class Engine : public Product {
public:
    using Knob = KnobType;

    /// Make choices here before the engine goes to an EngineConfigBuilder.
    std::vector<Knob>& getSupportedKnobs() { return knobs_; }
    std::vector<Knob> const& getSupportedKnobs() const { return knobs_; }

    std::string _graph_tag;

private:
    std::vector<Knob> knobs_;
};

template <bool Throws>
class EngineBuilder : public OfGraph<EngineBuilder<Throws>> {
public:
    EngineBuilder& setGlobalEngineIdx(int64_t index) { return index_ = index, *this; }

    Later<Engine<>, Throws> build() const {
        auto const& graph = this->graph_;
        auto d = start_on(graph, CUDNN_BACKEND_ENGINE_DESCRIPTOR, "engine", CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
                          CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_ENGINE_DEVICEPROP));
        need(d, index_ >= 0 && index_ < graph.getEngineCount(),
             {"setGlobalEngineIdx must be given an index below the graph's ", graph.getEngineCount(), " engines"});
        d.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index_);
        std::string const fault = d.finalize().ok() ? objection(graph._bars, d) : "";
        if (!fault.empty()) refuse(d, {"it ", fault});

        Later<Engine<>, Throws> engine;
        engine._graph_tag = graph.getTag();
        std::vector<Descriptor> infos;
        absorb(d, d.get(CUDNN_ATTR_ENGINE_KNOB_INFO, CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, "knob", infos, MAX_KNOBS));
        for (auto const& info : infos) {
            auto& knob = engine.getSupportedKnobs().emplace_back();
            absorb(d, info.get(CUDNN_ATTR_KNOB_INFO_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &knob._type));
            absorb(d, info.get(CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE, knob._min));
            absorb(d, info.get(CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE, knob._max));
            absorb(d, info.get(CUDNN_ATTR_KNOB_INFO_STRIDE, knob._stride));
        }
        engine.template _adopt<Throws>(d, {"engine ", index_, " of ", graph.getTag()});
        return engine;
    }

private:
    int64_t index_ = -1;
};

template <bool Throws>
class EngineConfigBuilder {
public:
    EngineConfigBuilder& setEngine(Later<Engine<>, Throws> const& engine) { return engine_ = engine, *this; }

    EngineConfig_v8 build() const {
        Later<Descriptor, Throws> d = start(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, "engine configuration");
        need(d, engine_.get_raw_desc(), {"setEngine was not called, or was given an engine that was never built"});
        d.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine_._input("setEngine"));
        std::vector<Descriptor> choices;
        std::string chosen;
        for (auto const& knob : engine_.getSupportedKnobs()) {
            if (knob._choice == -1) continue;
            append(chosen, {", knob ", knob._type, " = ", knob._choice});
            choices.push_back(Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, "knob choice")
                                  .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &knob._type)
                                  .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, knob._choice)
                                  .finalize());
        }
        if (!choices.empty()) d.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, choices);
        EngineConfig_v8 config;
        config._graph_tag = engine_._graph_tag;
        config._adopt<Throws>(d.finalize(), {"configuration of ", engine_.describe(), chosen});
        return config;
    }

private:
    Later<Engine<>, Throws> engine_;
};

}  // namespace detail::v0

using Engine_v8 = detail::v0::Engine<>;
using Engine = Engine_v8;
using EngineBuilder_v8 = detail::v0::EngineBuilder<detail::v0::THROWS>;
using EngineBuilder = EngineBuilder_v8;
using EngineConfig = EngineConfig_v8;
using EngineConfigBuilder_v8 = detail::v0::EngineConfigBuilder<detail::v0::THROWS>;
using EngineConfigBuilder = EngineConfigBuilder_v8;

}  // namespace cudnn_frontend
