// The plan cache's folder. One file holds one entry, and numbers are 64-bit little-endian:
//
//   "CUDNNFEC", format version, length of the key, FNV-1a of all that follows, key, contents
#pragma once

#include <cerrno>
#include <ctime>

#include "../core/pinned.h"
#include "../model/shape.h"
#include "blob_format.h"

#ifndef _WIN32
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace cudnn_frontend::detail {

constexpr int64_t CACHE_VERSION = 1;

struct FolderUse {
    int64_t files = 0;
    int64_t bytes = 0;
};

#ifndef _WIN32

/// Whether all of it was written. A failure leaves its cause in errno.
CUDNN_FRONTEND_COLD inline bool write_and_close(int file, std::string const& bytes) {
    size_t done = 0;
    for (ssize_t step = 1; done < bytes.size() && (step > 0 || (step < 0 && errno == EINTR));) {
        step = ::write(file, &bytes[done], bytes.size() - done);
        if (step > 0) done += static_cast<size_t>(step);
    }
    return ::close(file) == 0 && done == bytes.size();
}

/// Open for one operation, and checked each time: entries are executable code, and the folder may have been replaced.
class CacheFolder : Pinned {
public:
    ~CacheFolder() {
        if (folder_) ::closedir(folder_);
    }

    /// In the user's cache folder. Empty if the home is missing or another user's, as under sudo: what root created
    /// there would lock that user out.
    CUDNN_FRONTEND_COLD static std::string default_path() {
        char const* const cache = environment("XDG_CACHE_HOME");
        char const* const home = environment("HOME");
        struct stat status = {};
        bool const is_set = cache && *cache == '/';
        if (!is_set && (!home || *home != '/' || ::stat(home, &status) != 0)) return {};
        std::string const path = is_set ? concat({cache, "/cudnn_frontend"}) : concat({home, "/.cache/cudnn_frontend"});
        std::string nearest = path;
        while (!nearest.empty() && ::stat(nearest.c_str(), &status) != 0) nearest.resize(nearest.rfind('/'));
        return status.st_uid == ::geteuid() || status.st_uid == 0 ? path : "";
    }

    /// Creates what is missing of the path, for this user alone.
    CUDNN_FRONTEND_COLD error_t open(std::string const& path) {
        folder_ = ::opendir(path.c_str());
        for (size_t end = 1; !folder_ && end <= path.size(); ++end) {
            if (end < path.size() && path[end] != '/') continue;
            if (::mkdir(path.substr(0, end).c_str(), 0700) != 0 && end == path.size() && errno != EEXIST) break;
            if (end == path.size()) folder_ = ::opendir(path.c_str());
        }
        if (!folder_) return failure("opening it");
        struct stat status = {};
        CUDNN_FRONTEND_REQUIRE(
            ::fstat(::dirfd(folder_), &status) == 0 && is_private(status), INVALID_VALUE,
            "others own it or can write to it, and plans are executable code; use chmod go-w, or another folder");
        return {};
    }

    /// Leaves `contents` empty if there is no entry with this very key. A damaged one is an error, and is removed.
    CUDNN_FRONTEND_COLD error_t read(std::string const& key, int64_t limit, std::string& contents) const {
        std::string const name = name_of(key);
        int const file = ::openat(::dirfd(folder_), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (file < 0) return errno == ENOENT ? error_t{} : failure("reading an entry");
        struct stat status = {};
        bool const trusted = ::fstat(file, &status) == 0 && S_ISREG(status.st_mode) && is_private(status);
        bool const fits = status.st_size <= limit && static_cast<size_t>(status.st_size) <= MAX_SAVED_BYTES;
        std::string bytes(trusted && fits ? static_cast<size_t>(status.st_size) : 0, '\0');
        size_t done = 0;
        for (ssize_t step = 1; done < bytes.size() && (step > 0 || (step < 0 && errno == EINTR));) {
            step = ::read(file, &bytes[done], bytes.size() - done);
            if (step > 0) done += static_cast<size_t>(step);
        }
        ::close(file);
        mark_used(name);
        if (trusted && status.st_size > limit) return {};

        size_t const end = HEADER_BYTES + key.size();
        bool const sound = done == bytes.size() && done >= HEADER_BYTES && bytes.compare(0, 16, header(), 0, 16) == 0 &&
                           number_at(bytes, 24) == hash_bytes(&bytes[HEADER_BYTES], done - HEADER_BYTES) &&
                           number_at(bytes, 16) <= done - HEADER_BYTES;
        if (!sound) {
            ::unlinkat(::dirfd(folder_), name.c_str(), 0);
            return fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT,
                        {"the entry ", name, trusted ? " is damaged" : " is no private file"});
        }
        if (number_at(bytes, 16) == key.size() && bytes.compare(HEADER_BYTES, key.size(), key) == 0)
            contents = bytes.substr(end);
        return {};
    }

    /// Other processes see all of the entry or none of it.
    CUDNN_FRONTEND_COLD error_t write(std::string const& key, std::string const& contents, int64_t limit) const {
        std::string const body = key + contents;
        std::string bytes = header();
        put_number(bytes, key.size());
        put_number(bytes, hash_bytes(body.data(), body.size()));
        bytes += body;
        if (static_cast<int64_t>(bytes.size()) > limit || bytes.size() > MAX_SAVED_BYTES) return {};

        // Containers that share a folder can have equal process numbers, so the time is in the name too.
        static std::atomic<int64_t> count{0};
        std::timespec now = {};
        std::timespec_get(&now, TIME_UTC);
        std::string const name = name_of(key);
        std::string const draft = concat({name, ".", ::getpid(), "-", now.tv_nsec, "-", ++count});
        int const folder = ::dirfd(folder_);
        int const file = ::openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (file < 0) return failure("writing an entry");
        bool const written = write_and_close(file, bytes);
        // A draft that is gone was trimmed away by another process, which is no fault.
        if (!written || (::renameat(folder, draft.c_str(), folder, name.c_str()) != 0 && errno != ENOENT)) {
            error_t result = failure("writing an entry");
            ::unlinkat(folder, draft.c_str(), 0);
            return result;
        }
        mark_used(name);
        // A sweep looks at every file, so a large folder gets one by lot and is then left with an eighth free. The lot
        // needs no count that processes share, and falls 16 times on average while that room fills.
        int64_t const room = limit < int64_t{16} << 20 ? 0 : limit / 8;
        if (hash_bytes(draft.data(), draft.size()) % static_cast<uint64_t>(room / 16 + 1) < bytes.size())
            trim(limit - room);
        return {};
    }

    /// Removes the least recently used files, drafts of killed processes too, until they fit. Gives what is left.
    CUDNN_FRONTEND_COLD FolderUse trim(int64_t limit) const {
        Dims files;  // Pairs of time and size.
        FolderUse const use = sweep(-1, 0, files);
        if (use.bytes <= limit) return use;
        int64_t low = -1;
        int64_t high = INT64_MAX / 2;
        int64_t room = limit;  // What the files newer than `high` leave free.
        while (high - low > 1) {
            int64_t const middle = low + (high - low) / 2;
            int64_t kept = 0;
            for (size_t i = 0; i < files.size(); i += 2) kept += files[i] > middle ? files[i + 1] : 0;
            (kept > limit ? low : high) = middle;
            if (kept <= limit) room = limit - kept;
        }
        return sweep(high, room, files);
    }

private:
    static constexpr size_t HEADER_BYTES = 32;

    static std::string header() {
        std::string bytes = "CUDNNFEC";
        put_number(bytes, CACHE_VERSION);
        return bytes;
    }

    /// The version is in the name, so that releases with different formats can share a folder.
    static std::string name_of(std::string const& key) {
        return concat({"cudnn-v", CACHE_VERSION, "-", to_hex(hash_bytes(key.data(), key.size())), ".entry"});
    }

    /// Root's files are trusted too, as in a container image with a cache in it.
    static bool is_private(struct stat const& status) {
        return (status.st_uid == ::geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
    }

    static error_t failure(char const* action) {
        char const* const reason = std::strerror(errno);
        return fail(error_code_t::INVALID_VALUE, {action, " failed: ", reason});
    }

    /// The kernel's own time for files stands still for milliseconds, in which several entries can be used.
    void mark_used(std::string const& name) const {
        std::timespec times[2] = {};
        std::timespec_get(&times[0], TIME_UTC);
        times[1] = times[0];
        ::utimensat(::dirfd(folder_), name.c_str(), times, AT_SYMLINK_NOFOLLOW);
    }

    /// Removes our files that were last used before `cutoff`, and lists the others. It touches no other file.
    /// Many can have that very time, after a copy or on a coarse file system: of those, `room` bytes stay.
    FolderUse sweep(int64_t cutoff, int64_t room, Dims& files) const {
        FolderUse use;
        ::rewinddir(folder_);
        while (dirent const* entry = ::readdir(folder_)) {
            struct stat status = {};
            if (std::strncmp(entry->d_name, "cudnn-v", 7) != 0 || !std::strstr(entry->d_name, ".entry")) continue;
            if (::fstatat(::dirfd(folder_), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
            int64_t const time =
                saturating_sum(saturating_product(status.st_mtim.tv_sec, 1000000000), status.st_mtim.tv_nsec) / 2;
            bool const goes = time < cutoff || (time == cutoff && status.st_size > room);
            if (goes && ::unlinkat(::dirfd(folder_), entry->d_name, 0) == 0) continue;
            if (time == cutoff) room -= status.st_size;
            files.push_back(time);
            files.push_back(status.st_size);
            use = {use.files + 1, use.bytes + status.st_size};
        }
        return use;
    }

    DIR* folder_ = nullptr;
};

#else

struct CacheFolder {
    static std::string default_path() { return {}; }
    error_t open(std::string const&) {
        return fail(error_code_t::INVALID_VALUE, {"on Windows plans are kept in memory only"});
    }
    error_t read(std::string const&, int64_t, std::string&) const { return {}; }
    error_t write(std::string const&, std::string const&, int64_t) const { return {}; }
    FolderUse trim(int64_t) const { return {}; }
};

#endif

}  // namespace cudnn_frontend::detail
