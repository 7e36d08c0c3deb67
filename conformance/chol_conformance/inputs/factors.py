"""Families of lower triangular matrices, to solve and invert with, and right-hand sides for them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chol_conformance.inputs import matrices
from chol_conformance.inputs.draws import Draws
from chol_conformance.inputs.family import Families, Order
from chol_conformance.inputs.matrices import diagonal_of
from chol_conformance.inputs.patterns import patterned
from chol_conformance.inputs.twins import after_twins
from chol_conformance.model.case import Case, Truth
from chol_conformance.model.outcome import Array

FACTORS = Families()
_TWO_SCALES = 2.0**27


@FACTORS.add("dense-factor", sharp=True, probes_state=True)
@FACTORS.add("many-factors", once=True)
@FACTORS.add("sparse-sides")
@FACTORS.add("mixed-sides")
@FACTORS.add("shared-sides", sides_layout="broadcast")
@FACTORS.add("real-sides")
@FACTORS.add("inner-sides")
@FACTORS.add("triangular-sides")
@FACTORS.add("imaginary-sides")
@FACTORS.add("diagonal-sides")
@FACTORS.add("nan-side", Truth.FAILS, first_pivot=1)
def dense_factor(order: Order) -> Array:
    return matrices.dense_factor(order.draws, order.count, order.n)


@FACTORS.add("graded-factor")
def _graded_factor(order: Order) -> Array:
    """Columns that shrink until L L^H has a condition number near sqrt(1 / eps)."""
    factor: Array = dense_factor(order) * matrices.geometric(order.n, math.sqrt(math.sqrt(1 / order.eps)))
    return factor


@FACTORS.add("steep-factor")
def _steep_factor(order: Order) -> Array:
    """Columns that shrink until L L^H has a condition number near 0.01 / eps."""
    factor: Array = dense_factor(order) * matrices.geometric(order.n, math.sqrt(0.01 / order.eps))
    return factor


@FACTORS.add("tiny-factor")
def _tiny_factor(order: Order) -> Array:
    """L L^H lies halfway down the range of exponents, and its inverse halfway up."""
    return dense_factor(order) * math.ldexp(1, -order.maxexp // 4)


@FACTORS.add("huge-factor")
def _huge_factor(order: Order) -> Array:
    return dense_factor(order) * math.ldexp(1, order.maxexp // 4)


@FACTORS.add("two-scales")
def _two_scales(order: Order) -> Array:
    """Two independent blocks, 2^54 apart. Elimination cannot tell; a threshold on rank drops the second."""
    factor, half = dense_factor(order), order.n // 2
    factor[:, half:, :half] = 0
    factor[:, :half] *= _TWO_SCALES
    factor[:, half:] *= 1 / _TWO_SCALES
    return factor


@FACTORS.add("equicorrelated-factor")
def _equicorrelated_factor(order: Order) -> Array:
    """The factor of 0.9 + 0.1 I. Its long sums have terms of one sign, so a biased rounding adds up."""
    j = np.arange(order.n)
    before, after = 0.1 + 0.9 * j, 1 + 0.9 * j
    factor = np.tril(np.tile(0.9 * np.sqrt(0.1 / (before * after)), (order.count, order.n, 1)))
    diagonal_of(factor)[...] = np.sqrt(0.1 * after / before)
    return factor


@FACTORS.add("identity-factor")
def _identity(order: Order) -> Array:
    return matrices.from_diagonal(order.draws, np.ones((order.count, order.n)))


@FACTORS.add("near-identity-factor")
def _near_identity(order: Order) -> Array:
    """It passes for the identity, or for real, in any test with a tolerance."""
    factor = np.tril(order.draws.entries(*order.shape)) * (
        256 * (order.n + 5) * order.eps / math.sqrt(order.n + 1)
    )
    diagonal_of(factor)[...] = 1 + diagonal_of(factor).real
    return factor


@FACTORS.add("failed-factor", Truth.FAILS, first_pivot=1)
def _failed_factor(order: Order) -> Array:
    """What a failure at pivot k leaves: NaN from row k on."""
    factor = dense_factor(order)
    for member, k in zip(*order.defects, strict=True):
        factor[member, k:] = math.nan
    return np.tril(factor)


@FACTORS.add("nan-in-factor", Truth.FAILS, first_pivot=2)
def _nan_in_factor(order: Order) -> Array:
    factor, (members, k) = dense_factor(order), order.defects
    factor[members, k, k // 2] = math.nan
    return factor


@FACTORS.add("singular-factor", Truth.FAILS, first_pivot=1)
def _singular_factor(order: Order) -> Array:
    factor, (members, k) = dense_factor(order), order.defects
    factor[members, k, k] = 0
    return factor


def _with_heavy_diagonal(a: Array, order: Order) -> Array:
    factor: Array = np.tril(a) * (1 / math.sqrt(order.n + 1))
    diagonal_of(factor)[...] = 1.5 + np.sqrt(order.n / 16)
    return factor


FACTORS.update(patterned(_with_heavy_diagonal), **after_twins(dense_factor))
# What marks these families is in `b`.
OF_SIDES = tuple(name for name in FACTORS if name.endswith(("-sides", "-side")))


def row_scales(case: Case) -> Array:
    """The powers of two by which the family scales the rows of a well-conditioned factor, as a column."""
    scales = np.ones((case.n, 1))
    if case.family == "two-scales":
        scales[: case.n // 2], scales[case.n // 2 :] = _TWO_SCALES, 1 / _TWO_SCALES
    return scales


def allowances(case: Case) -> dict[str, Any]:
    """What the measure of a residual must know of the family."""
    if case.family == "two-scales":
        return {"scales": row_scales(case).tolist()}
    if case.family == "equicorrelated-factor":  # a sound substitution that sums term by term comes near n
        return {"bound": 30.0 + 2 * case.n}
    return {}


def right_hand_sides(
    case: Case, factors: Array, pivots: Array, draws: Draws, apply: Callable[[Array, Array], Array]
) -> Array:
    """b = `apply(factors, x)` for a modest x. A random b makes x so large that any residual looks small."""
    scales = row_scales(case)
    factors = np.nan_to_num(factors).astype(np.promote_types(case.dtype, float)) * (1 / scales)
    if case.family == "singular-factor":  # so that the system has no solution
        diagonal_of(factors)[diagonal_of(factors) == 0] = 1
    x = draws.entries(len(factors), case.n, case.columns or 1)
    if case.family == "equicorrelated-factor":
        x = x / 8 + 1
    b: Array = (apply(factors, x) * scales).astype(case.dtype) + 0
    if case.family == "nan-side":
        b[pivots > 0, pivots[pivots > 0] - 1, -1] = math.nan
    elif case.family in OF_SIDES:
        _shape_sides(case.family.removesuffix("-sides"), b, draws)
    return b


def _shape_sides(kind: str, b: Array, draws: Draws) -> None:
    _, n, columns = b.shape
    if kind == "sparse":
        # The first column starts halfway down, the second is empty, and any others keep one entry in three.
        b[:, : n // 2, 0] = b[:, :, 1:2] = 0
        b[:, :, 2:] = np.where(draws.below(3, *b[:, :, 2:].shape), 0, b[:, :, 2:])
    elif kind == "mixed":  # no one scale or threshold serves every column
        b *= np.resize(np.ldexp(1.0, np.array([-1, 1, 0]) * (np.finfo(b.dtype).maxexp * 5 // 8)), columns)
    elif kind == "shared":
        b[...] = b[:1]
    elif kind == "real":
        b[...] = b.real
    elif kind == "imaginary" and draws.is_complex:
        b.real[...] = 0
    elif kind == "diagonal":  # as when an inverse is wanted; if square, it is Hermitian
        b[...] = np.eye(n, columns) * (1 + np.arange(columns))
    elif kind == "triangular":  # one triangle of it is the identity's
        b[...] = np.triu(b, 1) + np.eye(n, columns)
    elif kind == "inner":  # the first and last columns say nothing of the rest
        b[:, :, 0] = b[:, :, -1] = 0
