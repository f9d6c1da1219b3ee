// The address in one of the buffers that Python passes to a launch, and the checks on it.
#include "buffer_reader.h"

#include "torch_reader.h"

namespace bindings {
namespace {

using fe::detail::Argument;
using fe::detail::concat;

[[noreturn]] CUDNN_FRONTEND_COLD void refuse(Argument const* argument, std::string const& fault) {
    throw py::value_error((argument ? concat({"the buffer for tensor ", argument->tensor}) : "the workspace") + fault);
}

/// Never 0. Calls nearly always repeat the last description, and comparing this touches no memory of the graph's.
uint64_t hash_of(DLTensor const& view) {
    uint64_t hash = 0;
    auto const mix = [&](int64_t number) {
        hash = (hash ^ static_cast<uint64_t>(number)) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    };
    mix(view.code | view.bits << 8 | int64_t{view.lanes} << 16 | int64_t{view.rank} << 32);
    for (int32_t i = 0; i < view.rank; ++i) mix(view.shape[i]), mix(view.strides[i]);
    return hash | 1;
}

/// By Python calls. A subclass that gives `data_ptr` another meaning stays undescribed.
void describe_torch_tensor(py::handle object, Buffer& buffer) {
    py::object const found = py::module_::import("cudnn.datatypes").attr("_describe_torch_tensor")(object);
    if (found.is_none()) return;
    std::tie(buffer.type, buffer.bits, buffer.plain, buffer.dims, buffer.strides, buffer.device) =
        found.cast<std::tuple<fe::DataType_t, int64_t, bool, Dims, Dims, int>>();
}

bool takes_bits(Argument const* argument) {
    return argument && !argument->by_value && fe::detail::data(argument->built).type == fe::DataType_t::BOOLEAN;
}

/// A batch norm across GPUs reads the memory of its peers. A blob does not name them, so there their form must do.
bool is_peer_memory(PyGraph const& graph, Argument const& argument) {
    fe::detail::TensorData const& t = fe::detail::data(argument.built);
    if (graph->_state.structure.nodes.empty())
        return t.type == fe::DataType_t::FLOAT && t.rank() == 4 && t.dim[0] > 1 && t.dim[1] % 4 == 0 &&
               t.dim[2] * t.dim[3] == 1;
    for (auto const& node : graph->_state.structure.nodes) {
        for (auto const& use : fe::detail::uses_of(*node)) {
            if (*use.tensor == argument.tensor && std::strcmp(use.port.name, "PEER_STATS") == 0) return true;
        }
    }
    return false;
}

}  // namespace

bool checks_buffers_by_default() {
    char const* const setting = std::getenv("CUDNN_FRONTEND_CHECK_BUFFERS");
    return !setting || std::strcmp(setting, "0") != 0;
}

void* BufferReader::read(py::handle object, Argument const* argument) {
    if (PyLong_Check(object.ptr())) return to_address(object);
    DLTensor view;
    // A tensor that is not where it should be is either pinned or refused.
    if (CUDNN_FRONTEND_RARELY(!torch_reader.read(object, view) ||
                              view.device_type != (argument && argument->by_value ? CPU : CUDA) ||
                              (view.rank > 0 && !view.strides) || view.code == BOOL_CODE))
        return ask(object, argument);
    // With no elements there is no address, whatever the offset.
    if (CUDNN_FRONTEND_RARELY(!view.data || view.byte_offset != 0) &&
        (!view.data || std::count(view.shape, view.shape + view.rank, 0) > 0))
        return nullptr;
    if (CUDNN_FRONTEND_RARELY(!graph_.check_buffers)) return view.data + view.byte_offset;

    if (CUDNN_FRONTEND_RARELY(view.device_id != device_ && view.device_type == CUDA))
        check_device(view.device_id, argument);
    uint64_t const hash = argument && !overrides_ ? hash_of(view) : 0;
    bool const known =
        argument ? hash && hash == argument->last_array
                 : !overrides_ && view.rank == 1 && view.strides[0] == 1 && view.shape[0] >= needed_ && view.bits >= 8;
    if (CUDNN_FRONTEND_RARELY(!known)) {
        check_array({type_of(view), int64_t{view.bits} * view.lanes, is_plain(view), static_cast<size_t>(view.rank),
                     view.shape, view.strides},
                    argument);
        if (hash) argument->last_array = hash;
    }
    return view.data + view.byte_offset;
}

/// The address in any buffer, by Python calls.
CUDNN_FRONTEND_OUTLINED void* BufferReader::ask(py::handle object, Argument const* argument) {
    if (object.is_none()) return nullptr;
    static PyObject* const is_cuda = PyUnicode_InternFromString("is_cuda");

    bool const by_value = argument && argument->by_value;
    Buffer buffer;
    // A torch tensor is asked directly: that is faster than __dlpack__, and works with gradients and every dtype.
    py::object const on_gpu = py::getattr(object, is_cuda, py::none());
    if (!on_gpu.is_none()) {
        buffer = ask_torch(object, argument, on_gpu.ptr() == Py_True);
    } else if (py::hasattr(object, "__dlpack__") || py::hasattr(object, "__cuda_array_interface__")) {
        buffer = ask_producer(object, by_value);
        if (fe::detail::volume(buffer.dims) == 0) return nullptr;
    } else if (py::hasattr(object, "data_ptr")) {
        return to_address(object.attr("data_ptr")());
    } else if (PyIndex_Check(object.ptr())) {
        return to_address(object);
    } else {
        refuse(argument, " must be an address, a torch tensor or have __dlpack__, not " + type_name(object));
    }
    if (by_value && buffer.on_device)
        refuse(argument, " is on the GPU, but the tensor is passed by value, from the host");
    if (!by_value && buffer.on_host && buffer.address) refuse(argument, " is in host memory; it must be on the GPU");
    if (!buffer.address || !buffer.bits) return buffer.address;
    Array const array{buffer.type,        buffer.bits,        buffer.plain,
                      buffer.dims.size(), buffer.dims.data(), buffer.strides.data()};
    if (graph_.check_buffers) {
        if (buffer.device >= 0) check_device(buffer.device, argument);
        check_array(array, argument);
    }
    if (buffer.type == fe::DataType_t::BOOLEAN && takes_bits(argument)) add_bools(buffer, array, *argument);
    return buffer.address;
}

Buffer BufferReader::ask_torch(py::handle object, Argument const* argument, bool on_gpu) const {
    torch_reader.learn_from(object);
    if (argument && TorchReader::is_negated(object))
        refuse(argument, " is a negated view, whose memory has the other sign; pass its resolve_neg()");
    Buffer buffer;
    buffer.address = to_address(object.attr("data_ptr")());
    buffer.on_device = on_gpu;
    buffer.on_host = !on_gpu && !(argument && argument->by_value) && !py::bool_(object.attr("is_pinned")());
    if (graph_.check_buffers || takes_bits(argument)) describe_torch_tensor(object, buffer);
    return buffer;
}

/// A producer is told the launch's stream, which depends on all the buffers.
Buffer BufferReader::ask_producer(py::handle object, bool by_value) {
    if (!by_value && !order_.is_surveyed()) {
        std::vector<py::handle> all;
        for (size_t i = 0; i < passed_.layout.arguments.size(); ++i) all.push_back(passed_[i]);
        all.push_back(passed_.workspace);
        order_.survey(all);
    }
    return order_.import_array(object, by_value);
}

/// A flat array may be larger than its tensor, and the rest of it is left alone.
void BufferReader::add_bools(Buffer const& buffer, Array const& array, Argument const& argument) {
    fe::detail::TensorData const& t = fe::detail::data(argument.built);
    int64_t const elements =
        overrides_ || t.ragged_offset ? array.bytes() : std::min(array.bytes(), fe::detail::span(t.dim, t.stride));
    bool_arrays_.add(static_cast<size_t>(&argument - passed_.layout.arguments.data()), buffer.address, elements);
}

/// Programs also run a graph on another GPU than that of its build, and then make that one current.
void BufferReader::check_device(int device, Argument const* argument) {
    int expected = device_;
    if (expected < 0) expected = device == graph_.device ? device : fe::detail::current_device();
    if (CUDNN_FRONTEND_RARELY(expected >= 0 && device != expected)) {
        if (argument && is_peer_memory(graph_, *argument)) return;
        refuse(argument, concat({" is on GPU ", device, ", but ", device_ < 0 ? "the graph runs" : "other buffers are",
                                 " on GPU ", expected}));
    }
    device_ = device;
}

CUDNN_FRONTEND_OUTLINED void BufferReader::check_array(Array const& array, Argument const* argument) {
    if (!argument) {
        workspace_bytes_ = array.bytes();
        if (array.bytes() < needed_)
            refuse(nullptr, concat({" has ", array.bytes(), " bytes, but the plan needs ", needed_}));
        return;
    }
    fe::detail::TensorData const& tensor = fe::detail::data(argument->built);
    Dims const *dims = &tensor.dim, *strides = &tensor.stride;
    for (size_t i = 0; overrides_ && i < overrides_->uids.size(); ++i) {
        if (overrides_->uids[i] != argument->uid) continue;
        // The launch says what is wrong with a faulty override.
        if (i >= overrides_->shapes.size() || i >= overrides_->strides.size()) return;
        dims = &overrides_->shapes[i];
        strides = &overrides_->strides[i];
        if (dims->size() != tensor.rank() || strides->size() != tensor.rank()) return;
    }
    std::string const fault = misfit(array, tensor, *dims, *strides);
    if (!fault.empty()) refuse(argument, fault);
}

}  // namespace bindings
