// The forward pass as the pattern of small operations that cuDNN's engines match.
#pragma once

#include "paged_cache_load.h"
#include "steps.h"

namespace cudnn_frontend::detail {

class CompositeForward : AttentionSteps {
public:
    CompositeForward(AttentionProblem const& problem, Expansion& pass, Nodes& parts)
        : AttentionSteps(problem, pass, parts) {}

    void run() {
        Tensor const q = plain(In::Q, In::Descale_Q);
        // On an H200, raising costs 10% less behind a causal mask at head dim 128, and more there at 64 and 256.
        // Older releases hide scores with a finite number, which must not be raised.
        bool const is_late = known.is_tried() && known.dims(128, 128);
        Tensor x = raise_lowest(add_biases(raw_scores(q, keys())), !is_late);
        if (options.padding) x = mask_padding(make, x, lengths);
        SoftmaxNode* softmax = make_softmax(raise_lowest(mask_bounds(x), is_late));
        make.add(softmax);

        Tensor p = drop(softmax->y);
        if (fp8 && !mx) {
            make.reduce(ReductionMode_t::AMAX, p, out(Out::Amax_S));
            p = make.apply(Mode::MUL, p, operand(In::Scale_S));
        }
        // There is no conversion step: the probabilities are simply declared in the type of the operands.
        p->set_data_type(io());

        Tensor const v = values();
        if (fp8) {
            fp8_product(p, v, lengths.q, lengths.kv, Out::O, {In::Descale_S, In::Descale_V, In::Scale_O, Out::Amax_O});
        } else {
            make.matmul(p, v, lengths.q, nullptr, lengths.kv, out(Out::O));
        }
    }

private:
    Tensor keys() {
        if (!in(In::Page_table_K)) return transposed(In::K, In::Descale_K);
        Tensor kt = gather(In::K, In::Page_table_K);
        kt->set_dim(swap_last_two(data(kt).dim)).set_stride(swap_last_two(data(kt).stride));
        return kt;
    }

    Tensor values() { return in(In::Page_table_V) ? gather(In::V, In::Page_table_V) : plain(In::V, In::Descale_V); }

    Tensor gather(In key, In table) {
        auto* load = new PagedCacheLoadNode;
        make.add(load);
        load->container = operand(key);
        load->table = operand(table);
        load->lengths = lengths.kv;
        // cuDNN wants exactly the pages that the length needs, so a wider table is described without the rest.
        Dims pages = data(load->table).dim;
        pages[2] = divide_up(skv, dim(key, 2));
        if (!is_ragged(load->table) && pages != data(load->table).dim) {
            load->table = expansion.alias(load->table, pages, data(load->table).stride);
        }
        return load->y = make.temporary({b, dim(key, 1), skv, dim(key, 3)}, data(in(key)).type);
    }

    Tensor drop(Tensor const& p) {
        if (in(In::Dropout_mask)) return make.multiply(p, {in(In::Dropout_scale), in(In::Dropout_mask)});
        if (!known.dropout) return p;
        return make.multiply(p, {philox_mask(), make.f32(1 / (1 - *options.dropout))});
    }
};

}  // namespace cudnn_frontend::detail
