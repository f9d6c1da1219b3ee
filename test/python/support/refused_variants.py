"""The variants that are refused on an H100, with the words of each refusal. Every other one must run."""

import re

_TYPE = "(HALF|BFLOAT16|FLOAT|DOUBLE|INT32|INT64)"

# A pattern for the name, and one for the message. The first row that matches counts.
INVALID = {
    r"SDPA Q: BFLOAT16 for all alike": None,  # That is all four tensors.
    r"SDPA(_BACKWARD)? d?[QKVO]: " + _TYPE: "must have one type|takes HALF or BFLOAT16",
    r"SDPA_FP8(_BACKWARD)? ([QKV]|dO): HALF": "takes FP8_E4M3 or FP8_E5M2",
    r"SDPA_FP8_BACKWARD [QK]: FP8_E5M2": "reads K in the type of Q",
    r"SDPA\w* (Attn_scale|Stats|Max|Sum_exp|D?SINK_TOKEN|Amax_\w+|(Des|S)cale_\w+): " + _TYPE: "it must be FLOAT",
    r"SDPA\w* (SEQ_LEN_\w+: FLOAT|Page_table_.: (INT64|FLOAT))": "it must be INT32",
    rf"SDPA_BACKWARD (dBias: {_TYPE}|Bias: {_TYPE} for all alike)": "dBias is written in the type of Q",
    r"Amax_\w+: other side|(SDPA\w* Descale_Q|amax.* Descale_A): other side for all alike": "cannot be passed by value",
    r"softcap.*POINTWISE IN_1: DOUBLE": r"\[double-by-value\]",
    r"EPSILON: other side|zero_centered.*IN_1: other side for all alike": "is read on the host",
    r"SLICE X: (?!misaligned)": "Y .*(is a view of X|must be)",
    r"ACCUM_COUNT: INT32": "must be INT64",
    r"FirstTokenOffset: FLOAT|TokenIndex: " + _TYPE: "must be INT32",
    r"FREQS: " + _TYPE: "must be FLOAT",
    r"rope_into_attention.*(OUTPUT: \w*FLOAT|INPUT: FLOAT for all alike)": "must have one type|takes HALF or BFLOAT16",
    r"(^transpose#|^reshape_logical#).* X: " + _TYPE: "keeps the type",
}
# These are valid, but some release of cuDNN has no engine, and no split plan can stand in.
WITHOUT_ENGINE = {
    r"SDPA_FP8 [QKV]: FP8_E5M2": "need to have the same datatype",
    r"SDPA_BACKWARD offsets of Stats: INT32": "must have all ragged offs",
    r"MOE_GROUPED_MATMUL (Token|Weight): " + _TYPE: "is_input_compute_type_match",
    r"MOE_GROUPED_MATMUL (Token|Output): (channels-last|every second)": "NOT_SUPPORTED_LAYOUT",
    r"MOE_GROUPED_MATMUL Weight: (row|outermost fastest|first two swapped|every second)": "NOT_SUPPORTED_LAYOUT",
    r"bilinear.*(X: (HALF|DOUBLE)|Y: (HALF|DOUBLE|INT32))": "COMPILATION_FAILED|NOT_SUPPORTED_DATA_TYPE",
    r"MOE_GROUPED_MATMUL_BWD": "cublasLt",
}


def words_for(table, name):
    """None if the table does not refuse the variant."""
    return next((words for pattern, words in table.items() if re.search(pattern, name)), None)
