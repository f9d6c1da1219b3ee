"""The folder of downloads, and the list of what had to be left out."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from .project import ROOT, SetupError, say


class Store:
    def __init__(self, offline: bool) -> None:
        self.root = Path(os.environ.get("CUDNN_FRONTEND_DEPS") or ROOT / ".deps").resolve()
        self.offline = offline
        self.skipped: list[str] = []
        if any(separator in str(self.root) for separator in ":;"):
            raise SetupError(f"'{self.root}' cannot go on a search path: set CUDNN_FRONTEND_DEPS to one with no : or ;")

    def has(self, name: str) -> bool:
        return (self.root / name / ".complete").is_file()

    def fetch(self, name: str, what: str, fill: Callable[[Path], None]) -> Path:
        """The folder `name`, made by `fill` if need be. The marker is written last, so a cut download starts again."""
        folder = self.root / name
        if self.has(name):
            return folder
        if self.offline:
            raise SetupError(f"--offline forbids downloading {what}")
        self.root.mkdir(parents=True, exist_ok=True)
        with open(self.root / f".{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.has(name):
                say(f"downloading {what} into {folder}")
                start = time.monotonic()
                shutil.rmtree(folder, ignore_errors=True)
                try:
                    fill(folder)
                except SetupError as error:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise SetupError(f"cannot get {what} (with no network, use --offline): {error}") from None
                (folder / ".complete").touch()
                say(f"got {name} in {time.monotonic() - start:.0f} s")
        return folder

    def skip(self, what: str, reason: object) -> None:
        self.skipped.append(f"{what}: {reason}")
        say(f"skipping {self.skipped[-1]}")

    def report_skips(self) -> int:
        """Names the skips again, and returns how many of them count as failures."""
        strict = os.environ.get("CI") == "true"
        for line in self.skipped:
            say(f"{'FAILED (CI allows no skip)' if strict else 'SKIPPED'} {line}")
        return len(self.skipped) if strict else 0
