// What cuDNN has kernels for.
// Rows of the table in rules.h: id, cure, scope, condition, reason, source.
CUDNN_FRONTEND_RULE("blackwell", REFUSE, ALL,
    f.sm >= 100 && f.version < 90700,
    "SM100 and later need cuDNN 9.7.0", "TE")

// Head dims.
CUDNN_FRONTEND_RULE("head-dim", PAD_HEAD_DIM, ALL_16,
    f.d % 8 != 0 || f.dv % 8 != 0,
    "kernels take head dims in multiples of 8", "FE")
CUDNN_FRONTEND_RULE("head-dim-forward", REFUSE, FORWARD_16,
    f.version <= 90900 && f.sm > 0 && f.widest() > (f.arch() == 9 ? 256 : 128) && !(f.arch() == 10 && f.version == 90900),
    "a head dim above 128 (256 on SM90) needs cuDNN 9.10.2", "FE")
CUDNN_FRONTEND_RULE("head-dim-decode", REFUSE, FORWARD_16,
    f.version <= 90900 && f.widest() > 128 && (f.paged || (f.sq == 1 && f.arch() == 10)),
    "a head dim above 128 in decoding needs cuDNN 9.10.2", "FE")
CUDNN_FRONTEND_RULE("head-dim-decode-dropout", REFUSE, FORWARD_16,
    f.arch() == 10 && f.sq == 1 && f.dropout && f.widest() > 128 && (f.version < 91900 || f.paged),
    "on SM100, dropout with one query has no engine for a head dim above 128", "measured")
CUDNN_FRONTEND_RULE("head-dim-backward-hopper", REFUSE, BACKWARD_16,
    f.arch() == 9 && f.widest() > 256,
    "on SM90 the backward pass takes head dims up to 256", "FE")
CUDNN_FRONTEND_RULE("head-dim-backward-blackwell", REFUSE, BACKWARD_16,
    f.arch() == 10 && f.widest() > 128 && !(f.dims(192, 128) && f.version >= 91100) && !(f.dims(256, 256) && f.version >= 92300),
    "on SM100 the backward pass takes head dims up to 128, 192 with 128 from cuDNN 9.11.0, and 256 from 9.23.0", "FE")
CUDNN_FRONTEND_RULE("head-dim-backward-256", REFUSE, BACKWARD_16,
    f.arch() == 10 && f.dims(256, 256) && (f.bias || f.dropout || f.alibi || f.sink || (f.left && !f.causal) || (f.ragged && f.version < 92500)),
    "on SM100 head dim 256 takes no bias, dropout, ALiBi or sink, a window only if causal, and ragged tensors from cuDNN 9.25.0", "TE")
CUDNN_FRONTEND_RULE("head-dim-backward", REFUSE, BACKWARD_16,
    f.sm > 0 && f.arch() != 9 && f.arch() != 10 && f.widest() > 128,
    "on this architecture the backward pass takes head dims up to 128", "FE")

// Masks and scores.
CUDNN_FRONTEND_RULE("score-mod-alibi", REFUSE, ALL_16,
    f.score_mod && f.alibi && !f.is_tried(),
    "score_mod cannot be combined with ALiBi; add the slopes inside it", "FE")
CUDNN_FRONTEND_RULE("score-mod-fp8", REFUSE, BACKWARD_8,
    f.score_mod || f.alibi,
    "the FP8 backward pass takes no score_mod and no ALiBi", "FE")
CUDNN_FRONTEND_RULE("bottom-right-scores", REFUSE, ALL,
    f.bottom_right && f.right && (f.bias || f.alibi || f.dropout) && !f.is_tried(),
    "a bottom-right causal mask takes no bias, ALiBi or dropout", "FE")
CUDNN_FRONTEND_RULE("bottom-right-lengths", REFUSE, ALL,
    f.bottom_right && f.right && !f.padding && f.skv > 0 && f.sq > f.skv && !f.is_tried(),
    "a bottom-right causal mask needs no more queries than keys, or the padding mask", "FE")
CUDNN_FRONTEND_RULE("bottom-right-version", REFUSE, ALL,
    f.bottom_right && f.right && f.version < 90600 && (f.sq % 64 != 0 || f.skv % 64 != 0 || (f.left && f.sq != f.skv)),
    "a bottom-right mask with a window, or with lengths that are no multiples of 64, needs cuDNN 9.6.0", "FE")
CUDNN_FRONTEND_RULE("window-lengths", REFUSE, ALL,
    f.left && !f.padding && f.skv > 0 && f.sq > f.skv && !f.is_tried(),
    "a left bound needs no more queries than keys, or the padding mask", "FE")
CUDNN_FRONTEND_RULE("window-version", REFUSE, ALL,
    f.left && (!f.right || f.dropout || f.bias) && f.version < 91002,
    "a left bound without a right bound, or with dropout or bias, needs cuDNN 9.10.2", "FE")
CUDNN_FRONTEND_RULE("decode-bound", REFUSE, FORWARD_16,
    f.sq == 1 && f.right && f.version <= 90900,
    "a right bound with one query needs cuDNN 9.10.2", "FE")
CUDNN_FRONTEND_RULE("block-mask", REFUSE, FORWARD,
    f.block_mask && f.sm > 0 && f.arch() != 10,
    "a block mask needs SM10x", "FE")
CUDNN_FRONTEND_RULE("sink", REFUSE, ALL,
    f.sink && f.version < 91300,
    "a sink needs cuDNN 9.13.0", "FE")
CUDNN_FRONTEND_RULE("sink-decode-dropout", OWN_SOFTMAX, FORWARD_16,
    f.sink && f.sq == 1 && f.philox && f.dropout,
    "the kernels for one query take no sink, and more queries would change the mask of dropout", "FE")
CUDNN_FRONTEND_RULE("sink-decode", PAD_QUERIES, FORWARD_16,
    f.sink && f.sq == 1 && !(f.philox && f.dropout),
    "the kernels for one query take no sink", "FE")
CUDNN_FRONTEND_RULE("softmax-outputs", OWN_SOFTMAX, FORWARD,
    f.usable < 92100 && (f.max != f.sum_exp || (f.max && (f.stats || f.sink))),
    "kernels give Max and Sum_exp only together, with no Stats and no sink", "FE, measured")
CUDNN_FRONTEND_RULE("dbias-device-scale", OWN_SCALE, BACKWARD_16,
    f.dbias && f.device_scale && !f.half,
    "dBias has no engine with a scale on the device", "measured")
CUDNN_FRONTEND_RULE("half-device-scale", REFUSE, BACKWARD_16,
    f.dbias && f.device_scale && f.half,
    "dBias in HALF needs a scale that is passed by value", "measured")
CUDNN_FRONTEND_RULE("stats-log2", REFUSE, FORWARD,
    f.stats_log2 && f.usable < 92700,
    "Stats in base 2 needs cuDNN 9.27.0", "cuDNN's headers")
CUDNN_FRONTEND_RULE("single-score-dropout", PAD_QUERIES, ALL,
    f.sq == 1 && f.skv == 1 && f.philox && f.dropout,
    "the backward pass has no kernel for one query and one key, and the forward pass must draw the same dropout mask", "FE")
CUDNN_FRONTEND_RULE("single-score", PAD_QUERIES, BACKWARD,
    f.sq == 1 && f.skv == 1 && !(f.philox && f.dropout),
    "the backward pass has no kernel for one query and one key", "FE")
CUDNN_FRONTEND_RULE("dbias-version", REFUSE, BACKWARD_16,
    f.dbias && f.version < 90500 && (f.padding || f.sq % 64 != 0 || f.skv % 64 != 0),
    "dBias with padding, or with lengths that are no multiples of 64, needs cuDNN 9.5.0", "FE")
CUDNN_FRONTEND_RULE("dbias-ragged", REFUSE, BACKWARD_16,
    f.dbias && f.ragged && f.sm > 0 && f.arch() != 9,
    "dBias with ragged tensors needs SM90", "FE, measured")
CUDNN_FRONTEND_RULE("dbias-score-mod", REFUSE, BACKWARD_16,
    f.dbias && f.activation_gradient && f.arch() == 10,
    "on SM100 dBias has no engine together with the gradient of soft-capping", "measured")
CUDNN_FRONTEND_RULE("column-bias", REFUSE, BACKWARD_16,
    f.bias && f.skv == 1 && f.sm > 0 && f.arch() != 9,
    "outside SM90, training with a bias needs more than one key", "measured")
CUDNN_FRONTEND_RULE("ampere-score-mod", REFUSE, BACKWARD_16,
    f.activation_gradient && (f.arch() == 8 || f.arch() == 12),
    "on SM8x and SM12x a score_mod_bprop cannot use gradients of activations, as soft-capping does", "measured")
CUDNN_FRONTEND_RULE("dbias-head-dim", REFUSE, BACKWARD_16,
    f.dbias && f.arch() == 10 && f.widest() > 128,
    "on SM100 dBias has no engine for head dims above 128", "measured")

// Layouts.
CUDNN_FRONTEND_RULE("paged", REFUSE, FORWARD,
    f.paged && f.usable < 90500,
    "paged caches need cuDNN 9.5.0", "FE")
CUDNN_FRONTEND_RULE("page-size", GATHER_PAGES, FORWARD,
    f.odd_pages && !f.mx,
    "the size of a page must be a power of two", "measured")
CUDNN_FRONTEND_RULE("mxfp8-page-size", REFUSE, FORWARD_8,
    f.odd_pages && f.mx,
    "the size of a page must be a power of two; describe each page as several smaller ones", "measured")
CUDNN_FRONTEND_RULE("paged-ragged", REFUSE, FORWARD,
    f.paged && f.ragged && f.version < 90700,
    "paged caches with ragged tensors need cuDNN 9.7.0", "FE")
CUDNN_FRONTEND_RULE("paged-packed", REFUSE, FORWARD,
    f.packed_table && f.version < 91002,
    "packed page tables need cuDNN 9.10.2", "FE")
CUDNN_FRONTEND_RULE("paged-backward", REFUSE, BACKWARD,
    f.paged,
    "paged caches have no backward pass", "FE")
CUDNN_FRONTEND_RULE("sm120-early", REFUSE, ALL,
    f.arch() == 12 && f.version < 91801 && (f.fp8 || (f.ragged && f.backward)),
    "on SM12x, FP8 and the backward pass of ragged tensors need cuDNN 9.18.1", "measured, TE")
CUDNN_FRONTEND_RULE("ragged-ampere", REFUSE, ALL,
    f.ragged && f.arch() == 8 && f.version < 91801,
    "ragged tensors on SM8x need cuDNN 9.18.1", "FE")
CUDNN_FRONTEND_RULE("ragged-64", REFUSE, ALL,
    f.offsets_64 && f.version < 90500,
    "INT64 ragged offsets need cuDNN 9.5.0", "TE")
CUDNN_FRONTEND_RULE("ragged-grouped", REFUSE, BACKWARD,
    f.ragged && f.grouped() && f.version < 90600,
    "the backward pass of ragged, grouped heads needs cuDNN 9.6.0", "FE")
CUDNN_FRONTEND_RULE("ragged-stats", REFUSE, BACKWARD_16,
    f.ragged_stats && (f.arch() == 8 || f.arch() == 12) && f.version >= 91801,
    "on SM8x and SM12x the backward pass needs dense Stats", "FE")
CUDNN_FRONTEND_RULE("ragged-head-dims", REFUSE, BACKWARD_16,
    f.ragged && f.d != f.dv && (f.arch() == 8 || f.arch() == 12),
    "on SM8x and SM12x, ragged training needs equal QK and V head dims", "measured")

// FP8.
CUDNN_FRONTEND_RULE("fp8-version", REFUSE, ALL_8,
    f.version < 90100,
    "FP8 attention needs cuDNN 9.1.0", "FE")
CUDNN_FRONTEND_RULE("fp8-early", REFUSE, ALL_8,
    f.version < 90201 || (f.version < 90700 && (f.padding || f.widest() != 128 || f.sq % 128 != 0 || f.skv % 128 != 0)),
    "FP8 needs cuDNN 9.2.1, and before 9.7.0 no padding, head dim 128 and lengths in multiples of 128", "TE")
CUDNN_FRONTEND_RULE("fp8-head-dim", PAD_HEAD_DIM, ALL_8,
    !f.mx && (f.d % 16 != 0 || f.dv % 16 != 0),
    "FP8 kernels take head dims in multiples of 16", "FE")
CUDNN_FRONTEND_RULE("fp8-bias", WIDEN, ALL_8,
    f.bias && !f.below(90),
    "FP8 kernels take no bias", "FE")
CUDNN_FRONTEND_RULE("mxfp8-bias", REFUSE, FORWARD_8,
    f.bias && f.mx,
    "MXFP8 attention takes no bias", "FE")
CUDNN_FRONTEND_RULE("fp8-dbias", REFUSE, BACKWARD_8,
    f.dbias,
    "FP8 attention has no bias gradient", "FE")
CUDNN_FRONTEND_RULE("fp8-head-dim-hopper", REFUSE, FORWARD_8,
    f.arch() == 9 && f.widest() > 256,
    "on SM90 FP8 takes head dims up to 256", "FE")
CUDNN_FRONTEND_RULE("fp8-head-dim-hopper-backward", WIDEN, BACKWARD_8,
    f.arch() == 9 && f.d > 0 && !f.dims(128, 128),
    "on SM90 the FP8 backward kernel takes only head dim 128", "FE")
CUDNN_FRONTEND_RULE("fp8-head-dim-blackwell", REFUSE, ALL_8,
    f.sm >= 100 && f.widest() > 128 && !(f.dims(192, 128) && f.version >= 91900),
    "on SM100 and later FP8 takes head dims up to 128, and 192 with 128 from cuDNN 9.19.0", "FE")
CUDNN_FRONTEND_RULE("fp8-bottom-right", REFUSE, ALL_8,
    f.bottom_right && f.right && f.below(100) && !f.is_tried(),
    "an FP8 bottom-right mask needs SM100, or SM90 and cuDNN 9.14.0", "FE")
CUDNN_FRONTEND_RULE("fp8-bottom-right-backward", REFUSE, BACKWARD_8,
    f.bottom_right && f.right && (f.sq % 64 != 0 || f.skv % 64 != 0) && !f.is_tried(),
    "the FP8 backward pass of a bottom-right mask needs lengths in multiples of 64", "FE")
CUDNN_FRONTEND_RULE("fp8-wide-output", WIDEN, ALL_8,
    f.wide_out && (f.arch() == 9 || (f.sm >= 100 && f.version < 91300)),
    "FP8 kernels take a 16-bit O or gradient only from SM100 and cuDNN 9.13.0", "FE")
CUDNN_FRONTEND_RULE("fp8-long-queries", WIDEN, ALL_8,
    f.is_tried() && !f.padding && f.skv > 0 && f.sq > f.skv && (f.left || (f.bottom_right && f.right)),
    "FP8 kernels may fail on a row with no key", "FE")
CUDNN_FRONTEND_RULE("fp8-cumulative", WIDEN, FORWARD_8,
    f.arch() == 9 && f.cumulative,
    "on SM90, FP8 kernels are not known to be right with cu_seq_len", "a precaution")
CUDNN_FRONTEND_RULE("fp8-ragged", REFUSE, FORWARD_8,
    f.ragged && f.arch() == 12 && f.usable < 92500,
    "on SM12x, FP8 with ragged tensors needs cuDNN 9.25.0", "FE")
CUDNN_FRONTEND_RULE("fp8-sm120", REFUSE, FORWARD_8,
    f.arch() == 12 && (f.dropout || f.widest() > 128),
    "on SM12x FP8 has no engine for dropout, or for head dims above 128", "measured")
CUDNN_FRONTEND_RULE("fp8-paged-hopper", WIDEN, FORWARD_8,
    f.paged && f.arch() == 9 && f.version < 91500,
    "on SM90, FP8 with paged caches has no engine in this release", "measured")
CUDNN_FRONTEND_RULE("fp8-decode", WIDEN, FORWARD_8,
    f.sq == 1 && f.sm >= 90 && (f.arch() != 10 || f.widest() > 128),
    "FP8 with one query has an engine only on SM10x, for head dims up to 128", "measured")
CUDNN_FRONTEND_RULE("fp8-ragged-backward", WIDEN, BACKWARD_8,
    f.ragged && f.arch() == 9,
    "on SM90 the FP8 backward kernel takes no ragged tensors", "FE")
CUDNN_FRONTEND_RULE("fp8-backward-blackwell", REFUSE, BACKWARD_8,
    f.arch() == 10 && (f.version < 91900 || f.dropout),
    "on SM100 the FP8 backward pass needs cuDNN 9.19.0, and takes no dropout", "FE")
CUDNN_FRONTEND_RULE("fp8-backward-sm120", REFUSE, BACKWARD_8,
    f.arch() == 12,
    "SM12x has no FP8 backward engine", "measured")
CUDNN_FRONTEND_RULE("mxfp8", REFUSE, ALL_8,
    f.mx && (f.usable < 92100 || (f.sm > 0 && f.arch() != 10)),
    "MXFP8 needs SM10x and cuDNN 9.21.0", "FE")
CUDNN_FRONTEND_RULE("mxfp8-head-dim", REFUSE, ALL_8,
    f.mx && (f.d % 16 != 0 || f.dv % 16 != 0),
    "MXFP8 head dims must be multiples of 16", "FE")
CUDNN_FRONTEND_RULE("mxfp8-e5m2", REFUSE, BACKWARD_8,
    f.mx && f.e5m2,
    "the MXFP8 backward pass has no engine for FP8_E5M2", "measured")
CUDNN_FRONTEND_RULE("mxfp8-paged", REFUSE, FORWARD_8,
    f.mx && f.paged,
    "cuDNN's kernel finds K and V through the page tables, but not their scales; gather the pages first", "measured, FE")
CUDNN_FRONTEND_RULE("mxfp8-ragged", REFUSE, ALL_8,
    f.mx && f.ragged,
    "MXFP8 takes no ragged tensors", "measured, TE")
CUDNN_FRONTEND_RULE("mxfp8-short", REFUSE, FORWARD_8,
    f.mx && f.widest() > 128 && f.sq > 0 && f.sq < 128,
    "MXFP8 with head dim 192 needs 128 queries or more", "measured")
