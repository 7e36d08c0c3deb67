"""Triangular solves. What `simd` leaves goes to BLAS a matrix at a time, or if tiny and many, to NumPy."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol import _cpu
from chol._namespace import broadcast

Array = NDArray[Any]

# NumPy across the batch beats a loop over BLAS up to this order and this many columns, given this many
# members for each row.
_TINY_ORDER, _FEW_COLUMNS, _MEMBERS_FOR_A_ROW = 12, 16, 12
_BLOCK_BYTES = 1 << 20


def solve(t: Array, b: Array, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool) -> Array:
    """`x` with `op(t) x = b`, or unless `left`, `x op(t) = b`."""
    if b.ndim == 1:
        if left:
            return solve(t, b[:, None], upper, left, adjoint, unit_diagonal)[..., 0]
        return solve(t, b[None], upper, left, adjoint, unit_diagonal)[..., 0, :]
    # Transposing x op(T) = b brings T to the left, and conj(T) x = b is T conj(x) = conj(b).
    if left == adjoint:
        t, upper = t.mT, not upper
    conjugate = adjoint and t.dtype.kind == "c"
    b = b if left else b.mT
    if (x := _cpu.solve_triangular_in_lanes(t, b, upper, unit_diagonal)) is None:
        x = _solve_left(t, b.conj() if conjugate else b, upper, unit_diagonal)
    if conjugate:
        np.conjugate(x, out=x)
    return x if left else x.mT


@np.errstate(all="ignore")
def _solve_left(t: Array, b: Array, upper: bool, unit_diagonal: bool) -> Array:
    n, batch = t.shape[-1], t.shape[:-2]
    if b.shape[:-2] != batch:
        b = np.broadcast_to(b, broadcast(batch, b.shape[:-2]) + b.shape[-2:])
    if not b.size:
        return np.zeros(b.shape, b.dtype)
    if b.shape[:-2] != batch:  # right-hand sides that share a triangle become more columns of one system
        shared = [axis for axis in range(-b.ndim, -2) if axis < -t.ndim or t.shape[axis] != b.shape[axis]]
        last = range(-len(shared) - 1, -1)
        folded = np.moveaxis(b, shared, last)
        x = _solve_left(t, folded.reshape(*batch, n, -1), upper, unit_diagonal)
        return np.moveaxis(x.reshape(folded.shape), last, shared)
    count = math.prod(batch)
    is_tiny = n <= _TINY_ORDER and b.shape[-1] <= _FEW_COLUMNS and count >= n * _MEMBERS_FOR_A_ROW
    method = _across_batch if is_tiny else _each
    return method(t.reshape(count, n, n), b.reshape(count, n, -1), upper, unit_diagonal).reshape(b.shape)


def _each(t: Array, b: Array, upper: bool, unit_diagonal: bool) -> Array:
    x, transposed = np.array(b.mT, order="C").mT, abs(t.strides[2]) < abs(t.strides[1])
    t = t.mT if transposed else t
    ways = upper == transposed, transposed, unit_diagonal  # lower, trans, diag
    trsv, trsm = _routines(t.dtype)
    # By position, since parsing keywords is slow. The last says to overwrite `x`.
    for member in range(len(t)):
        if x.shape[2] == 1:
            trsv(t[member], x[member, :, 0], 1, 0, *ways, 1)
        else:
            trsm(1, t[member], x[member], 0, *ways, 1)
    return x


def _across_batch(t: Array, b: Array, upper: bool, unit_diagonal: bool) -> Array:
    x, n = np.array(b, order="C"), t.shape[-1]
    step = max(256, _BLOCK_BYTES // max(t[0].nbytes, x[0].nbytes))
    for first in range(0, len(t), step):
        triangles, rows = t[first : first + step], x[first : first + step]
        for i in reversed(range(n)) if upper else range(n):
            known = slice(i + 1, n) if upper else slice(i)
            rows[:, i] -= (triangles[:, i, None, known] @ rows[:, known])[:, 0]
            if not unit_diagonal:
                rows[:, i] /= triangles[:, i, i, None]
    return x


@functools.cache
def _routines(dtype: np.dtype[Any]) -> Any:
    from scipy.linalg import get_blas_funcs

    return get_blas_funcs(("trsv", "trsm"), dtype=dtype)
