"""The textbook loops, with each step applied to a whole block of matrices at once.

Every function takes stacks of shape `(count, n, ...)` with no empty axis, and reads lower triangles only.
A block is held as `[column, row, member]`, and NumPy's inner loop runs along the batch, if it is long.
Sums run along outer loops, in a fixed order: a matrix gets the same bits at any place in any batch.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A block should stay in the cache, yet be long enough to pay for each NumPy call.
_BLOCK_BYTES = 1 << 21
_LEAST_MEMBERS = 256
_ROWS_PER_MEMBER = 16

# With its default buffer, NumPy copies rows of under 8192 elements together before it works on them.
# The setting lasts until the caller's `errstate` ends.
_UFUNC_BUFFER = 128


def factor(a: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The factors, and an `info` of zeros: a bad pivot shows as a diagonal entry of 0, NaN or Inf.

    The factors stay in the order they were computed in: transposing them back would cost as much again.
    """
    np.setbufsize(_UFUNC_BUFFER)
    count, n, _ = a.shape
    if count * _ROWS_PER_MEMBER < n:  # too short a batch for the inner loop, which runs down a column instead
        factors = np.zeros((n, count, n), dtype).mT
    else:
        factors = np.zeros((n, n, count), dtype)
    for members in _blocks(a.shape, dtype):
        source, block = a[members].T, factors[..., members]
        for i in range(len(block)):  # row by row, which is how C-ordered input lies
            block[: i + 1, i] = source[: i + 1, i]
        for j in range(len(block)):
            column = block[j, j:]
            if j:
                _eliminate(column, block[:j, j:])
            column[0] = pivot = np.sqrt(column[0].real)
            if len(column) > 1:
                _divide(column[1:], pivot)
    return factors.T, np.zeros(len(a), np.int32)


def solve(factors: Array, b: Array, dtype: np.dtype[Any]) -> Array:
    np.setbufsize(_UFUNC_BUFFER)
    x = np.empty(b.shape, dtype)
    for members in _blocks(max(factors.shape, b.shape), dtype):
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
    np.setbufsize(_UFUNC_BUFFER)
    inverses = np.empty(factors.shape, dtype)
    for members in _blocks(factors.shape, dtype):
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


def _eliminate(column: Array, earlier: Array) -> None:
    """Subtract from `column` each earlier one, times the conjugate of its top entry."""
    if column.size == 1:  # with nothing else to run along, NumPy would sum in another order
        twins = column.repeat(2, axis=1)
        _eliminate(twins, earlier.repeat(2, axis=2))
        column[...] = twins[:, :1]
    elif len(earlier) == 1:
        column -= earlier[0] * earlier[0, 0].conj()
    elif column.dtype.kind != "c":  # einsum takes one pass, but has SIMD only for reals
        column -= np.einsum("kim,km->im", earlier, earlier[:, 0])
    else:
        terms = np.empty_like(earlier, shape=(len(earlier) + 1, *column.shape))
        terms[0] = column
        np.multiply(earlier, earlier[:, :1].conj(), terms[1:])
        # NumPy may reorder a sum, but never a difference.
        np.subtract.reduce(terms, out=column)


def _blocks(shape: tuple[int, ...], dtype: np.dtype[Any]) -> list[slice]:
    """Slices of about equal length that cover the batch."""
    count = shape[0]
    blocks = max(1, min(math.prod(shape) * dtype.itemsize // _BLOCK_BYTES, count // _LEAST_MEMBERS))
    return [slice(count * block // blocks, count * (block + 1) // blocks) for block in range(blocks)]


def _gather(stack: Array, dtype: np.dtype[Any]) -> Array:
    return np.array(stack.T, dtype, order="C")


def _divide(values: Array, divisor: Array) -> None:
    """Divide in place by a real number. Complex division would multiply by a rounded reciprocal."""
    for part in (values.real, values.imag) if values.dtype.kind == "c" else (values,):
        part /= divisor
