// An owned backend descriptor.
#pragma once

#include <memory>
#include <vector>

#include "cudnn_api.h"

namespace cudnn_frontend::detail {

// Numbers that the version gate supplies are passed as ints: they may lie outside the range of older headers' enums.
template <class BackendEnum>
BackendEnum as_backend_enum(int number) {
    BackendEnum value;
    static_assert(sizeof value == sizeof number);
    std::memcpy(&value, &number, sizeof number);
    return value;
}

// cuDNN answers 0 when it is asked for the number of knobs. No engine has a quarter of this.
constexpr int64_t MAX_KNOBS = 64;

/// Copies share one descriptor, which keeps alive every descriptor that was set on it.
/// The first failure sticks and turns later calls into no-ops, so a chain of calls needs one check at its end.
class Descriptor {
public:
    Descriptor() = default;

    /// `what` names the descriptor in errors, and must be a literal.
    CUDNN_FRONTEND_OUTLINED Descriptor(Gated type, char const* what) : state_(new State{what, nullptr, {}, {}, {}}) {
        if (!admit(type.since, {type.name})) return;
        auto const create = CUDNN_FRONTEND_ENTRY(cudnnBackendCreateDescriptor);
        note(create(as_backend_enum<cudnnBackendDescriptorType_t>(type.id), &state_->raw), {"creating"});
    }

    /// For reading a descriptor that someone else owns.
    static Descriptor borrow(cudnnBackendDescriptor_t raw, char const* what) {
        Descriptor view;
        view.state_.reset(new State{what, raw, {}, {}, {}, true});
        return view;
    }

    explicit operator bool() const { return state_ != nullptr; }
    cudnnBackendDescriptor_t raw() const { return state_ ? state_->raw : nullptr; }
    bool ok() const { return state_->error.is_good(); }
    error_t const& error() const { return state_->error; }
    cudnnStatus_t status() const { return state_->status; }

    /// Records a failure that was found elsewhere.
    CUDNN_FRONTEND_COLD Descriptor& reject(error_t const& error, cudnnStatus_t status = CUDNN_STATUS_BAD_PARAM) {
        if (ok()) {
            state_->error = error;
            state_->status = status;
        }
        return *this;
    }

    CUDNN_FRONTEND_OUTLINED Descriptor& set(Gated attribute, int type, size_t count, void const* values) {
        if (!ok() || !admit(attribute.since, {attribute.name})) return *this;
        note(CUDNN_FRONTEND_ENTRY(cudnnBackendSetAttribute)(
                 raw(), as_backend_enum<cudnnBackendAttributeName_t>(attribute.id),
                 as_backend_enum<cudnnBackendAttributeType_t>(type), static_cast<int64_t>(count), values),
             {"setting attribute ", attribute.id, " of"});
        record(attribute.id, type, count, values);
        return *this;
    }

    Descriptor& set(Gated attribute, bool value) { return set(attribute, CUDNN_TYPE_BOOLEAN, 1, &value); }
    Descriptor& set(Gated attribute, int32_t value) { return set(attribute, CUDNN_TYPE_INT32, 1, &value); }
    Descriptor& set(Gated attribute, int64_t value) { return set(attribute, CUDNN_TYPE_INT64, 1, &value); }
    Descriptor& set(Gated attribute, float value) { return set(attribute, CUDNN_TYPE_FLOAT, 1, &value); }
    Descriptor& set(Gated attribute, double value) { return set(attribute, CUDNN_TYPE_DOUBLE, 1, &value); }
    Descriptor& set(Gated attribute, cudnnHandle_t value) { return set(attribute, CUDNN_TYPE_HANDLE, 1, &value); }

    Descriptor& set(Gated attribute, Dims const& values) {
        return set(attribute, CUDNN_TYPE_INT64, values.size(), values.data());
    }

    Descriptor& set(Gated attribute, std::string const& text) {
        return set(attribute, CUDNN_TYPE_CHAR, text.size(), text.c_str());
    }

    template <class Enum, class = decltype(_enum_info(Enum{}))>
    Descriptor& set(Gated attribute, Enum value) {
        return set_enum(attribute, _enum_info(value), static_cast<int64_t>(value));
    }

    Descriptor& set(Gated attribute, Descriptor const& child) { return set_children(attribute, &child, 1); }

    Descriptor& set(Gated attribute, std::vector<Descriptor> const& children) {
        return set_children(attribute, children.data(), children.size());
    }

    /// PROPAGATE_NAN and its type go by number: the headers deprecate both names.
    Descriptor& propagate_nan(Gated attribute) {
        int const propagate = 1;
        return set(attribute, 10, 1, &propagate);
    }

    /// Leaves out an attribute that has its default value, so that a cuDNN from before the attribute still works.
    template <class Type>
    Descriptor& set_unless_default(Gated attribute, Type value, Type fallback) {
        return value == fallback ? *this : set(attribute, value);
    }

    CUDNN_FRONTEND_OUTLINED Descriptor& finalize() {
        if (ok()) note(CUDNN_FRONTEND_ENTRY(cudnnBackendFinalize)(raw()), {"finalizing"});
        return *this;
    }

    /// Sets a pointer to one element, which cuDNN copies.
    Descriptor& set_constant(Gated attribute, int64_t const& bytes) {
        void const* const address = &bytes;
        record(attribute.id, CUDNN_TYPE_INT64, 1, address);
        return set(attribute, CUDNN_TYPE_VOID_PTR, 1, &address);
    }

    /// Appends all that was set on this descriptor and on those that it holds, but for handles, texts and pointers.
    CUDNN_FRONTEND_OUTLINED void transcribe(std::string& out) const {
        out += state_->transcript;
        out += '(';
        for (auto const& child : state_->kept) child.transcribe(out);
        out += ')';
    }

    /// Guards a call that cuDNN does not promise to be safe for one descriptor in two threads.
    std::mutex& mutex() const { return state_->mutex; }

    /// Keeps `other` alive as long as this descriptor.
    CUDNN_FRONTEND_OUTLINED void keep(Descriptor const& other) { state_->kept.push_back(other); }

    /// Reads up to `capacity` values. A failed read does not stick.
    CUDNN_FRONTEND_OUTLINED error_t get(Gated attribute, int type, int64_t capacity, void* values,
                                        int64_t* count = nullptr) const {
        if (!ok()) return error();
        if (attribute.since) CHECK_CUDNN_FRONTEND_ERROR(versions().require(attribute.since, {attribute.name}));
        int64_t ignored = 0;
        cudnnStatus_t const result = CUDNN_FRONTEND_ENTRY(cudnnBackendGetAttribute)(
            raw(), as_backend_enum<cudnnBackendAttributeName_t>(attribute.id),
            as_backend_enum<cudnnBackendAttributeType_t>(type), capacity, count ? count : &ignored, values);
        if (result == CUDNN_STATUS_SUCCESS) return {};
        return explain(result, {"reading attribute ", attribute.id, " of"});
    }

    error_t get(Gated attribute, int64_t& value) const { return get(attribute, CUDNN_TYPE_INT64, 1, &value); }

    CUDNN_FRONTEND_OUTLINED error_t get(Gated attribute, std::string& text) const {
        int64_t size = 0;
        CHECK_CUDNN_FRONTEND_ERROR(get(attribute, CUDNN_TYPE_CHAR, 0, nullptr, &size));
        text.assign(static_cast<size_t>(size), '\0');
        CHECK_CUDNN_FRONTEND_ERROR(get(attribute, CUDNN_TYPE_CHAR, size, text.data(), &size));
        text.resize(std::strlen(text.c_str()));
        return {};
    }

    /// Reads enum values as our own numbers.
    CUDNN_FRONTEND_OUTLINED error_t get(Gated attribute, EnumInfo const& info, Dims& values) const {
        constexpr int64_t room = 128;  // Far more than any release has: the headers' own counts grow.
        int numbers[room];
        int64_t count = 0;
        CHECK_CUDNN_FRONTEND_ERROR(get(attribute, info.backend_type, room, numbers, &count));
        values.clear();
        for (int64_t i = 0; i < count && i < room; ++i) values.push_back(info.from_backend(numbers[i]));
        return {};
    }

    /// Reads descriptors of one type. With no `capacity` the backend is asked, and its answer is an upper bound.
    CUDNN_FRONTEND_OUTLINED error_t get(Gated attribute, Gated type, char const* what,
                                        std::vector<Descriptor>& children, int64_t capacity = -1) const {
        children.clear();
        if (capacity < 0) {
            CHECK_CUDNN_FRONTEND_ERROR(get(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr, &capacity));
        }
        if (capacity == 0) return {};
        std::vector<void*> handles;
        for (int64_t i = 0; i < capacity; ++i) {
            children.push_back(Descriptor(type, what));
            CHECK_CUDNN_FRONTEND_ERROR(children.back().error());
            children.back().keep(*this);
            handles.push_back(children.back().raw());
        }
        int64_t count = 0;
        CHECK_CUDNN_FRONTEND_ERROR(get(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, capacity, handles.data(), &count));
        for (; capacity > count; --capacity) children.pop_back();
        return {};
    }

private:
    struct State {
        char const* what;
        cudnnBackendDescriptor_t raw;
        cudnnStatus_t status;
        error_t error;
        std::vector<Descriptor> kept;
        bool borrowed = false;
        std::string transcript = {};
        std::mutex mutex = {};

        CUDNN_FRONTEND_OUTLINED ~State() {
            if (raw && !borrowed) CUDNN_FRONTEND_ENTRY(cudnnBackendDestroyDescriptor)(raw);
        }
    };

    // Attribute numbers are unique to a kind of descriptor, so they name that too.
    void record(int attribute, int type, size_t count, void const* values) {
        if (!ok() || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_CHAR || type == CUDNN_TYPE_VOID_PTR) return;
        size_t size = 4;
        if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE) size = 8;
        if (type == CUDNN_TYPE_BOOLEAN) size = 1;
        if (type == CUDNN_TYPE_FRACTION) size = 16;
        if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) size = 0;
        int32_t const head[] = {attribute, static_cast<int32_t>(count)};
        state_->transcript.append(reinterpret_cast<char const*>(head), sizeof head);
        if (size && count) state_->transcript.append(static_cast<char const*>(values), size * count);
    }

    CUDNN_FRONTEND_OUTLINED bool admit(size_t since, Pieces feature) {
        if (since && !versions().has(since)) reject(versions().require(since, feature), CUDNN_STATUS_NOT_SUPPORTED);
        return ok();
    }

    CUDNN_FRONTEND_COLD error_t explain(cudnnStatus_t result, Pieces action) const {
        error_t error = backend_error(result, {concat(action), " the ", state_->what});
        if (is_not_supported(result)) error.code = error_code_t::GRAPH_NOT_SUPPORTED;
        return error;
    }

    void note(cudnnStatus_t result, Pieces action) {
        if (result != CUDNN_STATUS_SUCCESS) reject(explain(result, action), result);
    }

    CUDNN_FRONTEND_OUTLINED Descriptor& set_enum(Gated attribute, EnumInfo const& info, int64_t value) {
        int const number = info.to_backend(value);
        if (number == NO_BACKEND_VALUE) {
            return reject(fail(error_code_t::INVALID_VALUE,
                               {"cuDNN has no ", info.type_name, " ", info.name_of(value), " for the ", state_->what}));
        }
        if (auto const* entry = info.find(value)) admit(static_cast<size_t>(entry->since), {entry->name});
        return set(attribute, info.backend_type, 1, &number);
    }

    CUDNN_FRONTEND_OUTLINED Descriptor& set_children(Gated attribute, Descriptor const* children, size_t count) {
        std::vector<void*> handles;
        for (auto const* child = children; child != children + count; ++child) {
            if (!child->ok()) return reject(child->error(), child->status());
            keep(*child);
            handles.push_back(child->raw());
        }
        return set(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, handles.data());
    }

    std::shared_ptr<State> state_;
};

}  // namespace cudnn_frontend::detail
