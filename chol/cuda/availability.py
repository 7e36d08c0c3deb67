"""Whether there is a GPU path, and if not, what to do about it."""

from __future__ import annotations

import importlib.util

from chol.cuda import driver, pins
from chol.cuda.loader import load
from chol.cuda.search import Search, install_command
from chol.errors import UnavailableError


def why_unavailable() -> str | None:
    """Why there is no GPU path and how to get one, in one line; None if there is one.

    It imports no CuPy. Where there is a GPU and CuPy is installed, it loads cuSOLVER.
    """
    try:
        gpu = driver.require_devices()[0]
        if importlib.util.find_spec("cupy") is None:
            return f"CuPy is not installed. Run: {install_command(driver.best_major())}"
        needed = max(load().major, Search().cupy_major or 0)
    except UnavailableError as error:
        return str(error)
    if gpu.driver_cuda[0] >= needed:
        return None
    entry = pins.for_major(needed)
    reason = f"CUDA {needed} needs driver {entry.driver} or later, and this one is {gpu.driver}. Update it"
    if gpu.driver_cuda[0] not in pins.table():
        return f"{reason}."
    return f"{reason}, or uninstall {entry.cupy_distribution} and run: {install_command(gpu.driver_cuda[0])}"
