// The version gate. A feature is used only when both the headers and the loaded library have it.
#pragma once

#include <cudnn.h>

#include "error.h"

#if CUDNN_VERSION < 90000
#error "cudnn_frontend needs cuDNN 9"
#endif

namespace cudnn_frontend::detail {

constexpr size_t get_compiled_version() { return CUDNN_VERSION; }

/// 91900 gives "9.19.0", and 8907 gives "8.9.7".
CUDNN_FRONTEND_COLD inline std::string convert_version_to_str(size_t version) {
    size_t const major = version < 90000 ? 1000 : 10000;
    return concat({version / major, ".", version % major / 100, ".", version % 100});
}

struct Versions {
    size_t compiled;
    size_t running;

    /// Whether a descriptor or attribute that came in version `since` can be used.
    bool has(size_t since) const { return compiled >= since && running >= since; }

    /// GRAPH_NOT_SUPPORTED, with all three versions, unless `has(since)`.
    CUDNN_FRONTEND_OUTLINED error_t require(size_t since, Pieces feature) const {
        CUDNN_FRONTEND_REQUIRE(has(since), GRAPH_NOT_SUPPORTED, concat(feature), " needs cuDNN ",
                               convert_version_to_str(since), "; ", describe());
        return {};
    }

    CUDNN_FRONTEND_COLD std::string describe() const {
        return concat(
            {"compiled against ", convert_version_to_str(compiled), ", running ", convert_version_to_str(running)});
    }
};

/// A backend enumerator (descriptor type or attribute) with the version that introduced it.
struct Gated {
    int id;
    size_t since = 0;
    char const* name = "";

    constexpr Gated(cudnnBackendAttributeName_t attribute) : id(attribute) {}
    constexpr Gated(cudnnBackendDescriptorType_t type) : id(type) {}
    constexpr Gated(int value, size_t first_version, char const* spelling)
        : id(value), since(first_version), name(spelling) {}
};

}  // namespace cudnn_frontend::detail

/// Names an enumerator that older headers lack. Using it fails unless headers and library are both new enough.
#define CUDNN_FRONTEND_SINCE(version, name) \
    ::cudnn_frontend::detail::Gated(CUDNN_FRONTEND_FROM_##version(name), version, #name)

// One block for each version that CUDNN_FRONTEND_SINCE is used with.
#if CUDNN_VERSION >= 90200
#define CUDNN_FRONTEND_FROM_90200(name) name
#else
#define CUDNN_FRONTEND_FROM_90200(name) 0
#endif
#if CUDNN_VERSION >= 90400
#define CUDNN_FRONTEND_FROM_90400(name) name
#else
#define CUDNN_FRONTEND_FROM_90400(name) 0
#endif
#if CUDNN_VERSION >= 90500
#define CUDNN_FRONTEND_FROM_90500(name) name
#else
#define CUDNN_FRONTEND_FROM_90500(name) 0
#endif
#if CUDNN_VERSION >= 90700
#define CUDNN_FRONTEND_FROM_90700(name) name
#else
#define CUDNN_FRONTEND_FROM_90700(name) 0
#endif
#if CUDNN_VERSION >= 90800
#define CUDNN_FRONTEND_FROM_90800(name) name
#else
#define CUDNN_FRONTEND_FROM_90800(name) 0
#endif
#if CUDNN_VERSION >= 91000
#define CUDNN_FRONTEND_FROM_91000(name) name
#else
#define CUDNN_FRONTEND_FROM_91000(name) 0
#endif
#if CUDNN_VERSION >= 91100
#define CUDNN_FRONTEND_FROM_91100(name) name
#else
#define CUDNN_FRONTEND_FROM_91100(name) 0
#endif
#if CUDNN_VERSION >= 91301
#define CUDNN_FRONTEND_FROM_91301(name) name
#else
#define CUDNN_FRONTEND_FROM_91301(name) 0
#endif
#if CUDNN_VERSION >= 91400
#define CUDNN_FRONTEND_FROM_91400(name) name
#else
#define CUDNN_FRONTEND_FROM_91400(name) 0
#endif
#if CUDNN_VERSION >= 91500
#define CUDNN_FRONTEND_FROM_91500(name) name
#else
#define CUDNN_FRONTEND_FROM_91500(name) 0
#endif
#if CUDNN_VERSION >= 91800
#define CUDNN_FRONTEND_FROM_91800(name) name
#else
#define CUDNN_FRONTEND_FROM_91800(name) 0
#endif
#if CUDNN_VERSION >= 92100
#define CUDNN_FRONTEND_FROM_92100(name) name
#else
#define CUDNN_FRONTEND_FROM_92100(name) 0
#endif
#if CUDNN_VERSION >= 92200
#define CUDNN_FRONTEND_FROM_92200(name) name
#else
#define CUDNN_FRONTEND_FROM_92200(name) 0
#endif
#if CUDNN_VERSION >= 92300
#define CUDNN_FRONTEND_FROM_92300(name) name
#else
#define CUDNN_FRONTEND_FROM_92300(name) 0
#endif
#if CUDNN_VERSION >= 92400
#define CUDNN_FRONTEND_FROM_92400(name) name
#else
#define CUDNN_FRONTEND_FROM_92400(name) 0
#endif
#if CUDNN_VERSION >= 92500
#define CUDNN_FRONTEND_FROM_92500(name) name
#else
#define CUDNN_FRONTEND_FROM_92500(name) 0
#endif
#if CUDNN_VERSION >= 92700
#define CUDNN_FRONTEND_FROM_92700(name) name
#else
#define CUDNN_FRONTEND_FROM_92700(name) 0
#endif
#if CUDNN_VERSION >= 92800
#define CUDNN_FRONTEND_FROM_92800(name) name
#else
#define CUDNN_FRONTEND_FROM_92800(name) 0
#endif
