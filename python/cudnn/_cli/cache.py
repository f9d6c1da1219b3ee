"""The `cache` command."""

from __future__ import annotations

import argparse
import os

from .. import plan_cache
from .outcome import YES, Outcome, Stop


def use_folder(given: str | None) -> str | None:
    """Opens the given folder or else that of the variable, so that a refusal is an error and not a warning."""
    folder = given or os.environ.get("CUDNN_FRONTEND_CACHE_DIR")
    limit = os.environ.get("CUDNN_FRONTEND_CACHE_BYTES", "")
    if not folder:
        return None
    try:
        plan_cache.set_directory(folder, *([min(int(limit), 2**63 - 1)] if limit.isdecimal() else []))
    except RuntimeError as error:
        raise Stop(str(error)) from None
    return os.path.abspath(os.path.expanduser(folder))


def cache(arguments: argparse.Namespace) -> Outcome:
    named = arguments.folder or os.environ.get("CUDNN_FRONTEND_CACHE_DIR")
    if named and not os.path.isdir(os.path.expanduser(named)):
        raise Stop(f"{named} is no folder")
    folder = use_folder(named or plan_cache.directory())
    if not folder:
        raise Stop("plans are kept in memory only; name a folder, or set CUDNN_FRONTEND_CACHE_DIR")
    before = plan_cache.statistics()
    if arguments.clear:
        plan_cache.clear(directory=True)
    after = plan_cache.statistics()
    if arguments.clear and after.disk_entries:
        raise Stop(f"{after.disk_entries} entries of {folder} could not be removed")
    facts = {"folder": folder, "entries": after.disk_entries, "bytes": after.disk_bytes}
    text = f"{folder}: {after.disk_entries} entries, {after.disk_bytes} bytes"
    if arguments.clear:
        return Outcome(YES, f"{text}; {before.disk_entries} removed", {**facts, "removed": before.disk_entries})
    return Outcome(YES, text, facts)
