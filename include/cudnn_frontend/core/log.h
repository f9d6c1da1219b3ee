// The log. It needs both CUDNN_FRONTEND_LOG_INFO and CUDNN_FRONTEND_LOG_FILE.
#pragma once

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <mutex>

#include "text.h"

namespace cudnn_frontend {
namespace detail {

using Lock = std::lock_guard<std::mutex>;

/// The variable's value, or null when it is unset or empty.
inline char const* environment(char const* name) {
    char const* value = std::getenv(name);
    return value && *value ? value : nullptr;
}

CUDNN_FRONTEND_COLD inline std::ostream* open_log() {
    char const* target = environment("CUDNN_FRONTEND_LOG_FILE");
    if (!target || std::strcmp(target, "stderr") == 0) return &std::cerr;
    if (std::strcmp(target, "stdout") == 0) return &std::cout;
    // Never destroyed: graphs in static storage may log while the program exits.
    static auto* file = new std::ofstream(target);
    if (*file) return file;
    std::cerr << "[cudnn_frontend] cannot write CUDNN_FRONTEND_LOG_FILE '" << target << "'; logging to stderr\n";
    return &std::cerr;
}

}  // namespace detail

/// The value of CUDNN_FRONTEND_LOG_INFO, read once.
inline int getLogLevel() {
#ifdef NV_CUDNN_FRONTEND_DISABLE_LOGGING
    return 0;
#else
    static int const level = [] {
        char const* text = detail::environment("CUDNN_FRONTEND_LOG_INFO");
        return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0;
    }();
    return level;
#endif
}

/// Whether the log is on. Assign to it to switch it from code.
CUDNN_FRONTEND_OUTLINED inline bool& isLoggingEnabled() {
    static bool enabled = getLogLevel() > 0 && detail::environment("CUDNN_FRONTEND_LOG_FILE");
    return enabled;
}

/// Where the log goes.
inline std::ostream& getStream() {
    static std::ostream* const stream = detail::open_log();
    return *stream;
}

namespace detail {

inline bool logging() {
#ifdef NV_CUDNN_FRONTEND_DISABLE_LOGGING
    return false;
#else
    return isLoggingEnabled();
#endif
}

struct Logger {
    template <class Printable>
    Logger const& operator<<(Printable const& value) const {
        if (logging()) getStream() << value;
        return *this;
    }

    Logger const& operator<<(std::ostream& (*manipulator)(std::ostream&)) const {
        if (logging()) getStream() << manipulator;
        return *this;
    }
};

CUDNN_FRONTEND_COLD inline void log_line(Pieces pieces) {
    if (!logging()) return;
    static std::mutex mutex;
    Lock const lock(mutex);
    getStream() << "[cudnn_frontend] " << concat(pieces) << std::endl;
}

}  // namespace detail

/// `getLogger() << x` writes only while the log is on.
inline detail::Logger& getLogger() {
    static detail::Logger logger;
    return logger;
}

}  // namespace cudnn_frontend
