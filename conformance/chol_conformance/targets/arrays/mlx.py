"""MLX, on the CPU, CUDA and Metal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import mlx.core as mx
import numpy as np

from chol.errors import UnavailableError
from chol_conformance.model.outcome import Array, Operand
from chol_conformance.targets.arrays.interface import (
    Arrays,
    Native,
    UnsupportedError,
    forward_strides,
    require_native_byte_order,
)
from chol_conformance.targets.target import Device


class MlxArrays(Arrays):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        backend = getattr(mx, device.value, None)
        if device is not Device.CPU and not (backend and backend.is_available()):
            raise UnavailableError(f"this build of MLX has no {device.name} back end that works here")
        self._device = mx.cpu if device is Device.CPU else mx.gpu
        mx.set_default_device(self._device)

    def upload(self, host: Array) -> Native:
        require_native_byte_order(host)
        if not hasattr(mx, host.dtype.name):
            raise UnsupportedError(f"its arrays cannot be {host.dtype.name}")
        return mx.array(host, dtype=getattr(mx, host.dtype.name))  # left to itself, it narrows float64

    def window(self, flat: Native, operand: Operand) -> Native:
        offset, strides, flips = forward_strides(operand)
        view = mx.as_strided(flat, operand.shape, strides, offset)[flips]
        mx.eval(view)
        return view

    def download(self, array: Native) -> Array:
        return np.array(array)

    def wait(self, array: Native) -> None:
        mx.eval(array)

    @contextmanager
    def own_stream(self, index: int) -> Iterator[None]:
        # A stream serves only the thread that made it, and outlives that thread unless it is cleared.
        with mx.stream(mx.new_stream(self._device)):
            yield
        if hasattr(mx, "clear_streams"):
            mx.clear_streams()


arrays = MlxArrays
