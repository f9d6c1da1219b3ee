# A user's project. It takes the library from SOURCE if that is set, and otherwise from an installation.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(SOURCE)
    add_subdirectory(${SOURCE} cudnn_frontend)
else()
    find_package(cudnn_frontend CONFIG REQUIRED)
endif()
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE cudnn_frontend cudnn_frontend::backend)
