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
    auto& state = self->_state;
    if (!state.plans.layout()) self.in_python().attr("build_operation_graph")();

    // The stream is needed before there is a plan whose arguments could be looked up.
    StreamOrder order(self, handle);
    py::dict const given(py::reinterpret_borrow<py::object>(buffers));
    py::dict const bound = py::getattr(self.in_python(), "_bindings", py::dict());
    std::vector<py::handle> arrays;
    for (auto const& entry : given) arrays.push_back(entry.second);
    for (auto const& entry : bound) arrays.push_back(entry.second);
    cudnnHandle_t chosen = order.handle(-1);
    order.survey(arrays);
    order.begin();

    std::shared_ptr<const fe::detail::Launch> plan;  // `addresses` refers to it, and tuning drops the plans that fail.
    std::optional<Addresses> addresses;
    auto const bind = [&](int64_t index, std::vector<void*>& arguments) {
        py::gil_scoped_acquire const acquired;
        addresses.emplace(self, index, order, given, py::none());
        if (int const device = addresses->reader().device(); device >= 0 && device != fe::detail::current_device()) {
            throw py::value_error(
                fe::detail::concat({"tune: the buffers are on GPU ", device, "; make it the current one"}));
        }
        plan = state.plans.at(index).launch;
        addresses->pack_bools(order.stream());
        fe::detail::SortedPointers const sorted = addresses->sorted();
        arguments.assign(sorted.pointers, sorted.pointers + sorted.count);
        return fe::error_t{};
    };
    Table table;
    fe::error_t result;
    {
        py::gil_scoped_release const released;
        fe::detail::Tuner<fe::TuneOptions, Table> tuner(state.plans, options);
        result = tuner.run(chosen, bind, table);
    }
    check(result);
    if (addresses) addresses->unpack_bools(order.stream());
    order.end(plan);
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
