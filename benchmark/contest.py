"""What the benchmarks share: the modules to time, contenders in processes of their own, and their turns."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")

# Every benchmark builds cold and leaves the user's plan cache alone, unless it names a folder itself.
os.environ["CUDNN_FRONTEND_CACHE_DIR"] = ""


def _nvidia_folder(text: str) -> Path:
    if not Path(text, "cudnn").is_dir():
        raise argparse.ArgumentTypeError(f"{text} holds no cudnn module")
    return Path(text)


def add_nvidia(parser: argparse.ArgumentParser, **options: Any) -> None:
    meaning = "a folder made by pip install --target FOLDER nvidia-cudnn-frontend"
    parser.add_argument("--nvidia", type=_nvidia_folder, help=meaning, **options)


def parse_for_models(parser: argparse.ArgumentParser, rounds: int) -> argparse.Namespace:
    """Adds the options that the benchmarks of whole models share."""
    parser.add_argument("--rounds", type=int, default=rounds, help=f"the turns of each contender (default {rounds})")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--tiny", action="store_true", help="tiny models, to check this program")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def _gpu_problems() -> list[str]:
    with contextlib.suppress(OSError):
        if ctypes.CDLL("libcuda.so.1").cuInit(0) == 0:
            return []
    return ["this benchmark needs a GPU, and CUDA's driver finds none"]


def require_gpu() -> None:
    if problems := _gpu_problems():
        sys.exit(problems[0])


def require_optimized(on_gpu: bool = False) -> None:
    """Asks in another process, so that this one loads no cuDNN."""
    question = "import cudnn; print(cudnn._compiled_module._optimized, cudnn.__path__[0])"
    answer = subprocess.run([sys.executable, "-c", question], stdout=subprocess.PIPE, text=True, check=False)
    if answer.returncode:
        sys.exit("`import cudnn` must give this library; install it with `pip install .`")
    optimized, folder = answer.stdout.splitlines()[-1].split(" ", 1)
    problems = _gpu_problems() if on_gpu else []
    if optimized != "True":
        problems += [
            f"the module in {folder} is not optimized, so its times would mislead; use one from `pip install .`"
        ]
    if problems:
        sys.exit("\n".join(problems))


def in_turn(items: Sequence[Item], turn: int) -> list[Item]:
    """The order rotates, and every second one is reversed, so that all see the same clocks and temperature."""
    first = turn // 2 % len(items)
    order = [*items[first:], *items[:first]]
    return order[::-1] if turn % 2 else order


class Contender:
    def __init__(self, name: str, kind: str, path: Path | None = None, worker: str = "attention_worker.py") -> None:
        self.name = name
        search = os.pathsep.join(filter(None, [str(path.resolve()) if path else "", os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": search}
        command = [sys.executable, str(Path(__file__).with_name(worker)), kind]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def send(self, *request: object) -> None:
        assert self.process.stdin
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"the process of {self.name} ended early")
        return json.loads(line)

    def ask(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()
