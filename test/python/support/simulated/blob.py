"""Reads the steps of a plan out of its blob, by the format that docs/formats.md gives."""

import dataclasses
import io
import struct

ARGUMENT, WORKSPACE, NOTHING, NUMBER, HOST = 0, 3, 5, 6, 7


def _number(stream):
    return struct.unpack("<q", stream.read(8))[0]


def _text(stream):
    return stream.read(_number(stream))


def _value(stream):
    kind = stream.read(1)[0]
    if kind == 4:
        return _text(stream)
    number = _number(stream) if kind else None
    if kind == 5:
        return [_value(stream) for _ in range(number)]
    return {_text(stream).decode(): _value(stream) for _ in range(number)} if kind == 6 else number


def texts(data):
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        yield _text(stream)


def fields(blob):
    return _value(io.BytesIO(bytes(blob)[32:]))


def groups(numbers, size):
    return [numbers[at : at + size] for at in range(0, len(numbers), size)]


@dataclasses.dataclass
class Step:
    kernel: str  # Empty for a plan.
    blocks: int
    slots: list
    words: list
    follows: tuple = ()


def steps(record):
    names, numbers = list(texts(record["kernels"]))[::2], iter(record["steps"])
    for position in numbers:
        blocks, (slots, words, follows) = (
            next(numbers),
            ([next(numbers) for _ in range(next(numbers))] for _ in range(3)),
        )
        yield Step(
            names[position].decode() if position >= 0 else "", blocks, groups(slots, 3), words, groups(follows, 3)
        )


def generated(record):
    """The steps whose kernel was written for the graph."""
    return [step for step in steps(record) if step.kernel.startswith("{")]


def errands(record):
    """The steps, with each errand of a shared launch as a step of its own."""
    for step in steps(record):
        if not step.kernel.startswith("together<"):
            yield step
            continue
        names, words = step.kernel[9:-1].split(","), step.words
        for i in range(4):
            if blocks := words[i + 1] - words[i]:
                yield Step(names[words[8 + i]], blocks, step.slots[8 * i :][:8], words[12 + 32 * i :][:32])
