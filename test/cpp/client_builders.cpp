// What PyTorch and XLA build with the v0 builders. They take the first plan that is offered, and fail with none.
#include "legacy.h"

namespace legacy::clients {
namespace {

constexpr auto HALF = CUDNN_DATA_HALF, BF16 = CUDNN_DATA_BFLOAT16, FLOAT = CUDNN_DATA_FLOAT;

int64_t volume(Dims const& dims) { return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>()); }

Dims strides_of(Dims const& dims, bool channels_last) {
    Dims strides(dims.size(), 1);
    int64_t step = channels_last ? dims[1] : 1;
    for (size_t axis = dims.size(); axis-- > 0;) {
        if (axis != 1 || !channels_last) strides[axis] = std::exchange(step, step * dims[axis]);
    }
    return strides;
}

fe::TensorBuilder laid_out(int64_t id, Dims const& dims, cudnnDataType_t type, bool channels_last) {
    return tensor(id, dims, type).setStride(static_cast<int64_t>(dims.size()), strides_of(dims, channels_last).data());
}

/// Mode A and then the fallback, with neither engines that narrow their inputs nor, if asked, those with atomics.
fe::EngineConfigList offered(fe::OperationGraph const& graph, bool deterministic = false) {
    auto const unwanted = [&](cudnnBackendDescriptor_t config) {
        return fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS>(config) ||
               (deterministic && fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC>(config));
    };
    fe::EngineConfigList configs;
    fe::get_heuristics_list<2>({"heuristics_instant", "heuristics_fallback"}, graph, unwanted, configs, true);
    return configs;
}

/// Of the same window on every spatial axis. The groups follow from the channels of x and w.
struct Convolution {
    char const* name;
    Dims x, w;
    int64_t padding, stride, dilation;
    cudnnDataType_t type = FLOAT;
    bool channels_last = false, is_aligned = true;

    Dims y() const {
        Dims dims = {x[0], w[0]};
        for (size_t i = 2; i < x.size(); ++i)
            dims.push_back((x[i] + 2 * padding - dilation * (w[i] - 1) - 1) / stride + 1);
        return dims;
    }

    int64_t element_bytes() const { return type == FLOAT ? 4 : 2; }

    fe::TensorBuilder described(int64_t id, Dims const& dims) const {
        return laid_out(id, dims, type, channels_last).setAlignment(is_aligned ? 32 : element_bytes());
    }

    fe::OperationBuilder operation(cudnnBackendDescriptorType_t kind) const {
        auto const axes = static_cast<int64_t>(x.size() - 2);
        Dims const pads(3, padding), steps(3, stride), gaps(3, dilation);
        auto settings = window().setNDims(axes).setStrides(axes, steps.data()).setDilation(axes, gaps.data());
        settings.setPrePadding(axes, pads.data()).setPostPadding(axes, pads.data());
        fe::OperationBuilder builder(kind);
        builder.setxDesc(described('x', x).build()).setwDesc(described('w', w).build());
        return builder.setyDesc(described('y', y()).build()).setcDesc(settings.build());
    }

    /// Calls `visit` with the positions in x, w and y of each product.
    template <class Visit>
    void each_product(Visit const& visit) const {
        Dims const out = y(), in_x = strides_of(x, channels_last), in_w = strides_of(w, channels_last);
        Dims const in_y = strides_of(out, channels_last);
        for (int64_t i = 0; i < volume(out); ++i) {
            auto const place = [&](size_t axis) { return i / in_y[axis] % out[axis]; };
            for (int64_t j = place(1) * in_w[0]; j < (place(1) + 1) * in_w[0]; ++j) {
                auto const tap = [&](size_t axis) { return j / in_w[axis] % w[axis]; };
                int64_t at = place(0) * in_x[0] + (place(1) / (w[0] * w[1] / x[1]) * w[1] + tap(1)) * in_x[1];
                bool is_inside = true;
                for (size_t axis = 2; axis < x.size(); ++axis) {
                    int64_t const position = place(axis) * stride - padding + tap(axis) * dilation;
                    is_inside = is_inside && position >= 0 && position < x[axis];
                    at += position * in_x[axis];
                }
                if (is_inside) visit(at, j, i);
            }
        }
    }
};

/// Each shape in each type and layout. In some of them, the tensors start at an odd element of their memory.
std::vector<Convolution> convolutions() {
    std::vector<Convolution> all;
    for (Convolution c : std::vector<Convolution>{{"stem", {2, 3, 12, 12}, {16, 3, 7, 7}, 3, 2, 1},
                                                  {"strided 1x1", {2, 16, 7, 7}, {32, 16, 1, 1}, 0, 2, 1},
                                                  {"grouped", {2, 16, 6, 6}, {16, 4, 3, 3}, 2, 1, 2},
                                                  {"depthwise", {2, 16, 8, 8}, {16, 1, 5, 5}, 2, 1, 1},
                                                  {"one pixel", {4, 24, 1, 1}, {8, 24, 1, 1}, 0, 1, 1},
                                                  {"one row", {1, 8, 1, 33}, {5, 8, 1, 3}, 0, 1, 1},
                                                  {"volume", {1, 8, 4, 5, 6}, {8, 8, 3, 3, 3}, 1, 1, 1}}) {
        for (auto const type : {HALF, BF16, FLOAT}) {
            for (bool const channels_last : {false, true}) {
                c.type = type, c.channels_last = channels_last, c.is_aligned = all.size() % 7 % 3 != 1;
                all.push_back(c);
            }
        }
    }
    return all;
}

std::ostream& operator<<(std::ostream& out, Convolution const& c) {
    return out << c.name << ", type " << c.type << (c.channels_last ? ", channels last" : "")
               << (c.is_aligned ? "" : ", unaligned");
}

struct Activation {
    char const* name;
    fe::PointWiseDescBuilder settings;
    bool with_side;
    double (*function)(double);
};

std::vector<Activation> activations() {
    auto const mode = [](cudnnPointwiseMode_t value) { return fe::PointWiseDescBuilder().setMode(value); };
    auto const relu = [&] { return mode(CUDNN_POINTWISE_RELU_FWD); };
    return {{"ReLU", relu(), true, [](double x) { return std::max(x, 0.0); }},
            {"ReLU6", relu().setReluUpperClip(6.0), false, [](double x) { return std::clamp(x, 0.0, 6.0); }},
            {"leaky", relu().setReluLowerClipSlope(0.25), false, [](double x) { return x < 0 ? x / 4 : x; }},
            {"ELU", mode(CUDNN_POINTWISE_ELU_FWD), false, [](double x) { return x < 0 ? std::expm1(x) : x; }}};
}

/// y = activation(conv(x, w) + 2 z + b), or the same without z. PyTorch has only the first activation.
fe::OperationGraph activated(Convolution const& c, Activation activation, cudnnHandle_t handle) {
    auto const inner = [&](int64_t id) { return laid_out(id, c.y(), FLOAT, c.channels_last).setVirtual().build(); };
    std::vector<fe::Operation> steps = {c.operation(FORWARD).setyDesc(inner('C')).build()};
    auto const then = [&](fe::OperationBuilder next, fe::Tensor const& result) {
        steps.push_back(next.setxDesc(steps.back().getOutputTensor()).setyDesc(result).build());
    };
    auto const plus = [&](int64_t id, Dims const& dims) {
        return pointwise(CUDNN_POINTWISE_ADD).setbDesc(c.described(id, dims).build());
    };
    if (activation.with_side) then(plus('z', c.y()).setAlpha(1.0).setAlpha2(2.0), inner('A'));
    Dims channels(c.x.size(), 1);
    channels[1] = c.w[0];
    then(plus('b', channels), inner('B'));
    then(fe::OperationBuilder(POINTWISE).setpwDesc(activation.settings.setMathPrecision(FLOAT).build()),
         c.described('y', c.y()).build());
    return graph_of(steps, handle);
}

Convolution const BLOCK = {"block", {2, 16, 6, 6}, {32, 16, 3, 3}, 1, 1, 1, HALF, true};
constexpr int64_t ROWS = 6, WIDTH = 64;

/// XLA numbers its tensors from 0, and passes epsilon as a double.
fe::OperationGraph layer_norm(cudnnHandle_t handle) {
    auto const rows = [](int64_t id, int64_t count) { return tensor(id, {count, WIDTH, 1, 1}).build(); };
    fe::OperationBuilder norm(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR);
    norm.setNormalizationMode(CUDNN_LAYER_NORM).setNormFwdPhase(CUDNN_NORM_FWD_INFERENCE);
    norm.setxDesc(rows(0, ROWS)).setScaleAndBias(rows(1, 1), rows(3, 1)).setyDesc(rows(2, ROWS));
    norm.setEpsilonTensor(tensor(4, {1, 1, 1, 1}, CUDNN_DATA_DOUBLE).setByValue().build());
    return graph_of({norm.build()}, handle);
}

/// -1, 0 and 1, so that the sums are small integers, which every type holds.
Values signs(int64_t count, unsigned seed) {
    Values values(static_cast<size_t>(count));
    for (float& value : values) value = static_cast<float>(((seed = seed * 1664525 + 1013904223) >> 16) % 3) - 1;
    return values;
}

/// As in PyTorch, a plan that does not build or that refuses the pointers gives way to the next.
void run_first_plan(Device& gpu, fe::OperationGraph const& graph, fe::VariantPackBuilder& pack) {
    for (auto& config : offered(graph)) {
        try {
            auto const plan =
                fe::ExecutionPlanBuilder().setHandle(gpu.handle).setEngineConfig(config, graph.getTag()).build();
            pack.setWorkspacePointer(gpu.upload(Values(static_cast<size_t>(plan.getWorkspaceSize() / 4 + 1))));
            cudnnStatus_t const status =
                cudnnBackendExecute(gpu.handle, plan.get_raw_desc(), pack.build().get_raw_desc());
            UNSCOPED_INFO(plan.getTag());
            if (status == CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER) continue;
            REQUIRE(status == CUDNN_STATUS_SUCCESS);
            return;
        } catch (fe::cudnnException const& error) {
            UNSCOPED_INFO(error.what());
        }
    }
    FAIL("no plan ran");
}

/// Runs a graph on tensors of one type. The last of them is the result, which starts as NaN.
Values run(Device& gpu, fe::OperationGraph const& graph, Convolution const& like, Dims uids,
           std::vector<Values> const& tensors, void* host_value = nullptr) {
    size_t const skipped = like.is_aligned ? 0 : 1;
    auto const bytes = static_cast<size_t>(like.element_bytes());
    std::vector<void*> pointers;
    for (Values const& values : tensors) {
        Values memory(values.size() + 1);
        for (size_t i = 0; i < values.size(); ++i) {
            float const value = &values == &tensors.back() ? NAN : values[i];
            __half const half(value);
            __nv_bfloat16 const brain(value);
            void const* source = like.type == FLOAT  ? &value
                                 : like.type == HALF ? static_cast<void const*>(&half)
                                                     : &brain;
            std::memcpy(reinterpret_cast<char*>(memory.data()) + (i + skipped) * bytes, source, bytes);
        }
        pointers.push_back(static_cast<char*>(gpu.upload(memory)) + skipped * bytes);
    }
    void const* const result = pointers.back();
    if (host_value) pointers.push_back(host_value);
    auto const count = static_cast<int64_t>(uids.size());
    auto pack = fe::VariantPackBuilder().setDataPointers(count, pointers.data()).setUids(count, uids.data());
    run_first_plan(gpu, graph, pack);
    Values found(tensors.back().size());
    std::vector<uint16_t> codes(found.size());
    void* const target = like.type == FLOAT ? static_cast<void*>(found.data()) : codes.data();
    REQUIRE(cudaMemcpy(target, result, found.size() * bytes, cudaMemcpyDeviceToHost) == cudaSuccess);
    for (size_t i = 0; like.type != FLOAT && i < found.size(); ++i)
        found[i] =
            like.type == HALF ? float(__half(__half_raw{codes[i]})) : float(__nv_bfloat16(__nv_bfloat16_raw{codes[i]}));
    return found;
}

size_t count_wrong(Values const& found, Values const& wanted, float tolerance) {
    size_t wrong = 0;
    for (size_t i = 0; i < wanted.size(); ++i) wrong += std::abs(found[i] - wanted[i]) <= tolerance ? 0 : 1;
    return wrong;
}

void check_activated(Device& gpu, Convolution const& c, Activation const& a, float tolerance) {
    Values const x = signs(volume(c.x), 1), w = signs(volume(c.w), 2), z = signs(volume(c.y()), 3);
    Values const b = signs(c.w[0], 4);
    Values y(z.size());
    c.each_product([&](size_t i, size_t j, size_t k) { y[k] += x[i] * w[j]; });
    auto const channel_stride = static_cast<size_t>(strides_of(c.y(), c.channels_last)[1]);
    for (size_t i = 0; i < y.size(); ++i)
        y[i] = static_cast<float>(a.function(y[i] + (a.with_side ? 2 * z[i] : 0) + b[i / channel_stride % b.size()]));
    fe::OperationGraph const graph = activated(c, a, gpu.handle);
    INFO(c << ", " << a.name);
    Values const found = a.with_side ? run(gpu, graph, c, {'x', 'w', 'z', 'b', 'y'}, {x, w, z, b, y})
                                     : run(gpu, graph, c, {'x', 'w', 'b', 'y'}, {x, w, b, y});
    CHECK(count_wrong(found, y, tolerance) == 0);
}

}  // namespace

TEST_CASE("the faults' bars leave a deterministic engine for each of PyTorch's convolutions", "[clients][legacy]") {
    for (Convolution const& c : convolutions()) {
        for (auto const kind : {FORWARD, DATA, FILTER}) {
            fe::OperationGraph const graph = graph_of({c.operation(kind).build()});
            INFO(c << ", " << graph.getTag());
            CHECK_FALSE(offered(graph, true).empty());
        }
        INFO(c << ", fused");
        CHECK_FALSE(offered(activated(c, activations()[0], nullptr), true).empty());
    }
}

TEST_CASE("XLA's fused convolutions and its layer norm are offered engines", "[clients][legacy]") {
    for (Activation const& a : activations()) {
        INFO(a.name);
        CHECK_FALSE(offered(activated(BLOCK, a, nullptr)).empty());
    }
    CHECK_FALSE(offered(layer_norm(nullptr)).empty());
}

TEST_CASE("PyTorch's errata find the GPU in a plan's JSON", "[clients][legacy]") {
    auto const plans = plans_of(graph_of({convolution(FORWARD).build()}), nullptr, 1);
    REQUIRE(plans.size() == 1);
    CHECK(json::parse(plans[0].getJsonRepresentation()).at("engine").at("smVersion") == 900);
}

TEST_CASE("PyTorch's convolutions give the right values", "[gpu][clients][legacy]") {
    Device gpu;
    // Winograd's and Fourier's transforms are inexact, but one missing product is a whole unit.
    constexpr float INEXACT = 0.25F;
    for (Convolution const& c : convolutions()) {
        Values const x = signs(volume(c.x), 1), w = signs(volume(c.w), 2), y = signs(volume(c.y()), 3);
        Values forward(y.size()), data(x.size()), filter(w.size());
        c.each_product([&](size_t i, size_t j, size_t k) {
            forward[k] += x[i] * w[j], data[i] += y[k] * w[j], filter[j] += y[k] * x[i];
        });
        auto const check = [&](cudnnBackendDescriptorType_t kind, Dims const& uids,
                               std::vector<Values> const& tensors) {
            fe::OperationGraph const graph = graph_of({c.operation(kind).build()}, gpu.handle);
            INFO(c << ", " << graph.getTag());
            CHECK(count_wrong(run(gpu, graph, c, uids, tensors), tensors.back(), INEXACT) == 0);
        };
        check(FORWARD, {'x', 'w', 'y'}, {x, w, forward});
        check(DATA, {'y', 'w', 'x'}, {y, w, data});
        check(FILTER, {'x', 'y', 'w'}, {x, y, filter});
        check_activated(gpu, c, activations()[0], INEXACT);
    }
}

TEST_CASE("XLA's fused convolutions give the right values", "[gpu][clients][legacy]") {
    Device gpu;
    for (Activation const& a : activations()) check_activated(gpu, BLOCK, a, 1e-3F);
}

TEST_CASE("XLA's layer norm reads its epsilon as a double", "[gpu][clients][legacy]") {
    Device gpu;
    double epsilon = 0.5;
    Values const x = signs(ROWS * WIDTH, 1), scale = signs(WIDTH, 2), bias = signs(WIDTH, 3);
    Values y(x.size());
    for (int64_t first = 0; first < ROWS * WIDTH; first += WIDTH) {
        auto const begin = x.begin() + first, end = begin + WIDTH;
        double const mean = std::accumulate(begin, end, 0.0) / WIDTH;
        double const deviation = std::sqrt(std::inner_product(begin, end, begin, 0.0) / WIDTH - mean * mean + epsilon);
        for (int64_t i = 0; i < WIDTH; ++i)
            y[first + i] = static_cast<float>((begin[i] - mean) / deviation * scale[i] + bias[i]);
    }
    fe::OperationGraph const graph = layer_norm(gpu.handle);
    CHECK(count_wrong(run(gpu, graph, {}, {0, 1, 3, 2, 4}, {x, scale, bias, y}, &epsilon), y, 1e-5F) == 0);
}

}  // namespace legacy::clients
