"""Backward errors, computed with far more precision than the result that they measure.

Stacks have shape (count, n, n), factors are lower, and u is the unit roundoff, half of `finfo.eps`.
"""

from __future__ import annotations

import math

import numpy as np

from chol_conformance.checks.measure import LAPACK_BOUND, Measure, head, roundoff, widened
from chol_conformance.inputs.matrices import adjoint, diagonal_of
from chol_conformance.model.outcome import Array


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
        wide = widened(factor)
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


def _rows_times(a: Array, scale: Array) -> Array:
    wide = widened(a)
    scaled: Array = wide.view(float) * scale[:, :, None]
    return scaled.view(wide.dtype)


def _gram_residual(factor: Array, a: Array) -> Array:
    """L L^H - A to about 2^-75, for rows no longer than 2.

    With L = H + T and H in multiples of 2^-24, H H^H is exact, and the rest is too small for its rounding
    to matter: L L^H = H H^H + W + W^H, where W = (H + T / 2) T^H.
    """
    rounded = head(factor, 2.0**-24)
    tail = factor - rounded
    cross = (factor - tail * 0.5) @ adjoint(tail)
    residual: Array = rounded @ adjoint(rounded)
    residual -= a
    residual += cross
    residual += adjoint(cross)
    return residual
