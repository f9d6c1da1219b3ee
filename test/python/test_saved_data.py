"""Saved data as people's files hold it, damaged blobs, and the limits on both."""

import json
import struct
from pathlib import Path

import pytest

import cudnn
from support.graphs import matmul_bias_gelu, run_python
from support.planning import new_graph, plan

NotSupported = cudnn.cudnnGraphNotSupportedError
FIXTURES = Path(__file__).parents[1] / "fixtures"
NAME = '<script>"größe"</script> \\ 层 🙂 [{,' + "[" * 40 + "7" * 200


@pytest.fixture
def text(graph):
    matmul_bias_gelu(graph).a.set_name(NAME)
    return repr(graph)


def read(data):
    graph = cudnn.pygraph()
    graph.deserialize(data)
    return repr(graph)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_file_reads_the_same_in_every_encoding_of_json(text, encoding, mark):
    data = (mark + text.replace("\n", "\r\n") + "\r\n").encode(encoding)
    assert [read(form(data)) for form in (bytes, bytearray, memoryview, list)] == [text] * 4


def test_text_may_begin_with_a_byte_order_mark(text):
    assert read("\ufeff" + text) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32-be"])
def test_the_limits_are_checked_before_parsing_in_every_encoding(encoding):
    """The text is no JSON from its first character, which a parser would report."""
    with pytest.raises(NotSupported, match="nested deeper"):
        read(("?" + "[" * 100).encode(encoding))


@pytest.mark.parametrize("options", [{"sort_keys": True}, {"indent": "\t"}, {"separators": (",", ":")}])
def test_json_reads_the_same_after_another_program_rewrote_it(text, options):
    assert json.loads(text)["tensors"][0]["name"] == NAME
    assert read(json.dumps(json.loads(text), **options)) == text


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.encode("cp1252", "replace"), "UTF-8.*byte 0xf6"),
        (lambda text: text.encode("utf-16")[:-1], "truncated data"),
        (lambda text: text.encode()[:300], "no JSON graph.*line \\d"),
        (lambda text: (text + text).encode(), "Extra data"),
        (lambda text: b"{i\x12cudnn_backend_dataSi\x01\xff}", "no plan blob.*serialize it again"),
        (lambda text: b"", "data is empty"),
        (lambda text: b"CUDN", "blob is truncated"),
        (lambda text: text.replace('"sm_count": -1', '"sm_count": ' + "9" * 101), "100 digits"),
        (lambda text: text.replace('"sm_count": -1', '"sm_count": ' + "9" * 100), '"sm_count" must be an integer'),
    ],
)
def test_other_data_is_refused_with_the_cause(graph, text, damage, cause):
    with pytest.raises(NotSupported, match=cause):
        graph.deserialize(damage(text))
    assert repr(graph) == text


def test_every_option_of_format_version_1_still_opens_whole():
    graphs = json.loads((FIXTURES / "options_v1.json").read_bytes())
    assert len(graphs) == 28
    for saved in graphs.values():
        loaded = json.loads(read(json.dumps(saved)))
        assert all(loaded[part] == saved[part] for part in ("context", "tensors", "nodes"))


def test_matmul_fp8_computes_in_float_after_a_round_trip_too():
    def described(**options):
        graph = cudnn.pygraph(io_data_type=cudnn.data_type.FP8_E4M3, compute_data_type=cudnn.data_type.HALF)
        a, scale = graph.tensor([1, 16, 16]), graph.tensor([1, 1, 1])
        graph.matmul_fp8(a, a, scale, scale, **options)
        return graph

    assert json.loads(read(repr(described())))["nodes"][0]["compute_data_type"] == "FLOAT"
    assert described().key() != described(compute_data_type=cudnn.data_type.HALF).key()


def sealed(body):
    """A blob with a true header."""
    checksum = 0xCBF29CE484222325
    for byte in body:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return b"CUDNNFEP" + struct.pack("<3Q", 1, len(body), checksum) + body


def test_a_blob_with_a_true_checksum_is_refused_if_a_field_is_missing_or_no_number(graph):
    body = (FIXTURES / "matmul_plan_v1.bin").read_bytes()[32:]
    sm, uid = (struct.pack("<Q", len(key)) + key for key in (b"sm", b"uid"))
    at, (fields,) = body.index(sm), struct.unpack_from("<Q", body, 1)
    with pytest.raises(NotSupported, match='"sm" is missing'):
        graph.deserialize(sealed(body[:1] + struct.pack("<Q", fields - 1) + body[9:at] + body[at + len(sm) + 9 :]))
    at = body.index(uid) + len(uid)
    with pytest.raises(NotSupported, match='"uid" must be an integer, not "one"'):
        graph.deserialize(sealed(body[:at] + b"\4" + struct.pack("<Q", 3) + b"one" + body[at + 9 :]))


def test_a_second_blob_replaces_all_of_the_first(graph):
    for uid, rows in (100, 72), (200, 8):
        source = new_graph(cudnn)
        matmul_bias_gelu(source, m=rows).a.set_uid(uid)
        graph.deserialize(plan(cudnn, source).serialize())
        assert graph.key() == source.key()
    assert graph.query_tensor_attributes_of_uid(200).get_dim() == [2, 8, 40]
    with pytest.raises(RuntimeError, match="no tensor with uid 100"):
        graph.query_tensor_attributes_of_uid(100)


def graph_json(tensors=(), nodes=()):
    return json.dumps({"json_version": 1, "context": {}, "tensors": list(tensors), "nodes": list(nodes)})


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (lambda count: graph_json(nodes=[0] * count), 200_000, "limit of 200000 nodes"),
        (lambda count: graph_json(nodes=[{"score_mod": {"nodes": [0] * (count - 1)}}]), 200_000, "200000 nodes"),
        (lambda count: graph_json(tensors=[0] * count), 500_000, "limit of 500000 tensors"),
        (lambda count: graph_json(nodes=[{"name": "n", "dim": [1] * count}]), 64, "\"dim\" of 'n' has 65 entries"),
        (lambda count: "[" * count + "]" * count, 32, "limit of 32 levels"),
    ],
)
def test_each_limit_is_where_the_manual_says(make, limit, words):
    with pytest.raises(NotSupported, match=r"expected an object|\"tag\" is missing"):
        read(make(limit))
    with pytest.raises(NotSupported, match=words):
        read(make(limit + 1))


def test_json_that_could_not_be_read_back_comes_with_a_warning(graph, capfd):
    x = graph.tensor([1] * 64, name="x")
    read(repr(graph))
    assert capfd.readouterr().err == ""
    x.set_dim([1] * 65)
    assert json.loads(repr(graph))["tensors"][0]["dim"] == [1] * 65
    assert "cannot be read back: \"dim\" of 'x' has 65 entries" in capfd.readouterr().err


UNDER_A_CAP = """
import resource, struct, cudnn

def refuse(data):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20), hard))
    try:
        graph.deserialize(data)
    except cudnn.cudnnGraphNotSupportedError as error:
        print(str(error).partition("limit of ")[2])
    resource.setrlimit(resource.RLIMIT_AS, (hard, hard))

graph = cudnn.pygraph()
refuse("[" + "{}," * 7_999_999 + "{}]")
refuse(b"[" + b"[]," * 7_999_999 + b"[]]")
refuse('{"a":' * 2_000_000)
refuse("1" * 20_000_000)
refuse(" " * (2**28 + 1))
refuse(bytearray(2**28 + 1))
body = b"\\5" + struct.pack("<Q", 8_000_000)
checksum = 0xCBF29CE484222325
for byte in body:
    checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
checksum = checksum * pow(0x100000001B3, 8_000_000, 2**64) % 2**64  # For the zeros, each of which is a null.
refuse(b"CUDNNFEP" + struct.pack("<3Q", 1, 8_000_009, checksum) + body + bytes(8_000_000))
"""


def test_data_past_the_limits_is_refused_under_a_cap_on_memory():
    values, size = "8000000 values", "268435456 bytes"
    expected = [values, values, "32 levels", "100 digits in a number", size, size, values]
    assert run_python("-c", UNDER_A_CAP).splitlines() == expected


def test_a_path_or_a_parsed_dict_is_named(graph, tmp_path):
    for data, hint in ((tmp_path / "graph.json", "the file's bytes"), ({"nodes": []}, "json.dumps")):
        with pytest.raises(TypeError, match=hint):
            graph.deserialize(data)
