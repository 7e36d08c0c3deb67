"""Families of matrices. Each knows, by its construction, what a correct Cholesky does with its members."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from chol_conformance.cases import matrices
from chol_conformance.cases.case import Truth
from chol_conformance.cases.draws import Draws
from chol_conformance.cases.matrices import adjoint, diagonal_of
from chol_conformance.exchange import Array


@dataclass(frozen=True, slots=True)
class Order:
    """What a family is asked for: `count` matrices of size `n`, to be rounded to `dtype`."""

    draws: Draws
    count: int
    n: int
    dtype: str
    pivots: Array  # for each member, the 1-based position of its defect, or 0

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)

    @property
    def maxexp(self) -> int:
        return int(np.finfo(self.dtype).maxexp)

    @property
    def defects(self) -> tuple[Array, Array]:
        """The members that have a defect, and its 0-based position in each."""
        members = np.flatnonzero(self.pivots)
        return members, self.pivots[members] - 1


Maker = Callable[[Order], Array]


@dataclass(frozen=True, slots=True)
class Family:
    make: Maker
    truth: Truth = Truth.FACTORS
    first_pivot: int | None = None  # the earliest place for its defect; None if a case names none
    rows_after: int = 0  # how many rows must follow the defect
    several: bool = False  # many members have a defect, and not just one
    spares: bool = True  # ... but one in three has none
    sharp: bool = False  # rounding errors are known to add up like sqrt(n) here, and not like n
    of_factors: bool = False  # it makes factors, to solve and invert with
    sparse_sides: bool = False  # the right-hand sides for it are mostly zeros
    plainer: str | None = None  # a family that is easier to read, for shrinking to try
    sizes: tuple[int, ...] | None = None  # the only sizes that it comes in

    def pivots(self, n: int) -> range:
        """The places for its defect in a matrix of size `n`."""
        return range(0) if self.first_pivot is None else range(self.first_pivot, n + 1 - self.rows_after)


FAMILIES: dict[str, Family] = {}


def _family(name: str, truth: Truth = Truth.FACTORS, **traits: Any) -> Callable[[Maker], Maker]:
    def register(make: Maker) -> Maker:
        FAMILIES[name] = Family(make, truth, **traits)
        return make

    return register


@_family("wishart", sharp=True, plainer="integer-factor")
def _wishart(order: Order) -> Array:
    return matrices.wishart(order.draws, order.count, order.n)


@_family("gaussian-kernel", sharp=True)
def _gaussian_kernel(order: Order) -> Array:
    return matrices.gaussian_kernel(order.draws, order.count, order.n)


@_family("scaled-rows", sharp=True)
def _scaled_rows(order: Order) -> Array:
    """D A D, for powers of two D. The condition number is vast, but no rounding error changes."""
    reach = order.maxexp // 4
    exponents = order.draws.below(2 * reach + 1, order.count, order.n) - reach
    scale = np.ldexp(1.0, exponents.astype(np.int32))
    a: Array = _wishart(order) * scale[:, :, None] * scale[:, None, :]
    return a


@_family("integer-factor")
def _integer_factor(order: Order) -> Array:
    factor = matrices.integer_factor(order.draws, order.count, order.n)
    a: Array = factor @ adjoint(factor)
    return a


@_family("diagonal")
def _diagonal(order: Order) -> Array:
    return matrices.from_diagonal(order.draws, 1.5 + order.draws.uniform(order.count, order.n) / 2)


@_family("largest-diagonal")
def _largest_diagonal(order: Order) -> Array:
    """Within a factor of two of the largest number, so that a + a overflows."""
    return _diagonal(order) * (float(np.finfo(order.dtype).max) * 0.45)


@_family("smallest-diagonal")
def _smallest_diagonal(order: Order) -> Array:
    """A few times the least normal number, so that any absolute threshold on a pivot refuses it."""
    return _diagonal(order) * (float(np.finfo(order.dtype).smallest_normal) * 2)


@_family("near-identity")
def _near_identity(order: Order) -> Array:
    """Close enough to pass for real, diagonal or the identity, yet several error bounds away from each."""
    size = min(8 * (order.n + 5) * order.eps, 1 / (4 * order.n + 4))
    return np.eye(order.n) + matrices.mirrored(order.draws.entries(order.count, order.n, order.n)) * size


@_family("sparse")
def _sparse(order: Order) -> Array:
    """About four entries a row, at random places. The factor fills in where the matrix has zeros."""
    shape = order.count, order.n, order.n
    kept = order.draws.below(order.n // 4 + 2, *shape) == 0
    a = matrices.mirrored(np.tril(order.draws.whole_entries(3, *shape) * kept, -1))
    diagonal_of(a)[...] = 1 + (np.abs(a.real) + np.abs(a.imag)).sum(axis=2)
    return a


@_family("correlation")
def _correlation(order: Order) -> Array:
    """Every member has a diagonal of exact ones, and the first pivot is 1."""
    a = _wishart(order)
    scale = 1 / np.sqrt(diagonal_of(a).real)
    a *= scale[:, :, None] * scale[:, None, :]
    diagonal_of(a)[...] = 1
    return a


@_family("partly-real")
def _partly_real(order: Order) -> Array:
    """The first member is real, whatever the dtype. The others are the identity, then a dense block."""
    a, half = _wishart(order), order.n // 2
    a[:1] = a[:1].real
    a[1:, :half] = a[1:, :, :half] = 0
    diagonal_of(a)[1:, :half] = 1
    return a


@_family("condition-2")
def _condition_2(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, 2)


@_family("condition-sqrt", sharp=True)
def _condition_sqrt(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, math.sqrt(0.1 / order.eps))


@_family("condition-max", sharp=True)
def _condition_max(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, 0.1 / order.eps)


@_family("near-underflow")
def _near_underflow(order: Order) -> Array:
    return _wishart(order) * _small(order)


@_family("near-overflow")
def _near_overflow(order: Order) -> Array:
    return _wishart(order) * (1 / _small(order))


@_family("mixed-scales")
def _mixed_scales(order: Order) -> Array:
    """Neighbours near underflow and near overflow: no one scale or tolerance serves the whole batch."""
    scales = np.resize([_small(order), 1 / _small(order), 1], order.count)
    a: Array = _wishart(order) * scales[:, None, None]
    return a


def _small(order: Order) -> float:
    """The scale of LAPACK's tests near underflow: a quarter of the least normal number, over u."""
    return float(np.finfo(order.dtype).smallest_normal) / (2 * order.eps)


@_family("tridiagonal")
def _tridiagonal(order: Order) -> Array:
    """Made in its own dtype, and with no temporary, for sizes at which one copy takes gigabytes."""
    a = np.zeros((order.count, order.n, order.n), order.dtype)
    diagonal_of(a)[...] = 5 + order.draws.uniform(order.count, order.n)
    diagonal_of(a[:, 1:, :-1])[...] = band = order.draws.entries(order.count, max(order.n - 1, 0))
    diagonal_of(a[:, :-1, 1:])[...] = band.conj()
    return a


def _with_negative_pivots(order: Order, margin: Callable[[Array, Array], Array]) -> Array:
    """Lower a_kk until pivot k is `-margin(a_kk, l_kk^2)`. The leading block is well conditioned."""
    factor = matrices.integer_factor(order.draws, order.count, order.n)
    a: Array = factor @ adjoint(factor)
    members, k = order.defects
    pivot = factor[members, k, k].real * factor[members, k, k].real
    a[members, k, k] -= pivot + margin(a[members, k, k].real, pivot)
    return a


@_family("negative-pivot", Truth.FAILS, first_pivot=1, plainer="negative-diagonal")
@_family("several-bad", Truth.FAILS, several=True)
@_family("all-bad", Truth.FAILS, several=True, spares=False)
def _negative_pivot(order: Order) -> Array:
    """Past the first row the diagonal entry stays positive, so only the elimination finds the defect."""
    return _with_negative_pivots(order, lambda entry, pivot: np.maximum(entry - pivot, 1) / 4)


@_family("barely-negative-pivot", Truth.FAILS, first_pivot=1)
def _barely_negative_pivot(order: Order) -> Array:
    """Negative by several times the most that rounding could add, yet within many a lazy tolerance."""
    return _with_negative_pivots(order, lambda entry, _: entry * (8 * (order.n + 5) * order.eps))


@_family("tiny-negative-pivot", Truth.FAILS, first_pivot=1)
def _tiny_negative_pivot(order: Order) -> Array:
    """The whole matrix is near underflow, so the pivot is within any absolute tolerance of zero."""
    return _negative_pivot(order) * _small(order)


@_family("negative-inf-pivot", Truth.FAILS, first_pivot=1)
def _negative_inf_pivot(order: Order) -> Array:
    return _with_diagonal_entry(_integer_factor(order), order, -math.inf)


@_family("two-negative-pivots", Truth.FAILS, first_pivot=1, rows_after=1)
def _two_negative_pivots(order: Order) -> Array:
    """The second is last and in plain sight. Only the first may be reported."""
    a = _negative_pivot(order)
    a[order.defects[0], -1, -1] = -1
    return a


@_family("negative-then-nan", Truth.FAILS, first_pivot=1, rows_after=1)
def _negative_then_nan(order: Order) -> Array:
    a = _negative_pivot(order)
    a[order.defects[0], -1, -1] = math.nan
    return a


@_family("negative-diagonal", Truth.FAILS, first_pivot=1)
def _negative_diagonal(order: Order) -> Array:
    return _with_diagonal_entry(_diagonal(order), order, -1)


@_family("zero-row", Truth.FAILS, first_pivot=1)
def _zero_row(order: Order) -> Array:
    a = _integer_factor(order)
    members, k = order.defects
    a[members, k, :] = a[members, :, k] = 0
    return a


@_family("nan-pivot", Truth.FAILS, first_pivot=1)
def _nan_pivot(order: Order) -> Array:
    return _with_diagonal_entry(_integer_factor(order), order, math.nan)


@_family("nan-off-diagonal", Truth.FAILS, first_pivot=2)
def _nan_off_diagonal(order: Order) -> Array:
    return _with_row_entry(_integer_factor(order), order, math.nan)


@_family("inf-pivot", Truth.BORDERLINE, first_pivot=1)
def _inf_pivot(order: Order) -> Array:
    return _with_diagonal_entry(_integer_factor(order), order, math.inf)


@_family("inf-off-diagonal", Truth.BORDERLINE, first_pivot=2)
def _inf_off_diagonal(order: Order) -> Array:
    return _with_row_entry(_integer_factor(order), order, math.inf)


@_family("subnormal-pivot", Truth.BORDERLINE, first_pivot=1)
def _subnormal_pivot(order: Order) -> Array:
    """Positive, but zero to hardware that flushes subnormal numbers."""
    return _with_diagonal_entry(_diagonal(order), order, float(np.finfo(order.dtype).smallest_normal) / 2)


def _with_diagonal_entry(a: Array, order: Order, value: float) -> Array:
    members, k = order.defects
    a[members, k, k] = value
    return a


def _with_row_entry(a: Array, order: Order, value: float) -> Array:
    """Put `value` left of pivot k: in the real or, for every other k, the imaginary part."""
    members, k = order.defects
    j = order.draws.below(order.n * order.n, len(k)) % k
    part = a.imag if order.draws.is_complex and (k % 2).all() else a.real
    part[members, k, j] = part[members, j, k] = value
    return a


@_family("semidefinite", Truth.BORDERLINE, first_pivot=2)
def _semidefinite(order: Order) -> Array:
    """Pivot k cancels to zero but for rounding, which decides its sign."""
    factor = matrices.integer_factor(order.draws, order.count, order.n)
    members, k = order.defects
    factor[members, :, k] = 0
    a: Array = factor @ adjoint(factor)
    return a * (1 / 81)


@_family("near-singular", Truth.BORDERLINE)
def _near_singular(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, 10 / order.eps)


@_family("rank-2-gram", Truth.BORDERLINE, sizes=(3,))
def _rank_2_gram(order: Order) -> Array:
    """Q^T Q / 81 for Q = 1..9. In float32, some releases of cuSOLVER factor it and some return NaN."""
    q = np.arange(1.0, 10).reshape(3, 3)
    return np.tile(q.T @ q / 81, (order.count, 1, 1))


@_family("dense-factor", sharp=True, of_factors=True)
@_family("sparse-sides", of_factors=True, sparse_sides=True)
def _dense_factor(order: Order) -> Array:
    return matrices.dense_factor(order.draws, order.count, order.n)


@_family("graded-factor", of_factors=True)
def _graded_factor(order: Order) -> Array:
    """Columns that shrink until L L^H has a condition number near sqrt(1 / eps)."""
    factor: Array = _dense_factor(order) * matrices.geometric(order.n, math.sqrt(math.sqrt(1 / order.eps)))
    return factor


@_family("tiny-factor", of_factors=True)
def _tiny_factor(order: Order) -> Array:
    """L L^H lies halfway down the range of exponents, and its inverse halfway up."""
    return _dense_factor(order) * math.ldexp(1, -order.maxexp // 4)


@_family("huge-factor", of_factors=True)
def _huge_factor(order: Order) -> Array:
    return _dense_factor(order) * math.ldexp(1, order.maxexp // 4)


@_family("failed-factor", Truth.FAILS, first_pivot=1, of_factors=True)
def _failed_factor(order: Order) -> Array:
    """What a failure at pivot k leaves: NaN from row k on."""
    factor = _dense_factor(order)
    for member, k in zip(*order.defects, strict=True):
        factor[member, k:] = math.nan
    return np.tril(factor)
