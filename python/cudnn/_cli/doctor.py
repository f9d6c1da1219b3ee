"""The `doctor` command: gathers the probes' findings and shows them."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

from .diagnosis import Facts, diagnose
from .outcome import NO, UNAVAILABLE, YES, Outcome, Stop

MARK = "cudnn-doctor: "
_PACKAGE = Path(__file__).parents[1]
_SECONDS = 120


def _probe(name: str, facts: Facts) -> str | None:
    """Adds the probe's findings to `facts`. If it did not finish, returns how it ended and its last words."""
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "CUDNN_FRONTEND_CACHE_DIR": ""}
    command = [sys.executable, *(["-S"] if sys.flags.no_site else []), "-m", f"{__package__}.probe", name]
    try:
        done = subprocess.run(
            command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_SECONDS, check=False
        )
        output, code = done.stdout, done.returncode
        ending = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}" if code else None
    except subprocess.TimeoutExpired as timeout:
        output, ending = timeout.output or b"", f"did not finish in {_SECONDS} s"
    words = []
    for line in output.decode(errors="replace").splitlines():
        if line.startswith(MARK):
            subject, found = json.loads(line[len(MARK) :])
            facts.setdefault(subject, {}).update(found)
        elif line.strip():
            words.append(line.strip())
    return ending and ": ".join([f"the process {ending}", *words[-1:]])


def examine() -> tuple[Facts, dict[str, Any], dict[str, Any]]:
    """The libraries, this package and the trial kernel."""
    libraries: Facts = {}
    crash = _probe("libraries", libraries)
    frontend = {**libraries.pop("frontend", {}), "path": str(_PACKAGE), "error": crash}
    if "version" not in libraries.get("cudnn", {}):
        return libraries, frontend, {"skipped": "there is no cuDNN to compile it"}
    trial: Facts = {"kernel": {}}
    if (crash := _probe("kernel", trial)) and "plan" not in trial["kernel"]:
        trial["kernel"]["error"] = crash
    for library in libraries.values():
        mapped = [x for x in trial.get("mapped", {}).get("files", []) if Path(x).name.startswith(library["file"])]
        if mapped and not library["error"] and library["path"] not in mapped:
            library.update(path=mapped[0], version=None)
    return libraries, frontend, trial["kernel"]


def rows(libraries: Facts, frontend: dict[str, Any], kernel: dict[str, Any]) -> list[tuple[str, str, str]]:
    found = [("frontend", frontend.get("version", ""), frontend["path"])]
    if "headers" in frontend:
        found.append(("built with cuDNN", frontend["headers"], ""))
    for name, library in sorted(libraries.items(), key=lambda item: not item[0].startswith("cudnn")):
        version = library.get("version") or ""
        version = f"CUDA {version}" if name == "driver" and version else version
        version += f", CUDA {library['cuda']}" if "cuda" in library else ""
        where = f"{library['path']} (fails)" if library["error"] else library["path"]
        found.append((name, version, where if library["path"] else "not found"))
    gpus = libraries.get("driver", {}).get("gpus", [])
    found += [(f"GPU {number}", f"SM{gpu['sm']}", gpu["name"]) for number, gpu in enumerate(gpus)]
    if "plan" in kernel:
        target = "this GPU" if kernel["device"] == "local" else "the h100 profile"
        return [*found, ("trial kernel", "compiled", f"{kernel['plan']}, for {target}; it was not run")]
    return [*found, ("trial kernel", "skipped" if "skipped" in kernel else "failed", kernel.get("skipped", ""))]


def doctor(arguments: argparse.Namespace) -> Outcome:
    if sys.platform != "linux":
        raise Stop("it works only on Linux", UNAVAILABLE)
    libraries, frontend, kernel = examine()
    findings = diagnose(libraries, frontend, kernel)
    healthy = not any(finding.level == "problem" for finding in findings)
    lines = [f"{name:31}{version:20}{place}".rstrip() for name, version, place in rows(libraries, frontend, kernel)]
    for cure, alike in itertools.groupby(findings, key=lambda finding: finding.cure):
        texts = [f"{x.level.capitalize()}: {textwrap.indent(x.text, '    ').strip()}" for x in alike]
        lines += ["", *texts, f"Cure: {cure}"]
    if healthy:
        lines += ["", "No problem was found."]
    facts = {"healthy": healthy, "frontend": frontend, "libraries": libraries, "kernel": kernel}
    return Outcome(YES if healthy else NO, "\n".join(lines), {**facts, "findings": [x._asdict() for x in findings]})
