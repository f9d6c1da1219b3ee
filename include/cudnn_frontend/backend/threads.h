// Threads that share the caller's CUDA context. They are the system's own: std::thread would cost every program
// compile time, would throw where it cannot start, and before glibc 2.34 would need -pthread at the link.
#pragma once

#include "machine.h"

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#endif

namespace cudnn_frontend::detail {

#ifndef _WIN32
static decltype(pthread_create) weak_pthread_create __attribute__((weakref("pthread_create")));
static decltype(pthread_join) weak_pthread_join __attribute__((weakref("pthread_join")));
static decltype(pthread_attr_setstacksize) weak_pthread_set_stack __attribute__((weakref("pthread_attr_setstacksize")));
#endif

constexpr int64_t MAX_THREADS = 64;

/// CUDNN_FRONTEND_BUILD_THREADS, or else the cores that the process may use. A compiler takes much memory, so 16 at
/// most.
CUDNN_FRONTEND_COLD inline error_t default_thread_count(int64_t& count) {
    if (char const* text = environment("CUDNN_FRONTEND_BUILD_THREADS")) {
        char* end = nullptr;
        count = std::strtol(text, &end, 10);
        CUDNN_FRONTEND_REQUIRE(!*end && count > 0, INVALID_VALUE, "CUDNN_FRONTEND_BUILD_THREADS is '", text,
                               "'; it must be a whole number above 0");
        return {};
    }
#ifdef _WIN32
    count = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
#else
    cpu_set_t cores;
    // It fails on machines with more cores than the set holds.
    count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MAX_THREADS;
#endif
    if (count > 16) count = 16;
    return {};
}

/// Helpers that each call `work(data)` once, and end before this object does. Fewer than asked for may start, and an
/// exception only ends its helper, so the caller must be ready to do all the work itself.
class Helpers : Pinned {
public:
    CUDNN_FRONTEND_COLD Helpers(int64_t count, void (*work)(void*), void* data) : work_(work), data_(data) {
        // The context, not the device: the program may have made its own.
        if (count > 0 && current_context() != 0) {
            auto const get_context = reinterpret_cast<int (*)(void**)>(find_in_driver("cuCtxGetCurrent"));
            set_context_ = reinterpret_cast<int (*)(void*)>(find_in_driver("cuCtxSetCurrent"));
            // Without the caller's context they would build for another GPU.
            if (!get_context || !set_context_ || get_context(&context_) != 0 || !context_) return;
        }
        while (started_ < count && started_ < MAX_THREADS && start(threads_[started_])) ++started_;
    }

    CUDNN_FRONTEND_COLD ~Helpers() {
        while (started_ > 0) join(threads_[--started_]);
    }

private:
    // The compiler recurses deeply, and a thread's default stack can be far smaller than the main one.
    static constexpr size_t STACK_BYTES = size_t{16} << 20;

#ifdef _WIN32
    using Thread = HANDLE;

    static DWORD WINAPI enter(void* self) { return static_cast<Helpers*>(self)->run(), 0; }
    bool start(Thread& thread) {
        thread = CreateThread(nullptr, STACK_BYTES, enter, this, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
        return thread != nullptr;
    }
    static void join(Thread thread) { WaitForSingleObject(thread, INFINITE), CloseHandle(thread); }
#else
    using Thread = pthread_t;

    static void* enter(void* self) { return static_cast<Helpers*>(self)->run(), nullptr; }
    bool start(Thread& thread) {
        auto* const volatile create = &weak_pthread_create;  // Compilers warn that a function is never null.
        pthread_attr_t attributes;
        if (!create || pthread_attr_init(&attributes) != 0) return false;
        bool const started =
            weak_pthread_set_stack(&attributes, STACK_BYTES) == 0 && create(&thread, &attributes, enter, this) == 0;
        pthread_attr_destroy(&attributes);
        return started;
    }
    static void join(Thread thread) { weak_pthread_join(thread, nullptr); }
#endif

    void run() const {
        if (context_ && set_context_(context_) != 0) return;
#if CUDNN_FRONTEND_EXCEPTIONS
        try {
            work_(data_);
        } catch (std::exception const& error) {
            log_line({"a helper thread ended early: ", error.what()});
        }
#else
        work_(data_);
#endif
    }

    void (*work_)(void*);
    void* data_;
    int (*set_context_)(void*) = nullptr;
    void* context_ = nullptr;
    int64_t started_ = 0;
    Thread threads_[MAX_THREADS] = {};
};

/// Calls of `job(data, i)` for each i below a count, which threads take in order. One that throws on a helper is left
/// undone.
class Jobs {
public:
    Jobs(size_t count, void (*job)(void*, size_t), void* data) : count_(count), job_(job), data_(data) {}

    /// Does them all, on as many threads as builds may use.
    CUDNN_FRONTEND_COLD error_t run() {
        int64_t threads = 1;
        CHECK_CUDNN_FRONTEND_ERROR(default_thread_count(threads));
        Helpers const helpers = start(threads);
        work(this);
        return {};
    }

    /// Helpers for `threads` in all. The caller is one of them, and calls `step` while they live.
    Helpers start(int64_t threads) {
        return {in_turn_ ? 0 : std::min(threads, static_cast<int64_t>(count_)) - 1, work, this};
    }

    /// Does the next one, or returns false if none is left.
    CUDNN_FRONTEND_COLD bool step() {
        size_t const position = next_++;
        if (position >= count_) return false;
        job_(data_, position);
        ++finished_;
        return true;
    }

    /// No further one is begun.
    void stop() { next_ = count_; }

    size_t finished() const { return finished_; }

protected:
    size_t count_;
    bool in_turn_ = false;

private:
    static void work(void* self) {
        while (static_cast<Jobs*>(self)->step()) {
        }
    }

    void (*job_)(void*, size_t);
    void* data_;
    std::atomic<size_t> next_{0}, finished_{0};
};

}  // namespace cudnn_frontend::detail
