// What a picture of a graph shows: boxes, arrows and their text. It is a template, so only its users compile it.
#pragma once

#include "../faults/table.h"
#include "../model/writer.h"
#include "../node/sdpa/node.h"
#include "../plan/candidate.h"

namespace cudnn_frontend::detail {

/// Each text is lines of printable UTF-8, joined by newlines.
template <class Text = std::string>
class Picture {
public:
    struct Kind {
        char const* color;
        bool is_tensor;
    };

    struct Box {
        Kind kind;
        Text text;
        int64_t cluster;  ///< A position in `clusters`, or -1.
    };

    struct Arrow {
        size_t from, to;
        Text text;
    };

    /// With `expand`, a valid graph is shown as the primitives that cuDNN is given. Otherwise each operation says
    /// which parts of the `split` plan do it, if there is one.
    Picture(Structure const& structure, Settings const& settings, Inference::Tracer tracer, bool expand,
            Split const* split) {
        TrialInference const trial(structure);
        KeptTypes const kept(structure.nodes);
        Verdict verdict;
        fault_ = validate(structure, settings, tracer, verdict);
        if (fault_.is_good() && !verdict.zero_element) fault_ = check_faults(verdict.only_cudnns, settings);
        users_.add(structure.all_tensors().all());
        add_line(caption, {settings.name});
        if (fault_.is_bad()) add_paragraph(concat({expand ? "Not expanded. " : "", fault_.err_msg}));

        bool const empty = find_empty(structure.nodes) != nullptr;
        TensorIndex const used(structure.nodes);
        if (expand && fault_.is_good() && empty) add_paragraph("Not expanded: a tensor has no elements");
        expanded_ = expand && fault_.is_good() && !empty;

        Expansion expansion(settings, structure.nodes);
        Nodes primitives;
        if (expanded_) expansion.flatten(structure.nodes, primitives);
        add_operations(expanded_ ? primitives : structure.nodes, -1);
        if (split && !expanded_) add_parts(*split);
        for (Use const& use : reads_) connect(use, expansion);
        for (Use const& use : writes_) add_result(use, expansion);
        for (auto const& tensor : structure.declared) {
            if (!holds(used, tensor)) source_of(tensor, -1, expansion);
        }
    }

    Text caption;
    std::vector<Text> clusters;
    std::vector<Box> boxes;
    std::vector<Arrow> arrows;

private:
    static constexpr size_t LINE_LENGTH = 120, PARAGRAPH_LINES = 16;
    static constexpr Kind OPERATION{"#ddebff", false}, BLAMED{"#ffc9c4", false};
    static constexpr Kind INPUT{"#dcf5df", true}, OUTPUT{"#fff0b8", true}, INTERNAL{"#eeeeee", true};

    struct Use {
        Tensor tensor;
        char const* port;
        size_t box;
    };

    /// Inference gives a node the default types that it lacks, and the graph's may yet change.
    struct KeptTypes {
        explicit KeptTypes(Nodes const& all) {
            for (auto const& node : all) entries.push_back({node.get(), node->types});
        }
        KeptTypes(KeptTypes const&) = delete;
        KeptTypes& operator=(KeptTypes const&) = delete;
        ~KeptTypes() {
            for (auto const& entry : entries) entry.node->types = entry.types;
        }

        struct Entry {
            Node* node;
            DefaultTypes types;
        };
        std::vector<Entry> entries;
    };

    /// Collects a node's ports and subgraphs, and the fields that are set.
    struct Reader final : Fields {
        struct Body {
            char const* name;
            Subgraph* graph;
        };

        Reader(Picture& whole, Node& subject) : picture(whole), node(subject), box(whole.boxes.size() - 1) {
            node.describe(*this);
            // This one lists nothing, since it holds more of attention's ports than it passes on.
            if (is("unified attention")) describe(static_cast<UnifiedNode&>(node));
        }

        bool is(char const* operation) const { return std::strcmp(node.operation, operation) == 0; }

        void describe(UnifiedNode& unified) {
            for (int i = 0; i <= static_cast<int>(AttentionInput::Scale_dP); ++i) {
                auto const key = static_cast<AttentionInput>(i);
                bool const is_in_a_part = key == AttentionInput::Bias || key == AttentionInput::SINK_TOKEN;
                if (!is_in_a_part) input(port_of(key).name, unified.a.inputs[key]);
            }
            for (int i = 0; i <= static_cast<int>(AttentionOutput::DSINK_TOKEN); ++i)
                result(ATTENTION_OUTPUTS[i].name, unified.a.outputs[static_cast<AttentionOutput>(i)]);
            field("dropout_probability", unified.a._options.dropout);
            if (auto* const softmax = static_cast<SoftmaxNode*>(unified.softmax.get())) {
                input("Sink", softmax->sink);
                result("Stats", softmax->stats), result("Max", softmax->max), result("Sum_exp", softmax->sum_exp);
                field("stats_use_log2", softmax->stats_log2);
            }
            if (!unified.a._options.score_mod.nodes.empty()) subgraph("score_mod", unified.a._options.score_mod);
        }

        void port(Port const& port, Tensor& tensor) override {
            if (tensor) (port.is_input() ? picture.reads_ : picture.writes_).push_back({tensor, port.name, box});
            if (!tensor && port.role == Port::INPUT && !picture.expanded_) show(true, port.name, "null");
        }

        void subgraph(char const* name, Subgraph& body) override {
            if (body.input && body.output) bodies.push_back({name, &body});
            if (body && !body.output) show(true, name, "not run");
        }

        using Fields::field;
        bool present(char const*, bool has_value) override { return optional = has_value; }
        void field(char const* name, bool& value) override { show(value, name, value ? "true" : "false"); }
        void field(char const* name, int64_t& value) override { show(value > 0, name, value); }
        void field(char const* name, double& value) override { show(value != 0, name, value); }
        void field(char const* name, Dims& value) override { show(!value.empty(), name, value); }

        void enumerator(char const* name, EnumInfo const& info, int64_t& value) override {
            Text const member = info.name_of(value);
            if (is("pointwise")) return add_line(picture.boxes[box].text = {}, {"pointwise ", member});
            show(member != "NOT_SET" && member != "AUTO" && member != "TOP_LEFT", name, member);
        }

        void show(bool is_set, char const* name, Piece const& value) {
            if (is_set || optional) add_line(details, {name, ": ", value});
            optional = false;
        }

        Picture& picture;
        Node& node;
        size_t box;
        bool optional = false;
        Text details;
        std::vector<Body> bodies;
    };

    /// Bytes that XML forbids or that have no glyph are spelled as \xNN. A line that is too long is cut.
    static void add_line(Text& out, Pieces pieces) {
        Text const line = concat(pieces);
        if (!out.empty() && !line.empty()) out += '\n';
        for (size_t at = 0, count = 0; at < line.size(); ++count) {
            if (count == LINE_LENGTH) return append(out, {"..."});
            size_t const length = utf8_length(line, at);
            auto const byte = [&](size_t i) { return static_cast<unsigned char>(line[at + i]); };
            bool const printable = length == 1   ? byte(0) >= 0x20 && byte(0) != 0x7F
                                   : length == 2 ? byte(0) != 0xC2 || byte(1) >= 0xA0
                                   : length == 3 ? byte(0) != 0xEF || byte(1) != 0xBF || byte(2) < 0xBE
                                                 : length == 4;
            if (printable) {
                out.append(line, at, length);
            } else {
                out += {'\\', 'x', "0123456789abcdef"[byte(0) >> 4], "0123456789abcdef"[byte(0) & 15]};
            }
            at += printable ? length : 1;
        }
    }

    void add_paragraph(Text const& words) {
        size_t at = 0;
        for (size_t lines = 0; at < words.size() && lines < PARAGRAPH_LINES; ++lines) {
            size_t const end = words.find(' ', at + LINE_LENGTH / 2);
            add_line(caption, {words.substr(at, end - at)});
            at = end == Text::npos ? words.size() : end + 1;
        }
        if (at < words.size()) add_line(caption, {"..."});
    }

    static bool holds(TensorIndex const& index, Tensor const& tensor) {
        return index.position(tensor) != IndexMap::ABSENT;
    }

    size_t add_box(Kind kind, Text const& text, int64_t cluster) {
        boxes.push_back({kind, text, cluster});
        return boxes.size() - 1;
    }

    void add_operations(Nodes const& nodes, int64_t cluster) {
        for (auto const& node : nodes) {
            bool const blamed = cluster < 0 && fault_.err_msg.rfind(node->blame({}).err_msg, 0) == 0;
            size_t const box = add_box(blamed ? BLAMED : OPERATION, node->operation, cluster);
            if (cluster < 0) operations_.push_back(static_cast<int64_t>(box));
            size_t const earlier_writes = writes_.size();
            Reader const reader(*this, *node);
            add_line(boxes[box].text, {"'", node->name, "'"});
            if (!reader.details.empty()) append(boxes[box].text, {"\n", reader.details});
            for (size_t i = earlier_writes; i < writes_.size(); ++i) {
                sources_.set(writes_[i].tensor, box);
                if (data(writes_[i].tensor).name == concat({node->name, "::", writes_[i].port})) {
                    unnamed_.set(writes_[i].tensor, 0);
                }
            }
            for (auto const& body : reader.bodies) {
                auto const inner = static_cast<int64_t>(clusters.size());
                add_line(clusters.emplace_back(), {body.name, " of '", node->name, "'"});
                sources_.set(body.graph->input, add_box(INTERNAL, "scores", inner));
                unnamed_.set(body.graph->input, 0);
                add_operations(body.graph->nodes, inner);
                reads_.push_back({body.graph->output, body.name, box});
            }
        }
    }

    void add_parts(Split const& split) {
        for (size_t i = 0; i < split.parts.size(); ++i) {
            Part const& part = split.parts[i];
            Text const head = concat({"part ", i + 1, ": ", part.plan.launch ? part.plan.name() : "our kernel"});
            for (int64_t node : part.nodes)
                add_line(boxes[static_cast<size_t>(operations_[static_cast<size_t>(node)])].text, {head});
            if (i < PARAGRAPH_LINES && !part.why.empty())
                add_line(caption, {"part ", i + 1, ": ", part.why.substr(0, part.why.find('\n'))});
        }
    }

    /// The tensor's type and dims; and its name, if no box shows it and the user chose it.
    Text arrow_text(Pieces head, Tensor const& tensor, bool with_name) const {
        TensorData const& t = data(tensor);
        Text text;
        add_line(text, head);
        if (with_name && !unnamed_.has(tensor) && !t.name.empty()) add_line(text, {"'", t.name, "'"});
        add_line(text, {t.type == DataType_t::NOT_SET ? Piece("?") : Piece(t.type), " ",
                        t.dim.empty() ? Piece("[?]") : Piece(t.dim)});
        return text;
    }

    size_t add_tensor(Kind kind, Tensor const& tensor, int64_t cluster, Expansion const& expansion) {
        TensorData const& t = data(tensor);
        Scalar const& held = t.held();
        Text text;
        if (!held || !expanded_ || holds(users_, tensor)) add_line(text, {t.name});
        if (held) add_line(text, {is_index_type(held.type) ? Piece(held.integer) : Piece(held.real)});
        if (t.has_uid && !t.uid_assigned) add_line(text, {"uid ", t.uid});
        if (text.empty()) text = "(unnamed)";
        if (!t.stride.empty() && (t.check().is_bad() || t.stride != row_major(t.dim)))
            add_line(text, {"strides ", t.stride});
        bool const in_workspace = expansion.find(tensor) && !expansion.find(tensor)->source;
        add_line(text, {in_workspace ? "in the workspace" : t.is_virtual ? "virtual" : ""});
        size_t const box = add_box(in_workspace || t.is_virtual || held ? INTERNAL : kind, text, cluster);
        if (!sources_.has(tensor)) sources_.set(tensor, box);
        // An offset's own offset is a fault, and is not followed.
        if (t.ragged_offset && (sources_.has(t.ragged_offset) || !is_ragged(t.ragged_offset))) {
            size_t const from = source_of(t.ragged_offset, -1, expansion);
            arrows.push_back({from, box, arrow_text({"ragged offset"}, t.ragged_offset, false)});
        }
        return box;
    }

    size_t source_of(Tensor const& tensor, int64_t cluster, Expansion const& expansion) {
        return sources_.has(tensor) ? sources_.find(tensor) : add_tensor(INPUT, tensor, cluster, expansion);
    }

    void connect(Use const& use, Expansion const& expansion) {
        Placement const* const placement = expansion.find(use.tensor);
        bool const is_view = !sources_.has(use.tensor) && placement && placement->source;
        Tensor const& origin = is_view ? placement->source : use.tensor;
        size_t const from = source_of(origin, data(origin).is_held() ? boxes[use.box].cluster : -1, expansion);
        read_.set(origin, 0);
        bool const with_name = data(origin).is_virtual && (!expanded_ || holds(users_, origin));
        arrows.push_back({from, use.box, arrow_text({use.port, is_view ? " (view)" : ""}, use.tensor, with_name)});
    }

    /// A result gets a box if it is in memory, or if nothing reads it.
    void add_result(Use const& use, Expansion const& expansion) {
        if (!is_real(use.tensor) && read_.has(use.tensor)) return;
        size_t const to = add_tensor(OUTPUT, use.tensor, boxes[use.box].cluster, expansion);
        arrows.push_back({use.box, to, arrow_text({use.port}, use.tensor, false)});
    }

    TensorIndex users_;  // The tensors that the graph had before it was expanded.
    Dims operations_;    // The box of each.
    error_t fault_;
    bool expanded_ = false;
    std::vector<Use> reads_, writes_;
    IndexMap sources_;  // The box that each tensor comes from.
    IndexMap read_, unnamed_;
};

}  // namespace cudnn_frontend::detail
