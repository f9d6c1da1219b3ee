// A layer norm in training: the forward pass saves each row's statistics, and the backward pass takes them.
#include "sample.h"

int main() {
    constexpr int64_t ROWS = 37, WIDTH = 96, SIZE = ROWS * WIDTH;
    constexpr float EPSILON = 1e-5f;
    enum Uid : int64_t { X = 1, SCALE, BIAS, Y, MEAN, INV_VARIANCE, DY, DX, DSCALE, DBIAS };
    auto const rows = [](Uid uid) { return row_major("rows", {ROWS, WIDTH, 1, 1}).set_uid(uid); };
    auto const weights = [](Uid uid) { return row_major("weights", {1, WIDTH, 1, 1}).set_uid(uid); };
    auto const saved = [](Uid uid) {
        return row_major("saved", {ROWS, 1, 1, 1}).set_uid(uid).set_data_type(fe::DataType_t::FLOAT);
    };
    Target const target;

    // It normalizes over the axes on which the scale is not 1. `rmsnorm` is the same with no mean.
    fe::graph::Graph forward = target.new_graph();
    auto const training =
        fe::graph::Layernorm_attributes().set_forward_phase(fe::NormFwdPhase_t::TRAINING).set_epsilon(EPSILON);
    auto [y, mean, inv_variance] = forward.layernorm(forward.tensor(rows(X)), forward.tensor(weights(SCALE)),
                                                     forward.tensor(weights(BIAS)), training);
    y->set_output(true).set_uid(Y);
    mean->set_output(true).set_uid(MEAN).set_data_type(fe::DataType_t::FLOAT);
    inv_variance->set_output(true).set_uid(INV_VARIANCE).set_data_type(fe::DataType_t::FLOAT);
    target.build(forward, "forward");

    fe::graph::Graph backward = target.new_graph();
    auto const statistics = fe::graph::Layernorm_backward_attributes().set_saved_mean_and_inv_variance(
        backward.tensor(saved(MEAN)), backward.tensor(saved(INV_VARIANCE)));
    auto [dx, dscale, dbias] = backward.layernorm_backward(backward.tensor(rows(DY)), backward.tensor(rows(X)),
                                                           backward.tensor(weights(SCALE)), statistics);
    dx->set_output(true).set_uid(DX);
    dscale->set_output(true).set_uid(DSCALE);
    dbias->set_output(true).set_uid(DBIAS);
    target.build(backward, "backward");
    if (!target.handle()) return target.say_nothing_ran();

    Values const x = random_values(SIZE, 1), dy = random_values(SIZE, 2), scale = random_values(WIDTH, 3),
                 bias = random_values(WIDTH, 4);
    Buffer const x_gpu(x), dy_gpu(dy), scale_gpu(scale), bias_gpu(bias), mean_gpu(ROWS * 4), inv_gpu(ROWS * 4);
    Buffer const y_gpu(SIZE * 2), dx_gpu(SIZE * 2), dscale_gpu(WIDTH * 2), dbias_gpu(WIDTH * 2);
    Buffer const workspace(std::max(forward.get_workspace_size(), backward.get_workspace_size()));
    // A graph ignores the entries that it does not use, so one map serves both.
    std::unordered_map<int64_t, void*> const pointers = {
        {X, x_gpu.get()},           {SCALE, scale_gpu.get()},      {BIAS, bias_gpu.get()}, {Y, y_gpu.get()},
        {MEAN, mean_gpu.get()},     {INV_VARIANCE, inv_gpu.get()}, {DY, dy_gpu.get()},     {DX, dx_gpu.get()},
        {DSCALE, dscale_gpu.get()}, {DBIAS, dbias_gpu.get()}};
    check(forward.execute(target.handle(), pointers, workspace.get()));
    check(backward.execute(target.handle(), pointers, workspace.get()));

    Values y_cpu(SIZE), dx_cpu(SIZE), dscale_cpu(WIDTH), dbias_cpu(WIDTH);
    for (int64_t start = 0; start < SIZE; start += WIDTH) {
        double const *row = &x[start], *gradient = &dy[start];
        double const center = std::accumulate(row, row + WIDTH, 0.0) / WIDTH;
        double const inverse =
            1 / std::sqrt(std::inner_product(row, row + WIDTH, row, 0.0) / WIDTH - center * center + EPSILON);
        auto const normal = [&](int64_t i) { return (row[i] - center) * inverse; };
        double shift = 0, slope = 0;
        for (int64_t i = 0; i < WIDTH; ++i) {
            shift += gradient[i] * scale[i] / WIDTH;
            slope += gradient[i] * scale[i] * normal(i) / WIDTH;
        }
        for (int64_t i = 0; i < WIDTH; ++i) {
            y_cpu[start + i] = normal(i) * scale[i] + bias[i];
            dx_cpu[start + i] = inverse * (gradient[i] * scale[i] - shift - slope * normal(i));
            dscale_cpu[i] += gradient[i] * normal(i);
            dbias_cpu[i] += gradient[i];
        }
    }
    bool const good = report("Y", y_gpu.read(), y_cpu) && report("dX", dx_gpu.read(), dx_cpu) &&
                      report("dScale", dscale_gpu.read(), dscale_cpu) && report("dBias", dbias_gpu.read(), dbias_cpu);
    return good ? 0 : 1;
}
