// Stream captures, and keeping alive what a CUDA graph uses.
#pragma once

#include "bindings.h"

namespace bindings {

/// While it lives, this thread may make the calls that a capture in progress would forbid.
class RelaxedCapture : fe::detail::Pinned {
public:
    RelaxedCapture() { exchange(); }
    ~RelaxedCapture() { exchange(); }

private:
    // It fails only with no GPU, which the call that it guards reports.
    void exchange() { (void)fe::detail::check_cuda(exchange_(&mode_), ""); }

    cudaError_t (*exchange_)(cudaStreamCaptureMode*) = CUDNN_FRONTEND_ENTRY(cudaThreadExchangeStreamCaptureMode);
    cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// The CUDA graph that a stream is being captured into.
cudaGraph_t captured_graph(cudaStream_t stream);

/// Holds a plan, with its kernels and constants, and DLPack capsules, until the CUDA graph and all that was
/// instantiated from it are destroyed.
void keep_with(cudaGraph_t graph, std::shared_ptr<const fe::detail::Launch> plan, std::vector<py::object> capsules);

/// Drops what destroyed CUDA graphs held. Unloading kernels can break a capture, so this is for where plans are made.
void release_kept();

}  // namespace bindings
