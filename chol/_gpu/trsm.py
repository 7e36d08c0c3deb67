"""Solve and inverse with cuBLAS's triangular solves, for factors too large for the fused kernels."""

from __future__ import annotations

import math

import cupy
import numpy as np

from chol._gpu import triangles
from chol._gpu.compiler import kernel
from chol._gpu.lanes import lease
from chol._gpu.layout import DeviceArray, column_major, is_column_major
from chol._gpu.potrf import STREAMS
from chol.cuda.cublas import Op

_GRAM_SIDE = 64


def solve(factors: DeviceArray, b: DeviceArray, x: DeviceArray, *, conjugate: bool) -> None:
    factors = _prepared(factors, conjugate)
    x[...] = b
    _substitute(factors, x, Op.N, Op.C)
    triangles.void_failures(factors, x)


def inverse(factors: DeviceArray, x: DeviceArray) -> None:
    """`W^H W` with `W = L^-1`. Mirroring half of the solution of `A X = I` would have a larger residual."""
    count, n = math.prod(x.shape[:-2]), x.shape[-1]
    w = cupy.zeros((*x.shape[:-2], n * n), x.dtype)
    w[..., :: n + 1] = 1
    w = w.reshape(x.shape).swapaxes(-1, -2)
    _substitute(_prepared(factors, False, room=x), w, Op.N)
    across = -(-n // _GRAM_SIDE)
    grid = (across, across, min(count, triangles.MOST_BLOCKS))
    kernel("gram.cu", "gram", x.dtype)(grid, (256,), (w, x, count, n))
    triangles.void_failures(factors, x)


def _prepared(factors: DeviceArray, conjugate: bool, room: DeviceArray | None = None) -> DeviceArray:
    """The factors as cuBLAS wants them. Complex ones are always copied, to drop any imaginary diagonal."""
    if factors.dtype.kind != "c" and is_column_major(factors):
        return factors
    work = column_major(factors.shape, factors.dtype) if room is None else room
    triangles.copy_lower(factors, work, conjugate=conjugate)
    return work


def _substitute(factors: DeviceArray, x: DeviceArray, *ops: Op) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    count = math.prod(batch)
    if factors.size == n * n:
        # One factor for all: the batch of column-major right-hand sides is one wide matrix.
        count, columns = 1, count * columns
    if count == 1 or _loop_is_faster(count, n, columns):
        members = np.broadcast_to(np.arange(factors.size // (n * n)).reshape(factors.shape[:-2]), batch).flat
        with lease(min(count, STREAMS)) as lanes:
            for member in range(count):
                matrix = factors.data.ptr + int(members[member]) * n * n * x.itemsize
                sides = x.data.ptr + member * n * columns * x.itemsize
                for op in ops:
                    lanes[member % len(lanes)].blas().trsm(op, n, columns, x.dtype, matrix, sides)
        return
    matrices, all_sides = triangles.pointers(factors, batch), triangles.pointers(x, batch)
    with lease() as (lane,):
        for op in ops:
            lane.blas().trsm_batched(op, n, columns, x.dtype, matrices.data.ptr, all_sides.data.ptr, count)


def _loop_is_faster(count: int, n: int, columns: int) -> bool:
    return count * 128 <= n
