// The addresses in what Python passes to a launch.
#pragma once

#include "buffer_reader.h"

namespace bindings {

/// A plan's position, or none for the selected plan.
using Index = std::optional<int64_t>;

/// The addresses in a mapping, or in a list with its `uids`, in the order of a plan's arguments.
class Addresses {
public:
    Addresses(PyGraph const& graph, Index index, py::handle buffers, py::handle uids = py::none(),
              fe::detail::Overrides const* overrides = nullptr);

    fe::detail::Launch const& launch() const { return launch_; }
    fe::detail::SortedPointers sorted() { return {addresses_.data(), static_cast<int64_t>(count_)}; }

    /// Whatever is passed is ignored if the plan needs none.
    void* workspace(py::handle object, int64_t needed);
    int64_t workspace_bytes() const { return launch_.workspace_bytes(); }

private:
    using Pointers = fe::detail::Pointers;

    void place(py::handle key, py::handle buffer, Pointers& objects) const;

    void check_outputs(Pointers& objects, bool sizes_hold);

    // These two return what keeps the objects alive.
    py::dict place_mapping(py::handle buffers, Pointers& objects) const;
    py::tuple place_list(py::handle buffers, py::handle uids, Pointers& objects) const;

    fe::detail::Launch const& launch_;
    BufferReader reader_;
    size_t count_;
    Pointers addresses_;
};

}  // namespace bindings
