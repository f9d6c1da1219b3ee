// The migration of a blob of version 1, which holds one plan and no steps.
#pragma once

#include "../faults/saved_graph.h"
#include "../kernel/staging.h"
#include "../run/layout.h"

namespace cudnn_frontend::detail {

/// It adds the steps that prepare the workspace, and those that cure padded attention. The plan is fixed, so a stand-in
/// has the very dims and strides of its tensor.
class Version1 {
public:
    CUDNN_FRONTEND_COLD Version1(Layout& layout, Settings const& settings)
        : layout_(layout), expansion_(settings, {}), staging_(expansion_) {
        expansion_.scratch_bytes = layout.scratch_bytes;
    }

    /// `zeroed` has pairs of an offset and a size. `constants` belong at the end of the library's workspace. The
    /// kernels that cuDNN wrote for SM80 have none of attention's faults.
    CUDNN_FRONTEND_COLD error_t migrate(Dims const& zeroed, std::string const& constants, SavedGraph const& graph,
                                        bool is_sm80_kernel) {
        for (size_t i = 0; i < zeroed.size(); i += 2) {
            Tensor const range = make_tensor();
            range->set_dim({zeroed[i + 1]}).set_stride({1}).set_data_type(DataType_t::UINT8);
            expansion_.place(range, {nullptr, zeroed[i], nullptr, nullptr});
            expansion_.before.push_back(errands::fill(range, 0));
        }
        expansion_.scratch_bytes -= static_cast<int64_t>(constants.size());
        staging_.constant(make_tensor(), constants);
        if (graph.is_attention() && !is_sm80_kernel) CHECK_CUDNN_FRONTEND_ERROR(cure_attention(graph));

        layout_.steps.clear();
        for (auto const& errand : expansion_.before) layout_.steps.push_back(layout_.step_of(errand, expansion_));
        layout_.steps.emplace_back();
        for (auto const& errand : expansion_.after) layout_.steps.push_back(layout_.step_of(errand, expansion_));
        layout_.scratch_bytes = expansion_.scratch_bytes;
        layout_.limits.fixed = expansion_.limits.fixed;
        layout_.cured = expansion_.cured;
        return {};
    }

private:
    CUDNN_FRONTEND_COLD error_t cure_attention(SavedGraph const& graph) {
        Tensors of_queries, of_keys;  // The latter are transposed.
        Tensor v, table;
        for (Value const& op : graph.operations()) {
            bool const unified = SavedGraph::is(op, "SDPA_FWD");
            if (unified || graph.at(op, "nOverride")) {
                queries_ = bound(graph.at(op, unified ? "seqLenQ" : "mOverride"));
                keys_ = bound(graph.at(op, unified ? "seqLenKV" : "nOverride"));
                of_queries.push_back(graph.at(op, unified ? "Q" : "matA"));
                of_keys.push_back(graph.at(op, "matB"));
            }
            if (unified || graph.at(op, "kOverride")) v = graph.at(op, unified ? "V" : "matB");
            if (unified) table = graph.at(op, "pageTableV");
        }
        for (Value const& op : graph.operations()) {
            if (v && graph.at(op, "container") && graph.at(op, "Y") == v)
                v = graph.at(op, "container"), table = graph.at(op, "pageTable");
        }
        if (!queries_ || !keys_ || !v || !of_queries[0] || data(of_queries[0]).rank() != 4) return {};
        f_.sm = expansion_.settings.sm();
        f_.version = static_cast<int64_t>(versions().running);
        f_.waived = expansion_.settings.waived.c_str();
        f_.backward = of_queries.size() > 1;
        f_.fp8 = is_8_bit_float(data(of_queries[0]).type);
        f_.sq = data(of_queries[0]).dim[2];
        f_.padding = true;
        f_.v_page = table ? data(v).dim[2] : 0;
        f_.dense_v = !table && !is_ragged(v);
        f_.ragged_q = is_ragged(of_queries[0]);
        f_.dense_input = !f_.ragged_q || f_.dense_v;

        if (due(Cure::FILL_EMPTY)) fill_empty();
        if (due(Cure::HIDE_PADDING)) {
            if (!f_.backward) hide_padding(v, keys_, false);
            for (size_t i = 0; f_.backward && i < of_queries.size(); ++i)
                hide_padding(of_queries[i], queries_, false), hide_padding(of_keys[i], keys_, true);
        }
        if (due(Cure::COPY_LAST_PAGES)) copy_pages(v, table);
        if (due(Cure::UNPACK_QUERIES)) staging_.admit(of_queries[0], false, false);
        if (due(Cure::ONE_KEY) &&
            staging_.admit(keys_, false,
                           data(keys_).type == DataType_t::INT32 && data(queries_).type == DataType_t::INT32)) {
            Tensor const queries = stand_in(queries_), keys = stand_in(keys_);
            expansion_.before.push_back(errands::one_key(queries, keys, {queries_}, {keys_}, queries_));
        }
        CUDNN_FRONTEND_REQUIRE(staging_.error.is_good(), UNSUPPORTED_GRAPH_FORMAT, "in the saved plan, ",
                               staging_.error.err_msg,
                               ". Build the graph again, which cures it, or waive that cure before loading");
        return {};
    }

    CUDNN_FRONTEND_COLD bool due(Cure cure) {
        bool found = false;
        for (Fault const& row : attention_rules()) {
            if (row.cure == cure && f_.shows(row)) staging_.begin(row), found = true;
        }
        return found;
    }

    Slot* slot_of(Tensor const& tensor) const {
        auto const found = std::find(layout_.uids.begin(), layout_.uids.end(), data(tensor).uid);
        return found == layout_.uids.end() ? nullptr
                                           : &layout_.slots[static_cast<size_t>(found - layout_.uids.begin())];
    }

    /// A tensor of the plan, placed in the argument that it shows. Null if it shows none.
    CUDNN_FRONTEND_COLD Tensor bound(Tensor const& tensor) {
        Slot const* slot = tensor ? slot_of(tensor) : nullptr;
        if (!slot || !slot->is_argument() || data(tensor).rank() != 4) return nullptr;
        Tensor const& argument = layout_.arguments[static_cast<size_t>(slot->argument)].built;
        expansion_.place(tensor, {argument, slot->value, nullptr, nullptr});
        data(tensor).ragged_offset = data(argument).ragged_offset;
        return tensor;
    }

    /// Has the plan read room in the workspace in place of a tensor that is bound.
    CUDNN_FRONTEND_COLD Tensor stand_in(Tensor const& tensor, int64_t elements = -1) {
        TensorData const& t = data(tensor);
        staging_.fix(expansion_.origin(tensor));
        Tensor made = staging_.scratch(make_tensor(), t.dim, t.stride, t.type, elements);
        *slot_of(tensor) = layout_.slot_of(made, expansion_);
        return made;
    }

    CUDNN_FRONTEND_COLD void hide_padding(Tensor const& tensor, Tensor const& lengths, bool transposed) {
        if (!bound(tensor) || is_ragged(tensor)) return;
        if (transposed) tensor->set_dim(swap_last_two(data(tensor).dim)).set_stride(swap_last_two(data(tensor).stride));
        expansion_.before.push_back(errands::rows(stand_in(tensor), tensor, {lengths}, Staging::LARGEST_TILE));
    }

    /// The plan knows the container's size, so the copies of all pages must fit into that.
    CUDNN_FRONTEND_COLD void copy_pages(Tensor const& container, Tensor const& table) {
        if (!bound(container) || !bound(table)) return;
        Dims used = data(container).dim;
        used[0] = data(table).dim[0] * data(table).dim[2];
        if (!staging_.admit(table, false,
                            used[0] <= data(container).dim[0] && !is_ragged(table) && data(table).stride[2] == 1))
            return;
        Tensor const pool = stand_in(container, span(used, data(container).stride));
        expansion_.before.push_back(errands::pages(stand_in(table), table, {keys_}, container, pool, nullptr));
    }

    /// The outputs are listed in the order of their ports: O and the statistics, or dQ, dK and dV.
    CUDNN_FRONTEND_COLD void fill_empty() {
        for (size_t i = f_.backward; i < layout_.written.size() && i < 3; ++i) {
            int64_t const position = layout_.find(layout_.written[i]);
            if (position < 0) continue;
            Tensor const& to = layout_.arguments[static_cast<size_t>(position)].built;
            bool const is_statistic = data(to).type == DataType_t::FLOAT;
            if (data(to).rank() != 4 ||
                (is_statistic && (data(to).dim[3] != 1 || data(to).dim[2] != f_.sq || to->get_volume() == 1)))
                continue;
            expansion_.after.push_back(errands::rows(to, nullptr, {f_.backward ? keys_ : queries_}, 1,
                                                     {f_.backward ? queries_ : keys_},
                                                     is_statistic ? errands::MINUS_INFINITY : 0));
        }
    }

    Layout& layout_;
    Expansion expansion_;
    Staging staging_;
    AttentionFacts f_;
    Tensor queries_, keys_;  // The lengths.
};

}  // namespace cudnn_frontend::detail
