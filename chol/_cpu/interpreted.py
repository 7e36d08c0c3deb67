"""The methods written in Python, held to the contract: `vectorized`, and `lapack` without the extension.

The methods know only flat stacks and lower triangles. An upper triangle is the lower one of the transpose:
if `A = U^H U`, then `A^T = L L^H` with `L = U^T`. Bad input shows in `info` and as NaN, never as a warning.
No array is empty.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol._cpu import lapack, vectorized

Array = NDArray[Any]

_METHODS = {"lapack": lapack, "vectorized": vectorized}


@np.errstate(all="ignore")
def factor(method: str, a: Array, dtype: np.dtype[Any], upper: bool) -> tuple[Array, Array]:
    factors, info = _METHODS[method].factor(_lower_stack(a, upper), dtype)
    _mark_failures(factors, info)
    factors = factors.reshape(a.shape)
    return factors.mT if upper else factors, info.reshape(a.shape[:-2])


@np.errstate(all="ignore")
def solve(method: str, factor: Array, b: Array, dtype: np.dtype[Any], upper: bool) -> Array:
    """`factor` and `b` have the same batch."""
    factors = _lower_stack(factor, upper)
    columns = b.reshape(-1, *b.shape[-2:])
    # With L = U^T the factored matrix is conj(A), and conj(A) conj(x) = conj(b).
    conjugate = upper and factor.dtype.kind == "c"
    x: Array = _METHODS[method].solve(factors, columns.conj() if conjugate else columns, dtype)
    if conjugate:
        np.conjugate(x, out=x)
    x[_failed(factors)] = _nan(dtype)
    return x.reshape(b.shape)


@np.errstate(all="ignore")
def inverse(method: str, factor: Array, dtype: np.dtype[Any], upper: bool) -> Array:
    factors = _lower_stack(factor, upper)
    n = factor.shape[-1]
    inverses: Array = _METHODS[method].inverse(factors, dtype)
    np.copyto(inverses, inverses.mT.conj(), where=~np.tri(n, dtype=bool))
    if dtype.kind == "c":
        inverses.imag[:, np.arange(n), np.arange(n)] = 0
    inverses[_failed(factors)] = _nan(dtype)
    inverses = inverses.reshape(factor.shape)
    return inverses.mT if upper else inverses


def _lower_stack(a: Array, upper: bool) -> Array:
    stack = a.reshape(-1, *a.shape[-2:])
    return stack.mT if upper else stack


def _good_pivots(factors: Array) -> Array:
    diagonals = np.ascontiguousarray(factors.diagonal(0, 1, 2).real.T)
    good: Array = (diagonals > 0) & (diagonals < math.inf)
    return good


def _failed(factors: Array) -> Array:
    return np.flatnonzero(~_good_pivots(factors).all(axis=0))


def _mark_failures(factors: Array, info: Array) -> None:
    """Move `info` to the first bad pivot, and fill the triangle with NaN from that row down."""
    good = _good_pivots(factors)
    if np.count_nonzero(good) == good.size and not np.count_nonzero(info):
        return
    reported = np.flatnonzero(info)
    good[info[reported] - 1, reported] = False
    failed = np.flatnonzero(~good.all(axis=0))
    info[failed] = good[:, failed].argmin(axis=0) + 1
    for row in range(info[failed].min() - 1, factors.shape[-1]):
        factors[failed[info[failed] <= row + 1], row, : row + 1] = _nan(factors.dtype)


def _nan(dtype: np.dtype[Any]) -> complex:
    return complex(math.nan, math.nan) if dtype.kind == "c" else math.nan
