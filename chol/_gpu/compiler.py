"""Compiling kernels with NVRTC, through CuPy and its disk cache, and launching them."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from chol._gpu.layout import DeviceArray
from chol._kernels.sources import source

_STATIC_SHARED = 8192  # more than any kernel with dynamic shared memory declares


class _Parameters(threading.local):
    """Each thread's buffer for a launch's arguments, and the `extra` list that hands it to the driver."""

    def __init__(self) -> None:
        self.buffer, self.size = ctypes.create_string_buffer(4096), ctypes.c_size_t()
        # CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
        self._extra = (ctypes.c_void_p * 5)(
            1, ctypes.addressof(self.buffer), 2, ctypes.addressof(self.size), 0
        )
        self.extra = ctypes.addressof(self._extra)


_parameters = _Parameters()


class Kernel:
    """A kernel on one device. Its parameters must be arrays, 64-bit integers and layouts.

    It packs arguments itself: CuPy's general conversion takes longer than a small factorization.
    """

    def __init__(self, text: str, name: str) -> None:
        self._compiled = cupy.RawKernel(text, name, options=("-std=c++17",))
        if "extern __shared__" in text:
            self._compiled.max_dynamic_shared_size_bytes = shared_limit()
        self._function = self._compiled.kernel.ptr
        self._format: struct.Struct | None = None

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        *arguments: DeviceArray | int | bytes,
        shared: int = 0,
    ) -> None:
        """Launch it on the current stream."""
        values = [x.data.ptr if isinstance(x, cupy.ndarray) else x for x in arguments]
        if self._format is None:
            self._format = struct.Struct(
                "".join(f"{len(x)}s" if isinstance(x, bytes) else "q" for x in values)
            )
        self._format.pack_into(_parameters.buffer, 0, *values)
        _parameters.size.value = self._format.size
        shape, stream = (*grid, 1, 1)[:3] + (*block, 1, 1)[:3], cupy.cuda.get_current_stream().ptr
        driver.launchKernel(self._function, *shape, shared, stream, 0, _parameters.extra)


def kernel(file: str, name: str, dtype: np.dtype[Any], **constants: int) -> Kernel:
    """A kernel of `chol._kernels`, for the current device."""
    return _kernel(runtime.getDevice(), file, name, dtype, **constants)


def shared_limit() -> int:
    """The most dynamic shared memory that a block can have on the current device."""
    return _shared_limit(runtime.getDevice())


@functools.cache
def _kernel(device: int, file: str, name: str, dtype: np.dtype[Any], **constants: int) -> Kernel:
    return Kernel(source(file, dtype, **constants), name)


@functools.cache
def _shared_limit(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"]) - _STATIC_SHARED
