// ASan's defaults in a build that has it. ASAN_OPTIONS overrides them.

/// CUDA maps memory into the gap. Recording a stack for each allocation would slow the kernel compiler severalfold.
extern "C" char const* __asan_default_options() { return "protect_shadow_gap=0:malloc_context_size=2"; }
extern "C" char const* __lsan_default_options() { return "print_suppressions=0"; }

/// What the driver, NVRTC and cuBLAS never free. cuDNN is not listed, so a lost descriptor is a leak.
extern "C" char const* __lsan_default_suppressions() {
    return "leak:libcublasLt.so\nleak:libcuda.so\nleak:libnvrtc.so\n";
}

#ifdef __SANITIZE_ADDRESS__
/// cuDNN unloads NVRTC, whose leaks would then have no library's name to be known by.
extern "C" int dlclose(void*) noexcept { return 0; }
#endif
