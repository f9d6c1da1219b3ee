// The plan cache. cudnn/plan_cache.py is its public face.
#include "bindings.h"

namespace bindings {

void bind_cache(py::module_& module) {
    namespace cache = fe::plan_cache;
    module.attr("_DEFAULT_CACHE_BYTES") = fe::detail::PlanCache::DEFAULT_DISK_BYTES;
    module.def("_set_cache_capacity", [](int64_t entries) { check(cache::set_capacity(entries)); });
    module.def("_set_cache_directory",
               [](std::string const& path, int64_t bytes) { check(cache::set_directory(path, bytes)); });
    module.def("_cache_directory", [] { return py::bytes(cache::directory()); });
    module.def("_clear_cache", cache::clear);
    module.def("_cache_statistics", [] {
        cache::Statistics const s = cache::statistics();
        return Dims{s.memory_hits,    s.disk_hits,    s.misses,    s.disk_errors,
                    s.memory_entries, s.disk_entries, s.disk_bytes};
    });
}

}  // namespace bindings
