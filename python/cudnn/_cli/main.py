"""The arguments of `python -m cudnn`, and its output."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import sys
from typing import TextIO

from .. import _mixing
from .outcome import MISTAKE, UNAVAILABLE, Outcome, Stop

_EXIT_CODES = """exit codes:
  0  all is well
  1  the graph is invalid or unsupported, or doctor found a problem
  2  an argument or a file is wrong
  3  cuDNN or a GPU is needed and cannot be used, or this package is mixed with NVIDIA's"""


def _parser() -> argparse.ArgumentParser:
    style = argparse.RawDescriptionHelpFormatter
    description = "Checks the installation, and replays graphs that repr(graph) or CUDNN_FRONTEND_DUMP_DIR saved."
    parser = argparse.ArgumentParser("python -m cudnn", None, description, _EXIT_CODES, formatter_class=style)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=_EXIT_CODES, formatter_class=style
        )
        command.set_defaults(module=module)
        command.add_argument("--json", action="store_true", help="print one JSON object, for errors too")
        if module == "graphs":
            command.add_argument("graph", help="a file with a graph's JSON, or - for standard input")
            command.add_argument(
                "--device",
                help="h100, sm80, sm100, sm120, a profile's file, or local for this machine's GPU "
                "(default: the profile that was saved beside the graph, else local)",
            )
        return command

    add("doctor", "doctor", "say which libraries are loaded, compile a kernel, and give the cure for what is wrong")
    add("explain", "graphs", "say whether a graph is supported, why not, and what would work")
    draw = add("draw", "graphs", "draw a graph, valid or not")
    draw.add_argument("-o", "--output", metavar="FILE", help="where to write it (default: standard output)")
    draw.add_argument("--format", choices=["dot", "svg"], help="(default: the file's ending, else dot)")
    draw.add_argument("--expand", action="store_true", help="show the primitives that cuDNN is given")
    build = add("build", "graphs", "build a plan for a graph")
    build.add_argument("-o", "--output", metavar="FILE", help="write the plan blob there")
    build.add_argument("--cache", metavar="FOLDER", help="fill this plan cache (default: CUDNN_FRONTEND_CACHE_DIR)")
    build.add_argument(
        "--mode",
        action="append",
        choices=["A", "B", "FALLBACK"],
        help="a heuristic mode; repeat it for several (default: A, then FALLBACK)",
    )
    cache = add("cache", "cache", "show or empty a plan cache's folder")
    cache.add_argument("folder", nargs="?", help="(default: CUDNN_FRONTEND_CACHE_DIR, else ~/.cache/cudnn_frontend)")
    cache.add_argument("--clear", action="store_true", help="remove its entries")
    alias = add("alias", "alias", "write a wheel that meets a requirement of nvidia-cudnn-frontend with this package")
    alias.add_argument("folder", nargs="?", default=".", help="where to write it (default: the current folder)")
    alias.add_argument("--version", default="1.34.0", help="the version that pip is to see (default: %(default)s)")
    return parser


def _print(text: str, stream: TextIO | None) -> None:
    """Names come from files, so their control characters must not reach a terminal. SVG and DOT are always UTF-8."""
    if stream is not None:
        shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text.rstrip("\n"))
        stream.buffer.write(f"{shown}\n".encode(errors="backslashreplace"))
        stream.flush()


def _run(arguments: argparse.Namespace) -> int:
    package = os.path.dirname(os.path.dirname(__file__))
    try:
        if arguments.command != "doctor" and (damage := _mixing.overlap(package) or _mixing.loss(package)):
            raise Stop(f"{damage}. Run {_mixing.CURE}", UNAVAILABLE)
        command = getattr(importlib.import_module(f"{__package__}.{arguments.module}"), arguments.command)
        outcome: Outcome = command(arguments)
    except (Stop, OSError) as error:
        if isinstance(error, BrokenPipeError):
            raise
        stop = error if isinstance(error, Stop) else Stop(str(error))
        _print(f"cudnn {arguments.command}: {stop}", sys.stderr)
        outcome = Outcome(stop.code, "", {"error": str(stop)})
    if arguments.json or outcome.text:
        _print(json.dumps(outcome.facts, indent=2) if arguments.json else outcome.text, sys.stdout)
    return outcome.code


def main() -> int:
    arguments = _parser().parse_args()
    os.environ.pop("CUDNN_FRONTEND_DUMP_DIR", None)  # A replay must not overwrite the error that it is compared with.
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes again at exit.
        if isinstance(error, BrokenPipeError):
            return 141  # As a shell reports SIGPIPE.
        _print(f"cudnn {arguments.command}: {error}", sys.stderr)
        return MISTAKE
