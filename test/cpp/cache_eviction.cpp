// Which entries leave a full cache.
#include <filesystem>

#include "support.h"
#include "temporary_folder.h"

namespace {

/// Entries of one size, in a folder of their own.
class NumberedEntries {
public:
    NumberedEntries() {
        REQUIRE_OK(folder_.open(temporary_.path));
        write(0, 1000);
        entry_bytes_ = folder_.trim(INT64_MAX).bytes;
        folder_.trim(-1);
    }

    void write(int number, int64_t room_for) const {
        REQUIRE_OK(folder_.write(std::to_string(1000 + number), "plan", room_for * entry_bytes_));
    }

    bool read(int number) const {
        std::string contents;
        REQUIRE_OK(folder_.read(std::to_string(1000 + number), INT64_MAX, contents));
        return contents == "plan";
    }

    int64_t trim(int64_t room_for) const { return folder_.trim(room_for * entry_bytes_).files; }

    void backdate(std::time_t seconds) const {
        std::timespec const times[] = {{seconds, 0}, {seconds, 0}};
        for (auto const& file : std::filesystem::directory_iterator(temporary_.path))
            REQUIRE(::utimensat(AT_FDCWD, file.path().c_str(), times, 0) == 0);
    }

private:
    TemporaryFolder temporary_;
    cudnn_frontend::detail::CacheFolder folder_;
    int64_t entry_bytes_ = 1;
};

}  // namespace

TEST_CASE("of entries with one time, as in a container image, no more go than must", "[cache]") {
    for (std::time_t const seconds : {0, 1700000000}) {
        CAPTURE(seconds);
        NumberedEntries const entries;
        for (int number = 0; number < 10; ++number) entries.write(number, 10);
        entries.backdate(seconds);
        REQUIRE(entries.read(4));
        entries.write(10, 10);
        CHECK(entries.trim(10) == 10);
        CHECK(entries.trim(2) == 2);
        CHECK((entries.read(4) && entries.read(10)));
        entries.backdate(seconds);
        CHECK(entries.trim(0) == 0);
    }
}

TEST_CASE("a large folder is swept seldom, and still stays within its size", "[cache]") {
    TemporaryFolder const temporary;
    cudnn_frontend::detail::CacheFolder folder;
    REQUIRE_OK(folder.open(temporary.path));
    int64_t const limit = 16 << 20;
    // The oldest entry, with no blocks on disk. Only a sweep removes it.
    std::string const filler = temporary.path + "/cudnn-v1-0.entry";
    int sweeps = 0;
    for (int number = 0; number < 200; ++number) {
        std::ofstream(filler).close();
        std::filesystem::resize_file(filler, limit);
        REQUIRE_OK(folder.write(std::to_string(number), "plan", limit));
        sweeps += !std::filesystem::exists(filler);
    }
    CHECK(sweeps < 10);

    folder.trim(-1);
    for (int number = 0; number < 300; ++number) {
        REQUIRE_OK(folder.write(std::to_string(number), std::string(1 << 16, 'x'), limit));
        REQUIRE(folder.trim(INT64_MAX).bytes <= limit);
    }
    CHECK(folder.trim(INT64_MAX).bytes > limit * 3 / 4);
}

TEST_CASE("of thousands of entries in memory, those used last stay", "[cache]") {
    auto& cache = cudnn_frontend::detail::PlanCache::instance();
    auto const text = [&](int number) -> std::string& {
        return cache.entry(std::to_string(number / 2), number % 2)->text;
    };
    cache.clear(false);
    cache.set_capacity(10000);
    for (int number = 0; number < 10000; ++number) text(number) = std::to_string(number);
    for (int number = 0; number < 10000; number += 3) REQUIRE(text(number) == std::to_string(number));
    cache.set_capacity(3334);
    int wrong = 0;
    for (int number = 0; number < 10000; ++number) {
        auto const entry = cache.entry(std::to_string(number / 2), number % 2, false);
        wrong += entry->text != (number % 3 ? "" : std::to_string(number));
    }
    CHECK(wrong == 0);
    cache.clear(false);
    cache.set_capacity(512);
    CHECK(cache.statistics().memory_entries == 0);
}

TEST_CASE("entries go in the order of their use, however quickly it comes", "[cache]") {
    NumberedEntries const entries;
    auto const those_left = [&] {
        std::vector<int> left;
        for (int number = 0; number < 20; ++number) {
            if (entries.read(number)) left.push_back(number);
        }
        return left;
    };
    for (int number = 0; number < 20; ++number) entries.write(number, 10);
    CHECK(those_left() == std::vector<int>{10, 11, 12, 13, 14, 15, 16, 17, 18, 19});

    entries.backdate(1700000000);
    for (int number = 19; number >= 10; --number) REQUIRE(entries.read(number));
    entries.trim(4);
    CHECK(those_left() == std::vector<int>{10, 11, 12, 13});
}
