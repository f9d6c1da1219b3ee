// A graph's structure to and from nlohmann::json. All of it is templates, so only programs that use it compile it.
#pragma once

#include "core/config.h"

#ifndef CUDNN_FRONTEND_SKIP_JSON_LIB

#include <nlohmann/json.hpp>

#include "graph.h"
#include "node/registry.h"

/// Existing programs expect this name in the global namespace.
using json = nlohmann::json;

namespace cudnn_frontend {
namespace detail {

/// Refuses what is too deep or too large to copy, and what JSON text cannot hold.
template <class Json>
error_t measure(Json const& json, Tally& tally, int depth = 0) {
    CUDNN_FRONTEND_REQUIRE(!json.is_discarded(), UNSUPPORTED_GRAPH_FORMAT, "its text could not be parsed");
    CUDNN_FRONTEND_REQUIRE(!json.is_binary(), UNSUPPORTED_GRAPH_FORMAT, "it holds a binary value");
    if (json.is_string()) tally.bytes += json.template get_ref<typename Json::string_t const&>().size();
    if (json.is_structured()) tally.values += json.size();
    CHECK_CUDNN_FRONTEND_ERROR(tally.check(depth));
    if (!json.is_structured()) return {};
    for (auto member = json.begin(); member != json.end(); ++member) {
        if (json.is_object()) tally.bytes += member.key().size();
        CHECK_CUDNN_FRONTEND_ERROR(measure(*member, tally, depth + 1));
    }
    return {};
}

/// For JSON that `measure` has passed.
template <class Json>
Value to_value(Json const& json) {
    if (json.is_boolean()) return Value(Value::BOOL, json.template get<bool>());
    if (json.is_number_integer() && !(json.is_number_unsigned() && json.template get<uint64_t>() > INT64_MAX))
        return Value(Value::INTEGER, json.template get<int64_t>());
    if (json.is_number()) return Value(json.template get<double>());
    if (json.is_string()) return Value(json.template get<std::string>());
    if (json.is_null()) return {};
    Value value(json.is_object() ? Value::RECORD : Value::LIST);
    value.items.reserve(json.size());
    for (auto member = json.begin(); member != json.end(); ++member)
        value.put(json.is_object() ? member.key() : std::string(), to_value(*member));
    return value;
}

}  // namespace detail

namespace graph {

template <class Json, class>
error_t Graph::deserialize(Json const& json) {
    detail::Tally tally;
    error_t const size = detail::measure(json, tally);
    return logged("deserialize", size.is_bad()
                                     ? detail::unreadable_json(size)
                                     : _state.read(detail::to_value(json), detail::make_node<Json>, change()));
}

template <class Json>
void to_json(Json& json, Graph const& graph) {
    graph.serialize(json);
}

}  // namespace graph
}  // namespace cudnn_frontend

#endif
