"""One GPU: its context, its limits, and what has been loaded or created on it.

The only context ever used is the primary one of the GPU that the arrays are on, which their library has
made already. It is pushed and popped through the driver. Going back with the runtime's `cudaSetDevice`
would create a context on the device that was current before.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
import os
import threading
from ctypes import byref, c_int, c_void_p
from typing import Any

import numpy as np

from chol._gpu import calls
from chol._gpu.handles import HandlePool
from chol._tuning.architectures import settings_for
from chol.cuda import availability, driver
from chol.cuda.cusolver import Fill
from chol.cuda.driver import Constant
from chol.cuda.search import VARIABLE
from chol.errors import UnavailableError

_STATIC_SHARED = 8192  # more than any kernel with dynamic shared memory declares


class Gpu:
    """Use `gpu_at`, so that each GPU has one."""

    def __init__(self, index: int) -> None:
        try:
            self.device = driver.require_devices()[index]
            self.compiler = availability.require_compiler(self.device)
        except UnavailableError as error:
            raise UnavailableError(f"there is no GPU path: {error}") from None
        handle = calls.integer("cuDeviceGet", index)
        shared = Constant.DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        self.shared_limit = calls.integer("cuDeviceGetAttribute", shared, handle) - _STATIC_SHARED
        self.settings = settings_for("sm_{}{}".format(*self.device.compute_capability))
        self.context = calls.create("cuDevicePrimaryCtxRetain", handle)
        self.handles = HandlePool()

    def current(self) -> _Current:
        """Makes it this thread's device for a block, in which it may allocate and load during a capture."""
        return _Current(self.context)

    def adopt_thread(self) -> None:
        """Do as the runtime would on a thread with no context yet, whose current device is therefore 0.

        PyTorch's backward threads rely on their first kernel for this.
        """
        if self.device.index == 0:
            calls.call("cuCtxSetCurrent", self.context)

    @functools.cached_property
    def frugal(self) -> Gpu:
        """For planning only: this GPU, with the ways that need the most workspace ruled out."""
        twin = copy.copy(self)
        never = dict.fromkeys(self.settings.inverse_flow_elements, math.inf)
        twin.settings = dataclasses.replace(self.settings, takes_split=False, inverse_flow_elements=never)
        return twin

    def has_libraries(self) -> bool:
        if self._why_no_libraries and os.environ.get(VARIABLE):
            # Whoever names a release wants its results, and not those of a quiet substitute.
            self.require_libraries()
        return not self._why_no_libraries

    def require_libraries(self) -> None:
        if self._why_no_libraries:
            raise UnavailableError(f"this call needs cuSOLVER and cuBLAS: {self._why_no_libraries}")

    def potrf_workspace(self, n: int, dtype: np.dtype[Any]) -> tuple[int, int]:
        self.require_libraries()
        with self.current(), self.handles.any_solver() as solver:
            return solver.xpotrf_workspace(Fill.LOWER, n, dtype, n)

    @functools.cached_property
    def _why_no_libraries(self) -> str | None:
        with self.current():
            return availability.why_no_cusolver(self.device)


class _Current:
    def __init__(self, context: int) -> None:
        self._context = context
        # In the default mode, allocating or loading would break a capture that is under way on any thread.
        self._mode = byref(c_int(Constant.STREAM_CAPTURE_MODE_RELAXED))

    def __enter__(self) -> None:
        calls.call("cuCtxPushCurrent_v2", self._context)
        driver.function("cuThreadExchangeStreamCaptureMode")(self._mode)

    def __exit__(self, *error: object) -> None:
        driver.function("cuThreadExchangeStreamCaptureMode")(self._mode)
        driver.function("cuCtxPopCurrent_v2")(byref(c_void_p()))


_gpus: dict[int, Gpu] = {}
_guard = threading.Lock()


def gpu_at(index: int) -> Gpu:
    with _guard:
        if index not in _gpus:
            _gpus[index] = Gpu(index)
        return _gpus[index]
