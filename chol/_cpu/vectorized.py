"""The textbook loops, with each step applied to a whole block of matrices at once.

Every function takes stacks of shape `(count, n, ...)` with no empty axis, and reads lower triangles only.
A block is held as `[column, row, member]`, so NumPy's inner loop runs along the batch. Only elementwise
operations are used, in a fixed order: a matrix gets the same bits wherever it stands in whatever batch.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A block should stay in the level-2 cache, yet be long enough to pay for each NumPy call.
_BLOCK_BYTES = 1 << 19
_LEAST_MEMBERS = 256


def factor(a: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The factors, and an `info` of zeros: a bad pivot shows as a diagonal entry of 0, NaN or Inf."""
    factors = np.empty(a.shape, dtype)
    for members in _blocks(factors):
        block = _gather(a[members], dtype)
        for j, column in enumerate(block):
            if j:
                _subtract_products(column[j:], block[:j, j:], block[:j, j, None].conj())
            pivot = np.sqrt(column[j].real)
            _divide(column[j + 1 :], pivot)
            column[j] = pivot
            column[:j] = 0
        factors[members] = block.T
    return factors, np.zeros(len(a), np.int32)


def solve(factors: Array, b: Array, dtype: np.dtype[Any]) -> Array:
    x = np.empty(b.shape, dtype)
    for members in _blocks(max(factors, x, key=np.size)):
        block, rows = _gather(factors[members], dtype), _gather(b[members].mT, dtype)
        for j, column in enumerate(block):
            _divide(rows[j], column[j].real)
            rows[j + 1 :] -= column[j + 1 :, None] * rows[j]
        for j in reversed(range(len(block))):
            _divide(rows[j], block[j, j].real)
            rows[:j] -= block[:j, j, None].conj() * rows[j]
        x[members] = rows.T.mT
    return x


def inverse(factors: Array, dtype: np.dtype[Any]) -> Array:
    """The inverses' lower triangles, as `Y^H Y` with `Y = L^-1`; the rest is unspecified."""
    inverses = np.empty(factors.shape, dtype)
    for members in _blocks(inverses):
        block = _gather(factors[members], dtype)
        y, product = np.zeros_like(block), np.zeros_like(block)
        for j, column in enumerate(block):
            y[j, j] = 1
            row = y[j, : j + 1]
            _divide(row, column[j].real)
            y[j + 1 :, : j + 1] -= column[j + 1 :, None] * row
            product[: j + 1, : j + 1] += row[:, None] * row.conj()
        inverses[members] = product.T
    return inverses


def _blocks(stack: Array) -> Iterator[slice]:
    """Slices of about equal length that cover the batch."""
    count = len(stack)
    blocks = max(1, min(stack.nbytes // _BLOCK_BYTES, count // _LEAST_MEMBERS))
    length = -(-count // blocks)
    return (slice(start, start + length) for start in range(0, count, length))


def _gather(stack: Array, dtype: np.dtype[Any]) -> Array:
    return np.array(stack.T, dtype, order="C")


def _subtract_products(total: Array, left: Array, right: Array) -> None:
    """`total -= left[k] * right[k]` for each k in turn. NumPy may reorder a sum, but never a difference."""
    terms = np.empty((len(left) + 1, *total.shape), total.dtype)
    terms[0] = total
    np.multiply(left, right, out=terms[1:])
    np.subtract.reduce(terms, axis=0, out=total)


def _divide(values: Array, divisor: Array) -> None:
    """Divide in place by a real number. Complex division would multiply by a rounded reciprocal."""
    for part in (values.real, values.imag) if values.dtype.kind == "c" else (values,):
        np.divide(part, divisor, out=part)
