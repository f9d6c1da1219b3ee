// Running a graph on Python's buffers.
#include "bindings.h"

namespace bindings {
namespace {

using fe::detail::Argument;
using fe::detail::Launch;
using fe::detail::Pointers;
using Index = std::optional<int64_t>;
using Uids = std::optional<Dims>;
using Shapes = std::optional<std::vector<Dims>>;

[[noreturn]] void refuse(Argument const* argument, char const* fault) {
    std::string const what =
        argument ? fe::detail::concat({"the buffer for tensor ", argument->tensor}) : "the workspace";
    throw py::value_error(what + fault);
}

/// The address in an int, a torch tensor or a DLPack producer. `argument` is null for the workspace.
void* address_of(py::handle object, Argument const* argument) {
    if (PyLong_Check(object.ptr())) return to_address(object);
    if (object.is_none()) return nullptr;
    static PyObject* const data_ptr = PyUnicode_InternFromString("data_ptr");
    static PyObject* const is_cuda = PyUnicode_InternFromString("is_cuda");

    bool const by_value = argument && argument->by_value;
    Buffer buffer;
    // A torch tensor is asked directly: that is faster than DLPack, and works with gradients and every dtype.
    py::object const on_gpu = py::getattr(object, is_cuda, py::none());
    if (!on_gpu.is_none()) {
        auto const address = py::reinterpret_steal<py::object>(PyObject_CallMethodNoArgs(object.ptr(), data_ptr));
        if (!address) throw py::error_already_set();
        buffer.address = to_address(address);
        buffer.on_device = on_gpu.ptr() == Py_True;
        buffer.on_host = !buffer.on_device && !by_value && !py::bool_(object.attr("is_pinned")());
    } else if (py::hasattr(object, "__dlpack__")) {
        buffer = read_dlpack(object);
        if (fe::detail::volume(buffer.dims) == 0) return nullptr;
    } else if (py::hasattr(object, data_ptr)) {
        return to_address(object.attr(data_ptr)());
    } else if (PyIndex_Check(object.ptr())) {
        return to_address(object);
    } else {
        refuse(argument, (" must be an address, a torch tensor or have __dlpack__, not " + type_name(object)).c_str());
    }
    if (by_value && buffer.on_device)
        refuse(argument, " is on the GPU, but the tensor is passed by value, from the host");
    if (!by_value && buffer.on_host && buffer.address) refuse(argument, " is in host memory; it must be on the GPU");
    return buffer.address;
}

/// The position of the argument that a key stands for, or -1 if the graph does not use it.
int64_t position_of(py::handle key, fe::detail::Layout const& layout, bool& exact) {
    exact = true;
    if (key.is_none()) return -1;
    if (PyLong_Check(key.ptr())) return layout.find(key.cast<int64_t>());
    py::detail::make_caster<Tensor_attributes> caster;
    if (caster.load(key, false)) {
        Tensor_attributes const& tensor = caster;
        int64_t const position = tensor.has_uid() ? layout.find(tensor.get_uid()) : -1;
        exact = position >= 0 && layout.arguments[static_cast<size_t>(position)].tensor.get() == &tensor;
        return position;
    }
    if (!py::isinstance<py::str>(key)) {
        if (PyIndex_Check(key.ptr())) return layout.find(key.cast<int64_t>());
        throw py::type_error("a key must be a cudnn.tensor, a uid or a name, not " + type_name(key));
    }
    auto const name = key.cast<std::string>();
    int64_t position = -1;
    for (auto const& argument : layout.arguments) {
        if (argument.tensor->get_name() != name) continue;
        if (position >= 0)
            throw py::value_error("several tensors are named '" + name + "'; use tensors or uids as keys");
        position = layout.find(argument.uid);
    }
    return position;
}

/// The addresses in a mapping, in the order of a plan's arguments.
class Addresses {
public:
    Addresses(PyGraph const& graph, Index index, py::handle buffers)
        : launch_(launch_of(graph, index)), count_(launch_.layout().arguments.size()), addresses_(count_) {
        Pointers objects(count_);
        std::fill_n(objects.data(), count_, nullptr);
        py::dict const mapping(py::reinterpret_borrow<py::object>(buffers));
        for (auto const& entry : mapping) {
            bool exact = true;
            int64_t const position = position_of(entry.first, launch_.layout(), exact);
            // Another graph's tensor with the same uid counts only where this graph's own is absent.
            if (position >= 0 && (exact || !objects[static_cast<size_t>(position)])) {
                objects[static_cast<size_t>(position)] = entry.second.ptr();
            }
        }
        for (size_t i = 0; i < count_; ++i) {
            if (!objects[i]) raise(launch_.missing(i));
            addresses_[i] = address_of(static_cast<PyObject*>(objects[i]), &launch_.layout().arguments[i]);
        }
    }

    fe::detail::SortedPointers sorted() { return {addresses_.data(), static_cast<int64_t>(count_)}; }

    /// Whatever is passed is ignored if the plan needs none.
    void* workspace(py::handle object, int64_t needed) const {
        return needed > 0 ? address_of(object, nullptr) : nullptr;
    }
    int64_t workspace_bytes() const { return launch_.workspace_bytes(); }

private:
    static Launch const& launch_of(PyGraph const& graph, Index index) {
        Launch const* launch = graph->_state.plans.launch(index);
        if (!launch) raise(graph->_state.plans.not_built(index));
        return *launch;
    }

    Launch const& launch_;
    size_t count_;
    Pointers addresses_;
};

fe::detail::Overrides overrides_of(Uids const& uids, Shapes const& shapes, Shapes const& strides) {
    static Dims const no_uids;
    static std::vector<Dims> const no_shapes;
    return {uids ? *uids : no_uids, shapes ? *shapes : no_shapes, strides ? *strides : no_shapes};
}

void execute(PyGraph const& self, py::handle buffers, py::handle workspace, Index index, py::handle handle,
             fe::detail::Overrides const& overrides) {
    Addresses addresses(self, index, buffers);
    void* const scratch = addresses.workspace(workspace, overrides.empty() ? addresses.workspace_bytes() : 1);
    cudnnHandle_t chosen = self.choose_handle(handle);
    fe::error_t result;
    {
        py::gil_scoped_release const released;
        result = self->_state.execute(chosen, addresses.sorted(), scratch, index, self->context._settings, overrides);
    }
    check(result);
}

auto cuda_graph_writer(bool update) {
    return
        [update](PyGraph const& self, py::handle handle, py::handle buffers, py::handle workspace, py::handle graph) {
            Addresses addresses(self, {}, buffers);
            void* const scratch = addresses.workspace(workspace, addresses.workspace_bytes());
            check(self->_state.write_cuda_graph(self.choose_handle(handle), addresses.sorted(), scratch,
                                                static_cast<cudaGraph_t>(to_address(graph)), update));
        };
}

int64_t workspace_size(PyGraph const& self, Index index, py::handle handle, fe::detail::Overrides const& overrides) {
    int64_t bytes = 0;
    cudnnHandle_t chosen = overrides.empty() ? nullptr : self.choose_handle(handle);
    check(self->_state.workspace_size(chosen, index, self->context._settings, overrides, bytes));
    return bytes;
}

}  // namespace

void bind_execution(GraphClass& graph) {
    auto const none = py::none();
    auto const handle_arg = "handle"_a = none;
    auto const uids_arg = "override_uids"_a = none;
    auto const shapes_arg = "override_shapes"_a = none;
    auto const strides_arg = "override_strides"_a = none;
    graph
        .def("populate_cuda_graph", cuda_graph_writer(false), "handle"_a, "var_pack"_a, "workspace"_a, "cuda_graph"_a,
             "Fills an empty CUDA graph, given as an int, with the selected plan.")
        .def("update_cuda_graph", cuda_graph_writer(true), "handle"_a, "var_pack"_a, "workspace"_a, "cuda_graph"_a,
             "Puts other buffers into a CUDA graph that populate_cuda_graph filled.")
        .def(
            "execute",
            [](PyGraph const& self, py::handle buffers, py::handle workspace, py::handle handle, Uids const& uids,
               Shapes const& shapes, Shapes const& strides) {
                execute(self, buffers, workspace, {}, handle, overrides_of(uids, shapes, strides));
            },
            "tensor_to_device_buffer"_a, "workspace"_a = none, handle_arg, uids_arg, shapes_arg, strides_arg,
            "Enqueues the selected plan on the handle's stream. Keys are tensors, uids or names; values are torch\n"
            "tensors, DLPack producers or addresses.")
        .def(
            "execute_plan_at_index",
            [](PyGraph const& self, py::handle buffers, py::handle workspace, int64_t index, py::handle handle,
               Uids const& uids, Shapes const& shapes, Shapes const& strides) {
                execute(self, buffers, workspace, index, handle, overrides_of(uids, shapes, strides));
            },
            "tensor_to_device_buffer"_a, "workspace"_a, "index"_a, handle_arg, uids_arg, shapes_arg, strides_arg)
        .def(
            "get_workspace_size",
            [](PyGraph const& self, py::handle handle, Uids const& uids, Shapes const& shapes, Shapes const& strides) {
                return workspace_size(self, {}, handle, overrides_of(uids, shapes, strides));
            },
            handle_arg, uids_arg, shapes_arg, strides_arg, "The bytes that the selected plan needs.")
        .def(
            "get_workspace_size_plan_at_index",
            [](PyGraph const& self, int64_t index, py::handle handle, Uids const& uids, Shapes const& shapes,
               Shapes const& strides) {
                return workspace_size(self, index, handle, overrides_of(uids, shapes, strides));
            },
            "index"_a, handle_arg, uids_arg, shapes_arg, strides_arg)
        .def(
            "get_autotune_workspace_size", [](PyGraph const& self) { return self->get_autotune_workspace_size(); },
            "The bytes that are enough for every built plan.")
        .def(
            "autotune",
            [](PyGraph& self, py::handle buffers, py::handle workspace, py::handle handle) {
                Addresses addresses(self, {}, buffers);
                void* const scratch = addresses.workspace(workspace, self->get_autotune_workspace_size());
                check(self->_state.autotune(self.choose_handle(handle), addresses.sorted(), scratch));
            },
            "tensor_to_device_buffer"_a, "workspace"_a = none, handle_arg,
            "Runs the built plans on these buffers, keeps them fastest first and selects index 0.")
        .def(
            "warmup", [](PyGraph const& self, py::handle handle) { check(self->warmup(self.choose_handle(handle))); },
            handle_arg, "Loads the selected plan's kernels without running them.");
}

}  // namespace bindings
