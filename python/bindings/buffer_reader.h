// The address in one of the buffers that Python passes to a launch, and the checks on it.
#pragma once

#include "array_check.h"
#include "bool_arrays.h"
#include "dlpack.h"
#include "stream_order.h"

namespace bindings {

/// What Python passed for a plan's arguments, in their order, and for its workspace.
struct Passed {
    fe::detail::Layout const& layout;
    fe::detail::Pointers objects;
    py::handle workspace;

    py::handle operator[](size_t position) { return static_cast<PyObject*>(objects[position]); }
};

/// For one call. A buffer is an int, a torch tensor, a DLPack producer or anything with `data_ptr`.
class BufferReader {
public:
    BufferReader(PyGraph const& graph, Passed& passed, StreamOrder& order, fe::detail::Overrides const* overrides)
        : graph_(graph), passed_(passed), order_(order), overrides_(overrides) {}

    void* address_of(size_t position) { return read(passed_[position], &passed_.layout.arguments[position]); }

    void* workspace(int64_t needed) {
        needed_ = needed;
        return read(passed_.workspace, nullptr);
    }

    /// The size of the workspace that was read, or -1 if it was not checked.
    int64_t workspace_bytes() const { return workspace_bytes_; }

    /// The GPU of the arrays, or -1 if none told it.
    int device() const { return device_; }

    BoolArrays& bool_arrays() { return bool_arrays_; }

private:
    using Argument = fe::detail::Argument;

    // In these, `argument` is null for the workspace.
    void* read(py::handle object, Argument const* argument);
    void* ask(py::handle object, Argument const* argument);
    Buffer ask_torch(py::handle object, Argument const* argument, bool on_gpu) const;
    Buffer ask_producer(py::handle object, bool by_value);
    void check_device(int device, Argument const* argument);
    void check_array(Array const& array, Argument const* argument);
    void add_bools(Buffer const& buffer, Array const& array, Argument const& argument);

    PyGraph const& graph_;
    Passed& passed_;
    StreamOrder& order_;
    fe::detail::Overrides const* overrides_;
    int device_ = -1;  // That of the first buffer that is on one.
    int64_t needed_ = 0;
    int64_t workspace_bytes_ = -1;
    BoolArrays bool_arrays_;
};

}  // namespace bindings
