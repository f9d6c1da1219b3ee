// Y = SiLU(gate) * up inside a CUDA graph: captured from a stream, and then written directly and given other pointers.
#include "sample.h"

int main() {
    using fe::graph::Pointwise_attributes;
    constexpr int64_t ROWS = 64, WIDTH = 256, SIZE = ROWS * WIDTH;
    Target const target;

    fe::graph::Graph graph = target.new_graph();
    auto Gate = graph.tensor(row_major("gate", {1, ROWS, WIDTH})), Up = graph.tensor(row_major("up", {1, ROWS, WIDTH}));
    auto silu = graph.pointwise(Gate, Pointwise_attributes().set_mode(fe::PointwiseMode_t::SWISH_FWD));
    auto Y = graph.pointwise(silu, Up, Pointwise_attributes().set_mode(fe::PointwiseMode_t::MUL));
    Y->set_output(true);
    graph.select_behavior_notes({fe::BehaviorNote_t::SUPPORTS_CUDA_GRAPH_NATIVE_API});  // Capture does not need it.
    target.build(graph, "SwiGLU");
    if (!target.handle()) return target.say_nothing_ran();

    Values const gate = random_values(SIZE, 1), up = random_values(SIZE, 2);
    Values expected(SIZE);
    for (int64_t i = 0; i < SIZE; ++i) expected[i] = gate[i] / (1 + std::exp(-gate[i])) * up[i];
    Buffer const gate_gpu(gate), up_gpu(up), first(SIZE * 2), second(SIZE * 2), workspace(graph.get_workspace_size());
    Pointers pointers = {{Gate, gate_gpu.get()}, {Up, up_gpu.get()}, {Y, first.get()}};
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    check(cudnnSetStream(target.handle(), stream));
    auto const launch_and_destroy = [&](cudaGraph_t cuda_graph) {
        cudaGraphExec_t replay = nullptr;
        check(cudaGraphInstantiateWithFlags(&replay, cuda_graph, 0));
        check(cudaGraphLaunch(replay, stream));
        check(cudaStreamSynchronize(stream));
        check(cudaGraphExecDestroy(replay));
        check(cudaGraphDestroy(cuda_graph));
    };

    // Either way, `graph` must live as long as the CUDA graph, which uses its kernels.
    cudaGraph_t captured = nullptr;
    check(graph.warmup(target.handle()));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    check(graph.execute(target.handle(), pointers, workspace.get()));
    check(cudaStreamEndCapture(stream, &captured));
    launch_and_destroy(captured);
    bool const good = report("captured", first.read(), expected);

    cudaGraph_t written = nullptr;
    check(cudaGraphCreate(&written, 0));
    check(graph.populate_cuda_graph(target.handle(), pointers, workspace.get(), written));
    pointers[Y] = second.get();
    check(graph.update_cuda_graph(target.handle(), pointers, workspace.get(), written));
    launch_and_destroy(written);
    check(cudnnSetStream(target.handle(), nullptr));
    check(cudaStreamDestroy(stream));
    return report("updated", second.read(), expected) && good ? 0 : 1;
}
