"""Measures of error, and the arithmetic that keeps them true at any scale.

Stacks have shape (count, rows, columns), and u is the unit roundoff, half of `finfo.eps`. A standalone script
gets a copy of the functions here that it needs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from chol_conformance.inputs.matrices import adjoint
from chol_conformance.model.outcome import Array

LAPACK_BOUND = 30.0  # the threshold of LAPACK's tests of linear equations
LAPACK_SPECTRAL_BOUND = 100.0  # that of its tests of eigenvalues and singular values: 50, in units of 2 u


class Measure(NamedTuple):
    """One error for each member, the most that it may be, and the check that it belongs to."""

    formula: str
    values: Array
    bound: float
    check: str = "accuracy"


def miscount(check: str, what: str, wrong: Array) -> Measure:
    """Entries of which there may be none."""
    return Measure(what, wrong.reshape(len(wrong), -1).sum(axis=1), 0, check)


def roundoff(a: Array) -> float:
    return float(np.finfo(a.dtype).eps) / 2


def widened(a: Array) -> Array:
    return np.ascontiguousarray(a, np.promote_types(a.dtype, float))


def column_sums(a: Array) -> Array:
    sums: Array = np.abs(a).sum(axis=1, dtype=float)
    return sums


def norm(a: Array) -> Array:
    """The 1-norm of each member."""
    largest: Array = column_sums(a).max(axis=1)
    return largest


def normalized(a: Array, *others: Array) -> tuple[Array, ...]:
    """All in double precision, and scaled by the power of two that brings each member of `a` near 1.

    Last comes the least norm at which an error can be relative, in that scale: below it, hardware that
    flushes subnormal numbers loses more than u.
    """
    floor = float(np.finfo(a.dtype).smallest_normal) / roundoff(a)
    scale = np.ldexp(1.0, -np.frexp(np.maximum(np.abs(a).max(axis=(1, 2)).astype(float), floor))[1])
    scaled = (widened(x) * scale.reshape(-1, *[1] * (x.ndim - 1)) for x in (a, *others))
    return *scaled, floor * scale


def descents(values: Array) -> Array:
    """Where a row falls. Hardware that flushes subnormal numbers cannot order them."""
    flushed = np.where(abs(values) < np.finfo(values.dtype).smallest_normal, 0, values)
    falls: Array = flushed[..., 1:] < flushed[..., :-1]
    return falls


def orthogonality(name: str, q: Array, bound: float) -> Measure:
    """How far the columns of `q` are from orthonormal."""
    rows, columns = q.shape[1:]
    error = norm(np.eye(columns) - adjoint(widened(q)) @ widened(q)) / (rows * roundoff(q))
    return Measure(f"|I - {name}^H {name}|_1 / ({rows} u)", error, bound, "orthogonality")


def head(a: Array, unit: Array | float) -> Array:
    """`a` rounded to whole multiples of `unit`, a power of two."""
    shift = unit * (1.5 * 2**52)
    rounded: Array = a.view(float) + shift
    rounded -= shift
    return rounded.view(a.dtype)


def split_product(a: Array, b: Array) -> tuple[Array, Array]:
    """`a @ b` as an exact head and a tail a million times smaller."""
    a_head = head(a, np.ldexp(1.0, np.frexp(np.abs(a).max(axis=(1, 2), keepdims=True))[1] - 20))
    units = np.ldexp(1.0, np.frexp(np.abs(b).max(axis=1, keepdims=True))[1] - 20)
    b_head = head(b, units.repeat(b.itemsize // 8, axis=2))
    return a_head @ b_head, a_head @ (b - b_head) + (a - a_head) @ b


def relative_residuals(residual: Array, a_norm: Array, x: Array) -> Array:
    """The largest |r|_1 / (u |A|_1 |x|_1) over the columns. For b = 0 the right answer would score 0 / 0."""
    sums = column_sums(residual)
    ratios: Array = np.where(sums == 0, 0, sums / column_sums(x) / a_norm[:, None] / roundoff(x)).max(axis=1)
    return ratios
