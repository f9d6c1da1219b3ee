// Runs plans inside the programs that XLA compiles for cudnn.jax.
//
// A call has two attributes. `plan` is text that describes the plan. `uids` has the uid of each operand and result, and
// then the uid and the bytes of each number that is compiled in. The last result is the workspace, and has no uid.
#include "xla.h"

#include "captures.h"
#include "handles.h"

namespace bindings {
namespace {

/// A plan's blob, and its launch on each GPU that has run it.
class PortablePlan {
public:
    explicit PortablePlan(std::string const& blob) : blob_(blob.begin(), blob.end()) {}

    fe::error_t launch_on(int device, cudnnHandle_t handle, fe::detail::Launch const*& launch) {
        std::lock_guard<std::mutex> const lock(mutex_);
        fe::graph::Graph& graph = loaded_[device];
        if (!graph._state.plans.launch({})) {
            RelaxedCapture const relaxed;  // XLA may be recording a command buffer.
            CHECK_CUDNN_FRONTEND_ERROR(graph.deserialize(handle, blob_));
        }
        launch = graph._state.plans.launch({});
        return {};
    }

private:
    std::vector<uint8_t> blob_;
    std::mutex mutex_;
    std::map<int, fe::graph::Graph> loaded_;
};

/// The state of one call in a program. XLA owns it, so a plan lasts as long as the programs that use it.
using SharedPlan = std::shared_ptr<PortablePlan>;

int64_t state_type = 0;  // XLA numbers it.
xla::TypeInfo state_info{xla::HEAD<xla::TypeInfo>, [](void* state) { delete static_cast<SharedPlan*>(state); }};

/// The GIL guards it.
std::map<std::string, std::weak_ptr<PortablePlan>>& plans_in_use() {
    static auto* const plans = new std::map<std::string, std::weak_ptr<PortablePlan>>;
    return *plans;
}

SharedPlan find_plan(std::string const& description) {
    py::gil_scoped_acquire const held;
    auto& plans = plans_in_use();
    for (auto next = plans.begin(); next != plans.end();) next = next->second.expired() ? plans.erase(next) : ++next;
    if (SharedPlan plan = plans[description].lock()) return plan;
    py::object const blob = py::module_::import("cudnn.jax._plans").attr("blob_of")(description);
    auto plan = std::make_shared<PortablePlan>(blob.cast<std::string>());
    plans[description] = plan;
    return plan;
}

xla::Error* report(xla::Frame const& frame, std::string const& message) {
    xla::NewError error{xla::HEAD<xla::NewError>, message.c_str(), xla::FAILED_PRECONDITION};
    return frame.api->create_error(&error);
}

xla::Error* instantiate(xla::Frame const& frame) {
    auto const& text = *static_cast<xla::Text const*>(frame.attributes.values[0]);
    auto state = std::make_unique<SharedPlan>(find_plan({text.data, text.size}));
    xla::StateAccess access{xla::HEAD<xla::StateAccess>, frame.context, xla::INSTANTIATE, &state_type, state.release()};
    return frame.api->set_state(&access);
}

/// Replaces the operands that are passed by value with copies on the host.
fe::error_t fetch_scalars(fe::detail::Layout const& layout, cudaStream_t stream, fe::detail::UidMap& operands,
                          std::vector<Dims>& copies) {
    for (auto const& argument : layout.arguments) {
        auto const found = argument.by_value ? operands.find(argument.uid) : operands.end();
        if (found == operands.end()) continue;
        void* const copy = copies.emplace_back(argument.dense_bytes / 8 + 1).data();
        auto const bytes = static_cast<int64_t>(argument.dense_bytes);
        CHECK_CUDNN_FRONTEND_ERROR(fe::detail::copy_memory(copy, std::exchange(found->second, copy), bytes, stream));
        CHECK_CUDNN_FRONTEND_ERROR(fe::detail::synchronize(stream));
    }
    return {};
}

fe::error_t run_call(xla::Frame const& frame, fe::detail::Launch const& launch, cudnnHandle_t handle,
                     cudaStream_t stream) {
    xla::Buffer const& workspace = *frame.results.items[frame.results.count - 1];
    if (workspace.dims[0] < launch.workspace_bytes()) {
        return fe::detail::fail(fe::error_code_t::INVALID_VARIANT_PACK,
                                {"the program has ", workspace.dims[0],
                                 " bytes of workspace, but on this GPU its plan needs ", launch.workspace_bytes()});
    }
    auto const& uids = *static_cast<xla::Array const*>(frame.attributes.values[1]);
    auto* next = static_cast<int64_t*>(uids.data);
    int64_t const* const end = next + uids.count;
    fe::detail::UidMap pointers;
    std::vector<Dims> scalars;
    for (int64_t i = 0; i < frame.operands.count; ++i) pointers[*next++] = frame.operands.items[i]->data;
    CHECK_CUDNN_FRONTEND_ERROR(fetch_scalars(launch.layout(), stream, pointers, scalars));
    for (int64_t i = 0; i + 1 < frame.results.count; ++i) pointers[*next++] = frame.results.items[i]->data;
    for (; next < end; next += 2) pointers[next[0]] = next + 1;
    fe::detail::Pointers arguments(launch.layout().arguments.size());
    CHECK_CUDNN_FRONTEND_ERROR(fe::detail::gather(launch, pointers, arguments));

    CHECK_CUDNN_FRONTEND_ERROR(fe::detail::check_cudnn(fe::detail::set_stream(handle, stream), "cudnnSetStream"));
    fe::error_t result = launch.run(handle, arguments.data(), workspace.data);
    fe::detail::set_stream(handle, nullptr);
    return result;
}

/// Both later stages load the plan, since XLA leaves out the first of them for some calls.
xla::Error* load_and_run(xla::Frame const& frame) {
    xla::StateAccess access{xla::HEAD<xla::StateAccess>, frame.context, xla::INSTANTIATE, &state_type, nullptr};
    xla::StreamQuery query{xla::HEAD<xla::StreamQuery>, frame.context, nullptr};
    if (xla::Error* error = frame.api->get_state(&access)) return error;
    if (xla::Error* error = frame.api->get_stream(&query)) return error;
    int const device = fe::detail::current_device();  // XLA has made the stream's GPU the current one.
    cudnnHandle_t handle = nullptr;
    fe::detail::Launch const* launch = nullptr;
    fe::error_t result = borrow_handle(device, handle);
    if (result.is_good()) result = (*static_cast<SharedPlan*>(access.state))->launch_on(device, handle, launch);
    if (launch && frame.stage == xla::EXECUTE)
        result = run_call(frame, *launch, handle, static_cast<cudaStream_t>(query.stream));
    return result.is_good() ? nullptr : report(frame, result.err_msg);
}

/// A call that fetches scalars waits for its stream, which a command buffer cannot do.
template <bool WAITS>
xla::Error* answer_xla(xla::Frame* frame) {
    if (frame->head.extension && frame->head.extension->type == xla::METADATA_QUERY) {
        xla::Metadata& answer = *reinterpret_cast<xla::MetadataQuery*>(frame->head.extension)->answer;
        answer.version = {xla::HEAD<xla::Version>, xla::MAJOR_VERSION, xla::MINOR_VERSION};
        answer.traits = WAITS ? 0 : xla::MAY_BE_CAPTURED;
        answer.state_type = state_type;
        return nullptr;
    }
    try {
        return frame->stage == xla::INSTANTIATE ? instantiate(*frame) : load_and_run(*frame);
    } catch (std::exception const& error) {
        return report(*frame, error.what());
    }
}

/// Unlike cudaSetDevice, it can go back to having no context, and so never makes one on a GPU of another process.
class OnGpu : fe::detail::Pinned {
public:
    explicit OnGpu(int ordinal) {
        void* context = nullptr;
        check(CUDNN_FRONTEND_DRIVER(cuDeviceGet, &device_, ordinal));
        check(CUDNN_FRONTEND_DRIVER(cuDevicePrimaryCtxRetain, &context, device_));
        check(CUDNN_FRONTEND_DRIVER(cuCtxPushCurrent_v2, context));
    }

    ~OnGpu() {
        void* context = nullptr;
        (void)CUDNN_FRONTEND_DRIVER(cuCtxPopCurrent_v2, &context);
        (void)CUDNN_FRONTEND_DRIVER(cuDevicePrimaryCtxRelease_v2, device_);
    }

private:
    int device_ = 0;
};

}  // namespace

void bind_xla(py::module_& module) {
    module.def("_xla_handler", [](bool waits) {
        return py::capsule(reinterpret_cast<void*>(waits ? &answer_xla<true> : &answer_xla<false>));
    });
    module.def("_xla_state_type", [] {
        return py::dict("type_id"_a = py::capsule(&state_type), "type_info"_a = py::capsule(&state_info));
    });
    module.def("_xla_plan_count", [] {
        auto const& plans = plans_in_use();
        return std::count_if(plans.begin(), plans.end(), [](auto const& entry) { return !entry.second.expired(); });
    });
    module.def("_on_gpu", [](int ordinal, py::function const& work) {
        OnGpu const current(ordinal);
        return work();
    });
}

}  // namespace bindings
