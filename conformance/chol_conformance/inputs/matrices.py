"""Stacks of matrices, shape (count, n, n), made in double precision with the same bits on every machine.

That rules out `exp`, `**`, `abs` and inexact matrix products, whose bits follow the CPU's instruction set.
What is left: real `+ - * / sqrt`, products with a purely real or purely imaginary number, and matrix
products of small whole numbers, which are exact in any order.
"""

from __future__ import annotations

import math

import numpy as np

from chol_conformance.inputs.draws import Draws
from chol_conformance.model.case import Case
from chol_conformance.model.contract import Reads
from chol_conformance.model.outcome import Array


def adjoint(a: Array) -> Array:
    """The conjugate transpose of each member; a view where `a` is real."""
    return a.swapaxes(-1, -2).conj()


def diagonal_of(a: Array) -> Array:
    """A writeable view of each member's diagonal."""
    view: Array = np.einsum("...ii->...i", a)
    return view


def mirrored(a: Array) -> Array:
    """The Hermitian matrices that the lower triangles of `a` stand for."""
    full = np.where(np.tri(a.shape[-1], dtype=bool), a, adjoint(a))
    diagonal_of(full)[...] = diagonal_of(a).real
    return full


def as_lower(stack: Array, upper: bool) -> Array:
    """L, from a stack that holds L or, if `upper`, L^H."""
    return np.tril(adjoint(stack) if upper else stack)


def read_half(case: Case, reads: Reads) -> Array | None:
    """A mask of the triangle that is read, or None if both are."""
    if reads is Reads.BOTH:
        return None
    lower = np.tri(case.n, dtype=bool)
    return lower.T if case.upper and reads is Reads.NAMED else lower


def from_diagonal(draws: Draws, entries: Array) -> Array:
    count, n = entries.shape
    a = np.zeros((count, n, n), complex if draws.is_complex else float)
    diagonal_of(a)[...] = entries
    return a


def wishart(draws: Draws, count: int, n: int) -> Array:
    """G G^H scaled to a diagonal near 1, plus I / 64, so the condition number is at most a few hundred."""
    width, limit = n + n // 4 + 4, 2**15
    g = draws.whole_entries(limit, count, n, width)
    a: Array = g @ adjoint(g)
    a *= 3 / (width * limit * limit * (2 if draws.is_complex else 1))
    diagonal_of(a)[...] += 1 / 64
    return a


def gaussian_kernel(draws: Draws, count: int, n: int) -> Array:
    """exp(-|x - y|^2 / 2) on random points of a square, plus the jitter of a Gaussian process."""
    x, y = draws.uniform(2, count, n) * (1 + math.sqrt(n) / 4)
    dx, dy = x[:, :, None] - x[:, None, :], y[:, :, None] - y[:, None, :]
    a = _decay((dx * dx + dy * dy) / 2)
    diagonal_of(a)[...] += 1 / 1000
    if not draws.is_complex:
        return a
    phases = np.array([1, 1j, -1, -1j])[draws.below(4, count, n)]
    turned: Array = a * phases[:, :, None] * phases[:, None, :].conj()
    return turned


def _decay(t: Array) -> Array:
    """exp(-t) to about 1e-11, by a series and ten squarings. Below exp(-40) it is zero."""
    x = np.minimum(t, 40) / 1024
    value = 1 - x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5))))
    for _ in range(10):
        value *= value
    return np.where(t < 40, value, 0)


def geometric(n: int, condition: float) -> Array:
    """n numbers that fall from 1 to 1 / condition by a constant ratio."""
    # Each binary digit of the exponent i / (n - 1) contributes one repeated square root.
    values, root = np.ones(n), 1 / condition
    remainder, steps = np.arange(n), max(n - 1, 1)
    for _ in range(24):
        digit, remainder = np.divmod(remainder, steps)
        values[digit == 1] *= root
        root, remainder = math.sqrt(root), remainder * 2
    return values


def with_spectrum(draws: Draws, shape: tuple[int, int, int], values: Array, *, hermitian: bool) -> Array:
    """P D Q^H, where D holds `values`, and P and Q are dense butterflies of random plane rotations."""
    count, m, n = shape
    a = np.zeros(shape, complex if draws.is_complex else float)
    a[:, np.arange(len(values)), np.arange(len(values))] = values

    def slopes(size: int) -> Array:
        return draws.uniform(size.bit_length() + 1, count, size // 2, 1) / 8 + 0.4

    left = slopes(m)
    if hermitian:
        return mirrored(_rotate(adjoint(_rotate(a, left)), left))
    return adjoint(_rotate(adjoint(_rotate(a, left)), slopes(n)))


def scrambled(draws: Draws, a: Array, *, hermitian: bool) -> Array:
    """P A Q^H for butterflies of any angles, which leave no trace of the structure of `with_spectrum`'s."""
    for _ in range(2):
        left, right = (draws.uniform(size.bit_length() + 1, len(a), size // 2, 1) for size in a.shape[1:])
        a = adjoint(_rotate(adjoint(_rotate(a, left)), left if hermitian else right))
    return mirrored(a) if hermitian else a


def with_condition(draws: Draws, count: int, n: int, condition: float) -> Array:
    """Positive definite, with a `geometric` spectrum."""
    return with_spectrum(draws, (count, n, n), geometric(n, condition), hermitian=True)


def _rotate(a: Array, slopes: Array) -> Array:
    """Each stage rotates every row of the first half against one of the second, then interleaves them."""
    half = a.shape[1] // 2
    a = np.ascontiguousarray(a)
    for stage, t in enumerate(slopes):
        cosine, sine = (1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)
        if stage % 2 and np.iscomplexobj(a):
            sine = sine * 1j
        first, second, rest = a[:, :half], a[:, half : 2 * half], a[:, 2 * half :]
        a, odd = np.empty_like(a), rest.shape[1]
        a[:, :odd] = rest
        a[:, odd::2] = cosine * first + sine * second
        a[:, odd + 1 :: 2] = cosine * second - sine.conj() * first
    return a


def integer_factor(draws: Draws, count: int, n: int) -> Array:
    """A well-conditioned lower factor of whole numbers, whose product L L^H is exact even in float32."""
    factor = np.tril(draws.whole_entries(3, count, n, n), -1)
    diagonal_of(factor)[...] = 4 * math.isqrt(n) + 3 + draws.below(4, count, n)
    return factor


def dense_factor(draws: Draws, count: int, n: int) -> Array:
    """A well-conditioned lower factor that uses every bit of its precision."""
    factor: Array = np.tril(draws.entries(count, n, n), -1) * (1 / math.sqrt(n + 1))
    diagonal_of(factor)[...] = 1.5 + draws.uniform(count, n) / 2
    return factor


def rough_product(a: Array, b: Array) -> Array:
    """`a @ b` to about six digits of its largest entry, from an exact product of 20-bit whole numbers."""
    scales = [math.ldexp(1, 20 - math.frexp(_largest_part(x))[1]) for x in (a, b)]
    product: Array = np.rint(a * scales[0]) @ np.rint(b * scales[1])
    return product * (1 / (scales[0] * scales[1]))


def _largest_part(a: Array) -> float:
    return float(max(np.abs(part).max(initial=0) for part in (a.real, a.imag)))
