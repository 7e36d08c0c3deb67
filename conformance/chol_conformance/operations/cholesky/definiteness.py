"""Telling that a matrix is so far from singular that any sound Cholesky must factor it."""

from __future__ import annotations

import numpy as np

from chol_conformance.inputs.matrices import diagonal_of
from chol_conformance.model.outcome import Array

_SAFETY = 4


def safely_positive_definite(members: Array) -> Array:
    """One flag for each of a stack of Hermitian matrices, for arithmetic in the stack's own precision.

    Scaled to a unit diagonal, rounding perturbs a matrix by at most 2 (n + 1) u |L| |L^H| (Higham, Accuracy
    and Stability of Numerical Algorithms, Theorem 10.3, doubled for complex arithmetic). It is safe if its
    least eigenvalue exceeds the norm of that several times over, and no pivot nears underflow or overflow.
    """
    limits = np.finfo(members.dtype)
    u, n = float(limits.eps) / 2, members.shape[-1]
    diagonal = diagonal_of(members).real.astype(float)
    in_range = (diagonal >= float(limits.smallest_normal) / u) & (diagonal <= float(limits.max) / _SAFETY)
    safe = np.asarray(in_range.all(axis=1) & np.isfinite(members).all(axis=(1, 2)))
    for index in np.flatnonzero(safe) if n else ():
        scale = diagonal[index] ** -0.5
        with np.errstate(all="ignore"):
            safe[index] = _has_margin(members[index] * scale[:, None] * scale, _SAFETY * 2 * (n + 1) * u)
    return safe


def _has_margin(a: Array, rounding: float) -> bool:
    try:
        magnitudes = np.abs(np.linalg.cholesky(a))
        margin = rounding * (magnitudes @ magnitudes.sum(axis=0)).max()
        return bool(np.isfinite(np.linalg.cholesky(a - margin * np.eye(len(a)))).all())
    except np.linalg.LinAlgError:
        return False
