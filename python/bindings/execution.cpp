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

/// The array that an operation was given in place of this tensor, or null. The graph keeps it alive.
PyObject* bound_array(PyGraph const& graph, Argument const& argument) {
    py::object const arrays = py::getattr(graph.in_python(), "_bindings", py::dict());
    return PyDict_GetItem(arrays.ptr(), py::cast(argument.tensor).ptr());
}

/// The addresses in a mapping, or in a list with its `uids`, in the order of a plan's arguments.
class Addresses {
public:
    Addresses(PyGraph const& graph, Index index, py::handle buffers, py::handle uids = py::none())
        : launch_(launch_of(graph, index)), count_(launch_.layout().arguments.size()), addresses_(count_) {
        Pointers objects(count_);
        std::fill_n(objects.data(), count_, nullptr);
        py::object const owner = uids.is_none() ? place_mapping(buffers, objects) : place_list(buffers, uids, objects);
        for (size_t i = 0; i < count_; ++i) {
            Argument const& argument = launch_.layout().arguments[i];
            if (!objects[i]) objects[i] = bound_array(graph, argument);
            if (!objects[i]) raise(launch_.missing(i));
            addresses_[i] = address_of(static_cast<PyObject*>(objects[i]), &argument);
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

    void place(py::handle key, py::handle buffer, Pointers& objects) const {
        bool exact = true;
        int64_t const position = position_of(key, launch_.layout(), exact);
        // Another graph's tensor with the same uid counts only where this graph's own is absent.
        if (position >= 0 && (exact || !objects[static_cast<size_t>(position)])) {
            objects[static_cast<size_t>(position)] = buffer.ptr();
        }
    }

    // These two return what keeps the objects alive.
    py::object place_mapping(py::handle buffers, Pointers& objects) const {
        if (!PyDict_Check(buffers.ptr())) check_pairs(buffers);
        py::dict mapping(py::reinterpret_borrow<py::object>(buffers));
        for (auto const& entry : mapping) place(entry.first, entry.second, objects);
        return std::move(mapping);
    }

    py::object place_list(py::handle buffers, py::handle uids, Pointers& objects) const {
        if (!PyList_Check(buffers.ptr()) && !PyTuple_Check(buffers.ptr()))
            throw py::type_error("with tensor_uids, the buffers must be a list or a tuple, not " + type_name(buffers));
        py::tuple values(py::reinterpret_borrow<py::object>(buffers));
        py::tuple const keys(py::reinterpret_borrow<py::object>(uids));
        if (keys.size() != values.size()) {
            throw py::value_error(
                fe::detail::concat({"there are ", values.size(), " buffers but ", keys.size(), " tensor_uids"}));
        }
        for (size_t i = 0; i < keys.size(); ++i) {
            auto const at = static_cast<py::ssize_t>(i);
            place(PyTuple_GET_ITEM(keys.ptr(), at), PyTuple_GET_ITEM(values.ptr(), at), objects);
        }
        return std::move(values);
    }

    /// dict() would read an array with two rows as a key and its value.
    static void check_pairs(py::handle buffers) {
        if (!PyList_Check(buffers.ptr()) && !PyTuple_Check(buffers.ptr())) return;
        for (py::handle item : buffers) {
            if (!PyList_Check(item.ptr()) && !PyTuple_Check(item.ptr()))
                throw py::type_error("a list of buffers needs tensor_uids, with the uid of each");
        }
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

/// Device memory for one launch. It is taken and given back in the stream's order, so a capture records both.
class TemporaryWorkspace {
public:
    TemporaryWorkspace() = default;
    TemporaryWorkspace(TemporaryWorkspace const&) = delete;
    TemporaryWorkspace& operator=(TemporaryWorkspace const&) = delete;

    ~TemporaryWorkspace() {
        if (memory_) release_(memory_, stream_);
    }

    void* allocate(cudnnHandle_t handle, int64_t bytes) {
        // The name is overloaded in CUDA's C++ header, so its type is spelled out.
        using Allocate = cudaError_t (*)(void**, size_t, cudaStream_t);
        auto const take = reinterpret_cast<Allocate>(CUDNN_FRONTEND_SYMBOL("cudaMallocAsync").get());
        release_ = CUDNN_FRONTEND_ENTRY(cudaFreeAsync);
        check(fe::detail::stream_of(handle, stream_));
        check(fe::detail::check_cuda(take(&memory_, static_cast<size_t>(bytes), stream_),
                                     "cudaMallocAsync of the omitted workspace"));
        return memory_;
    }

private:
    void* memory_ = nullptr;
    cudaStream_t stream_ = nullptr;
    cudaError_t (*release_)(void*, cudaStream_t) = nullptr;
};

/// One call of execute or execute_plan_at_index.
struct Call {
    py::handle buffers, old_keyword, uids, workspace, handle;
    Index index;

    py::handle given_buffers() const {
        if (old_keyword.is_none() == buffers.is_none())
            throw py::type_error("execute takes its buffers once: as the first argument, tensor_dict");
        return buffers.is_none() ? old_keyword : buffers;
    }
};

void execute(PyGraph const& self, Call const& call, fe::detail::Overrides const& overrides) {
    py::handle const buffers = call.given_buffers();
    if (!call.index && !self->_state.plans.launch({})) self.in_python().attr("_finish_build")();
    Addresses addresses(self, call.index, buffers, call.uids);
    int64_t bytes = addresses.workspace_bytes();
    void* scratch = addresses.workspace(call.workspace, overrides.empty() ? bytes : 1);
    cudnnHandle_t chosen = self.choose_handle(call.handle);
    auto const& settings = self->context._settings;
    TemporaryWorkspace temporary;
    // Before cuDNN 9.23 the need of overridden shapes is unknown, and the launch says what is wrong.
    if (call.workspace.is_none() && chosen &&
        self->_state.workspace_size(chosen, call.index, settings, overrides, bytes).is_good() && bytes > 0) {
        scratch = temporary.allocate(chosen, bytes);
    }
    fe::error_t result;
    {
        py::gil_scoped_release const released;
        result = self->_state.execute(chosen, addresses.sorted(), scratch, call.index, settings, overrides);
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
    if (self.build_begun && !index && !self->_state.plans.launch({})) self.in_python().attr("_finish_build")();
    int64_t bytes = 0;
    cudnnHandle_t chosen = overrides.empty() ? nullptr : self.choose_handle(handle);
    check(self->_state.workspace_size(chosen, index, self->context._settings, overrides, bytes));
    return bytes;
}

// FlashInfer reads these signatures with inspect.signature, which needs them in this form.
constexpr char EXECUTE_DOC[] =
    "execute(self, tensor_dict=None, workspace=None, handle=None, override_uids=None, override_shapes=None, "
    "override_strides=None, tensor_uids=None, *, tensor_to_device_buffer=None)\n--\n\n"
    "Enqueues the selected plan on the handle's stream, and builds one first if there is none.\n\n"
    "Keys are tensors, uids or names; values are torch tensors, DLPack producers or addresses. With tensor_uids,\n"
    "tensor_dict is a list of the values. An omitted workspace is allocated for this call.";
constexpr char EXECUTE_AT_DOC[] =
    "execute_plan_at_index(self, tensor_dict=None, workspace=None, index=0, handle=None, override_uids=None, "
    "override_shapes=None, override_strides=None, *, tensor_uids=None, tensor_to_device_buffer=None)\n--\n\n"
    "The same as execute, for a plan that is built but need not be selected.";

void bind_execute(GraphClass& graph) {
    py::options options;
    options.disable_function_signatures();
    auto const optional = [](char const* name) { return py::arg(name) = py::none(); };
    graph
        .def(
            "execute",
            [](PyGraph const& self, py::handle buffers, py::handle workspace, py::handle handle, Uids const& uids,
               Shapes const& shapes, Shapes const& strides, py::handle tensor_uids, py::handle old_keyword) {
                execute(self, {buffers, old_keyword, tensor_uids, workspace, handle, {}},
                        overrides_of(uids, shapes, strides));
            },
            optional("tensor_dict"), optional("workspace"), optional("handle"), optional("override_uids"),
            optional("override_shapes"), optional("override_strides"), optional("tensor_uids"), py::kw_only(),
            optional("tensor_to_device_buffer"), EXECUTE_DOC)
        .def(
            "execute_plan_at_index",
            [](PyGraph const& self, py::handle buffers, py::handle workspace, int64_t index, py::handle handle,
               Uids const& uids, Shapes const& shapes, Shapes const& strides, py::handle tensor_uids,
               py::handle old_keyword) {
                execute(self, {buffers, old_keyword, tensor_uids, workspace, handle, index},
                        overrides_of(uids, shapes, strides));
            },
            optional("tensor_dict"), optional("workspace"), "index"_a = 0, optional("handle"),
            optional("override_uids"), optional("override_shapes"), optional("override_strides"), py::kw_only(),
            optional("tensor_uids"), optional("tensor_to_device_buffer"), EXECUTE_AT_DOC);
}

}  // namespace

void bind_execution(GraphClass& graph) {
    bind_execute(graph);
    auto const none = py::none();
    auto const handle_arg = "handle"_a = none;
    auto const uids_arg = "override_uids"_a = none;
    auto const shapes_arg = "override_shapes"_a = none;
    auto const strides_arg = "override_strides"_a = none;
    graph
        .def("populate_cuda_graph", cuda_graph_writer(false), "handle"_a, "var_pack"_a, "workspace"_a, "cuda_graph"_a,
             "Fills an empty CUDA graph, given as an int, with the selected plan.")
        .def("populate_cuda_graph", cuda_graph_writer(false), "handle"_a, "variant_pack"_a, "workspace"_a,
             "cuda_graph"_a)
        .def("update_cuda_graph", cuda_graph_writer(true), "handle"_a, "var_pack"_a, "workspace"_a, "cuda_graph"_a,
             "Puts other buffers into a CUDA graph that populate_cuda_graph filled.")
        .def("update_cuda_graph", cuda_graph_writer(true), "handle"_a, "variant_pack"_a, "workspace"_a, "cuda_graph"_a)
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
