// The addresses in what Python passes to a launch.
#include "addresses.h"

#include "fast_call.h"
#include "torch_reader.h"

namespace bindings {
namespace {

using fe::detail::Argument;
using fe::detail::Launch;

[[noreturn]] void refuse(Argument const* argument, char const* fault) {
    std::string const what =
        argument ? fe::detail::concat({"the buffer for tensor ", argument->tensor}) : "the workspace";
    throw py::value_error(what + fault);
}

TorchReader torch_reader;

/// The address in any buffer, by Python calls.
CUDNN_FRONTEND_OUTLINED void* ask_address(py::handle object, Argument const* argument) {
    if (object.is_none()) return nullptr;
    static PyObject* const data_ptr = PyUnicode_InternFromString("data_ptr");
    static PyObject* const is_cuda = PyUnicode_InternFromString("is_cuda");

    bool const by_value = argument && argument->by_value;
    Buffer buffer;
    // A torch tensor is asked directly: that is faster than __dlpack__, and works with gradients and every dtype.
    py::object const on_gpu = py::getattr(object, is_cuda, py::none());
    if (!on_gpu.is_none()) {
        torch_reader.learn_from(object);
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

/// The address in an int, a torch tensor or a DLPack producer. `argument` is null for the workspace.
void* address_of(py::handle object, Argument const* argument) {
    if (PyLong_Check(object.ptr())) return to_address(object);
    DLTensor view;
    // A tensor that is not where it should be is either pinned or refused.
    if (CUDNN_FRONTEND_RARELY(!torch_reader.read(object, view) ||
                              view.device_type != (argument && argument->by_value ? CPU : CUDA)))
        return ask_address(object, argument);
    // With no elements there is no address, whatever the offset.
    if (CUDNN_FRONTEND_RARELY(view.byte_offset != 0) && std::count(view.shape, view.shape + view.rank, 0) > 0)
        return nullptr;
    return view.data + view.byte_offset;
}

/// Layout::find, but with no search where uids count up one by one, as assigned ones do.
int64_t position_of(int64_t uid, fe::detail::Layout const& layout) {
    auto const& arguments = layout.arguments;
    if (arguments.empty()) return -1;
    uint64_t const guess = static_cast<uint64_t>(uid) - static_cast<uint64_t>(arguments[0].uid);
    if (CUDNN_FRONTEND_RARELY(guess >= arguments.size() || arguments[guess].uid != uid)) return layout.find(uid);
    return static_cast<int64_t>(guess);
}

/// For any key but a plain int and a tensor.
CUDNN_FRONTEND_OUTLINED int64_t search(py::handle key, fe::detail::Layout const& layout) {
    if (key.is_none()) return -1;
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

/// The position of the argument that a key stands for, or -1 if the graph does not use it.
int64_t position_of(py::handle key, fe::detail::Layout const& layout, bool& exact) {
    exact = true;
    if (PyLong_CheckExact(key.ptr())) {
        int overflow = 0;
        int64_t const uid = PyLong_AsLongLongAndOverflow(key.ptr(), &overflow);
        if (!overflow) return position_of(uid, layout);
    } else if (auto const* tensor = instance_of<Tensor_attributes>(key)) {
        int64_t const position = tensor->has_uid() ? position_of(tensor->get_uid(), layout) : -1;
        exact = position >= 0 && layout.arguments[static_cast<size_t>(position)].tensor.get() == tensor;
        return position;
    }
    return search(key, layout);
}

/// The array that an operation was given in place of this tensor, or null. The graph keeps it alive.
CUDNN_FRONTEND_OUTLINED PyObject* bound_array(PyGraph const& graph, Argument const& argument) {
    py::object const arrays = py::getattr(graph.in_python(), "_bindings", py::dict());
    return PyDict_GetItem(arrays.ptr(), py::cast(argument.tensor).ptr());
}

Launch const& launch_of(PyGraph const& graph, Index index) {
    Launch const* launch = graph->_state.plans.launch(index);
    if (!launch) raise(graph->_state.plans.not_built(index));
    return *launch;
}

/// dict() would read an array with two rows as a key and its value.
void check_pairs(py::handle buffers) {
    if (!PyList_Check(buffers.ptr()) && !PyTuple_Check(buffers.ptr())) return;
    for (py::handle item : buffers) {
        if (!PyList_Check(item.ptr()) && !PyTuple_Check(item.ptr()))
            throw py::type_error("a list of buffers needs tensor_uids, with the uid of each");
    }
}

}  // namespace

Addresses::Addresses(PyGraph const& graph, Index index, py::handle buffers, py::handle uids)
    : launch_(launch_of(graph, index)), count_(launch_.layout().arguments.size()), addresses_(count_) {
    Pointers objects(count_);
    std::fill_n(objects.data(), count_, nullptr);
    py::object const owner = uids.is_none() ? place_mapping(buffers, objects) : place_list(buffers, uids, objects);
    for (size_t i = 0; i < count_; ++i) {
        Argument const& argument = launch_.layout().arguments[i];
        if (CUDNN_FRONTEND_RARELY(!objects[i])) {
            objects[i] = bound_array(graph, argument);
            if (!objects[i]) raise(launch_.missing(i));
        }
        addresses_[i] = address_of(static_cast<PyObject*>(objects[i]), &argument);
    }
}

void* Addresses::workspace(py::handle object, int64_t needed) const {
    return needed > 0 ? address_of(object, nullptr) : nullptr;
}

inline void Addresses::place(py::handle key, py::handle buffer, Pointers& objects) const {
    bool exact = true;
    int64_t const position = position_of(key, launch_.layout(), exact);
    // Another graph's tensor with the same uid counts only where this graph's own is absent.
    if (CUDNN_FRONTEND_RARELY(position < 0 || (!exact && objects[static_cast<size_t>(position)]))) return;
    objects[static_cast<size_t>(position)] = buffer.ptr();
}

py::object Addresses::place_mapping(py::handle buffers, Pointers& objects) const {
    if (!PyDict_Check(buffers.ptr())) check_pairs(buffers);
    py::dict mapping(py::reinterpret_borrow<py::object>(buffers));
    PyObject *key = nullptr, *buffer = nullptr;
    for (py::ssize_t at = 0; PyDict_Next(mapping.ptr(), &at, &key, &buffer);) place(key, buffer, objects);
    return std::move(mapping);
}

py::object Addresses::place_list(py::handle buffers, py::handle uids, Pointers& objects) const {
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

}  // namespace bindings
