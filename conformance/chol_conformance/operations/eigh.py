"""The eigenvalues of a Hermitian matrix, ascending, and any orthonormal basis of eigenvectors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from chol_conformance.checks.measure import (
    LAPACK_SPECTRAL_BOUND,
    Measure,
    descents,
    miscount,
    norm,
    normalized,
    orthogonality,
    roundoff,
)
from chol_conformance.inputs.matrices import adjoint, read_half
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Case, Operation
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.operations.decomposition import Decomposition
from chol_conformance.operations.definition import Form


def eigh_measures(a: Array, w: Array, v: Array) -> Iterator[Measure]:
    n, u = a.shape[1], roundoff(a)
    yield miscount("order", "eigenvalues below the one before", descents(w))
    a, w, floor = normalized(a, w)
    error = norm((v * w) @ adjoint(v) - a) / (n * u * np.maximum(norm(a), floor))
    yield Measure("|V W V^H - A|_1 / (n u |A|_1)", error, LAPACK_SPECTRAL_BOUND)
    yield orthogonality("V", v, LAPACK_SPECTRAL_BOUND)


class Eigh(Decomposition):
    name = Operation("eigh")
    results = ("w", "v")
    has_triangle = True
    rectangular = False
    hermitian = True
    switch_points = (25, 256, 512)
    measures = staticmethod(eigh_measures)

    def forms(self, case: Case) -> tuple[Form, ...]:
        return Form((case.n,), np.finfo(case.dtype).dtype.name), Form((case.n, case.n), case.dtype)

    def read(self, case: Case, contract: Contract) -> Array | None:
        return read_half(case, contract.reads)

    def settings(self, trial: Trial) -> dict[str, Any]:
        return {}
