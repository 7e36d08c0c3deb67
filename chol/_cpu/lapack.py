"""One LAPACK call per matrix, through SciPy's Python wrappers, for an install without the extension.

Every function takes stacks of shape `(count, n, ...)` with no empty axis, and reads lower triangles only.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A transposing copy of a larger square than this misses the cache on every element.
_TILE = 128


def factor(a: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The factors, and potrf's own `info`, which NaN and Inf pivots can slip past."""
    potrf = _routine("potrf", dtype)
    factors = _column_major_lower(a, dtype)
    # Positional (lower, clean, overwrite): parsing keywords costs as much as factoring a small matrix.
    info = [potrf(matrix, 1, 1, 1)[1] for matrix in factors]
    return factors, np.array(info, np.int32)


def solve(factors: Array, b: Array, dtype: np.dtype[Any]) -> Array:
    potrs = _routine("potrs", dtype)
    x = np.array(b.mT, dtype, order="C").mT
    for matrix, columns in zip(_column_major_lower(factors, dtype), x, strict=True):
        potrs(matrix, columns, 1, 1)
    return x


def inverse(factors: Array, dtype: np.dtype[Any]) -> Array:
    """The inverses' lower triangles; the rest is unspecified."""
    potri = _routine("potri", dtype)
    inverses = _column_major_lower(factors, dtype)
    for matrix in inverses:
        potri(matrix, 1, 1)
    return inverses


def _routine(name: str, dtype: np.dtype[Any]) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


def _column_major_lower(a: Array, dtype: np.dtype[Any]) -> Array:
    """A copy of at least the lower triangles, with real diagonals, that LAPACK can work on in place."""
    n = a.shape[-1]
    copy = np.empty(a.shape, dtype).mT
    for i in range(0, n, _TILE):
        for j in range(0, i + 1, _TILE):
            copy[:, i : i + _TILE, j : j + _TILE] = a[:, i : i + _TILE, j : j + _TILE]
    if dtype.kind == "c":
        copy.imag[:, np.arange(n), np.arange(n)] = 0
    return copy
