// The one table of attention's support rules and of cuDNN's known faults. Validation, the choice of implementation,
// the workarounds, the support query and docs/attention-support.md all read it.
//
// Sources: "measured" was seen with the real cuDNN by this project's tests. FE is the behaviour of NVIDIA's frontend,
// TE is TransformerEngine's and PT is PyTorch's; a number is an issue in that project.
#pragma once

#include "facts.h"

namespace cudnn_frontend::detail {

struct AttentionRules {
    AttentionRule const* first;
    AttentionRule const* last;
    AttentionRule const* begin() const { return first; }
    AttentionRule const* end() const { return last; }
};

// clang-format off
#define CUDNN_FRONTEND_RULE(id, effect, scope, condition, reason, source) \
    {id, Effect::effect, AttentionRule::scope, []([[maybe_unused]] AttentionFacts const& f) -> bool { return condition; }, \
     #condition, reason, source},

CUDNN_FRONTEND_OUTLINED inline AttentionRules attention_rules() {
    static constexpr AttentionRule rules[] = {
#include "rules_forms.inc"
#include "rules_support.inc"
#include "rules_determinism.inc"
#include "rules_errata.inc"
    };
    return {rules, rules + sizeof rules / sizeof rules[0]};
}
#undef CUDNN_FRONTEND_RULE
// clang-format on

}  // namespace cudnn_frontend::detail
