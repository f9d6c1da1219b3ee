"""The table of graphs that other projects build, and what their descriptions share."""

import dataclasses
import functools

import numpy as np

import cudnn

T = cudnn.data_type
ONE = [1, 1, 1, 1]
GRAPHS = {}


@dataclasses.dataclass(frozen=True)
class Replay:
    describe: object  # Takes the graph, and gives the inputs that must not be random.
    io: str  # With NOT_SET the graph has no compute type either, so each tensor and operation states its own.
    since: int
    profile: str


def replay(name, describe, io="BFLOAT16", since=0, profile="h100", **options):
    """Adds `describe(graph, **options)` under the name of its module, which is the client's."""
    client = describe.__module__.rpartition(".")[2]
    GRAPHS[f"{client}: {name}"] = Replay(functools.partial(describe, **options), io, since, profile)


def both_passes(name, describe, **options):
    replay(name, describe, backward=False, **options)
    replay(f"{name}, backward", describe, backward=True, **options)


def strides(dims, order, axes="bhsd"):
    """Of packed memory whose axes lie in `order`, the slowest first."""
    found, step = {}, 1
    for axis in reversed(order):
        found[axis], step = step, step * dims[axes.index(axis)]
    return [found[axis] for axis in axes]


def packed(dims, order):
    """The place of a dense tensor, for `attend`."""
    return dims, strides(dims, order), None


def column(graph, given, values, data_type=T.INT32):
    """An input with these values, such as lengths or offsets."""
    made = graph.tensor([len(values), 1, 1, 1], ONE, data_type)
    given[made] = np.array(values, np.int32 if data_type == T.INT32 else np.int64).reshape(-1, 1, 1, 1)
    return made


def sums(lengths):
    return np.cumsum([0, *lengths])


def host_scalar(graph, data_type=T.FLOAT):
    return graph.tensor(ONE, ONE, data_type, is_pass_by_value=True)


def output(result, dims, stride, data_type=T.NOT_SET):
    return result.set_output(True).set_dim(dims).set_stride(stride).set_data_type(data_type)


def attend(graph, backward, places, **options):
    """One pass of attention. `places` has the dims, strides and ragged offsets of each tensor, by its name.

    A gradient that it lacks lies as its tensor does. Without "stats", the forward pass gives none.
    """
    places = {f"d{name.upper()}": places[name] for name in "qkvo"} | places
    types = dict.fromkeys(places, T.NOT_SET) | {"stats": T.FLOAT}

    def read(name):
        dims, stride, offsets = places[name]
        return graph.tensor(dims, stride, types[name], ragged_offset=offsets, name=name)

    if backward:
        made = graph.sdpa_backward(*map(read, ("q", "k", "v", "o", "dO", "stats")), **options)
    else:
        made = graph.sdpa(*map(read, "qkv"), generate_stats="stats" in places, **options)
    for name, result in zip(("dQ", "dK", "dV") if backward else ("o", "stats"), made):
        if result is not None:
            dims, stride, offsets = places[name]
            output(result, dims, stride, types[name]).set_name(name).set_ragged_offset(offsets)
