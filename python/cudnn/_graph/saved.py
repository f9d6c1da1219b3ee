"""Reads saved data into a graph: a plan blob, or graph JSON as text or as the bytes of a file."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sized
from typing import Any

from .. import _compiled_module as native

_BLOB_MAGIC = b"CUDNNFEP"


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"the key {key[:60]!r} is repeated")
        record[key] = value
    return record


class _Decoder(json.JSONDecoder):
    """Holds the text to the limits before anything is built from it."""

    def __init__(self) -> None:
        super().__init__(object_pairs_hook=_no_repeats)

    def decode(self, s: str, *args: Any, **kwargs: Any) -> Any:
        native._Graph._check_json_size(s)
        return super().decode(s, *args, **kwargs)


def _parse(data: str | bytes) -> object:
    try:
        return json.loads(data.removeprefix("\ufeff") if isinstance(data, str) else data, cls=_Decoder)
    except ValueError as error:
        if isinstance(data, str):
            message = f"the text is no JSON graph: {error}"
        else:
            message = (
                f"the data is no JSON graph in UTF-8, UTF-16 or UTF-32: {error}. It is no plan blob of this library"
                f' either, since it does not start with "{_BLOB_MAGIC.decode()}"; if it is a plan, serialize it again'
            )
    raise native.cudnnGraphNotSupportedError(message)


def read_saved(graph: native._Graph, data: Any, handle: int | None, warm_up: bool) -> None:
    """Replaces the graph, or leaves it as it was. The handle and the warm-up are for a blob."""
    if isinstance(data, (os.PathLike, Mapping)):
        hint = "the file's bytes" if isinstance(data, os.PathLike) else "json.dumps of it"
        raise TypeError(f"deserialize takes bytes, a list of ints or JSON text, not {type(data).__name__}; pass {hint}")
    if not isinstance(data, str):
        graph._check_saved_size(len(data) if isinstance(data, Sized) else 0)
        data = bytes(data)
        if not data:
            raise native.cudnnGraphNotSupportedError("the data is empty, so it is neither graph JSON nor a plan blob")
        if _BLOB_MAGIC.startswith(data[: len(_BLOB_MAGIC)]):
            graph._read_plan(handle, data, warm_up)
            return
    graph._read_json(_parse(data))
