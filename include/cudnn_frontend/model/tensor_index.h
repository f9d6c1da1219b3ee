// Numbers the distinct tensors of a graph, and gives them uids.
#pragma once

#include <unordered_map>

#include "node.h"

namespace cudnn_frontend::detail {

/// The one hash table that the passes use: each further kind would cost every user compile time.
class IndexMap {
public:
    static constexpr size_t ABSENT = static_cast<size_t>(-1);

    CUDNN_FRONTEND_OUTLINED IndexMap() = default;
    CUDNN_FRONTEND_OUTLINED ~IndexMap() = default;

    void clear() { map_.clear(); }

    CUDNN_FRONTEND_OUTLINED size_t find(int64_t key) const {
        auto const found = map_.find(key);
        return found == map_.end() ? ABSENT : found->second;
    }

    CUDNN_FRONTEND_OUTLINED void set(int64_t key, size_t index) { map_[key] = index; }

    size_t find(Tensor const& tensor) const { return find(key_of(tensor)); }
    void set(Tensor const& tensor, size_t index) { set(key_of(tensor), index); }

    template <class Key>
    bool has(Key const& key) const {
        return find(key) != ABSENT;
    }

private:
    static int64_t key_of(Tensor const& tensor) { return reinterpret_cast<intptr_t>(tensor.get()); }

    std::unordered_map<int64_t, size_t> map_;
};

/// Tensors in the order of first use, so that the same construction gives the same numbers in every process.
class TensorIndex {
public:
    TensorIndex() = default;
    explicit TensorIndex(Nodes const& nodes) { add(nodes); }

    /// Adds the tensor and its ragged offset.
    CUDNN_FRONTEND_OUTLINED void add(Tensor const& first) {
        for (Tensor const* next = &first; *next && !positions_.has(*next); next = &data(*next).ragged_offset) {
            positions_.set(*next, tensors_.size());
            tensors_.push_back(*next);
        }
    }

    CUDNN_FRONTEND_OUTLINED void add(Nodes const& nodes) {
        for (auto const& node : nodes) {
            PortList const ports(*node);
            for (auto const& use : ports.uses) add(*use.tensor);
            for (Subgraph const* body : ports.subgraphs) {
                add(body->input);
                add(body->nodes);
                add(body->output);
            }
        }
    }

    void add(Tensors const& tensors) {
        for (auto const& tensor : tensors) add(tensor);
    }

    size_t position(Tensor const& tensor) const { return positions_.find(tensor); }
    Tensors const& all() const { return tensors_; }

private:
    Tensors tensors_;
    IndexMap positions_;
};

/// The uids in use.
class Uids {
public:
    /// Records those that the tensors have, and refuses a clash.
    CUDNN_FRONTEND_OUTLINED error_t reserve(Tensors const& tensors) {
        for (size_t i = 0; i < tensors.size(); ++i) {
            TensorData const& tensor = data(tensors[i]);
            if (!tensor.has_uid) continue;
            size_t const first = taken_.find(tensor.uid);
            CUDNN_FRONTEND_REQUIRE(first == IndexMap::ABSENT, INVALID_VALUE, "tensors ", tensors[first], " and ",
                                   tensors[i], " both have uid ", tensor.uid,
                                   "; give one of them another with set_uid");
            taken_.set(tensor.uid, i);
        }
        return {};
    }

    /// Gives the lowest free number from 1 up to a tensor that has none.
    CUDNN_FRONTEND_OUTLINED void assign(TensorData& tensor) {
        if (tensor.has_uid) return;
        while (taken_.has(next_)) ++next_;
        tensor.uid = next_++;
        tensor.has_uid = tensor.uid_assigned = true;
    }

private:
    IndexMap taken_;
    int64_t next_ = 1;
};

/// The first tensor of these nodes that has no elements, or null.
CUDNN_FRONTEND_OUTLINED inline Tensor find_empty(Nodes const& nodes) {
    TensorIndex const used(nodes);
    for (auto const& tensor : used.all()) {
        if (tensor->get_volume() == 0) return tensor;
    }
    return nullptr;
}

}  // namespace cudnn_frontend::detail
