"""Compiling kernels with NVRTC, through CuPy and its disk cache."""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from chol._kernels.sources import source

_STATIC_SHARED = 8192  # more than any kernel with dynamic shared memory declares


@functools.cache
def kernel(file: str, name: str, dtype: np.dtype[Any], **constants: int) -> Any:
    """A kernel of `chol._kernels`. It is compiled for a device when it first runs there."""
    return cupy.RawKernel(source(file, dtype, **constants), name, options=("-std=c++17",))


def roomy_kernel(name: str, dtype: np.dtype[Any], **constants: int) -> Any:
    """The kernel of `<name>.cu`, allowed `shared_limit()` bytes of dynamic shared memory."""
    return _roomy(cupy.cuda.runtime.getDevice(), name, dtype, **constants)


def shared_limit() -> int:
    """The most dynamic shared memory that a block can have on the current device."""
    return _shared_limit(cupy.cuda.runtime.getDevice())


@functools.cache
def _roomy(device: int, name: str, dtype: np.dtype[Any], **constants: int) -> Any:
    launch = kernel(f"{name}.cu", name, dtype, **constants)
    launch.max_dynamic_shared_size_bytes = _shared_limit(device)
    return launch


@functools.cache
def _shared_limit(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"]) - _STATIC_SHARED
