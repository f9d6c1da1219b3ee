// What an engine configuration says about itself: its notes and its name.
#pragma once

#include <map>

#include "operation_graph.h"

namespace cudnn_frontend {
namespace detail::v0 {

/// If the read fails, so does the part.
inline Descriptor part_of(Descriptor const& whole, Gated attribute, Gated type, char const* what) {
    std::vector<Descriptor> parts;
    error_t const result = whole.get(attribute, type, what, parts, 1);
    if (result.is_good() && !parts.empty()) return parts[0];
    Descriptor failed(type, what);
    absorb(failed, result);
    need(failed, false, {"cuDNN does not tell the ", what});
    return failed;
}

inline Descriptor engine_of(Descriptor const& config) {
    return part_of(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, "engine");
}

/// Gives the backend's numbers, and a failure to `d`. `Note` is NumericalNote_t or BehaviorNote_t.
template <class Note>
Dims notes_of(Descriptor& d, Later<Descriptor, std::is_void_v<Note>> const& engine) {
    bool const numerical = std::is_same_v<Note, NumericalNote_t>;
    Dims notes;
    absorb(d, engine.get(numerical ? CUDNN_ATTR_ENGINE_NUMERICAL_NOTE : CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                         _enum_info(Note{}), notes));
    for (int64_t& note : notes) note = to_backend(static_cast<Note>(note));
    return notes;
}

template <class Note, bool Throws>
bool has_note(cudnnBackendDescriptor_t config, int wanted) {
    Descriptor d = Descriptor::borrow(config, "engine configuration");
    Dims const notes = notes_of<Note>(d, engine_of(d));
    if (!d.ok()) complain<Throws>(CUDNN_STATUS_BAD_PARAM, {"cannot read the notes: ", d.error().err_msg});
    return contains(notes, wanted);
}

/// "eng5_k2=1": the engine, then each knob by the backend's number. A failure goes to `d`.
template <class Config>
std::string name_of(Config& d, Config const& config, Config const& engine) {
    int64_t index = 0;
    absorb(d, engine.get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index));
    std::vector<Config> choices;
    absorb(d, config.get(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, "knob choice",
                         choices, MAX_KNOBS));
    // Newer releases list them in no fixed order, and names must not depend on it.
    std::map<int, Later<int64_t, std::is_void_v<Config>>> knobs;
    for (auto const& choice : choices) {
        int type = 0;
        absorb(d, choice.get(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type));
        absorb(d, choice.get(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, knobs[type]));
    }
    std::string name = concat({"eng", index});
    for (auto const& knob : knobs) append(name, {"_k", knob.first, "=", knob.second});
    return name;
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
