"""The reduced singular value decomposition, with its values descending and any choice of bases."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from chol_conformance.checks.examination import Examination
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
from chol_conformance.inputs.matrices import adjoint
from chol_conformance.model.case import Case, Operation
from chol_conformance.model.outcome import Array
from chol_conformance.operations.decomposition import Decomposition
from chol_conformance.operations.definition import Form


def svd_measures(a: Array, u: Array, s: Array, vh: Array, *, shift: Any = 0.0) -> Iterator[Measure]:
    """`shift` is how far the target says that it has moved the singular values.

    Xgesvdp documents such a perturbation as small, so it is allowed for up to a thousandth of |A|. On a busy
    stream, CUDA 13.2.1 to 13.3.0 can report -1 for a right SVD, which concedes nothing.
    """
    size, unit = max(a.shape[1:]), roundoff(a)
    yield miscount("order", "singular values above the one before", descents(-s))
    yield miscount("order", "negative singular values", s <= -np.finfo(s.dtype).smallest_normal)
    a, s, shift, floor = normalized(a, s, np.broadcast_to(np.maximum(shift, 0), len(a)))
    allowed = np.sqrt(size) * np.fmin(shift, norm(a) / 1000)  # |U V^H|_1 is at most that root
    error = np.maximum(norm((u * s) @ vh - a) - allowed, 0) / (size * unit * np.maximum(norm(a), floor))
    yield Measure("|U S V^H - A|_1 / (max(m, n) u |A|_1)", error, LAPACK_SPECTRAL_BOUND)
    yield orthogonality("U", u, LAPACK_SPECTRAL_BOUND)
    yield orthogonality("V", adjoint(vh), LAPACK_SPECTRAL_BOUND)


class Svd(Decomposition):
    name = Operation("svd")
    results = ("u", "s", "vh")
    switch_points = (25, 256)
    measures = staticmethod(svd_measures)

    def forms(self, case: Case) -> tuple[Form, ...]:
        k = min(case.rows, case.n)
        real = np.finfo(case.dtype).dtype.name
        return Form((case.rows, k), case.dtype), Form((k,), real), Form((k, case.n), case.dtype)

    def conceded(self, found: Examination, members: slice) -> dict[str, Any]:
        return {} if found.admitted is None else {"shift": found.admitted[members].tolist()}
