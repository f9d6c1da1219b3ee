// Prints what works before and after cuDNN is loaded. It is linked with neither cuDNN nor CUDA.
#include <dlfcn.h>

#include "attention.h"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

static fe::error_t run_empty_attention() {
    fe::graph::Graph graph;
    add_attention(graph, 90, 0);
    CHECK_CUDNN_FRONTEND_ERROR(graph.validate());
    CHECK_CUDNN_FRONTEND_ERROR(graph.build({fe::HeurMode_t::A}));
    std::unordered_map<int64_t, void*> pointers;
    return graph.execute(nullptr, pointers, nullptr);
}

/// Describes attention to cuDNN, for the GPU of a saved profile.
static fe::error_t lower_attention(char const* profile) {
    std::ifstream file(profile, std::ios::binary);
    auto const device = std::make_shared<fe::DeviceProperties>();
    CHECK_CUDNN_FRONTEND_ERROR(device->deserialize(std::vector<uint8_t>(std::istreambuf_iterator<char>(file), {})));
    fe::graph::Graph graph;
    add_attention(graph.set_device_properties(device), 90, 2);
    CHECK_CUDNN_FRONTEND_ERROR(graph.validate());
    return graph.build_operation_graph();
}

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    std::cout << "empty=" << run_empty_attention() << "\n";
    std::cout << "loaded=" << (dlopen("libcudnn.so.9", RTLD_NOW | RTLD_NOLOAD) != nullptr) << "\n";
    try {
        fe::error_t const result = lower_attention(argv[1]);
        std::cout << "before=" << result << "\n";
    } catch (std::runtime_error const& error) {
        std::cout << "before=thrown: " << error.what() << "\n";
    }
    fe::cudnn_dlhandle = dlopen("libcudnn.so.9", RTLD_NOW);
    std::cout << "after=" << lower_attention(argv[1]) << "\n";
    std::cout << "version=" << fe::detail::get_backend_version() << "\n";
}
