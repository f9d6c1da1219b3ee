"""Helpers for functions that make graphs: a context manager, building on first use, and a cache."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Callable

from ._compiled_module import data_type, heur_mode, tensor
from ._graph.nodes import DataType
from ._graph.pygraph import pygraph

_Function = Callable[..., Any]


@contextlib.contextmanager
def graph(
    handle: int | None,
    name: str = "cudnn_graph",
    io_data_type: DataType = data_type.HALF,
    intermediate_data_type: DataType = data_type.FLOAT,
    compute_data_type: DataType = data_type.FLOAT,
    **graph_kwargs: Any,
) -> Iterator[tuple[pygraph, list[tensor]]]:
    """Yields a new pygraph and an empty list for its tensors. Leaving the block does nothing."""
    yield pygraph(name, io_data_type, intermediate_data_type, compute_data_type, handle, **graph_kwargs), []


def jit(
    heur_modes: heur_mode | Sequence[heur_mode] = heur_mode.A, **ignored: object
) -> Callable[[_Function], _Function]:
    """For a function that returns (graph, tensors): builds the graph if it has no plan, and returns (graph, uids)."""
    if callable(heur_modes):
        raise TypeError("write @cudnn.jit(), with the parentheses")
    modes = [heur_modes] if isinstance(heur_modes, heur_mode) else list(heur_modes)

    def decorate(function: _Function) -> _Function:
        lock = threading.Lock()  # A cache below may hand one unbuilt graph to several threads.

        @functools.wraps(function)
        def build(*args: Any, **kwargs: Any) -> tuple[pygraph, list[int]]:
            made, tensors = function(*args, **kwargs)
            with lock:
                if not made._has_plan():
                    made.build(modes)
            return made, [x.get_uid() for x in tensors]

        return build

    return decorate


def graph_cache(key_fn: Callable[..., Hashable], maxsize: int = 256) -> Callable[[_Function], _Function]:
    """Remembers a function's results by `key_fn` of its arguments. It keeps the `maxsize` that were used last."""
    if maxsize < 0:
        raise ValueError(f"maxsize is {maxsize}; it cannot be negative")

    def decorate(function: _Function) -> _Function:
        # The cache holds a list for each key, and not the call, whose arguments it would keep alive.
        results_of: Callable[[Hashable], list[Any]] = functools.lru_cache(maxsize)(lambda key: [])
        lock = threading.Lock()  # Threads that miss at once must get the same list.

        @functools.wraps(function)
        def cached(*args: Any, **kwargs: Any) -> Any:
            key = key_fn(*args, **kwargs)
            with lock:
                results = results_of(key)
            if not results:
                results.append(function(*args, **kwargs))
                del results[1:]
            return results[0]

        return cached

    return decorate
