// A private copy of a graph, which can be changed and made into nodes again.
#pragma once

#include "../model/reader.h"
#include "../node/registry.h"
#include "../plan/plans.h"

namespace cudnn_frontend::detail {

/// A template, like all of `explain`, so that only its users compile it. `Record` is Value.
template <class Record>
struct Draft {
    Record nodes{Record::LIST};  ///< As in the JSON, but a callback that has not run is its position in `callbacks`.
    std::vector<std::conditional_t<true, ScoreMod, Record>> callbacks;
    Tensors tensors;  ///< Two positions may hold one tensor.
    Settings settings;
    Filters filters;
    Dims modes;
    size_t cut = 0;  ///< If not 0: the nodes from this one on are a second graph.

    Draft(Structure const& structure, Settings const& graph_settings, Plans const& plans)
        : settings(graph_settings), filters(plans.filters), modes(plans.modes()) {
        TensorIndex const index(structure.nodes);
        tensors = index.all();
        for (auto const& node : structure.nodes) {
            nodes.push(RecordWriter::of(*node, {index, settings.types}));
            keep_callbacks(*node, nodes.items.back());
        }
        if (modes.empty()) modes = {static_cast<int64_t>(HeurMode_t::A), static_cast<int64_t>(HeurMode_t::FALLBACK)};
        own_tensors();
    }

    Draft copy() const {
        Draft other = *this;
        other.own_tensors();
        return other;
    }

    error_t make_nodes(Nodes& out) const {
        RecordReader::Source const source{tensors, settings.types, make_node<Record>};
        for (Record const& record : nodes.items) {
            out.push_back(make_node<Record>(record.find("tag")->text));
            Reader reader(record, source, *this);
            reader.ignore("tag");
            CHECK_CUDNN_FRONTEND_ERROR(reader.read(*out.back()));
        }
        return {};
    }

    /// The named member of a record, or null.
    static Record* member(Record& record, std::string const& key) {
        for (Record& item : record.items) {
            if (item.key == key) return &item;
        }
        return nullptr;
    }

private:
    class Reader final : public RecordReader {
    public:
        Reader(Record const& record, Source const& source, Draft const& draft)
            : RecordReader(record, source), node_(record), draft_(draft) {}

        void subgraph(char const* name, Subgraph& body) override {
            Record const* found = node_.find(name);
            if (!found || found->kind != Record::INTEGER) return RecordReader::subgraph(name, body);
            ignore(name);
            body.callback = draft_.callbacks[static_cast<size_t>(found->integer)];
        }

    private:
        Record const& node_;
        Draft const& draft_;
    };

    void keep_callbacks(Node& node, Record& record) {
        PortList const ports(node);
        auto body = ports.subgraphs.begin();
        for (Record& item : record.items) {
            if (item.kind != Record::RECORD || !item.find("nodes")) continue;
            if (!(*body)->output) {
                item.kind = Record::INTEGER;
                item.integer = static_cast<int64_t>(callbacks.size());
                item.items.clear();
                callbacks.push_back((*body)->callback);
            }
            ++body;
        }
    }

    void own_tensors() {
        TensorIndex index;
        index.add(tensors);
        Tensors copies;
        for (auto const& tensor : index.all()) copies.push_back(make_tensor(*tensor));
        for (auto const& tensor : copies) {
            Tensor& offset = data(tensor).ragged_offset;
            if (offset) offset = copies[index.position(offset)];
            if (data(tensor).uid_assigned) tensor->clear_uid();
        }
        for (auto& tensor : tensors) tensor = copies[index.position(tensor)];
    }
};

}  // namespace cudnn_frontend::detail
