"""LU with partial pivoting, packed as LAPACK's getrf packs it, with pivots that count from 0."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.checks.measure import LAPACK_BOUND, Measure, miscount, norm, normalized, roundoff
from chol_conformance.inputs.dense import DENSE
from chol_conformance.inputs.family import Family
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Case, Operation, Truth
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.operations.decomposition import Decomposition
from chol_conformance.operations.definition import Form

# In these a pivot can be exactly zero, or be flushed to it.
_SINGULAR = (
    "small-integers", "zero", "antidiagonal", "condition-max", "near-singular", "rank-deficient",
    "singular-hermitian", "constant", "hollow", "hessenberg",
)  # fmt: skip


def lu_measures(a: Array, lu: Array, pivots: Array, *, sharp: bool) -> Iterator[Measure]:
    count, m, n = a.shape
    k, u, pivots = min(m, n), roundoff(a), pivots[:, 0]
    yield miscount("pivoting", f"pivots outside 0 to {m - 1}", (pivots < 0) | (pivots >= m))
    # A complex pivot is the entry with the largest |re| + |im|.
    largest = (math.sqrt(2) if np.iscomplexobj(a) else 1) * (1 + 64 * u)
    lower = np.tril(lu[:, :, :k], -1) + np.eye(m, k)
    yield miscount("pivoting", "entries of L larger than partial pivoting allows", np.abs(lower) > largest)
    members, rows = np.arange(count), np.tile(np.arange(m), (count, 1))
    for i, other in enumerate(np.clip(pivots, 0, m - 1).T):
        rows[members, i], rows[members, other] = rows[members, other], rows[members, i]
    a, upper, floor = normalized(a[members[:, None], rows], np.triu(lu[:, :k]))
    error = norm(lower @ upper - a) / (u * np.maximum(norm(a), floor))
    if sharp:  # LAPACK's n would let TF32 pass in a large matrix
        yield Measure("|L U - P A|_1 / (sqrt(n) u |A|_1)", error / math.sqrt(n), LAPACK_BOUND)
    else:
        yield Measure("|L U - P A|_1 / (n u |A|_1)", error / n, LAPACK_BOUND)


class Lu(Decomposition):
    name = Operation("lu")
    results = ("lu", "pivots")
    families: ClassVar[Mapping[str, Family]] = {
        name: replace(family, truth=Truth.BORDERLINE) if name in _SINGULAR else family
        for name, family in DENSE.items()
    }
    switch_points = (256, 512)
    measures = staticmethod(lu_measures)

    def forms(self, case: Case) -> tuple[Form, ...]:
        return Form((case.rows, case.n), case.dtype), Form((min(case.rows, case.n),), "integer")

    def settings(self, trial: Trial) -> dict[str, Any]:
        return {"sharp": trial.sharp}

    def foresee(self, members: Array) -> tuple[Truth, Array]:
        truth, pivots = super().foresee(members)
        return (truth, pivots) if truth is Truth.FAILS else (Truth.BORDERLINE, np.ones_like(pivots))

    def excused(self, found: Examination, trial: Trial) -> Array:
        """A singular matrix is factored all the same, and `info` names the first zero on U's diagonal."""
        return np.asarray(trial.pivots > 0)

    def check(self, found: Examination, trial: Trial, contract: Contract) -> None:
        info = found.info
        super().check(found, trial, contract)
        if info is not None and trial.truth is Truth.BORDERLINE:
            diagonal = found.outputs[0].diagonal(0, 1, 2)
            due = np.where((diagonal == 0).any(axis=1), (diagonal == 0).argmax(axis=1) + 1, 0)
            # Hardware that flushes subnormal numbers may take one for that zero.
            clear = ~((diagonal != 0) & ~(abs(diagonal) >= np.finfo(diagonal.dtype).smallest_normal)).any(
                axis=1
            )
            found.report_members(
                Check.WRONG_PIVOT,
                clear & (info != due),
                lambda m: (
                    f"info = {info[m]}",
                    f"{due[m]}: the place of the first zero on U's diagonal, or 0",
                ),
            )

    def info_assertion(self) -> str:
        return (
            "zeros = np.flatnonzero(results[0][0].diagonal() == 0) + 1\n"
            'assert code == (zeros[0] if zeros.size else 0), f"info = {code}, and U has zeros at {zeros}"'
        )
