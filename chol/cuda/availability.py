"""Whether there is a GPU path, and if not, what to do about it."""

from __future__ import annotations

import dataclasses
import importlib.util

from chol.cuda import driver, nvrtc, pins
from chol.cuda.loader import load
from chol.cuda.search import Search, install_command, pip_command
from chol.errors import UnavailableError

_BLACKWELL = (10, 0)
_NVRTC_FOR_BLACKWELL = (12, 8)


def why_unavailable(index: int = 0, *, needs_cusolver: bool = True, needs_cupy: bool = True) -> str | None:
    """Why there is no GPU path on GPU `index` and how to get one, in one line; None if there is one.

    Our own kernels need only the driver and NVRTC, and PyTorch's and JAX's arrays need no CuPy. It imports
    no CuPy. Where there is a GPU, and CuPy if that is needed, it loads cuSOLVER if it can.
    """
    try:
        gpu = driver.require_devices()[index]
        _require_capability(gpu)
        if needs_cupy and (reason := _why_no_cupy(gpu)):
            return reason
        if (reason := why_no_cusolver(gpu)) and needs_cusolver:
            return reason
        require_compiler(gpu)
    except UnavailableError as error:
        return str(error)
    return None


def why_no_cusolver(gpu: driver.Device) -> str | None:
    try:
        return _why_unfit(gpu, load().major)
    except UnavailableError as error:
        return str(error)


def require_compiler(gpu: driver.Device) -> nvrtc.Compiler:
    """An NVRTC that knows `gpu`, and whose code its driver loads; or an `UnavailableError` with the fix."""
    _require_capability(gpu)
    newest = min(gpu.driver_cuda[0], driver.newest_major_for(gpu.compute_capability))
    majors = [major for major in sorted(pins.table(), reverse=True) if major <= newest]
    if not majors:
        raise UnavailableError(_why_unfit(gpu, min(pins.table())))
    unfit = []
    for found in nvrtc.installed(majors):
        if found.version[0] <= gpu.driver_cuda[0] and (
            compiler := found.compiler_for(gpu.compute_capability)
        ):
            return compiler
        unfit.append(found)
    entry = pins.for_major(unfit[0].version[0] if unfit and unfit[0].version[0] in majors else majors[0])
    problem = f"{_card(gpu)}, and driver {gpu.driver}, which need another NVRTC"
    if gpu.compute_capability >= _BLACKWELL and entry.major == _NVRTC_FOR_BLACKWELL[0]:
        entry = dataclasses.replace(entry, toolkit=f">={_dotted(_NVRTC_FOR_BLACKWELL)},<13")
        problem = f"{_card(gpu)}, which needs NVRTC {_dotted(_NVRTC_FOR_BLACKWELL)} or later"
    if not unfit:
        problem = "NVRTC, which compiles chol's kernels, was not found"
    else:
        problem += f", and {unfit[0].path} is {_dotted(unfit[0].version)}"
    raise UnavailableError(f"{problem}. Run: {pip_command(entry.requirements(pins.SOLVER_COMPONENTS))}")


def _require_capability(gpu: driver.Device) -> None:
    if gpu.compute_capability < driver.OLDEST_CAPABILITY:
        needed = _dotted(driver.OLDEST_CAPABILITY)
        raise UnavailableError(f"{_card(gpu)}, and chol's kernels need {needed}. Use a newer GPU.")


def _why_no_cupy(gpu: driver.Device) -> str | None:
    if importlib.util.find_spec("cupy") is None:
        return f"CuPy is not installed. Run: {install_command(driver.best_major())}"
    major = Search().cupy_major
    return _why_unfit(gpu, major) if major else None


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


def _card(gpu: driver.Device) -> str:
    return f"{gpu.name} has compute capability {_dotted(gpu.compute_capability)}"


def _dotted(version: tuple[int, int]) -> str:
    return "{}.{}".format(*version)
