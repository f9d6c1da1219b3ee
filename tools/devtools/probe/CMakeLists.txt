# Asks CMake whether PACKAGE is installed in VERSION or later. If so, it writes the package's include folders to found.txt.
cmake_minimum_required(VERSION 3.21)
project(probe LANGUAGES CXX)

find_package(${PACKAGE} ${VERSION} CONFIG QUIET)
if(TARGET ${PACKAGE}::${PACKAGE})
    file(GENERATE OUTPUT found.txt CONTENT "$<TARGET_PROPERTY:${PACKAGE}::${PACKAGE},INTERFACE_INCLUDE_DIRECTORIES>")
endif()
