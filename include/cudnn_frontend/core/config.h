// What differs between compilers and build modes.
#pragma once

#if !defined(NV_CUDNN_DISABLE_EXCEPTION) && (defined(__cpp_exceptions) || defined(_CPPUNWIND))
#define CUDNN_FRONTEND_EXCEPTIONS 1
#else
#define CUDNN_FRONTEND_EXCEPTIONS 0
#endif

// OUTLINED keeps a much-used helper from being compiled again at each call. COLD is for failure paths.
#if defined(__CUDACC__)
// CUDA defines the word noinline's reserved spelling as a macro, and nvcc warns of it on inline functions.
#define CUDNN_FRONTEND_OUTLINED
#define CUDNN_FRONTEND_COLD
#elif defined(__GNUC__)
#define CUDNN_FRONTEND_OUTLINED __attribute__((noinline))
#define CUDNN_FRONTEND_COLD __attribute__((noinline, cold))
#else
#define CUDNN_FRONTEND_OUTLINED __declspec(noinline)
#define CUDNN_FRONTEND_COLD __declspec(noinline)
#endif

// For the path of a launch, where a branch that is taken costs far more than one that is not.
#ifdef __GNUC__
#define CUDNN_FRONTEND_RARELY(condition) __builtin_expect(static_cast<bool>(condition), 0)
#else
#define CUDNN_FRONTEND_RARELY(condition) (condition)
#endif

// nvcc takes every assignment to a [[nodiscard]] type for a discarded result.
#ifdef __CUDACC__
#define CUDNN_FRONTEND_NODISCARD
#else
#define CUDNN_FRONTEND_NODISCARD [[nodiscard]]
#endif

// One binary may hold files built with and without exceptions. A function whose behaviour depends on that
// carries this tag, which gives each kind its own symbol.
#if defined(__GNUC__) && !CUDNN_FRONTEND_EXCEPTIONS
#define CUDNN_FRONTEND_THROW_ABI __attribute__((abi_tag("nothrow")))
#else
#define CUDNN_FRONTEND_THROW_ABI
#endif

// Some programs define this too, after the include. A second definition is silent only if it has the same tokens.
#ifndef CUDNN_FRONTEND_UNUSED
#define CUDNN_FRONTEND_UNUSED(X) ((void)X)
#endif

// A program that uses no JSON needs no nlohmann_json.
#if !defined(CUDNN_FRONTEND_SKIP_JSON_LIB) && !__has_include(<nlohmann/json.hpp>)
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#endif
