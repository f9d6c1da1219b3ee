// Plain Python data and JSON text, within the limits on saved data.
#include "values.h"

namespace bindings {
namespace {

using fe::detail::Tally;
using fe::detail::Value;

/// A lone surrogate, which UTF-8 cannot hold, becomes a question mark.
std::string utf8_of(py::handle string) {
    py::ssize_t size = 0;
    if (char const* const bytes = PyUnicode_AsUTF8AndSize(string.ptr(), &size))
        return {bytes, static_cast<size_t>(size)};
    PyErr_Clear();
    return string.attr("encode")("utf-8", "replace").cast<std::string>();
}

/// Copies plain Python data. An enum member becomes its name, and an unknown object its repr.
Value copy_value(py::handle object, int depth, Tally& tally) {
    tally.values += depth > 0;
    if (tally.check(depth).is_bad()) raise(fe::detail::within({"the data cannot be used"}, tally.check(depth)));
    if (object.is_none()) return {};
    if (py::isinstance<py::bool_>(object)) return Value(Value::BOOL, object.cast<bool>());
    if (py::isinstance<py::str>(object)) return Value(utf8_of(object));
    if (py::isinstance<py::dict>(object)) {
        Value record(Value::RECORD);
        for (auto const& item : object.cast<py::dict>())
            record.put(utf8_of(py::str(item.first)), copy_value(item.second, depth + 1, tally));
        return record;
    }
    if (py::isinstance<py::list>(object) || py::isinstance<py::tuple>(object)) {
        Value list(Value::LIST);
        list.items.reserve(std::min(py::len(object), fe::detail::MAX_VALUES));
        for (py::handle item : object) list.push(copy_value(item, depth + 1, tally));
        return list;
    }
    if (!PyLong_Check(object.ptr()) && !PyFloat_Check(object.ptr())) {
        py::object const member = py::getattr(object, "_name_", py::none());
        if (py::isinstance<py::str>(member)) return Value(utf8_of(member));
    }
    py::detail::make_caster<int64_t> integer;
    if (!PyFloat_Check(object.ptr()) && integer.load(object, false))
        return Value(Value::INTEGER, static_cast<int64_t>(integer));
    py::detail::make_caster<double> real;
    return real.load(object, true) ? Value(static_cast<double>(real)) : Value(utf8_of(py::repr(object)));
}

}  // namespace

Value to_value(py::handle object) {
    Tally tally;
    return copy_value(object, 0, tally);
}

fe::error_t measure(py::str const& text) {
    constexpr size_t MAX_DIGITS = 100;  // Python takes quadratic time over an integer.
    auto const length = static_cast<size_t>(PyUnicode_GetLength(text.ptr()));
    Tally tally{length};
    CHECK_CUDNN_FRONTEND_ERROR(tally.check());
    int depth = 0;
    size_t digits = 0;
    bool quoted = false, opened = false;
    for (size_t at = 0; at < length; ++at) {
        Py_UCS4 const c = PyUnicode_ReadChar(text.ptr(), static_cast<py::ssize_t>(at));
        if (quoted) {
            at += c == '\\';
            quoted = c != '"';
            continue;
        }
        digits = c >= '0' && c <= '9' ? digits + 1 : 0;
        if (digits > MAX_DIGITS) return fe::detail::past_limit(MAX_DIGITS, "digits in a number");
        if (c <= ' ') continue;
        bool const closes = c == ']' || c == '}';
        if (c == ',' || (opened && !closes)) {
            ++tally.values;
            CHECK_CUDNN_FRONTEND_ERROR(tally.check(depth));
        }
        quoted = c == '"';
        opened = c == '[' || c == '{';
        depth += opened - closes;
    }
    return {};
}

}  // namespace bindings
