// A graph's structure, and attribute objects, to and from nlohmann::json. All of it is templates, so only programs that
// use it compile it.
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

template <class Json>
Value checked_value(Json const& json) {
    Tally tally;
    if (error_t const size = measure(json, tally); size.is_bad()) raise(size);
    return to_value(json);
}

/// The record that a node of a graph would have, with the tensors that the attributes hold.
template <class Json, class Self, class Base>
void to_json(Json& json, Attributes<Self, Base> const& attributes) {
    NodePtr const node = node_of<Json>(static_cast<Self const&>(attributes));
    TensorIndex const tensors(Nodes{node});
    RecordWriter::Style const style{tensors, {}};
    Value record = RecordWriter::of(*node, style);
    record.put("tensors", RecordWriter::list(tensors.all(), style));
    json = Json::parse(to_json_text(record));
}

/// A fault is an exception, and leaves the attributes as they were.
template <class Json, class Self, class Base>
void from_json(Json const& json, Attributes<Self, Base>& attributes) {
    using Data = std::conditional_t<std::is_same_v<Base, CommonAttributes>, Self, Base>;
    Value const record = checked_value(json);
    NodePtr const node = node_of<Json>(Self());
    Tensors tensors;
    RecordReader::Source const source{tensors, {}, make_node<Json>};
    RecordReader reader(record, source);
    Value const *tag = reader.take("tag", Value::TEXT), *list = reader.take("tensors", Value::LIST);
    if (tag && tag->text != tag_of(node->operation)) reader.reject({"its tag is ", reader.excerpt(*tag)});
    error_t result = list ? RecordReader::read_tensors(*list, tensors) : error_t{};
    if (result.is_good()) result = reader.read(*node);
    if (result.is_bad()) raise(within({"the JSON has no attributes of ", node->operation}, result));
    static_cast<Data&>(attributes) = static_cast<NodeOf<Data>&>(*node).a;
    attributes.set_name(node->name).set_compute_data_type(node->compute_type);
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

/// A ragged offset is a record inside the tensor's.
template <class Json, class Like, class = std::enable_if_t<std::is_same_v<Like, Tensor_attributes>>>
void to_json(Json& json, Like const& tensor) {
    json = Json::parse(detail::tensor_to_json(detail::make_tensor(tensor)));
    if (auto const offsets = tensor.get_ragged_offset())
        json["ragged_offset"] = Json::parse(detail::tensor_to_json(offsets));
}

template <class Json>
void from_json(Json const& json, Tensor_attributes& tensor) {
    detail::Value list(detail::Value::LIST), offsets;
    list.push(detail::checked_value(json));
    for (detail::Value& item : list.items[0].items) {
        if (item.key != "ragged_offset" || item.kind != item.RECORD) continue;
        offsets = std::exchange(item, detail::Value(item.INTEGER, 1));
        item.key = offsets.key;
    }
    if (offsets.kind == offsets.RECORD) list.push(offsets);
    detail::Tensors tensors;
    if (error_t const result = detail::RecordReader::read_tensors(list, tensors); result.is_bad())
        detail::raise(result);
    tensor = *tensors[0];
}

}  // namespace graph
}  // namespace cudnn_frontend

#endif
