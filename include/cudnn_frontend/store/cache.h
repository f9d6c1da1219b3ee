// The plan cache: one for the process, in memory and, if it is given a folder, on disk.
#pragma once

#include "../backend/descriptor.h"
#include "cache_folder.h"

namespace cudnn_frontend {
namespace plan_cache {

/// The first three count plans, since the process began or `clear` was called.
struct Statistics {
    int64_t memory_hits = 0;
    int64_t disk_hits = 0;
    int64_t misses = 0;       ///< Plans that cuDNN was asked to build.
    int64_t disk_errors = 0;  ///< Entries that could not be read, loaded or written.
    int64_t memory_entries = 0;
    int64_t disk_entries = 0;
    int64_t disk_bytes = 0;
};

}  // namespace plan_cache

namespace detail {

/// A built plan, or text: a graph's candidates, or the winner of its tuning.
struct CacheEntry {
    std::string key;
    int64_t context = 0;  ///< The CUDA context that holds the plan's kernels.
    std::shared_ptr<CacheEntry> next;

    std::mutex mutex;  ///< Guards the rest. It is held while they are made, so that other threads wait for them.
    std::string text;
    Descriptor plan;
};

class PlanCache {
public:
    static constexpr int64_t DEFAULT_DISK_BYTES = int64_t{1} << 30;

    /// Never destroyed: cuDNN may be gone by the time that static objects are.
    CUDNN_FRONTEND_COLD static PlanCache& instance() {
        static auto* const cache = new PlanCache;
        return *cache;
    }

    /// The entry for a key, which is new and empty unless it was used lately.
    CUDNN_FRONTEND_COLD std::shared_ptr<CacheEntry> entry(std::string const& key, int64_t context,
                                                          bool keep_new = true) {
        std::shared_ptr<CacheEntry> found;
        {
            std::lock_guard<std::mutex> const lock(mutex_);
            std::shared_ptr<CacheEntry>* link = &newest_;
            while (*link && ((*link)->context != context || (*link)->key != key)) link = &(*link)->next;
            if (*link) {
                found = *link;
                *link = found->next;
            } else {
                found.reset(new CacheEntry{key, context, {}, {}, {}, {}});
                if (!keep_new) return found;
                ++counts_.memory_entries;
            }
            found->next = newest_;
            newest_ = found;
        }
        shrink();
        return found;
    }

    /// What the folder holds for a key; empty if nothing.
    CUDNN_FRONTEND_COLD std::string read(std::string const& key) {
        CacheFolder folder;
        std::string contents;
        int64_t limit = 0;
        if (open(folder, limit)) note(folder.read(key, limit, contents));
        return contents;
    }

    CUDNN_FRONTEND_COLD void write(std::string const& key, std::string const& contents) {
        CacheFolder folder;
        int64_t limit = 0;
        if (open(folder, limit)) note(folder.write(key, contents, limit));
    }

    bool has_folder() {
        std::lock_guard<std::mutex> const lock(mutex_);
        return !path_.empty();
    }

    CUDNN_FRONTEND_COLD void count(int64_t plan_cache::Statistics::*counter) {
        std::lock_guard<std::mutex> const lock(mutex_);
        ++(counts_.*counter);
    }

    /// A fault of the folder costs a rebuild. The first one is a warning on stderr, and all go to the log.
    CUDNN_FRONTEND_COLD bool note(error_t const& result) {
        if (result.is_good()) return true;
        std::lock_guard<std::mutex> const lock(mutex_);
        ++counts_.disk_errors;
        std::string const text =
            concat({"WARNING: plan cache '", path_, "': ", result.err_msg, ". Plans are built anew"});
        log_line({text});
        if (!std::exchange(warned_, true)) std::fprintf(stderr, "[cudnn_frontend] %s\n", text.c_str());
        return false;
    }

    void set_capacity(int64_t entries) {
        {
            std::lock_guard<std::mutex> const lock(mutex_);
            capacity_ = entries;
        }
        shrink();
    }

    void set_folder(std::string const& path, int64_t limit) {
        std::lock_guard<std::mutex> const lock(mutex_);
        path_ = absolute(path);
        limit_ = limit;
        warned_ = false;
    }

    void clear(bool folder_too) {
        shrink(true);
        CacheFolder folder;
        int64_t limit = 0;
        if (folder_too && open(folder, limit)) folder.trim(-1);
        std::lock_guard<std::mutex> const lock(mutex_);
        counts_ = {0, 0, 0, 0, counts_.memory_entries, 0, 0};
    }

    plan_cache::Statistics statistics() {
        CacheFolder folder;
        int64_t limit = 0;
        FolderUse const use = open(folder, limit) ? folder.trim(INT64_MAX) : FolderUse{};
        std::lock_guard<std::mutex> const lock(mutex_);
        plan_cache::Statistics all = counts_;
        all.disk_entries = use.files;
        all.disk_bytes = use.bytes;
        return all;
    }

private:
    PlanCache()
        : capacity_(setting("CUDNN_FRONTEND_CACHE_ENTRIES", 512)),
          limit_(setting("CUDNN_FRONTEND_CACHE_BYTES", DEFAULT_DISK_BYTES)) {
        if (char const* path = environment("CUDNN_FRONTEND_CACHE_DIR")) path_ = absolute(path);
    }

    static int64_t setting(char const* name, int64_t fallback) {
        char const* const text = environment(name);
        char* end = nullptr;
        int64_t const value = text ? std::strtoll(text, &end, 10) : fallback;
        if (!text || (*end == '\0' && value >= 0)) return value;
        std::fprintf(stderr, "[cudnn_frontend] WARNING: %s is '%s', not a whole number from 0 up; it is ignored\n",
                     name, text);
        return fallback;
    }

    /// So that the folder stays the same when the program changes its own.
    static std::string absolute(std::string const& path) {
#ifndef _WIN32
        char here[4096];
        if (!path.empty() && path[0] != '/' && ::getcwd(here, sizeof here)) return concat({here, "/", path});
#endif
        return path;
    }

    bool open(CacheFolder& folder, int64_t& limit) {
        std::string path;
        {
            std::lock_guard<std::mutex> const lock(mutex_);
            path = path_;
            limit = limit_;
        }
        return !path.empty() && note(folder.open(path));
    }

    /// Drops the least recently used entries. Destroying a plan can wait for the GPU, so that happens outside the lock.
    CUDNN_FRONTEND_COLD void shrink(bool to_nothing = false) {
        for (std::shared_ptr<CacheEntry> oldest;; oldest = nullptr) {
            std::lock_guard<std::mutex> const lock(mutex_);
            if (counts_.memory_entries <= (to_nothing ? 0 : capacity_)) return;
            std::shared_ptr<CacheEntry>* link = &newest_;
            while ((*link)->next) link = &(*link)->next;
            oldest.swap(*link);
            --counts_.memory_entries;
        }
    }

    std::mutex mutex_;
    std::shared_ptr<CacheEntry> newest_;  // A list, in the order of use.
    int64_t capacity_;
    int64_t limit_;
    std::string path_;
    bool warned_ = false;
    plan_cache::Statistics counts_;
};

}  // namespace detail

namespace plan_cache {

/// Bounds the entries in memory; a graph takes about two. 0 keeps none. The default is CUDNN_FRONTEND_CACHE_ENTRIES, or
/// 512.
inline error_t set_capacity(int64_t entries) {
    CUDNN_FRONTEND_REQUIRE(entries >= 0, INVALID_VALUE, "the plan cache's capacity cannot be ", entries);
    detail::PlanCache::instance().set_capacity(entries);
    return {};
}

/// Keeps plans in this folder too, in place of CUDNN_FRONTEND_CACHE_DIR; "" keeps none. A refusal changes nothing.
inline error_t set_directory(std::string const& path, int64_t max_bytes = detail::PlanCache::DEFAULT_DISK_BYTES) {
    CUDNN_FRONTEND_REQUIRE(max_bytes >= 0, INVALID_VALUE, "the plan cache's size cannot be ", max_bytes);
    CUDNN_FRONTEND_REQUIRE(path.find('\0') == std::string::npos, INVALID_VALUE,
                           "the plan cache's path has a NUL in it");
    error_t const result = path.empty() ? error_t{} : detail::CacheFolder().open(path);
    if (result.is_bad()) return detail::within({"plan cache '", path, "'"}, result);
    detail::PlanCache::instance().set_folder(path, max_bytes);
    return {};
}

/// Empties the memory, and the folder if asked, and resets the counts. Graphs keep the plans that they have.
inline void clear(bool directory = false) { detail::PlanCache::instance().clear(directory); }

inline Statistics statistics() { return detail::PlanCache::instance().statistics(); }

}  // namespace plan_cache
}  // namespace cudnn_frontend
