// What the C++ examples of the manual take as given, and a way to run one. test_manual_code.py adds the examples.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn_frontend.h>

#include <fstream>
#include <iostream>
#include <iterator>

namespace given {

namespace fe = cudnn_frontend;

inline cudnnHandle_t handle = nullptr;  // It stays null with no GPU.
inline std::shared_ptr<fe::DeviceProperties> profile;
inline fe::graph::Graph graph;
inline std::unordered_map<int64_t, void*> pointers;
inline void *workspace, *addresses[3];
inline int64_t uids[3] = {1, 2, 3};
inline fe::Tensor x, w, y;
inline fe::ConvDesc window;
constexpr int64_t WORKSPACE_BYTES = 64 << 20;

inline fe::graph::Graph new_graph() {
    fe::graph::Graph made;
    if (!handle) made.set_device_properties(profile);
    return made;
}

inline fe::graph::Graph new_product() {
    fe::graph::Graph made = new_graph();
    made.set_io_data_type(fe::DataType_t::HALF).set_compute_data_type(fe::DataType_t::FLOAT);
    auto matrix = fe::graph::Tensor_attributes().set_dim({1, 64, 64}).set_stride({4096, 64, 1});
    auto const a = made.tensor(matrix.set_uid(1)), b = made.tensor(matrix.set_uid(2));
    made.matmul(a, b, fe::graph::Matmul_attributes())->set_output(true).set_uid(3);
    return made;
}

inline fe::Tensor new_image(int64_t uid) {
    int64_t const dims[] = {8, 8, 1, 1}, strides[] = {8, 1, 1, 1};
    fe::TensorBuilder builder;
    return builder.setDim(4, dims)
        .setStrides(4, strides)
        .setId(uid)
        .setAlignment(16)
        .setDataType(CUDNN_DATA_FLOAT)
        .build();
}

inline fe::OperationGraph new_convolution() {
    fe::OperationBuilder operation(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    fe::OperationGraphBuilder builder;
    if (!handle) builder.setDeviceProperties(profile);
    operation.setxDesc(x).setwDesc(w).setyDesc(y).setcDesc(window);
    return builder.setHandle(handle).setOperationGraph({operation.build()}).build();
}

/// Zeros on the GPU or, with none, an address that nothing reads.
inline void* allocate(size_t bytes) {
    void* memory = nullptr;
    if (!handle) return ::operator new (bytes, std::align_val_t{256});
    return cudaMalloc(&memory, bytes) == cudaSuccess && cudaMemset(memory, 0, bytes) == cudaSuccess ? memory : nullptr;
}

inline fe::error_t set_up(char const* profile_path) {
    int count = 0;
    if (cudaGetDeviceCount(&count) == cudaSuccess && count > 0) cudnnCreate(&handle);
    std::ifstream file(profile_path, std::ios::binary);
    profile = std::make_shared<fe::DeviceProperties>();
    CHECK_CUDNN_FRONTEND_ERROR(profile->deserialize({std::istreambuf_iterator<char>(file), {}}));
    for (int64_t uid = 1; uid <= 4; ++uid) pointers[uid] = allocate(1 << 20);
    for (int i = 0; i < 3; ++i) addresses[i] = pointers[uids[i]];
    workspace = allocate(WORKSPACE_BYTES);

    x = new_image(1), w = new_image(2), y = new_image(3);
    int64_t const zeros[] = {0, 0}, ones[] = {1, 1};
    fe::ConvDescBuilder builder;
    builder.setDataType(CUDNN_DATA_FLOAT).setNDims(2).setStrides(2, ones).setDilation(2, ones);
    window = builder.setPrePadding(2, zeros).setPostPadding(2, zeros).build();

    std::vector<uint8_t> blob;
    graph = new_product();
    CHECK_CUDNN_FRONTEND_ERROR(graph.build(handle, {fe::HeurMode_t::A}));
    CHECK_CUDNN_FRONTEND_ERROR(graph.serialize(blob));
    std::ofstream("linear.plan", std::ios::binary) << std::string(blob.begin(), blob.end());
    return {};
}

/// Prints `name=OK`, or the example's error.
inline void report(char const* name, fe::error_t (*example)()) {
    graph = new_product();
    try {
        fe::error_t const result = example();
        bool const has_run = !handle || cudaDeviceSynchronize() == cudaSuccess;
        std::cout << name << '='
                  << (result.is_bad() ? result.get_message()
                      : has_run       ? "OK"
                                      : "a kernel failed")
                  << '\n';
    } catch (fe::cudnnException const& error) {
        std::cout << name << '=' << error.what() << '\n';
    }
}

}  // namespace given
