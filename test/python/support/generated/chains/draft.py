"""A graph that is being drawn, and what is known of each tensor's values."""

import dataclasses
import math

import numpy as np

import cudnn
from cudnn._reference.formats import FORMATS

from ..layouts import channels_last, other_strides, packed, row_major

MOST = 40_000  # Elements of one tensor.
USUAL = ("HALF", "BFLOAT16", "FLOAT")
FP8 = ("FP8_E4M3", "FP8_E5M2")
INTEGERS = ("INT8", "UINT8", "INT32", "INT32", "INT64")
BOOLEANS = ("BOOLEAN", "BYTE_BOOLEAN")
_SIZES = (1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 8, 9, 12, 16, 16, 17, 24, 32, 33, 40, 64, 64, 72, 100, 128, 130)
_LONG = (1024, 1031, 2048, 2500, 3001, 4096, 4104, 5003)


@dataclasses.dataclass(eq=False)
class Value:
    """A kernel and the reference agree bit for bit on `exact` values, so only those may go into a jump and on."""

    tensor: cudnn.tensor
    dims: list
    type: str
    top: float  # No magnitude is larger.
    low: float = 0  # If above 0, no value is smaller.
    exact: bool = False
    source: str = "result"  # Or "input", or "view" for a slice of one.
    strides: list | None = None  # Once they are set.
    inherits: bool = False  # Unset strides would be those of an operand, whose elements may overlap.
    keeps_type: bool = False
    final: bool = False  # A rounding error may have become a jump, so nothing more is computed from it.
    hidden: bool = False  # It cannot be an output.
    read: bool = False

    @property
    def is_float(self):
        return FORMATS[self.type].is_float

    @property
    def is_integer(self):
        return self.type in INTEGERS

    @property
    def rank(self):
        return len(self.dims)


def data_type(name):
    return getattr(cudnn.data_type, name)


def fits(dims):
    return math.prod(dims) <= MOST


def compute_type(*operands):
    return data_type("DOUBLE" if any(x.type == "DOUBLE" for x in operands) else "FLOAT")


def holds(name, top):
    return top <= min(FORMATS[name].highest, 1e4 if name == "HALF" else 1e30)


class Draft:
    def __init__(self, graph, rng, io):
        self.graph, self.rng, self.io = graph, rng, io
        self.noise = np.random.default_rng(rng.getrandbits(32))
        self.left = rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 11, 12])  # Nodes.
        self.scrambles, self.oddity = rng.choice([0, 0, 0.2, 0.4, 0.8]), rng.choice([0, 0, 0.1, 0.1, 0.4])
        self.values, self.given, self.count = [], {}, 0

    def chance(self, share):
        return self.rng.random() < share

    def size(self, most=130):
        step = self.rng.choice([1, 1, 8])
        return self.rng.choice([n for n in _SIZES if n <= most and n % step == 0] or [1])

    def shape(self, rank):
        long = self.chance(0.1)
        dims, room = [self.rng.choice(_LONG)] * long, MOST if long else self.rng.choice([200, 2000, 6000, 6000, MOST])
        while len(dims) < rank:
            rest = room // math.prod(dims)
            dims.append(self.size(min(rest, 3 * rest ** (1 / (rank - len(dims))))))
        self.rng.shuffle(dims)
        return dims

    def layout(self, dims):
        """Packed strides."""
        kind = self.rng.choice(["row"] * 6 + ["channels", "any"])
        if kind == "any":
            return packed(dims, self.rng.sample(range(len(dims)), len(dims)))
        return channels_last(dims) if kind == "channels" and len(dims) > 2 else row_major(dims)

    def scrambled(self, dims, strides, may_expand=False):
        changes = self.chance(self.scrambles) and math.prod(dims) > 1
        return other_strides(dims, strides, may_expand, self.rng) if changes else strides

    def float_type(self):
        return self.rng.choice([*USUAL, *USUAL, *FP8, "DOUBLE"]) if self.chance(self.oddity) else self.io

    def any_type(self):
        return self.rng.choice([*INTEGERS, *BOOLEANS]) if self.chance(self.oddity / 2) else self.float_type()

    def input(self, dims, dtype=None, values=None, strides=None, expands=True):
        """With no `values`, verify draws them."""
        dtype, name = dtype or self.any_type(), f"x{self.count}"
        self.count += 1
        strides = self.scrambled(dims, strides or self.layout(dims), expands and values is None)
        tensor = self.graph.tensor(dims, strides, data_type(dtype), name=name)
        x = Value(tensor, list(dims), dtype, 1 if dtype in BOOLEANS else 7, 0, True, "input", strides)
        if values is not None:
            values = FORMATS[dtype].round(values)
            self.given[name] = values.astype(FORMATS[dtype].dtype)
            x.top, x.low = float(np.abs(values).max()), max(float(values.min()), 0)
        return x

    def positive(self, dims, dtype=None):
        dtype = dtype or self.float_type()
        values = self.noise.integers(1, 8, dims) if dtype in INTEGERS else self.noise.uniform(0.5, 1.5, dims)
        return self.input(dims, dtype, values)

    def weights(self, dims, terms, dtype, strides=None):
        """A sum of `terms` products with them is about as large as the other factor."""
        values = self.noise.standard_normal(dims) / math.sqrt(terms)
        return self.input(dims, dtype, 2 * np.sign(values) if dtype == "INT8" else values, strides)

    def scalar(self, rank, number):
        """One that the graph holds, that is passed by value, or that lies on the device."""
        kind, whole = self.rng.choice(["held", "held", "constant", "host", "host", "device"]), isinstance(number, int)
        dims, dtype = [1] * self.rng.choice([rank, rank, 1]), "INT32" if whole else "FLOAT"
        if kind == "device":
            return self.input(dims, dtype, np.full(dims, number))
        if kind == "host":
            dtype, name = dtype if whole else self.rng.choice(["FLOAT", "FLOAT", self.io]), f"x{self.count}"
            self.count += 1
            tensor, self.given[name] = self.graph.tensor(dims, None, data_type(dtype), False, True, name=name), number
        else:
            how = cudnn.scalar_type.RUNTIME_PARAM if kind == "held" else cudnn.scalar_type.COMPILE_TIME_CONST
            tensor, dims = self.graph.tensor_scalar(number, how), [1]
        return Value(tensor, dims, dtype, abs(number), max(number, 0), True, "input")

    def find(self, suits=lambda x: True):
        """Mostly the latest value that suits, so that chains grow; sometimes an earlier one, so that they fork."""
        found = [x for x in self.values if not x.final and suits(x)]
        if not found:
            return None
        return found[-1] if self.chance(0.75) else self.rng.choice(found)

    def operand(self, suits=lambda x: True, make=None):
        """A value that suits, or else a new input."""
        if x := self.find(suits):
            return x
        latest = self.values[-1].dims if self.values else self.shape(self.rng.randint(1, 6))
        self.values.append(make() if make else self.input(latest, self.float_type()))
        return self.values[-1]

    def retype(self, y, dtype):
        """Gives a result another type, if that holds its values."""
        if not holds(dtype, y.top):
            return y
        is_float, is_whole = FORMATS[dtype].is_float, not y.is_float
        y.final |= not is_float and not y.exact
        wide = dtype == "DOUBLE" or (dtype == "FLOAT" and y.type != "DOUBLE")
        y.exact &= dtype == y.type or wide or not is_float or (is_whole and y.top <= 7)
        if not wide and dtype != y.type and not is_whole:
            y.top, y.low = 1.25 * y.top + (not is_float), 0.75 * y.low * (is_float and y.low > 0.05)
        y.type = dtype
        y.tensor.set_data_type(data_type(dtype))
        return y

    def node(self, *operands):
        self.left -= 1
        for x in operands:
            x.read = True

    def result(self, tensor, dims, top, natural="FLOAT", dtype=None, **facts):
        """The `natural` type loses nothing. The result gets `dtype`, or else one that is drawn."""
        y = Value(tensor.set_data_type(data_type(natural)), list(dims), natural, top, **facts)
        if not y.keeps_type and (dtype or self.chance(0.35)):
            self.retype(y, dtype or (self.any_type() if y.exact else self.float_type()))
        self.values.append(y)
        return y

    def lay_out(self, y, strides):
        y.strides = strides
        y.tensor.set_dim(y.dims).set_stride(strides)

    def finish(self):
        """What nothing reads is an output, and so are a few other results."""
        for y in self.values:
            if y.source == "input" or y.hidden or (y.read and (y.source == "view" or not self.chance(0.12))):
                continue
            if not y.read and not y.keeps_type and y.type == "FLOAT" and self.chance(0.75):
                self.retype(y, self.any_type())
            if y.strides is None and (y.inherits or self.chance(0.5)):
                self.lay_out(y, self.scrambled(y.dims, self.layout(y.dims)))
            y.tensor.set_output(True).set_name(f"y{self.values.index(y)}")
