// The address in one of the buffers that Python passes to a launch, and the checks on it.
#pragma once

#include "array_check.h"
#include "dlpack.h"

namespace bindings {

/// For one call. A buffer is an int, a torch tensor, a DLPack producer or anything with `data_ptr`.
class BufferReader {
public:
    BufferReader(PyGraph const& graph, fe::detail::Overrides const* overrides) : graph_(graph), overrides_(overrides) {}

    void* address_of(py::handle object, fe::detail::Argument const& argument) { return read(object, &argument); }

    void* workspace_in(py::handle object, int64_t needed) {
        needed_ = needed;
        return read(object, nullptr);
    }

private:
    using Argument = fe::detail::Argument;

    // In these, `argument` is null for the workspace.
    void* read(py::handle object, Argument const* argument);
    void* ask(py::handle object, Argument const* argument);
    void check_device(int device, Argument const* argument);
    void check_array(Array const& array, Argument const* argument) const;

    PyGraph const& graph_;
    fe::detail::Overrides const* overrides_;
    int device_ = -1;  // That of the first buffer that is on one.
    int64_t needed_ = 0;
};

}  // namespace bindings
