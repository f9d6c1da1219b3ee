// Why a graph has no plan.
#include "bindings.h"

namespace bindings {
namespace {

using fe::graph::Explanation;
using fe::graph::PlanPart;
using fe::graph::Suggestion;

/// cuDNN's words and users' names need not be valid UTF-8.
template <class Owner>
auto text_of(std::string Owner::*member) {
    return [member](Owner const& self) { return to_str(self.*member); };
}

py::list reasons_of(Explanation const& self) {
    py::list reasons;
    for (auto const& reason : self.reasons) reasons.append(to_str(reason));
    return reasons;
}

py::str whole_text(Explanation const& self) { return to_str(self.text()); }

}  // namespace

void bind_explain(py::module_& module, GraphClass& graph) {
    py::class_<Suggestion>(module, "Suggestion", py::module_local(), "A change under which a graph was built.")
        .def_property_readonly("change", text_of(&Suggestion::change), "In words.")
        .def_property_readonly("plan", text_of(&Suggestion::plan), "The name of its plan; for two graphs, both names.")
        .def_property_readonly("json", text_of(&Suggestion::json), "The changed graph, for deserialize.")
        .def_property_readonly("second_json", text_of(&Suggestion::second_json),
                               "If the change makes two graphs: the one that runs second. Otherwise empty.")
        .def("__repr__", text_of(&Suggestion::change));
    py::class_<PlanPart>(module, "PlanPart", py::module_local(), "One step of a split plan.")
        .def_property_readonly("operations", text_of(&PlanPart::operations), "Those that it does all or some of.")
        .def_property_readonly("plan", text_of(&PlanPart::plan), "The name of cuDNN's plan; empty for our kernel.")
        .def_property_readonly("why", text_of(&PlanPart::why), "Why it ends where it does.")
        .def_property_readonly("json", text_of(&PlanPart::json), "The graph that cuDNN was given, for deserialize.")
        .def("__repr__", text_of(&PlanPart::operations));
    py::class_<Explanation>(module, "Explanation", py::module_local(), "What explain found. True if there is a plan.")
        .def_readonly("supported", &Explanation::supported, "Whether a plan was built.")
        .def_property_readonly("plan", text_of(&Explanation::plan), "If it is supported: the name of its plan.")
        .def_property_readonly("step", text_of(&Explanation::step), "If not: the build step that refused.")
        .def_property_readonly("reasons", reasons_of, "The refusal, then each distinct reason of an engine or a plan.")
        .def_readonly("parts", &Explanation::parts, "If the plan is split: its steps, in order.")
        .def_readonly("suggestions", &Explanation::suggestions, "If not: changes under which one was built.")
        .def("__bool__", [](Explanation const& self) { return self.supported; })
        .def("__repr__", whole_text);
    graph.def(
        "explain",
        [](PyGraph const& self, size_t most) {
            return self->explain(self->context._settings.device ? nullptr : self.choose_handle(), most);
        },
        "most"_a = 3,
        "Whether the graph has a plan, why not, and up to `most` changes under which it was built.\n\n"
        "It works in any state, leaves the graph as it is, and may take seconds.");
}

}  // namespace bindings
