// A graph's structure to and from nlohmann::json. All of it is templates, so only programs that use it compile it.
#pragma once

#ifndef CUDNN_FRONTEND_SKIP_JSON_LIB

#include <nlohmann/json.hpp>

#include "graph.h"
#include "node/registry.h"

/// Existing programs expect this name in the global namespace.
using json = nlohmann::json;

namespace cudnn_frontend {
namespace detail {

/// Copies the JSON without the library's own recursion, and stops at the limits on depth and size.
template <class Json>
error_t to_value(Json const& json, Value& value, int depth, int64_t& count) {
    CUDNN_FRONTEND_REQUIRE(depth < MAX_VALUE_DEPTH, UNSUPPORTED_GRAPH_FORMAT, "the JSON is nested deeper than ",
                           MAX_VALUE_DEPTH, " levels, which no graph is");
    CUDNN_FRONTEND_REQUIRE(++count <= MAX_VALUES, UNSUPPORTED_GRAPH_FORMAT, "the JSON has more than ", MAX_VALUES,
                           " values");
    if (json.is_boolean()) {
        value = Value(Value::BOOL, json.template get<bool>());
    } else if (json.is_number_integer() && !(json.is_number_unsigned() && json.template get<uint64_t>() > INT64_MAX)) {
        value = Value(Value::INTEGER, json.template get<int64_t>());
    } else if (json.is_number()) {
        value = Value(json.template get<double>());
    } else if (json.is_string()) {
        value = Value(json.template get<std::string>());
    } else if (json.is_structured()) {
        value = Value(json.is_object() ? Value::RECORD : Value::LIST);
        for (auto member = json.begin(); member != json.end(); ++member) {
            Value item;
            CHECK_CUDNN_FRONTEND_ERROR(to_value(*member, item, depth + 1, count));
            value.put(json.is_object() ? member.key() : std::string(), std::move(item));
        }
    }
    return {};
}

}  // namespace detail

namespace graph {

template <class Json, class>
error_t Graph::deserialize(Json const& json) {
    detail::Value value;
    int64_t count = 0;
    CHECK_CUDNN_FRONTEND_ERROR(detail::to_value(json, value, 0, count));
    return logged("deserialize", _state.read(value, detail::make_node<Json>, change()));
}

template <class Json>
void to_json(Json& json, Graph const& graph) {
    graph.serialize(json);
}

}  // namespace graph
}  // namespace cudnn_frontend

#endif
