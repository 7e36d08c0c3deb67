"""Backward errors, computed with far more precision than the result that they measure.

Stacks have shape (count, n, n), factors are lower, and u is the unit roundoff, half of `finfo.eps`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from chol_conformance.cases.matrices import adjoint, diagonal_of
from chol_conformance.exchange import Array

LAPACK_BOUND = 30.0


@dataclass(frozen=True, slots=True)
class Measure:
    """One error for each member, and the most that it may be."""

    formula: str
    values: Array
    bound: float


def roundoff(a: Array) -> float:
    return float(np.finfo(a.dtype).eps) / 2


def entry_bound(n: int, *, sharp: bool) -> float:
    """The most that |L L^H - A|_ij / sqrt(a_ii a_jj) may be, in units of u.

    Any order of summation stays within n + 1 (Higham, Accuracy and Stability of Numerical Algorithms,
    Theorem 10.3), doubled here for complex arithmetic. The 8 pays for an inexact reciprocal square root.
    """
    return 4 * math.sqrt(n) + 8 if sharp else 2.0 * (n + 1) + 8


def entry_errors(a: Array, factor: Array) -> tuple[Array, Array]:
    """|L L^H - A|_ij / (u sqrt(a_ii a_jj)), and those square roots."""
    u = roundoff(a)
    # Below this floor, hardware that flushes subnormal numbers loses more than u.
    floor = float(np.finfo(a.dtype).smallest_normal) / u
    roots = np.sqrt(np.maximum(diagonal_of(a).real.astype(float), floor))
    if u > 2**-30:
        wide = _widened(factor)
        residual, weights = wide @ adjoint(wide), 1 / roots
        residual -= a
    else:
        # Powers of two bring every row of the factor near length 1, with no rounding and no overflow.
        fractions, exponents = np.frexp(roots)
        scale, weights = np.ldexp(1.0, -exponents), 1 / fractions
        residual = _gram_residual(_rows_times(factor, scale), _rows_times(a, scale) * scale[:, None, :])
    errors = np.abs(residual)
    errors *= weights[:, :, None] / u
    errors *= weights[:, None, :]
    return errors, roots


def factor_measures(a: Array, factor: Array, *, sharp: bool) -> tuple[Measure, ...]:
    n = a.shape[-1]
    errors, roots = entry_errors(a, factor)
    largest = roots.max(axis=1, keepdims=True)
    relative = roots / largest
    residual_norm = ((relative[:, None, :] @ errors)[:, 0] * relative).max(axis=1)
    norm = ((1 / largest[:, :, None]) * np.abs(a)).sum(axis=1).max(axis=1) / largest[:, 0]
    worst = errors.reshape(len(a), -1).max(axis=1)
    return (
        Measure("max |L L^H - A|_ij / (u sqrt(a_ii a_jj))", worst, entry_bound(n, sharp=sharp)),
        Measure("|L L^H - A|_1 / (n u |A|_1)", residual_norm / (n * np.maximum(norm, 1)), LAPACK_BOUND),
    )


def solve_measure(factor: Array, b: Array, x: Array) -> Measure:
    residual, norm = _system_residual(factor, b, x)
    sums = np.abs(residual).sum(axis=1)
    # For b = 0 the right answer, x = 0, would score 0 / 0.
    ratios = np.where(sums == 0, 0, sums / (roundoff(x) * norm[:, None] * _column_sums(x)))
    return Measure("|b - A x|_1 / (u |A|_1 |x|_1)", ratios.max(axis=1), LAPACK_BOUND)


def inverse_measure(factor: Array, x: Array, *, sharp: bool) -> Measure:
    """LAPACK divides by n, which lets half the digits go at n = 100. A well-conditioned A has no need."""
    n = x.shape[-1]
    residual, norm = _system_residual(factor, np.eye(n), x)
    ratios = np.abs(residual).sum(axis=1).max(axis=1) / (roundoff(x) * norm * _column_sums(x).max(axis=1))
    if sharp:
        return Measure("|I - A X|_1 / (u |A|_1 |X|_1)", ratios, LAPACK_BOUND)
    return Measure("|I - A X|_1 / (n u |A|_1 |X|_1)", ratios / n, LAPACK_BOUND)


def tridiagonal_measure(a: Array, factor: Array) -> Measure:
    """The entrywise error of a bidiagonal factor, in O(n). Each entry is a sum of at most two products."""
    wide = np.promote_types(a.dtype, np.longdouble)
    main, side = diagonal_of(factor).astype(wide), diagonal_of(factor[:, 1:, :-1]).astype(wide)
    squares = np.abs(main) ** 2
    squares[:, 1:] += np.abs(side) ** 2
    diagonal = diagonal_of(a).real
    on = np.abs(squares - diagonal) / diagonal
    off = np.abs(side * main[:, :-1].conj() - diagonal_of(a[:, 1:, :-1]))
    off /= np.sqrt(diagonal[:, 1:] * diagonal[:, :-1])
    worst = np.concatenate([on, off], axis=1).max(axis=1).astype(float) / roundoff(a)
    return Measure("max |L L^H - A|_ij / (u sqrt(a_ii a_jj))", worst, entry_bound(2, sharp=False))


def _widened(a: Array) -> Array:
    return np.ascontiguousarray(a, np.promote_types(a.dtype, float))


def _column_sums(a: Array) -> Array:
    sums: Array = np.abs(a).sum(axis=1, dtype=float)
    return sums


def _rows_times(a: Array, scale: Array) -> Array:
    wide = _widened(a)
    scaled: Array = wide.view(float) * scale[:, :, None]
    return scaled.view(wide.dtype)


def _head(a: Array, unit: Array | float) -> Array:
    """`a` rounded to whole multiples of `unit`, a power of two."""
    shift = unit * (1.5 * 2**52)
    head: Array = a.view(float) + shift
    head -= shift
    return head.view(a.dtype)


def _gram_residual(factor: Array, a: Array) -> Array:
    """L L^H - A to about 2^-75, for rows no longer than 2.

    With L = H + T and H in multiples of 2^-24, H H^H is exact, and the rest is too small for its rounding
    to matter: L L^H = H H^H + W + W^H, where W = (H + T / 2) T^H.
    """
    head = _head(factor, 2.0**-24)
    tail = factor - head
    cross = (factor - tail * 0.5) @ adjoint(tail)
    residual: Array = head @ adjoint(head)
    residual -= a
    residual += cross
    residual += adjoint(cross)
    return residual


def _product(a: Array, b: Array) -> tuple[Array, Array]:
    """`a @ b` as an exact head and a tail a million times smaller."""
    heads = []
    for x in (a, b):
        largest = np.abs(x.view(float)).max(axis=(1, 2), keepdims=True)
        heads.append(_head(x, np.ldexp(1.0, np.frexp(largest)[1] - 20)))
    return heads[0] @ heads[1], heads[0] @ (b - heads[1]) + (a - heads[0]) @ b


def _system_residual(factor: Array, b: Array, x: Array) -> tuple[Array, Array]:
    """b - A x and |A|_1, for A = L L^H."""
    single = roundoff(x) > 2**-30
    factor, x = _widened(factor), _widened(x)
    factor_h = np.ascontiguousarray(adjoint(factor))
    a = factor @ factor_h
    norm = _column_sums(a).max(axis=1)
    if single:
        return b - a @ x, norm
    y_head, y_tail = _product(factor_h, x)
    head, tail = _product(factor, y_head)
    return (b - head) - (tail + factor @ y_tail), norm
