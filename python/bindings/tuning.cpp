// The native half of pygraph.tune.
#include "addresses.h"

namespace bindings {
namespace {

using Table = std::vector<fe::TunedPlan>;

py::list tune(PyGraph& self, py::handle buffers, py::handle handle,
              std::optional<std::vector<fe::HeurMode_t>> const& modes, bool search_knobs, double seconds,
              int64_t rounds, int64_t threads, py::handle progress) {
    fe::TuneOptions options;
    if (modes) options.modes = *modes;
    options.search_knobs = search_knobs;
    options.seconds = seconds;
    options.rounds = rounds;
    options.threads = threads;
    // An exception, as for Ctrl-C, unwinds through the tuner, which ends its threads and restores the inputs.
    options.progress = [progress](fe::TuneProgress const& now) {
        py::gil_scoped_acquire const acquired;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        if (!progress.is_none()) progress(now.stage, now.done, now.total);
        return true;
    };
    auto const bind = [&](int64_t index, std::vector<void*>& arguments) {
        py::gil_scoped_acquire const acquired;
        Addresses addresses(self, index, buffers);
        fe::detail::SortedPointers const sorted = addresses.sorted();
        arguments.assign(sorted.pointers, sorted.pointers + sorted.count);
        return fe::error_t{};
    };

    auto& state = self->_state;
    if (!state.plans.layout()) self.in_python().attr("build_operation_graph")();
    cudnnHandle_t chosen = state.plans.no_op ? nullptr : self.choose_handle(handle);
    Table table;
    fe::error_t result;
    {
        py::gil_scoped_release const released;
        fe::detail::Tuner<fe::TuneOptions, Table> tuner(state.plans, options);
        result = tuner.run(chosen, bind, table);
    }
    check(result);
    py::list rows;
    for (auto const& row : table) {
        rows.append(
            py::make_tuple(row.name, row.microseconds, row.rounds, row.workspace, row.origin, to_str(row.note)));
    }
    return rows;
}

}  // namespace

void bind_tuning(GraphClass& graph) {
    graph.def("_tune", tune, "buffers"_a, "handle"_a, "modes"_a, "search_knobs"_a, "seconds"_a, "rounds"_a, "threads"_a,
              "progress"_a);
}

}  // namespace bindings
