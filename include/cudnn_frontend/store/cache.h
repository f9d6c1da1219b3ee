// The plan cache: one for the process, in memory and on disk.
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

/// A built plan, or text: a graph's candidates, the winner of its tuning, or why there is none.
struct CacheEntry {
    std::string key;
    int64_t context = 0;                      ///< The CUDA context that holds the plan's kernels.
    std::shared_ptr<CacheEntry> next;         ///< In its bucket.
    CacheEntry *newer = this, *older = this;  ///< In a ring, by their last use.

    std::mutex mutex;  ///< Guards the rest. It is held while they are made, so that other threads wait for them.
    std::string text;
    std::string refusal;
    Descriptor plan;
    Dims uids;  ///< If the plan knows its tensors by other numbers than those from 1 up.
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
            Lock const lock(mutex_);
            std::shared_ptr<CacheEntry>& link = link_to(key, context);
            found = link;
            if (!found) {
                found.reset(new CacheEntry);
                found->key = key;
                found->context = context;
                if (!keep_new) return found;
                link = found;
                ++counts_.memory_entries;
            }
            leave_ring(*found);
            found->older = ring_.older;
            found->newer = &ring_;
            ring_.older = ring_.older->newer = found.get();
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
        if (!writes() || !open(folder, limit) || note(folder.write(key, contents, limit))) return;
        Lock const lock(mutex_);
        gave_up_writing_ = is_default_;
    }

    bool writes() {
        Lock const lock(mutex_);
        return !path_.empty() && !gave_up_writing_;
    }

    std::string path() {
        Lock const lock(mutex_);
        return path_;
    }

    CUDNN_FRONTEND_COLD void count(int64_t plan_cache::Statistics::*counter) {
        Lock const lock(mutex_);
        ++(counts_.*counter);
    }

    /// A fault of the folder costs a rebuild. All go to the log, and the first one of a folder that the user named is a
    /// warning on stderr.
    CUDNN_FRONTEND_COLD bool note(error_t const& result) {
        if (result.is_good()) return true;
        Lock const lock(mutex_);
        ++counts_.disk_errors;
        std::string const text =
            concat({"WARNING: plan cache '", path_, "': ", result.err_msg, ". Plans are built anew"});
        log_line({text});
        if (!is_default_ && !std::exchange(warned_, true)) std::fprintf(stderr, "[cudnn_frontend] %s\n", text.c_str());
        return false;
    }

    void set_capacity(int64_t entries) {
        {
            Lock const lock(mutex_);
            capacity_ = entries;
        }
        shrink();
    }

    void set_folder(std::string const& path, int64_t limit) {
        Lock const lock(mutex_);
        path_ = absolute(path);
        limit_ = limit;
        warned_ = is_default_ = gave_up_writing_ = false;
    }

    void clear(bool folder_too) {
        shrink(true);
        CacheFolder folder;
        int64_t limit = 0;
        if (folder_too && open(folder, limit)) folder.trim(-1);
        Lock const lock(mutex_);
        counts_ = {0, 0, 0, 0, counts_.memory_entries, 0, 0};
    }

    plan_cache::Statistics statistics() {
        CacheFolder folder;
        int64_t limit = 0;
        FolderUse const use = open(folder, limit) ? folder.trim(INT64_MAX) : FolderUse{};
        Lock const lock(mutex_);
        plan_cache::Statistics all = counts_;
        all.disk_entries = use.files;
        all.disk_bytes = use.bytes;
        return all;
    }

private:
    PlanCache()
        : capacity_(setting("CUDNN_FRONTEND_CACHE_ENTRIES", 512)),
          limit_(setting("CUDNN_FRONTEND_CACHE_BYTES", DEFAULT_DISK_BYTES)) {
        char const* const named = std::getenv("CUDNN_FRONTEND_CACHE_DIR");
        is_default_ = !named;
        // A key has only the name of cuDNN's errata file, so plans would outlive a change of it.
        path_ = named ? absolute(named) : environment("CUDNN_ERRATA_JSON_FILE") ? "" : CacheFolder::default_path();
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
            Lock const lock(mutex_);
            path = path_;
            limit = limit_;
        }
        if (path.empty()) return false;
        if (note(folder.open(path))) return true;
        Lock const lock(mutex_);
        if (is_default_) path_.clear();
        return false;
    }

    /// What holds the entry with this key, or is null and may take it.
    CUDNN_FRONTEND_COLD std::shared_ptr<CacheEntry>& link_to(std::string const& key, int64_t context) {
        std::shared_ptr<CacheEntry>* link = &buckets_[std::hash<std::string>()(key) % BUCKETS];
        while (*link && ((*link)->context != context || (*link)->key != key)) link = &(*link)->next;
        return *link;
    }

    static void leave_ring(CacheEntry& entry) {
        entry.newer->older = entry.older;
        entry.older->newer = entry.newer;
    }

    /// Drops the least recently used entries. Destroying a plan can wait for the GPU, so that happens outside the lock.
    CUDNN_FRONTEND_COLD void shrink(bool to_nothing = false) {
        for (std::shared_ptr<CacheEntry> oldest;; oldest = nullptr) {
            Lock const lock(mutex_);
            if (counts_.memory_entries <= (to_nothing ? 0 : capacity_)) return;
            std::shared_ptr<CacheEntry>& link = link_to(ring_.newer->key, ring_.newer->context);
            oldest.swap(link);
            link.swap(oldest->next);
            leave_ring(*oldest);
            --counts_.memory_entries;
        }
    }

    static constexpr size_t BUCKETS = 4096;

    std::mutex mutex_;
    std::shared_ptr<CacheEntry> buckets_[BUCKETS];
    CacheEntry ring_;  // It stands between the newest entry and the oldest.
    int64_t capacity_;
    int64_t limit_;
    std::string path_;
    bool is_default_ = false;  // Nobody asked for that folder, so what fails there is silent and is not tried again.
    bool gave_up_writing_ = false;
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

/// Keeps plans in this folder, in place of CUDNN_FRONTEND_CACHE_DIR or the default; "" keeps none. A refusal changes
/// nothing.
inline error_t set_directory(std::string const& path, int64_t max_bytes = detail::PlanCache::DEFAULT_DISK_BYTES) {
    CUDNN_FRONTEND_REQUIRE(max_bytes >= 0, INVALID_VALUE, "the plan cache's size cannot be ", max_bytes);
    CUDNN_FRONTEND_REQUIRE(path.find('\0') == std::string::npos, INVALID_VALUE,
                           "the plan cache's path has a NUL in it");
    error_t const result = path.empty() ? error_t{} : detail::CacheFolder().open(path);
    if (result.is_bad()) return detail::within({"plan cache '", path, "'"}, result);
    detail::PlanCache::instance().set_folder(path, max_bytes);
    return {};
}

/// The folder that keeps plans; empty if there is none.
inline std::string directory() { return detail::PlanCache::instance().path(); }

/// Empties the memory, and the folder if asked, and resets the counts. Graphs keep the plans that they have.
inline void clear(bool directory_too = false) { detail::PlanCache::instance().clear(directory_too); }

inline Statistics statistics() { return detail::PlanCache::instance().statistics(); }

}  // namespace plan_cache
}  // namespace cudnn_frontend
