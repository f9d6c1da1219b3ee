// The machinery that derives an enum's members, names and backend values from one list.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <ostream>
#include <string>

#include "config.h"

namespace cudnn_frontend::detail {

constexpr int NO_BACKEND_VALUE = -1;

/// A backend value that has no member here travels as this offset plus itself. Users store such numbers.
constexpr int64_t UNNAMED_VALUE_OFFSET = 100000;

struct EnumEntry {
    char const* name = nullptr;
    int backend = 0;
    int since = 0;  ///< The first cuDNN that takes the value; 0 for any.
    int64_t value = 0;
};

/// An entry that names no value gets its position.
template <size_t COUNT>
struct EnumEntries {
    constexpr explicit EnumEntries(EnumEntry const (&listed)[COUNT]) {
        for (size_t i = 0; i < COUNT; ++i) {
            all[i] = listed[i];
            if (!all[i].value) all[i].value = static_cast<int64_t>(i);
        }
    }

    EnumEntry all[COUNT] = {};
};

struct EnumInfo {
    char const* type_name;
    int backend_type;  ///< A cudnnBackendAttributeType_t.
    EnumEntry const* first;
    size_t count;

    EnumEntry const* begin() const { return first; }
    EnumEntry const* end() const { return first + count; }

    CUDNN_FRONTEND_OUTLINED EnumEntry const* find(int64_t value) const {
        for (auto const& entry : *this) {
            if (entry.value == value) return &entry;
        }
        return nullptr;
    }

    EnumEntry const* find(std::string const& name) const {
        for (auto const& entry : *this) {
            if (name == entry.name) return &entry;
        }
        return nullptr;
    }

    /// The member's name, or the number where there is none.
    CUDNN_FRONTEND_OUTLINED std::string name_of(int64_t value) const {
        auto const* entry = find(value);
        return entry ? entry->name : std::to_string(value);
    }

    int to_backend(int64_t value) const {
        if (auto const* entry = find(value)) return entry->backend;
        bool const carried = value >= UNNAMED_VALUE_OFFSET && value - UNNAMED_VALUE_OFFSET <= INT32_MAX;
        return carried ? static_cast<int>(value - UNNAMED_VALUE_OFFSET) : NO_BACKEND_VALUE;
    }

    int64_t from_backend(int backend) const {
        for (auto const& entry : *this) {
            if (entry.backend == backend) return entry.value;
        }
        return UNNAMED_VALUE_OFFSET + backend;
    }
};

template <class Enum>
int to_backend(Enum value) {
    return _enum_info(value).to_backend(static_cast<int64_t>(value));
}

template <class Enum>
Enum from_backend(int backend) {
    return static_cast<Enum>(_enum_info(Enum{}).from_backend(backend));
}

template <class Json, class Enum>
void enum_to_json(Json& json, Enum value) {
    if (auto const* entry = _enum_info(value).find(static_cast<int64_t>(value))) {
        json = entry->name;
    } else {
        json = static_cast<int64_t>(value);
    }
}

template <class Json, class Enum>
void enum_from_json(Json const& json, Enum& value) {
    auto const* entry = json.is_string() ? _enum_info(value).find(json.template get<std::string>()) : nullptr;
    // An unknown name is no number either, so the JSON library reports it.
    value = static_cast<Enum>(entry ? entry->value : json.template get<int64_t>());
}

}  // namespace cudnn_frontend::detail

namespace cudnn_frontend {

template <class Enum, class = decltype(_enum_info(std::enable_if_t<std::is_enum_v<Enum>, Enum>{}))>
std::ostream& operator<<(std::ostream& out, Enum value) {
    return out << _enum_info(value).name_of(static_cast<int64_t>(value));
}

}  // namespace cudnn_frontend

// A list calls X(member, backend value, first cuDNN version) for each member.
#define CUDNN_FRONTEND_ENUM_MEMBER(name, backend, since) name,
#define CUDNN_FRONTEND_ENUM_ENTRY(name, backend, since) {#name, backend, since},

#define CUDNN_FRONTEND_ENUM_INFO(Name, backend_type, LIST)                                                   \
    inline detail::EnumInfo const& _enum_info(Name) {                                                        \
        static constexpr detail::EnumEntries entries({LIST(CUDNN_FRONTEND_ENUM_ENTRY)});                     \
        static constexpr detail::EnumInfo info = {#Name, backend_type, entries.all, std::size(entries.all)}; \
        return info;                                                                                         \
    }                                                                                                        \
    template <class Json>                                                                                    \
    void to_json(Json& json, Name const& value) {                                                            \
        detail::enum_to_json(json, value);                                                                   \
    }                                                                                                        \
    template <class Json>                                                                                    \
    void from_json(Json const& json, Name& value) {                                                          \
        detail::enum_from_json(json, value);                                                                 \
    }

#define CUDNN_FRONTEND_ENUM(Name, backend_type, LIST)     \
    enum class Name { LIST(CUDNN_FRONTEND_ENUM_MEMBER) }; \
    CUDNN_FRONTEND_ENUM_INFO(Name, backend_type, LIST)
