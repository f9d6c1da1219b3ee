// The build steps, plan filters, engines, knobs and plan blobs.
#include "captures.h"

namespace bindings {
namespace {

using fe::graph::Graph;
using Modes = std::vector<fe::HeurMode_t>;
using Knobs = std::map<fe::KnobType_t, int64_t>;

/// cuDNN's description of the graph keeps the handle that it was made with, and reads it in the later steps.
void require_live_handle(PyGraph const& self) {
    if (!self->context._settings.device) to_handle(self.handle);
}

/// For steps that take long and run no Python code.
template <class Step>
void without_gil(PyGraph const& self, Step step) {
    require_live_handle(self);
    fe::error_t result;
    {
        py::gil_scoped_release const released;
        result = step();
    }
    check(result);
}

/// Binds a query that fills its last argument.
template <class Result, class... Arguments, class Method>
auto query(Method method, bool asks_cudnn = false) {
    return [=](PyGraph const& self, Arguments... arguments) {
        if (asks_cudnn) require_live_handle(self);
        Result result{};
        (asks_cudnn ? check_engine : check)(((*self.graph).*method)(arguments..., result));
        return result;
    };
}

template <class Argument>
auto filter(Graph& (Graph::*method)(Argument)) {
    return [method](py::object self, Argument argument) {
        return ((*self.cast<PyGraph&>().graph).*method)(argument), self;
    };
}

/// The GPU of the handle that `choose_handle` gives.
int device_of(PyGraph const& self, py::handle given) {
    py::object const ordinal = py::getattr(given.is_none() ? py::handle(self.handle) : given, "_ordinal", py::none());
    return ordinal.is_none() ? fe::detail::current_device() : ordinal.cast<int>();
}

void build_operation_graph(PyGraph& self) {
    // Validation comes first, so that a faulty or empty graph never needs a handle.
    check(self->validate());
    release_kept();
    check(self->build_operation_graph(self->context._settings.device ? nullptr : self.choose_handle()));
    self.device = self->context._settings.device || self->is_zero_element_graph() ? -1 : device_of(self, py::none());
}

void create_execution_plans(PyGraph& self, Modes const& modes) {
    auto const& state = self->_state;
    if (state.validated && !state.plans.is_lowered() && !state.plans.no_op) build_operation_graph(self);
    without_gil(self, [&] { return self->create_execution_plans(modes); });
}

/// The plan is sound without the warm-up, whose failure is logged.
void prepare_for_capture(PyGraph const& self) {
    if (self.replay_expected && self.device >= 0) (void)self->warmup(self.choose_handle());
}

void build_plans(PyGraph& self, fe::BuildPlanPolicy_t policy) {
    without_gil(self, [&] { return self->build_plans(policy); });
    prepare_for_capture(self);
}

void build(PyGraph& self, std::optional<Modes> const& modes) {
    build_operation_graph(self);
    self.build_begun = !modes;
    if (!modes) return;
    create_execution_plans(self, *modes);
    build_plans(self, fe::BuildPlanPolicy_t::HEURISTICS_CHOICE);
}

/// For whole models. cuDNN's fusions that need a compiler take long to build, and are seldom faster than cuBLASLt.
void build_precompiled_parts(PyGraph& self) {
    build_operation_graph(self);
    create_execution_plans(self, {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK});
    without_gil(self, [&] {
        using fe::detail::Picks;
        auto& plans = self->_state.plans;
        if (plans.offers_split()) {
            plans.candidates.push_back(fe::detail::Candidate::of_split({Picks::ALL}, {Picks::PRECOMPILED}));
            if (plans.build_at(plans.count() - 1).is_good()) return fe::error_t{};
            plans.candidates.pop_back();
        }
        return self->build_plans(fe::BuildPlanPolicy_t::HEURISTICS_CHOICE);
    });
}

py::object build_plan_at_index(PyGraph& self, int64_t index) {
    without_gil(self, [&] { return self->build_plan_at_index(index); });
    prepare_for_capture(self);
    return self.in_python();
}

void bind_knob(py::module_& module) {
    using Bound = std::optional<int64_t>;
    py::class_<fe::Knob>(module, "knob", py::module_local(), "A tuning parameter of an engine, with its range.")
        .def(py::init([](fe::KnobType_t type, Bound most, Bound least, Bound stride) {
                 return fe::Knob(type, most.value_or(0), least.value_or(0), stride.value_or(0));
             }),
             "knob_type"_a = fe::KnobType_t::NOT_SET, "max_value"_a = py::none(), "min_value"_a = py::none(),
             "stride"_a = py::none())
        .def_readonly("type", &fe::Knob::type, "Which parameter it is.")
        .def_readonly("max_value", &fe::Knob::maxValue, "Its largest value.")
        .def_readonly("min_value", &fe::Knob::minValue, "Its smallest value.")
        .def_readonly("stride", &fe::Knob::stride, "The step between its values.")
        .def("__repr__", [](fe::Knob const& knob) {
            return fe::detail::concat({R"({"knob_type": ")", knob.type, R"(", "max_value": )", knob.maxValue,
                                       R"(, "min_value": )", knob.minValue, R"(, "stride": )", knob.stride, "}"});
        });
    module.def("is_frontend_knob_type", fe::is_frontend_knob_type, "knob_type"_a,
               "Whether the knob type belongs to the frontend, and not to cuDNN.");
    module.attr("FRONTEND_KNOB_TYPE_BASE") = fe::FRONTEND_KNOB_TYPE_BASE;
}

}  // namespace

void bind_plans(py::module_& module, GraphClass& graph) {
    bind_knob(module);
    using Notes = std::vector<fe::BehaviorNote_t>;
    graph
        .def(
            "validate", [](PyGraph& self) { check(self->validate()); }, "Checks the graph and infers types and shapes.")
        .def(
            "is_zero_element_graph", [](PyGraph const& self) { return self->is_zero_element_graph(); },
            "After validate: whether every output is empty, so that all later steps do nothing.")
        .def("build_operation_graph", build_operation_graph, "Assigns uids and describes the graph to cuDNN.")
        .def("create_execution_plans", create_execution_plans, "modes"_a, "Appends the candidates of each heur_mode.")
        .def(
            "create_execution_plans",
            [](PyGraph& self, std::optional<Modes> const& modes) {
                create_execution_plans(self, modes.value_or(Modes{fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));
            },
            "heuristics"_a = py::none(), "The same. The default is A, then FALLBACK.")
        .def(
            "check_support", [](PyGraph& self) { without_gil(self, [&] { return self->check_support(); }); },
            "Raises unless build_plans will succeed. It compiles the plan to know.")
        .def("build_plans", build_plans, "policy"_a = fe::BuildPlanPolicy_t::HEURISTICS_CHOICE,
             "Builds and selects the first candidate that can be built; ALL builds the others too.")
        .def("_build_precompiled_parts", build_precompiled_parts)
        .def("build_plan_at_index", build_plan_at_index, "index"_a, "Builds one candidate and selects it.")
        .def("select_plan", build_plan_at_index, "index"_a, "The same as build_plan_at_index.")
        .def("build", build, "modes"_a = py::none(),
             "All build steps or, with no modes, those up to build_operation_graph.")
        .def("build", build, "heuristics"_a = py::none())

        .def("select_numeric_notes", filter(&Graph::select_numeric_notes), "notes"_a,
             "Bars the candidates that lack one of the notes.")
        .def("deselect_numeric_notes", filter(&Graph::deselect_numeric_notes), "notes"_a,
             "Bars the candidates that have one of the notes.")
        .def("select_behavior_notes", filter(&Graph::select_behavior_notes), "notes"_a,
             "Bars the candidates that lack one of the notes.")
        .def("deselect_behavior_notes", filter(&Graph::deselect_behavior_notes), "notes"_a,
             "Bars the candidates that have one of the notes.")
        .def("deselect_workspace_greater_than", filter(&Graph::deselect_workspace_greater_than), "workspace"_a,
             "Bars the candidates that need more bytes of workspace.")
        .def("deselect_workspace_greater_than", filter(&Graph::deselect_workspace_greater_than), "workspace_limit"_a)
        .def("deselect_shared_mem_greater_than", filter(&Graph::deselect_shared_mem_greater_than), "shared_memory"_a,
             "Bars the candidates that are known to need more bytes of shared memory.")
        .def("deselect_engines", filter(&Graph::deselect_engines), "engine_names"_a,
             "Bars the candidates that have one of the strings in their name.")

        .def(
            "get_execution_plan_count", [](PyGraph const& self) { return self->get_execution_plan_count(); },
            "The number of candidates, barred ones included.")
        .def("get_plan_name", query<std::string>(&Graph::get_plan_name),
             "The engine and knobs of the selected plan, as text.")
        .def("get_plan_name_at_index", query<std::string, int64_t>(&Graph::get_plan_name_at_index), "index"_a,
             "The engine and knobs of a candidate, as text.")
        .def("get_behavior_notes", query<Notes>(&Graph::get_behavior_notes), "The behavior notes of the selected plan.")
        .def("get_behavior_notes_for_plan_at_index",
             query<Notes, int64_t>(&Graph::get_behavior_notes_for_plan_at_index), "index"_a,
             "The behavior notes of a candidate.")
        .def("get_engine_count", query<int64_t>(&Graph::get_engine_count, true),
             "The number of engines that cuDNN lists for this graph.")
        .def("get_knobs_for_engine", query<std::vector<fe::Knob>, int64_t>(&Graph::get_knobs_for_engine, true),
             "engine_id"_a, "The tuning parameters of an engine, with their ranges.")
        .def(
            "create_execution_plan",
            [](PyGraph& self, int64_t engine, std::optional<Knobs> const& knobs) {
                require_live_handle(self);
                check_engine(self->create_execution_plan(engine, knobs.value_or(Knobs{})));
                return self.in_python();
            },
            "engine_id"_a, "knobs"_a = py::none(), "Appends the candidate with this engine and these knobs.")
        .def(
            "get_engine_and_knobs_at_index",
            [](PyGraph const& self, int64_t index) {
                std::pair<int64_t, Knobs> choice;
                check(self->get_engine_and_knobs_at_index(index, choice.first, choice.second));
                return choice;
            },
            "index"_a, "The arguments with which create_execution_plan makes the same plan.")

        .def(
            "serialize",
            [](PyGraph const& self, bool as_bytes, bool /*include_kernels*/) -> py::object {
                std::vector<uint8_t> bytes;
                check(self->serialize(bytes));
                if (as_bytes) return py::bytes(reinterpret_cast<char const*>(bytes.data()), bytes.size());
                return py::cast(bytes);
            },
            py::kw_only(), "as_bytes"_a = false, "include_kernels"_a = true,
            "The selected plan, in the format that C++ reads too: a list of ints, or bytes. It has its kernels even "
            "where include_kernels allows leaving them out, so that it loads with no compiler.")
        .def(
            "get_cuda_graph_retention", [](PyGraph const& self) { return self->get_cuda_graph_retention(); },
            "What the graph was made with, or else what the variable CUDNN_CUDA_GRAPH_RETENTION says.")
        .def("_read_plan", [](PyGraph& self, py::object const& handle, std::string const& blob, bool warm_up) {
            release_kept();
            bool const deviceless = handle.is_none() && self->context._settings.device;
            check(self->deserialize(deviceless ? nullptr : self.choose_handle(handle), {blob.begin(), blob.end()},
                                    false, warm_up));
            self.device = deviceless ? -1 : device_of(self, handle);
            if (!handle.is_none()) self.handle = handle;
        });
}

}  // namespace bindings
