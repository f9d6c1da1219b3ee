// Error values and exceptions.
#pragma once

#include <cudnn.h>

#include <cstdio>
#include <stdexcept>
#include <utility>

#include "log.h"

namespace cudnn_frontend {

// clang-format off
#define CUDNN_FRONTEND_LIST(X) \
    X(OK, -1, 0) X(ATTRIBUTE_NOT_SET, -1, 0) X(SHAPE_DEDUCTION_FAILED, -1, 0) X(INVALID_TENSOR_NAME, -1, 0) \
    X(INVALID_VARIANT_PACK, -1, 0) X(GRAPH_NOT_SUPPORTED, -1, 0) X(GRAPH_EXECUTION_PLAN_CREATION_FAILED, -1, 0) \
    X(GRAPH_EXECUTION_FAILED, -1, 0) X(HEURISTIC_QUERY_FAILED, -1, 0) X(UNSUPPORTED_GRAPH_FORMAT, -1, 0) \
    X(CUDA_API_FAILED, -1, 0) X(CUDNN_BACKEND_API_FAILED, -1, 0) X(INVALID_CUDA_DEVICE, -1, 0) \
    X(HANDLE_ERROR, -1, 0) X(INVALID_VALUE, -1, 0) X(NVRTC_COMPILATION_FAILED, -1, 0)
enum class [[nodiscard]] error_code_t { CUDNN_FRONTEND_LIST(CUDNN_FRONTEND_ENUM_MEMBER) };
CUDNN_FRONTEND_ENUM_INFO(error_code_t, -1, CUDNN_FRONTEND_LIST)
#undef CUDNN_FRONTEND_LIST
// clang-format on

/// The result of a step: OK, or a code with a message that names the culprit.
struct CUDNN_FRONTEND_NODISCARD error_object {
    error_code_t code = error_code_t::OK;
    std::string err_msg;

    error_object() = default;
    error_object(error_code_t error_code, std::string message) : code(error_code), err_msg(std::move(message)) {}

    bool is_good() const { return code == error_code_t::OK; }
    bool is_bad() const { return !is_good(); }
    error_code_t get_code() const { return code; }
    std::string get_message() const { return err_msg; }
    bool operator==(error_code_t other) const { return code == other; }
    bool operator!=(error_code_t other) const { return code != other; }
};
using error_t = error_object;

inline std::ostream& operator<<(std::ostream& out, error_t const& error) {
    out << error.code;
    return error.err_msg.empty() ? out : out << ": " << error.err_msg;
}

/// A failed cuDNN call, where no error_t can be returned.
class cudnnException : public std::runtime_error {
public:
    cudnnException(char const* message, cudnnStatus_t status) : std::runtime_error(message), error_status(status) {}
    cudnnStatus_t getCudnnStatus() const { return error_status; }

    cudnnStatus_t error_status;
};

/// The request is valid, but nothing implements it on this GPU and cuDNN version.
class cudnnGraphNotSupportedException : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

namespace detail {

/// Every error of the library is made here.
CUDNN_FRONTEND_COLD inline error_t fail(error_code_t code, Pieces message) { return {code, concat(message)}; }

/// Puts the place where an error happened in front of its message.
CUDNN_FRONTEND_COLD inline error_t within(Pieces place, error_t const& error) {
    return fail(error.code, {concat(place), ": ", error.err_msg});
}

/// The one exit for errors that cannot be returned: it throws or, with exceptions off, aborts.
[[noreturn]] CUDNN_FRONTEND_THROW_ABI CUDNN_FRONTEND_COLD inline void raise(error_t const& error) {
    log_line({"ERROR: ", error.code, ": ", error.err_msg});
#if CUDNN_FRONTEND_EXCEPTIONS
    if (error.code == error_code_t::GRAPH_NOT_SUPPORTED) throw cudnnGraphNotSupportedException(error.err_msg);
    throw std::runtime_error(error.err_msg);
#else
    std::fprintf(stderr, "[cudnn_frontend] %s\n", error.err_msg.c_str());
    std::abort();
#endif
}

}  // namespace detail
}  // namespace cudnn_frontend

/// Returns a bad result to the caller.
#define CHECK_CUDNN_FRONTEND_ERROR(...)                                   \
    do {                                                                  \
        ::cudnn_frontend::error_t cudnn_frontend_result = (__VA_ARGS__);  \
        if (cudnn_frontend_result.is_bad()) return cudnn_frontend_result; \
    } while (0)

#define RETURN_CUDNN_FRONTEND_ERROR_IF(condition, code, message)        \
    do {                                                                \
        if (condition) return ::cudnn_frontend::error_t{code, message}; \
    } while (0)

/// For use inside the namespace. Returns the error `code`, with the remaining arguments as its message, unless the
/// condition holds.
#define CUDNN_FRONTEND_REQUIRE(condition, code, ...)                              \
    do {                                                                          \
        if (!(condition)) return detail::fail(error_code_t::code, {__VA_ARGS__}); \
    } while (0)
