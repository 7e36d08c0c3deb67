"""Whether there is a GPU path, and if not, what to do about it."""

from __future__ import annotations

import ctypes
import dataclasses
import importlib.util

from chol.cuda import driver, pins, process
from chol.cuda.loader import load
from chol.cuda.search import Search, install_command, pip_command
from chol.errors import UnavailableError

_BLACKWELL = (10, 0)
_NVRTC_FOR_BLACKWELL = (12, 8)


def why_unavailable(index: int = 0, *, needs_cusolver: bool = True) -> str | None:
    """Why there is no GPU path on GPU `index` and how to get one, in one line; None if there is one.

    It imports no CuPy. Where there is a GPU and CuPy is installed, it loads cuSOLVER if it can.
    """
    try:
        gpu = driver.require_devices()[index]
    except UnavailableError as error:
        return str(error)
    if gpu.compute_capability < driver.OLDEST_CAPABILITY:
        return f"{_card(gpu)}, and chol's kernels need {_dotted(driver.OLDEST_CAPABILITY)}. Use a newer GPU."
    if importlib.util.find_spec("cupy") is None:
        return f"CuPy is not installed. Run: {install_command(driver.best_major())}"
    search = Search()
    if search.cupy_major and (reason := _why_unfit(gpu, search.cupy_major)):
        return reason
    try:
        reason = _why_unfit(gpu, load().major)
    except UnavailableError as error:
        reason = str(error) if needs_cusolver else None
    return reason or _why_no_compiler(gpu, search)


def _why_unfit(gpu: driver.Device, major: int) -> str | None:
    """Why this CUDA major version cannot run on `gpu`."""
    entry = pins.for_major(major)
    if major > (newest := driver.newest_major_for(gpu.compute_capability)):
        reason = f"{_card(gpu)}, which CUDA {major} has dropped. Uninstall {entry.cupy_distribution} and run"
        return f"{reason}: {install_command(newest)}"
    if gpu.driver_cuda[0] >= major:
        return None
    reason = f"CUDA {major} needs driver {entry.driver} or later, and this one is {gpu.driver}. Update it"
    if gpu.driver_cuda[0] not in pins.table():
        return f"{reason}."
    return f"{reason}, or uninstall {entry.cupy_distribution} and run: {install_command(gpu.driver_cuda[0])}"


def _why_no_compiler(gpu: driver.Device, search: Search) -> str | None:
    if gpu.compute_capability < _BLACKWELL or search.cupy_major != 12:
        return None
    (wanted,) = search.wanted(12, "nvrtc")
    file = process.loaded_as(wanted.file_name) or search.in_wheels(wanted) or wanted.file_name
    major, minor = ctypes.c_int(), ctypes.c_int()
    try:
        ctypes.CDLL(str(file)).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    except OSError:
        return None  # CuPy looks in more places
    if (major.value, minor.value) >= _NVRTC_FOR_BLACKWELL:
        return None
    needed = _dotted(_NVRTC_FOR_BLACKWELL)
    newer = dataclasses.replace(pins.for_major(12), toolkit=f">={needed},<13")
    return (
        f"{_card(gpu)}, which needs NVRTC {needed} or later, and {file} is {major.value}.{minor.value}. "
        f"Run: {pip_command(newer.solver_requirements())}"
    )


def _card(gpu: driver.Device) -> str:
    return f"{gpu.name} has compute capability {_dotted(gpu.compute_capability)}"


def _dotted(version: tuple[int, int]) -> str:
    return "{}.{}".format(*version)
