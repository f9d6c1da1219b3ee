// Versions, kernel caches and device properties.
#include "bindings.h"

namespace bindings {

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

    module.def("_device_name_and_memory", [](int ordinal) {
        int device = 0;
        char name[256] = {};
        size_t bytes = 0;
        check(CUDNN_FRONTEND_DRIVER(cuInit, 0U));
        check(CUDNN_FRONTEND_DRIVER(cuDeviceGet, &device, ordinal));
        check(CUDNN_FRONTEND_DRIVER(cuDeviceGetName, &name[0], int{sizeof name - 1}, device));
        check(CUDNN_FRONTEND_DRIVER(cuDeviceTotalMem_v2, &bytes, device));
        return py::make_tuple(to_str(name), bytes);
    });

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
