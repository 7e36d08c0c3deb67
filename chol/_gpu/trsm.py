"""Solve and inverse with cuBLAS, for very many right-hand sides and very large inverses."""

from __future__ import annotations

import math
from itertools import cycle, pairwise
from typing import NamedTuple

import cupy
import numpy as np

from chol._gpu import gram, triangles
from chol._gpu.lanes import lease
from chol._gpu.layout import DeviceArray, column_major, is_column_major
from chol._gpu.potrf import STREAMS
from chol.cuda.cublas import Op
from chol.cuda.cusolver import Fill

_PANELS = 4
_NARROWEST_PANEL = 1024

_FORWARD, _BACK = Op.N, Op.C  # what each solve applies to the lower factor


class _System(NamedTuple):
    """A triangle and its right-hand sides: where they start, in elements, and their size."""

    factor: int
    sides: int
    order: int
    columns: int


def solve(factors: DeviceArray, b: DeviceArray, x: DeviceArray, *, conjugate: bool) -> None:
    x[...] = b
    _substitute(_prepared(factors, conjugate), x, _FORWARD, _BACK)
    triangles.void_failures(factors, x)


def inverse(factors: DeviceArray, x: DeviceArray) -> None:
    count, n = math.prod(x.shape[:-2]), x.shape[-1]
    w = cupy.zeros((*x.shape[:-2], n * n), x.dtype)
    w[..., :: n + 1] = 1
    w = w.reshape(x.shape).swapaxes(-1, -2)
    prepared = _prepared(factors, False, room=x)
    if n >= _PANELS * _NARROWEST_PANEL and _loop_is_faster(count, n):
        # W is triangular, so a panel of its columns depends only on the factor from there on.
        edges = [n * panel // _PANELS // 64 * 64 for panel in range(_PANELS)] + [n]
        starts = [
            (member * n * n + left * (n + 1), left, right)
            for left, right in pairwise(edges)
            for member in range(count)
        ]
        _loop(prepared, w, [_System(at, at, n - left, right - left) for at, left, right in starts], _FORWARD)
    else:
        _substitute(prepared, w, _FORWARD)
    gram.complete_inverse(factors, w, x)


def _prepared(factors: DeviceArray, conjugate: bool, room: DeviceArray | None = None) -> DeviceArray:
    """The factors as cuBLAS wants them. Complex ones are always copied, to drop any imaginary diagonal."""
    if factors.dtype.kind != "c" and is_column_major(factors):
        return factors
    work = column_major(factors.shape, factors.dtype) if room is None else room
    triangles.copy_lower(factors, work, conjugate=conjugate)
    return work


def _substitute(factors: DeviceArray, x: DeviceArray, *steps: Op) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    count = math.prod(batch)
    if factors.size == n * n:
        # One factor for all: the batch of column-major right-hand sides is one wide matrix.
        _loop(factors, x, [_System(0, 0, n, count * columns)], *steps)
    elif _loop_is_faster(count, n):
        starts = np.broadcast_to(np.arange(0, factors.size, n * n).reshape(factors.shape[:-2]), batch).flat
        _loop(
            factors,
            x,
            [_System(int(start), i * n * columns, n, columns) for i, start in enumerate(starts)],
            *steps,
        )
    else:
        matrices, sides = triangles.pointers(factors, batch), triangles.pointers(x, batch)
        with lease() as (lane,):
            for step in steps:
                lane.blas().trsm_batched(
                    Fill.LOWER, step, n, columns, x.dtype, matrices.data.ptr, sides.data.ptr, count
                )


def _loop(factors: DeviceArray, x: DeviceArray, systems: list[_System], *steps: Op) -> None:
    with lease(min(len(systems), STREAMS)) as lanes:
        for lane, system in zip(cycle(lanes), systems):
            matrix = factors.data.ptr + system.factor * x.itemsize
            sides = x.data.ptr + system.sides * x.itemsize
            for step in steps:
                lane.blas().trsm(
                    Fill.LOWER, step, system.order, system.columns, x.dtype, matrix, sides, x.shape[-2]
                )


def _loop_is_faster(count: int, n: int) -> bool:
    """Than cuBLAS's batched solve; fitted like the limits in crossovers.py."""
    return count * 512 <= n
