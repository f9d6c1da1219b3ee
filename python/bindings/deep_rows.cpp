// Launches the kernel of deep_rows.inc.
#include "torch_kernels.h"

namespace bindings {
namespace {

void sum_deep_rows(std::array<py::handle, DeepRows::VIEWS> const& tensors, int64_t left, int64_t right,
                   bool bottom_right, bool is_half, float scale, float softcap, float deep) {
    DeepRows kernel{{}, left, right, bottom_right, is_half, scale, softcap, deep};
    torch_reader.learn_from(tensors[DeepRows::SUMS]);
    int device = -1;
    for (size_t i = 0; i < tensors.size(); ++i) {
        if (!tensors[i].is_none()) device = describe_for_kernel(tensors[i], kernel.views[i]);
    }
    auto const& dim = kernel.views[DeepRows::SUMS].dim;
    launch(kernel, std::min<int64_t>(dim[0] * dim[1] * dim[2] / fe::detail::Module::THREADS + 1, 1 << 16), device);
}

}  // namespace

void bind_deep_rows(py::module_& module) {
    module.def("_sum_deep_rows", &sum_deep_rows);
    module.def("_compile_deep_rows", [](int64_t sm) { return py::bytes(compiled<DeepRows>(sm)->cubin()); });
}

}  // namespace bindings
