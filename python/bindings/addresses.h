// The addresses in what Python passes to a launch.
#pragma once

#include "buffer_reader.h"

namespace bindings {

/// A plan's position, or none for the selected plan.
using Index = std::optional<int64_t>;

/// The addresses in a mapping, or in a list with its `uids`, in the order of a plan's arguments.
class Addresses {
public:
    Addresses(PyGraph const& graph, Index index, StreamOrder& order, py::handle buffers, py::handle workspace,
              py::handle uids = py::none(), fe::detail::Overrides const* overrides = nullptr);

    fe::detail::Launch const& launch() const { return launch_; }
    fe::detail::SortedPointers sorted() { return {addresses_.data(), static_cast<int64_t>(count_)}; }

    /// Whatever was passed is ignored if the plan needs none.
    void* workspace(int64_t needed) { return needed > 0 ? reader_.workspace(needed) : nullptr; }

    BufferReader& reader() { return reader_; }

    /// Before and after a launch on `stream`.
    void pack_bools(cudaStream_t stream) {
        if (CUDNN_FRONTEND_RARELY(!reader_.bool_arrays().empty())) reader_.bool_arrays().pack(addresses_, stream);
    }
    void unpack_bools(cudaStream_t stream) {
        if (CUDNN_FRONTEND_RARELY(!reader_.bool_arrays().empty()))
            reader_.bool_arrays().unpack(launch_.layout(), stream);
    }

private:
    using Pointers = fe::detail::Pointers;

    void place(py::handle key, py::handle buffer, Pointers& objects) const;

    void check_outputs(Pointers& objects, bool sizes_hold);

    // These two return what keeps the objects alive.
    py::dict place_mapping(py::handle buffers, Pointers& objects) const;
    py::tuple place_list(py::handle buffers, py::handle uids, Pointers& objects) const;

    fe::detail::Launch const& launch_;
    size_t count_;
    Passed passed_;
    py::object owner_;
    BufferReader reader_;
    Pointers addresses_;
};

}  // namespace bindings
