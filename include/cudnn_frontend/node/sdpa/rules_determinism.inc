// When the same inputs give the same bits.
// Rows of the table in rules.h: id, cure, scope, condition, reason, source.
CUDNN_FRONTEND_RULE("deterministic-dsink", OWN_DSINK, BACKWARD,
    f.deterministic && f.dsink && !f.mx,
    "cuDNN's dSink differs from run to run in every release", "measured")
CUDNN_FRONTEND_RULE("deterministic-mxfp8-dsink", REFUSE, BACKWARD_8,
    f.deterministic && f.dsink && f.mx,
    "dSink of MXFP8 differs from run to run; leave it out, or do not ask for determinism", "measured")
CUDNN_FRONTEND_RULE("deterministic-fp8", REFUSE, BACKWARD_8,
    f.deterministic && (f.below(90) || f.version < 91900),
    "deterministic FP8 training needs SM90 and cuDNN 9.19.0", "TE")
CUDNN_FRONTEND_RULE("deterministic-version", REFUSE, BACKWARD_16,
    f.deterministic && f.version < 8905,
    "deterministic training needs cuDNN 8.9.5", "TE")
CUDNN_FRONTEND_RULE("deterministic-blackwell", REFUSE, BACKWARD_16,
    f.deterministic && f.sm >= 100 && f.version < 91801,
    "deterministic training on SM100 and later needs cuDNN 9.18.1", "TE")
CUDNN_FRONTEND_RULE("deterministic-blackwell-options", REFUSE, BACKWARD_16,
    f.deterministic && f.arch() == 10 && (f.dbias || f.dropout || f.rng_dump || f.alibi),
    "on SM100 the deterministic backward pass takes no dBias, dropout or ALiBi", "FE")
CUDNN_FRONTEND_RULE("deterministic-ragged", REFUSE, BACKWARD_16,
    f.deterministic && f.ragged && (f.arch() == 8 || f.arch() == 12) && f.version >= 91801,
    "on SM8x and SM12x the deterministic backward pass takes no ragged tensors", "FE")
CUDNN_FRONTEND_RULE("fixed-engine", FIXED_ENGINE, BACKWARD,
    f.arch() == 10 && (f.deterministic || f.fp8 || f.dims(256, 256)),
    "on SM100 the heuristics do not offer the deterministic kernel, which is also the only one for FP8 and head dim 256", "FE")
