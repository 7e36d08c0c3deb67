"""JAX. Its arrays have no strides, so most layouts are unsupported, which also bounds its compiling."""

from __future__ import annotations

from dataclasses import replace

import jax
import numpy as np

from chol.errors import UnavailableError
from chol_conformance.inputs.layouts import GUARD
from chol_conformance.model.outcome import Array, Operand
from chol_conformance.targets.arrays.interface import (
    Arrays,
    Native,
    Pending,
    UnsupportedError,
    require_native_byte_order,
)
from chol_conformance.targets.target import Device

_NO_VIEWS = "its arrays are always row-major and fill their buffer"


class JaxArrays(Arrays):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        jax.config.update("jax_enable_x64", True)
        try:
            self._device = jax.devices(device.value)[0]
        except RuntimeError as error:
            raise UnavailableError(f"JAX cannot use the GPU; install its CUDA plugin ({error})") from None

    def upload(self, host: Array) -> Native:
        require_native_byte_order(host)
        return jax.device_put(host.copy(), self._device)  # on the CPU it may keep the memory that it is given

    def window(self, flat: Native, operand: Operand) -> Native:
        raise UnsupportedError(_NO_VIEWS)

    def place(self, operand: Operand) -> tuple[Native, Native]:
        view = operand.view()
        if operand.offset != GUARD or not view.flags.c_contiguous:
            raise UnsupportedError(_NO_VIEWS)
        array = self.upload(view)
        return array, array

    def read_back(self, memory: Native, operand: Operand) -> Pending:
        now = replace(operand, buffer=operand.buffer.copy(), writeable=True)
        now.view()[...] = memory
        return lambda: now.buffer

    def download(self, array: Native) -> Array:
        return np.array(array)

    def wait(self, array: Native) -> None:
        jax.block_until_ready(array)


class JaxDoor(JaxArrays):
    """JAX's own functions also take NumPy's arrays, and convert them at the door."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.leaves_on_host = False

    def upload(self, host: Array) -> Native:
        return host.copy() if self.leaves_on_host else super().upload(host)


arrays = JaxArrays
