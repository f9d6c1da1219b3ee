"""Has AOTAutograd keep the traced passes in its cache folder, under keys that are apart from Inductor's."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._functorch._aot_autograd import autograd_cache
from torch._subclasses import FakeTensor

from ... import backend_version

_pytorchs_key = autograd_cache.autograd_cache_key


@functools.cache
def _releases() -> tuple[Any, ...]:
    """What is traced depends on this package's source, and on what cuDNN's attention supports."""
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
    return hashlib.sha256(sources).hexdigest(), backend_version(), str(torch.__version__), torch.version.git_version


def _settings(inputs: Sequence[Any]) -> tuple[Any, ...]:
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    gpus = sorted({x.device.index for x in inputs if isinstance(x, FakeTensor) and x.is_cuda})
    return (
        [torch.cuda.get_device_capability(gpu) for gpu in gpus],
        (cuda.cudnn_sdp_enabled(), cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.math_sdp_enabled()),
        (torch._C._get_sdp_priority_order(), cudnn.enabled, torch.is_inference_mode_enabled()),
        torch._C._dynamo.guards.GlobalStateGuard().__getstate__(),  # Autocast, gradients, determinism and so on
    )


def _key(module: Any, inputs: Sequence[Any], config: Any, *rest: Any, **named: Any) -> tuple[str, list[str]]:
    """PyTorch's own key imports all of Inductor and reads its source, which takes seconds. It is needed only for what
    a graph's code does not show: constants, subgraphs and subclasses of tensors."""
    facts = repr((_releases(), _settings(inputs)))
    is_plain = isinstance(module, torch.fx.GraphModule) and not [*module.children()]
    is_plain = is_plain and not module.graph.find_nodes(op="get_attr")
    if not is_plain or any(type(x) not in (FakeTensor, torch.SymInt) for x in inputs):
        key = _pytorchs_key(module, inputs, config, *rest, **named)[0]
    else:
        autograd_cache.check_cacheable(module)
        memories: dict[int, int] = {}
        tensors = [x for x in inputs if isinstance(x, FakeTensor)]
        aliases = [memories.setdefault(x.untyped_storage()._cdata, i) for i, x in enumerate(tensors)]
        switches = torch._functorch.config.save_config(), torch.compiler.config.cache_key_tag
        traced = module.code, inputs, aliases, config, switches
        key = autograd_cache.AOTAutogradCachePickler(module).get_hash(traced)
    return "a" + hashlib.sha256((key + facts).encode()).hexdigest(), []


@contextlib.contextmanager
def kept_on_disk() -> Iterator[None]:
    """torch.compile holds a lock meanwhile, so no other backend sees these settings."""
    whole = torch._functorch.config.patch(bundled_autograd_cache=True, force_non_lazy_backward_lowering=True)
    with whole, mock.patch.object(autograd_cache, "autograd_cache_key", _key):
        yield
