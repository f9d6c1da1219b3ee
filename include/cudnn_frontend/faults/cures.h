// Turns valid nodes into the primitives that cuDNN is given, with every cure that they need.
#pragma once

#include "../kernel/staging.h"
#include "../model/copy.h"
#include "../node/builder.h"
#include "table.h"

namespace cudnn_frontend::detail {

class Treatment {
public:
    /// What is done about a fault that only some engines have. Each form is tried if those before leave no engine.
    enum Form { BARS, COPIES, CUTS, FORMS };

    CUDNN_FRONTEND_OUTLINED Treatment(Expansion& expansion, Form form) : staging_(expansion), form_(form) {}
    CUDNN_FRONTEND_OUTLINED ~Treatment() = default;

    CUDNN_FRONTEND_OUTLINED error_t run(Nodes const& nodes, Nodes& primitives) {
        Expansion& expansion = staging_.expansion;
        // Attention is cured as a whole, since cuDNN matches the pattern of its parts exactly.
        bool attends = false;
        for (auto const& node : copy_of(nodes)) {
            node->limit_shapes(expansion);
            if (std::strncmp(node->operation, "sdpa", 4) == 0) {
                nodes_.push_back(node);
                attends = true;
            } else {
                expansion.flatten({node}, nodes_);
            }
        }
        CHECK_CUDNN_FRONTEND_ERROR(check_faults(nodes_, expansion.settings, &expansion));
        CHECK_CUDNN_FRONTEND_ERROR(cure_tensors());
        for (size_t i = 0; attends && i < nodes_.size(); ++i) {
            nodes_[i]->cure(staging_);
            if (staging_.error.is_bad()) return nodes_[i]->blame(staging_.error);
        }
        if (attends) CHECK_CUDNN_FRONTEND_ERROR(cure_tensors());
        for (Fault const* row : bars.rows) expansion.note(*row);
        expansion.once = expansion.before.size();
        expansion.flatten(nodes_, primitives);
        return {};
    }

    Bars bars;
    bool helps[FORMS] = {};  ///< Whether that form would lift one of the bars.

private:
    /// One cure may lead to another, so it goes on until nothing changes.
    CUDNN_FRONTEND_OUTLINED error_t cure_tensors() {
        for (int round = 0; round < 8; ++round) {
            Sites sites;
            sites.add(nodes_, &staging_.expansion);
            Survey survey(sites.all, staging_.expansion.settings);
            bars = {};
            stand_ins_.clear();
            positions_.clear();
            changed_ = false;
            // Indices go first, in a round of their own, since the copies of ragged tensors read them.
            for (bool const indices : {true, false}) {
                follows_product_ = false;
                for (Site const& site : sites.all) {
                    survey.visit(site);
                    examine(survey, indices);
                    if (staging_.error.is_bad()) return site.node->blame(staging_.error);
                }
                if (changed_) break;
            }
            for (Site const& site : sites.all) {
                if (positions_.has(site.tensor)) *site.place = stand_ins_[positions_.find(site.tensor)];
            }
            for (auto const& rewrite : rewrites_) replace(rewrite.first, rewrite.second);
            rewrites_.clear();
            if (!changed_) return {};
        }
        return fail(error_code_t::GRAPH_NOT_SUPPORTED,
                    {"two uses of one tensor need different layouts (", staging_.expansion.cured, ")"});
    }

    CUDNN_FRONTEND_COLD void examine(Survey const& survey, bool indices) {
        Site const& site = *survey.site;
        follows_product_ = follows_product_ || site.tensor == survey.product;
        if (!indices && form_ == COPIES && !site.is_stored) straighten(survey);
        if (positions_.has(site.tensor)) return;
        for (Fault const& row : tensor_faults()) {
            bool const of_indices = row.cure == Cure::COPY_OFFSETS || is_index_type(survey.t->type);
            if (of_indices != indices || row.cure <= Cure::SPLIT || !survey.shows(row)) continue;
            if (row.cure == Cure::ALIGN && (survey.t->by_value || staging_.expansion.require_words(site.tensor)))
                continue;
            Form const form = row.scope == Survey::EVERY ? form_
                              : row.cure == Cure::COPY   ? COPIES
                              : row.cure == Cure::BAR    ? FORMS
                                                         : CUTS;
            if (form == form_ && apply(survey, row)) {
                changed_ = true;
                return;
            }
            bars.add(survey, row);
            if (form < FORMS) helps[form] = true;
        }
    }

    /// False if the cure would change nothing.
    CUDNN_FRONTEND_COLD bool apply(Survey const& survey, Fault const& row) {
        Site const& site = *survey.site;
        TensorData const& t = *survey.t;
        Expansion& expansion = staging_.expansion;
        if (row.cure == Cure::CUT_TANH) return cut_tanh(survey, row);
        Dims dims = survey.wanted_dims.empty() ? t.dim : survey.wanted_dims;
        Dims const strides = survey.wanted_strides.empty() ? survey.natural(dims) : survey.wanted_strides;
        if (row.cure == Cure::COPY && dims == t.dim && strides == t.stride && survey.wanted_type == t.type &&
            site.alignment >= 16)
            return false;
        staging_.begin(row);
        if (row.cure == Cure::NO_REDUCTION) {
            bool const is_absolute = survey.is(" AMAX ") || survey.is(" NORM");
            Nodes parts;
            Builder(parts, *site.node)
                .apply(is_absolute ? PointwiseMode_t::ABS : PointwiseMode_t::IDENTITY, survey.port("X"), {},
                       site.tensor);
            rewrites_.emplace_back(site.node, parts[0]);
        } else if (row.cure == Cure::CUT_QUOTIENT) {
            expansion.after.push_back(errands::quotient(site.tensor, survey.port("IN_0"), survey.port("IN_1")));
            rewrites_.emplace_back(site.node, nullptr);
        } else if (row.cure == Cure::BROADCAST) {
            for (size_t i = 0; i < dims.size(); ++i) dims[i] = t.stride[i] == 0 ? 1 : dims[i];
            Dims kept = survey.by_columns() && survey.is(" matmul ") ? column_major(dims) : survey.natural(dims);
            for (size_t i = 0; i < dims.size(); ++i) kept[i] = dims[i] > 1 ? t.stride[i] : kept[i];
            staging_.fix(expansion.origin(site.tensor));
            *site.place = expansion.alias(site.tensor, dims, kept);
        } else if (row.cure == Cure::RESTRIDE) {
            staging_.fix(expansion.origin(site.tensor));
            stand_in(site.tensor, expansion.alias(site.tensor, dims, strides));
        } else if (row.cure == Cure::COPY_OFFSETS) {
            Dims const& count = data(t.ragged_offset).dim;
            Tensor const view = expansion.redescribe(site.tensor, t.dim, t.stride);
            view->set_ragged_offset(
                staging_.dense(t.ragged_offset, false, count, row_major(count), survey.wanted_type));
            stand_in(site.tensor, view);
        } else if (t.ragged_offset) {
            bool const of_keys = listed(site.port, "K V dK dV");
            Tensor const lengths = survey.port(of_keys ? "SEQ_LEN_KV" : "SEQ_LEN_Q");
            Staging::Counts const counts{lengths ? lengths : survey.port(of_keys ? "CU_SEQ_LEN_KV" : "CU_SEQ_LEN_Q"),
                                         !lengths};
            stand_in(site.tensor, staging_.rows(site.tensor, !site.is_input, dims, counts, dims[0] * dims[2]));
        } else if (dims != t.dim) {
            *site.place = staging_.dense(site.tensor, false, dims, strides, survey.wanted_type);
        } else {
            bool const written = expansion.is_written(site.tensor);
            stand_in(site.tensor, staging_.dense(site.tensor, written, dims, strides, survey.wanted_type));
        }
        return true;
    }

    /// cuDNN writes what the tanh reads, and our kernel takes it from there. Only the last operation can be cut off.
    CUDNN_FRONTEND_COLD bool cut_tanh(Survey const& survey, Fault const& row) {
        Tensor const &y = survey.site->tensor, x = survey.port("IN_0");
        if (survey.site->node != nodes_.back().get() || is_real(x) || !is_real(y) || data(x).dim != data(y).dim ||
            !errands::type_code(data(y).type, true))
            return false;
        staging_.begin(row);
        Dims const& dims = data(y).dim;
        Tensor const sum = staging_.scratch(y, dims, packed_like(dims, data(y).stride), data(y).type);
        staging_.expansion.note_written(sum);
        staging_.expansion.after.push_back(errands::convert(y, sum, errands::TANH));
        stand_in(x, sum);
        rewrites_.emplace_back(survey.site->node, nullptr);
        return true;
    }

    /// A virtual result has the strides of its operands, which cuDNN may refuse once those are copied. What goes into
    /// a matmul keeps them, since they choose its kernel.
    CUDNN_FRONTEND_COLD void straighten(Survey const& survey) {
        TensorData const& t = *survey.t;
        if (!survey.generic || survey.input || (survey.products && !follows_product_) ||
            t.stride == survey.natural(t.dim))
            return;
        Tensor const straight = make_tensor(*survey.site->tensor);
        straight->set_stride(survey.natural(t.dim));
        stand_in(survey.site->tensor, straight);
        changed_ = true;
    }

    void stand_in(Tensor const& old, Tensor const& fresh) {
        if (staging_.expansion.is_written(old)) staging_.expansion.note_written(fresh);
        positions_.set(old, stand_ins_.size());
        stand_ins_.push_back(fresh);
    }

    /// A null node takes the old one out.
    CUDNN_FRONTEND_COLD void replace(Node const* old, NodePtr const& fresh) {
        for (size_t i = 0; i < nodes_.size(); ++i) {
            if (nodes_[i].get() != old) continue;
            if (!fresh) return void(nodes_.erase(nodes_.begin() + static_cast<int64_t>(i)));
            nodes_[i] = fresh;
            for (auto const& use : uses_of(*fresh)) {
                if (positions_.has(*use.tensor)) *use.tensor = stand_ins_[positions_.find(*use.tensor)];
            }
        }
    }

    Staging staging_;
    Form form_;
    Nodes nodes_;
    // What one round changes.
    Tensors stand_ins_;
    IndexMap positions_;
    std::vector<std::pair<Node const*, NodePtr>> rewrites_;
    bool changed_ = false, follows_product_ = false;
};

}  // namespace cudnn_frontend::detail
