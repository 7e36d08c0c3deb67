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
    jitter_is_rounding: bool = False  # it is no more than rounding errors can amount to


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
    jitter = _smallest_jitter(read, factors)
    # Powers of ten overshoot by up to ten.
    rounding = 10 * len(a) * float(np.finfo(a.dtype).eps) * float(np.abs(read.diagonal()).max())
    return Diagnosis(
        in_double=None if double == a.dtype else factors(read.astype(double)),
        jitter=jitter,
        jitter_is_rounding=jitter is not None and jitter <= rounding,
    )


def _smallest_jitter(read: Array, factors: Callable[[Array], bool]) -> float | None:
    def suffices(exponent: int) -> bool:
        shifted = read.copy()
        np.fill_diagonal(shifted, read.diagonal() + float(f"1e{exponent}"))
        return factors(shifted)

    # Past twice the sum of a row the matrix is diagonally dominant, unless its diagonal overflows first.
    limits = np.finfo(read.dtype)
    largest = max(float(np.abs(read).max()), float(limits.tiny))
    highest = min(math.log10(largest) + math.log10(20 * len(read)), math.log10(limits.max))
    exponents = range(math.ceil(math.log10(limits.tiny)), math.floor(highest) + 1)
    found = bisect.bisect_left(exponents, True, key=suffices)
    return float(f"1e{exponents[found]}") if found < len(exponents) else None
