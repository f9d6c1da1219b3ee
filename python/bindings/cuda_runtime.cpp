// Device memory for cudnn.verify and cudnn.reference, through the CUDA runtime that the library itself uses.
#include "bindings.h"

namespace bindings {
namespace {

/// Other threads run meanwhile, since these calls may wait for the GPU.
template <class Function, class... Arguments>
void call_runtime(char const* name, Function function, Arguments... arguments) {
    auto const unlocked = [&] {
        py::gil_scoped_release const release;
        return function(arguments...);
    };
    check(fe::detail::check_cuda(unlocked(), name));
}

}  // namespace

void bind_cuda_runtime(py::module_& module) {
    module.def("_cuda_device_count", [] {
        int count = 0;
        call_runtime("cudaGetDeviceCount", CUDNN_FRONTEND_ENTRY(cudaGetDeviceCount), &count);
        return count;
    });
    module.def("_cuda_allocate", [](size_t bytes) {
        void* address = nullptr;
        using Allocate = cudaError_t (*)(void**, size_t);
        call_runtime("cudaMalloc", CUDNN_FRONTEND_OVERLOADED_ENTRY(Allocate, cudaMalloc), &address, bytes);
        return reinterpret_cast<uintptr_t>(address);
    });
    module.def("_cuda_free", [](py::handle address) {
        call_runtime("cudaFree", CUDNN_FRONTEND_ENTRY(cudaFree), to_address(address));
    });
    module.def("_cuda_fill", [](py::handle address, int byte, size_t bytes) {
        call_runtime("cudaMemset", CUDNN_FRONTEND_ENTRY(cudaMemset), to_address(address), byte, bytes);
    });
    module.def("_cuda_copy", [](py::handle target, py::handle source, size_t bytes) {
        call_runtime("cudaMemcpy", CUDNN_FRONTEND_ENTRY(cudaMemcpy), to_address(target), to_address(source), bytes,
                     cudaMemcpyDefault);
    });
    module.def("_cuda_synchronize",
               [] { call_runtime("cudaDeviceSynchronize", CUDNN_FRONTEND_ENTRY(cudaDeviceSynchronize)); });
}

}  // namespace bindings
