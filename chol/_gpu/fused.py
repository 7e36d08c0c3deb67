"""Our own one-pass kernels for matrices that fit in registers. They use nothing of cuSOLVER's."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from chol._gpu.compiler import Kernel, kernel
from chol._gpu.layout import DeviceArray, layout
from chol._kernels.mappings import fused_mapping, largest
from chol.errors import UnsupportedMethodError


def factor(a: DeviceArray, out: DeviceArray, info: DeviceArray) -> None:
    _launch("factor", a, out, info)


def inverse(factors: DeviceArray, out: DeviceArray) -> None:
    _launch("invert", factors, out)


def _launch(name: str, a: DeviceArray, out: DeviceArray, *rest: DeviceArray) -> None:
    n = a.shape[-1]
    launch, matrices, threads = _specialised(a.data.device_id, name, n, a.dtype)
    count = a.size // (n * n)
    launch((-(-count // matrices),), (threads,), a, layout(a), out, layout(out), count, *rest)


@functools.cache
def _specialised(device: int, name: str, n: int, dtype: np.dtype[Any]) -> tuple[Kernel, int, int]:
    if n > largest(dtype):
        raise UnsupportedMethodError(
            f'method "fused" takes {dtype} matrices up to n = {largest(dtype)}, not {n}. Use method="auto".'
        )
    chosen = fused_mapping(n, dtype)
    return kernel(f"{name}.cu", name, dtype, **chosen.constants()), chosen.matrices, chosen.threads
