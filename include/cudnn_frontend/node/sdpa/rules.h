// Attention's support rules, and cuDNN's known faults in it. Validation, the choice of implementation, the cures, the
// support query and docs/attention-support.md all read this table.
#pragma once

#include "facts.h"

namespace cudnn_frontend::detail {

// clang-format off
CUDNN_FRONTEND_OUTLINED inline Faults attention_rules() {
    using Known = AttentionFacts;
    static constexpr Fault rows[] = {
#include "rules_forms.inc"
#include "rules_support.inc"
#include "rules_determinism.inc"
#include "rules_errata.inc"
    };
    return {rows, rows + sizeof rows / sizeof rows[0]};
}
// clang-format on

}  // namespace cudnn_frontend::detail
