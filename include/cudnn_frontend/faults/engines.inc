// Graphs that some engines accept and get wrong, as seen on an H100. Those engines are barred. If none is left, the
// graph is lowered again with the cures of these rows. The fusion engines accept strides that they ignore, so their
// rows name the layouts that runs have proved.
// Rows of the table in table.h: id, cure, engines, condition, reason, source.

// Convolutions.
CUDNN_FRONTEND_RULE("filter-order", COPY, PRECOMPILED,
    f.array && f.at(" conv_", "W DW") && !f.follows(channels_last) && !f.follows(row_major),
    "it needs a row-major or channels-last filter", "measured")
CUDNN_FRONTEND_RULE("integer-convolution", BAR, PRECOMPILED,
    f.array && f.is(" conv_") && f.t->type == DataType_t::INT32,
    "it misreads the scale of INT32 results", "measured")
CUDNN_FRONTEND_RULE("strided-channel-bias", COPY, PRECOMPILED,
    f.beside_convolution() && f.operand && f.for_channels() && !f.t->is_packed(),
    "it needs a packed bias", "measured")
CUDNN_FRONTEND_RULE("convolution-tanh", CUT_TANH, PRECOMPILED,
    f.generic && f.convolved && !f.input && f.is(" TANH_FWD "),
    "its tanh gives NaN for large sums", "measured")
CUDNN_FRONTEND_RULE("dgrad-in-16-bits", BAR, ENGINE_25,
    f.at(" conv_dgrad ", "DX") && is_16_bit_float(f.t->type),
    "it rounds each partial sum to 16 bits", "measured")
CUDNN_FRONTEND_RULE("wgrad-in-16-bits", BAR, ENGINE_20,
    f.at(" conv_wgrad ", "DW") && is_16_bit_float(f.t->type),
    "it rounds each partial sum to 16 bits", "measured")
CUDNN_FRONTEND_RULE("wgrad-in-parts", BAR, ENGINE_47,
    f.at(" conv_wgrad ", "DW") && is_16_bit_float(f.t->type),
    "it rounds each partial sum to 16 bits", "measured")
CUDNN_FRONTEND_RULE("depthwise-wgrad", BAR, ENGINE_61,
    f.at(" conv_wgrad ", "DW") && f.alone_in_16_bits(),
    "its error is that of sums in 16 bits", "measured")
CUDNN_FRONTEND_RULE("direct-dgrad", BAR, ENGINE_2,
    f.at(" conv_dgrad ", "DX") && f.alone_in_16_bits(),
    "its error is that of sums in 16 bits", "measured")
CUDNN_FRONTEND_RULE("winograd-fprop", BAR, ENGINE_6,
    f.at(" conv_fprop ", "Y") && f.alone_in_16_bits(),
    "Winograd's transforms magnify its rounding errors", "measured")
CUDNN_FRONTEND_RULE("winograd-dgrad", BAR, ENGINE_7,
    f.at(" conv_dgrad ", "DX") && f.alone_in_16_bits(),
    "Winograd's transforms magnify its rounding errors", "measured")
CUDNN_FRONTEND_RULE("winograd-wgrad", BAR, ENGINE_17,
    f.at(" conv_wgrad ", "DW") && !f.fused(),
    "Winograd's transforms magnify its rounding errors", "measured")
CUDNN_FRONTEND_RULE("fourier-fprop", BAR, ENGINE_3,
    f.at(" conv_fprop ", "Y") && f.alone_in_16_bits(),
    "its Fourier transform spreads the error of large pixels over the image", "measured")
CUDNN_FRONTEND_RULE("fourier-dgrad", BAR, ENGINE_50,
    f.at(" conv_dgrad ", "DX") && f.alone_in_16_bits(),
    "its Fourier transform spreads the error of large pixels over the image", "measured")
CUDNN_FRONTEND_RULE("convolution-result-types", BAR, ENGINE_8,
    f.beside_convolution() && f.fused() && f.narrows && !f.input && f.t->type == DataType_t::FLOAT,
    "beside a narrower result, it rounds a FLOAT one to that type", "measured")
CUDNN_FRONTEND_RULE("double-convolution", BAR, COMPILED,
    f.array && f.is(" conv_") && f.t->type == DataType_t::DOUBLE,
    "it has no DOUBLE", "measured")
CUDNN_FRONTEND_RULE("mixed-convolution", BAR, COMPILED,
    f.at(" conv_", "W X") && is_16_bit_float(f.t->type) && is_real(f.port(f.is("fprop") ? "X" : "DY")) && is_16_bit_float(f.type_at(f.is("fprop") ? "X" : "DY")) && f.t->type != f.type_at(f.is("fprop") ? "X" : "DY"),
    "it needs both operands in one type", "measured")
CUDNN_FRONTEND_RULE("wgrad-channels", BAR, COMPILED,
    f.array && f.at(" conv_wgrad ", "X DY") && f.follows(channels_last) && f.t->is_packed() && !f.t->has_aligned_rows(),
    "it needs channels in multiples of 16 bytes", "measured")
CUDNN_FRONTEND_RULE("convolution-inputs", COPY, COMPILED,
    f.array && f.input && f.is(" conv_") && (f.expanded(*f.t, true) || !(f.follows(channels_last) ? f.t->is_packed() || (f.t->has_aligned_rows() && !f.filter_gradient) : !f.fused() && !f.filter_gradient && !f.data_gradient && is_16_bit_float(f.t->type) && f.follows(row_major) && f.t->is_packed())),
    "it needs no stride of 0, and channels-last with gaps only in multiples of 16 bytes; for the gradient of a filter, no gaps. A plain forward pass in 16 bits may be packed and row-major", "measured")
CUDNN_FRONTEND_RULE("convolution-alignment", COPY, COMPILED,
    f.beside_convolution() && !f.fused() && f.site->alignment < 16,
    "it needs an alignment of 16", "measured")
CUDNN_FRONTEND_RULE("convolution-broadcast", COPY, COMPILED,
    f.beside_convolution() && f.operand && broadcasts_to(f.t->dim, data(f.convolved).dim) && f.t->dim != data(f.convolved).dim && (f.filter_gradient ? f.convolved->get_volume() > data(f.convolved).dim[0] * data(f.convolved).dim[1] || !(f.for_channels() || f.for_pixels()) : !f.for_channels() && !f.for_pixels()) && f.wants_dims_of(f.port("OUT_0")),
    "it broadcasts only a scalar, [1,C,1,1] and, beside a forward pass, [N,1,H,W]; beside the gradient of a filter only a scalar", "measured")
CUDNN_FRONTEND_RULE("convolution-reduction", BAR, COMPILED,
    f.beside_convolution() && !f.input && f.is(" reduction ") && !f.keeps_pixels_together(),
    "it reduces all the pixels or none, and of the gradient of a filter with several pixels only everything", "measured")
CUDNN_FRONTEND_RULE("convolution-results", COPY, COMPILED,
    f.beside_convolution() && (f.operand || !f.input) && !f.exactly(channels_last) && !(f.operand && f.for_channels() && f.t->is_packed()) && (f.fused() || !f.exactly(row_major)),
    "it needs results and pointwise operands packed and channels-last, on the axes of one element too", "measured")

// Products.
CUDNN_FRONTEND_RULE("cublaslt-alignment", BAR, CUBLASLT,
    f.beside_product() && f.site->alignment < 16,
    "it needs an alignment of 16", "measured")
CUDNN_FRONTEND_RULE("cublaslt-batch", BAR, CUBLASLT,
    f.version < 91900 && f.generic && f.at(" matmul ", "A B") && f.t->rank() > 2 && f.t->dim[0] < data(f.port("C")).dim[0] && (f.t->dim[0] > 1 || f.at(" matmul ", "B")),
    "it steps through the batch of an operand that has a smaller one", "measured")
CUDNN_FRONTEND_RULE("cublaslt-batched-bias", BAR, CUBLASLT,
    f.beside_product() && f.operand && f.t->rank() == 3 && f.t->dim[0] > 1 && (f.t->dim[1] == 1 || f.t->dim[2] == 1),
    "it adds the first row or column of a batch of them to every matrix", "measured")
CUDNN_FRONTEND_RULE("cublaslt-clips", BAR, CUBLASLT,
    f.products > 0 && !f.input && (f.is(" clipped ") || f.is(" leaky ")),
    "it ignores the clips and the slope of a ReLU", "measured")
CUDNN_FRONTEND_RULE("cublaslt-gelu", BAR, CUBLASLT,
    f.generic && f.products == 1 && !f.input && (f.is(" GELU_FWD ") || f.is(" GELU_BWD ")),
    "it computes GELU by the tanh approximation", "measured")
CUDNN_FRONTEND_RULE("cublaslt-amax", BAR, CUBLASLT,
    f.beside_product() && !f.input && f.takes_amax && f.t->type == DataType_t::HALF && is_8_bit_float(data(f.factor).type),
    "it fails on a HALF result with its amax", "measured")
CUDNN_FRONTEND_RULE("cublaslt-long-sums", BAR, CUBLASLT,
    f.beside_product() && f.narrows && data(f.factor).dim.back() > 1 && !f.operand && !f.t->has_aligned_rows(),
    "unless rows are multiples of 16 bytes, it rounds the parts of a sum to the type of the result", "measured")
CUDNN_FRONTEND_RULE("cublaslt-narrowing", BAR, CUBLASLT,
    f.site->is_stored && f.generic && f.products == 1 && !f.input && data(f.factor).type == DataType_t::FLOAT && f.t->type != DataType_t::FLOAT,
    "it writes the product of FLOAT operands as FLOAT", "measured")
CUDNN_FRONTEND_RULE("same-operands", BAR, COMPILED,
    f.generic && f.input && (f.is(" matmul ") || f.is(" conv_")) && f.site->tensor == f.port(f.is(" matmul ") ? "A" : f.is("fprop") ? "X" : "DY") && !listed(f.site->port, f.is("wgrad") ? "DY" : "A X DY"),
    "it reads one tensor wrongly as both operands", "measured")
CUDNN_FRONTEND_RULE("float-prologue", BAR, COMPILED,
    f.beside_product() && f.operand && !f.follows_core() && f.multiplies_floats && f.t->type != DataType_t::FLOAT,
    "before a product of FLOAT operands, it misreads a tensor of another type", "measured")
CUDNN_FRONTEND_RULE("fp8-prologue", BAR, COMPILED,
    f.generic && f.products == 1 && data(f.factor).bits() == 8 && (f.operand ? !f.follows_core() && f.t->bits() != 8 : f.is_glue() && volume(f.t->dim) == 1 && f.serves(" matmul ", "A B")),
    "before an 8-bit product, it misreads a wider tensor, and an operand of one element", "measured")
CUDNN_FRONTEND_RULE("prologue-poles", BAR, COMPILED,
    f.generic && f.topology.cores == 1 && f.is_glue() && f.topology.feeds_core(*f.site) && (f.is(" RECIPROCAL ") || f.is(" LOG ") || f.is("SQRT ") || f.is(" POW ") || f.is(" MOD ") || (f.is(" DIV ") && f.port("IN_1")->get_volume() > 1)),
    "it applies what comes before a matmul or a convolution to the zeros that fill a tile, and sums the NaN", "measured")
CUDNN_FRONTEND_RULE("product-reduction", COPY, COMPILED,
    f.beside_product() && f.reduces && !f.at(" matmul ", "A B") && (f.input ? f.by_columns() && f.t->dim == data(f.product).dim : f.is(" reduction ") ? !same_layout(f.t->dim, f.t->stride, row_major(f.t->dim)) : f.by_columns()),
    "with a reduction it needs row-major operands and results, and that of the reduction packed", "measured")
CUDNN_FRONTEND_RULE("product-unit-stride", COPY, COMPILED,
    f.beside_product() && (f.operand || !f.input) && !f.has_unit_stride(f.input),
    "it needs a stride of 1 along the rows or the columns", "measured")
CUDNN_FRONTEND_RULE("product-vectors", COPY, COMPILED,
    f.beside_product() && !f.operand && (f.odd_vector() || (!f.input && f.t->dim.back() == 1 && f.t->stride.back() != 1)) && f.wants(f.input && f.by_columns() ? column_major : row_major),
    "it needs the axis of 1 of a vector to have the stride of a packed row or column, and a result of one column to be row-major", "measured")

// Only pointwise operations and reductions. The engine takes rank 3 as the result of a batched product, and higher
// ranks as that of a convolution.
CUDNN_FRONTEND_RULE("elementwise-rank", BAR, ELEMENTWISE,
    f.elementwise() && f.rank() < 3,
    "it needs rank 3 or more, so put a dim of 1 in front", "measured")
CUDNN_FRONTEND_RULE("elementwise-results", BAR, ELEMENTWISE,
    f.elementwise() && !f.input && f.is(" pointwise ") && (volume(f.t->dim) < f.largest->get_volume() || (f.is_wider_than("IN_0") && f.is_wider_than("IN_1") && f.is_wider_than("IN_2"))),
    "it writes no pointwise result that is smaller than another tensor, or larger than each of its operands", "measured")
CUDNN_FRONTEND_RULE("elementwise-gradients", BAR, ELEMENTWISE,
    f.elementwise() && f.operand && f.is("_BWD ") && volume(f.t->dim) < f.port("OUT_0")->get_volume(),
    "the backward pass of an activation broadcasts neither operand", "measured")
CUDNN_FRONTEND_RULE("elementwise-order", COPY, ELEMENTWISE,
    f.elementwise() && f.rank() > 3 && (!f.follows(channels_last) || f.expanded(*f.t) || (f.t->dim != data(f.largest).dim && !f.t->is_packed())),
    "it needs channels-last, and no gaps in a tensor that is broadcast or reduced", "measured")
CUDNN_FRONTEND_RULE("elementwise-unit-stride", COPY, ELEMENTWISE,
    f.elementwise() && f.rank() == 3 && (!f.has_unit_stride(f.t->dim != data(f.largest).dim) || f.expanded(*f.t) || (f.at(" reduction ", "X") && f.t->stride.back() != 1)),
    "it needs a stride of 1 along the rows or the columns, and along the columns of what it reduces", "measured")
CUDNN_FRONTEND_RULE("elementwise-vectors", COPY, ELEMENTWISE,
    f.elementwise() && f.rank() == 3 && f.t->rank() == 3 && f.t->dim[0] > 1 && f.odd_vector(),
    "with a batch above 1, it needs the axis of 1 of a vector to have the stride of a packed row or column", "measured")
CUDNN_FRONTEND_RULE("elementwise-broadcast", COPY, ELEMENTWISE,
    f.elementwise() && f.rank() == 3 && data(f.largest).dim[0] > 1 && !f.is_matrix() && !(f.t->dim[0] > 1 && volume(f.t->dim) > f.t->dim[0]) && (!f.operand || f.wants_dims_of(f.largest)),
    "with a batch above 1 it broadcasts along one axis or all, so merge the batch into the rows", "measured")
CUDNN_FRONTEND_RULE("elementwise-gaps", COPY, ELEMENTWISE,
    f.elementwise() && f.rank() == 3 && !f.is_matrix() && !f.t->is_packed(),
    "it needs broadcast operands packed", "measured")

// Attention. The kernels for one query need none of the cures for lengths and scales, but this one is for any number.
CUDNN_FRONTEND_RULE("general-decode", BAR, ENGINE_2,
    f.at(" sdpa ", "Q") && f.t->dim[2] == 1 && (f.port("SEQ_LEN_KV") || f.port("CU_SEQ_LEN_KV") || f.port("Attn_scale")) && f.arch() == 9,
    "with one query too, it reads beyond the lengths, skips sequences with no keys and needs a scale above 0", "measured")

// Pooling.
CUDNN_FRONTEND_RULE("bfloat16-pooling", COPY, ENGINE_3,
    f.at(" resample ", "X Y") && f.t->type == DataType_t::BFLOAT16 && f.wants(DataType_t::FLOAT),
    "it accesses BFLOAT16 as FLOAT", "measured")
