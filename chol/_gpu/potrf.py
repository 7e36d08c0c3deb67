"""The methods that factor with cuSOLVER.

All use fill mode LOWER, which is the fast one, whatever the caller's triangle and layout: the one copy that
protects the input also transposes it if need be.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import numpy as np

from chol._gpu import triangles
from chol._gpu.lanes import lease
from chol._gpu.layout import DeviceArray, column_major, is_column_major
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
    with _work(a, out, info) as work:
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
    with _work(a, out, info) as work, lease(width) as lanes:
        handles = [lane.solver() for lane in lanes]
        for member in range(info.size):
            turn = member % width
            matrix, report = work.data.ptr + member * n * n * dtype.itemsize, info.data.ptr + 4 * member
            workspace = (
                scratch[turn].data.ptr,
                device_bytes,
                lanes[turn].host_workspace(host_bytes),
                host_bytes,
            )
            handles[turn].xpotrf(Fill.LOWER, n, dtype, matrix, n, *workspace, report)


@contextmanager
def _work(a: DeviceArray, out: DeviceArray, info: DeviceArray) -> Iterator[DeviceArray]:
    """Yield a column-major copy of `a` to factor in place, in `out`'s own memory if that is dense."""
    transpose = not is_column_major(out) and is_column_major(out.swapaxes(-1, -2))
    work = out.swapaxes(-1, -2) if transpose else out
    if separate := not is_column_major(work):
        work = column_major(a.shape, a.dtype)
    info.data.memset_async(0, info.nbytes)
    triangles.copy_lower(a, work)
    yield work
    triangles.complete(work, info, transpose=transpose)
    if separate:
        out[...] = work
