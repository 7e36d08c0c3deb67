"""The CPU path: chooses a method, and holds what it returns to the contract.

The methods know only flat stacks and lower triangles. An upper triangle is the lower one of the transpose:
if `A = U^H U`, then `A^T = L L^H` with `L = U^T`. Bad input shows in `info` and as NaN, never as a warning.
"""

from __future__ import annotations

import functools
import math
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol._cpu import lapack, vectorized
from chol._plan import Plan

Array = NDArray[Any]

_METHODS = {"lapack": lapack, "vectorized": vectorized}

# By dtype: the largest n at which `vectorized` beats one LAPACK call per matrix.
_LARGEST_VECTORIZED = {"f": 28, "d": 20, "F": 20, "D": 14}


@functools.lru_cache(maxsize=256)
def choose(count: int, n: int, dtype: np.dtype[Any]) -> Plan:
    """The faster method for `count` matrices of order `n`, and why."""
    largest = _LARGEST_VECTORIZED[dtype.char]
    if n > largest:
        return Plan(
            "cpu", "lapack", f"above n = {largest}, LAPACK's arithmetic outweighs the cost of calling it"
        )
    if count < 16 * n:
        return Plan("cpu", "lapack", f"a batch of {count} is too short to vectorize across at n = {n}")
    return Plan(
        "cpu", "vectorized", f"{count} matrices of n <= {largest} are faster side by side than one at a time"
    )


@np.errstate(all="ignore")
def factor(
    a: Array, dtype: np.dtype[Any], *, upper: bool, method: str, out: Array | None = None
) -> tuple[Array, Array]:
    """The factors of `a` and their `info`. All of `a` is read before `out` is written."""
    if out is not None:
        out[...], info = factor(a, dtype, upper=upper, method=method)
        return out, info
    if a.size == 0:
        return np.zeros(a.shape, dtype), np.zeros(a.shape[:-2], np.int32)
    factors, info = _METHODS[method].factor(_lower_stack(a, upper), dtype)
    _mark_failures(factors, info)
    factors = factors.reshape(a.shape)
    return factors.mT if upper else factors, info.reshape(a.shape[:-2])


@np.errstate(all="ignore")
def solve(factor: Array, b: Array, dtype: np.dtype[Any], *, upper: bool) -> Array:
    """`x` with `A x = b`, for `b` of shape `(..., n, k)` whose batch broadcasts against the factor's."""
    batch = np.broadcast_shapes(factor.shape[:-2], b.shape[:-2])
    b = np.broadcast_to(b, batch + b.shape[-2:])
    if b.size == 0:
        return np.zeros(b.shape, dtype)
    # Right-hand sides that share a factor become more columns of one system.
    shared = [axis for axis in range(-b.ndim, -2) if axis < -factor.ndim or factor.shape[axis] == 1]
    last = list(range(-len(shared) - 1, -1))
    folded = np.moveaxis(b, shared, last)
    factors = _lower_stack(factor, upper)
    columns = folded.reshape(*factors.shape[:2], -1)
    method = _substituter(len(factors), b.shape[-2], columns.shape[-1], dtype)
    # With L = U^T the factored matrix is conj(A), and conj(A) conj(x) = conj(b).
    conjugate = upper and factor.dtype.kind == "c"
    x: Array = method.solve(factors, columns.conj() if conjugate else columns, dtype)
    if conjugate:
        np.conjugate(x, out=x)
    x[_failed(factors)] = _nan(dtype)
    return np.moveaxis(x.reshape(folded.shape), last, shared)


@np.errstate(all="ignore")
def inverse(factor: Array, dtype: np.dtype[Any], *, upper: bool) -> Array:
    """The whole inverse of the factored matrix, exactly Hermitian."""
    if factor.size == 0:
        return np.zeros(factor.shape, dtype)
    factors = _lower_stack(factor, upper)
    n = factor.shape[-1]
    inverses: Array = _substituter(len(factors), n, n // 2, dtype).inverse(factors, dtype)
    np.copyto(inverses, inverses.mT.conj(), where=~np.tri(n, dtype=bool))
    if dtype.kind == "c":
        inverses.imag[:, np.arange(n), np.arange(n)] = 0
    inverses[_failed(factors)] = _nan(dtype)
    inverses = inverses.reshape(factor.shape)
    return inverses.mT if upper else inverses


def _substituter(count: int, n: int, columns: int, dtype: np.dtype[Any]) -> ModuleType:
    """The faster method for triangular solves, which cost `n * n * columns` for each matrix."""
    tiny = n * n * columns * dtype.itemsize <= 8192
    return _METHODS[choose(count, n, dtype).method] if tiny else lapack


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
