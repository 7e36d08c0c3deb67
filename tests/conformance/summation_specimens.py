"""Models of how a GPU sums in a float32 Cholesky: term by term, or from FP16 parts on tensor cores.

All are left-looking, and factor each panel in IEEE arithmetic. They differ in how earlier columns update it.
"""

from functools import partial

import numpy as np

import chol_conformance

PANEL = 64
STEP = 16  # products that one instruction of a tensor core adds to its accumulator


def truncated(x):
    """Double-precision numbers, cut toward zero to the 24 bits of float32."""
    return (x.view(np.int64) & -(1 << 29)).view(float)


def truncating(sums, left, right):
    """A tensor core that adds its products exactly, and truncates the total."""
    return truncated(sums + left @ right.T)


def aligning(sums, left, right):
    """One that first truncates each term, two bits below the last place of the largest."""
    terms = np.concatenate([sums[None], left.T[:, :, None] * right.T[:, None, :]])
    unit = np.ldexp(1.0, np.frexp(abs(terms).max(axis=0))[1] - 26)
    return truncated(np.trunc(terms / unit).sum(axis=0) * unit)


def parts(rows, diagonal):
    """High and low FP16 parts, and the scales. No entry of a row of L exceeds the root of its a_ii."""
    scales = np.ldexp(1.0, 15 - np.frexp(np.sqrt(diagonal, dtype=float))[1])[:, None]
    high = (rows * scales).astype(np.float16).astype(float)
    return high, (rows * scales - high).astype(np.float16).astype(float), scales


def split_update(panel, rows, diagonal, *, core=truncating, run=None):
    """Three products. Each `run` of terms is summed in the core, and the runs in IEEE float32."""
    high, low, scales = parts(rows, diagonal)
    own, depth = slice(panel.shape[1]), rows.shape[1]
    total = np.zeros(panel.shape, np.float32)
    for start in range(0, depth, run or depth):
        sums = np.zeros(panel.shape)
        for k in range(start, min(start + (run or depth), depth), STEP):
            for left, right in ((low, high), (high, low), (high, high)):
                sums = core(sums, left[:, k : k + STEP], right[own, k : k + STEP])
        total += sums.astype(np.float32)
    panel -= total / (scales * scales[own].T)


def fused_update(panel, rows, _diagonal=None):
    """One fused multiply-add for each term, in order. Double precision holds the product exactly."""
    for column in rows.T.astype(float):
        panel -= np.outer(column, column[: panel.shape[1]])


def factor_member(a, update):
    diagonal = a.diagonal().copy()
    for start in range(0, len(a), PANEL):
        panel = a[start:, start : start + PANEL]
        if start:
            update(panel, a[start:, :start], diagonal[start:])
        for j in range(panel.shape[1]):
            if not 0 < panel[j, j] < np.inf:
                return start + j + 1
            panel[j, j] = np.sqrt(panel[j, j])
            panel[j + 1 :, j] *= 1 / panel[j, j]
            fused_update(panel[j + 1 :, j + 1 :], panel[j + 1 :, j : j + 1])
    return 0


def cholesky_by(update):
    @chol_conformance.target(dtypes=("float32",))
    def cholesky(a, upper):
        work = np.array(np.tril(a.swapaxes(-1, -2) if upper else a), np.float32, order="C")
        info = np.zeros(a.shape[:-2], np.int32)
        with np.errstate(all="ignore"):
            for member in np.ndindex(info.shape):
                info[member] = factor_member(work[member], update)
        return np.tril(work).swapaxes(-1, -2) if upper else np.tril(work), info

    return cholesky


term_by_term = cholesky_by(fused_update)  # as `blocked` does
in_core = cholesky_by(split_update)
in_runs = cholesky_by(partial(split_update, run=64))
in_aligning_core = cholesky_by(partial(split_update, core=aligning))
in_aligning_runs = cholesky_by(partial(split_update, core=aligning, run=64))
