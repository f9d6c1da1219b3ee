// Which implementation can express what.
// Rows of the table in rules.h: id, cure, scope, condition, reason, source.
CUDNN_FRONTEND_RULE("architecture", NO_IMPLEMENTATION, ALL_16,
    f.below(80),
    "attention needs SM80 (Ampere) or later", "FE")
CUDNN_FRONTEND_RULE("fp8-architecture", NO_IMPLEMENTATION, ALL_8,
    f.below(90),
    "FP8 attention needs SM90 (Hopper) or later", "FE")

// The unified operation.
CUDNN_FRONTEND_RULE("unified", NOT_UNIFIED, FORWARD,
    f.usable < 91301,
    "it needs cuDNN 9.13.1", "FE")
CUDNN_FRONTEND_RULE("unified-block-mask", NOT_UNIFIED, FORWARD,
    f.block_mask && f.usable < 91400,
    "a block mask needs cuDNN 9.14.0", "FE")
CUDNN_FRONTEND_RULE("unified-lengths", NOT_UNIFIED, FORWARD,
    (f.padding || f.lengths || f.paged) && f.usable < 91500,
    "sequence lengths and page tables need cuDNN 9.15.0", "FE")
CUDNN_FRONTEND_RULE("unified-scores", NOT_UNIFIED, FORWARD,
    (f.bounded() || f.bottom_right || f.bias || f.alibi || f.score_mod) && f.usable < 92100,
    "a causal mask, window, bias, ALiBi or score_mod needs cuDNN 9.21.0", "FE")
CUDNN_FRONTEND_RULE("unified-softmax", NOT_UNIFIED, FORWARD,
    (f.sink || f.max || f.sum_exp || f.rng_dump) && f.usable < 92100,
    "a sink and the Max, Sum_exp and RNG_DUMP outputs need cuDNN 9.21.0", "FE")
CUDNN_FRONTEND_RULE("unified-dropout", NOT_UNIFIED, FORWARD,
    f.philox && f.usable < 92200,
    "dropout needs cuDNN 9.22.0", "FE")
CUDNN_FRONTEND_RULE("unified-dropout-stats", NOT_UNIFIED, FORWARD,
    f.philox && f.stats && f.usable < 92800,
    "dropout together with Stats needs cuDNN 9.28.0", "FE")
CUDNN_FRONTEND_RULE("unified-dropout-mask", NOT_UNIFIED, FORWARD,
    f.dropout_mask,
    "it does not take a dropout mask", "FE")
CUDNN_FRONTEND_RULE("unified-cumulative", NOT_UNIFIED, FORWARD,
    (f.cumulative || f.offset_multiplier) && f.usable < 92400,
    "cu_seq_len and ragged offset multipliers need cuDNN 9.24.0", "FE#266")
CUDNN_FRONTEND_RULE("unified-mixed-lengths", NOT_UNIFIED, FORWARD,
    f.mixed_lengths && f.usable < 92500,
    "cu_seq_len on one side and seq_len on the other needs cuDNN 9.25.0", "FE#430")
CUDNN_FRONTEND_RULE("unified-fp8", NOT_UNIFIED, FORWARD_8,
    f.usable < 92500,
    "FP8 needs cuDNN 9.25.0", "FE")
CUDNN_FRONTEND_RULE("unified-dynamic", NOT_UNIFIED, FORWARD,
    f.dynamic_shapes,
    "it does not take dynamic shapes", "FE")
CUDNN_FRONTEND_RULE("unified-integers", NOT_UNIFIED, FORWARD,
    f.integer_score_mod,
    "its score_mod cannot do arithmetic on integer tensors, such as the lengths", "measured")
CUDNN_FRONTEND_RULE("unified-compute", NOT_UNIFIED, FORWARD,
    !f.float_compute,
    "it computes only in FLOAT", "FE")

// The composite pattern.
CUDNN_FRONTEND_RULE("composite-block-mask", NOT_COMPOSITE, FORWARD,
    f.block_mask,
    "it does not take a block mask", "FE")
CUDNN_FRONTEND_RULE("composite-cumulative", NOT_COMPOSITE, ALL,
    f.cumulative,
    "it does not take cu_seq_len; use seq_len_q and seq_len_kv", "FE#266")
CUDNN_FRONTEND_RULE("composite-multiplier", NOT_COMPOSITE, ALL,
    f.offset_multiplier,
    "it does not take a ragged offset multiplier; give offsets in elements", "FE#266")
