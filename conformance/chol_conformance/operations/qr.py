"""The reduced QR decomposition. The signs of R's diagonal are the target's own choice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from chol_conformance.checks.measure import (
    LAPACK_BOUND,
    Measure,
    miscount,
    normalized,
    orthogonality,
    roundoff,
)
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Case, Operation
from chol_conformance.model.outcome import Array
from chol_conformance.operations.decomposition import Decomposition
from chol_conformance.operations.definition import Form


def qr_measures(a: Array, q: Array, r: Array, *, sharp: bool) -> Iterator[Measure]:
    m, u = a.shape[1], roundoff(a)
    yield miscount("other-triangle", "entries of R below the diagonal that are not 0", np.tril(r, -1) != 0)
    # Reflectors, rotations and Gram-Schmidt are all backward stable in each column by itself.
    a, r, floor = normalized(a, r)
    lengths = np.maximum(np.linalg.norm(a, axis=1), floor[:, None])
    error = (np.linalg.norm(q @ r - a, axis=1) / lengths).max(axis=1) / u
    if sharp:  # LAPACK's m would let TF32 pass in a large matrix
        yield Measure("max |(Q R - A) e_j|_2 / (sqrt(m) u |A e_j|_2)", error / np.sqrt(m), LAPACK_BOUND)
    else:
        yield Measure("max |(Q R - A) e_j|_2 / (m u |A e_j|_2)", error / m, LAPACK_BOUND)
    yield orthogonality("Q", q, LAPACK_BOUND)


class Qr(Decomposition):
    name = Operation("qr")
    results = ("q", "r")
    switch_points = (256,)
    measures = staticmethod(qr_measures)

    def forms(self, case: Case) -> tuple[Form, ...]:
        k = min(case.rows, case.n)
        return Form((case.rows, k), case.dtype), Form((k, case.n), case.dtype)

    def settings(self, trial: Trial) -> dict[str, Any]:
        return {"sharp": trial.sharp}
