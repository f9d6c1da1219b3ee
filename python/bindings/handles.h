// The handles that the library lends, and what it knows of the user's.
#pragma once

#include "bindings.h"

namespace bindings {

/// This thread's handle for `device`, which must be the current one. Between launches it is on the default stream.
cudnnHandle_t borrowed_handle(int device);

/// The same, for a thread that does not hold the GIL.
fe::error_t borrow_handle(int device, cudnnHandle_t& handle);

/// The stream of a user's handle, or none if `create_handle` made it and nobody has set one.
std::optional<cudaStream_t> own_stream(cudnnHandle_t handle);

}  // namespace bindings
