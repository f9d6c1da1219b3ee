find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
# pybind11 is only headers, so the copy of the Python on the PATH will do where this one has none.
foreach(python ${Python_EXECUTABLE} python3)
    execute_process(COMMAND ${python} -m pybind11 --cmakedir
        OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    list(APPEND CMAKE_PREFIX_PATH ${pybind11_hint})
endforeach()
cudnn_frontend_need(pybind11 2.13 https://github.com/pybind/pybind11/archive/refs/tags/v3.0.1.tar.gz)

set(CUDNN_FRONTEND_PYTHON_OUTPUT ${CMAKE_CURRENT_SOURCE_DIR}/cudnn CACHE PATH "Where the extension module goes")
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
pybind11_add_module(_compiled_module NO_EXTRAS ${sources})
target_link_libraries(_compiled_module PRIVATE cudnn_frontend)
# The module links neither cuDNN nor CUDA, so one build serves every version. Python's own json module parses text.
target_compile_definitions(_compiled_module PRIVATE NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING CUDNN_FRONTEND_SKIP_JSON_LIB)
target_compile_options(_compiled_module PRIVATE ${CUDNN_FRONTEND_WARNINGS})
if(NOT MSVC)
    target_compile_options(_compiled_module PRIVATE $<$<CONFIG:Release>:-O2>)
endif()
# As one unit it takes a third of the work, and the steps of execute are inlined into each other.
if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(_compiled_module PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
set_target_properties(_compiled_module PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${CUDNN_FRONTEND_PYTHON_OUTPUT}>)
