"""The convolutions and pooling of pygraph. Dims are [N,C,spatial...], whatever the layout."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Callable, TypeVar

from .. import _compiled_module as native
from .._compiled_module import tensor
from .nodes import NOT_SET, NodeGraph

_Method = TypeVar("_Method", bound=Callable[..., tensor])
_TAIL = ("stride", "dilation", "convolution_mode", "compute_data_type", "name")


def _is_list(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _bind(method: str, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Names the arguments of either form: with `padding`, or with `pre_padding` and `post_padding`."""
    lists = sum(map(_is_list, args)) + sum(key in keywords for key in ("stride", "dilation"))
    two_sided = "pre_padding" in keywords or "post_padding" in keywords or lists == 4
    names = (*(("pre_padding", "post_padding") if two_sided else ("padding",)), *_TAIL)
    if len(args) > len(names):
        raise TypeError(f"{method} takes at most {len(names)} arguments after its tensors, not {len(args)}")
    for key in keywords:
        if key not in names[len(args) :]:
            raise TypeError(f"{method} takes {', '.join(names)}; {key!r} is unknown, or given twice")
    bound = {**dict(zip(names, args)), **keywords}
    if "padding" in bound:
        bound["pre_padding"] = bound["post_padding"] = bound.pop("padding")
    return {key: list(value) if _is_list(value) else value for key, value in bound.items()}


def _show_both_forms(method: _Method) -> _Method:
    """Puts the two signatures that `_bind` takes in front of the docstring, as extension modules do for overloads."""
    tensors = ", ".join(list(inspect.signature(method).parameters)[1:3])
    defaults = ("[]", "[]", "convolution_mode.CROSS_CORRELATION", "data_type.NOT_SET", "''")
    tail = ", ".join(f"{key} = {default}" for key, default in zip(_TAIL, defaults))
    paddings = ("padding = []", "pre_padding = [], post_padding = []")
    forms = "".join(f"{method.__name__}({tensors}, {padding}, {tail}) -> tensor\n" for padding in paddings)
    method.__doc__ = f"{forms}\n{inspect.getdoc(method)}"
    return method


class ConvolutionOperations(NodeGraph):
    @_show_both_forms
    def conv_fprop(self, image: tensor, weight: tensor, *args: Any, **kwargs: Any) -> tensor:
        """The weight is [K,C/groups,filter...], and the result is channels-last unless its strides are set."""
        return self._convolution("conv_fprop", {"X": image, "W": weight}, args, kwargs)

    @_show_both_forms
    def conv_dgrad(self, loss: tensor, filter: tensor, *args: Any, **kwargs: Any) -> tensor:
        """The gradient of the image, with the other arguments of `conv_fprop`. Set the result's dims."""
        return self._convolution("conv_dgrad", {"DY": loss, "W": filter}, args, kwargs)

    @_show_both_forms
    def conv_wgrad(self, image: tensor, loss: tensor, *args: Any, **kwargs: Any) -> tensor:
        """The gradient of the weight, with the other arguments of `conv_fprop`. Set the result's dims."""
        return self._convolution("conv_wgrad", {"X": image, "DY": loss}, args, kwargs)

    def resample(
        self,
        input: tensor,
        mode: native.resample_mode,
        window: Sequence[int | Fraction],
        stride: Sequence[int | Fraction],
        pre_padding: Sequence[int | Fraction] = (),
        post_padding: Sequence[int | Fraction] = (),
        padding_mode: native.padding_mode | None = None,
        generate_index: bool = False,
        compute_data_type: Any = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """Pools or interpolates; gives Y and, for MAXPOOL with `generate_index`, each maximum's place in its window.

        The padding is -inf for MAXPOOL, the edge for BILINEAR and NEAREST, and 0 for the averages.
        """
        modes, paddings = native.resample_mode, native.padding_mode
        usual = {
            modes.MAXPOOL: paddings.NEG_INF_PAD,
            modes.BILINEAR: paddings.EDGE_VAL_PAD,
            modes.NEAREST: paddings.EDGE_VAL_PAD,
        }
        fields: dict[str, Any] = {
            "resampling_mode": mode,
            "padding_mode": usual.get(mode, paddings.ZERO_PAD) if padding_mode is None else padding_mode,
            "generate_index": bool(generate_index),
        }
        lists = {"window": window, "stride": stride, "pre_padding": pre_padding, "post_padding": post_padding}
        for key, values in lists.items():
            fields[key] = [getattr(value, "numerator", value) for value in values]
            if any(isinstance(value, Fraction) for value in values):
                fields[f"{key}_denominators"] = [getattr(value, "denominator", 1) for value in values]
        return self._node("resample", name, compute_data_type, {"X": input}, **fields)

    def _convolution(
        self, method: str, ports: dict[str, tensor], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tensor:
        fields = _bind(method, args, kwargs)
        return self._one(method, fields.pop("name", ""), fields.pop("compute_data_type", NOT_SET), ports, **fields)
