// Prints what a program gets that was compiled with older headers than those of the cuDNN that it runs on.
#include "attention.h"

/// With a GPU: Q and K are zero, so each output is the mean of V's rows, which are 0 and 3 in turn.
static fe::error_t count_right_outputs(cudnnHandle_t handle, size_t& right) {
    fe::graph::Graph graph;
    graph.set_io_data_type(fe::DataType_t::HALF).set_intermediate_data_type(fe::DataType_t::FLOAT);
    graph.set_compute_data_type(fe::DataType_t::FLOAT);
    Tensor const q = input(graph, "Q", 1), k = input(graph, "K", 1), v = input(graph, "V", 1);
    Tensor const o = graph.sdpa(q, k, v, fe::graph::SDPA_attributes().set_generate_stats(false))[0];
    o->set_output(true).set_dim(q->get_dim()).set_stride(q->get_stride());
    CHECK_CUDNN_FRONTEND_ERROR(graph.build(handle, {fe::HeurMode_t::A}));

    constexpr size_t count = 32768;
    std::vector<half> host(3 * count, __float2half(0));  // Q and K, then V, then O.
    for (size_t i = 0; i < count; ++i) host[count + i] = __float2half(i / 64 % 2 ? 3.0f : 0.0f);
    size_t const bytes = host.size() * sizeof(half);
    void* memory = nullptr;
    if (cudaMalloc(&memory, bytes + graph.get_workspace_size()) != cudaSuccess) return {};
    cudaMemcpy(memory, host.data(), bytes, cudaMemcpyHostToDevice);
    half* const data = static_cast<half*>(memory);
    std::unordered_map<Tensor, void*> pointers{{q, data}, {k, data}, {v, data + count}, {o, data + 2 * count}};
    CHECK_CUDNN_FRONTEND_ERROR(graph.execute(handle, pointers, data + 3 * count));
    cudaMemcpy(host.data(), memory, bytes, cudaMemcpyDeviceToHost);
    cudaFree(memory);
    for (size_t i = 0; i < count; ++i) right += __half2float(host[2 * count + i]) == 1.5f ? 1 : 0;
    return {};
}

static fe::Operation describe_matmul() {
    int64_t const dims[] = {1, 64, 64}, strides[] = {4096, 64, 1};
    auto const matrix = [&](int64_t id) {
        fe::TensorBuilder builder;
        return builder.setDim(3, dims)
            .setStride(3, strides)
            .setId(id)
            .setAlignment(16)
            .setDataType(CUDNN_DATA_HALF)
            .build();
    };
    auto const product = fe::MatMulDescBuilder().setComputeType(CUDNN_DATA_FLOAT).build();
    fe::OperationBuilder builder(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    return builder.setaMatDesc(matrix(1)).setbMatDesc(matrix(2)).setcMatDesc(matrix(3)).setmatmulDesc(product).build();
}

int main() {
    std::cout << "headers=" << CUDNN_VERSION << "\nruntime=" << fe::detail::get_backend_version() << "\n";
    int gpus = 0;
    cudnnHandle_t handle = nullptr;
    if (cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0 && cudnnCreate(&handle) != CUDNN_STATUS_SUCCESS) return 1;

    fe::graph::Graph graph;
    add_attention(graph, 90, 2);
    std::cout << "validate=" << graph.validate() << "\n";
    std::cout << "key=" << graph.key() << "\n";

    // These headers have no device profiles, so with no GPU only the v0 builders reach cuDNN.
    std::cout << "v0=" << describe_matmul().get_status() << "\n";

    fe::graph::Graph newer;
    newer.set_io_data_type(fe::DataType_t::HALF).set_compute_data_type(fe::DataType_t::FLOAT);
    newer.set_override_shape_enabled(true)
        .pointwise(input(newer, "X", 2), fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::NEG))
        ->set_output(true);
    std::cout << "newer=" << newer.validate() << "\n";

    if (handle) {
        size_t right = 0;
        std::cout << "run=" << count_right_outputs(handle, right) << "\n";
        std::cout << "right=" << right << "\n";
    }
}
