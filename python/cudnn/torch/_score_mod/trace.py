"""Records what a score_mod or mask_mod does, by calling it with stand-ins. Dynamo can follow all of this file."""

from __future__ import annotations

from typing import Any, Callable, NoReturn

import torch
from torch import Tensor

from .._dispatch.attend import _specialized

# An operation, what it holds besides its operands, and the places of those in the list of nodes.
Node = tuple[str, Any, tuple[int, ...]]

SCORE, BATCH, HEAD, QUERY, KEY = range(5)
_ARGUMENTS: tuple[Node, ...] = (("score", None, ()), *(("axis", axis, ()) for axis in range(4)))

# Element-wise functions of torch, and the number of operands of each.
ARITY = {
    name: count
    for count, names in enumerate(
        (
            "abs neg exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal square sin cos tan tanh sinh cosh asin "
            "acos atan erf sigmoid relu floor ceil round trunc sign logical_not bitwise_not detach",
            "add sub mul div floor_divide remainder fmod pow minimum maximum atan2 eq ne lt le gt ge logical_and "
            "logical_or logical_xor bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift",
            "where",
        ),
        1,
    )
    for name in names.split()
}
_ALIASES = {
    "truediv": "div", "true_divide": "div", "divide": "div", "multiply": "mul", "subtract": "sub", "negative": "neg",
    "absolute": "abs", "floordiv": "floor_divide", "mod": "remainder", "min": "minimum", "max": "maximum",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "bitwise_not", "not_equal": "ne",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift", "greater": "gt", "greater_equal": "ge",
    "less": "lt", "less_equal": "le", "clip": "clamp",
}  # fmt: skip
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
_REFLECTED, _AUGMENTED = ({prefix + name for name in (*_BINARY, "div")} for prefix in "ri")
_CASTS = {
    "float": torch.float32, "double": torch.float64, "half": torch.float16, "bfloat16": torch.bfloat16,
    "int": torch.int32, "long": torch.int64, "bool": torch.bool,
}  # fmt: skip


def kind_of(dtype: torch.dtype) -> str:
    return "float" if dtype.is_floating_point else "bool" if dtype == torch.bool else "int"


def specialized(x: Any) -> Any:
    return _specialized(x) if torch.compiler.is_compiling() else x


class Trace:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.nodes: list[Node] = list(_ARGUMENTS)
        self.tensors: list[Tensor] = []

    def arguments(self) -> list[Value]:
        return [Value(self, place) for place in range(5)]

    def add(self, op: str, held: Any, operands: tuple[int, ...] = ()) -> Value:
        self.nodes.append((op, held, operands))
        return Value(self, len(self.nodes) - 1)

    def place(self, x: Any) -> int:
        if isinstance(x, Value):
            if x.trace is not self:
                raise ValueError("score_mod or mask_mod uses a value that it kept from an earlier call")
            return x.place
        if isinstance(x, (bool, int, float)):
            x = specialized(x)
            kind = "bool" if isinstance(x, bool) else "int" if isinstance(x, int) else "float"
            self.nodes.append((kind, x, ()))
            return len(self.nodes) - 1
        if isinstance(x, Tensor) and x.numel() == 1:
            return self.place(self.read(x.reshape(()), ()))
        found = f"a tensor of shape {tuple(x.shape)}" if isinstance(x, Tensor) else f"a {type(x).__name__}"
        raise TypeError(f"score_mod and mask_mod work on single numbers, not on {found}; index every axis of a tensor")

    def read(self, x: Tensor, index: tuple[Any, ...]) -> Value | Row:
        if len(index) < x.ndim:
            return Row(self, x, index)
        if len(index) > x.ndim:
            raise IndexError(f"a tensor of shape {tuple(x.shape)} is given {len(index)} indices")
        if x.device != self.device:
            if x.ndim:
                raise ValueError(f"a captured tensor {tuple(x.shape)} is on {x.device}; the query is on {self.device}")
            if x.is_cpu and not (x.requires_grad or torch.compiler.is_compiling()):  # A copy would wait for the GPU.
                x = torch.full((), x.item(), dtype=x.dtype, device=self.device)
            x = x.to(self.device)
        places = tuple([self.place(i) for i in index])
        known = [i for i, other in enumerate(self.tensors) if other is x]  # Equal reads must look equal.
        if not known:
            self.tensors.append(x)
        held = (
            known[0] if known else len(self.tensors) - 1,
            kind_of(x.dtype),
            x.requires_grad and torch.is_grad_enabled(),
        )
        return self.add("read", held, places)

    def apply(self, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """The function or method `name` of torch."""
        name = _ALIASES.get(name, name)
        if not options and ARITY.get(name) == len(args):
            return self.add(name, None, tuple([self.place(x) for x in args]))
        if name in _SPECIAL:
            return _SPECIAL[name](self, *args, **options)
        if name in _CASTS:
            return _to(self, args[0], _CASTS[name])
        form = f" with {len(args)} operands and the keywords {list(options)}" if name in ARITY else ""
        raise NotImplementedError(f"cudnn.torch.flex_attention cannot express the operation '{name}'{form}")


def _to(t: Trace, x: Any, dtype: Any = None, device: Any = None) -> Any:
    dtype = dtype.dtype if isinstance(dtype, (Value, Tensor)) else dtype
    return t.add("to", dtype, (t.place(x),)) if isinstance(dtype, torch.dtype) else x


def _clamp(t: Trace, x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else t.apply("where", (t.apply("lt", (x, min), {}), min, x), {})
    return x if max is None else t.apply("where", (t.apply("gt", (x, max), {}), max, x), {})


def _divide(t: Trace, x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        x = x - t.apply("fmod", (x, y), {})
    return t.apply({None: "div", "floor": "floor_divide", "trunc": "floor_divide"}[rounding_mode], (x, y), {})


def _full(t: Trace, like: Any, fill_value: Any, dtype: Any = None, device: Any = None) -> Any:
    if dtype is None:
        return t.add("like", None, (t.place(fill_value), t.place(like)))
    return _to(t, fill_value, dtype)


def _new(t: Trace, like: Any, size: Any, fill_value: Any, **options: Any) -> Any:
    if len(size):
        raise TypeError(f"score_mod and mask_mod work on single numbers, not on a new tensor of shape {tuple(size)}")
    return _full(t, like, fill_value, **options)


def _softplus(t: Trace, x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return t.apply("where", (x * beta > threshold, x, (x * beta).exp().log1p() / beta), {})


_SPECIAL: dict[str, Callable[..., Any]] = {
    "getitem": lambda t, x, index: t.read(x, index if isinstance(index, tuple) else (index,)),
    "to": _to,
    "type_as": _to,
    "div": _divide,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda t, x, max: _clamp(t, x, None, max),
    "masked_fill": lambda t, x, mask, value: t.apply("where", (mask, value, x), {}),
    "relu": lambda t, x, inplace=False: x.relu(),
    "silu": lambda t, x, inplace=False: x * x.sigmoid(),
    "softplus": _softplus,
    "full_like": _full,
    "zeros_like": lambda t, x, **options: _full(t, x, 0, **options),
    "ones_like": lambda t, x, **options: _full(t, x, 1, **options),
    "new_full": _new,
    "new_zeros": lambda t, x, size, **options: _new(t, x, size, 0, **options),
    "new_ones": lambda t, x, size, **options: _new(t, x, size, 1, **options),
}


class Row:
    """A captured tensor with some of its axes indexed, as in the first half of `t[b][q_idx]`."""

    def __init__(self, trace: Trace, tensor: Tensor, index: tuple[Any, ...]) -> None:
        self.trace, self.tensor, self.index = trace, tensor, index

    def __getitem__(self, index: Any) -> Value | Row:
        return self.trace.read(self.tensor, self.index + (index if isinstance(index, tuple) else (index,)))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"'{name}' of a part of a tensor {tuple(self.tensor.shape)}: index every axis first")


def dispatch(function: Any, args: tuple[Any, ...], options: dict[str, Any] | None) -> Any:
    """Records a call of torch if it has a stand-in among its arguments, and else makes it."""
    options = options or {}
    for argument in (*args, *options.values()):
        for x in argument if isinstance(argument, (tuple, list)) else (argument,):
            if isinstance(x, Value):
                name = function.__name__
                if name == "where" and function is not torch.where and len(args) == 3:
                    args = args[1], args[0], args[2]
                name = name[2:-2] if name.startswith("__") else name
                if name in _REFLECTED:
                    name, args = name[1:], (args[1], args[0])
                return x.trace.apply(name[1:] if name in _AUGMENTED else name, args, options)
    return function(*args, **options)


class Value:
    """Stands for a tensor of one element."""

    def __init__(self, trace: Trace, place: int) -> None:
        self.trace, self.place = trace, place

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple[Any, ...] = (), options: Any = None) -> Any:
        return dispatch(function, args, options)

    @property
    def device(self) -> torch.device:
        return self.trace.device

    @property
    def dtype(self) -> torch.dtype:
        if self.place > KEY:
            raise NotImplementedError("cudnn.torch.flex_attention knows the 'dtype' only of the function's arguments")
        return self.trace.dtype if self.place == SCORE else torch.int64

    def where(self, condition: Any, other: Any) -> Any:
        return self.trace.apply("where", (condition, self, other), {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **options: self.trace.apply(name, (self, *args), options)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "score_mod and mask_mod cannot turn a score or an index into a Python value, as if, and, or, not, min, "
            "max, math functions and list indices do; use torch.where, &, |, ~, torch's functions and tensors"
        )

    __int__ = __float__ = __index__ = item = __bool__


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Value, *others: Any) -> Any:
        return self.trace.apply(name, (*others, self) if reflected else (self, *others), {})

    return method


for _name in _BINARY:
    setattr(Value, f"__{_name}__", _operator(_name))
    setattr(Value, f"__r{_name}__", _operator(_name, True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "matmul"):
    setattr(Value, f"__{_name}__", _operator(_name))
