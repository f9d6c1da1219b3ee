// Times every plan for ReLU(X W) on the real buffers, and runs the fastest.
#include "sample.h"

int main() {
    constexpr int64_t M = 256, K = 256, N = 512;
    Target const target;

    fe::graph::Graph graph = target.new_graph();
    auto X = graph.tensor(row_major("X", {1, M, K})), W = graph.tensor(row_major("W", {1, K, N}));
    auto const relu = fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::RELU_FWD);
    auto Y = graph.pointwise(graph.matmul(X, W, fe::graph::Matmul_attributes()), relu);
    Y->set_output(true);
    target.build(graph, "the heuristics' choice");
    if (!target.handle()) return target.say_nothing_ran();

    Values const x = random_values(M * K, 1), w = random_values(K * N, 2);
    Buffer const x_gpu(x), w_gpu(w), scratch(M * N * 2), y_gpu(M * N * 2);
    Pointers pointers = {{X, x_gpu.get()}, {W, w_gpu.get()}, {Y, scratch.get()}};
    fe::TuneOptions options;
    options.seconds = 5;  // With more time, set `search_knobs` too.
    std::vector<fe::TunedPlan> table;
    check(graph.tune(target.handle(), pointers, options, &table));
    for (auto const& plan : table)
        std::printf("%8.2f us  %s %s\n", plan.microseconds, plan.name.c_str(), plan.note.c_str());

    // The winner is selected now, and may need another workspace than the first plan did.
    Buffer const workspace(graph.get_workspace_size());
    pointers[Y] = y_gpu.get();
    check(graph.execute(target.handle(), pointers, workspace.get()));

    Values expected = multiply(x, w, K);
    for (double& value : expected) value = std::max(value, 0.0);
    return report("Y", y_gpu.read(), expected) ? 0 : 1;
}
