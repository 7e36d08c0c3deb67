"""Triangular solves: BLAS on one matrix after another, or for many tiny ones, NumPy across the batch."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol._namespace import broadcast

Array = NDArray[Any]

# A call of BLAS from Python takes about as long as NumPy does for this many multiplications, and a step of
# NumPy's substitution as long as this many such calls.
_PRODUCTS_IN_A_CALL, _CALLS_IN_A_STEP = 1500, 4
_BLOCK_BYTES = 1 << 20


@np.errstate(all="ignore")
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
    x = _solve_left(t, b.conj() if conjugate else b, upper, unit_diagonal)
    if conjugate:
        np.conjugate(x, out=x)
    return x if left else x.mT


def _solve_left(t: Array, b: Array, upper: bool, unit_diagonal: bool) -> Array:
    n, batch = t.shape[-1], t.shape[:-2]
    if b.shape[:-2] != batch:
        b = np.broadcast_to(b, broadcast(batch, b.shape[:-2]) + b.shape[-2:])
    if not b.size:
        return np.zeros(b.shape, b.dtype)
    # Right-hand sides that share a triangle become more columns of one system.
    shared = [axis for axis in range(-b.ndim, -2) if axis < -t.ndim or t.shape[axis] != b.shape[axis]]
    last = range(-len(shared) - 2, -2)
    columns = np.moveaxis(b, shared, last).mT if shared else b.mT
    count = math.prod(batch)
    x = np.array(columns, order="C").reshape(count, -1, n).mT
    is_tiny = n * _CALLS_IN_A_STEP < count * (1 - n * x[0].size / 2 / _PRODUCTS_IN_A_CALL)
    (_across_batch if is_tiny else _each)(t.reshape(count, n, n), x, upper, unit_diagonal)
    solved: Array = x.mT.reshape(columns.shape).mT
    return np.moveaxis(solved, last, shared) if shared else solved


def _each(t: Array, x: Array, upper: bool, unit_diagonal: bool) -> None:
    """Overwrites `x`, whose members are column-major."""
    trsm, transposed = _trsm(t.dtype), abs(t.strides[2]) < abs(t.strides[1])
    for matrix, columns in zip(t.mT if transposed else t, x, strict=True):
        # (alpha, a, b, side, lower, trans_a, diag, overwrite_b): parsing keywords is slow.
        trsm(1, matrix, columns, 0, upper == transposed, transposed, unit_diagonal, 1)


def _across_batch(t: Array, x: Array, upper: bool, unit_diagonal: bool) -> None:
    if upper:  # with rows and columns reversed, it is a lower triangle
        t, x = t[:, ::-1, ::-1], x[:, ::-1]
    step = max(256, _BLOCK_BYTES // max(t[0].nbytes, x[0].nbytes))
    for first in range(0, len(t), step):
        members = slice(first, first + step)
        rows = np.array(x[members].transpose(1, 2, 0), order="C")
        for j, column in enumerate(np.array(t[members].T, order="C")):
            if not unit_diagonal:
                rows[j] /= column[j]
            rows[j + 1 :] -= column[j + 1 :, None] * rows[j]
        x[members] = rows.transpose(2, 0, 1)


@functools.cache
def _trsm(dtype: np.dtype[Any]) -> Any:
    from scipy.linalg import get_blas_funcs

    return get_blas_funcs("trsm", dtype=dtype)
