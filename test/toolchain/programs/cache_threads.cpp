// Threads fill, bound, query and clear the plan cache at once. Usage: cache_threads PROFILE.json FOLDER
#include <cudnn_frontend.h>

#include <atomic>
#include <iterator>
#include <thread>

namespace fe = cudnn_frontend;

namespace {

fe::error_t build(std::shared_ptr<fe::DeviceProperties> const& device, int64_t rows, int64_t index) {
    fe::graph::Graph graph;
    graph.set_io_data_type(fe::DataType_t::HALF)
        .set_compute_data_type(fe::DataType_t::FLOAT)
        .set_device_properties(device);
    auto const x =
        graph.tensor(fe::graph::Tensor_attributes().set_dim({2, 16, rows, 8}).set_stride({128 * rows, 1, 128, 16}));
    auto const options = fe::graph::Conv_wgrad_attributes().set_padding({0, 0}).set_stride({1, 1}).set_dilation({1, 1});
    graph.conv_wgrad(graph.tensor_like(x), x, options)->set_output(true).set_dim({16, 16, 1, 1});
    CHECK_CUDNN_FRONTEND_ERROR(graph.build({fe::HeurMode_t::FALLBACK}));
    CHECK_CUDNN_FRONTEND_ERROR(graph.build_plan_at_index(index));
    graph._state.plans.remember_selection();
    std::vector<uint8_t> blob;
    return graph.serialize(blob);
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 3) return 2;
    std::ifstream file(argv[1]);
    auto const device = std::make_shared<fe::DeviceProperties>();
    if (device->deserialize({std::istreambuf_iterator<char>(file), {}}).is_bad()) return 1;
    // cuDNN sets itself up during its first calls, which is not what is tested here.
    if (fe::plan_cache::set_directory(argv[2]).is_bad() || build(device, 99, 1).is_bad()) return 1;

    std::atomic<int> failures{0};
    auto const together = [&](auto work) {
        std::vector<std::thread> threads;
        threads.reserve(8);
        for (int id = 0; id < 8; ++id) threads.emplace_back(work, id);
        for (auto& thread : threads) thread.join();
    };
    fe::plan_cache::clear();
    together([&](int) { failures += build(device, 8, 0).is_bad(); });
    std::cout << "built=" << fe::plan_cache::statistics().misses << "\n";

    together([&](int id) {
        for (int turn = 0; turn < 12; ++turn) {
            failures += build(device, 8 + (id + turn) % 3, turn % 2).is_bad();
            if (id == 0) fe::plan_cache::clear(turn % 3 == 0);
            if (id == 1) failures += fe::plan_cache::set_capacity(turn % 5).is_bad();
            if (id == 2) failures += fe::plan_cache::set_directory(turn % 4 ? argv[2] : "", 20000).is_bad();
            if (id == 3) failures += fe::plan_cache::statistics().disk_errors > 0;
        }
    });
    std::cout << "failures=" << failures << "\n";
}
