// Reads a torch tensor's address, device, type, dims and strides in one native call, with none of torch's headers.
#pragma once

#include "dlpack.h"

namespace bindings {

class TorchReader {
public:
    /// False for other objects, and for tensors that DLPack cannot describe, lazily negated ones among them. The view
    /// is valid while the tensor is unchanged.
    bool read(py::handle object, DLTensor& view) const {
        // A subclass may give data_ptr another meaning, so the type must be one of these two exactly.
        py::handle const type = py::type::handle_of(object);
        if (CUDNN_FRONTEND_RARELY(!type.is(tensor_)) && !type.is(parameter_)) return false;
        if (CUDNN_FRONTEND_RARELY(!convert_)) {
            if (describe_(object.ptr(), &view) == 0) return !is_negated(object);
            PyErr_Clear();
            return false;
        }
        try {
            convert_(payload(object), &view);
            return !is_negated_(payload(object));
        } catch (std::exception const&) {
            return false;
        }
    }

    /// Whether its values are the negatives of those in its memory.
    static bool is_negated(py::handle tensor) {
        static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
        py::object const method = py::getattr(tensor, is_neg, py::none());
        return !method.is_none() && method().ptr() == Py_True;
    }

    /// On the first torch tensor, looks for DLPack's table of C functions. An older torch has none.
    void learn_from(py::handle object) {
        py::handle const torch = searched_ ? nullptr : PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
        if (!torch) return;
        py::object tensor = member(torch, "Tensor"), parameter = member(member(torch, "nn"), "Parameter");
        if (!py::type::handle_of(object).is(tensor) && !py::type::handle_of(object).is(parameter)) return;
        searched_ = true;
        py::object const capsule = member(tensor, "__dlpack_c_exchange_api__");
        if (!PyCapsule_IsValid(capsule.ptr(), CAPSULE)) return;
        auto const* table = static_cast<Table const*>(PyCapsule_GetPointer(capsule.ptr(), CAPSULE));
        while (table && table->major != 1) table = table->older;
        if (!table || !table->describe) return;
        describe_ = table->describe;
        tensor_ = tensor.release();
        parameter_ = parameter.release();
        find_shortcut(object);
    }

private:
    static constexpr char const* CAPSULE = "dlpack_exchange_api";
    using Describe = int (*)(void* object, DLTensor* view);
    using Convert = void (*)(void* const* tensor, DLTensor* view);
    using Ask = bool (*)(void* const* tensor);

    // The layout that the DLPack standard fixes.
    struct Table {
        uint32_t major, minor;
        Table const* older;
        void (*not_used[3])();
        Describe describe;
    };

    static py::object member(py::handle owner, char const* name) { return py::getattr(owner, name, py::none()); }
    static void* const* payload(py::handle tensor) { return reinterpret_cast<void* const*>(tensor.ptr() + 1); }

    /// The table's function copies the at::Tensor, which takes the GIL twice and costs more than the conversion that
    /// it then calls. That conversion is called directly if torch exports it with the signature expected here, and
    /// if `sample` shows that the at::Tensor, a pointer to its `_cdata`, follows the object's header.
    void find_shortcut([[maybe_unused]] py::handle sample) {
#ifdef __linux__
        py::object const implementation = member(sample, "_cdata");
        if (!PyLong_Check(implementation.ptr()) || *payload(sample) != to_address(implementation)) return;
        if (fe::detail::Library const library = fe::detail::loaded_library("libtorch_cpu.so")) {
            is_negated_ = reinterpret_cast<Ask>(fe::detail::find_symbol(library, "_ZN2at6native6is_negERKNS_6TensorE"));
            if (!is_negated_) return;
            convert_ = reinterpret_cast<Convert>(
                fe::detail::find_symbol(library, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor"));
        }
#endif
    }

    py::handle tensor_, parameter_;
    Convert convert_ = nullptr;
    Ask is_negated_ = nullptr;
    Describe describe_ = nullptr;
    bool searched_ = false;
};

}  // namespace bindings
