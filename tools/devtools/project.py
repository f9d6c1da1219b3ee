"""Where things are, and how a command ends when it cannot go on."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CORES = len(os.sched_getaffinity(0))


class SetupError(Exception):
    """Something that the command needs is missing. The message says what would help."""


def say(text: str) -> None:
    """Writes a whole line at once, so that threads do not interleave."""
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


def inherited(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def search_path(folders: Iterable[Path]) -> str:
    return os.pathsep.join(dict.fromkeys(map(str, folders)))


def prepend(variable: str, folder: Path) -> None:
    """Puts a folder first on a search path, for every later child process."""
    os.environ[variable] = search_path([folder, *inherited(variable)])


def launch(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
