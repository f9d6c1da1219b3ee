// The handles that the library lends, and what it knows of the user's.
#include "handles.h"

#include "captures.h"

namespace bindings {
namespace {

using fe::detail::check_cudnn;

fe::error_t create_handle(cudnnHandle_t& handle) {
    RelaxedCapture const relaxed;  // A thread's first call may come during a capture, and cudnnCreate allocates.
    return check_cudnn(fe::detail::create_handle(&handle), "cudnnCreate, which needs a GPU and its driver,");
}

/// The library's own handles: one for each thread and device. None is ever destroyed, since that would break a
/// stream capture in progress; a thread that ends leaves its handles to later ones.
class BorrowedHandles : fe::detail::Pinned {
public:
    ~BorrowedHandles() {
        std::lock_guard<std::mutex> const lock(pool().mutex);
        pool().idle.merge(held_);
    }

    fe::error_t get(int device, cudnnHandle_t& handle) {
        auto found = held_.find(device);
        if (found != held_.end()) return handle = found->second, fe::error_t{};
        std::lock_guard<std::mutex> const lock(pool().mutex);
        if (auto idle = pool().idle.extract(device)) {
            handle = idle.mapped();
        } else {
            CHECK_CUDNN_FRONTEND_ERROR(create_handle(handle));
        }
        held_.emplace(device, handle);
        return {};
    }

private:
    using Handles = std::multimap<int, cudnnHandle_t>;

    struct Pool {
        std::mutex mutex;
        Handles idle;
    };

    static Pool& pool() {
        static auto* const shared = new Pool;
        return *shared;
    }

    Handles held_;
};

/// The handles of `create_handle` that `set_stream` was never called on. The GIL guards it.
std::vector<cudnnHandle_t> unset_handles;

void forget_unset(cudnnHandle_t handle) {
    unset_handles.erase(std::remove(unset_handles.begin(), unset_handles.end(), handle), unset_handles.end());
}

cudaStream_t handle_stream(cudnnHandle_t handle) {
    cudaStream_t stream = nullptr;
    check(check_cudnn(fe::detail::get_stream(handle, &stream), "cudnnGetStream"));
    return stream;
}

cudnnHandle_t require_handle(py::handle object) {
    cudnnHandle_t handle = to_handle(object);
    if (!handle) throw py::value_error("the handle is null; make one with cudnn.create_handle()");
    return handle;
}

}  // namespace

void* to_address(py::handle integer) {
    auto const number = PyLong_Check(integer.ptr()) ? py::reinterpret_borrow<py::object>(integer)
                                                    : py::reinterpret_steal<py::object>(PyNumber_Index(integer.ptr()));
    void* address = number ? PyLong_AsVoidPtr(number.ptr()) : nullptr;
    if (!address && PyErr_Occurred()) throw py::error_already_set();
    return address;
}

cudnnHandle_t to_handle(py::handle object) {
    if (object.is_none()) return nullptr;
    if (PyLong_CheckExact(object.ptr())) return static_cast<cudnnHandle_t>(to_address(object));
    static PyObject* const backend_handle = PyUnicode_InternFromString("backend_handle");
    py::object const address = py::getattr(object, backend_handle, object);
    if (address.is_none()) throw py::value_error("the handle was destroyed; make another with cudnn.create_handle()");
    if (PyLong_Check(address.ptr()) || PyIndex_Check(address.ptr()))
        return static_cast<cudnnHandle_t>(to_address(address));
    throw py::type_error("a handle is what cudnn.create_handle() returns, not " + type_name(object));
}

fe::error_t borrow_handle(int device, cudnnHandle_t& handle) {
    thread_local BorrowedHandles borrowed;
    return borrowed.get(device, handle);
}

cudnnHandle_t borrowed_handle(int device) {
    cudnnHandle_t handle = nullptr;
    check(borrow_handle(device, handle));
    return handle;
}

std::optional<cudaStream_t> own_stream(cudnnHandle_t handle) {
    // Native code may have set a stream too.
    cudaStream_t stream = handle_stream(handle);
    if (stream || std::find(unset_handles.begin(), unset_handles.end(), handle) == unset_handles.end()) return stream;
    return std::nullopt;
}

cudnnHandle_t PyGraph::users_handle(py::handle given) const {
    cudnnHandle_t chosen = to_handle(given);
    return chosen ? chosen : to_handle(handle);
}

cudnnHandle_t PyGraph::choose_handle(py::handle given) const {
    if (cudnnHandle_t chosen = users_handle(given)) return chosen;
    int const current = graph->is_zero_element_graph() ? -1 : fe::detail::current_device();
    return current < 0 ? nullptr : borrowed_handle(current);
}

void bind_handles(py::module_& module) {
    module.def("_handle_address", [](py::handle handle) { return reinterpret_cast<intptr_t>(require_handle(handle)); });
    module.def("_create_handle", [] {
        cudnnHandle_t handle = nullptr;
        check(create_handle(handle));
        return reinterpret_cast<intptr_t>(unset_handles.emplace_back(handle));
    });
    module.def("_destroy_handle", [](py::handle handle) {
        forget_unset(require_handle(handle));
        check(check_cudnn(fe::detail::destroy_handle(require_handle(handle)), "cudnnDestroy"));
    });
    module.def(
        "set_stream",
        [](py::handle handle, py::handle stream) {
            auto* const target = static_cast<cudaStream_t>(stream.is_none() ? nullptr : to_address(stream));
            check(check_cudnn(fe::detail::set_stream(require_handle(handle), target), "cudnnSetStream"));
            forget_unset(require_handle(handle));
        },
        "handle"_a, "stream"_a, "Sends the handle's work to a CUDA stream, given as an int.");
    module.def(
        "get_stream",
        [](py::handle handle) { return reinterpret_cast<intptr_t>(handle_stream(require_handle(handle))); }, "handle"_a,
        "The address of the handle's CUDA stream; 0 is the default stream.");
    module.def("_own_stream", [](py::handle handle) -> std::optional<intptr_t> {
        auto const stream = own_stream(require_handle(handle));
        if (!stream) return std::nullopt;
        return reinterpret_cast<intptr_t>(*stream);
    });
}

}  // namespace bindings
