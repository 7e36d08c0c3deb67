"""The outside programs and optional packages that the commands rely on."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from chol.cuda.search import pip_command
from chol.errors import UnavailableError

_PACKAGES = {"auditwheel": "auditwheel", "elftools": "pyelftools", "pefile": "pefile", "uv": "uv"}


def require(module: str) -> Path:
    """The folder of an optional package, which is not imported."""
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise _absent(_PACKAGES[module])
    return Path(spec.origin).parent


def program(name: str) -> str:
    """A program installed beside this interpreter, or else on PATH."""
    if found := shutil.which(name, path=_search_path()):
        return found
    raise _absent(name)


def uv() -> list[str]:
    require("uv")
    return [sys.executable, "-m", "uv"]


def run(
    command: Sequence[str | Path], stdin: str = "", without: Sequence[str] = ()
) -> subprocess.CompletedProcess[str]:
    """Run a tool to its end and keep its output, `without` some variables. The caller judges the status."""
    environment = {**os.environ, "PATH": _search_path(), "NO_COLOR": "1"}
    for name in ("UV_NO_CACHE", *without):  # NVIDIA's wheels are read where they lie in uv's cache
        environment.pop(name, None)
    return subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True, errors="replace", check=False
    )


def _search_path() -> str:
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])


def _absent(name: str) -> UnavailableError:
    return UnavailableError(f"this needs {name}, from chol's `wheels` extra. Run: {pip_command([name])}")
