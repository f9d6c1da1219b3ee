// The faults that depend on a tensor's type and strides, and what they bar. Attention's own are in node/sdpa/.
#pragma once

#include "../node/sdpa/rules.h"
#include "survey.h"

namespace cudnn_frontend::detail {

// clang-format off
CUDNN_FRONTEND_OUTLINED inline Faults tensor_faults() {
    using Known = Survey;
    static constexpr Fault rows[] = {
#include "arrangements.inc"
#include "tensors.inc"
#include "engines.inc"
    };
    return {rows, rows + sizeof rows / sizeof rows[0]};
}
// clang-format on

/// The engines that would get a graph wrong.
class Bars {
public:
    std::vector<Fault const*> rows;

    /// Only the first reason for each kind of engine is kept.
    CUDNN_FRONTEND_COLD void add(Survey const& survey, Fault const& row) {
        if (std::find(rows.begin(), rows.end(), &row) == rows.end()) rows.push_back(&row);
        if (contains(scopes_, row.scope)) return;
        scopes_.push_back(row.scope);
        reasons_.push_back("would give wrong values for " + survey.describe(row));
    }

    /// For a graph that can take no cure: every row that it shows bars its engines.
    CUDNN_FRONTEND_COLD static Bars of(std::vector<Site> const& sites, Settings const& settings) {
        Bars bars;
        Survey survey(sites, settings);
        for (Site const& site : sites) {
            survey.visit(site);
            for (Fault const& row : tensor_faults()) {
                if (row.cure != Cure::ALIGN && survey.shows(row)) bars.add(survey, row);
            }
        }
        return bars;
    }

    bool empty() const { return scopes_.empty(); }

    /// Why the engine with these behavior notes is barred; empty if it is not.
    CUDNN_FRONTEND_OUTLINED char const* objection(int64_t engine, Dims const& notes) const {
        bool const compiled = contains(notes, static_cast<int64_t>(BehaviorNote_t::RUNTIME_COMPILATION));
        for (size_t i = 0; i < scopes_.size(); ++i) {
            bool barred = scopes_[i] == Survey::EVERY || (scopes_[i] == Survey::ELEMENTWISE && engine == 1);
            barred = barred || scopes_[i] == (compiled ? Survey::COMPILED : Survey::PRECOMPILED);
            barred = barred || scopes_[i] == Survey::ENGINE + engine;
            // Before 9.15 no note marks cuBLASLt's engines, so only kernels that are compiled for the graph are
            // trusted.
            if (scopes_[i] == Survey::CUBLASLT) {
                barred = versions().running < 91500
                             ? !compiled
                             : contains(notes, static_cast<int64_t>(BehaviorNote_t::CUBLASLT_DEPENDENCY));
            }
            if (barred) return reasons_[i].c_str();
        }
        return "";
    }

    /// For the keys of the plan cache.
    CUDNN_FRONTEND_COLD std::string describe() const {
        std::string text = concat({contains(scopes_, Survey::CUBLASLT), contains(scopes_, Survey::COMPILED) ? "c" : "",
                                   contains(scopes_, Survey::PRECOMPILED) ? "p" : "",
                                   contains(scopes_, Survey::ELEMENTWISE) ? "e" : ""});
        for (int64_t scope : scopes_) {
            if (scope >= Survey::ENGINE) append(text, {"-", scope - Survey::ENGINE});
        }
        return text;
    }

private:
    Dims scopes_;
    std::vector<std::string> reasons_;
};

/// Refuses a name that no fault has.
CUDNN_FRONTEND_COLD inline error_t check_waiver(std::string const& id) {
    for (Faults const& table : {attention_rules(), tensor_faults()}) {
        for (Fault const& row : table) {
            if (id == row.id && row.can_be_waived()) return {};
        }
    }
    return fail(error_code_t::INVALID_VALUE,
                {"there is no cure '", id, "' to waive; docs/faults.md and docs/attention-support.md list them"});
}

/// Refuses valid nodes that cuDNN must not get as they are. With the expansion, they are all that it would get, so
/// views and arrangements count too, and the row is noted for the split plan that may follow.
CUDNN_FRONTEND_OUTLINED inline error_t check_faults(Nodes const& nodes, Settings const& settings,
                                                    Expansion* expansion = nullptr) {
    std::istringstream waived(settings.waived);
    for (std::string id; waived >> id;) CHECK_CUDNN_FRONTEND_ERROR(check_waiver(id));
    Sites sites;
    sites.add(nodes, expansion);
    Survey survey(sites.all, settings);
    for (Site const& site : sites.all) {
        survey.visit(site);
        for (Fault const& row : tensor_faults()) {
            if ((row.cure != Cure::REFUSE && (row.cure != Cure::SPLIT || !expansion)) || !survey.shows(row)) continue;
            if (expansion) expansion->note(row);
            return site.node->blame(fail(error_code_t::GRAPH_NOT_SUPPORTED, {survey.describe(row)}));
        }
    }
    return {};
}

}  // namespace cudnn_frontend::detail
