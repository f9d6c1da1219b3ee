// Types and strides that cuDNN accepts and that all of its engines then ignore. They were seen on an H100.
// Rows of the table in table.h: id, cure, scope, condition, reason, source. At each tensor the first row is cured first.

// Attention. A head dim that does not fill 16 bytes is copied anyway, to pad it.
CUDNN_FRONTEND_RULE("offset-strides", COPY_OFFSETS, EVERY,
    f.is(" sdpa") && f.t->ragged_offset && !data(f.t->ragged_offset).is_packed() && f.wants(data(f.t->ragged_offset).type),
    "ragged offsets are read as packed", "measured")
CUDNN_FRONTEND_RULE("offset-types", COPY_OFFSETS, EVERY,
    f.at(" sdpa", "Q K V O dO dQ dK dV") && f.has_narrower_offsets() && f.arch() == 9 && f.wants(DataType_t::INT64),
    "on SM90, all ragged offsets but those of Stats are read in one type", "measured")
CUDNN_FRONTEND_RULE("length-strides", COPY, EVERY,
    f.at(" sdpa", "SEQ_LEN_Q SEQ_LEN_KV CU_SEQ_LEN_Q CU_SEQ_LEN_KV SINK_TOKEN DSINK_TOKEN") && !f.t->is_packed(),
    "lengths, the sink and its gradient are taken to be packed", "measured")
CUDNN_FRONTEND_RULE("length-types", COPY, EVERY,
    f.at(" sdpa", "SEQ_LEN_Q SEQ_LEN_KV") && f.t->type == DataType_t::INT64 && (f.is(" sdpa_backward ") || f.type_at("SEQ_LEN_Q") != f.type_at("SEQ_LEN_KV")) && f.arch() == 9 && f.wants(DataType_t::INT32),
    "on SM90, lengths are read as INT32 in the 16-bit backward pass, and in one type elsewhere", "measured")
CUDNN_FRONTEND_RULE("attention-strides", COPY, EVERY,
    f.at(" sdpa", "Q K V O dO dQ dK dV") && f.t->dim[3] * f.t->bits() % 128 == 0 && (f.t->stride[3] != 1 || !f.t->has_aligned_rows() || (!f.t->ragged_offset && f.expanded(*f.t))),
    "attention follows only a last stride of 1, and others that are positive multiples of 16 bytes", "measured, PT")
CUDNN_FRONTEND_RULE("attention-alignment", ALIGN, EVERY,
    f.at(" sdpa", "Q K V O dO dQ dK dV dBias"),
    "attention accesses 16 bytes at a time, whatever alignment is declared", "measured")
CUDNN_FRONTEND_RULE("bias-strides", COPY, EVERY,
    f.array && f.at(f.t->dim.back() > 1 ? " sdpa " : " sdpa", "Bias Dropout_mask") && (f.t->dim[3] > 1 ? f.t->stride[3] != 1 : !f.exactly(row_major)) && f.arch() == 9,
    "on SM90, the forward pass takes the last stride of the bias and of the dropout mask to be 1, and one of a single column to be packed", "measured")
CUDNN_FRONTEND_RULE("dbias-strides", COPY, EVERY,
    f.at(" sdpa_backward ", "dBias") && (f.t->stride[3] != 1 || !same_layout(f.t->dim, f.t->stride, row_major(f.t->dim))),
    "cuDNN has an engine only for a dBias that is packed and row-major", "measured")
CUDNN_FRONTEND_RULE("dbias-type", REFUSE, EVERY,
    f.at(" sdpa_backward ", "dBias") && f.t->type != f.type_at("Q") && f.arch() == 9,
    "on SM90, dBias is written in the type of Q, so it must have that type", "measured")
CUDNN_FRONTEND_RULE("fp8-key-type", REFUSE, EVERY,
    f.at(" sdpa_fp8_backward ", "K") && f.t->type != f.type_at("Q") && f.arch() == 9,
    "on SM90, the FP8 backward pass reads K in the type of Q, so it must have that type", "measured")

// Fusions.
CUDNN_FRONTEND_RULE("ragged-fusion", REFUSE, EVERY,
    f.site->is_stored && f.t->ragged_offset && f.generic && f.products < 2,
    "it is ragged, but outside attention cuDNN ignores the offsets; pad it", "measured")
CUDNN_FRONTEND_RULE("double-by-value", REFUSE, EVERY,
    f.t->type == DataType_t::DOUBLE && f.t->by_value && !f.t->constant && (f.at(" sdpa", "Dropout_scale") || f.is(" matmul_fp8 ") || (f.is(" pointwise ") && !f.is(" in_DOUBLE "))),
    "a DOUBLE scalar is read as FLOAT unless the arithmetic is in DOUBLE, so it must be FLOAT", "measured")
CUDNN_FRONTEND_RULE("double-operand", COPY, EVERY,
    f.t->type == DataType_t::DOUBLE && !f.t->by_value && (f.at(" sdpa", "Dropout_scale") || (f.at(" pointwise ", "IN_0 IN_1 IN_2") && !f.is(" in_DOUBLE "))) && f.wants(DataType_t::FLOAT),
    "a DOUBLE operand is read as FLOAT unless the arithmetic is in DOUBLE", "measured")
CUDNN_FRONTEND_RULE("batched-index", REFUSE, EVERY,
    !f.input && f.is(" GEN_INDEX ") && (f.is(" axis_0 ") || f.is(" axis_1 ")) && !f.site->is_nested && f.products == 1 && f.t->rank() == 3 && f.t->dim[0] > 1 && f.arch() == 9,
    "on SM90, beside a batched matmul, cuDNN counts wrongly along any axis but the last; pass the indices as a tensor", "measured")
CUDNN_FRONTEND_RULE("idle-reduction", NO_REDUCTION, EVERY,
    f.generic && !f.input && f.is(" reduction ") && !f.is(" MUL_NO_ZEROS ") && !f.port("GROUP_OFFSET") && f.t->dim == data(f.port("X")).dim && (f.products == 1 || f.convolved),
    "beside a matmul or a convolution, a reduction along no axis sums unrelated elements", "measured")
CUDNN_FRONTEND_RULE("expanded-batch", BROADCAST, EVERY,
    f.beside_product() && f.at(" matmul ", "A B") && f.covered_by(f.at(" matmul ", "A") ? "B" : "A", 2),
    "a matmul ignores a batch stride of 0", "measured")
CUDNN_FRONTEND_RULE("expanded-operand", BROADCAST, EVERY,
    f.generic && f.operand && f.at(" pointwise ", "IN_1") && !f.is("_BWD ") && f.covered_by("IN_0"),
    "a pointwise operation ignores a stride of 0", "measured")
CUDNN_FRONTEND_RULE("expanded-matrix", COPY, EVERY,
    f.beside_product() && f.input && f.expanded(*f.t, f.is(" matmul ")) && f.wants(f.by_columns() ? column_major : row_major),
    "a matmul and the operations beside it ignore a stride of 0", "measured")
CUDNN_FRONTEND_RULE("filter-gaps", COPY, EVERY,
    f.at(" conv_", "W DW") && !f.t->is_packed() && f.t->vector_count == 1 && f.wants_order_of(f.port(f.is("dgrad") ? "DX" : "X")),
    "a convolution takes only a packed filter", "measured")
CUDNN_FRONTEND_RULE("single-pixel-strides", RESTRIDE, EVERY,
    f.array && f.is(" conv_") && f.wants_pixels_in_order(),
    "a convolution tells a tensor's layout from its strides, those of the spatial axes of one element too", "measured")
CUDNN_FRONTEND_RULE("moe-strides", COPY, EVERY,
    f.at(" moe_", "FirstTokenOffset TokenIndex TokenKs") && !f.t->is_packed(),
    "the offsets and indices of a grouped matmul are read as packed", "measured")
CUDNN_FRONTEND_RULE("concatenate-inputs", COPY, EVERY,
    f.at(" concatenate ", "X") && (f.wants_order_of(f.port("Y")) || f.t->type != f.type_at("Y")) && f.wants(f.type_at("Y")),
    "the inputs of a concatenation are read in the result's type, and as packed in its order", "measured")
CUDNN_FRONTEND_RULE("index-strides", COPY, EVERY,
    f.at(" resample ", "Index") && f.wants_order_of(f.port("Y")),
    "the index of pooling is written packed, in the order of Y", "measured")
CUDNN_FRONTEND_RULE("image-alignment", ALIGN, EVERY,
    f.at(" concatenate ", "X") || f.at(" resample ", "X Y") || (f.beside_convolution() && f.fused() && f.site->alignment < 16),
    "concatenation, pooling and fused convolutions access wide words, whatever alignment is declared", "measured")

// Norms. The engines that fuse one with pointwise operations look only at the norm's own tensors.
CUDNN_FRONTEND_RULE("norm-scalar-types", REFUSE, EVERY,
    f.at("norm", "EPSILON MOMENTUM") && f.t->type != DataType_t::FLOAT && f.t->type != DataType_t::DOUBLE,
    "a norm's epsilon and momentum must be FLOAT or DOUBLE", "measured")
CUDNN_FRONTEND_RULE("norm-integer-results", REFUSE, EVERY,
    !f.input && f.at("norm", "DSCALE DBIAS Dscale Dbias MEAN INV_VARIANCE") && is_index_type(f.t->type),
    "a norm's statistics and the gradients of its parameters must be floating-point", "measured")
CUDNN_FRONTEND_RULE("norm-parameter-types", COPY, EVERY,
    f.at("norm", "SCALE BIAS MEAN INV_VARIANCE") && f.t->type != DataType_t::FLOAT && (is_index_type(f.t->type) || (f.gamma && !f.stored_gamma && f.at("norm ", "SCALE BIAS") && f.type_at("SCALE") != f.type_at("BIAS"))) && f.wants(DataType_t::FLOAT),
    "a norm reads integer parameters as floats, and layer and RMS norm read the bias in the scale's type", "measured")
CUDNN_FRONTEND_RULE("shifted-scale-bias", REFUSE, EVERY,
    f.stored_gamma && f.at("norm ", "BIAS") && f.t->type != data(f.stored_gamma).type,
    "the bias is read in the type of the scale before its shift, so it must have that type", "measured")
CUDNN_FRONTEND_RULE("scale-shift", REFUSE, EVERY,
    f.gamma && f.at(" pointwise ", "IN_0 IN_1") && !f.array && f.port("OUT_0") == f.gamma && (!f.t->by_value || is_index_type(f.t->type)),
    "a scalar that is added to a norm's scale must be floating-point and passed by value", "measured")
CUDNN_FRONTEND_RULE("statistics-strides", COPY, EVERY,
    (f.at("layernorm", "MEAN INV_VARIANCE") || f.at(" rmsnorm", "INV_VARIANCE")) && f.wants_order_of(f.port("X")),
    "the statistics of layer and RMS norm are taken to be packed in the order of X", "measured")
CUDNN_FRONTEND_RULE("norm-layouts", COPY, EVERY,
    f.array && f.is("norm") && (f.wants_layout_of({"X", "Y", "DY", "DX"}) || f.wants_layout_of({"SCALE", "BIAS", "DSCALE", "DBIAS", "Dscale", "Dbias"}) || f.wants_layout_of({"MEAN", "INV_VARIANCE"})),
    "a norm takes one layout for its data and their gradients, one for its parameters and one for its statistics", "measured")
CUDNN_FRONTEND_RULE("norm-gradient-type", REFUSE, EVERY,
    (f.at(" batchnorm_backward ", "DX") || f.at(" instancenorm_backward ", "DX")) && f.t->type != f.type_at("X"),
    "batch and instance norm write DX in the type of X, so it must have that type", "measured")
CUDNN_FRONTEND_RULE("channel-sums", COPY, EVERY,
    (f.at(" genstats ", "SUM SQ_SUM") || f.at(" dbn_weight ", "DSCALE DBIAS EQ_SCALE_DY EQ_SCALE_X EQ_BIAS")) && (f.t->type != DataType_t::FLOAT || !f.t->is_packed()) && f.wants(DataType_t::FLOAT),
    "the results of genstats and dbn_weight are written as packed FLOAT", "measured")
CUDNN_FRONTEND_RULE("channel-extent", COPY, EVERY,
    f.array && f.for_channels() && (f.is(" instancenorm") || f.is(" batchnorm") || f.is(" bn_finalize ") || f.is(" genstats ") || f.is(" dbn_weight ")) && f.t->stride[0] != f.t->dim[1] && f.wants(channels_last),
    "the first stride of a tensor with one value for each channel is taken for its size", "measured")
CUDNN_FRONTEND_RULE("dbn-weight-data", COPY, EVERY,
    f.at(" dbn_weight ", "X DY") && !f.exactly(channels_last),
    "dbn_weight takes its data to be packed and channels-last", "measured")
CUDNN_FRONTEND_RULE("fused-norm-type", REFUSE, EVERY,
    f.array && is_real(f.normed) && f.is(" pointwise ") && f.t->bits() > 8 && f.t->dim == data(f.normed).dim && f.t->type != data(f.normed).type,
    "beside a batch norm, a tensor with the dims of X is accessed in X's type, so it must have that type", "measured")
CUDNN_FRONTEND_RULE("fused-norm-strides", COPY, EVERY,
    f.array && f.normed && f.is(" pointwise ") && f.t->bits() > 8 && (is_real(f.normed) && f.t->dim == data(f.normed).dim ? f.wants_order_of(f.normed) : !f.t->is_packed()),
    "beside a batch norm, pointwise tensors are taken to be packed in the order of X", "measured")
CUDNN_FRONTEND_RULE("special-convolution", COPY, EVERY,
    f.array && f.convolved && !f.generic && (f.is(" conv_") || (f.is(" pointwise ") && !f.normed)) && f.t->vector_count == 1 && f.t->reordering == TensorReordering_t::NONE && !same_layout(f.t->dim, f.t->stride, channels_last(f.t->dim)),
    "beside genstats, dbn_weight or a concatenation, a convolution takes its tensors to be packed and channels-last", "measured")
CUDNN_FRONTEND_RULE("norm-alignment", ALIGN, EVERY,
    f.at("norm", "X Y DX DY SCALE BIAS DSCALE DBIAS Dscale Dbias") || f.at(" instancenorm", "MEAN INV_VARIANCE") || (f.array && f.is(" pointwise ") && (f.normed ? f.t->bits() > 8 : f.gamma && f.port("OUT_0") == f.gamma)),
    "norms access wide words, whatever alignment is declared", "measured")
