// cuDNN's versions, handles and error texts.
#pragma once

#include "../core/enums.h"
#include "../core/gate.h"
#include "loader.h"

namespace cudnn_frontend::detail {

/// The version of the loaded cuDNN: 91900 for 9.19.0.
CUDNN_FRONTEND_OUTLINED inline size_t get_backend_version() { return CUDNN_FRONTEND_ENTRY(cudnnGetVersion)(); }

inline std::string get_backend_version_string() { return convert_version_to_str(get_backend_version()); }

/// While no cuDNN is loaded, the headers' version stands in for it, so that graphs can be described and checked.
CUDNN_FRONTEND_OUTLINED inline Versions versions() {
    bool const loaded = CUDNN_FRONTEND_HAS_ENTRY(cudnnGetVersion);
    return {get_compiled_version(), loaded ? get_backend_version() : get_compiled_version()};
}

inline cudnnStatus_t create_handle(cudnnHandle_t* handle) { return CUDNN_FRONTEND_ENTRY(cudnnCreate)(handle); }

inline cudnnStatus_t destroy_handle(cudnnHandle_t handle) { return CUDNN_FRONTEND_ENTRY(cudnnDestroy)(handle); }

inline cudnnStatus_t set_stream(cudnnHandle_t handle, cudaStream_t stream) {
    return CUDNN_FRONTEND_ENTRY(cudnnSetStream)(handle, stream);
}

inline cudnnStatus_t get_stream(cudnnHandle_t handle, cudaStream_t* stream) {
    return CUDNN_FRONTEND_ENTRY(cudnnGetStream)(handle, stream);
}

inline cudnnStatus_t execute_plan(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
    return CUDNN_FRONTEND_ENTRY(cudnnBackendExecute)(handle, plan, pack);
}

/// Heuristic mode B keeps state of its own that threads must not share.
inline std::mutex& mode_b_mutex() {
    static std::mutex mutex;
    return mutex;
}

inline char const* get_error_string(cudnnStatus_t status) { return CUDNN_FRONTEND_ENTRY(cudnnGetErrorString)(status); }

/// The reason for this thread's last failed call. Reading clears it.
CUDNN_FRONTEND_COLD inline std::string get_last_error_string_() {
    std::string text(size_t{64} * 1024, '\0');
    CUDNN_FRONTEND_ENTRY(cudnnGetLastErrorString)(text.data(), text.size() - 1);
    return text.substr(0, text.find('\0'));
}

/// Successful calls leave the last reason in place, so it is dropped before work whose failure will be quoted.
inline void forget_last_error() {
    char ignored[1];
    CUDNN_FRONTEND_ENTRY(cudnnGetLastErrorString)(ignored, sizeof ignored);
}

constexpr bool is_not_supported(cudnnStatus_t status) { return status / 1000 == 3; }

/// Clients search the message for cuDNN's own words, so they are quoted unchanged.
CUDNN_FRONTEND_COLD inline error_t backend_error(cudnnStatus_t status, Pieces action) {
    std::string const reason = get_last_error_string_();
    return fail(error_code_t::CUDNN_BACKEND_API_FAILED,
                {concat(action), " failed with ", get_error_string(status), reason.empty() ? "" : ": ", reason});
}

inline error_t check_cudnn(cudnnStatus_t status, char const* action) {
    return status == CUDNN_STATUS_SUCCESS ? error_t{} : backend_error(status, {action});
}

/// Converts one of our enums to the backend's.
template <class Enum, class BackendEnum>
cudnnStatus_t convert_to_cudnn_type(Enum value, BackendEnum& converted) {
    auto const* entry = _enum_info(value).find(static_cast<int64_t>(value));
    int const number = to_backend(value);
    if (number == NO_BACKEND_VALUE) return CUDNN_STATUS_BAD_PARAM;
    if (entry && !versions().has(static_cast<size_t>(entry->since))) return CUDNN_STATUS_NOT_SUPPORTED;
    // A number newer than the headers may lie outside the C enum's range, where a cast is undefined.
    static_assert(sizeof converted == sizeof number);
    std::memcpy(&converted, &number, sizeof number);
    return CUDNN_STATUS_SUCCESS;
}

inline DataType_t convert_from_cudnn_type(cudnnDataType_t value) { return from_backend<DataType_t>(value); }
inline KnobType_t convert_from_cudnn_type(cudnnBackendKnobType_t value) { return from_backend<KnobType_t>(value); }

inline PointwiseMode_t convert_from_cudnn_type(cudnnPointwiseMode_t value) {
    return from_backend<PointwiseMode_t>(value);
}

inline ReductionMode_t convert_from_cudnn_type(cudnnReduceTensorOp_t value) {
    return from_backend<ReductionMode_t>(value);
}

inline NumericalNote_t convert_from_cudnn_type(cudnnBackendNumericalNote_t value) {
    return from_backend<NumericalNote_t>(value);
}

inline BehaviorNote_t convert_from_cudnn_type(cudnnBackendBehaviorNote_t value) {
    return from_backend<BehaviorNote_t>(value);
}

}  // namespace cudnn_frontend::detail
