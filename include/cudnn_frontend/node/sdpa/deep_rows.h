// Writes the kernels that cure rows whose scores are all huge, as under a mask of -1e9 on all of their keys.
//
// Each is a body over kernel/glue.inc. It starts with the type T, the head dims D and DV, IS_PLAIN, a sequence's
// `queries` and `keys`, and `score`, which is what the softmax gets for a product of Q and K. p[0] to p[3] are four
// matrices, and p[4] to p[7] their ragged offsets. The words are the batch, the heads, those of a group, the queries
// and the threads; and then for each matrix, three strides and whether its offsets are INT64.
#pragma once

#include "steps.h"

namespace cudnn_frontend::detail {

class DeepRows : AttentionSteps {
public:
    CUDNN_FRONTEND_COLD DeepRows(AttentionProblem const& problem, Staging& staging, Nodes& parts)
        : AttentionSteps(problem, staging.expansion, parts), staging_(staging) {}

    /// In a backward pass, the node's Stats and dO must be copies, since the kernel changes them.
    CUDNN_FRONTEND_COLD void run() {
#define CUDNN_FRONTEND_DEVICE_CODE(...) #__VA_ARGS__
        static constexpr char const* ROWS = R"(
auto visit = [&](i64 i) { return q = i % w[3], h = i / w[3] % w[1], b = i / w[3] / w[1], b < w[0] && q < queries(); };
auto row = [&](int m, i64 head, i64 token) {
    const i64* s = w + 5 + 4 * m;
    char* starts = p[4 + m];
    i64 start = !starts ? b : s[3] ? ((i64*)starts)[b] : ((int*)starts)[b];
    return p[m] + (m ? 2 : 4) * (s[0] * start + s[1] * head + s[2] * token);
};
)";
        char const* const loop = backward ?
#include "deep_rows.inc"
                                          :
#include "lowest_rows.inc"
            ;
#undef CUDNN_FRONTEND_DEVICE_CODE
        e_.blocks = divide_up(b * hq * sq, int64_t{Module::THREADS});
        e_.words = {b, hq, hq / (backward ? hk : hv), sq, e_.blocks * Module::THREADS};
        e_.operands = {stats(), backward ? in(In::dO) : out(Out::O), in(backward ? In::Q : In::V),
                       in(backward ? In::K : In::V)};
        for (size_t i = 0; i < 4; ++i) {
            Tensor const x = e_.operands[i];
            Dims const& s = data(x).stride;
            int64_t const code = errands::offsets_code(x);
            staging_.admit(x, !backward && i < 2, true);
            staging_.fix(expansion.origin(x));
            e_.words.insert(e_.words.end(), {code ? code >> 5 : s[0], s[1], s[2], code & 8});
            e_.operands.push_back(errands::offsets_of(x));
        }
        append(e_.kernel, {"{\ntypedef ", io(), " T;\nconstexpr int D = ", d, ", DV = ", dv,
                           ", IS_PLAIN = ", options.score_mod ? 0 : 1, ";\ni64 b, h, q, k = 0;\n"});
        write_length("queries", lengths.q, 2);
        write_length("keys", lengths.kv, 3);
        write_score();
        append(e_.kernel, {ROWS, loop, "}"});
        if (!can_ || e_.operands.size() + std::max(e_.words.size(), Parameters::WORDS) > Parameters::MOST)
            staging_.error =
                fail(error_code_t::GRAPH_NOT_SUPPORTED,
                     {"its score_mod is not elementwise or has too many operands for the cure [deep-rows]"});
        (backward ? expansion.before : expansion.after).push_back(e_);
    }

private:
    /// The value of a term that is not computed, at the kernel's b, h, q and k.
    CUDNN_FRONTEND_COLD std::string read(Recipe::Id id) {
        Term const& x = r_[id];
        Tensor const& owner = r_[x.root].tensor;
        size_t const pointer = e_.operands.size(), word = e_.words.size();
        if (owner) e_.operands.push_back(owner);
        if (r_.is_scalar(id)) return concat({x.type, "::get((u64)p[", pointer, "])"});
        e_.words.push_back(x.offset);
        for (int64_t stride : strides_in(x, 4)) e_.words.push_back(stride);
        std::string place = concat({"place(w + ", word, ", b, h, q, k)"});
        if (x.kind == Term::INDEX) return place;
        can_ = can_ && owner;
        if (owner) staging_.admit(owner, false, x.bits() >= 8);
        return concat({"element<", x.type, ">(p[", pointer, "], ", place, ")"});
    }

    CUDNN_FRONTEND_COLD void write_length(char const* name, Tensor const& given, size_t axis) {
        std::string const most = concat({"w[", e_.words.size(), "]"});
        e_.words.push_back(scores()[axis]);
        append(e_.kernel,
               {"auto ", name, " = [&] { return MIN<i64>(", most, ", ", given ? read(r_.of(given)) : most, "); };\n"});
    }

    /// From the very nodes that cuDNN is given, of which the first is the product of Q and K.
    CUDNN_FRONTEND_COLD void write_score() {
        Tensor const result = mask_bounds(add_biases(raw_scores(in(In::Q), in(In::K))));
        Recipe::Id const product = r_.of(results_of(*nodes[0])[0]);
        for (size_t i = 1; can_ && i < nodes.size(); ++i) {
            r_.work_in(nodes[i]->compute());
            can_ = nodes[i]->compose(r_) && r_.error.is_good();
        }
        Dims terms{r_.of(result)};
        for (size_t i = 0; i < terms.size(); ++i) {
            for (Recipe::Id operand : r_[terms[i]].operands) {
                if (!contains(terms, operand)) terms.push_back(operand);
            }
        }
        e_.kernel += "auto score = [&](float dot) -> float {\n";
        for (Recipe::Id id = 0; id <= terms[0]; ++id) {
            Term const& x = r_[id];
            if (!contains(terms, id)) continue;
            append(e_.kernel, {"auto x", position_in(terms, id), " = ",
                               id == product         ? "dot"
                               : x.kind == Term::MAP ? concat({"cast<", x.type, ">(", r_.call(id, terms), ")"})
                                                     : read(id),
                               ";\n"});
        }
        e_.kernel += "return x0;\n};\n";
    }

    Staging& staging_;
    Recipe r_;
    Errand e_{};
    bool can_ = true;
};

}  // namespace cudnn_frontend::detail
