// What the v0 builders and their products share.
// Builders are templates, so that only programs that use them compile them. Their parameter says whether a failure
// throws, which also keeps apart the code of files built with and without exceptions.
#pragma once

#include "../backend/descriptor.h"

namespace cudnn_frontend {

/// Shares the ownership of a backend descriptor, and of all that it was made from.
class OpaqueBackendPointer {
public:
    explicit OpaqueBackendPointer(detail::Descriptor descriptor)
        : descriptor_(std::move(descriptor)), raw_(descriptor_.raw()) {}

    cudnnBackendDescriptor_t const& get_backend_descriptor() const { return raw_; }
    detail::Descriptor const& _descriptor() const { return descriptor_; }

private:
    detail::Descriptor descriptor_;
    cudnnBackendDescriptor_t raw_;
};

using ManagedOpaqueDescriptor = std::shared_ptr<OpaqueBackendPointer>;
using EngineConfigList = std::vector<ManagedOpaqueDescriptor>;
using feature_vector_t = std::vector<int64_t>;

namespace detail::v0 {

constexpr bool THROWS = CUDNN_FRONTEND_EXCEPTIONS;

template <class Type, bool>
struct Deferred {
    using type = Type;
};

/// `Type`, but not instantiated before the template that `Parameter` belongs to.
template <class Type, bool Parameter>
using Later = typename Deferred<Type, Parameter>::type;

/// An argument that is one of our enums or the backend's.
template <class Ours, class Backend>
struct Either {
    Either(Ours ours) : value(ours) {}
    Either(Backend backend) : value(from_backend<Ours>(static_cast<int>(backend))) {}

    Ours value;
};

using AnyDataType = Either<DataType_t, cudnnDataType_t>;

/// A builder with a compute type.
template <class Self>
class Computes {
public:
    Self& setComputeType(AnyDataType type) { return compute_ = type.value, static_cast<Self&>(*this); }
    Self& setMathPrecision(AnyDataType type) { return setComputeType(type); }

protected:
    DataType_t compute_ = DataType_t::FLOAT;
};

/// CUDNN_TYPE_NAN_PROPOGATION, which the headers deprecate.
constexpr int NAN_PROPAGATION_TYPE = 10;

template <bool Throws>
CUDNN_FRONTEND_COLD void report([[maybe_unused]] cudnnStatus_t status, std::string const& message) {
    log_line({"ERROR: ", message});
#if CUDNN_FRONTEND_EXCEPTIONS
    if constexpr (Throws) throw cudnnException(message.c_str(), status);
#endif
}

/// For a function with no status to return: without exceptions, the message goes to stderr.
template <bool Throws>
CUDNN_FRONTEND_COLD void complain(cudnnStatus_t status, Pieces message) {
    report<Throws>(status, concat(message));
    std::fprintf(stderr, "[cudnn_frontend] %s\n", concat(message).c_str());
}

/// Fails the descriptor with CUDNN_STATUS_BAD_PARAM unless the condition holds.
CUDNN_FRONTEND_OUTLINED inline void need(Descriptor& d, bool condition, Pieces message) {
    if (!condition) d.reject(fail(error_code_t::INVALID_VALUE, message));
}

inline cudnnStatus_t status_of(error_t const& failure) {
    return failure.code == error_code_t::GRAPH_NOT_SUPPORTED ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_BAD_PARAM;
}

/// Passes on the failure of a query.
inline void absorb(Descriptor& d, error_t const& result) {
    if (result.is_bad()) d.reject(result, status_of(result));
}

inline void refuse(Descriptor& d, Pieces message) { absorb(d, fail(error_code_t::GRAPH_NOT_SUPPORTED, message)); }

constexpr Gated numbered(int id) { return {id, 0, ""}; }

inline Descriptor start(Gated type, char const* what) {
    forget_last_error();
    return {type, what};
}

/// Stands for an input that is empty, and fails whatever it is set on.
CUDNN_FRONTEND_COLD inline Descriptor empty_input(char const* setter) {
    Descriptor d(CUDNN_BACKEND_TENSOR_DESCRIPTOR, "input");
    need(d, false, {setter, " was given an object that is null, moved from or never built"});
    return d;
}

template <class Managed>
Descriptor shared_input(Managed const& input, char const* setter) {
    return input && input->_descriptor() ? input->_descriptor() : empty_input(setter);
}

/// The copy of an array argument. Setters cannot fail, so a bad one is reported by `check`.
class Array {
public:
    void assign(int64_t count, int64_t const* first) {
        given_ = count;
        values.clear();
        for (int64_t i = 0; first && i < count; ++i) values.push_back(first[i]);
    }

    int64_t size() const { return static_cast<int64_t>(values.size()); }

    void check(Descriptor& d, char const* setter, int64_t wanted) const {
        need(d, given_ == size(), {setter, " was given a null array or a negative count (", given_, ")"});
        need(d, given_ > 0, {setter, " was not called, or was given no values"});
        need(d, given_ == wanted, {setter, " was given ", given_, " values, but ", wanted, " are needed"});
    }

    Dims values;

private:
    int64_t given_ = 0;
};

/// What `build()` gives. Copies share the descriptor.
class Product {
public:
    cudnnBackendDescriptor_t get_raw_desc() const { return descriptor_.raw(); }
    cudnnStatus_t get_status() const { return descriptor_ ? descriptor_.status() : CUDNN_STATUS_BAD_PARAM; }
    char const* get_error() const { return descriptor_ ? error_.c_str() : "the object is moved from or never built"; }
    std::string describe() const { return description_; }

    template <class Owner = OpaqueBackendPointer>
    std::shared_ptr<Owner> get_desc() const {
        return std::make_shared<Owner>(descriptor_);
    }

    Descriptor _input(char const* setter) const { return descriptor_ ? descriptor_ : empty_input(setter); }

    /// Takes the finalized or failed descriptor.
    template <bool Throws>
    void _adopt(Descriptor const& d, Pieces description) {
        descriptor_ = d;
        append(description_, description);
        if (d.ok()) return;
        error_ = concat({description_, ": ", d.error().err_msg});
        report<Throws>(d.status(), error_);
    }

private:
    Descriptor descriptor_;
    std::string description_;
    std::string error_;
};

}  // namespace detail::v0

/// Throws a cudnnException for the program's own reasons. Without exceptions, the message goes to stderr.
template <bool Throws = detail::v0::THROWS>
void set_error_and_throw_exception(std::nullptr_t, cudnnStatus_t status, char const* message) {
    detail::v0::complain<Throws>(status, {message ? message : ""});
}

/// The same if `failed`, a truth value or a function that gives one, is true.
template <class Condition, bool Throws = detail::v0::THROWS>
void throw_if(Condition failed, char const* message, cudnnStatus_t status) {
    if constexpr (std::is_invocable_v<Condition>) {
        throw_if<bool, Throws>(failed(), message, status);
    } else if (failed) {
        set_error_and_throw_exception<Throws>(nullptr, status, message);
    }
}

/// The enumerator's name.
inline std::string to_string(cudnnStatus_t status) { return detail::get_error_string(status); }

}  // namespace cudnn_frontend
