// What an engine configuration says about itself: its notes and its name.
#pragma once

#include <map>

#include "operation_graph.h"

namespace cudnn_frontend {
namespace detail::v0 {

inline error_t read_part(Descriptor const& whole, Gated attribute, Gated type, char const* what, Descriptor& part) {
    std::vector<Descriptor> parts;
    CHECK_CUDNN_FRONTEND_ERROR(whole.get(attribute, type, what, parts, 1));
    CUDNN_FRONTEND_REQUIRE(!parts.empty(), CUDNN_BACKEND_API_FAILED, "cuDNN does not tell the ", what);
    part = parts[0];
    return {};
}

inline error_t read_engine(Descriptor const& config, Descriptor& engine) {
    return read_part(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, "engine", engine);
}

/// Gives the backend's numbers. `Note` is NumericalNote_t or BehaviorNote_t.
template <class Note>
error_t read_notes(Later<Descriptor, std::is_void_v<Note>> const& engine, Dims& notes) {
    bool const numerical = std::is_same_v<Note, NumericalNote_t>;
    CHECK_CUDNN_FRONTEND_ERROR(engine.get(
        numerical ? CUDNN_ATTR_ENGINE_NUMERICAL_NOTE : CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, _enum_info(Note{}), notes));
    for (int64_t& note : notes) note = to_backend(static_cast<Note>(note));
    return {};
}

inline bool lists(Dims const& notes, int wanted) {
    for (int64_t note : notes) {
        if (note == wanted) return true;
    }
    return false;
}

template <class Note, bool Throws>
bool has_note(cudnnBackendDescriptor_t config, int wanted) {
    Descriptor engine;
    Dims notes;
    error_t result = read_engine(Descriptor::borrow(config, "engine configuration"), engine);
    if (result.is_good()) result = read_notes<Note>(engine, notes);
    if (result.is_bad()) complain<Throws>(CUDNN_STATUS_BAD_PARAM, {"cannot read the notes: ", result.err_msg});
    return lists(notes, wanted);
}

/// Appends "eng5_k2=1": the engine, then each knob by the backend's number.
template <class Config>
error_t append_name(Config const& config, Config const& engine, std::string& name) {
    int64_t index = 0;
    CHECK_CUDNN_FRONTEND_ERROR(engine.get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index));
    std::vector<Config> choices;
    CHECK_CUDNN_FRONTEND_ERROR(config.get(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                                          "knob choice", choices, MAX_KNOBS));
    // Newer releases list them in no fixed order, and names must not depend on it.
    std::map<int, Later<int64_t, std::is_void_v<Config>>> knobs;
    for (auto const& choice : choices) {
        int type = 0;
        CHECK_CUDNN_FRONTEND_ERROR(choice.get(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type));
        CHECK_CUDNN_FRONTEND_ERROR(choice.get(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, knobs[type]));
    }
    append(name, {"eng", index});
    for (auto const& knob : knobs) append(name, {"_k", knob.first, "=", knob.second});
    return {};
}

}  // namespace detail::v0

/// Whether the engine of a configuration has this note.
template <cudnnBackendNumericalNote_t Note, bool Throws = detail::v0::THROWS>
bool hasNumericalNote(cudnnBackendDescriptor_t config) {
    return detail::v0::has_note<NumericalNote_t, Throws>(config, Note);
}

template <cudnnBackendBehaviorNote_t Note, bool Throws = detail::v0::THROWS>
bool hasBehaviorNote(cudnnBackendDescriptor_t config) {
    return detail::v0::has_note<BehaviorNote_t, Throws>(config, Note);
}

}  // namespace cudnn_frontend
