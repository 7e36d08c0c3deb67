"""The GPU path, on CuPy arrays. Importing it imports CuPy.

The methods know only lower triangles. An upper triangle is the lower one of the transpose: if `A = U^H U`,
then `A^T = L L^H` with `L = U^T`. Transposing a view costs nothing, so both triangles run at one speed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from chol._gpu import blocked, crossovers, fused, potrf
from chol._gpu.call import Call
from chol._gpu.dispatch import choose
from chol._gpu.layout import DeviceArray, column_major, may_overlap, same_view

__all__ = ["Call", "choose", "factor", "inverse", "solve"]

# Each takes (a, out, info). `out` is `a` itself or lies apart from it.
_METHODS: dict[str, Callable[[DeviceArray, DeviceArray, DeviceArray], None]] = {
    "fused": fused.factor,
    "blocked": blocked.factor,
    "batched": potrf.batched,
    "looped": potrf.looped,
    "streams": potrf.streams,
}


def factor(
    a: DeviceArray, dtype: np.dtype[Any], *, upper: bool, method: str, out: DeviceArray | None = None
) -> tuple[DeviceArray, DeviceArray]:
    if a.size == 0:
        return cupy.empty(a.shape, dtype) if out is None else out, cupy.zeros(a.shape[:-2], np.int32)
    a = _lower(a, dtype, upper)
    info = cupy.ndarray(a.shape[:-2], np.int32)
    wanted = None if out is None else _lower(out, dtype, upper)
    if wanted is None or (may_overlap(a, wanted) and not same_view(a, wanted)):
        target = column_major(a.shape, dtype)
    else:
        target = wanted
    _METHODS[method](a, target, info)
    if wanted is not None and target is not wanted:
        wanted[...] = target
        target = wanted
    return _lower(target, dtype, upper), info


def solve(factor: DeviceArray, b: DeviceArray, dtype: np.dtype[Any], *, upper: bool) -> DeviceArray:
    batch = factor.shape[:-2]
    if b.shape[:-2] != batch:
        batch = np.broadcast_shapes(batch, b.shape[:-2])
    x = column_major(batch + b.shape[-2:], dtype)
    if x.size:
        count, (n, columns) = math.prod(batch), x.shape[-2:]
        method = crossovers.solver(
            x.data.device_id, count, n, columns, dtype, one_factor=factor.size == n * n
        )
        # With L = U^T, the matrix is conj(L L^H).
        conjugate = bool(upper) and dtype.kind == "c"
        method(_lower(factor, dtype, upper), b.astype(dtype, copy=False), x, conjugate=conjugate)
    return x


def inverse(factor: DeviceArray, dtype: np.dtype[Any], *, upper: bool) -> DeviceArray:
    x = column_major(factor.shape, dtype)
    if x.size:
        method = crossovers.inverter(x.data.device_id, math.prod(x.shape[:-2]), x.shape[-1], dtype)
        method(_lower(factor, dtype, upper), x)
    return _lower(x, dtype, upper)


def _lower(array: DeviceArray, dtype: np.dtype[Any], upper: bool) -> DeviceArray:
    if array.dtype != dtype:
        array = array.astype(dtype)
    return array.swapaxes(-1, -2) if upper else array
