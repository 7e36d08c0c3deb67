"""The methods that factor with cuSOLVER.

All use fill mode LOWER, which is the fast one, whatever the caller's triangle and layout: the one copy that
protects the input also transposes it if need be.
"""

from __future__ import annotations

import cupy
import numpy as np

from chol._gpu import triangles
from chol._gpu.lanes import lease
from chol._gpu.layout import DeviceArray
from chol.cuda.cusolver import Fill
from chol.errors import UnsupportedMethodError

STREAMS = 8
_LARGEST_BATCHED = 46340  # n * n must fit the 32-bit integers of potrfBatched
_LONGEST_BATCH = 1 << 18  # in one call; longer ones have met the limits of CUDA's grid


def batched(a: DeviceArray, out: DeviceArray, info: DeviceArray) -> None:
    """One call of potrfBatched."""
    n, count = a.shape[-1], info.size
    if n > _LARGEST_BATCHED:
        raise UnsupportedMethodError(f'method "batched" takes n up to {_LARGEST_BATCHED}. Use method="auto".')
    with triangles.completing(out, info) as work:
        triangles.copy_lower(a, work)
        pointers = triangles.pointers(work, info.shape)
        with lease() as (lane,):
            for first in range(0, count, _LONGEST_BATCH):
                matrices, reports = pointers.data.ptr + 8 * first, info.data.ptr + 4 * first
                length = min(_LONGEST_BATCH, count - first)
                lane.solver().potrf_batched(Fill.LOWER, n, a.dtype, matrices, n, reports, length)


def looped(a: DeviceArray, out: DeviceArray, info: DeviceArray) -> None:
    """Xpotrf on one matrix after another."""
    _each(a, out, info, 1)


def streams(a: DeviceArray, out: DeviceArray, info: DeviceArray) -> None:
    """Xpotrf on several matrices at once: one alone leaves much of the GPU idle until n is very large."""
    _each(a, out, info, min(STREAMS, info.size))


def _each(a: DeviceArray, out: DeviceArray, info: DeviceArray, width: int) -> None:
    n, dtype = a.shape[-1], a.dtype
    with lease() as (lane,):
        device_bytes, host_bytes = lane.solver().xpotrf_workspace(Fill.LOWER, n, dtype, n)
    scratch = [cupy.ndarray((device_bytes,), np.uint8) for _ in range(width)]
    with triangles.completing(out, info) as work:
        triangles.copy_lower(a, work)
        with lease(width) as lanes:
            for member in range(info.size):
                lane, device = lanes[member % width], scratch[member % width].data.ptr
                matrix, report = work.data.ptr + member * n * n * dtype.itemsize, info.data.ptr + 4 * member
                workspace = (device, device_bytes, lane.host_workspace(host_bytes), host_bytes)
                lane.solver().xpotrf(Fill.LOWER, n, dtype, matrix, n, *workspace, report)
