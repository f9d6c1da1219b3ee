// What the binding files share.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#define CUDNN_FRONTEND_DESCRIBE_FAULTS
#include <cudnn_frontend.h>

#include "enums.h"

namespace bindings {

namespace py = pybind11;
namespace fe = cudnn_frontend;
using namespace py::literals;
using fe::detail::Dims;
using fe::detail::Tensor;
using fe::graph::Tensor_attributes;

/// True unless CUDNN_FRONTEND_CHECK_BUFFERS is 0.
bool checks_buffers_by_default();

/// A graph with the handle that it was made with, which may be None.
struct PyGraph {
    std::shared_ptr<fe::graph::Graph> graph = std::make_shared<fe::graph::Graph>();
    py::object handle = py::none();
    bool build_begun = false;  ///< By `build()` with no modes, which asking for the workspace size then completes.
    bool check_buffers = checks_buffers_by_default();
    bool replay_expected = false;  ///< Its launches will be captured, so building also loads the kernels.
    int device = -1;               ///< The GPU that it was built on, or -1.

    fe::graph::Graph* operator->() const { return graph.get(); }

    /// `given` if it is not None, else the graph's handle, which may be null.
    cudnnHandle_t users_handle(py::handle given) const;

    /// That, or else the library's own. Null where there is no GPU.
    cudnnHandle_t choose_handle(py::handle given = py::none()) const;

    /// The cudnn.pygraph that this is part of.
    py::object in_python() const { return py::cast(this, py::return_value_policy::reference); }
};
using GraphClass = py::class_<PyGraph>;

/// Raises the Python exception that stands for the error's code.
[[noreturn]] void raise(fe::error_t const& error);

/// For what is asked of one engine. Programs catch its refusal as a RuntimeError too.
void check_engine(fe::error_t const& result);

inline void check(fe::error_t const& result) {
    if (result.is_bad()) raise(result);
}

/// Text that may not be valid UTF-8.
py::str to_str(std::string const& text);

std::string type_name(py::handle object);

/// Takes an int, an object with a `backend_handle`, or None. Refuses a destroyed cudnn.Handle.
cudnnHandle_t to_handle(py::handle object);

void* to_address(py::handle integer);

/// Takes a data_type, or a framework's dtype.
fe::DataType_t to_data_type(py::handle object);

/// What an object with `__dlpack__` shows of itself.
struct Buffer {
    void* address = nullptr;
    bool on_host = false;    ///< Plain host memory, which kernels cannot read.
    bool on_device = false;  ///< Device memory, which the host cannot read.
    fe::DataType_t type = fe::DataType_t::NOT_SET;
    Dims dims, strides;
    int64_t bits = 0;    ///< Of an element; 0 if the buffer does not describe itself.
    bool plain = false;  ///< Integers or bare bits.
    int device = -1;     ///< Its GPU, or -1 for memory that every GPU reads.
    py::object capsule;  ///< It may be the only owner of the memory.
};

/// In place of a stream, it asks a DLPack producer to order nothing.
constexpr intptr_t UNORDERED = -1;

/// A producer on the GPU makes `stream` wait for its work on the array.
Buffer read_dlpack(py::handle object, intptr_t stream = UNORDERED);

void bind_errors(py::module_& module);
void bind_enums(py::module_& module);
void bind_backend(py::module_& module);
void bind_cuda_runtime(py::module_& module);
void bind_handles(py::module_& module);
void bind_tensor(py::module_& module);
void bind_attention_support(py::module_& module);
void bind_cache(py::module_& module);
void bind_recipes(py::module_& module);
void bind_shortcuts(py::module_& module);
void bind_xla(py::module_& module);
void bind_structure(GraphClass& graph);
void bind_introspection(GraphClass& graph);
void bind_plans(py::module_& module, GraphClass& graph);
void bind_execution(GraphClass& graph);
void bind_backward(GraphClass& graph);
void bind_tuning(GraphClass& graph);
void bind_explain(py::module_& module, GraphClass& graph);

}  // namespace bindings
