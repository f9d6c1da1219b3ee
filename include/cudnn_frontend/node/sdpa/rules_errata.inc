// Graphs that cuDNN accepts and then gets wrong.
// Rows of the table in rules.h: id, cure, scope, condition, reason, source.

// Those with a cure.
CUDNN_FRONTEND_RULE("stale-accumulator", ZERO_ACCUMULATOR, BACKWARD_16,
    f.version < 90600,
    "cuDNN does not clear the dQ accumulator", "FE")
CUDNN_FRONTEND_RULE("padded-stats", MASK_TWICE, BACKWARD_16,
    f.padding && f.version < 91000,
    "the Stats of padded rows give NaN", "FE#59")
CUDNN_FRONTEND_RULE("partial-tile", FULL_LENGTHS, BACKWARD_16,
    f.version <= 91500 && f.skv % 128 != 0,
    "a partly filled tile of keys gives NaN, and an illegal access in CUDA graphs", "FE#160")
CUDNN_FRONTEND_RULE("half-tile", FULL_LENGTHS, BACKWARD_16,
    f.arch() == 9 && f.version < 92600 && f.skv % 128 == 64,
    "a half-filled tile of keys gives NaN in dQ when a row's Stats is below -88.7", "FE#628, PT#196678")
CUDNN_FRONTEND_RULE("fp8-partial-tile", FULL_LENGTHS, BACKWARD_8,
    f.arch() == 9 && f.skv % 128 != 0,
    "on SM90, the zeros that fill the last tile of keys count towards the amax of dK, dV and dP", "measured")
CUDNN_FRONTEND_RULE("single-query", FULL_LENGTHS, BACKWARD_16,
    f.arch() == 9 && f.sq == 1 && f.version <= 92600,
    "one query with very negative Stats gives NaN in dK and dV", "FE#1072, measured")
CUDNN_FRONTEND_RULE("row-bias", FULL_BIAS, BACKWARD_16,
    f.arch() == 9 && (f.row_bias || f.row_operand),
    "a bias or an operand of score_mod that is broadcast along the queries gives wrong gradients", "measured")
CUDNN_FRONTEND_RULE("token-totals", DENSE_WORKSPACE, BACKWARD_16,
    f.version < 90600 || f.d % 16 != 0 || f.dv % 16 != 0 || f.arch() == 8 || f.arch() == 12,
    "workspace sized by max_total_seq_len is mishandled", "FE")
CUDNN_FRONTEND_RULE("gapped-totals", DENSE_WORKSPACE, BACKWARD_16,
    f.arch() == 9 && f.gradient_unlike_input,
    "with max_total_seq_len, dQ is zero after the first sequences if its strides are not those of Q", "measured")
CUDNN_FRONTEND_RULE("scale-sign", SEPARATE_SCALE, FORWARD_16,
    f.scale <= 0 || ((f.lone_factor || (f.device_scale && f.folds_scale())) && f.sq != 1 && f.arch() == 9),
    "the scale is folded into the softmax, which gives NaN unless it is above 0", "measured")
CUDNN_FRONTEND_RULE("fp8-scale-sign", SIGN_QUERIES, FORWARD_8,
    !f.mx && (f.scale <= 0 || (f.device_scale && f.arch() == 9)),
    "the same in FP8, whose kernels ignore a further factor", "measured")
CUDNN_FRONTEND_RULE("zero-scale", ZERO_SCORES, BACKWARD_16,
    f.arch() == 9 && (f.scale == 0 || f.device_scale) && (f.dbias || f.score_mod),
    "on SM90, a scale of 0 gives NaN in dBias, and with score_mod in dQ and dK", "measured")
CUDNN_FRONTEND_RULE("zero-scale-by-value", DETOUR, BACKWARD_16,
    f.arch() == 9 && f.host_scale && (f.dbias || f.score_mod),
    "the same for a scale that is passed by value", "measured")
CUDNN_FRONTEND_RULE("scale-by-value", DETOUR, FORWARD,
    f.arch() == 9 && f.host_scale && f.folds_scale() && f.sq != 1,
    "a scale that is passed by value is folded in so too", "measured")
CUDNN_FRONTEND_RULE("scale-sign-backward", FULL_LENGTHS, BACKWARD_16,
    f.arch() == 9 && (f.sq % 128 != 0 || f.skv % 128 != 0) && (f.scale <= 0 || ((f.host_scale || f.device_scale || f.score_mod) && !(f.causal && f.sq == f.skv && !f.score_mod))),
    "a partly filled tile gives NaN unless the scale, and what score_mod does, keep the order of the scores", "measured")
CUDNN_FRONTEND_RULE("lowest-scores", RAISE_LOWEST, FORWARD_16,
    f.arch() == 9 && f.depth > 1.7e38,
    "on SM90, a row whose scores are all below -2.3e38 overflows and gives zeros", "measured")
CUDNN_FRONTEND_RULE("deep-rows", REWEIGH_ROWS, BACKWARD_16,
    f.depth >= 65536,
    "Stats is too coarse for a row that a mask such as -1e9 covers, whose gradients come out too large, 0 or NaN", "measured")
CUDNN_FRONTEND_RULE("unfuse-fma", SEPARATE_SCALE, FORWARD_16,
    f.unfuse_fma && f.sm > 0 && (f.arch() != 10 || f.usable < 92200 || f.composite),
    "only the unified form on SM10x heeds unfuse_fma, from cuDNN 9.22.0", "cuDNN's headers")
CUDNN_FRONTEND_RULE("empty-keys", FILL_EMPTY, FORWARD,
    f.padding && (f.arch() > 9 || (f.arch() == 9 && (f.fp8 || (f.sq != 1 && (!f.sink || f.version < 91900))))),
    "on SM90, and perhaps later GPUs, O and Stats are left unwritten for a sequence with no keys", "measured")
CUDNN_FRONTEND_RULE("empty-queries", FILL_EMPTY, BACKWARD,
    f.arch() == 9 && f.padding && f.version < 91900,
    "on SM90, dK and dV are left unwritten for a sequence that has keys but no queries", "measured")
CUDNN_FRONTEND_RULE("padded-tail", HIDE_PADDING, FORWARD,
    f.arch() == 9 && f.padding && f.dense_v && f.sq != 1 && (!f.sink || f.version < 91900),
    "on SM90, whole tiles of V are read, so a NaN beyond the length reaches O", "measured")
CUDNN_FRONTEND_RULE("padded-tail-backward", HIDE_PADDING, BACKWARD,
    f.arch() == 9 && f.padding && f.dense_input,
    "on SM90, whole tiles of Q, K, V and dO are read, so a NaN beyond a length reaches the gradients", "measured")
CUDNN_FRONTEND_RULE("paged-tail", COPY_LAST_PAGES, FORWARD,
    f.arch() == 9 && f.v_page > 1 && f.sq != 1 && f.version >= 91500,
    "on SM90, whole tiles of V are read, so a NaN in a page beyond the length reaches O", "measured")
CUDNN_FRONTEND_RULE("fp8-empty-sequence", ONE_KEY, FORWARD_8,
    f.arch() == 9 && f.padding,
    "on SM90, FP8 attention hangs if a sequence has queries but no keys", "FE#1069")
CUDNN_FRONTEND_RULE("fp8-padded-result", CLEAR_PADDING, FORWARD_8,
    f.arch() == 9 && f.padding && f.d > 128 && !f.ragged_q,
    "on SM90, the FP8 kernel for head dims above 128 writes no zeros into the padding of O", "measured")
CUDNN_FRONTEND_RULE("decode-padded-result", CLEAR_PADDING, FORWARD_16,
    f.arch() == 9 && f.padding && f.sq == 1 && !f.ragged_q,
    "on SM90, the kernels for one query leave O and Stats unwritten for a sequence that has none", "measured")
CUDNN_FRONTEND_RULE("fp8-ragged-empty", UNPACK_QUERIES, FORWARD_8,
    f.arch() == 9 && f.ragged_q && f.version < 92700,
    "on SM90, an empty sequence in a ragged FP8 batch stops the kernel with an illegal instruction", "measured")
CUDNN_FRONTEND_RULE("gradient-offsets", COPY_KEYS, BACKWARD_16,
    f.arch() == 9 && f.gradient_own_offsets && !f.gradient_own_step && f.version < 91900,
    "on SM90, a ragged dK or dV with as many heads as Q is written at the offsets of K or V", "measured")
CUDNN_FRONTEND_RULE("gapped-gradients", COPY_KEYS, BACKWARD_16,
    f.arch() == 9 && f.gradient_own_step && f.version < 91900,
    "the same, where their strides show that the offsets differ", "measured")
CUDNN_FRONTEND_RULE("strided-stats", COPY_STATS, BACKWARD,
    f.strided_stats && f.version < 92600,
    "backward kernels read dense Stats as packed in B,H,S order", "FE#304, FE#1023")
CUDNN_FRONTEND_RULE("strided-stats-forward", COPY_STATS, FORWARD,
    f.strided_stats && (f.version < 91200 || (f.arch() == 9 && f.padding)),
    "dense Stats is written packed in B,H,S order before cuDNN 9.12.0, and with padding on SM90 its gaps are written too", "FE#304, measured")
CUDNN_FRONTEND_RULE("dsink-stats", OWN_DSINK, BACKWARD,
    f.dsink && f.ragged_stats && f.version < 92600,
    "for dSink, ragged Stats is read beyond the last sequence", "measured")
CUDNN_FRONTEND_RULE("do-strides", COPY_DO, BACKWARD,
    f.do_unlike_o && f.version < 90501,
    "dO is read with O's strides", "PT")
CUDNN_FRONTEND_RULE("broadcast-dbias", FULL_DBIAS, BACKWARD_16,
    f.narrow_dbias,
    "a dBias that is broadcast along the queries or the keys is written out of bounds on SM90, and has few engines elsewhere", "measured, TE")
CUDNN_FRONTEND_RULE("batch-scalars", FULL_COLUMNS, ALL_16,
    f.arch() == 9 && f.batch_scalars,
    "on SM90, a bias or a float operand of score_mod with dims [B,H,1,1] or [B,1,1,1] reaches only the first key or query", "measured")
CUDNN_FRONTEND_RULE("bias-column", FULL_COLUMNS, BACKWARD_16,
    f.column_bias && f.skv != 1,
    "-inf in a bias that is broadcast along the keys gives wrong gradients on SM90, and other GPUs have no engine for such a bias", "measured")
CUDNN_FRONTEND_RULE("score-mod-boolean", FLOAT_MASK, ALL,
    f.boolean_score_mod,
    "cuDNN crashes or compiles no kernel if score_mod reads a BOOLEAN tensor", "measured")
CUDNN_FRONTEND_RULE("fp8-odd-queries", PAD_QUERIES, BACKWARD_8,
    f.arch() == 9 && f.sq % 16 != 0,
    "on SM90, dQ is wrong unless the query length is a multiple of 16", "measured")
CUDNN_FRONTEND_RULE("fp8-wide-values", PAD_HEAD_DIM, FORWARD_8,
    f.arch() == 9 && f.dv > 128 && f.widest() <= 256 && !f.dims(256, 256),
    "on SM90, a V head dim above 128 gives an illegal access unless both head dims are 256", "measured")
CUDNN_FRONTEND_RULE("decode-causal", PAD_QUERIES, FORWARD_16,
    f.version == 91801 && f.sq == 1 && f.right && f.grouped() && !(f.philox && f.dropout),
    "causal decoding with grouped heads has a known fault", "cuDNN's release notes")
CUDNN_FRONTEND_RULE("decode-blackwell", PAD_QUERIES, FORWARD_16,
    f.sq == 1 && (f.arch() == 10 || f.arch() == 11) && f.version >= 91900 && f.version <= 92500 && f.version != 92401 && !(f.philox && f.dropout),
    "decoding on SM10x and SM11x can give wrong values", "PT#193893")
CUDNN_FRONTEND_RULE("decode-ragged-stats", PAD_QUERIES, FORWARD_16,
    f.sq == 1 && f.grouped() && f.ragged_stats && f.version < 92700 && !(f.philox && f.dropout),
    "with one query and grouped heads, ragged Stats, Max and Sum_exp are left partly unwritten", "measured")
CUDNN_FRONTEND_RULE("decode-positions", PAD_QUERIES, FORWARD_16,
    f.arch() == 9 && f.sq == 1 && (f.alibi || f.indices || (f.operands && f.grouped())) && !(f.philox && f.dropout),
    "on SM90, the kernels for one query divide the keys and merge grouped heads, so ALiBi and score_mod see other positions", "measured")
CUDNN_FRONTEND_RULE("decode-dropout", REFUSE, FORWARD_16,
    f.sq == 1 && f.philox && f.dropout && ((f.arch() == 9 && (f.alibi || f.indices) && (f.skv > 256 || f.grouped())) || (f.grouped() && f.ragged_stats && f.version < 92700) || (f.version == 91801 && f.right && f.grouped()) || ((f.arch() == 10 || f.arch() == 11) && f.version >= 91900 && f.version <= 92500 && f.version != 92401)),
    "decoding has a fault here, whose cure would change the mask of dropout by a probability", "measured")
CUDNN_FRONTEND_RULE("single-row-9.26", PAD_QUERIES, BACKWARD,
    f.version == 92600 && f.arch() == 9 && f.b == 1 && f.hq == 1 && f.sq == 1 && !(f.philox && f.dropout),
    "the heuristics crash on a single row of scores", "FE#1071")
CUDNN_FRONTEND_RULE("single-row-dropout", REFUSE, BACKWARD,
    f.version == 92600 && f.arch() == 9 && f.b == 1 && f.hq == 1 && f.sq == 1 && f.philox && f.dropout,
    "the heuristics crash on a single row of scores; use cuDNN 9.27.0", "FE#1071")
CUDNN_FRONTEND_RULE("decode-stride", SHORT_STRIDE, FORWARD,
    f.sq == 1 && f.long_stride,
    "with one query, a ragged Q with a huge batch stride hangs the kernel", "measured")
CUDNN_FRONTEND_RULE("grid", SPLIT_LAUNCH, ALL,
    f.too_many() && !f.indivisible(),
    "more than 65535 sequences or heads, or with one query as many of both together, overflow a kernel's grid", "measured, PT")
CUDNN_FRONTEND_RULE("grid-backward", REFUSE, BACKWARD,
    f.too_many() && f.indivisible(),
    "the batch size and the heads must each be at most 65535 with dropout, score_mod, dBias, dSink or FP8; split the batch", "measured, PT")
CUDNN_FRONTEND_RULE("dropout-dsink", OWN_DSINK, BACKWARD,
    f.arch() == 9 && f.dsink && f.philox && f.dropout,
    "on SM90, dSink is wrong under dropout by a probability", "measured")
CUDNN_FRONTEND_RULE("ragged-dsink", OWN_DSINK, BACKWARD,
    f.ragged && f.dsink && f.version < 92600 && (f.fp8 || (f.dv != 0 && f.dv != 64 && f.dv != 128 && f.dv != 256)),
    "dSink of ragged tensors is wrong, except in 16 bits with a V head dim of 64, 128 or 256", "TE#3249, FE#630")
CUDNN_FRONTEND_RULE("fp8-host-scales", WIDEN, BACKWARD_8,
    f.arch() == 9 && f.host_factor,
    "on SM90, the FP8 backward pass reads most of its scales through a pointer, even one that is passed by value", "measured")
CUDNN_FRONTEND_RULE("fp8-dropout", WIDEN, ALL_8,
    f.arch() == 9 && f.dropout,
    "on SM90, FP8 with dropout gives wrong values or an illegal access", "measured")
CUDNN_FRONTEND_RULE("fp8-sink", WIDEN, FORWARD_8,
    f.arch() == 9 && f.sink,
    "on SM90, FP8 kernels ignore a sink, or do not compile with one", "measured")
CUDNN_FRONTEND_RULE("fp8-max-unknown", WIDEN, FORWARD_8,
    f.arch() == 9 && f.max && f.version >= 92000,
    "on SM90, FP8 kernels give Max in base 2 up to cuDNN 9.19, and what later ones give is not known", "measured")
CUDNN_FRONTEND_RULE("fp8-score-mod", WIDEN, FORWARD_8,
    f.arch() == 9 && (f.score_mod || f.unfuse_fma),
    "on SM90, FP8 kernels ignore score_mod and unfuse_fma", "measured")
CUDNN_FRONTEND_RULE("fp8-padded-window", WIDEN, FORWARD_8,
    f.arch() == 9 && f.padding && f.left,
    "on SM90, FP8 with both padding and a left bound can hang", "FE#1069")
CUDNN_FRONTEND_RULE("fp8-sink-backward", OWN_DSINK, BACKWARD_8,
    f.arch() == 9 && f.sink,
    "on SM90, the FP8 backward pass makes an illegal access with a sink", "measured")

// Those whose only cure is to refuse.
CUDNN_FRONTEND_RULE("release-9.10", REFUSE, ALL_16,
    f.version == 91000 || f.version == 91001,
    "16-bit attention is faulty in cuDNN 9.10.0 and 9.10.1; use 9.10.2", "FE, TE")
CUDNN_FRONTEND_RULE("release-9.10-fp8", REFUSE, ALL_8,
    f.version == 91000,
    "FP8 attention is faulty in cuDNN 9.10.0; use 9.10.2", "FE, TE")
CUDNN_FRONTEND_RULE("blackwell-window", REFUSE, ALL,
    f.sm >= 100 && f.version <= 90700 && f.bottom_right && f.left && f.sq != f.skv,
    "a bottom-right window with unequal lengths is faulty; use cuDNN 9.7.1", "TE")
CUDNN_FRONTEND_RULE("hopper-window", REFUSE, ALL_16,
    f.arch() == 9 && f.version <= 90900 && f.bottom_right && f.right && f.left && f.sq > 0 && f.sq == f.skv,
    "a bottom-right window with equal lengths is faulty; use cuDNN 9.10.2", "FE")
CUDNN_FRONTEND_RULE("hopper-head-dims", REFUSE, BACKWARD_16,
    f.arch() == 9 && f.version >= 91100 && f.version < 91300 && f.d > 128 && f.d <= 192 && f.dv > 64 && f.dv <= 128 && !f.dims(192, 128),
    "the backward pass of these head dims is faulty; use cuDNN 9.13.0", "FE#166")
CUDNN_FRONTEND_RULE("window-9.14", REFUSE, ALL_16,
    f.version == 91400 && f.left && !f.right && f.skv > 1024,
    "a window with no right bound gives NaN above 1024 keys; use cuDNN 9.15.0", "FE, TE#2344")
CUDNN_FRONTEND_RULE("block-mask-tiles", REFUSE, FORWARD,
    f.block_mask && f.version < 92600,
    "the tiles that a block mask hides are left uninitialized; use cuDNN 9.26.0", "FE")
CUDNN_FRONTEND_RULE("sm103-hang", REFUSE, FORWARD_16,
    f.sm == 103 && f.version / 100 == 921 && f.right && f.skv > 32768,
    "on SM103, causal attention over very long keys can hang; use another release", "TE#3285")
CUDNN_FRONTEND_RULE("mxfp8-9.23", REFUSE, ALL_8,
    f.mx && (f.version == 92300 || f.version == 92301),
    "MXFP8 gives Inf and NaN; use cuDNN 9.23.2", "TE#3173")
CUDNN_FRONTEND_RULE("mxfp8-decode", REFUSE, FORWARD_8,
    f.mx && f.sq == 1,
    "the heuristics crash on MXFP8 with one query, and no release is known to fix it", "measured")
CUDNN_FRONTEND_RULE("fp8-bf16-9.24", REFUSE, FORWARD_8,
    f.version / 100 == 924 && f.sm >= 100 && f.bf16_out && f.sq > 1 && f.skv >= 4096 && !f.bounded() && !f.paged && !f.ragged && !f.dropout,
    "a BFLOAT16 O is written as HALF; use cuDNN 9.25.0", "FE#414")
CUDNN_FRONTEND_RULE("score-mod-dbias", REFUSE, BACKWARD_16,
    f.arch() == 9 && f.dbias && f.scaled_gradient,
    "on SM90, dBias is taken after score_mod_bprop and so is wrong, and no release is known to fix it", "measured")
CUDNN_FRONTEND_RULE("ragged-wide", UNPACK_ALL, BACKWARD_16,
    f.arch() == 9 && f.ragged && f.widest() > 128 && !f.dims(192, 128) && f.version < 91900,
    "ragged tensors with a head dim above 128, other than 192 with 128, give wrong gradients", "measured")
CUDNN_FRONTEND_RULE("unequal-wide-heads", PAD_HEAD_DIM, BACKWARD_16,
    f.arch() == 9 && f.d > 0 && f.dv > 0 && f.d != f.dv && f.widest() > 192 && f.widest() <= 256,
    "on SM90, a head dim above 192 beside a smaller one gives wrong gradients", "measured")
CUDNN_FRONTEND_RULE("fp8-max", NATURAL_MAX, FORWARD_8,
    f.arch() == 9 && f.max && f.version < 92000,
    "on SM90, FP8 kernels give Max in base 2", "measured")
CUDNN_FRONTEND_RULE("kv-cache-ada", REFUSE, FORWARD,
    f.paged && f.sm == 89,
    "on SM89, paged caches give wrong values, and no release is known to fix it", "TE#1776")
