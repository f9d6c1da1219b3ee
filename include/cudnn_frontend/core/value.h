// A tree of plain data. Graphs and plans are described into it and read from it, so that neither
// printing, hashing nor plan blobs depend on a JSON library.
#pragma once

#include <cmath>
#include <utility>

#include "text.h"

namespace cudnn_frontend::detail {

struct Value {
    enum Kind : uint8_t { NOTHING, BOOL, INTEGER, REAL, TEXT, LIST, RECORD };

    Kind kind = NOTHING;
    int64_t integer = 0;  ///< BOOL and INTEGER.
    double real = 0;
    std::string text;
    std::string key;  ///< This value's name in the RECORD that holds it.
    std::vector<Value> items;

    Value() = default;
    explicit Value(Kind value_kind, int64_t number = 0) : kind(value_kind), integer(number) {}
    explicit Value(double number) : kind(REAL), real(number) {}
    explicit Value(std::string characters) : kind(TEXT), text(std::move(characters)) {}

    CUDNN_FRONTEND_OUTLINED Value(Value const&) = default;
    CUDNN_FRONTEND_OUTLINED Value(Value&&) noexcept = default;
    CUDNN_FRONTEND_OUTLINED Value& operator=(Value const&) = default;
    CUDNN_FRONTEND_OUTLINED Value& operator=(Value&&) noexcept = default;
    CUDNN_FRONTEND_OUTLINED ~Value() = default;

    CUDNN_FRONTEND_OUTLINED void push(Value item) { items.push_back(std::move(item)); }

    CUDNN_FRONTEND_OUTLINED void put(std::string name, Value item) {
        item.key = std::move(name);
        push(std::move(item));
    }

    CUDNN_FRONTEND_OUTLINED Value const* find(char const* name) const {
        for (auto const& item : items) {
            if (item.key == name) return &item;
        }
        return nullptr;
    }
};

/// The length of the well-formed UTF-8 character at `at`, or 0.
inline size_t utf8_length(std::string const& text, size_t at) {
    auto const byte = [&](size_t i) { return at + i < text.size() ? static_cast<unsigned char>(text[at + i]) : 0; };
    int const lead = byte(0);
    if (lead < 0x80) return 1;
    if (lead < 0xC2 || lead > 0xF4) return 0;
    int const lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int const highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (byte(1) < lowest || byte(1) > highest) return 0;
    size_t const length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    for (size_t i = 2; i < length; ++i) {
        if ((byte(i) & 0xC0) != 0x80) return 0;
    }
    return length;
}

CUDNN_FRONTEND_OUTLINED inline void write_json_string(std::string& out, std::string const& text) {
    out += '"';
    for (size_t at = 0; at < text.size();) {
        size_t const length = utf8_length(text, at);
        auto const c = static_cast<unsigned char>(text[at]);
        if (length == 0) {
            out += "\\ufffd";
        } else if (c < 0x20) {
            out += c < 0x10 ? "\\u000" : "\\u001";
            out += "0123456789abcdef"[c & 15];
        } else {
            if (c == '"' || c == '\\') out += '\\';
            out.append(text, at, length);
        }
        at += length ? length : 1;
    }
    out += '"';
}

/// JSON has no infinities and no NaN, so they are written as the strings "inf", "-inf" and "nan".
inline std::string json_number(double real) {
    if (!std::isfinite(real)) return std::isnan(real) ? "\"nan\"" : real < 0 ? "\"-inf\"" : "\"inf\"";
    std::string text = real_to_text(real, 17);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

/// Appends JSON text. The items of the outer `broken_levels` levels get a line each.
CUDNN_FRONTEND_OUTLINED inline void write_json(std::string& out, Value const& value, int broken_levels = 0,
                                               size_t indent = 0) {
    switch (value.kind) {
        case Value::NOTHING: out += "null"; return;
        case Value::BOOL: out += value.integer ? "true" : "false"; return;
        case Value::INTEGER: append(out, {value.integer}); return;
        case Value::REAL: out += json_number(value.real); return;
        case Value::TEXT: write_json_string(out, value.text); return;
        case Value::LIST:
        case Value::RECORD: break;
    }
    bool const record = value.kind == Value::RECORD;
    bool const broken = broken_levels > 0 && !value.items.empty();
    out += record ? '{' : '[';
    for (auto const& item : value.items) {
        if (&item != value.items.data()) out += broken ? "," : ", ";
        if (broken) out.append(1, '\n').append(indent + 2, ' ');
        if (record) {
            write_json_string(out, item.key);
            out += ": ";
        }
        write_json(out, item, broken_levels - 1, indent + 2);
    }
    if (broken) out.append(1, '\n').append(indent, ' ');
    out += record ? '}' : ']';
}

inline std::string to_json_text(Value const& value, int broken_levels = 0) {
    std::string text;
    write_json(text, value, broken_levels);
    return text;
}

CUDNN_FRONTEND_OUTLINED inline std::string to_hex(uint64_t number) {
    std::string text;
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[number >> shift & 15];
    return text;
}

/// 64-bit FNV-1a. Plan blobs store it, so it must not change.
inline uint64_t hash_bytes(void const* data, size_t size) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; ++i) hash = (hash ^ static_cast<unsigned char const*>(data)[i]) * 0x100000001b3;
    return hash;
}

}  // namespace cudnn_frontend::detail
