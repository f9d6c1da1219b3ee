// Arrangements of operations that cuDNN accepts and then runs only in part, as seen on an H100. Such a graph is split.
// Rows of the table in table.h: id, cure, scope, condition, reason, source.

CUDNN_FRONTEND_RULE("convolution-with-matmul", SPLIT, EVERY,
    f.convolved && f.is(" matmul "),
    "cuDNN's heuristics crash on a convolution and a matmul in one graph", "measured")
CUDNN_FRONTEND_RULE("beside-attention", SPLIT, EVERY,
    f.attends && !f.input && !f.site->is_nested && (f.is_glue() ? f.follows_core() || f.is(" reduction ") || f.site->is_stored || f.serves(" sdpa", "Q K V O dO Stats") : f.is(" matmul") || f.is(" conv_") || f.is("norm")),
    "cuDNN takes what comes before or after attention for a part of it, or crashes", "measured")
// Attention's backward pass, written out with a saved softmax, has four products in two pieces, and an engine of its own.
CUDNN_FRONTEND_RULE("separate-pieces", SPLIT, EVERY,
    !f.input && !f.topology.is_joined(*f.site) && (f.topology.cores > 0 || f.reduces || !f.generic) && !(f.products == 4 && f.rank() == 4 && f.reduces) && !f.is_inverse_scale(),
    "of operations that share no result, an engine runs only some", "measured")
// No run shows a fault where such a result leads on to the others, so a v0 graph, which cannot be split, keeps its engines.
CUDNN_FRONTEND_RULE("side-result", SPLIT, EVERY,
    f.site->node && f.topology.cores == 1 && !f.normed && f.is_glue() && f.site->is_stored && !f.follows_core() && !f.is_inverse_scale(),
    "an engine writes no result that comes before its matmul, convolution or norm", "measured")
// Splitting would take the norm from cuDNN, whose engines fuse it with the conversion to FP8 and the amax.
CUDNN_FRONTEND_RULE("inverse-scale", CUT_QUOTIENT, EVERY,
    f.is_inverse_scale(),
    "of a quotient beside a norm, the engines write only the inverse of the result's scale, and fail unless the dividend is 1", "measured")
CUDNN_FRONTEND_RULE("widened-result", SPLIT, EVERY,
    f.topology.cores == 1 && !f.normed && f.input && !f.site->is_nested && f.is(" pointwise ") && f.topology.follows_core(f.site->tensor) && volume(f.t->dim) < f.port("OUT_0")->get_volume(),
    "an engine does not broadcast the result of its matmul, convolution or norm", "measured")
CUDNN_FRONTEND_RULE("beside-norm-gradient", SPLIT, EVERY,
    f.norm_gradient && !f.input && !f.is("norm_backward ") && !f.is(" slice ") && !f.serves("norm_backward ", "SCALE") && !(f.version >= 92100 && f.operations <= 3 && f.is(" pointwise ADD ") && f.follows_core() && f.t->dim == data(f.largest).dim),
    "the backward engines of layer, RMS and instance norm skip other operations, but for a shift of the scale and, from cuDNN 9.21, a sum with DX", "measured, TE")
CUDNN_FRONTEND_RULE("norm-rows", SPLIT, EVERY,
    (f.at("layernorm", "X") || f.at(" rmsnorm", "X")) && !f.expanded(*f.t) && f.has_scattered_rows(),
    "layer and RMS norm take the fastest axes for the normalized ones if the sizes allow it", "measured")
CUDNN_FRONTEND_RULE("shared-identity", SPLIT, EVERY,
    f.topology.cores == 1 && f.generic && f.input && f.topology.follows_core(f.site->tensor) && f.is_shared() && (f.is(" IDENTITY ") || (f.is(" reduction ") && f.t->dim == data(f.port("Y")).dim)),
    "an engine leaves out a copy of a result that has another use too", "measured")
CUDNN_FRONTEND_RULE("scaled-fp8-gradient", SPLIT, EVERY,
    f.input && f.products == 1 && f.site->tensor == f.product && f.is(" MUL ") && data(f.factor).bits() == 8 && f.serves("_BWD ", "IN_0 IN_1", f.port("OUT_0")),
    "cuDNN's heuristics crash on an FP8 product with one scale and then the backward pass of an activation", "measured")
CUDNN_FRONTEND_RULE("leaky-clips", SPLIT, EVERY,
    f.is_glue() && f.is(" clipped ") && f.is(" leaky "),
    "a ReLU with a slope gets its clips wrong", "measured")
