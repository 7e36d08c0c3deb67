"""Families of general and of Hermitian matrices, for the decompositions that take any."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from chol_conformance.inputs import matrices
from chol_conformance.inputs.family import Families, Order
from chol_conformance.inputs.patterns import patterned
from chol_conformance.inputs.twins import after_twins
from chol_conformance.model.case import Truth
from chol_conformance.model.outcome import Array

DENSE = Families()


def _finished(a: Array, order: Order) -> Array:
    return matrices.mirrored(a) if order.hermitian else a


@DENSE.add("general", sharp=True, probes_state=True, plainer="small-integers")
@DENSE.add("many-general", once=True)
def _general(order: Order) -> Array:
    return _finished(order.draws.entries(*order.shape), order)


@DENSE.add("small-integers")
def _small_integers(order: Order) -> Array:
    """Full of ties and exact zeros."""
    return _finished(order.draws.whole_entries(3, *order.shape), order)


@DENSE.add("identity")
def _identity(order: Order) -> Array:
    return np.tile(np.eye(order.m, order.n), (order.count, 1, 1))


@DENSE.add("zero")
def _zero(order: Order) -> Array:
    return np.zeros(order.shape)


@DENSE.add("diagonal")
def _diagonal(order: Order) -> Array:
    """In no order, and of either sign."""
    a: Array = _general(order) * _identity(order)
    return a


@DENSE.add("antidiagonal")
def _antidiagonal(order: Order) -> Array:
    """Every leading entry is zero. If it is Hermitian, its eigenvalues come in pairs of opposite sign."""
    a: Array = _general(order) * _identity(order)[:, ::-1]
    return a


@DENSE.add("near-diagonal")
def _near_diagonal(order: Order) -> Array:
    """It passes for diagonal in a test with a tolerance, and a reflector of the wrong sign cancels."""
    a: Array = _general(order) * (math.sqrt(order.eps) / 4) + _identity(order) + _diagonal(order) / 4
    return a


@DENSE.add("near-hermitian")
def _near_hermitian(order: Order) -> Array:
    """It passes for real and symmetric in a test with a tolerance."""
    size = max(order.m, order.n)
    symmetric = _leading(order, matrices.mirrored(order.draws.uniform(order.count, size, size)))
    a: Array = symmetric + _general(order) * (math.sqrt(order.eps) / 4)
    return a


@DENSE.add("partly-real")
def _partly_real(order: Order) -> Array:
    """The first member, and the leading half of each other, is real whatever the dtype."""
    a, half = _general(order), order.n // 2
    a[:1] = a[:1].real
    a[:, :half, :half] = a[:, :half, :half].real
    return a


def _with_spectrum(order: Order, values: Array) -> Array:
    """These singular values. If it is Hermitian they are eigenvalues, of which every third is negative."""
    if order.hermitian:
        values = values * np.resize([1, 1, -1], len(values))
    a = matrices.with_spectrum(order.draws, order.shape, values, hermitian=order.hermitian)
    return matrices.scrambled(order.draws, a, hermitian=order.hermitian)


@DENSE.add("orthogonal")
def _orthogonal(order: Order) -> Array:
    return _with_spectrum(order, np.ones(min(order.m, order.n)))


@DENSE.add("drifted-orthogonal")
def _drifted_orthogonal(order: Order) -> Array:
    """Orthonormal to any loose tolerance, and not to working precision."""
    a = _with_spectrum(replace(order, hermitian=False), np.ones(min(order.m, order.n)))
    return _finished(a + order.draws.entries(*order.shape) * (4096 * order.eps), order)


@DENSE.add("nearly-orthogonal")
def _nearly_orthogonal(order: Order) -> Array:
    """Columns of length 1, of which only the first and the last are not orthogonal."""
    a = _with_spectrum(replace(order, hermitian=False), np.ones(min(order.m, order.n)))
    if order.n > 2:
        a[..., -1] = 0.6 * a[..., -1] + 0.8 * a[..., 0]
    return _finished(a, order)


@DENSE.add("condition-500")
def _condition_500(order: Order) -> Array:
    """Mild enough to tempt a target into the normal equations."""
    return _with_spectrum(order, matrices.geometric(min(order.m, order.n), 500))


@DENSE.add("condition-sqrt")
def _condition_sqrt(order: Order) -> Array:
    return _with_spectrum(order, matrices.geometric(min(order.m, order.n), math.sqrt(0.1 / order.eps)))


@DENSE.add("condition-max")
def _condition_max(order: Order) -> Array:
    return _with_spectrum(order, matrices.geometric(min(order.m, order.n), 0.1 / order.eps))


@DENSE.add("near-singular")
def _near_singular(order: Order) -> Array:
    return _with_spectrum(order, matrices.geometric(min(order.m, order.n), 1 / order.eps))


@DENSE.add("rank-deficient")
def _rank_deficient(order: Order) -> Array:
    """Half the rank that it could have, exactly: a product of matrices of whole numbers."""
    rank = max(min(order.m, order.n) // 2, 1)
    left = order.draws.whole_entries(3, order.count, order.m, rank)
    right = order.draws.whole_entries(3, order.count, rank, order.n)
    if order.hermitian:
        right = matrices.adjoint(left * np.resize([1, -1], rank))
    a: Array = left @ right
    return a


@DENSE.add("clustered")
def _clustered(order: Order) -> Array:
    """Half the spectrum is 1, and the rest lies a few roundings apart near 1/2."""
    i = np.arange(min(order.m, order.n))
    return _with_spectrum(order, np.where(i % 2, 0.5 + 4 * order.eps * i, 1))


@DENSE.add("converging")
def _converging(order: Order) -> Array:
    """A spectrum with gaps of every size, from 1 down to a rounding."""
    return _with_spectrum(order, 1 + matrices.geometric(min(order.m, order.n), 1 / order.eps))


def _leading(order: Order, square: Array) -> Array:
    return square[:, : order.m, : order.n]


@DENSE.add("singular-hermitian")
def _singular_hermitian(order: Order) -> Array:
    """Indefinite, with a zero row and column. It invites a general routine's shortcut for symmetry."""
    size = max(order.m, order.n)
    a = matrices.mirrored(order.draws.entries(order.count, size, size))
    a[:, size // 2, :] = a[:, :, size // 2] = 0
    return _leading(order, a)


def _hermitian_with_diagonal(order: Order, value: float) -> Array:
    size = max(order.m, order.n)
    a = matrices.mirrored(order.draws.entries(order.count, size, size))
    matrices.diagonal_of(a)[...] = value
    return _leading(order, a)


DENSE.add("hollow")(lambda order: _hermitian_with_diagonal(order, 0))
DENSE.add("faint-diagonal")(lambda order: _hermitian_with_diagonal(order, math.sqrt(order.eps)))


@DENSE.add("complex-symmetric")
def _complex_symmetric(order: Order) -> Array:
    """Equal to its transpose, which is not its adjoint."""
    size = max(order.m, order.n)
    a = order.draws.entries(order.count, size, size)
    return _finished(_leading(order, a + a.swapaxes(1, 2)), order)


@DENSE.add("positive-definite")
def _positive_definite(order: Order) -> Array:
    return _leading(order, matrices.wishart(order.draws, order.count, max(order.m, order.n)))


@DENSE.add("constant")
def _constant(order: Order) -> Array:
    """Of rank one, and every comparison is a tie."""
    return np.full(order.shape, -0.75)


@DENSE.add("graded")
def _graded(order: Order) -> Array:
    """Rows and columns that grow, so that the entries span 1 / eps^2."""
    rows, columns = (matrices.geometric(size, 1 / order.eps)[::-1] for size in (order.m, order.n))
    return _finished(order.draws.entries(*order.shape) * np.outer(rows, columns), order)


@DENSE.add("near-underflow")
def _near_underflow(order: Order) -> Array:
    return _general(order) * order.small


@DENSE.add("near-overflow")
def _near_overflow(order: Order) -> Array:
    return _general(order) * (1 / order.small)


@DENSE.add("mixed-scales")
def _mixed_scales(order: Order) -> Array:
    """Neighbours that no one scale or tolerance serves, though no entry's square leaves the range."""
    scale = math.ldexp(1, order.maxexp // 8)
    a: Array = _general(order) * np.resize([1 / scale, scale, 1], order.count)[:, None, None]
    return a


@DENSE.add("subnormal", Truth.BORDERLINE)
def _subnormal(order: Order) -> Array:
    """The reciprocal of any entry overflows."""
    return _general(order) * (order.tiny / 128)


@DENSE.add("zero-column", Truth.BORDERLINE, first_pivot=1)
def _zero_column(order: Order) -> Array:
    a, (members, k) = _general(order), order.defects
    a[members, :, k] = 0
    if order.hermitian:
        a[members, k, :] = 0
    return a


def _with_entry(order: Order, value: float, side: int) -> Array:
    """`value` at place k of the diagonal (`side` 0), of the first column (1) or of the first row (-1)."""
    a, (members, k) = _general(order), order.defects
    i, j = k * (side >= 0), k * (side <= 0)
    a[members, i, j] = value
    if order.hermitian:
        a[members, j, i] = value
    return a


DENSE.add("nan-diagonal", Truth.FAILS, first_pivot=1)(lambda order: _with_entry(order, math.nan, 0))
DENSE.add("nan-below", Truth.FAILS, first_pivot=2)(lambda order: _with_entry(order, math.nan, 1))
DENSE.add("nan-above", Truth.FAILS, first_pivot=2)(lambda order: _with_entry(order, math.nan, -1))
DENSE.add("inf-diagonal", Truth.FAILS, first_pivot=1)(lambda order: _with_entry(order, math.inf, 0))
DENSE.add("inf-below", Truth.FAILS, first_pivot=2)(lambda order: _with_entry(order, -math.inf, 1))
DENSE.add("triangular")(lambda order: _finished(np.triu(order.draws.entries(*order.shape)), order))
DENSE.add("hessenberg")(lambda order: _finished(np.triu(order.draws.entries(*order.shape), -1), order))
DENSE.update(patterned(_finished), **after_twins(_general))
