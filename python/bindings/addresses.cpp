// The addresses in what Python passes to a launch.
#include "addresses.h"

#include "fast_call.h"

namespace bindings {
namespace {

using fe::detail::Argument;
using fe::detail::Launch;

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

Addresses::Addresses(PyGraph const& graph, Index index, StreamOrder& order, py::handle buffers, py::handle workspace,
                     py::handle uids, fe::detail::Overrides const* overrides)
    : launch_(launch_of(graph, index)),
      count_(launch_.layout().arguments.size()),
      passed_{launch_.layout(), Pointers(count_), workspace},
      reader_(graph, passed_, order, overrides),
      addresses_(count_) {
    Pointers& objects = passed_.objects;
    std::fill_n(objects.data(), count_, nullptr);
    owner_ =
        uids.is_none() ? py::object(place_mapping(buffers, objects)) : py::object(place_list(buffers, uids, objects));
    for (size_t i = 0; i < count_; ++i) {
        if (CUDNN_FRONTEND_RARELY(!objects[i])) {
            objects[i] = bound_array(graph, launch_.layout().arguments[i]);
            if (!objects[i]) raise(launch_.missing(i));
        }
    }
    for (size_t i = 0; i < count_; ++i) addresses_[i] = reader_.address_of(i);
    if (launch_.layout().written.size() > 1 && graph.check_buffers) check_outputs(objects, overrides == nullptr);
}

/// Outputs with gaps may interleave, so of those only the first elements are compared. Addresses are not compared.
void Addresses::check_outputs(Pointers& objects, bool sizes_hold) {
    fe::detail::Layout const& layout = launch_.layout();
    for (int64_t uid : layout.written) {
        auto const a = static_cast<size_t>(position_of(uid, layout));
        if (a >= count_ || !addresses_[a] || PyLong_Check(static_cast<PyObject*>(objects[a]))) continue;
        for (int64_t other : layout.written) {
            auto const b = static_cast<size_t>(position_of(other, layout));
            if (b >= count_ || a == b || PyLong_Check(static_cast<PyObject*>(objects[b]))) continue;
            uintptr_t const distance =
                reinterpret_cast<uintptr_t>(addresses_[b]) - reinterpret_cast<uintptr_t>(addresses_[a]);
            if (CUDNN_FRONTEND_RARELY(distance == 0 || (sizes_hold && distance < layout.arguments[a].dense_bytes))) {
                throw py::value_error(
                    fe::detail::concat({"the buffers for the outputs ", layout.arguments[a].tensor, " and ",
                                        layout.arguments[b].tensor, " overlap; give each memory of its own"}));
            }
        }
    }
}

inline void Addresses::place(py::handle key, py::handle buffer, Pointers& objects) const {
    bool exact = true;
    int64_t const position = position_of(key, launch_.layout(), exact);
    // Another graph's tensor with the same uid counts only where this graph's own is absent.
    if (CUDNN_FRONTEND_RARELY(position < 0 || (!exact && objects[static_cast<size_t>(position)]))) return;
    objects[static_cast<size_t>(position)] = buffer.ptr();
}

py::dict Addresses::place_mapping(py::handle buffers, Pointers& objects) const {
    if (!PyDict_Check(buffers.ptr())) check_pairs(buffers);
    py::dict mapping(py::reinterpret_borrow<py::object>(buffers));
    PyObject *key = nullptr, *buffer = nullptr;
    for (py::ssize_t at = 0; PyDict_Next(mapping.ptr(), &at, &key, &buffer);) place(key, buffer, objects);
    return mapping;
}

py::tuple Addresses::place_list(py::handle buffers, py::handle uids, Pointers& objects) const {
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
    return values;
}

}  // namespace bindings
