// Every overload of execute, for the tests that run on a GPU and those that record the call.
#pragma once

#include "support.h"

namespace support {

struct AxpyPointers {
    void *x, *z, *y, *workspace;
};

/// Calls `before()`, one overload and `after()`, for each overload in turn. The plan at `index` must be built.
template <class Before, class After>
void for_each_overload(Axpy const& a, cudnnHandle_t handle, AxpyPointers const& p, int64_t index, Before before,
                       After after) {
    UidMap const by_uid = {{30, p.x}, {10, p.z}, {20, p.y}, {999, nullptr}};
    TensorMap const by_tensor = {{a.x, p.x}, {a.z, p.z}, {a.y, p.y}};
    void* sorted[] = {p.z, p.y, p.x};
    Graph const& g = a.graph;
    std::map<std::string, std::function<fe::error_t()>> const overloads = {
        {"uids", [&] { return g.execute(handle, by_uid, p.workspace); }},
        {"tensors", [&] { return g.execute(handle, by_tensor, p.workspace); }},
        {"sorted", [&] { return g.execute(handle, sorted, 3, p.workspace); }},
        {"no overrides", [&] { return g.execute(handle, by_uid, p.workspace, {}, {}, {}); }},
        {"uids at index", [&] { return g.execute_plan_at_index(handle, by_uid, p.workspace, index); }},
        {"tensors at index", [&] { return g.execute_plan_at_index(handle, by_tensor, p.workspace, index); }},
        {"sorted at index", [&] { return g.execute_plan_at_index(handle, sorted, 3, p.workspace, index); }},
    };
    for (auto const& overload : overloads) {
        INFO(overload.first);
        before();
        REQUIRE_OK(overload.second());
        after();
    }
}

}  // namespace support
