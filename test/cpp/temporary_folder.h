// A new, private folder, which is removed with all that is in it.
#pragma once

#include <filesystem>

#include "support.h"

struct TemporaryFolder {
    TemporaryFolder() { REQUIRE(::mkdtemp(path.data()) != nullptr); }
    TemporaryFolder(TemporaryFolder const&) = delete;
    TemporaryFolder& operator=(TemporaryFolder const&) = delete;

    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path, ignored);
    }

    std::string path = (std::filesystem::temp_directory_path() / "cudnn-test-XXXXXX").string();
};
