"""The faults that show in a graph of the grid, or in a sound graph with one tensor declared in another way."""

from ..variants import describe
from .registry import FATAL, faulty


def variant(row, name, *waived, **options):
    faulty(row, *waived, **options)(lambda graph: describe(graph, name))


variant("offset-strides", "attention-ragged-compact-backward: SDPA_BACKWARD offsets of K: every second")
variant("offset-types", "attention-ragged-compact: SDPA offsets of O: INT32", FATAL)
variant("length-types", "attention-ragged-compact-backward: SDPA_BACKWARD SEQ_LEN_Q: INT64", FATAL)
variant("double-operand", "matmul_fp8-scaled: MATMUL_FP8 Descale_A: DOUBLE")
variant("moe-strides", "moe_grouped_matmul-plain: MOE_GROUPED_MATMUL FirstTokenOffset: every second", since=91900)
variant("concatenate-inputs", "concatenate-virtual: CONCATENATE X: even gap")
variant("index-strides", "resample-max-index: RESAMPLE Index: every second")
variant("norm-parameter-types", "norm-adalayernorm: ADALAYERNORM BIAS: FLOAT")
variant("statistics-strides", "norm-layernorm-rank-3: LAYERNORM MEAN: outermost fastest for all alike")
variant("channel-sums", "dbn_weight: DBN_WEIGHT DBIAS: INT32")
variant("dbn-weight-data", "dbn_weight: POINTWISE IN_0: row", hidden_by=["fused-norm-strides"])
variant("fused-norm-strides", "batchnorm_inference: POINTWISE IN_0: column")
variant("filter-order", "conv_fprop-2d: CONV_FPROP W: column", hidden_by=["convolution-inputs"])
variant("integer-convolution", "fusion-integer-convolution: CONV_FPROP Y: INT32")
variant("strided-channel-bias", "conv_bias_relu: POINTWISE IN_1: every second", hidden_by=["convolution-results"])
variant("double-convolution", "fusion-integer-convolution: CONV_FPROP Y: DOUBLE")
variant("mixed-convolution", "fusion-convolution-epilogue: CONV_FPROP W: BFLOAT16", hidden_by=["convolution-tanh"])
variant("wgrad-channels", "convolution wgrad 12 (0231,0231,0231) gelu")
variant("convolution-inputs", "convolution fprop 16 (0123,0231,0231) gelu")
variant("convolution-broadcast", "convolution fprop 16 (0231,0231,0231) (0,0,1,0)")
variant("cublaslt-amax", "matmul_fp8-amax: MATMUL_FP8 C: HALF", FATAL)
variant("product-unit-stride", "product_epilogue [2,32,48] 012 [2,32,1] 102")
variant("elementwise-rank", "elementwise [32,48] 01 None")
variant("elementwise-order", "fusion-elementwise-image: POINTWISE IN_0: first two swapped")
variant("elementwise-unit-stride", "lone_sum [2,32,48] 021 [1,1,1]")
variant("elementwise-broadcast", "elementwise [2,32,48] 012 [1,1,48]")
variant("elementwise-gaps", "fusion-elementwise-batch#3: POINTWISE IN_1: even gap")
