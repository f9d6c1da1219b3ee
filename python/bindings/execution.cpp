// Running a graph on Python's buffers.
#include "addresses.h"
#include "fast_call.h"

namespace bindings {
namespace {

using Uids = std::optional<Dims>;
using Shapes = std::optional<std::vector<Dims>>;

fe::detail::Overrides overrides_of(Uids const& uids, Shapes const& shapes, Shapes const& strides) {
    static Dims const no_uids;
    static std::vector<Dims> const no_shapes;
    return {uids ? *uids : no_uids, shapes ? *shapes : no_shapes, strides ? *strides : no_shapes};
}

/// Device memory for one launch. It is taken and given back in the stream's order, so a capture records both.
class TemporaryWorkspace {
public:
    TemporaryWorkspace() = default;
    TemporaryWorkspace(TemporaryWorkspace const&) = delete;
    TemporaryWorkspace& operator=(TemporaryWorkspace const&) = delete;

    ~TemporaryWorkspace() {
        if (memory_) release_(memory_, stream_);
    }

    void* allocate(cudnnHandle_t handle, int64_t bytes) {
        // The name is overloaded in CUDA's C++ header, so its type is spelled out.
        using Allocate = cudaError_t (*)(void**, size_t, cudaStream_t);
        auto const take = reinterpret_cast<Allocate>(CUDNN_FRONTEND_SYMBOL("cudaMallocAsync").get());
        release_ = CUDNN_FRONTEND_ENTRY(cudaFreeAsync);
        check(fe::detail::stream_of(handle, stream_));
        check(fe::detail::check_cuda(take(&memory_, static_cast<size_t>(bytes), stream_),
                                     "cudaMallocAsync of the omitted workspace"));
        return memory_;
    }

private:
    void* memory_ = nullptr;
    cudaStream_t stream_ = nullptr;
    cudaError_t (*release_)(void*, cudaStream_t) = nullptr;
};

// The parameters of execute and execute_plan_at_index.
enum Name { BUFFERS, WORKSPACE, INDEX, HANDLE, OVERRIDE_UIDS, SHAPES, STRIDES, TENSOR_UIDS, OLD_BUFFERS };

void execute(PyGraph const& self, Call const& call, Index index) {
    auto const uids = call.get<Uids>(OVERRIDE_UIDS, "a list of uids");
    auto const shapes = call.get<Shapes>(SHAPES, "a list of lists of ints");
    auto const strides = call.get<Shapes>(STRIDES, "a list of lists of ints");
    fe::detail::Overrides const overrides = overrides_of(uids, shapes, strides);
    if (call[BUFFERS].is_none() == call[OLD_BUFFERS].is_none())
        throw py::type_error("execute takes its buffers once: as the first argument, tensor_dict");

    if (!index && !self->_state.plans.launch({})) self.in_python().attr("_finish_build")();
    Addresses addresses(self, index, call[call[BUFFERS].is_none() ? OLD_BUFFERS : BUFFERS], call[TENSOR_UIDS],
                        overrides.empty() ? nullptr : &overrides);
    int64_t bytes = addresses.workspace_bytes();
    void* scratch = addresses.workspace(call[WORKSPACE], overrides.empty() ? bytes : 1);
    cudnnHandle_t chosen = self.choose_handle(call[HANDLE]);
    auto const& settings = self->context._settings;
    TemporaryWorkspace temporary;
    // Before cuDNN 9.23 the need of overridden shapes is unknown, and the launch says what is wrong.
    if (call[WORKSPACE].is_none() && chosen &&
        self->_state.workspace_size(chosen, index, settings, overrides, bytes).is_good() && bytes > 0) {
        scratch = temporary.allocate(chosen, bytes);
    }
    check([&] {
        py::gil_scoped_release const released;
        if (overrides.empty()) return addresses.launch().run(chosen, addresses.sorted().pointers, scratch);
        return self->_state.execute(chosen, addresses.sorted(), scratch, index, settings, overrides);
    }());
}

Parameters execute_parameters(char const* method, std::initializer_list<size_t> positional,
                              std::initializer_list<size_t> keyword_only) {
    return {method,
            {"tensor_dict", "workspace", "index", "handle", "override_uids", "override_shapes", "override_strides",
             "tensor_uids", "tensor_to_device_buffer"},
            positional,
            keyword_only};
}

void execute_selected(PyGraph const& self, RawCall const& raw) {
    static Parameters const parameters = execute_parameters(
        "execute", {BUFFERS, WORKSPACE, HANDLE, OVERRIDE_UIDS, SHAPES, STRIDES, TENSOR_UIDS}, {OLD_BUFFERS});
    execute(self, Call(parameters, raw), {});
}

void execute_at_index(PyGraph const& self, RawCall const& raw) {
    static Parameters const parameters =
        execute_parameters("execute_plan_at_index", {BUFFERS, WORKSPACE, INDEX, HANDLE, OVERRIDE_UIDS, SHAPES, STRIDES},
                           {TENSOR_UIDS, OLD_BUFFERS});
    Call const call(parameters, raw);
    execute(self, call, call.get<int64_t>(INDEX, "an int"));
}

auto cuda_graph_writer(bool update) {
    return
        [update](PyGraph const& self, py::handle handle, py::handle buffers, py::handle workspace, py::handle graph) {
            Addresses addresses(self, {}, buffers);
            void* const scratch = addresses.workspace(workspace, addresses.workspace_bytes());
            check(self->_state.write_cuda_graph(self.choose_handle(handle), addresses.sorted(), scratch,
                                                static_cast<cudaGraph_t>(to_address(graph)), update));
        };
}

int64_t workspace_size(PyGraph const& self, Index index, py::handle handle, fe::detail::Overrides const& overrides) {
    if (self.build_begun && !index && !self->_state.plans.launch({})) self.in_python().attr("_finish_build")();
    int64_t bytes = 0;
    cudnnHandle_t chosen = overrides.empty() ? nullptr : self.choose_handle(handle);
    check(self->_state.workspace_size(chosen, index, self->context._settings, overrides, bytes));
    return bytes;
}

// FlashInfer reads these signatures with inspect.signature, which needs them in this form.
constexpr char EXECUTE_DOC[] =
    "execute($self, tensor_dict=None, workspace=None, handle=None, override_uids=None, override_shapes=None, "
    "override_strides=None, tensor_uids=None, *, tensor_to_device_buffer=None)\n--\n\n"
    "Enqueues the selected plan on the handle's stream, and builds one first if there is none.\n\n"
    "Keys are tensors, uids or names; values are torch tensors, DLPack producers or addresses. With tensor_uids,\n"
    "tensor_dict is a list of the values. An omitted workspace is allocated for this call.\n"
    "An array of another device, type, shape or layout than the graph was built for is a ValueError.";
constexpr char EXECUTE_AT_DOC[] =
    "execute_plan_at_index($self, tensor_dict=None, workspace=None, index=0, handle=None, override_uids=None, "
    "override_shapes=None, override_strides=None, *, tensor_uids=None, tensor_to_device_buffer=None)\n--\n\n"
    "The same as execute, for a plan that is built but need not be selected.";

}  // namespace

void bind_execution(GraphClass& graph) {
    def_fast<execute_selected>(graph, "execute", EXECUTE_DOC);
    def_fast<execute_at_index>(graph, "execute_plan_at_index", EXECUTE_AT_DOC);
    auto const none = py::none();
    auto const handle_arg = "handle"_a = none;
    auto const uids_arg = "override_uids"_a = none;
    auto const shapes_arg = "override_shapes"_a = none;
    auto const strides_arg = "override_strides"_a = none;
    graph
        .def_readwrite("check_buffers", &PyGraph::check_buffers,
                       "Whether arrays are compared with the tensors that the graph was built for.")
        .def("populate_cuda_graph", cuda_graph_writer(false), "handle"_a, "var_pack"_a, "workspace"_a, "cuda_graph"_a,
             "Fills an empty CUDA graph, given as an int, with the selected plan.")
        .def("populate_cuda_graph", cuda_graph_writer(false), "handle"_a, "variant_pack"_a, "workspace"_a,
             "cuda_graph"_a)
        .def("update_cuda_graph", cuda_graph_writer(true), "handle"_a, "var_pack"_a, "workspace"_a, "cuda_graph"_a,
             "Puts other buffers into a CUDA graph that populate_cuda_graph filled.")
        .def("update_cuda_graph", cuda_graph_writer(true), "handle"_a, "variant_pack"_a, "workspace"_a, "cuda_graph"_a)
        .def(
            "get_workspace_size",
            [](PyGraph const& self, py::handle handle, Uids const& uids, Shapes const& shapes, Shapes const& strides) {
                return workspace_size(self, {}, handle, overrides_of(uids, shapes, strides));
            },
            handle_arg, uids_arg, shapes_arg, strides_arg, "The bytes that the selected plan needs.")
        .def(
            "get_workspace_size_plan_at_index",
            [](PyGraph const& self, int64_t index, py::handle handle, Uids const& uids, Shapes const& shapes,
               Shapes const& strides) {
                return workspace_size(self, index, handle, overrides_of(uids, shapes, strides));
            },
            "index"_a, handle_arg, uids_arg, shapes_arg, strides_arg, "The bytes that a built candidate needs.")
        .def(
            "get_autotune_workspace_size", [](PyGraph const& self) { return self->get_autotune_workspace_size(); },
            "The bytes that are enough for every built plan.")
        .def(
            "autotune",
            [](PyGraph& self, py::handle buffers, py::handle workspace, py::handle handle) {
                Addresses addresses(self, {}, buffers);
                void* const scratch = addresses.workspace(workspace, self->get_autotune_workspace_size());
                check(self->_state.autotune(self.choose_handle(handle), addresses.sorted(), scratch));
            },
            "tensor_to_device_buffer"_a, "workspace"_a = none, handle_arg,
            "Runs the built plans on these buffers, keeps them fastest first and selects index 0.")
        .def(
            "warmup", [](PyGraph const& self, py::handle handle) { check(self->warmup(self.choose_handle(handle))); },
            handle_arg, "Loads the selected plan's kernels without running them.");
}

}  // namespace bindings
