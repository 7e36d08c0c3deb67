"""A folder with NVIDIA's driver for the child process: the machine's own, or else a stub."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import shlex
import shutil
from pathlib import Path

from chol.cuda.process import loaded_as
from chol.errors import UnavailableError
from chol_wheels import elf, tools

CUDA, NVML = "libcuda.so.1", "libnvidia-ml.so.1"
NONE = "no driver, since nothing needed one"


# Each library's functions, and the answer that NVIDIA's own stub of it gives to every call.
_STUBS = {CUDA: (r"cu[A-Z]\w*", 34), NVML: (r"nvml[A-Z]\w*", 9)}
_ALWAYS = {
    CUDA: ("cuInit", "cuDriverGetVersion", "cuDeviceGetCount", "cuGetProcAddress", "cuGetProcAddress_v2"),
    NVML: ("nvmlInit", "nvmlInit_v2", "nvmlShutdown"),
}
_DESCRIBING = ("cuGetErrorName", "cuGetErrorString")


def provide(site: Path, folder: Path, *, always: bool = False) -> str:
    """Put in `folder` what the binaries under `site` need of a driver, and say which driver that is."""
    folder.mkdir(exist_ok=True)
    if real := {name: file for name in _STUBS if (file := _installed(name))}:
        for name, file in real.items():
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(file)
        if CUDA in real:
            return "this machine's driver"
    wanted = ({CUDA: set(_ALWAYS[CUDA])} if always else {}) | _functions(site)
    for name in wanted.keys() - real.keys():
        _compile(name, wanted[name], folder)
    return "a stub driver" if CUDA in wanted else NONE


def _installed(name: str) -> Path | None:
    with contextlib.suppress(OSError):
        ctypes.CDLL(name)
    return loaded_as(name)


def _functions(site: Path) -> dict[str, set[str]]:
    """For each of the driver's libraries that something links, the functions that are taken from it."""
    wanted: dict[str, set[str]] = {}
    for file in filter(Path.is_file, site.rglob("*")):
        if ".so" in file.suffixes or os.access(file, os.X_OK):
            with contextlib.suppress(elf.DamagedBinaryError):
                binary = elf.read(file)
                for name in _STUBS.keys() & binary.needed if binary else ():
                    assert binary is not None
                    taken = (
                        each for each in binary.symbols.undefined if re.fullmatch(_STUBS[name][0], each, re.A)
                    )
                    wanted.setdefault(name, set(_ALWAYS[name])).update(taken)
    return wanted


def _compile(name: str, functions: set[str], folder: Path) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise UnavailableError(
            f"the wheels need {name}, and this machine has no NVIDIA driver. --load builds a stub of it, "
            "which takes a C compiler: install one, or name it in CC."
        )
    lines = [
        f"int {each}(void) {{ return {_STUBS[name][1]}; }}" for each in sorted(functions - {*_DESCRIBING})
    ]
    if name == CUDA:  # callers print these strings without checking
        lines += [
            f'int {each}(int s, const char **t) {{ *t = "stub driver"; return 0; }}' for each in _DESCRIBING
        ]
    options = ["-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", str(folder / name), "-x", "c", "-"]
    done = tools.run([*compiler, *options], stdin="\n".join(lines) + "\n")
    if done.returncode:
        raise UnavailableError(f"--load could not build a stub of {name}:\n{done.stderr.strip()}")
