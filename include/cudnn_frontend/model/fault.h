// The one form of a rule: a limit or a fault of cuDNN, with its cure. docs/faults.md and docs/attention-support.md
// are written from these rows.
//
// Sources: "measured" was seen with the real cuDNN by this project's tests. FE is the behaviour of NVIDIA's frontend,
// TE is TransformerEngine's and PT is PyTorch's; a number is an issue in that project.
#pragma once

#include <cstring>

#include "../core/text.h"

namespace cudnn_frontend::detail {

// clang-format off
#define CUDNN_FRONTEND_LIST(X) \
    /* Which form of attention can express a graph. These are no faults, and cannot be waived. */ \
    X(NO_IMPLEMENTATION, -1, 0) X(NOT_UNIFIED, -1, 0) X(NOT_COMPOSITE, -1, 0) \
    X(REFUSE, -1, 0) X(SPLIT, -1, 0) X(ALIGN, -1, 0) \
    X(BAR, -1, 0) X(FIXED_ENGINE, -1, 0) \
    /* Copies. */ \
    X(COPY, -1, 0) X(COPY_OFFSETS, -1, 0) X(COPY_STATS, -1, 0) X(COPY_DO, -1, 0) X(COPY_KEYS, -1, 0) \
    X(COPY_LAST_PAGES, -1, 0) X(UNPACK_QUERIES, -1, 0) X(PAD_HEAD_DIM, -1, 0) X(PAD_QUERIES, -1, 0) \
    X(FULL_COLUMNS, -1, 0) X(FULL_DBIAS, -1, 0) X(FLOAT_MASK, -1, 0) X(SIGN_QUERIES, -1, 0) \
    X(ZERO_SCORES, -1, 0) X(DETOUR, -1, 0) \
    /* Fills. */ \
    X(FILL_EMPTY, -1, 0) X(CLEAR_PADDING, -1, 0) X(ZERO_ACCUMULATOR, -1, 0) X(NATURAL_MAX, -1, 0) \
    /* Arithmetic of our own. */ \
    X(WIDEN, -1, 0) X(OWN_SOFTMAX, -1, 0) X(OWN_SCALE, -1, 0) X(OWN_DSINK, -1, 0) X(GATHER_PAGES, -1, 0) \
    X(UNPACK_ALL, -1, 0) X(REWEIGH_ROWS, -1, 0) \
    /* Cuts. */ \
    X(SPLIT_LAUNCH, -1, 0) X(CUT_TANH, -1, 0) X(CUT_QUOTIENT, -1, 0) \
    /* Rewrites. */ \
    X(HIDE_PADDING, -1, 0) X(ONE_KEY, -1, 0) X(FULL_LENGTHS, -1, 0) X(MASK_TWICE, -1, 0) X(DENSE_WORKSPACE, -1, 0) \
    X(FULL_BIAS, -1, 0) X(SEPARATE_SCALE, -1, 0) X(SHORT_STRIDE, -1, 0) X(BROADCAST, -1, 0) \
    X(RESTRIDE, -1, 0) X(NO_REDUCTION, -1, 0) X(RAISE_LOWEST, -1, 0)
enum class Cure { CUDNN_FRONTEND_LIST(CUDNN_FRONTEND_ENUM_MEMBER) };
#ifdef CUDNN_FRONTEND_DESCRIBE_FAULTS
CUDNN_FRONTEND_ENUM_INFO(Cure, -1, CUDNN_FRONTEND_LIST)
#endif
#undef CUDNN_FRONTEND_LIST
// clang-format on

/// Whether `word` is one of `list`, whose words are separated by spaces.
CUDNN_FRONTEND_OUTLINED inline bool listed(char const* word, char const* list) {
    size_t const length = std::strlen(word);
    for (char const* at = list; length && (at = std::strstr(at, word)) != nullptr; ++at) {
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    }
    return false;
}

CUDNN_FRONTEND_COLD inline void note_cure(std::string& cured, char const* id) {
    if (!listed(id, cured.c_str())) append(cured, {cured.empty() ? "" : " ", id});
}

/// What every condition may ask. Each table of rows has its own kind of facts, derived from this.
struct Facts {
    int64_t version = 0;      ///< Of the running cuDNN.
    char const* waived = "";  ///< The ids of the rows that are not applied.
};

struct AttentionFacts;
class Survey;

/// A function of the facts of one of the two tables.
class Condition {
public:
    constexpr Condition(bool (*test)(AttentionFacts const&)) : of_attention_(test) {}
    constexpr Condition(bool (*test)(Survey const&)) : of_tensor_(test) {}

    bool operator()(AttentionFacts const& facts) const { return of_attention_(facts); }
    bool operator()(Survey const& facts) const { return of_tensor_(facts); }

private:
    bool (*of_attention_)(AttentionFacts const&) = nullptr;
    bool (*of_tensor_)(Survey const&) = nullptr;
};

struct Fault {
    char const* id;
    Cure cure;
    unsigned scope;  ///< For attention, its passes. Elsewhere, the engines that go wrong.
    Condition holds;
    char const* reason;
    char const* condition = "";  ///< `holds` as text, and the source, are only for the manual's tables.
    char const* source = "";

    bool can_be_waived() const { return cure > Cure::NOT_COMPOSITE; }

    template <class Known>
    bool matches(Known const& facts) const {
        return holds(facts) && !listed(id, facts.waived);
    }
};

struct Faults {
    Fault const* first;
    Fault const* last;
    Fault const* begin() const { return first; }
    Fault const* end() const { return last; }
};

}  // namespace cudnn_frontend::detail

#ifdef CUDNN_FRONTEND_DESCRIBE_FAULTS
#define CUDNN_FRONTEND_DESCRIBED(...) __VA_ARGS__
#else
#define CUDNN_FRONTEND_DESCRIBED(...)
#endif

// A row of the table in whose function `Known` names the kind of facts. The condition calls them `f`.
// clang-format off
#define CUDNN_FRONTEND_RULE(id, cure, scope, condition, reason, source) \
    {id, Cure::cure, Known::scope, \
     +[](Known const& f) -> bool { return condition; }, \
     reason, CUDNN_FRONTEND_DESCRIBED(#condition, source)},
// clang-format on
