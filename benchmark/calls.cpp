// The C++ half of calls.py: a shared library, built against our headers and against NVIDIA's.
//
// The linker routes two of cuDNN's functions through this file. That shows which plan and pointers the frontend hands
// to cuDNN, and the floor repeats exactly those calls.
#include <cudnn_frontend.h>

#include <algorithm>
#include <chrono>
#include <cstring>

namespace calls {

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
using Dims = std::vector<int64_t>;

/// What one execute gave to cuDNN.
struct BareCall {
    cudnnBackendDescriptor_t plan = nullptr;
    Dims uids;
    std::vector<void*> pointers;
    void* workspace = nullptr;
    Dims scalars;  ///< Copies of those passed by value, which a frontend may keep on its stack.

    bool run(cudnnHandle_t handle) const {
        cudnnBackendDescriptor_t pack = nullptr;
        auto const count = static_cast<int64_t>(uids.size());
        auto const set = [&](auto name, auto type, int64_t size, void const* values) {
            return cudnnBackendSetAttribute(pack, name, type, size, values);
        };
        bool const failed = cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack) ||
                            set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, uids.data()) ||
                            set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers.data()) ||
                            set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace) ||
                            cudnnBackendFinalize(pack) || cudnnBackendExecute(handle, plan, pack);
        return !cudnnBackendDestroyDescriptor(pack) && !failed;
    }
};

/// Causal attention. The uids count from 1: Q, K, V, O, the statistics, dO, dQ, dK, dV.
struct Attention {
    fe::graph::Graph graph;
    cudnnHandle_t handle = nullptr;
    char* workspace = nullptr;
    int64_t workspace_bytes = 0;
    std::vector<void*> sorted;
    std::unordered_map<int64_t, void*> by_uid;
    std::unordered_map<Tensor, void*> by_tensor;
    BareCall bare;

    void describe(bool backward, Dims const& dims, void* const* pointers) {
        graph.set_io_data_type(fe::DataType_t::BFLOAT16)
            .set_intermediate_data_type(fe::DataType_t::FLOAT)
            .set_compute_data_type(fe::DataType_t::FLOAT);
        auto const bind = [&](Tensor const& tensor) {
            void* const pointer = pointers[sorted.size()];
            sorted.push_back(pointer);
            auto const uid = static_cast<int64_t>(sorted.size());
            int64_t const width = uid == 5 ? 1 : dims[3];
            tensor->set_uid(uid).set_dim({dims[0], dims[1], dims[2], width});
            tensor->set_stride({dims[1] * dims[2] * width, dims[2] * width, width, 1});
            if (uid == 5) tensor->set_data_type(fe::DataType_t::FLOAT);
            by_uid[uid] = by_tensor[tensor] = pointer;
            return tensor;
        };
        std::vector<Tensor> in(backward ? 6 : 3);
        for (auto& tensor : in) tensor = bind(graph.tensor(fe::graph::Tensor_attributes()));
        if (backward) {
            auto const options = fe::graph::SDPA_backward_attributes().set_attn_scale(0.125F).set_causal_mask(true);
            for (auto const& result : graph.sdpa_backward(in[0], in[1], in[2], in[3], in[5], in[4], options))
                bind(result)->set_output(true);
        } else {
            auto const options =
                fe::graph::SDPA_attributes().set_attn_scale(0.125F).set_causal_mask(true).set_generate_stats(true);
            for (auto const& result : graph.sdpa(in[0], in[1], in[2], options)) bind(result)->set_output(true);
        }
    }

    void keep_scalars() {
        bare.scalars.assign(bare.pointers.size(), 0);
        for (size_t i = 0; i < bare.pointers.size(); ++i) {
            void*& pointer = bare.pointers[i];
            bool const in_workspace = pointer >= workspace && pointer < workspace + workspace_bytes;
            if (in_workspace || std::count(sorted.begin(), sorted.end(), pointer) > 0) continue;
            pointer = std::memcpy(&bare.scalars[i], pointer, sizeof(float));
        }
    }
};

std::unique_ptr<Attention> current;
bool recording = false;

template <class Call>
double seconds(int count, Call call) {
    bool good = call();
    auto const start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) good = call() && good;
    return good ? std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count : -1;
}

}  // namespace calls

decltype(cudnnBackendExecute) backend_execute __asm__("__real_cudnnBackendExecute");
decltype(cudnnBackendExecute) watch_execute __asm__("__wrap_cudnnBackendExecute");
decltype(cudnnBackendSetAttribute) backend_set __asm__("__real_cudnnBackendSetAttribute");
decltype(cudnnBackendSetAttribute) watch_set __asm__("__wrap_cudnnBackendSetAttribute");

cudnnStatus_t watch_set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                        cudnnBackendAttributeType_t type, int64_t count, void const* values) {
    if (calls::recording) {
        calls::BareCall& bare = calls::current->bare;
        auto const* uids = static_cast<int64_t const*>(values);
        auto const* pointers = static_cast<void* const*>(values);
        if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) bare.uids.assign(uids, uids + count);
        if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) bare.pointers.assign(pointers, pointers + count);
        if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) bare.workspace = *pointers;
    }
    return backend_set(descriptor, name, type, count, values);
}

cudnnStatus_t watch_execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
    if (calls::recording) {
        calls::current->bare.plan = plan;
        calls::current->keep_scalars();
    }
    return backend_execute(handle, plan, pack);
}

/// Builds the graph and runs it once. Returns an error's message, or null.
extern "C" __attribute__((visibility("default"))) char const* calls_prepare(cudnnHandle_t handle, int backward,
                                                                            int64_t const* dims, void* const* pointers,
                                                                            char* workspace, int64_t workspace_bytes) {
    static std::string message;
    calls::current = std::make_unique<calls::Attention>();
    calls::Attention& a = *calls::current;
    a.handle = handle;
    a.workspace = workspace;
    a.workspace_bytes = workspace_bytes;
    a.describe(backward != 0, {dims, dims + 4}, pointers);
    auto result = a.graph.build(handle, {cudnn_frontend::HeurMode_t::A});
    if (result.is_good() && a.graph.get_workspace_size() > workspace_bytes) return "the workspace is too small";
    calls::recording = true;
    if (result.is_good()) result = a.graph.execute(handle, a.by_uid, workspace);
    calls::recording = false;
    message = result.get_message();
    return result.is_good() ? nullptr : message.c_str();
}

/// The seconds of one call, or -1 if one failed. The forms are those of calls_worker.py, in its order.
extern "C" __attribute__((visibility("default"))) double calls_time(int form, int count) {
    using calls::seconds;
    calls::Attention& a = *calls::current;
    auto const size = static_cast<int>(a.sorted.size());
    switch (form) {
        case 0: return seconds(count, [&] { return a.bare.run(a.handle); });
        case 1: return seconds(count, [&] { return a.graph.execute(a.handle, a.by_uid, a.workspace).is_good(); });
        case 2: return seconds(count, [&] { return a.graph.execute(a.handle, a.by_tensor, a.workspace).is_good(); });
        default:
            return seconds(count,
                           [&] { return a.graph.execute(a.handle, a.sorted.data(), size, a.workspace).is_good(); });
    }
}

/// Frees the plan, which must not outlive the handle.
extern "C" __attribute__((visibility("default"))) void calls_finish() { calls::current.reset(); }
