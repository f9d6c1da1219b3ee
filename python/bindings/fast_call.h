// Methods that Python calls directly. pybind11's dispatcher allocates and hashes on every call, which a launch feels.
#pragma once

#include "bindings.h"

namespace bindings {

/// The C++ object in an instance of a bound class, or null.
template <class Bound>
Bound const* instance_of(py::handle object) {
    static auto* const type = reinterpret_cast<PyTypeObject*>(py::type::handle_of<Bound>().ptr());
    bool const has_one = PyObject_TypeCheck(object.ptr(), type) && py::detail::is_holder_constructed(object.ptr());
    return has_one ? object.cast<Bound const*>() : nullptr;
}

/// Arguments as Python passes them: the positional ones, then one for each name in the tuple `keywords`.
struct RawCall {
    PyObject* const* values;
    size_t positional;
    PyObject* keywords;
};

/// The parameters of a method, which are all optional. Each is known by its position in `names`.
class Parameters {
public:
    static constexpr size_t MOST = 12;

    Parameters(char const* method, std::initializer_list<char const*> names, std::initializer_list<size_t> positional,
               std::initializer_list<size_t> keyword_only)
        : method_(method), order_(positional), positional_(positional.size()) {
        order_.insert(order_.end(), keyword_only);
        for (char const* name : names) {
            py::handle& interned = names_.at(count_++);
            interned = PyUnicode_InternFromString(name);
            if (!interned) throw py::error_already_set();
        }
    }

    /// Puts each argument at its parameter's position, and leaves the others null.
    void match(RawCall const& call, std::array<py::handle, MOST>& values) const {
        if (call.positional > positional_)
            refuse({"takes at most ", positional_, " positional arguments, but got ", call.positional});
        for (size_t i = 0; i < call.positional; ++i) values[order_[i]] = call.values[i];
        for (py::ssize_t i = 0; call.keywords && i < PyTuple_GET_SIZE(call.keywords); ++i) {
            size_t const found = find(PyTuple_GET_ITEM(call.keywords, i));
            if (values[found]) refuse({"got two values for ", name(found)});
            values[found] = call.values[call.positional + static_cast<size_t>(i)];
        }
    }

    std::string name(size_t parameter) const { return py::str(names_[parameter]); }

    [[noreturn]] CUDNN_FRONTEND_COLD void refuse(fe::detail::Pieces fault) const {
        throw py::type_error(fe::detail::concat({method_, "() ", fe::detail::concat(fault)}));
    }

private:
    size_t find(py::handle keyword) const {
        // A keyword that is written in the source is interned, so its address tells it.
        for (size_t parameter : order_) {
            if (keyword.is(names_[parameter])) return parameter;
        }
        for (size_t parameter : order_) {
            if (keyword.equal(names_[parameter])) return parameter;
        }
        refuse({"has no parameter ", std::string(py::repr(keyword))});
    }

    char const* method_;
    std::array<py::handle, MOST> names_;
    size_t count_ = 0;
    std::vector<size_t> order_;
    size_t positional_;
};

/// The arguments of one call, by parameter.
class Call {
public:
    Call(Parameters const& parameters, RawCall const& raw) : parameters_(parameters) { parameters.match(raw, values_); }

    /// None if it was left out.
    py::handle operator[](size_t parameter) const { return values_[parameter] ? values_[parameter] : Py_None; }

    /// The converted argument, or `Type()` if it was left out.
    template <class Type>
    Type get(size_t parameter, char const* expected) const {
        py::handle const value = values_[parameter];
        return CUDNN_FRONTEND_RARELY(value) ? convert<Type>(value, parameter, expected) : Type();
    }

private:
    template <class Type>
    CUDNN_FRONTEND_OUTLINED Type convert(py::handle value, size_t parameter, char const* expected) const {
        try {
            return value.cast<Type>();
        } catch (py::cast_error const&) {
            parameters_.refuse({"needs ", expected, " as ", parameters_.name(parameter), ", but got this ",
                                type_name(value), ": ", std::string(py::repr(value))});
        }
    }

    Parameters const& parameters_;
    std::array<py::handle, Parameters::MOST> values_;
};

/// Sets the Python error that the C++ exception being handled would become in any other method.
CUDNN_FRONTEND_COLD inline void set_python_error() {
    try {
        py::cpp_function([thrown = std::current_exception()] { std::rethrow_exception(thrown); })();
    } catch (py::error_already_set& error) {
        error.restore();
    }
}

/// Adds a method that returns None. `doc` starts with the signature, in the form that `inspect` reads.
template <void (*Method)(PyGraph const&, RawCall const&)>
void def_fast(GraphClass& graph, char const* name, char const* doc) {
    auto* const entry =
        +[](PyObject* self, PyObject* const* values, py::ssize_t count, PyObject* keywords) -> PyObject* {
        try {
            PyGraph const* graph = instance_of<PyGraph>(self);
            if (!graph) throw py::type_error("the graph's __init__ was not called");
            Method(*graph, {values, static_cast<size_t>(count), keywords});
            Py_RETURN_NONE;
        } catch (std::exception const&) {
            set_python_error();
            return nullptr;
        }
    };
    static PyMethodDef definition{name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
                                  METH_FASTCALL | METH_KEYWORDS, doc};
    PyObject* const method = PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(graph.ptr()), &definition);
    if (!method) throw py::error_already_set();
    graph.attr(name) = py::reinterpret_steal<py::object>(method);
}

}  // namespace bindings
