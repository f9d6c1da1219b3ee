// Builds ReLU(X W) from a device profile, as a machine with no GPU can, and runs the saved plan without compiling.
#include "sample.h"

int main() {
    constexpr int64_t M = 64, K = 128, N = 256;
    enum Uid : int64_t { X = 1, W, Y };  // A loaded plan knows its tensors by uid.
    Target const target;

    // On the build machine, which reads a profile that `serialize` saved on the GPU that will run the plan.
    fe::graph::Graph graph = target.new_graph();
    graph.set_device_properties(target.profile());
    auto x = graph.tensor(row_major("X", {1, M, K}).set_uid(X)), w = graph.tensor(row_major("W", {1, K, N}).set_uid(W));
    auto const relu = fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::RELU_FWD);
    graph.pointwise(graph.matmul(x, w, fe::graph::Matmul_attributes()), relu)->set_output(true).set_uid(Y);
    if (!target.builds_plans()) {
        target.build(graph, "matmul + ReLU");
        return target.say_nothing_ran();
    }
    check(graph.build({fe::HeurMode_t::A}));  // No handle.
    std::vector<uint8_t> blob;
    check(graph.serialize(blob));
    std::printf("The plan takes %zu bytes\n", blob.size());
    if (!target.handle()) return target.say_nothing_ran();

    // On the machine with the GPU, which needs only those bytes and the same version of cuDNN.
    fe::graph::Graph loaded;
    check(loaded.deserialize(target.handle(), blob));
    Values const x_cpu = random_values(M * K, 1), w_cpu = random_values(K * N, 2);
    Buffer const x_gpu(x_cpu), w_gpu(w_cpu), y_gpu(M * N * 2), workspace(loaded.get_workspace_size());
    std::unordered_map<int64_t, void*> const pointers = {{X, x_gpu.get()}, {W, w_gpu.get()}, {Y, y_gpu.get()}};
    check(loaded.execute(target.handle(), pointers, workspace.get()));

    Values expected = multiply(x_cpu, w_cpu, K);
    for (double& value : expected) value = std::max(value, 0.0);
    return report("Y", y_gpu.read(), expected) ? 0 : 1;
}
