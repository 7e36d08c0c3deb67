"""Telling, without starting a worker, that a target cannot run."""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping

from chol_conformance.targets.target import Device, Target
from chol_conformance.worker.paths import without_absolute_paths

Interpreter = str | os.PathLike[str] | None

NO_GPU = "no CUDA GPU was found"

_OLDEST_PYTHON = (3, 11)
_PROBE_SECONDS = 60
_INSTALL = {
    "cupy": "install chol with its cu12 or cu13 extra",
    "mlx": "pip install mlx" if sys.platform == "darwin" else "pip install 'mlx[cpu]' or 'mlx[cuda13]'",
}

# Runs under any Python, however old. It prints its version, then those of its arguments that are missing.
_PROBE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
missing = []
if sys.version_info >= (3, 4):
    from importlib.util import find_spec
    missing = [name for name in sys.argv[1:] if find_spec(name) is None]
print("\\nprobe %d %d %s" % (sys.version_info[0], sys.version_info[1], " ".join(missing)))
"""


def why_unavailable(
    target: Target, python: Interpreter = None, variables: Mapping[str, str] | None = None
) -> str | None:
    """The reason in one line, or None. Only starting a worker proves that a target can run."""
    if os.name != "posix":
        return "workers need Linux or macOS; on Windows, use WSL"
    if target.device is Device.METAL and sys.platform != "darwin":
        return "Metal needs macOS"
    if target.device is Device.CUDA and not _has_gpu():
        return NO_GPU
    modules = ("numpy", *target.needs)
    if python is None and all(map(importlib.util.find_spec, modules)):
        return None
    reason = _why_unfit(os.fspath(python or sys.executable), modules, variables)
    return reason and without_absolute_paths(reason)


def _why_unfit(python: str, modules: tuple[str, ...], variables: Mapping[str, str] | None) -> str | None:
    """Why the interpreter `python` cannot run a worker that imports `modules`."""
    if shutil.which(python) is None:
        return f"the interpreter ({python}) is not an executable file; give a path such as .venv/bin/python"
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE, *modules],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=variables,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        probe = None
    _, answered, report = (probe.stdout if probe else b"").rpartition(b"\nprobe ")
    if not answered:
        return f"the interpreter ({python}) did not run as Python"
    major, minor, *missing = report.decode(errors="replace").partition("\n")[0].split()
    if (int(major), int(minor)) < _OLDEST_PYTHON:
        return f"the interpreter is Python {major}.{minor}; a worker needs 3.11 or later"
    return _advice(missing)


def _advice(missing: list[str]) -> str | None:
    if not missing:
        return None
    return f"{missing[0]} is not installed ({_INSTALL.get(missing[0], f'pip install {missing[0]}')})"


@functools.cache
def _has_gpu() -> bool:
    import chol.cuda

    return bool(chol.cuda.devices())
