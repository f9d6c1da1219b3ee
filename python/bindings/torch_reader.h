// Reads a torch tensor's address, device, type, dims and strides through DLPack's table of C functions.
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
        if (CUDNN_FRONTEND_RARELY(!describe(object, view))) return false;
        PyObject* const negated = PyObject_CallOneArg(is_neg_.ptr(), object.ptr());
        if (CUDNN_FRONTEND_RARELY(!negated)) throw py::error_already_set();
        Py_DECREF(negated);
        return negated == Py_False;
    }

    /// The memory of any torch tensor, whatever its class.
    bool describe(py::handle tensor, DLTensor& view) const {
        if (CUDNN_FRONTEND_RARELY(!describe_ || describe_(tensor.ptr(), &view) != 0)) return PyErr_Clear(), false;
        return true;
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
        is_neg_ = member(tensor, "is_neg").release();
        tensor_ = tensor.release();
        parameter_ = parameter.release();
    }

private:
    static constexpr char const* CAPSULE = "dlpack_exchange_api";
    using Describe = int (*)(void* object, DLTensor* view);

    // The layout that the DLPack standard fixes.
    struct Table {
        uint32_t major, minor;
        Table const* older;
        void (*not_used[3])();
        Describe describe;
    };

    static py::object member(py::handle owner, char const* name) { return py::getattr(owner, name, py::none()); }

    py::handle tensor_, parameter_, is_neg_;
    Describe describe_ = nullptr;
    bool searched_ = false;
};

inline TorchReader torch_reader;

}  // namespace bindings
