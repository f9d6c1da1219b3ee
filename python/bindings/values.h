// Plain Python data and JSON text, within the limits on saved data.
#pragma once

#include "bindings.h"

namespace bindings {

fe::detail::Value to_value(py::handle object);

/// Holds JSON text to the limits before a parser builds anything from it. Its syntax is left to that parser.
fe::error_t measure(py::str const& text);

}  // namespace bindings
