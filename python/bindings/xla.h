// The part of XLA's foreign function interface that our handler uses. A test compares it with jaxlib's header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace bindings::xla {

constexpr int MAJOR_VERSION = 0, MINOR_VERSION = 3;
constexpr int METADATA_QUERY = 1;
constexpr int FAILED_PRECONDITION = 9;
constexpr uint32_t MAY_BE_CAPTURED = 1;

enum Stage { INSTANTIATE = 0, INITIALIZE = 2, EXECUTE = 3 };

struct Error;
struct Context;
struct Api;

struct Extension {
    size_t size;
    int type;
    Extension* next;
};

/// Most records begin with this.
struct Head {
    size_t size;
    Extension* extension;
};

struct Version {
    Head head;
    int major, minor;
};

struct Metadata {
    size_t size;
    Version version;
    uint32_t traits;
    int64_t state_type;
};

struct MetadataQuery {
    Extension base;
    Metadata* answer;
};

struct Buffer {
    Head head;
    int type;
    void* data;
    int64_t rank;
    int64_t const* dims;
};

/// The operands or the results of a call.
struct Buffers {
    Head head;
    int64_t count;
    int const* kinds;
    Buffer const* const* items;
};

struct Text {
    char const* data;
    size_t size;
};

struct Array {
    int type;
    size_t count;
    void* data;
};

/// They are sorted by name.
struct Attributes {
    Head head;
    int64_t count;
    int const* kinds;
    Text const* const* names;
    void const* const* values;
};

struct Frame {
    Head head;
    Api const* api;
    Context* context;
    Stage stage;
    Buffers operands, results;
    Attributes attributes;
};

struct NewError {
    Head head;
    char const* message;
    int code;
};

struct StreamQuery {
    Head head;
    Context* context;
    void* stream;
};

struct StateAccess {
    Head head;
    Context* context;
    Stage stage;
    int64_t* type;
    void* state;
};

struct TypeInfo {
    Head head;
    void (*destroy)(void*);
};

struct Api {
    Head head;
    Version version;
    void* internal;
    Error* (*create_error)(NewError*);
    void* unused_before_stream[3];
    Error* (*get_stream)(StreamQuery*);
    void* unused_before_state[2];
    Error* (*set_state)(StateAccess*);
    Error* (*get_state)(StateAccess*);
};

template <class Record>
constexpr Head HEAD{sizeof(Record), nullptr};

}  // namespace bindings::xla
