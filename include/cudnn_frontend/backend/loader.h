// How an entry point of cuDNN or the CUDA runtime is reached: by linking, or by looking it up on first use.
#pragma once

#include <atomic>

#include "../core/error.h"
#include "../core/pinned.h"

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace cudnn_frontend {
namespace detail {

#ifdef _WIN32
using Library = HMODULE;
constexpr char const* CUDART_NAMES[] = {"cudart64_13.dll", "cudart64_12.dll"};
constexpr char const* DRIVER_NAME = "nvcuda.dll";
inline Library open_library(char const* name) { return LoadLibraryA(name); }
inline Library loaded_library(char const* name) { return GetModuleHandleA(name); }
inline void* find_symbol(Library library, char const* name) {
    return reinterpret_cast<void*>(GetProcAddress(library ? library : loaded_library("cudnn64_9.dll"), name));
}
#else
using Library = void*;
constexpr char const* CUDART_NAMES[] = {"libcudart.so.13", "libcudart.so.12"};
constexpr char const* DRIVER_NAME = "libcuda.so.1";
inline Library open_library(char const* name) { return dlopen(name, RTLD_NOW); }
inline Library loaded_library(char const* name) { return dlopen(name, RTLD_NOW | RTLD_NOLOAD); }
inline void* find_symbol(Library library, char const* name) { return dlsym(library ? library : RTLD_DEFAULT, name); }
#endif

}  // namespace detail

#ifdef NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
/// The program defines this once. Null searches the whole process.
extern detail::Library cudnn_dlhandle;
#endif

namespace detail {

inline void* find_in_cudnn(char const* name) {
#ifdef NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
    return find_symbol(cudnn_dlhandle, name);
#else
    return find_symbol(nullptr, name);
#endif
}

/// The runtime that CUDNN_FRONTEND_CUDART_LIB_NAME names; else one already in the process; else the newest.
inline Library open_cudart() {
    if (char const* chosen = environment("CUDNN_FRONTEND_CUDART_LIB_NAME")) return open_library(chosen);
    for (auto open : {loaded_library, open_library}) {
        for (char const* name : CUDART_NAMES) {
            if (Library library = open(name)) return library;
        }
    }
    return nullptr;
}

inline void* find_in_cudart(char const* name) {
    static std::atomic<void*> library{nullptr};
    if (!library.load()) library.store(open_cudart());
    return library.load() ? find_symbol(static_cast<Library>(library.load()), name) : nullptr;
}

/// One entry point. A failed look-up is not remembered, since the program may load the library later.
class Symbol {
public:
    constexpr explicit Symbol(char const* name) : name_(name) {}

    void* get() {
        void* address = address_.load(std::memory_order_acquire);
        return address ? address : find_or_raise();
    }

    CUDNN_FRONTEND_COLD void* find() {
        if (!address_.load()) address_.store(is_cudnn() ? find_in_cudnn(name_) : find_in_cudart(name_));
        return address_.load();
    }

private:
    bool is_cudnn() const { return std::strncmp(name_, "cudnn", 5) == 0; }

    CUDNN_FRONTEND_COLD void* find_or_raise() {
        if (void* address = find()) return address;
        char const* chosen = environment("CUDNN_FRONTEND_CUDART_LIB_NAME");
        raise(is_cudnn() ? fail(error_code_t::CUDNN_BACKEND_API_FAILED,
                                {"cannot find ", name_,
                                 ": cuDNN 9 is not loaded. Install it (for example, pip install "
                                 "nvidia-cudnn-cu13) or put its folder on the library path"})
                         : fail(error_code_t::CUDA_API_FAILED,
                                {"cannot find ", name_, " in the CUDA runtime ", chosen ? chosen : CUDART_NAMES[0],
                                 ". Put it on the library path, or name it in CUDNN_FRONTEND_CUDART_LIB_NAME"}));
    }

    char const* name_;
    std::atomic<void*> address_{nullptr};
};

}  // namespace detail
}  // namespace cudnn_frontend

#define CUDNN_FRONTEND_SYMBOL(spelling)                           \
    ([]() -> ::cudnn_frontend::detail::Symbol& {                  \
        static ::cudnn_frontend::detail::Symbol symbol(spelling); \
        return symbol;                                            \
    }())

/// A function that an older cuDNN lacks. It is looked up even in linked builds, so the program still starts there.
#define CUDNN_FRONTEND_LATE_ENTRY(Signature, name) reinterpret_cast<Signature>(CUDNN_FRONTEND_SYMBOL(#name).get())

// The second is for a name that CUDA's C++ header overloads, whose type must be spelled out.
#ifdef NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_ENTRY(name) reinterpret_cast<decltype(&::name)>(CUDNN_FRONTEND_SYMBOL(#name).get())
#define CUDNN_FRONTEND_OVERLOADED_ENTRY(Signature, name) CUDNN_FRONTEND_LATE_ENTRY(Signature, name)
#define CUDNN_FRONTEND_HAS_ENTRY(name) (CUDNN_FRONTEND_SYMBOL(#name).find() != nullptr)
#else
#define CUDNN_FRONTEND_ENTRY(name) ::name
#define CUDNN_FRONTEND_OVERLOADED_ENTRY(Signature, name) static_cast<Signature>(::name)
#define CUDNN_FRONTEND_HAS_ENTRY(name) true
#endif
