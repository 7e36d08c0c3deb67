"""Timing plans on memory of the driver's own, for tuning tables and the sweeps. It needs no array library."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_size_t, c_uint64
from typing import Any

import numpy as np

from chol._gpu import calls, operations
from chol._gpu.device import Gpu
from chol._gpu.dispatch import candidates
from chol._gpu.layout import Form, Shape, dense_strides
from chol._gpu.plans import LaunchPlan
from chol._gpu.replay import Replay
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
    each = [(dtype, n) for dtype in dtypes for n in sorted({*_ORDERS, largest(dtype), largest(dtype) + 1})]
    return [*each, (np.dtype("float64"), 2 * _ORDERS[-1])]  # where cuSOLVER may overtake `blocked` again


def time_row(gpu: Gpu, dtype: np.dtype[Any], n: int) -> Iterator[Point]:
    """Time one order, on batches up to what the free memory takes. `gpu` must be current."""
    free, each = c_size_t(), n * n * dtype.itemsize
    calls.call("cuMemGetInfo_v2", byref(free), byref(c_size_t()))
    room = min(max(_MOST_BYTES // each, 2), free.value // 4 // each)
    batches = [batch for batch in _BATCHES if batch <= room]
    if not batches:
        return
    dropped: set[str] = set()
    with positive_definite(batches[-1], n, dtype) as matrices, allocated(batches[-1] * each) as factors:
        for batch in batches:
            form = dense((batch, n, n), dtype)
            seconds: Times = {
                method: seconds_per_run(gpu, operations.factor(gpu, form, False, method), matrices, factors)
                for method in candidates(batch, n, dtype, gpu.settings)
                if method not in dropped
            }
            best = min(each for method, each in seconds.items() if method != "split")  # it may be barred
            dropped |= {loop for loop in ("looped", "streams") if seconds.get(loop, 0) > _HOPELESS * best}
            yield Point(dtype.name, n, batch, seconds)


def dense(shape: Shape, dtype: np.dtype[Any]) -> Form:
    return dtype, shape, dense_strides(shape), True


@contextmanager
def allocated(size: int) -> Iterator[int]:
    pointer = c_uint64()
    calls.call("cuMemAlloc_v2", byref(pointer), max(size, 1))
    try:
        yield pointer.value
    finally:
        calls.call("cuMemFree_v2", pointer)


@contextmanager
def positive_definite(batch: int, n: int, dtype: np.dtype[Any]) -> Iterator[int]:
    """A dominant diagonal over noise; the times do not depend on the values as long as they factor."""
    noise = np.random.default_rng(n).random((n, n), np.float32) / n
    np.fill_diagonal(noise, 2)
    matrix = noise.astype(dtype)
    done, size = matrix.nbytes, batch * matrix.nbytes
    with allocated(size) as pointer:
        calls.call("cuMemcpyHtoD_v2", pointer, matrix.ctypes.data, done)
        while done < size:
            calls.call("cuMemcpyDtoD_v2", pointer + done, pointer, min(done, size - done))
            done *= 2
        yield pointer


def seconds_per_run(gpu: Gpu, plan: LaunchPlan, *buffers: int) -> float:
    """With the exact kernels, on the default stream. It allocates the buffers after those given."""
    sizes = [*(math.prod(each.shape) * each.dtype.itemsize for each in plan.results), plan.workspace]
    missing = len(plan.slots) - len(plan.resources) - 1 - len(buffers)
    replay = Replay(gpu, plan)
    replay.warm(for_good=True)
    with ExitStack() as memory:
        values = [0, *buffers, *(memory.enter_context(allocated(size)) for size in sizes[-missing:])]
        return seconds_per_call(lambda: replay.run(values))


def seconds_per_call(call: Callable[[], object]) -> float:
    """Of work that goes on the default stream."""

    def round_of(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        calls.call("cuStreamSynchronize", 0)
        return (time.perf_counter() - start) / count

    round_of(1)
    first = round_of(1)
    if first > 10 * _ROUND_SECONDS:
        return float(f"{first:.3g}")
    count = math.ceil(_ROUND_SECONDS / first)
    return float(f"{statistics.median(round_of(count) for _ in range(3)):.3g}")
