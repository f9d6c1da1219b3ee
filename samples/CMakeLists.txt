if(NOT TARGET cudnn_frontend::backend)
    message(FATAL_ERROR "The samples link libcudnn and libcudart, which were not found. Set CUDNN_PATH and "
                        "CUDAToolkit_ROOT, or switch CUDNN_FRONTEND_BUILD_SAMPLES off.")
endif()

foreach(name attention matmul_bias_gelu)
    add_executable(sample_${name} cpp/${name}.cpp)
    target_link_libraries(sample_${name} PRIVATE cudnn_frontend cudnn_frontend::backend)
    target_compile_options(sample_${name} PRIVATE ${CUDNN_FRONTEND_WARNINGS})
    target_compile_definitions(sample_${name} PRIVATE
        SAMPLE_DEVICE_PROFILE="${PROJECT_SOURCE_DIR}/python/cudnn/devices/h100.json")
    set_target_properties(sample_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
