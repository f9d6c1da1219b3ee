// Graphs that are derived from others: the gradient, and a copy for other sizes.
#include "bindings.h"
// These must follow the macros of bindings.h.
#include <cudnn_frontend/backward.h>
#include <cudnn_frontend/node/resizing.h>

namespace bindings {
namespace {

void inherit_options(PyGraph& derived, PyGraph const& source) {
    derived.handle = source.handle;
    derived.check_buffers = source.check_buffers;
    derived.replay_expected = source.replay_expected;
}

}  // namespace

void bind_backward(GraphClass& graph) {
    graph.def("_derive", [](PyGraph& self, PyGraph const& forward, fe::detail::Tensors const& outputs,
                            fe::detail::Tensors const& inputs) {
        fe::graph::Backward derived;
        check(forward->backward(outputs, inputs, derived));
        *self.graph = derived.graph;
        inherit_options(self, forward);
        return py::make_tuple(derived.seeds, derived.gradients, derived.saved);
    });
    graph.def("_resize", [](PyGraph& self, PyGraph const& built, std::vector<std::pair<Tensor, Dims>> const& sizes) {
        fe::detail::Resizing resizing(built->_state.structure);
        for (auto const& [input, dims] : sizes) resizing.resize(input, dims);
        check(resizing.run(built->context._settings));
        self->_state.structure = resizing.structure;
        self->context = built->context;
        inherit_options(self, built);
    });
}

}  // namespace bindings
