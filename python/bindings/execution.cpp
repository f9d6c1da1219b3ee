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

std::shared_ptr<const fe::detail::Launch> const& shared_plan(PyGraph const& self, Index index) {
    auto const& plans = self->_state.plans;
    return plans.no_op ? plans.no_op : plans.at(index.value_or(plans.selected)).launch;
}

/// The largest factor, rounded up, by which an override enlarges its tensor.
int64_t growth(fe::detail::Layout const& layout, fe::detail::Overrides const& overrides) {
    int64_t factor = 1;
    for (size_t i = 0; i < overrides.uids.size() && i < overrides.shapes.size(); ++i) {
        int64_t const position = layout.find(overrides.uids[i]);
        if (position < 0) continue;
        int64_t const built = fe::detail::volume(layout.arguments[static_cast<size_t>(position)].built->get_dim());
        factor = std::max(factor,
                          fe::detail::divide_up(fe::detail::volume(overrides.shapes[i]), std::max<int64_t>(built, 1)));
    }
    return factor;
}

struct Workspace {
    void* given = nullptr;
    int64_t to_allocate = 0;
};

/// Before 9.23 cuDNN does not tell the need of overridden shapes. The plan's own is demanded then, and memory is
/// allocated for the call unless the workspace has grown as much as the tensors.
CUDNN_FRONTEND_OUTLINED Workspace overridden_workspace(PyGraph const& self, Index index, cudnnHandle_t handle,
                                                       Addresses& addresses, py::handle passed,
                                                       fe::detail::Overrides const& overrides) {
    if (PyLong_Check(passed.ptr()) || (!self.check_buffers && !passed.is_none())) return {addresses.workspace(1)};
    int64_t least = addresses.launch().workspace_bytes();
    // The launch says what is wrong with a faulty override.
    bool const told =
        handle && self->_state.workspace_size(handle, index, self->context._settings, overrides, least).is_good();
    int64_t const enough =
        told ? least : fe::detail::saturating_product(least, growth(addresses.launch().layout(), overrides));
    if (passed.is_none()) return {nullptr, enough};
    void* const given = addresses.reader().workspace(least);
    int64_t const bytes = addresses.reader().workspace_bytes();
    return {given, bytes >= 0 && bytes < enough ? enough : 0};
}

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
    StreamOrder order(self, call[HANDLE]);
    Addresses addresses(self, index, order, call[call[BUFFERS].is_none() ? OLD_BUFFERS : BUFFERS], call[WORKSPACE],
                        call[TENSOR_UIDS], overrides.empty() ? nullptr : &overrides);
    cudnnHandle_t handle = order.handle(addresses.reader().device());
    int64_t const bytes = addresses.launch().workspace_bytes();
    Workspace const workspace = overrides.empty()
                                    ? Workspace{addresses.workspace(bytes), call[WORKSPACE].is_none() ? bytes : 0}
                                    : overridden_workspace(self, index, handle, addresses, call[WORKSPACE], overrides);
    order.begin();
    fe::detail::StreamMemory temporary;
    if (CUDNN_FRONTEND_RARELY(workspace.to_allocate > 0) && handle)
        check(temporary.allocate(workspace.to_allocate, order.stream(), "cudaMallocAsync of the workspace"));
    void* const scratch = temporary.data() ? temporary.data() : workspace.given;
    if (handle) addresses.pack_bools(order.stream());
    check([&] {
        py::gil_scoped_release const released;
        if (overrides.empty()) return addresses.launch().run(handle, addresses.sorted().pointers, scratch);
        return self->_state.execute(handle, addresses.sorted(), scratch, index, self->context._settings, overrides);
    }());
    addresses.unpack_bools(order.stream());
    order.end(shared_plan(self, index));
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
    return [update](PyGraph const& self, py::handle handle, py::handle buffers, py::handle workspace,
                    py::handle graph) {
        StreamOrder order(self, handle);
        Addresses addresses(self, {}, order, buffers, workspace);
        if (BoolArrays const& bools = addresses.reader().bool_arrays(); !bools.empty()) {
            throw py::value_error(fe::detail::concat(
                {"the buffer for tensor ", addresses.launch().layout().arguments[bools.first_position()].tensor,
                 " is an array of bool, but a filled CUDA graph takes BOOLEAN as bits, eight to a byte; pass those, "
                 "or capture execute on a stream"}));
        }
        void* const scratch = addresses.workspace(addresses.launch().workspace_bytes());
        auto* const target = static_cast<cudaGraph_t>(to_address(graph));
        check(self->_state.write_cuda_graph(order.handle(addresses.reader().device()), addresses.sorted(), scratch,
                                            target, update));
        order.leave_with(target, update ? nullptr : shared_plan(self, {}));
    };
}

void autotune(PyGraph& self, py::handle buffers, py::handle workspace, py::handle given) {
    StreamOrder order(self, given);
    Addresses addresses(self, {}, order, buffers, workspace);
    auto const plan = shared_plan(self, {});  // `addresses` refers to it, and tuning drops the plans that fail.
    int64_t const bytes = self->get_autotune_workspace_size();
    void* scratch = addresses.workspace(bytes);
    cudnnHandle_t handle = order.handle(addresses.reader().device());
    order.begin();
    fe::detail::StreamMemory temporary;
    if (handle && bytes > 0 && workspace.is_none()) {
        check(temporary.allocate(bytes, order.stream(), "cudaMallocAsync of the workspace"));
        scratch = temporary.data();
    }
    if (handle) addresses.pack_bools(order.stream());
    check(self->_state.autotune(handle, addresses.sorted(), scratch));
    addresses.unpack_bools(order.stream());
    order.end(plan);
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
    "Enqueues the selected plan, and builds one first if there is none.\n\n"
    "It runs on the stream that was set on the handle, or else on the current stream of the arrays' library.\n"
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
        .def("autotune", autotune, "tensor_to_device_buffer"_a, "workspace"_a = none, handle_arg,
             "Runs the built plans on these buffers, keeps them fastest first and selects index 0.")
        .def(
            "warmup", [](PyGraph const& self, py::handle handle) { check(self->warmup(self.choose_handle(handle))); },
            handle_arg, "Loads the selected plan's kernels without running them.");
}

}  // namespace bindings
