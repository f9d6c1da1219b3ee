"""How a command ends."""

from __future__ import annotations

from typing import Any, NamedTuple

YES, NO, MISTAKE, UNAVAILABLE = range(4)  # The exit codes.


class Outcome(NamedTuple):
    code: int
    text: str
    facts: dict[str, Any]  # For --json.


class Stop(Exception):
    """The command cannot give an answer."""

    def __init__(self, message: str, code: int = MISTAKE) -> None:
        super().__init__(message)
        self.code = code
