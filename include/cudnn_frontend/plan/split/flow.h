// Who writes and who reads each tensor, and from that, what could be fused with a matmul or a convolution.
#pragma once

#include "../../node/transpose.h"
#include "widening.h"

namespace cudnn_frontend::detail {

/// The tensors that the nodes write, in their callbacks too.
CUDNN_FRONTEND_COLD inline void note_results(Nodes const& nodes, IndexMap& results, size_t mark) {
    for (auto const& node : nodes) {
        PortList const ports(*node);
        for (auto const& use : ports.uses) {
            if (*use.tensor && !use.port.is_input()) results.set(*use.tensor, mark);
        }
        for (Subgraph const* body : ports.subgraphs)
            results.set(body->input, mark), note_results(body->nodes, results, mark);
    }
}

class Flow {
public:
    Nodes nodes;   ///< Those that an output depends on, with matmul_fp8 written out.
    Dims origins;  ///< The position of each among the user's.

    CUDNN_FRONTEND_COLD Flow(Nodes const& graph, Settings const& settings, bool widens) {
        Nodes all;
        Dims from;
        Expansion expansion(settings, {});
        for (size_t i = 0; i < graph.size(); ++i) {
            if (widens && can_widen(*graph[i])) {
                widen(*graph[i], all);
            } else if (graph[i]->is("matmul_fp8")) {
                expansion.flatten({graph[i]}, all);
            } else {
                all.push_back(graph[i]);
            }
            from.resize(all.size(), static_cast<int64_t>(i));
        }
        for (size_t i = 0; i < all.size(); ++i) note_results({all[i]}, writers_, i);
        // Positions count from the end until the number of live nodes is known.
        for (size_t i = all.size(); i-- > 0;) {
            TensorIndex const used(Nodes(1, all[i]));
            bool is_live = false;
            for (auto const& t : used.all())
                is_live = is_live || (writers_.find(t) == i && t->get_volume() > 0 && (is_real(t) || lists_.has(t)));
            if (!is_live) continue;
            for (auto const& tensor : used.all()) {
                if (writers_.find(tensor) == i) continue;
                if (!lists_.has(tensor)) lists_.set(tensor, readers_.size()), readers_.emplace_back();
                readers_[lists_.find(tensor)].push_back(static_cast<int64_t>(nodes.size()));
            }
            nodes.push_back(all[i]);
            origins.push_back(from[i]);
        }
        std::reverse(nodes.begin(), nodes.end());
        std::reverse(origins.begin(), origins.end());
        for (Dims& list : readers_) {
            for (int64_t& reader : list) reader = static_cast<int64_t>(nodes.size()) - 1 - reader;
        }
        for (size_t i = 0; i < nodes.size(); ++i) note_results({nodes[i]}, writers_, i);
        claimed_.resize(nodes.size());
    }

    Node& at(int64_t position) const { return *nodes[static_cast<size_t>(position)]; }
    int64_t writer(Tensor const& tensor) const { return static_cast<int64_t>(writers_.find(tensor)); }
    Dims readers(Tensor const& tensor) const { return lists_.has(tensor) ? readers_[lists_.find(tensor)] : Dims(); }
    bool is_claimed(int64_t position) const { return claimed_[static_cast<size_t>(position)]; }
    static Tensor result(Node& node) { return *PortList(node).uses.back().tensor; }

    /// Whether the tensor is needed outside these nodes.
    CUDNN_FRONTEND_COLD bool leaves(Tensor const& tensor, Dims const& group) const {
        bool found = is_real(tensor);
        for (int64_t reader : readers(tensor)) found = found || !contains(group, reader);
        return found;
    }

    /// The type in which a result is kept: its own, unless it is a virtual FLOAT that all its readers would narrow.
    CUDNN_FRONTEND_COLD DataType_t kept_type(Tensor const& tensor, Dims const& group) const {
        DataType_t type = data(tensor).type;
        if (is_real(tensor) || type != DataType_t::FLOAT) return type;
        for (int64_t reader : readers(tensor)) {
            if (contains(group, reader) || !at(reader).is_contraction()) return DataType_t::FLOAT;
            PortList const ports(at(reader));
            DataType_t const wanted =
                Fitting{0, {}}.common_type(*ports.uses[0].tensor, *ports.uses[1].tensor, at(reader).types.io);
            if (!is_16_bit_float(wanted) || (type != DataType_t::FLOAT && type != wanted)) return DataType_t::FLOAT;
            type = wanted;
        }
        return type;
    }

    /// Packed strides for a virtual result. One that is only transposed is laid out so that the transpose is row-major,
    /// as the heads of attention are before they are merged.
    CUDNN_FRONTEND_COLD Dims kept_strides(Tensor const& tensor) const {
        Dims const all = readers(tensor);
        Dims strides = packed_like(data(tensor).dim, data(tensor).stride);
        if (all.size() != 1 || !at(all[0]).is("transpose")) return strides;
        Dims const order = static_cast<TransposeNode&>(at(all[0])).a.get_permutation(),
                   turned = row_major(data(result(at(all[0]))).dim);
        for (size_t i = 0; i < order.size() && order.back() + 1 == static_cast<int64_t>(order.size()) &&
                           at(writer(tensor)).is_only_cudnns();
             ++i)
            strides[static_cast<size_t>(order[i])] = turned[i];
        return strides;
    }

    /// Claims the operations after a contraction, in order, up to the first reader of theirs that cuDNN cannot fuse.
    CUDNN_FRONTEND_COLD Dims claim_epilogue(int64_t core) {
        Dims const& dims = data(result(at(core))).dim;
        Dims group, waiting = readers(result(at(core))), beyond;
        while (!waiting.empty() && group.size() < LONGEST_CHAIN) {
            auto const first = std::min_element(waiting.begin(), waiting.end());
            int64_t const next = *first;
            waiting.erase(first);
            if (contains(group, next)) continue;
            if (is_claimed(next) || contains(beyond, next) || !is_fusible(at(next), dims)) break;
            group.push_back(next);
            claimed_[static_cast<size_t>(next)] = 1;
            for (int64_t reader : readers(result(at(next)))) {
                waiting.push_back(reader);
                if (at(next).is("reduction")) beyond.push_back(reader);
            }
        }
        return group;
    }

    /// The chain that makes an operand out of tensors in memory, and serves nothing else; or none.
    CUDNN_FRONTEND_COLD Dims prologue(Tensor operand, int64_t core, Recipe& recipe) const {
        Dims const dims = data(operand).dim;
        Dims chain{core};
        while (operand && recipe[recipe.of(operand)].kind != Term::MEMORY) {
            int64_t const position = writer(operand);
            if (chain.size() > LONGEST_CHAIN || leaves(operand, {chain[0]}) || !at(position).is("pointwise") ||
                !is_fusible(at(position), dims))
                return {};
            chain.insert(chain.begin(), position);
            operand = nullptr;
            for (auto const& use : uses_of(at(position))) {
                if (!use.port.is_input() || !*use.tensor || recipe[recipe.of(*use.tensor)].kind == Term::MEMORY)
                    continue;
                if (operand && operand != *use.tensor) return {};
                operand = *use.tensor;
            }
        }
        chain.pop_back();
        return chain;
    }

private:
    static constexpr size_t LONGEST_CHAIN = 12;

    /// Fused sums add in no fixed order, and integers and indices have not been proved by runs.
    CUDNN_FRONTEND_COLD static bool is_fusible(Node& node, Dims const& dims) {
        PortList const ports(node);
        bool fits = node.compute() == DataType_t::FLOAT && (node.is("pointwise") || node.is("reduction"));
        for (auto const& use : ports.uses) {
            DataType_t const type = *use.tensor ? data(*use.tensor).type : DataType_t::FLOAT;
            fits = fits && (type == DataType_t::FLOAT || is_16_bit_float(type) || is_8_bit_float(type));
        }
        if (!fits) return false;
        TensorData const& y = data(*ports.uses.back().tensor);
        if (node.is("pointwise"))
            return y.dim == dims && static_cast<PointwiseNode&>(node).a.get_mode() != PointwiseMode_t::GEN_INDEX;
        return y.type == DataType_t::FLOAT && y.dim != dims && broadcasts_to(y.dim, dims) &&
               listed(concat({*static_cast<ReductionNode&>(node).a.get_mode()}).c_str(), "AMAX MAX MIN");
    }

    IndexMap writers_, lists_;
    std::vector<Dims> readers_;
    Dims claimed_;
};

}  // namespace cudnn_frontend::detail
