"""Whether a compiler has the runtime library of a sanitizer."""

from __future__ import annotations

import shlex
import subprocess
import tempfile


def links(compiler: str, flag: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = [*shlex.split(compiler), flag, "-xc++", "-", "-o", f"{folder}/program"]
        try:
            return subprocess.run(command, input=b"int main() {}", capture_output=True, check=False).returncode == 0
        except OSError:
            return False
