"""The backward error of a timed factorization: max |L L^H - A|_ij / (u sqrt(a_ii a_jj)).

Only the workload's triangle counts. U^T is the factor of A^T, with the same error.
"""

from __future__ import annotations

import math

import numpy as np

from chol_conformance.bench.workload import Workload
from chol_conformance.inputs.matrices import mirrored
from chol_conformance.model.outcome import Array
from chol_conformance.operations.cholesky.accuracy import entry_errors
from chol_conformance.targets.arrays.interface import Arrays, Native

MOST_ROWS = 1024
MOST_ENTRIES = 1 << 18  # over the members, if there are several
_STRIP = 2048  # rows of a whole residual that exist at once


def sample(workload: Workload) -> tuple[range, range]:
    """The members and the rows that are measured."""
    return _spread(workload.batch, max(MOST_ENTRIES // workload.n**2, 1)), _spread(workload.n, MOST_ROWS)


def _spread(count: int, most: int) -> range:
    """Up to the last index, by an odd step, which visits every place in a tile whose side is 2^k."""
    step = math.ceil(count / most) | 1
    return range((count - 1) % step, count, step)


def sampled_error(arrays: Arrays, workload: Workload, a: Native, factor: Native) -> float:
    """On the host, for any dtype and size.

    Rows R of L give the block (R, R) of L L^H, so only those rows leave the device. The block holds diagonal
    entries, whose sums of squares show a bias most, and the last row, whose sums are the longest.
    """
    members, rows = (slice(each.start, None, each.step) for each in sample(workload))

    def fetch(array: Native, columns: slice) -> Array:
        stack = array[members] if workload.batch > 1 else array[None]
        # The product packs the sample before it is copied.
        return arrays.download((stack.swapaxes(1, 2) if workload.upper else stack)[:, rows, columns] * 1)

    columns = np.arange(workload.n)
    with np.errstate(all="ignore"):
        lower = np.where(columns <= columns[rows, None], fetch(factor, slice(None)), 0)
        return float(entry_errors(mirrored(fetch(a, rows)), lower)[0].max())


def whole_error(arrays: Arrays, workload: Workload, a: Native, factor: Native) -> float:
    """Over every entry of a finite float32 factor, in float64 on the device."""
    if workload.upper:
        a, factor = a.swapaxes(-1, -2), factor.swapaxes(-1, -2)
    rows, columns = (arrays.upload(i.astype(np.int32)) for i in np.ogrid[: workload.n, : workload.n])
    kept = rows >= columns
    lower = factor * kept * arrays.upload(np.ones((1, 1)))
    weights = arrays.upload(arrays.download(a.diagonal(0, -2, -1) * 1).astype(float) ** -0.5)
    worst = 0.0
    for start in range(0, workload.n, _STRIP):
        strip, left = slice(start, start + _STRIP), slice(start + _STRIP)
        residual = lower[..., strip, left] @ lower[..., left, left].swapaxes(-1, -2) - a[..., strip, left]
        errors = abs(residual) * weights[..., strip, None] * weights[..., None, left] * kept[strip, left]
        worst = max(worst, float(arrays.download(errors.max())))
    return worst * 2**24
