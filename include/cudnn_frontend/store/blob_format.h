// The bytes of a plan blob: a header, then one Value. Numbers are 64-bit little-endian.
//
//   "CUDNNFEP", format version, length of the body, FNV-1a of the body, body
//   value = kind (one byte), then: BOOL, INTEGER, REAL: a number; TEXT: length, bytes;
//           LIST: count, values; RECORD: count, then for each its key (length, bytes) and its value
#pragma once

#include "../core/limits.h"

namespace cudnn_frontend::detail {

using Bytes = std::vector<uint8_t>;

constexpr int64_t BLOB_VERSION = 2;
constexpr char BLOB_MAGIC[] = "CUDNNFEP";
constexpr size_t BLOB_HEADER_BYTES = 32;

inline void put_number(std::string& out, uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) out += static_cast<char>(number >> shift & 0xFF);
}

inline uint64_t number_at(std::string const& bytes, size_t at) {
    uint64_t number = 0;
    for (size_t i = 8; i-- > 0;) number = number << 8 | static_cast<unsigned char>(bytes[at + i]);
    return number;
}

inline void put_text(std::string& out, std::string const& text) {
    put_number(out, text.size());
    out += text;
}

inline void put_value(std::string& out, Value const& value) {
    out += static_cast<char>(value.kind);
    auto number =
        static_cast<uint64_t>(value.kind >= Value::LIST ? static_cast<int64_t>(value.items.size()) : value.integer);
    if (value.kind == Value::REAL) std::memcpy(&number, &value.real, sizeof number);
    if (value.kind == Value::TEXT) return put_text(out, value.text);
    if (value.kind != Value::NOTHING) put_number(out, number);
    for (auto const& item : value.items) {
        if (value.kind == Value::RECORD) put_text(out, item.key);
        put_value(out, item);
    }
}

inline Bytes pack_blob(Value const& value, int64_t version = BLOB_VERSION) {
    std::string body;
    put_value(body, value);
    std::string blob = BLOB_MAGIC;
    put_number(blob, static_cast<uint64_t>(version));
    put_number(blob, body.size());
    put_number(blob, hash_bytes(body.data(), body.size()));
    blob += body;
    return {blob.begin(), blob.end()};
}

/// Trusts no length, and allocates only for bytes that are really there.
class BlobParser {
public:
    explicit BlobParser(Bytes const& bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

    error_t parse(Value& value) {
        size_t const total = left();
        CUDNN_FRONTEND_REQUIRE(total > 0, UNSUPPORTED_GRAPH_FORMAT, "the plan blob is empty");
        CUDNN_FRONTEND_REQUIRE(std::memcmp(at_, BLOB_MAGIC, total < 8 ? total : 8) == 0, UNSUPPORTED_GRAPH_FORMAT,
                               "the data is no plan blob of this library: it does not start with \"", BLOB_MAGIC,
                               "\". Build the graph and serialize it again");
        CUDNN_FRONTEND_REQUIRE(total >= BLOB_HEADER_BYTES, UNSUPPORTED_GRAPH_FORMAT,
                               "the plan blob is truncated after ", total, " bytes");
        Tally tally{total};
        if (tally.check().is_bad()) return refuse(tally.check());
        number();
        version = number();
        uint64_t const length = number();
        uint64_t const checksum = number();
        CUDNN_FRONTEND_REQUIRE(version >= 1 && version <= BLOB_VERSION, UNSUPPORTED_GRAPH_FORMAT,
                               "the plan blob has format version ", version, ", and this release reads versions 1 to ",
                               BLOB_VERSION);
        CUDNN_FRONTEND_REQUIRE(length == left(), UNSUPPORTED_GRAPH_FORMAT, "the plan blob ",
                               length > left() ? "is truncated" : "has bytes after its end", ": it is ", total,
                               " bytes long, not ", length + BLOB_HEADER_BYTES);
        CUDNN_FRONTEND_REQUIRE(checksum == hash_bytes(at_, left()), UNSUPPORTED_GRAPH_FORMAT,
                               "the plan blob is corrupt: its checksum does not match");
        uint8_t const* const body = at_;
        error_t size = skip(tally, 0);
        if (size.is_bad()) return refuse(size);
        CUDNN_FRONTEND_REQUIRE(sound_ && left() == 0, UNSUPPORTED_GRAPH_FORMAT, "the plan blob is corrupt at byte ",
                               total - left());
        at_ = body;
        read(value);
        size = Tally().add(value);
        return size.is_bad() ? refuse(size) : size;
    }

    uint64_t version = 0;  ///< Of the blob that was parsed.

private:
    static error_t refuse(error_t const& cause) { return within({"the plan blob cannot be read"}, cause); }

    size_t left() const { return static_cast<size_t>(end_ - at_); }
    bool have(uint64_t bytes) { return sound_ = sound_ && bytes <= left(); }

    uint64_t number() {
        uint64_t value = 0;
        for (int shift = 0; shift < 64 && have(1); shift += 8) value |= uint64_t{*at_++} << shift;
        return value;
    }

    void text(std::string* out) {
        uint64_t const length = number();
        if (!have(length)) return;
        if (out) out->assign(reinterpret_cast<char const*>(at_), length);
        at_ += length;
    }

    /// Goes over one value and copies nothing. The error is that of a limit; any other fault clears `sound_`.
    error_t skip(Tally& tally, int depth) {
        sound_ = have(1) && *at_ <= Value::RECORD;
        uint8_t const kind = sound_ ? *at_++ : uint8_t{Value::NOTHING};
        if (kind == Value::TEXT) text(nullptr);
        uint64_t const bits = kind == Value::NOTHING || kind == Value::TEXT ? 0 : number();
        uint64_t const count = kind >= Value::LIST && have(bits) ? bits : 0;
        tally.values += count;
        CHECK_CUDNN_FRONTEND_ERROR(tally.check(depth));
        for (uint64_t i = 0; i < count && sound_; ++i) {
            if (kind == Value::RECORD) text(nullptr);
            CHECK_CUDNN_FRONTEND_ERROR(skip(tally, depth + 1));
        }
        return {};
    }

    /// For bytes that `skip` has passed.
    void read(Value& value) {
        value.kind = static_cast<Value::Kind>(*at_++);
        if (value.kind == Value::NOTHING) return;
        if (value.kind == Value::TEXT) return text(&value.text);
        uint64_t const bits = number();
        if (value.kind == Value::REAL) std::memcpy(&value.real, &bits, sizeof bits);
        if (value.kind < Value::REAL) value.integer = static_cast<int64_t>(bits);
        if (value.kind >= Value::LIST) value.items = std::vector<Value>(bits);
        for (auto& item : value.items) {
            if (value.kind == Value::RECORD) text(&item.key);
            read(item);
        }
    }

    uint8_t const* at_;
    uint8_t const* end_;
    bool sound_ = true;
};

}  // namespace cudnn_frontend::detail
