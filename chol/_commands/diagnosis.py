"""Why a matrix did not factor: is it the matrix, its precision, or the device?"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Where there are non-finite entries nothing else is tried, since nothing else could help."""

    non_finite: int = 0  # in the triangle that is read
    first_non_finite: tuple[int, int] | None = None
    in_double: bool | None = None  # whether it factors there; None if it is double already
    jitter: float | None = None  # the smallest power of ten on the diagonal with which it factors
    semidefinite: bool = False  # to within rounding


@np.errstate(all="ignore")
def diagnose(a: Array, upper: bool, factors: Callable[[Array], bool]) -> Diagnosis:
    """Examine one matrix that failed. `factors` tries a matrix as that one was tried."""
    read = np.triu(a) if upper else np.tril(a)
    np.fill_diagonal(read, a.diagonal().real)
    bad = ~np.isfinite(read)
    if bad.any():
        row, column = divmod(int(bad.argmax()), len(a))
        return Diagnosis(int(bad.sum()), (row, column))
    double = np.promote_types(a.dtype, np.float64)
    limits = np.finfo(a.dtype)
    # Rounding errors act like a change of a few n u in each entry, relative to its own diagonal.
    rounding = 4 * len(a) * limits.eps * np.abs(read.diagonal()) + limits.tiny
    return Diagnosis(
        in_double=None if double == a.dtype else factors(read.astype(double)),
        jitter=_smallest_jitter(read, factors),
        semidefinite=factors(_shifted(read, rounding)),
    )


def _shifted(a: Array, shift: Array | float) -> Array:
    shifted = a.copy()
    np.fill_diagonal(shifted, a.diagonal() + shift)
    return shifted


def _smallest_jitter(read: Array, factors: Callable[[Array], bool]) -> float | None:
    # Past twice the sum of a row the matrix is diagonally dominant, unless its diagonal overflows first.
    limits = np.finfo(read.dtype)
    largest = max(float(np.abs(read).max()), float(limits.tiny))
    highest = min(math.log10(largest) + math.log10(20 * len(read)), math.log10(limits.max))
    exponents = range(math.ceil(math.log10(limits.tiny)), math.floor(highest) + 1)
    found = bisect.bisect_left(exponents, True, key=lambda e: factors(_shifted(read, float(f"1e{e}"))))
    return float(f"1e{exponents[found]}") if found < len(exponents) else None
