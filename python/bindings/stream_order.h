// Which stream a call runs on, and how it is ordered with the work of its arrays' libraries.
#pragma once

#include "bindings.h"

namespace bindings {

/// torch's current stream. It is the default one until torch is imported, and in a torch without CUDA.
cudaStream_t torch_stream(int device);

/// For one call. A stream that the user set on the handle is obeyed. Otherwise the call runs on its arrays' current
/// stream, and is ordered before and after with those of the arrays that have another.
class StreamOrder : fe::detail::Pinned {
public:
    StreamOrder(PyGraph const& graph, py::handle handle);
    ~StreamOrder();

    /// Learns the streams of all buffers of the call. A call with no DLPack producer on the GPU needs no survey.
    void survey(std::vector<py::handle> const& buffers);
    bool is_surveyed() const { return surveyed_; }

    /// Reads a DLPack producer, and holds its capsule. For memory that kernels use, the survey comes first.
    Buffer import_array(py::handle array, bool by_value);

    /// Null with no GPU. With no handle of the user's, `device` is made current for the call, unless it is -1.
    cudnnHandle_t handle(int device);

    /// After `handle`. The launch follows.
    void begin();

    /// After the launch of `plan`.
    void end(std::shared_ptr<const fe::detail::Launch> const& plan);

    /// In place of `begin` and `end`, for a plan that was written into a CUDA graph. It is null for an update.
    void leave_with(cudaGraph_t graph, std::shared_ptr<const fe::detail::Launch> const& plan);

    /// After `begin` or the survey.
    cudaStream_t stream() const { return stream_ ? stream_ : cudaStreamLegacy; }

private:
    void join();

    PyGraph const& graph_;
    cudnnHandle_t handle_;
    cudaStream_t stream_ = nullptr;
    int device_ = -1;
    int device_before_ = -1;  // Set if the device was changed.
    bool follows_arrays_ = true;
    bool handle_moved_ = false;
    bool surveyed_ = false;
    bool capturing_ = false;
    bool must_wait_ = false;
    std::vector<cudaStream_t> others_;    // The arrays' other streams.
    std::vector<PyObject*> with_stream_;  // The producers that name theirs.
    std::vector<py::object> capsules_;
};

}  // namespace bindings
