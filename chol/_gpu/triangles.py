"""Launchers of triangle.cu, which surrounds the methods that work on dense memory.

`work` is always a dense batch of column-major matrices.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import numpy as np

from chol._gpu.compiler import kernel
from chol._gpu.layout import DeviceArray, column_major, is_column_major, layout

MOST_BLOCKS = 65535  # along a grid's second and third axes
_SQUARE = (32, 8)


def copy_lower(a: DeviceArray, work: DeviceArray, *, conjugate: bool = False) -> None:
    count, n = _size(work)
    arguments = (a, layout(a), work, count, n, conjugate)
    kernel("triangle.cu", "copy_lower", a.dtype)(_squares(count, n), _SQUARE, *arguments)


@contextmanager
def completing(out: DeviceArray, info: DeviceArray) -> Iterator[DeviceArray]:
    """Yield `work` to put a lower factor in, then bring that and `info` into line with the contract.

    Where `out` is dense, in either order, `work` is its own memory.
    """
    transpose = not is_column_major(out) and is_column_major(out.swapaxes(-1, -2))
    work = out.swapaxes(-1, -2) if transpose else out
    if separate := not is_column_major(work):
        work = column_major(out.shape, out.dtype)
    info.data.memset_async(0, info.nbytes)
    yield work
    count, n = _size(work)
    kernel("triangle.cu", "correct_info", work.dtype)(*_diagonals(count, n), work, count, n, info)
    arguments = (work, count, n, info, transpose)
    kernel("triangle.cu", "complete", work.dtype)(_squares(count, n), _SQUARE, *arguments)
    if separate:
        out[...] = work


def void_failures(factors: DeviceArray, results: DeviceArray) -> None:
    batch, n = results.shape[:-2], factors.shape[-1]
    count = math.prod(batch)
    arguments = (factors, layout(factors, batch), count, n, results, results.size // count)
    kernel("triangle.cu", "void_failures", results.dtype)(*_diagonals(count, n), *arguments)


def pointers(matrices: DeviceArray, batch: tuple[int, ...]) -> DeviceArray:
    """A device array of the matrices' addresses, broadcast to `batch`."""
    count = math.prod(batch)
    addresses = cupy.ndarray((count,), np.uint64)
    arguments = (matrices, layout(matrices, batch), count, addresses)
    kernel("triangle.cu", "point_at", matrices.dtype)((-(-count // 256),), (256,), *arguments)
    return addresses


def _size(work: DeviceArray) -> tuple[int, int]:
    return math.prod(work.shape[:-2]), work.shape[-1]


def _squares(count: int, n: int) -> tuple[int, int]:
    across = -(-n // _SQUARE[0])
    return across * (across + 1) // 2, min(count, MOST_BLOCKS)


def _diagonals(count: int, n: int) -> tuple[tuple[int], tuple[int]]:
    return (min(count, MOST_BLOCKS),), (min(-(-n // 32) * 32, 512),)
