// Gives the kernel in a plan's JSON a number that no other kernel has.
//
// From cuDNN 9.24 on, some engines number their kernels from 0 in each process, and a plan's JSON has that number as
// "guid". Loading looks it up in one table of the process. If it is taken, the plan gets the other kernel with no
// error; if it is not, the compilation that draws it later fails.
#pragma once

#include "../core/value.h"
#include "cudnn_api.h"

namespace cudnn_frontend::detail {

/// The FlatBuffer in a plan's "Records". It may be any bytes: what lies outside reads as 0 and makes it unsound.
class KernelRecords {
public:
    /// From the base64 that begins at `text` and ends with a quote.
    explicit KernelRecords(char const* text) {
        uint32_t bits = 0;
        for (int count = 0; *text && *text != '"' && *text != '='; ++text) {
            char const* const digit = std::strchr(DIGITS, *text);
            if (!digit) return;
            bits = bits << 6 | static_cast<uint32_t>(digit - DIGITS);
            if ((count += 6) >= 8) bytes_ += static_cast<char>(bits >> (count -= 8) & 0xFF);
        }
        sound_ = true;
    }

    /// Replaces `number` by one that depends on all the bytes. False if they are not laid out as in 9.24 to 9.29.
    bool renumber(uint64_t& number) {
        size_t const kernel = only_entry(only_entry(read(0, 4), 3), 8);
        size_t const place = slot(kernel, 0), offset = read(place, 2);
        if ((offset ? read(kernel + offset, 8) : 0) != number || !sound_) return false;
        // A 0 is not stored, so the new number goes to the end and the table learns of that place.
        size_t const end = (bytes_.size() + 7) / 8 * 8;
        if (end - kernel > 0xFFFF) return false;
        number = hash_bytes(bytes_.data(), bytes_.size()) >> 2 | uint64_t{1} << 62;
        bytes_.resize(end + 8);
        write(end, 8, number);
        write(place, 2, end - kernel);
        return true;
    }

    size_t size() const { return bytes_.size(); }

    std::string base64() const {
        std::string text;
        for (size_t at = 0; at < size(); at += 3) {
            uint32_t bits = 0;
            for (size_t i = at; i < at + 3; ++i) bits = bits << 8 | (i < size() ? byte(i) : 0U);
            for (size_t i = 0; i < 4; ++i) text += at + i <= size() ? DIGITS[bits >> (18 - 6 * i) & 63] : '=';
        }
        return text;
    }

private:
    static constexpr char const* DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    uint32_t byte(size_t at) const { return static_cast<unsigned char>(bytes_[at]); }

    uint64_t read(size_t at, size_t width) {
        sound_ = sound_ && at <= size() && width <= size() - at;
        uint64_t value = 0;
        while (sound_ && width-- > 0) value = value << 8 | byte(at + width);
        return value;
    }

    void write(size_t at, size_t width, uint64_t value) {
        for (size_t i = 0; i < width; ++i) bytes_[at + i] = static_cast<char>(value >> 8 * i & 0xFF);
    }

    /// Where the offset of a table's field is kept.
    size_t slot(size_t table, size_t field) {
        size_t const offsets = table - static_cast<size_t>(static_cast<int32_t>(read(table, 4)));
        if (read(offsets, 2) < 6 + 2 * field) sound_ = false;
        return offsets + 4 + 2 * field;
    }

    /// The table in a field that is a list of one table.
    size_t only_entry(size_t table, size_t field) {
        size_t const at = table + read(slot(table, field), 2), list = at + read(at, 4);
        if (read(list, 4) != 1 || at == table) sound_ = false;
        return list + 4 + read(list + 4, 4);
    }

    std::string bytes_;
    bool sound_ = false;
};

/// Whether the plan is now safe to load beside others. If it is not, its text is as it was.
CUDNN_FRONTEND_COLD inline bool renumber_kernel(std::string& plan) {
    // The kernel's "guid" is the last; those before it belong to binaries, and are hashes already.
    auto const value = [&](char const* key) {
        size_t const at = plan.rfind(key);
        return at == std::string::npos ? at : plan.find_first_not_of(": \t\r\n\"", at + std::strlen(key));
    };
    auto const replace = [&](char const* key, char const* ends, std::string const& text) {
        size_t const at = value(key);
        if (at != std::string::npos) plan.replace(at, plan.find_first_of(ends, at) - at, text);
    };
    size_t const guid = value("\"guid\"");
    if (guid == std::string::npos) return true;
    uint64_t number = std::strtoull(plan.c_str() + guid, nullptr, 10);
    if (number > UINT32_MAX) return true;
    size_t const text = value("\"Records\"");
    KernelRecords records(text == std::string::npos ? "" : plan.c_str() + text);
    if (!records.renumber(number)) return false;
    replace("\"guid\"", ",}", concat({static_cast<int64_t>(number)}));
    replace("\"RecordSize\"", ",}", concat({records.size()}));
    replace("\"Records\"", "\"", records.base64());
    return true;
}

/// Renumbers a user's plan, and tells whether this cuDNN may load it. If not, the reason is UNSAFE_KERNEL.
inline bool prepare_to_load(std::string& plan) { return renumber_kernel(plan) || get_backend_version() < 92400; }

constexpr char UNSAFE_KERNEL[] =
    "the plan's kernel is stored in an unknown layout, so cuDNN could take another kernel for it; build the graph "
    "again";

}  // namespace cudnn_frontend::detail
