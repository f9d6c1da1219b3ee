// The limits on saved data. Readers refuse what is past them, and writers say when they get there.
#pragma once

#include "error.h"
#include "value.h"

namespace cudnn_frontend::detail {

constexpr size_t MAX_SAVED_BYTES = size_t{1} << 28;
constexpr int MAX_VALUE_DEPTH = 32;     ///< It bounds every recursion over a Value.
constexpr size_t MAX_VALUES = 8000000;  ///< It bounds a reader's memory. A node with its tensors takes about 40.
constexpr size_t MAX_SAVED_NODES = 200000;
constexpr size_t MAX_SAVED_TENSORS = 500000;
constexpr size_t MAX_SAVED_RANK = 64;  ///< For every list of numbers in a tensor or a node.

CUDNN_FRONTEND_COLD inline error_t past_limit(size_t limit, char const* what) {
    return fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT, {"it is past the limit of ", limit, " ", what});
}

/// The size of the data seen so far. A reader first goes through its input with one, and copies nothing.
struct Tally {
    size_t bytes = 0;
    size_t values = 1;  ///< The outermost, and the items of each list and record.
    size_t nodes = 0;

    /// `depth` is 0 for the outermost value.
    CUDNN_FRONTEND_OUTLINED error_t check(int depth = 0) const {
        CUDNN_FRONTEND_REQUIRE(depth < MAX_VALUE_DEPTH, UNSUPPORTED_GRAPH_FORMAT,
                               "it is nested deeper than the limit of ", MAX_VALUE_DEPTH, " levels");
        if (bytes > MAX_SAVED_BYTES) return past_limit(MAX_SAVED_BYTES, "bytes");
        if (values > MAX_VALUES) return past_limit(MAX_VALUES, "values");
        return nodes > MAX_SAVED_NODES ? past_limit(MAX_SAVED_NODES, "nodes") : error_t{};
    }

    /// Holds a whole graph or plan to all of the limits.
    CUDNN_FRONTEND_OUTLINED error_t add(Value const& value, int depth = 0) {
        values += value.items.size();
        for (auto const& item : value.items) {
            size_t const length = item.kind == Value::LIST ? item.items.size() : 0;
            if (length && item.key == "nodes") {
                nodes += length;
            } else if (length > MAX_SAVED_TENSORS && item.key == "tensors") {
                return past_limit(MAX_SAVED_TENSORS, "tensors");
            } else if (length > MAX_SAVED_RANK && depth > 1 && value.key != "inputs") {
                Value const* name = value.find("name");
                return fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT,
                            {"\"", item.key, "\" of '", name ? name->text : value.key, "' has ", length,
                             " entries, past the limit of ", MAX_SAVED_RANK, " on a rank"});
            }
            if (!item.items.empty()) CHECK_CUDNN_FRONTEND_ERROR(add(item, depth + 1));
        }
        return check(depth + !value.items.empty());
    }
};

}  // namespace cudnn_frontend::detail
