"""What torch.compile calls. AOTAutograd traces the two passes, and keeps them on disk as listings."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler
from torch._inductor.output_code import OutputCode

from . import attention
from .cutting import cut
from .decompositions import decompositions
from .disk import kept_on_disk
from .layers import switches
from .listing import Line, Listing, is_static, listing_of
from .report import Report, reports
from .saving import partition

MOST_SIZES = 64  # Of one pass. No plan is dropped while the pass lives, since a captured CUDA graph may run it.
_cutting = threading.Lock()


class Pass(OutputCode):  # type: ignore[misc]
    """A forward or backward pass. It is cut at its first call or, if its sizes vary, at the second call of each."""

    def __init__(self, kind: str, module: torch.fx.GraphModule, _: Sequence[Any] = ()) -> None:
        super().__init__()
        self._boxed_call = True
        self._kind, self._listing, self._is_static = kind, listing_of(module), is_static(module)
        self._sized: dict[Any, Listing] = {}  # Those that PyTorch has run once.
        self._programs: dict[Any, Listing] = {}

    def __call__(self, inputs: list[Any]) -> Any:
        results = self._run(inputs)
        if self._kind != "forward":
            return results
        # A result that the model has detached would require a gradient if it stayed a view of another.
        return [x.detach() if isinstance(x, torch.Tensor) and x._is_view() else x for x in results]

    def _run(self, inputs: list[Any]) -> Any:
        key = switches(), None if self._is_static else self._sizes(inputs)
        with torch._C._DisableAutocast(), torch.no_grad():
            if key not in self._programs:
                if not self._is_static and key not in self._sized:
                    return self._learn_sizes(key, inputs)
                with _cutting:
                    self._cut(key)
            return self._programs[key].run(inputs)

    def _sizes(self, inputs: list[Any]) -> tuple[Any, ...]:
        fixed = (x for x, line in zip(inputs, self._listing.inputs) if line.is_fixed)
        return tuple(
            (x.shape, x.stride()) if isinstance(x, torch.Tensor) else x if isinstance(x, int) else None for x in fixed
        )

    def _learn_sizes(self, key: Any, inputs: list[Any]) -> Any:
        if len(self._programs) >= MOST_SIZES:
            return self._listing.run(inputs)
        metas: dict[Line, Any] = {}
        results = self._listing.run(inputs, metas)
        self._sized = dict([*self._sized.items()][1 - MOST_SIZES :]) | {key: self._listing.at_one_size(metas)}
        return results

    def _cut(self, key: Any) -> None:
        if key not in self._programs:
            report, start = Report(self._kind), time.perf_counter()
            self._programs[key] = cut(self._sized.get(key, self._listing), key[0].deterministic, report)
            report.seconds = time.perf_counter() - start
            reports.append(report)

    def prepare_for_serialization(self) -> None:
        if any(isinstance(line.target, torch._ops.HigherOrderOperator) for line in self._listing.lines):
            raise BypassAOTAutogradCache("a listing cannot store a subgraph or a Triton kernel")
        self._sized, self._programs = {}, {}

    def post_compile(self, *_: Any) -> None:
        """Nothing is left to do after loading."""


def backend(module: torch.fx.GraphModule, example_inputs: Sequence[Any], **options: Any) -> Any:
    if options:
        raise TypeError(f'the backend "cudnn" takes no {" and no ".join(f"{x}={y!r}" for x, y in options.items())}')
    attention.take_over(module)
    compilers = {
        f"{name}_compiler": SerializableAOTDispatchCompiler(Pass, functools.partial(Pass, kind))
        for name, kind in {"fw": "forward", "bw": "backward", "inference": "inference"}.items()
    }
    trace = aot_autograd(
        **compilers,
        partition_fn=partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    # The other way to repeat the random numbers of a checkpoint does not draw those of eager PyTorch.
    with torch._functorch.config.patch(graphsafe_rng_functionalization=False), kept_on_disk():
        return trace(module, example_inputs)
