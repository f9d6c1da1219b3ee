include(CMakePackageConfigHelpers)

# The wheel is built without nlohmann_json, and still leaves the choice to its users.
if(NOT DEFINED CUDNN_FRONTEND_INSTALL_WITHOUT_JSON)
    set(CUDNN_FRONTEND_INSTALL_WITHOUT_JSON ${CUDNN_FRONTEND_SKIP_JSON_LIB})
endif()
set(config_dir ${CMAKE_INSTALL_DATADIR}/cmake/cudnn_frontend)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/cudnn_frontend-config.cmake.in
    ${PROJECT_BINARY_DIR}/cudnn_frontend-config.cmake INSTALL_DESTINATION ${config_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/cudnn_frontend-config-version.cmake
    COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS cudnn_frontend EXPORT cudnn_frontend_targets)
install(EXPORT cudnn_frontend_targets DESTINATION ${config_dir})
install(FILES ${PROJECT_BINARY_DIR}/cudnn_frontend-config.cmake ${PROJECT_BINARY_DIR}/cudnn_frontend-config-version.cmake
              ${CMAKE_CURRENT_LIST_DIR}/cudnn_frontend_cuda.cmake
        DESTINATION ${config_dir})
