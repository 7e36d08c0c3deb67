"""Timing the GPU methods over a grid of shapes, which is what a tuning table holds."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np

import chol
from chol._gpu.dispatch import candidates
from chol._gpu.layout import DeviceArray
from chol._kernels.mappings import largest
from chol._tuning import DTYPES, Point, Times

_ORDERS = (16, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 8192)
_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 1024)
_MOST_BYTES = 1 << 30
_HOPELESS = 4  # a loop this many times slower than the best is not timed on longer batches
_ROUND_SECONDS = 1e-3


def rows() -> list[tuple[np.dtype[Any], int]]:
    """The types and orders to time. Both sides of the fused kernels' limit are among them."""
    dtypes = map(np.dtype, DTYPES)
    return [(dtype, n) for dtype in dtypes for n in sorted({*_ORDERS, largest(dtype), largest(dtype) + 1})]


def time_row(dtype: np.dtype[Any], n: int) -> Iterator[Point]:
    """Time one order on the current device, on batches up to what its free memory takes."""
    cupy.get_default_memory_pool().free_all_blocks()
    each = n * n * dtype.itemsize
    room = min(max(_MOST_BYTES // each, 2), cupy.cuda.Device().mem_info[0] // 4 // each)
    batches = [batch for batch in _BATCHES if batch <= room]
    if not batches:
        return
    matrices = positive_definite(batches[-1], n, dtype)
    dropped: set[str] = set()
    for batch in batches:
        methods = [method for method in candidates(batch, n, dtype) if method not in dropped]
        calls = {method: partial(chol.cholesky_ex, matrices[:batch], method=method) for method in methods}
        seconds: Times = {method: seconds_per_call(call) for method, call in calls.items()}
        best = min(seconds.values())
        dropped |= {loop for loop in ("looped", "streams") if seconds.get(loop, 0) > _HOPELESS * best}
        yield Point(dtype.name, n, batch, seconds)


def positive_definite(batch: int, n: int, dtype: np.dtype[Any]) -> DeviceArray:
    """A dominant diagonal over noise; the times do not depend on the values as long as they factor."""
    noise = np.random.default_rng(n).random((n, n), np.float32) / n
    np.fill_diagonal(noise, 2)
    return cupy.tile(cupy.asarray(noise).astype(dtype), (batch, 1, 1))


def seconds_per_call(call: Callable[[], object]) -> float:
    def round_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        cupy.cuda.get_current_stream().synchronize()
        return (time.perf_counter() - start) / calls

    round_of(1)
    first = round_of(1)
    if first > 10 * _ROUND_SECONDS:
        return float(f"{first:.3g}")
    calls = math.ceil(_ROUND_SECONDS / first)
    return float(f"{statistics.median(round_of(calls) for _ in range(3)):.3g}")
