"""The CPU path: decides how a shape is computed, once, and hands the arrays to the extension or to Python.

A small call takes two microseconds, so whatever depends only on shapes and dtypes is cached.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol import _native
from chol._cpu import engines, interpreted, tuning
from chol._namespace import broadcast
from chol._plan import Plan

if not _native.WHY_MISSING:
    from chol._native import extension

Array = NDArray[Any]
Shape = tuple[int, ...]
Factoring = Callable[[Array], tuple[Array, Array]]

_INFO = np.dtype(np.int32)


@functools.lru_cache(maxsize=256)
def choose(count: int, n: int, dtype: np.dtype[Any]) -> Plan:
    """The faster method for `count` matrices of order `n`, and why."""
    method, largest = tuning.batch_method("factor", count, dtype)
    matrices = "one matrix" if count == 1 else f"{count} matrices"
    if n <= largest:
        return Plan("cpu", method, f"for {matrices} it is faster than LAPACK up to n = {largest}", "shipped")
    limit = f"only up to n = {largest}" if largest else "at no size"
    return Plan("cpu", "lapack", f"for {matrices}, {method} is faster {limit}", "shipped")


def factor(
    a: Array, dtype: np.dtype[Any], *, upper: bool, method: str = "auto", out: Array | None = None
) -> tuple[Array, Array]:
    """The factors of `a` and their `info`. `out` may overlap `a` in any way."""
    shape = a.shape
    method, engine, threads, batch = _route("factor", method, shape, dtype)
    if engine is None:
        if a.size:
            result, info = interpreted.factor(method, a, dtype, upper)
        else:
            result, info = np.zeros(shape, dtype), np.zeros(batch, _INFO)
    else:
        if a.dtype is not dtype:
            a = _converted(a, dtype)
        if out is not None and _can_take_factor(out, a):
            result = out
        else:
            result = np.empty(shape, dtype)
            if engine == "lapack" and not upper:  # the order that LAPACK leaves it in
                result = result.mT
        info = np.empty(batch, _INFO)
        extension.factor(engine, threads and engines.threads(threads), dtype.char, upper, a, result, info)
    if out is not None and result is not out:
        out[...] = result
        return out, info
    return result, info


def factoring(
    shape: Shape, given: np.dtype[Any], dtype: np.dtype[Any], upper: bool, method: str
) -> Factoring:
    """`factor` for arrays of this shape and the `given` type, with as little as possible left to decide."""
    method, engine, threads, batch = _route("factor", method, shape, dtype)
    if engine is None or engine == "lapack" or threads or given != dtype:
        return functools.partial(factor, dtype=dtype, upper=upper, method=method)
    code, empty = dtype.char, np.empty

    def direct(a: Array) -> tuple[Array, Array]:
        result, info = empty(shape, dtype), empty(batch, _INFO)
        extension.factor(engine, 0, code, upper, a, result, info)
        return result, info

    return direct


def solve(factor: Array, b: Array, dtype: np.dtype[Any], *, upper: bool) -> Array:
    """`x` with `A x = b`, for one vector or for matrices whose batch broadcasts against the factor's."""
    vector = b.ndim == 1
    if vector:
        b = b[:, None]
    method, engine, threads, shape, shared = _solve_route(factor.shape, b.shape, dtype)
    if shared:
        x = _solve_folded(factor, np.broadcast_to(b, shape), shared, dtype, upper)
    elif engine is not None:
        if factor.dtype is not dtype or b.dtype is not dtype:
            factor, b = _converted(factor, dtype), _converted(b, dtype)
        if engine == "lapack" and shape[-1] > 1:
            x = np.empty((*shape[:-2], shape[-1], shape[-2]), dtype).mT
        else:
            x = np.empty(shape, dtype)
        extension.solve(engine, threads and engines.threads(threads), dtype.char, upper, factor, x, b)
    elif 0 in shape:
        x = np.zeros(shape, dtype)
    else:
        x = interpreted.solve(method, factor, np.broadcast_to(b, shape), dtype, upper)
    return x[..., 0] if vector else x


def solve_triangular_in_lanes(t: Array, b: Array, upper: bool, unit_diagonal: bool) -> Array | None:
    """`x` with `t x = b` for matrices of one type, or None unless `simd` has it and is the fastest."""
    dtype = b.dtype
    method, engine, threads, shape, _ = _solve_route(t.shape, b.shape, dtype)
    if method != "simd" or engine is None or dtype.kind == "c":
        return None
    x = np.empty(shape, dtype)
    extension.solve_triangular(
        engine, threads and engines.threads(threads), dtype.char, upper, t, x, b, unit_diagonal
    )
    return x


def inverse(factor: Array, dtype: np.dtype[Any], *, upper: bool) -> Array:
    """The whole inverse of the factored matrix, exactly Hermitian."""
    shape = factor.shape
    method, engine, threads, _ = _route("inverse", "auto", shape, dtype)
    if engine is None:
        return interpreted.inverse(method, factor, dtype, upper) if factor.size else np.zeros(shape, dtype)
    if factor.dtype is not dtype:
        factor = _converted(factor, dtype)
    result = np.empty(shape, dtype)
    extension.inverse(engine, threads and engines.threads(threads), dtype.char, upper, factor, result)
    return result


def convert(array: Array, dtype: np.dtype[Any]) -> Array:
    return _converted(array, dtype)


def run(primitive: Any, operands: Any, options: Any) -> Any:
    return primitive.on_cpu(*operands, *options)


@functools.lru_cache(maxsize=1024)
def _route(
    operation: str, method: str, shape: Shape, dtype: np.dtype[Any]
) -> tuple[str, str | None, int, Shape]:
    """For a result of `shape`: the method, its engine if any, the threads that it can use, and the batch."""
    batch, (n, columns) = shape[:-2], shape[-2:]
    count = math.prod(batch)
    if method == "auto":
        method = tuning.fastest(operation, count, n, columns, dtype)
    engine = None if 0 in shape else tuning.engine(operation, method, count, n, dtype)
    threads = tuning.useful_threads(count, n, columns, dtype) if method == "simd" else 0
    return method, engine, threads, batch


@functools.lru_cache(maxsize=1024)
def _solve_route(factor: Shape, b: Shape, dtype: np.dtype[Any]) -> tuple[str, str | None, int, Shape, Shape]:
    """As `_route`, but ending in the solution's shape and the axes to fold into its columns."""
    shape = broadcast(factor[:-2], b[:-2]) + b[-2:]
    shared = tuple(
        axis
        for axis in range(-len(shape), -2)
        if shape[axis] > 1 and (axis < -len(factor) or factor[axis] == 1)
    )
    method, engine, threads, _ = _route("solve", "auto", shape, dtype)
    return method, engine, threads, shape, () if method == "simd" or 0 in shape else shared


def _solve_folded(factor: Array, b: Array, shared: Shape, dtype: np.dtype[Any], upper: bool) -> Array:
    """Right-hand sides that share a factor become more columns of one system."""
    last = range(-len(shared) - 1, -1)
    folded = np.moveaxis(b, shared, last)
    batch = folded.shape[: -len(shared) - 2]
    n = factor.shape[-1]
    x = solve(factor.reshape(*batch, n, n), folded.reshape(*batch, n, -1), dtype, upper=upper)
    return np.moveaxis(x.reshape(folded.shape), last, shared)


def _converted(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):  # a signalling NaN in the unread triangle is no cause for a warning
        return array.astype(dtype)


def _can_take_factor(out: Array, a: Array) -> bool:
    """Whether the extension can write to `out` directly. It reads a member before it writes that member."""
    if out.dtype != a.dtype or not (out.flags.carray or out.mT.flags.carray):
        return False
    if not np.may_share_memory(out, a):
        return True
    return out.ctypes.data == a.ctypes.data and out.strides in (a.strides, a.mT.strides)
