"""Families of matrices. Each knows, by its construction, what a correct Cholesky does with its members."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from chol_conformance.inputs import matrices
from chol_conformance.inputs.family import Families, Order
from chol_conformance.inputs.matrices import adjoint, diagonal_of
from chol_conformance.inputs.patterns import patterned
from chol_conformance.inputs.twins import after_twins
from chol_conformance.model.case import Truth
from chol_conformance.model.outcome import Array

# The main blocks of the suites run over all of CORE, so a family added to it would change their cases.
CORE = Families()
TRAPS = Families()  # each is for one kind of wrong function, and has a block of its own


@CORE.add("wishart", sharp=True, probes_state=True, plainer="integer-factor")
def _wishart(order: Order) -> Array:
    return matrices.wishart(order.draws, order.count, order.n)


@CORE.add("gaussian-kernel", sharp=True)
def _gaussian_kernel(order: Order) -> Array:
    return matrices.gaussian_kernel(order.draws, order.count, order.n)


@CORE.add("scaled-rows", sharp=True)
def _scaled_rows(order: Order) -> Array:
    """D A D, for powers of two D. The condition number is vast, but no rounding error changes."""
    reach = order.maxexp // 4
    exponents = order.draws.below(2 * reach + 1, order.count, order.n) - reach
    scale = np.ldexp(1.0, exponents.astype(np.int32))
    a: Array = _wishart(order) * scale[:, :, None] * scale[:, None, :]
    return a


@CORE.add("integer-factor")
def _integer_factor(order: Order) -> Array:
    factor = matrices.integer_factor(order.draws, order.count, order.n)
    a: Array = factor @ adjoint(factor)
    return a


@CORE.add("diagonal")
def _diagonal(order: Order) -> Array:
    return matrices.from_diagonal(order.draws, 1.5 + order.draws.uniform(order.count, order.n) / 2)


@CORE.add("largest-diagonal")
def _largest_diagonal(order: Order) -> Array:
    """Within a factor of two of the largest number, so that a + a overflows."""
    return _diagonal(order) * (float(np.finfo(order.dtype).max) * 0.45)


@CORE.add("smallest-diagonal")
def _smallest_diagonal(order: Order) -> Array:
    """A few times the least normal number, so that any absolute threshold on a pivot refuses it."""
    return _diagonal(order) * (order.tiny * 2)


@CORE.add("near-identity")
def _near_identity(order: Order) -> Array:
    """Close enough to pass for real, diagonal or the identity, yet several error bounds away from each."""
    size = min(8 * (order.n + 5) * order.eps, 1 / (4 * order.n + 4))
    return np.eye(order.n) + matrices.mirrored(order.draws.entries(order.count, order.n, order.n)) * size


@CORE.add("sparse")
def _sparse(order: Order) -> Array:
    """About four entries a row, at random places. The factor fills in where the matrix has zeros."""
    shape = order.count, order.n, order.n
    kept = order.draws.below(order.n // 4 + 2, *shape) == 0
    a = matrices.mirrored(np.tril(order.draws.whole_entries(3, *shape) * kept, -1))
    diagonal_of(a)[...] = 1 + (np.abs(a.real) + np.abs(a.imag)).sum(axis=2)
    return a


@CORE.add("correlation")
def _correlation(order: Order) -> Array:
    """Every member has a diagonal of exact ones, and the first pivot is 1."""
    a = _wishart(order)
    scale = 1 / np.sqrt(diagonal_of(a).real)
    a *= scale[:, :, None] * scale[:, None, :]
    diagonal_of(a)[...] = 1
    return a


@CORE.add("partly-real")
def _partly_real(order: Order) -> Array:
    """The first member is real, whatever the dtype. The others are the identity, then a dense block."""
    a, half = _wishart(order), order.n // 2
    a[:1] = a[:1].real
    a[1:, :half] = a[1:, :, :half] = 0
    diagonal_of(a)[1:, :half] = 1
    return a


@CORE.add("condition-2")
def _condition_2(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, 2)


@CORE.add("condition-sqrt", sharp=True)
def _condition_sqrt(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, math.sqrt(0.1 / order.eps))


@CORE.add("condition-max", sharp=True)
def _condition_max(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, 0.1 / order.eps)


@CORE.add("near-underflow")
def _near_underflow(order: Order) -> Array:
    return _wishart(order) * order.small


@CORE.add("near-overflow")
def _near_overflow(order: Order) -> Array:
    return _wishart(order) * (1 / order.small)


@CORE.add("mixed-scales")
def _mixed_scales(order: Order) -> Array:
    """Neighbours near underflow and near overflow: no one scale or tolerance serves the whole batch."""
    scales = np.resize([order.small, 1 / order.small, 1], order.count)
    a: Array = _wishart(order) * scales[:, None, None]
    return a


@CORE.add("tridiagonal")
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


@CORE.add("negative-pivot", Truth.FAILS, first_pivot=1, plainer="negative-diagonal")
@CORE.add("several-bad", Truth.FAILS, several=True)
@CORE.add("all-bad", Truth.FAILS, several=True, spares=False)
def _negative_pivot(order: Order) -> Array:
    """Past the first row the diagonal entry stays positive, so only the elimination finds the defect."""
    return _with_negative_pivots(order, lambda entry, pivot: np.maximum(entry - pivot, 1) / 4)


@CORE.add("barely-negative-pivot", Truth.FAILS, first_pivot=1)
def _barely_negative_pivot(order: Order) -> Array:
    """Negative by several times the most that rounding could add, yet within many a lazy tolerance."""
    return _with_negative_pivots(order, lambda entry, _: entry * (8 * (order.n + 5) * order.eps))


@CORE.add("tiny-negative-pivot", Truth.FAILS, first_pivot=1)
def _tiny_negative_pivot(order: Order) -> Array:
    """The whole matrix is near underflow, so the pivot is within any absolute tolerance of zero."""
    return _negative_pivot(order) * order.small


@CORE.add("negative-inf-pivot", Truth.FAILS, first_pivot=1)
def _negative_inf_pivot(order: Order) -> Array:
    return _with_diagonal_entry(_integer_factor(order), order, -math.inf)


@CORE.add("two-negative-pivots", Truth.FAILS, first_pivot=1, rows_after=1)
def _two_negative_pivots(order: Order) -> Array:
    """The second is last and in plain sight. Only the first may be reported."""
    a = _negative_pivot(order)
    a[order.defects[0], -1, -1] = -1
    return a


@CORE.add("negative-then-nan", Truth.FAILS, first_pivot=1, rows_after=1)
def _negative_then_nan(order: Order) -> Array:
    a = _negative_pivot(order)
    a[order.defects[0], -1, -1] = math.nan
    return a


@CORE.add("negative-diagonal", Truth.FAILS, first_pivot=1)
def _negative_diagonal(order: Order) -> Array:
    return _with_diagonal_entry(_diagonal(order), order, -1)


@CORE.add("zero-row", Truth.FAILS, first_pivot=1)
def _zero_row(order: Order) -> Array:
    a = _integer_factor(order)
    members, k = order.defects
    a[members, k, :] = a[members, :, k] = 0
    return a


@CORE.add("nan-pivot", Truth.FAILS, first_pivot=1)
def _nan_pivot(order: Order) -> Array:
    return _with_diagonal_entry(_integer_factor(order), order, math.nan)


@CORE.add("nan-off-diagonal", Truth.FAILS, first_pivot=2)
def _nan_off_diagonal(order: Order) -> Array:
    return _with_row_entry(_integer_factor(order), order, math.nan)


@CORE.add("inf-pivot", Truth.BORDERLINE, first_pivot=1)
def _inf_pivot(order: Order) -> Array:
    return _with_diagonal_entry(_integer_factor(order), order, math.inf)


@CORE.add("inf-off-diagonal", Truth.BORDERLINE, first_pivot=2)
def _inf_off_diagonal(order: Order) -> Array:
    return _with_row_entry(_integer_factor(order), order, math.inf)


@CORE.add("subnormal-pivot", Truth.BORDERLINE, first_pivot=1)
def _subnormal_pivot(order: Order) -> Array:
    """Positive, but zero to hardware that flushes subnormal numbers."""
    return _with_diagonal_entry(_diagonal(order), order, order.tiny / 2)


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


@CORE.add("semidefinite", Truth.BORDERLINE, first_pivot=2)
def _semidefinite(order: Order) -> Array:
    """Pivot k cancels to zero but for rounding, which decides its sign."""
    factor = matrices.integer_factor(order.draws, order.count, order.n)
    members, k = order.defects
    factor[members, :, k] = 0
    a: Array = factor @ adjoint(factor)
    return a * (1 / 81)


@CORE.add("near-singular", Truth.BORDERLINE)
def _near_singular(order: Order) -> Array:
    return matrices.with_condition(order.draws, order.count, order.n, 10 / order.eps)


@CORE.add("rank-2-gram", Truth.BORDERLINE, sizes=(3,))
def _rank_2_gram(order: Order) -> Array:
    """Q^T Q / 81 for Q = 1..9. In float32, some releases of cuSOLVER factor it and some return NaN."""
    q = np.arange(1.0, 10).reshape(3, 3)
    return np.tile(q.T @ q / 81, (order.count, 1, 1))


@TRAPS.add("identity")
def _identity(order: Order) -> Array:
    return matrices.from_diagonal(order.draws, np.ones((order.count, order.n)))


@TRAPS.add("equicorrelated")
def _equicorrelated(order: Order) -> Array:
    """0.9 + 0.1 I. Its long sums have terms of one sign, so a biased rounding adds up."""
    a: Array = np.full(order.shape, 0.9) + _identity(order) * 0.1
    return a


@TRAPS.add("long-sums", sharp=True)
def _long_sums(order: Order) -> Array:
    """The factor is [[I, 0], [B, I / sqrt(32)]], so the only errors are those of the sums in B B^T.

    Each has one term near 1, which fixes the sum's last place at 2 u, and many small ones with random low
    bits. Rounded to nearest, k of them in any order err by at most 0.58 sqrt(k) u in standard deviation, a
    seventh of the sharp bound. Truncated, they err in proportion to k. The large term is first for some
    rows and last for others, and the small ones take the sign of their row, so it does not matter whether a
    sum starts from 0 or from a_ij. Complex entries would double the terms, so all are real.
    """
    a, rows = _identity(order), order.n // 8
    k = order.n - rows
    if not rows:
        return a
    # Whole numbers, whose products are exact. A sum of two draws has no sharp edge to bias the rounding.
    b = (2**16 + order.draws.below(2**15, 2, order.count, rows, k).sum(axis=0)).astype(float)
    b[:, 1::2] *= -1
    large = np.zeros((rows, 2))
    large[np.arange(rows), np.arange(rows) // 2 % 2] = 1 + 1 / 32
    b[:, :, [0, -1]] = 0
    unit = 1 / (3 * 2**15 * math.sqrt(32 * k))  # the small terms come to 1 / 32
    a[:, k:, k:] = b @ adjoint(b) * (unit * unit) + large @ large.T + np.eye(rows) / 32
    a[:, k:, :k] = b * unit
    a[:, k:, [0, k - 1]] = large
    return matrices.mirrored(a)


TRAPS.add("many-wisharts", sharp=True, once=True)(_wishart)


@TRAPS.add("negative-zero-pivot", Truth.FAILS, first_pivot=1, signed_zeros=True)
def _negative_zero_pivot(order: Order) -> Array:
    return _with_diagonal_entry(_diagonal(order), order, -0.0)


@TRAPS.add("negative-definite", Truth.FAILS, first_pivot=1)
def _negative_definite(order: Order) -> Array:
    """From row k on. An even number of negative pivots leaves the determinant positive."""
    a = _diagonal(order)
    for member, k in zip(*order.defects, strict=True):
        a[member, k:] *= -1
    return a


@TRAPS.add("cancelled-pivot", Truth.FAILS, first_pivot=2)
def _cancelled_pivot(order: Order) -> Array:
    """Rows k - 1 and k end in [[1, 1], [1, 1]], so pivot k is exactly zero though no entry is."""
    a, (members, k) = _identity(order), order.defects
    a[members, k, k - 1] = a[members, k - 1, k] = 1
    return a


@TRAPS.add("overflowing-row", Truth.FAILS, first_pivot=3)
def _overflowing_row(order: Order) -> Array:
    """Finite, but row k of the factor overflows, and Inf times 0 then makes its pivot NaN."""
    a, (members, k) = _identity(order), order.defects
    a[members, k - 2, k - 2] = order.small
    a[members, k, k - 2] = a[members, k - 2, k] = 1 / order.small
    return a


@TRAPS.add("nearly-equal-members")
def _nearly_equal_members(order: Order) -> Array:
    """Multiples of one matrix, a few thousand roundings apart."""
    a: Array = _wishart(order)[:1] * (1 + 2048 * order.eps * np.arange(order.count))[:, None, None]
    return a


@TRAPS.add("nearly-real")
def _nearly_real(order: Order) -> Array:
    """Each imaginary part is a few thousand roundings of its own real part."""
    a = _wishart(order)
    if order.draws.is_complex:
        a.imag[...] = np.sign(a.imag) * abs(a.real) * (4096 * order.eps)
    return a


@TRAPS.add("toeplitz")
def _toeplitz(order: Order) -> Array:
    offsets = abs(np.arange(order.n)[:, None] - np.arange(order.n))
    return _dominant(order.draws.entries(order.count, order.n)[:, offsets], order)


def _dominant(a: Array, order: Order) -> Array:
    a = matrices.mirrored(a)
    diagonal_of(a)[...] = 2 * order.n
    return a


TRAPS.update(patterned(_dominant), **after_twins(_wishart))
FAMILIES = CORE | TRAPS
