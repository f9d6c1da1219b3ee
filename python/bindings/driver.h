// Calls of the CUDA driver, for what the runtimes of CUDA 12 and 13 lack or spell differently.
#pragma once

#include "bindings.h"

namespace bindings {

/// The arguments must have the types of the driver's parameters. The runtime has loaded the driver before.
template <class... Arguments>
void call_driver(char const* name, Arguments... arguments) {
    static fe::detail::Library const driver = fe::detail::open_library(fe::detail::DRIVER_NAME);
    check(fe::detail::call_driver(fe::detail::find_symbol(driver, name), name, arguments...));
}

}  // namespace bindings
