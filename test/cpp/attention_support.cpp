// What attention refuses, and how: the typed exception, validate and attention_support.
#include "support.h"

using namespace support;

namespace {

template <class Call>
std::string refusal_of(Call call) {
    try {
        call();
    } catch (fe::cudnnGraphNotSupportedException const& refusal) {
        return refusal.what();
    }
    return "nothing was thrown";
}

fe::AttentionQuery training_query() {
    fe::AttentionQuery query;
    query.sm = 90;
    query.cudnn_version = 91900;
    query.heads = 32;
    query.kv_heads = 8;
    query.seq_len_q = query.seq_len_kv = 4096;
    query.head_dim = 128;
    query.causal = query.is_training = true;
    return query;
}

void check_refused(fe::AttentionQuery const& query, Words const& words) {
    fe::AttentionSupport const support = fe::attention_support(query);
    CHECK_FALSE(support);
    check_words(std::accumulate(support.reasons.begin(), support.reasons.end(), std::string()), words);
}

}  // namespace

static_assert(std::is_base_of_v<std::runtime_error, fe::cudnnGraphNotSupportedException>);

TEST_CASE("with no implementation, sdpa throws both reasons and leaves the graph usable", "[attention]") {
    Attention a;
    SDPA_attributes options;
    options.set_block_mask(input(a.graph, "blocks", {2, 4, 1, 1}, Type::UINT8));
    options.set_dropout(input(a.graph, "keep", {2, 4, 128, 128}), a.graph.tensor(2.0F, ScalarType::RUNTIME_PARAM));
    check_words(refusal_of([&] { a.forward(options); }),
                {"'attn'", "UNIFIED: ", "dropout mask", "COMPOSITE: ", "block mask", "SM90", dotted(running())});
    CHECK(a.forward().key() == Attention().forward().key());
    REQUIRE_OK(plan(a.graph));
}

TEST_CASE("FP8 with cu_seq_len on SM90 is computed in 16 bits, where cuDNN takes those lengths", "[attention]") {
    Attention a = Attention::fp8();
    if (!has(92400)) {
        check_words(refusal_of([&] { a.forward_fp8(a.cumulative_lengths()); }),
                    {"UNIFIED: ", "9.24", "COMPOSITE: ", "cu_seq_len"});
        return;
    }
    a.forward_fp8(a.cumulative_lengths());
    REQUIRE_OK(plan(a.graph));
    Words const cures = a.graph.get_cures();
    CHECK(std::count(cures.begin(), cures.end(), "fp8-cumulative") == 1);
}

TEST_CASE("an architecture that is too old is refused as soon as it is known", "[attention]") {
    Attention a({2, 4, 128, 64}, typed_graph());
    SECTION("by sdpa") {
        a.graph.set_sm_version(75);
        check_words(refusal_of([&] { a.forward(); }), {"SM75", "SM80"});
    }
    SECTION("by validate") {
        a.graph.set_sm_version(90);
        CHECK_ERROR(a.forward().set_sm_version(75).validate(), GRAPH_NOT_SUPPORTED, "'attn'", "SM75", "SM80");
    }
}

TEST_CASE("shapes may come after sdpa, and validate judges them", "[attention]") {
    Attention a;
    for (Tensor const& tensor : {a.q, a.k, a.v}) tensor->set_dim({}).set_stride({});
    a.forward();
    auto const with_head_dim = [&](int64_t d) {
        for (Tensor const& tensor : {a.q, a.k, a.v}) tensor->set_dim({1, 1, 64, 64}).set_stride({4096, 4096, 64, 1});
        a.k->set_dim({1, 1, 64, d});
        return plan(a.graph);
    };
    CHECK_ERROR(with_head_dim(60), INVALID_VALUE, "'query'", "head dim 60");
    REQUIRE_OK(with_head_dim(64));
}

TEST_CASE("padded attention keeps the fast engine, and its faults are cured", "[attention]") {
    Attention a;
    auto const lengths = [&](char const* name) {
        return input(a.graph, name, {a.q->get_dim()[0], 1, 1, 1}, Type::INT32);
    };
    a.forward(SDPA_attributes().set_padding_mask(true).set_seq_len_q(lengths("lq")).set_seq_len_kv(lengths("lkv")));
    REQUIRE_OK(plan(a.graph));
    std::string name;
    REQUIRE_OK(a.graph.get_plan_name_at_index(0, name));
    CHECK(name.substr(0, 5) == (has(91500) ? "eng9_" : "eng2_"));
    CHECK(a.graph.get_cures() == Words{"empty-keys", "padded-tail"});
}

TEST_CASE("a chosen implementation is never swapped for the other", "[attention]") {
    Attention a;
    a.forward(a.cumulative_lengths().set_implementation(Implementation::COMPOSITE));
    CHECK_ERROR(a.graph.validate(), GRAPH_NOT_SUPPORTED, "COMPOSITE", "cu_seq_len");
}

TEST_CASE("attention_support answers for any GPU and version, with reasons", "[attention]") {
    fe::AttentionQuery query = training_query();
    CHECK(fe::attention_support(query));
    SECTION("architecture") { query.sm = 75, check_refused(query, {"architecture: ", "SM80"}); }
    SECTION("type") { query.dtype = Type::FLOAT, check_refused(query, {"type: ", "BFLOAT16"}); }
    SECTION("heads") { query.kv_heads = 5, check_refused(query, {"heads: "}); }
    SECTION("size") { query.batch = -1, check_refused(query, {"size: "}); }
    SECTION("a faulty release") { query.cudnn_version = 91000, check_refused(query, {"9.10.2"}); }
    SECTION("several reasons") {
        query.head_dim = 512;
        query.paged = true;
        check_refused(query, {"head-dim-backward-hopper: ", "paged-backward: "});
    }
    SECTION("the backward pass counts only in training") {
        query.sm = 80;
        query.head_dim = 256;
        check_refused(query, {"head-dim-backward: "});
        query.is_training = false;
        CHECK(fe::attention_support(query));
    }
    SECTION("a feature of a later version") {
        query.is_training = false;
        query.cu_seq_len = true;
        check_refused(query, {"9.24.0"});
        query.cudnn_version = 92900;
        CHECK(fe::attention_support(query));
        query.cudnn_version = 0;
        CHECK(static_cast<bool>(fe::attention_support(query)) == has(92400));
    }
}
