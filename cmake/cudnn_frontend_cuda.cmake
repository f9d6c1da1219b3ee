# Finds CUDA and cuDNN, with no need for nvcc, and defines
#   cudnn_frontend::cuda_headers   the include folders of both
#   cudnn_frontend::backend        libcudnn and libcudart, where they were found
# CUDAToolkit_ROOT and CUDNN_PATH, as variables or in the environment, come first. Then come pip wheels (for cuDNN),
# conda, the toolkit and the system.
if(TARGET cudnn_frontend::cuda_headers)
    return()
endif()

function(cudnn_frontend_find_cuda)
    set(wheels "")
    find_program(CUDNN_FRONTEND_PYTHON NAMES python3 python)
    if(Python_EXECUTABLE)
        set(CUDNN_FRONTEND_PYTHON ${Python_EXECUTABLE})
    endif()
    if(CUDNN_FRONTEND_PYTHON)
        execute_process(
            COMMAND ${CUDNN_FRONTEND_PYTHON} -c "import sys; print(*(p + '/nvidia' for p in sys.path if p), sep=';')"
            OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    endif()
    list(TRANSFORM wheels APPEND /cudnn OUTPUT_VARIABLE cudnn_wheels)
    list(TRANSFORM wheels APPEND /cu13 OUTPUT_VARIABLE cuda_wheels)

    set(beside_nvcc "")
    find_program(CUDNN_FRONTEND_NVCC nvcc)
    if(CUDNN_FRONTEND_NVCC)
        file(REAL_PATH ${CUDNN_FRONTEND_NVCC} nvcc)
        get_filename_component(beside_nvcc ${nvcc}/../.. ABSOLUTE)
    endif()
    set(headers include targets/x86_64-linux/include targets/sbsa-linux/include)
    find_path(CUDNN_FRONTEND_CUDA_INCLUDE_DIR crt/host_config.h
        HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH ${beside_nvcc} ENV CONDA_PREFIX
              /usr/local/cuda ${cuda_wheels}
        PATH_SUFFIXES ${headers})
    if(NOT CUDNN_FRONTEND_CUDA_INCLUDE_DIR)
        message(FATAL_ERROR "No CUDA 12 or 13 headers were found. Set CUDAToolkit_ROOT, or pip install "
                            "nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl.")
    endif()

    set(chosen ${CUDNN_PATH} $ENV{CUDNN_PATH})
    if(chosen)
        list(GET chosen 0 chosen)
        find_path(CUDNN_INCLUDE_DIR cudnn.h PATHS ${chosen} PATH_SUFFIXES ${headers} NO_DEFAULT_PATH)
    else()
        find_path(CUDNN_INCLUDE_DIR cudnn.h
            HINTS ${cudnn_wheels} ENV CONDA_PREFIX ${CUDNN_FRONTEND_CUDA_INCLUDE_DIR} PATH_SUFFIXES ${headers})
    endif()
    if(NOT CUDNN_INCLUDE_DIR)
        message(FATAL_ERROR "No cudnn.h was found (CUDNN_PATH is '${chosen}'). Set CUDNN_PATH to a folder with "
                            "include/cudnn.h, or pip install nvidia-cudnn-cu13.")
    endif()

    # Wheels have no unversioned links.
    find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 NAMES_PER_DIR
        HINTS ${CUDNN_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64 lib/x64)
    find_library(CUDNN_FRONTEND_CUDART_LIBRARY NAMES cudart libcudart.so.13 libcudart.so.12 NAMES_PER_DIR
        HINTS ${CUDNN_FRONTEND_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64 lib/x64)
endfunction()
cudnn_frontend_find_cuda()

# cuDNN comes first, since the toolkit may hold another cudnn.h.
add_library(cudnn_frontend::cuda_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(cudnn_frontend::cuda_headers INTERFACE ${CUDNN_INCLUDE_DIR} ${CUDNN_FRONTEND_CUDA_INCLUDE_DIR})
if(EXISTS ${CUDNN_FRONTEND_CUDA_INCLUDE_DIR}/cccl)
    target_include_directories(cudnn_frontend::cuda_headers INTERFACE ${CUDNN_FRONTEND_CUDA_INCLUDE_DIR}/cccl)
endif()

if(CUDNN_LIBRARY AND CUDNN_FRONTEND_CUDART_LIBRARY)
    add_library(cudnn_frontend::backend INTERFACE IMPORTED GLOBAL)
    target_link_libraries(cudnn_frontend::backend INTERFACE ${CUDNN_LIBRARY} ${CUDNN_FRONTEND_CUDART_LIBRARY})
endif()
