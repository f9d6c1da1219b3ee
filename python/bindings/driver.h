// Calls of the CUDA driver, for what the runtimes of CUDA 12 and 13 lack or spell differently.
#pragma once

#include "bindings.h"

namespace bindings {

/// The arguments must have the types of the driver's parameters. The runtime has loaded the driver before.
template <class... Arguments>
void call_driver(char const* name, Arguments... arguments) {
    static fe::detail::Library const driver = fe::detail::open_library(fe::detail::DRIVER_NAME);
    auto const function = reinterpret_cast<int (*)(Arguments...)>(fe::detail::find_symbol(driver, name));
    if (!function) throw std::runtime_error(fe::detail::concat({"the CUDA driver has no ", name}));
    if (int const status = function(arguments...))
        throw std::runtime_error(fe::detail::concat({name, " failed with CUDA error ", status}));
}

}  // namespace bindings
