"""Sizes, and the strides that slicing, permuting and expanding arrays give."""

import math

import cudnn

SIZES = (1, 1, 2, 3, 5, 7, 8, 8, 12, 16, 16, 17, 24, 32, 33, 40, 64, 64, 72, 120, 130, 264)
_SAVED = ("mean", "inverse", "squares", "o", "stats")


def size(rng, most=264):
    """Half of them suit 16-byte loads, which most engines need."""
    step = rng.choice([1, 8])
    return rng.choice([n for n in SIZES if n <= most and n % step == 0] or [1])


def packed(dims, order):
    """`order` lists the axes from the slowest."""
    return [math.prod(dims[later] for later in order[order.index(axis) + 1 :]) for axis in range(len(dims))]


def row_major(dims):
    return packed(dims, list(range(len(dims))))


def channels_last(dims):
    return packed(dims, [0, *range(2, len(dims)), 1])


def other_strides(dims, strides, is_input, rng):
    order, room, step = sorted(range(len(dims)), key=lambda i: (-strides[i], dims[i] > 1)), list(dims), 1
    changes = rng.sample(["permute", "crop", "crop", "step", "expand", "single"], rng.choice([1, 1, 2]))
    if "permute" in changes:
        rng.shuffle(order)
    if "crop" in changes:
        for axis in rng.sample(order, rng.randint(1, len(order))):
            room[axis] += rng.choice([8, 16, 8, 3] if axis == order[-1] else [1, 3, 8])
    if "step" in changes:
        stepped, step = rng.choice(order), 2
        room[stepped] *= step
    result = packed(room, order)
    if "step" in changes:
        result[stepped] *= step
    if "expand" in changes and is_input:
        result[rng.choice(order)] = 0
    if "single" in changes:
        result = [rng.choice([1, 8, math.prod(room)]) if n == 1 else stride for n, stride in zip(dims, result)]
    return result


def scramble(graph, rng, keep):
    """Gives other strides to none, some or most of the tensors in memory."""
    chance, outputs = rng.choice([0, 0.2, 0.4, 0.8]), graph.get_outputs()
    for x in (*graph.get_inputs(), *outputs):
        fixed = x.is_pass_by_value or x.ragged_offset or x.reordering_type != cudnn.tensor_reordering.NONE
        # Saved statistics follow from the data, so two of their elements cannot share memory.
        may_expand = x not in outputs and x.name not in _SAVED and x.name not in keep
        is_index = x.data_type in (cudnn.data_type.INT32, cudnn.data_type.INT64)
        if rng.random() < chance and not fixed and math.prod(x.dim) > 1:
            x.set_dim(x.dim).set_stride(other_strides(x.dim, x.stride, may_expand and not is_index, rng))
