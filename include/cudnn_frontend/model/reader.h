// Fills objects in from a Value that may hold anything. Nothing in it is skipped in silence.
#pragma once

#include <limits>

#include "writer.h"

namespace cudnn_frontend::detail {

/// Makes an empty node from its JSON tag, or returns null.
using NodeFactory = NodePtr (*)(std::string const& tag);

/// Reads one record. A field that is absent or null keeps its default; the first fault sticks.
class RecordReader : public Fields {
public:
    struct Source {
        Tensors const& tensors;
        DefaultTypes types;
        NodeFactory factory = nullptr;
    };

    CUDNN_FRONTEND_OUTLINED RecordReader(Value const& record, Source const& source)
        : Fields(true), record_(record), source_(source) {
        if (record.kind != Value::RECORD) reject({"expected an object, found ", excerpt(record)});
    }
    CUDNN_FRONTEND_OUTLINED virtual ~RecordReader() = default;

    /// The first fault, or else the first key that nothing asked for.
    CUDNN_FRONTEND_OUTLINED error_t finish() {
        for (Value const* group : {&record_, inputs_, outputs_}) {
            for (size_t i = 0; group && i < group->items.size() && error_.is_good(); ++i) {
                Value const& item = group->items[i];
                if (!taken_.has(address(item))) reject({"unknown or repeated key ", excerpt(Value(item.key))});
            }
        }
        return error_;
    }

    /// The named value, which must be of the given kind, or null.
    CUDNN_FRONTEND_OUTLINED Value const* take(char const* name, Value::Kind kind, bool required = false) {
        Value const* value = take(&record_, name);
        if (!value && (required || all_required_)) reject({"the key \"", name, "\" is missing"});
        static constexpr char const* kinds[] = {"null",     "true or false", "an integer", "a number",
                                                "a string", "a list",        "an object"};
        return value && expect(value->kind == kind, name, kinds[kind], *value) ? value : nullptr;
    }

    /// Makes an absent field a fault.
    void require_all() { all_required_ = true; }

    void ignore(char const* name) { take(&record_, name); }

    CUDNN_FRONTEND_OUTLINED error_t read(Node& node) {
        inputs_ = take("inputs", Value::RECORD);
        outputs_ = take("outputs", Value::RECORD);
        describe_common(*this, node, source_.types);
        node.describe(*this);
        return finish();
    }

    CUDNN_FRONTEND_OUTLINED static error_t read_nodes(Value const& list, Source const& source, Nodes& nodes) {
        for (auto const& record : list.items) {
            RecordReader reader(record, source);
            Value const* tag = reader.take("tag", Value::TEXT, true);
            NodePtr const node = tag ? source.factory(tag->text) : nullptr;
            if (tag && !node) reader.reject({"unknown tag ", excerpt(*tag)});
            error_t const result = node ? reader.read(*node) : reader.error_;
            if (result.is_bad()) return within({"node ", nodes.size()}, node ? node->blame(result) : result);
            nodes.push_back(node);
        }
        return {};
    }

    /// Reads a list of tensors that refer to each other by position.
    CUDNN_FRONTEND_OUTLINED static error_t read_tensors(Value const& list, Tensors& tensors) {
        for (size_t i = 0; i < list.items.size(); ++i) tensors.push_back(make_tensor());
        Source const source{tensors, {}};
        error_t result;
        for (size_t i = 0; i < tensors.size() && result.is_good(); ++i) {
            RecordReader reader(list.items[i], source);
            TensorData& t = data(tensors[i]);
            t.describe(reader);
            bool keeps_rank = false;
            reader.field("keeps_rank", keeps_rank);
            t.dim_inferred = t.stride_inferred = t.is_held() && t.rank() == 1 && !keeps_rank;
            reader.check_scalar("value", t.value);
            reader.check_scalar("constant", t.constant);
            if (reader.finish().is_bad()) result = within({"tensor ", i, " ", tensors[i]}, reader.error_);
        }
        for (size_t i = 0; i < tensors.size() && result.is_good(); ++i) {
            if (!is_ragged(data(tensors[i]).ragged_offset)) continue;
            result = fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT,
                          {"tensor ", i, " ", tensors[i], ": its ragged offset is itself ragged"});
        }
        // A cycle of offsets would never be freed, and a long chain would be freed by recursion.
        for (size_t i = 0; i < tensors.size() && result.is_bad(); ++i) data(tensors[i]).ragged_offset = nullptr;
        return result;
    }

    using Fields::field;

    bool present(char const* name, bool) override { return take(&record_, name) != nullptr; }

    void field(char const* name, bool& value) override {
        if (auto const* found = take(name, Value::BOOL)) value = found->integer != 0;
    }

    void field(char const* name, int64_t& value) override {
        if (auto const* found = take(name, Value::INTEGER)) value = found->integer;
    }

    void field(char const* name, std::string& value) override {
        if (auto const* found = take(name, Value::TEXT)) value = found->text;
    }

    void field(char const* name, double& value) override {
        auto const* found = take(&record_, name);
        if (!found) return;
        if (found->kind == Value::REAL || found->kind == Value::INTEGER) {
            value = found->kind == Value::REAL ? found->real : static_cast<double>(found->integer);
        } else if (found->text == "inf" || found->text == "-inf") {
            value = (found->text == "inf" ? 1 : -1) * std::numeric_limits<double>::infinity();
        } else if (expect(found->text == "nan", name, "a number", *found)) {
            value = std::numeric_limits<double>::quiet_NaN();
        }
    }

    void field(char const* name, Dims& values) override {
        auto const* found = take(name, Value::LIST);
        if (!found) return;
        values.clear();
        for (auto const& item : found->items) {
            if (!expect(item.kind == Value::INTEGER, name, "a list of integers", *found)) return;
            values.push_back(item.integer);
        }
    }

    void enumerator(char const* name, EnumInfo const& info, int64_t& value) override {
        auto const* found = take(&record_, name);
        if (!found) return;
        auto const* entry = info.find(found->text);
        if (entry) {
            value = entry->value;
        } else {
            expect(false, name, concat({"a member of ", info.type_name}), *found);
        }
    }

    void port(Port const& port, Tensor& tensor) override {
        Value const* group = port.role == Port::LINK ? &record_ : port.is_input() ? inputs_ : outputs_;
        if (auto const* found = take(group, port.name)) tensor = resolve(port.name, *found);
    }

    void inputs(char const* name, Tensors& tensors) override {
        auto const* found = take(inputs_, name);
        if (!found || !expect(found->kind == Value::LIST, name, "a list of tensors", *found)) return;
        for (auto const& item : found->items) {
            tensors.push_back(item.kind == Value::NOTHING ? nullptr : resolve(name, item));
        }
    }

    void subgraph(char const* name, Subgraph& body) override {
        auto const* found = take(name, Value::RECORD);
        if (!found) return;
        RecordReader reader(*found, source_);
        reader.port({"input", Port::LINK}, body.input);
        reader.port({"output", Port::LINK}, body.output);
        if (!body.input || !body.output) reader.reject({"it has no input or output: it was saved before it could run"});
        Value const* nodes = reader.take("nodes", Value::LIST, true);
        error_t result = reader.finish();
        if (result.is_good()) result = read_nodes(*nodes, source_, body.nodes);
        if (result.is_bad()) reject({name, ": ", result.err_msg});
    }

    CUDNN_FRONTEND_COLD void reject(Pieces message) {
        if (error_.is_good()) error_ = fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT, message);
    }

    CUDNN_FRONTEND_COLD static std::string excerpt(Value const& value) {
        std::string const text = to_json_text(value);
        size_t end = 0;
        while (end < text.size() && end < 60) end += utf8_length(text, end);
        return end < text.size() ? text.substr(0, end) + "..." : text;
    }

private:
    static int64_t address(Value const& value) { return reinterpret_cast<intptr_t>(&value); }

    CUDNN_FRONTEND_OUTLINED Value const* take(Value const* group, char const* name) {
        Value const* value = group && group->kind == Value::RECORD ? group->find(name) : nullptr;
        if (value) taken_.set(address(*value), 0);
        return value && value->kind != Value::NOTHING ? value : nullptr;
    }

    CUDNN_FRONTEND_OUTLINED bool expect(bool holds, char const* name, Piece const& wanted, Value const& found) {
        if (!holds) reject({"\"", name, "\" must be ", wanted, ", not ", excerpt(found)});
        return holds;
    }

    void check_scalar(char const* name, Scalar const& scalar) {
        if (present(name, false) && !scalar.is_valid())
            reject({"\"", name, "\" needs a \"", name, "_type\" that can hold it, not ", scalar.type});
    }

    Tensor resolve(char const* name, Value const& reference) {
        bool const listed = reference.kind == Value::INTEGER && reference.integer >= 0 &&
                            static_cast<size_t>(reference.integer) < source_.tensors.size();
        if (!expect(listed, name, "the position of a listed tensor", reference)) return nullptr;
        return source_.tensors[static_cast<size_t>(reference.integer)];
    }

    Value const& record_;
    Source const& source_;
    Value const* inputs_ = nullptr;
    Value const* outputs_ = nullptr;
    bool all_required_ = false;
    IndexMap taken_;
    error_t error_;
};

inline error_t unreadable_json(error_t const& cause) {
    return within({"the JSON is no graph that can be read"}, cause);
}

/// Reads what `write_graph` wrote into an empty structure.
inline error_t read_graph(Value const& graph, NodeFactory factory, Structure& structure, Settings& settings) {
    CHECK_CUDNN_FRONTEND_ERROR(Tally().add(graph));
    RecordReader::Source source{structure.declared, {}, factory};
    RecordReader top(graph, source);
    Value const* version = top.take("json_version", Value::INTEGER, true);
    CUDNN_FRONTEND_REQUIRE(!version || version->integer == JSON_VERSION, UNSUPPORTED_GRAPH_FORMAT,
                           "its json_version is ", version->integer, ", and this release reads version ", JSON_VERSION);
    top.ignore("cudnn_frontend_version");
    top.ignore("cudnn_backend_version");
    Value const* context = top.take("context", Value::RECORD, true);
    Value const* tensors = top.take("tensors", Value::LIST, true);
    Value const* nodes = top.take("nodes", Value::LIST, true);
    CHECK_CUDNN_FRONTEND_ERROR(top.finish());

    RecordReader reader(*context, source);
    settings.describe(reader);
    for (int64_t number : {settings.sm_count, settings.sm_version}) {
        if (number < INT32_MIN || number > INT32_MAX) reader.reject({"sm_count and sm_version cannot be ", number});
    }
    if (reader.finish().is_bad()) return within({"context"}, reader.finish());
    source.types = settings.types;
    CHECK_CUDNN_FRONTEND_ERROR(RecordReader::read_tensors(*tensors, structure.declared));
    return RecordReader::read_nodes(*nodes, source, structure.nodes);
}

}  // namespace cudnn_frontend::detail
