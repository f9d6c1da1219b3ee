// What Python may see of a graph's insides.
#include "bindings.h"

namespace bindings {
namespace {

using fe::detail::Port;
using fe::detail::Tensors;

void add_results(fe::detail::Nodes const& nodes, Tensors& results) {
    for (auto const& node : nodes) {
        fe::detail::PortList const ports(*node);
        for (auto const& use : ports.uses) {
            bool const written = use.port.role == Port::RESULT || use.port.role == Port::OPTIONAL_OUTPUT;
            if (written && *use.tensor) results.push_back(*use.tensor);
        }
        for (fe::detail::Subgraph const* body : ports.subgraphs) {
            if (body->input) results.push_back(body->input);
            add_results(body->nodes, results);
        }
    }
}

}  // namespace

void bind_introspection(GraphClass& graph) {
    graph.def("_tensors", [](PyGraph const& self) -> Tensors { return self->_state.structure.all_tensors().all(); })
        .def("_results",
             [](PyGraph const& self) {
                 Tensors results;
                 add_results(self->_state.structure.nodes, results);
                 return results;
             })
        .def("_arguments",
             [](PyGraph const& self) {  // The tensors that `execute` needs, known before a build.
                 fe::detail::TensorIndex const used(self->_state.structure.nodes);
                 Tensors needed;
                 for (auto const& x : used.all()) {
                     if (fe::detail::is_real(x) && !fe::detail::data(x).is_held()) needed.push_back(x);
                 }
                 return needed;
             })
        .def(
            "to_dot", [](PyGraph const& self, bool expand) { return self->to_dot(expand); }, "expand"_a = false,
            "A picture for Graphviz, in any state. `expand` shows the primitives that cuDNN is given.")
        .def("_box_count", [](PyGraph const& self) { return self->_picture(false).boxes.size(); })
        .def("_infer", [](PyGraph& self) { check(self->_infer()); })
        // FlashInfer calls this one, to leave unused tensors out of its overrides.
        .def("_variant_pack_uids", [](PyGraph const& self) { return self->get_variant_pack_uids_sorted(); })
        .def("_is_lowered", [](PyGraph const& self) { return self->_state.plans.is_lowered(); })
        .def("_has_plan", [](PyGraph const& self) { return self->_state.plans.launch({}) != nullptr; });
}

}  // namespace bindings
