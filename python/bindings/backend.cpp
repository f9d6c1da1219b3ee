// Versions, handles and device properties.
#include "bindings.h"

namespace bindings {
namespace {

using fe::detail::check_cudnn;

cudnnHandle_t create_handle() {
    cudnnHandle_t handle = nullptr;
    check(check_cudnn(fe::detail::create_handle(&handle), "cudnnCreate, which needs a GPU and its driver,"));
    return handle;
}

/// The library's own handles: one for each thread and device. None is ever destroyed, since that would break a
/// stream capture in progress; a thread that ends leaves its handles to later ones.
class BorrowedHandles {
public:
    BorrowedHandles() = default;
    BorrowedHandles(BorrowedHandles const&) = delete;
    BorrowedHandles& operator=(BorrowedHandles const&) = delete;

    ~BorrowedHandles() {
        std::lock_guard<std::mutex> const lock(pool().mutex);
        pool().idle.merge(held_);
    }

    cudnnHandle_t get(int device) {
        auto found = held_.find(device);
        if (found != held_.end()) return found->second;
        std::lock_guard<std::mutex> const lock(pool().mutex);
        auto idle = pool().idle.extract(device);
        return held_.emplace(device, idle ? idle.mapped() : create_handle())->second;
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

cudnnHandle_t PyGraph::choose_handle(py::handle given) const {
    if (cudnnHandle_t chosen = to_handle(given)) return chosen;
    if (cudnnHandle_t own = to_handle(handle)) return own;
    if (graph->is_zero_element_graph()) return nullptr;
    thread_local BorrowedHandles borrowed;
    int const device = fe::detail::current_device();
    return device < 0 ? nullptr : borrowed.get(device);
}

void bind_backend(py::module_& module) {
    module.def("_set_dlhandle_cudnn",
               [](py::handle library) { fe::cudnn_dlhandle = static_cast<fe::detail::Library>(to_address(library)); });
    module.def("_compiled_cudnn_version", fe::detail::get_compiled_version);
    module.def("backend_version", fe::detail::get_backend_version, "The loaded cuDNN's version: 91900 for 9.19.0.");
    module.def("backend_version_string", fe::detail::get_backend_version_string, "The loaded cuDNN's version as text.");
    module.def(
        "get_last_error_string", [] { return to_str(fe::detail::get_last_error_string_()); },
        "cuDNN's reason for this thread's last failed call.");

    module.def("_current_device", fe::detail::current_device);
    module.def("_device_attribute", [](int device, int attribute) {
        int value = 0;
        auto const get = CUDNN_FRONTEND_ENTRY(cudaDeviceGetAttribute);
        check(fe::detail::check_cuda(get(&value, static_cast<cudaDeviceAttr>(attribute), device),
                                     "cudaDeviceGetAttribute"));
        return value;
    });
    module.def("_handle_address", [](py::handle handle) { return reinterpret_cast<intptr_t>(require_handle(handle)); });
    module.def("_create_handle", [] { return reinterpret_cast<intptr_t>(create_handle()); });
    module.def("_destroy_handle", [](py::handle handle) {
        check(check_cudnn(fe::detail::destroy_handle(require_handle(handle)), "cudnnDestroy"));
    });
    module.def(
        "set_stream",
        [](py::handle handle, py::handle stream) {
            auto* const target = static_cast<cudaStream_t>(stream.is_none() ? nullptr : to_address(stream));
            check(check_cudnn(fe::detail::set_stream(require_handle(handle), target), "cudnnSetStream"));
        },
        "handle"_a, "stream"_a, "Sends the handle's work to a CUDA stream, given as an int.");
    module.def(
        "get_stream",
        [](py::handle handle) {
            cudaStream_t stream = nullptr;
            check(check_cudnn(fe::detail::get_stream(require_handle(handle), &stream), "cudnnGetStream"));
            return reinterpret_cast<intptr_t>(stream);
        },
        "handle"_a, "The address of the handle's CUDA stream; 0 is the default stream.");

    py::class_<fe::KernelCache, std::shared_ptr<fe::KernelCache>>(
        module, "kernel_cache", py::module_local(),
        "Compiled kernels that graphs of one structure and different shapes share.")
        .def("serialize",
             [](fe::KernelCache const& cache) {
                 std::string text;
                 check(cache.to_json(text));
                 return to_str(text);
             })
        .def("deserialize", [](fe::KernelCache& cache, std::string const& text) { check(cache.from_json(text)); });
    module.def(
        "create_kernel_cache", [] { return std::make_shared<fe::KernelCache>(); },
        "An empty kernel cache, for pygraph's kernel_cache argument.");

    using Device = fe::DeviceProperties;
    auto const load = [](Device& device, std::string const& text) {
        check(device.deserialize({text.begin(), text.end()}));
    };
    py::class_<Device, std::shared_ptr<Device>>(module, "device_properties", py::module_local(),
                                                "A description of a GPU, for building plans without it.")
        .def("serialize",
             [](Device const& device) {
                 std::vector<uint8_t> bytes;
                 check(device.serialize(bytes));
                 return to_str({bytes.begin(), bytes.end()});
             })
        .def("deserialize", load);
    module.def(
        "create_device_properties",
        [](int32_t device_id) {
            auto device = std::make_shared<Device>();
            if (device_id >= 0) check(device->set_device_id(device_id).build());
            return device;
        },
        "device_id"_a = -1, "Describes a GPU of this machine. A negative id gives an empty object.");
    module.def(
        "create_device_properties",
        [load](std::string const& text) {
            auto device = std::make_shared<Device>();
            load(*device, text);
            return device;
        },
        "json_str"_a, "Loads a profile that `serialize` gave.");
}

}  // namespace bindings
