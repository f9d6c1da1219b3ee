// Describes a graph into a Value: for its JSON, and for its key.
#pragma once

#include "../../cudnn_frontend_version.h"
#include "../core/limits.h"
#include "structure.h"

namespace cudnn_frontend::detail {

/// The version of the graph JSON. A change that older readers would misread needs a new one, and a migration.
constexpr int64_t JSON_VERSION = 1;

inline std::string tag_of(char const* operation) {
    std::string tag = operation;
    for (char& c : tag) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    return tag;
}

/// The fields that every node has. `inherited` are the graph's types, which need not be repeated.
inline void describe_common(Fields& f, Node& node, DefaultTypes const& inherited) {
    DefaultTypes types = node.types;
    types.fill_from(inherited);
    DataType_t compute = node.compute_type != DataType_t::NOT_SET ? node.compute_type : types.compute;
    f.label("name", node.name);
    f.field("compute_data_type", compute);
    f.field_unless("graph_io_data_type", types.io, inherited.io);
    f.field_unless("graph_intermediate_data_type", types.intermediate, inherited.intermediate);
    f.field_unless("graph_compute_data_type", types.compute, inherited.compute);
    if (!f.assigns()) return;
    if (compute != DataType_t::NOT_SET) node.compute_type = compute;
    node.types = types;
}

/// Writes one object's fields into a record. Tensors appear as their positions in an index.
class RecordWriter final : public Fields {
public:
    struct Style {
        TensorIndex const& tensors;
        DefaultTypes types;
        bool labels = true;
        bool extents = true;
    };

    CUDNN_FRONTEND_OUTLINED explicit RecordWriter(Style const& style) : style_(style) {}
    CUDNN_FRONTEND_OUTLINED ~RecordWriter() = default;

    Value take() { return std::move(record_); }

    CUDNN_FRONTEND_OUTLINED static Value of(Node& node, Style const& style) {
        RecordWriter writer(style);
        writer.record_.put("tag", Value(tag_of(node.operation)));
        describe_common(writer, node, style.types);
        node.describe(writer);
        writer.record_.put("inputs", std::move(writer.inputs_));
        writer.record_.put("outputs", std::move(writer.outputs_));
        return writer.take();
    }

    CUDNN_FRONTEND_OUTLINED static Value of(Tensor const& tensor, Style const& style) {
        RecordWriter writer(style);
        TensorData& t = data(tensor);
        t.describe(writer, style.labels);
        // A held scalar of rank 1 takes the rank of its operation, unless the user set its shape.
        if (style.labels && t.is_held() && t.rank() == 1 && !(t.dim_inferred && t.stride_inferred))
            writer.record_.put("keeps_rank", Value(Value::BOOL, 1));
        return writer.take();
    }

    template <class Item>
    static Value list(std::vector<Item> const& items, Style const& style) {
        Value out(Value::LIST);
        for (auto const& item : items) out.push(of(subject(item), style));
        return out;
    }

    using Fields::field;
    bool present(char const*, bool has_value) override { return has_value; }
    void field(char const* name, bool& value) override { record_.put(name, Value(Value::BOOL, value)); }
    void field(char const* name, int64_t& value) override { record_.put(name, Value(Value::INTEGER, value)); }
    void field(char const* name, double& value) override { record_.put(name, Value(value)); }
    void field(char const* name, std::string& value) override { record_.put(name, Value(value)); }

    void field(char const* name, Dims& values) override {
        Value numbers(Value::LIST);
        for (int64_t value : values) numbers.push(Value(Value::INTEGER, value));
        record_.put(name, std::move(numbers));
    }

    void enumerator(char const* name, EnumInfo const& info, int64_t& value) override {
        record_.put(name, Value(info.name_of(value)));
    }

    void label(char const* name, std::string& value) override {
        if (style_.labels) field(name, value);
    }

    void extent(char const* name, Dims& values) override {
        auto rank = static_cast<int64_t>(values.size());
        style_.extents ? field(name, values) : field(name, rank);
    }

    void port(Port const& port, Tensor& tensor) override {
        Value& home = port.role == Port::LINK ? record_ : port.is_input() ? inputs_ : outputs_;
        if (tensor) home.put(port.name, reference(tensor));
    }

    void inputs(char const* name, Tensors& tensors) override {
        Value references(Value::LIST);
        for (auto const& tensor : tensors) references.push(reference(tensor));
        inputs_.put(name, std::move(references));
    }

    void subgraph(char const* name, Subgraph& body) override {
        if (!body) return;
        Value record(Value::RECORD);
        record.put("input", reference(body.input));
        record.put("output", reference(body.output));
        record.put("nodes", list(body.nodes, style_));
        record_.put(name, std::move(record));
    }

private:
    static Node& subject(NodePtr const& node) { return *node; }
    static Tensor const& subject(Tensor const& tensor) { return tensor; }

    CUDNN_FRONTEND_OUTLINED Value reference(Tensor const& tensor) const {
        return tensor ? Value(Value::INTEGER, static_cast<int64_t>(style_.tensors.position(tensor))) : Value();
    }

    Style const& style_;
    Value record_{Value::RECORD};
    Value inputs_{Value::RECORD};
    Value outputs_{Value::RECORD};
};

/// One tensor on its own, as JSON text.
inline std::string tensor_to_json(Tensor const& tensor) {
    TensorIndex index;
    index.add(tensor);
    return to_json_text(RecordWriter::of(tensor, {index, {}}));
}

CUDNN_FRONTEND_OUTLINED inline Value write_graph(Structure const& structure, Settings settings) {
    TensorIndex const tensors = structure.all_tensors();
    RecordWriter::Style const style{tensors, settings.types};
    RecordWriter context(style);
    settings.describe(context);

    Value graph(Value::RECORD);
    graph.put("json_version", Value(Value::INTEGER, JSON_VERSION));
    graph.put("cudnn_frontend_version", Value(Value::INTEGER, CUDNN_FRONTEND_VERSION));
    graph.put("cudnn_backend_version", Value(convert_version_to_str(versions().running)));
    graph.put("context", context.take());
    graph.put("tensors", RecordWriter::list(tensors.all(), style));
    graph.put("nodes", RecordWriter::list(structure.nodes, style));
    return graph;
}

/// The text of what `write_graph` gave. It is also how people look at a graph, so past a limit they still get it.
CUDNN_FRONTEND_OUTLINED inline std::string graph_to_json(Value const& graph) {
    std::string text = to_json_text(graph, 2);
    error_t const size = Tally{text.size()}.add(graph);
    if (size.is_bad())
        std::fprintf(stderr, "[cudnn_frontend] WARNING: a graph's JSON cannot be read back: %s\n",
                     size.err_msg.c_str());
    return text;
}

/// Text that is equal for two graphs exactly when all that reaches cuDNN is. Names and assigned uids are not in it.
CUDNN_FRONTEND_OUTLINED inline std::string fingerprint(Nodes const& nodes, Settings settings) {
    TensorIndex const tensors(nodes);
    RecordWriter::Style const style{tensors, settings.types, false, !settings.dynamic_shapes};
    RecordWriter context(style);
    settings.describe(context);

    std::string text = to_json_text(context.take());
    for (auto const& tensor : tensors.all()) write_json(text, RecordWriter::of(tensor, style));
    for (auto const& node : nodes) write_json(text, RecordWriter::of(*node, style));
    return text;
}

/// Runs inference for as long as it lives, and then puts the user's tensors back as they were. Keys and JSON use it
/// to see what callbacks add. Faults are left for `validate` to report.
class TrialInference : Pinned {
public:
    explicit TrialInference(Structure const& structure)
        : structure_(structure), tensors_(structure.all_tensors().all()) {
        for (auto const& tensor : tensors_) saved_.push_back(make_tensor(*tensor));
    }

    void run(Settings const& settings, Inference::Tracer tracer) {
        (void)Inference(settings, tracer).run(structure_.nodes);
    }

    ~TrialInference() {
        for (size_t i = 0; i < tensors_.size(); ++i) data(tensors_[i]) = data(saved_[i]);
    }

private:
    Structure const& structure_;
    Tensors tensors_;
    Tensors saved_;
};

}  // namespace cudnn_frontend::detail
