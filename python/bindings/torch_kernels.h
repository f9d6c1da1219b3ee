// The kernels of cudnn.torch. Each is a struct that is passed whole, and whose `write` does one thread's work.
#pragma once

#include <cmath>

#include "captures.h"
#include "stream_order.h"
#include "torch_reader.h"

namespace bindings {

#define CUDNN_FRONTEND_DEVICE_CODE(...) __VA_ARGS__ constexpr char TABLES_SOURCE[] = #__VA_ARGS__;
#include "tables.inc"
#undef CUDNN_FRONTEND_DEVICE_CODE

#define CUDNN_FRONTEND_DEVICE_CODE(...) __VA_ARGS__ constexpr char DEEP_ROWS_SOURCE[] = #__VA_ARGS__;
#include "deep_rows.inc"
#undef CUDNN_FRONTEND_DEVICE_CODE

template <class Kernel>
CUDNN_FRONTEND_COLD fe::detail::Module const* compiled(int64_t sm) {
    using fe::detail::Parameters;
    constexpr size_t WORDS = sizeof(Kernel) / sizeof(int64_t);
    static_assert(Parameters::POINTERS + WORDS <= Parameters::MOST);
    constexpr bool IS_TABLES = std::is_same_v<Kernel, Tables>;
    std::string const body = fe::detail::concat({"{", TABLES_SOURCE, IS_TABLES ? "" : DEEP_ROWS_SOURCE, "((const ",
                                                 IS_TABLES ? "Tables" : "DeepRows",
                                                 "*)w)->write(blockIdx.x, gridDim.x, threadIdx.x, 256);}"});
    fe::detail::Module const* module = nullptr;
    check(fe::detail::find_kernel(body, Parameters::POINTERS, WORDS, sm, module));
    return module;
}

/// On torch's stream. `device` is the current one, or -1 for the CPU.
template <class Kernel>
void launch(Kernel const& kernel, int64_t blocks, int device) {
    using fe::detail::Parameters;
    if (device < 0) return kernel.write(0, 1, 0, 1);
    static std::map<int, fe::detail::Module const*> loaded;  // The GIL guards it.
    Parameters parameters;
    std::fill_n(parameters.values, Parameters::POINTERS, 0);
    std::memcpy(parameters.values + Parameters::POINTERS, &kernel, sizeof(kernel));
    cudaStream_t stream = torch_stream(device);
    if (auto const found = loaded.find(device); found != loaded.end())
        return check(found->second->launch(blocks, parameters, stream));
    RelaxedCapture const relaxed;  // The first launch on a GPU loads the kernel.
    fe::detail::Module const* const module = compiled<Kernel>(fe::detail::current_sm_version());
    check(module->launch(blocks, parameters, stream));
    loaded[device] = module;
}

/// Gives the tensor's device, or -1 for the CPU.
inline int describe_for_kernel(py::handle tensor, Tables::View& view) {
    DLTensor t{};
    if (!torch_reader.describe(tensor, t) || t.rank > 4 || !t.strides)
        throw py::type_error("DLPack does not describe this " + type_name(tensor));
    view.data = t.data + t.byte_offset;
    view.bytes = t.code == BOOL_CODE ? 0 : t.bits / 8;
    for (int32_t i = 0; i < 4; ++i) {
        view.dim[i] = i < t.rank ? t.shape[i] : 1;
        view.stride[i] = view.dim[i] > 1 ? t.strides[i] : 0;
    }
    return t.device_type == CPU ? -1 : t.device_id;
}

}  // namespace bindings
