// Reads the arrays of other libraries through DLPack.
#include "dlpack.h"

namespace bindings {
namespace {

struct DLVersionedTensor {
    uint32_t major, minor;
    void* context;
    void (*deleter)(void*);
    uint64_t flags;
    DLTensor tensor;
};

// Only the versioned protocol exports read-only arrays. A producer that lacks it, or refuses UNORDERED, is asked again
// with less. No other stream is ever left out, since the launch would then race with the producer.
py::object export_capsule(py::handle object, intptr_t stream) {
    py::object const method = object.attr("__dlpack__");
    int const device = py::hasattr(object, "__dlpack_device__")
                           ? py::int_(py::tuple(object.attr("__dlpack_device__")())[0]).cast<int>()
                           : CPU;
    py::dict options;
    if (device == CUDA || device == CUDA_MANAGED) options["stream"] = stream;
    try {
        return method(**options, "max_version"_a = py::make_tuple(1, 0));
    } catch (py::error_already_set const& error) {
        if (!error.matches(PyExc_Exception)) throw;
    }
    try {
        return method(**options);
    } catch (py::error_already_set const& error) {
        // A TypeError is from a producer that knows no streams.
        if (options.empty() || !error.matches(stream == UNORDERED ? PyExc_Exception : PyExc_TypeError)) throw;
    }
    return method();
}

/// The older interface, which names no GPU. `StreamOrder` reads its stream.
Buffer read_cuda_array(py::handle object) {
    if (!py::hasattr(object, "__cuda_array_interface__"))
        throw py::value_error(type_name(object) + " has no __dlpack__ and no __cuda_array_interface__");
    py::tuple const found = py::module_::import("cudnn.datatypes").attr("_describe_cuda_array")(object);
    Buffer buffer;
    buffer.address = to_address(found[0]);
    std::tie(buffer.type, buffer.bits, buffer.plain, buffer.dims, buffer.strides) =
        found[1].cast<std::tuple<fe::DataType_t, int64_t, bool, Dims, Dims>>();
    buffer.on_device = true;
    buffer.capsule = py::reinterpret_borrow<py::object>(object);
    return buffer;
}

}  // namespace

fe::DataType_t type_of(DLTensor const& t) {
    using Type = fe::DataType_t;
    constexpr struct {
        uint8_t code, bits;
        Type type;
    } known[] = {{0, 4, Type::INT4},      {0, 8, Type::INT8},          {0, 32, Type::INT32},
                 {0, 64, Type::INT64},    {1, 8, Type::UINT8},         {1, 32, Type::UINT32},
                 {2, 16, Type::HALF},     {2, 32, Type::FLOAT},        {2, 64, Type::DOUBLE},
                 {4, 16, Type::BFLOAT16}, {5, 64, Type::COMPLEX_FP32}, {5, 128, Type::COMPLEX_FP64},
                 {6, 8, Type::BOOLEAN},   {10, 8, Type::FP8_E4M3},     {12, 8, Type::FP8_E5M2},
                 {14, 8, Type::FP8_E8M0}, {17, 4, Type::FP4_E2M1}};
    for (auto const& entry : known) {
        if (entry.code == t.code && entry.bits == t.bits && (t.lanes == 1 || t.bits < 8)) return entry.type;
    }
    return Type::NOT_SET;
}

Buffer read_dlpack(py::handle object, intptr_t stream) {
    if (!py::hasattr(object, "__dlpack__")) return read_cuda_array(object);
    // The capsule is only looked at, so it still owns the tensor and frees it.
    py::object const capsule = export_capsule(object, stream);
    DLTensor const* t = nullptr;
    if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
        t = static_cast<DLTensor const*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
    } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
        auto const* versioned =
            static_cast<DLVersionedTensor const*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
        if (versioned->major == 1) t = &versioned->tensor;
    }
    if (!t) throw py::value_error("__dlpack__ of " + type_name(object) + " gave no DLPack 0 or 1 tensor");
    if (t->device_type != CPU && t->device_type != CUDA && t->device_type != CUDA_HOST &&
        t->device_type != CUDA_MANAGED) {
        throw py::value_error(fe::detail::concat({type_name(object), " is on DLPack device type ", t->device_type,
                                                  "; only CPU and CUDA memory can be used"}));
    }
    Buffer buffer;
    buffer.address = t->data + t->byte_offset;
    buffer.on_host = t->device_type == CPU;
    buffer.on_device = t->device_type == CUDA;
    buffer.type = type_of(*t);
    buffer.capsule = capsule;
    buffer.dims.assign(t->shape, t->shape + t->rank);
    buffer.strides = t->strides ? Dims(t->strides, t->strides + t->rank) : fe::detail::row_major(buffer.dims);
    buffer.bits = int64_t{t->bits} * t->lanes;
    buffer.plain = is_plain(*t);
    buffer.device = buffer.on_device ? t->device_id : -1;
    return buffer;
}

}  // namespace bindings
