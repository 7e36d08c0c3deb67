"""The checks on a solve or an inverse, where A is exactly L L^H for the factor that the target was given."""

from __future__ import annotations

import numpy as np

from chol_conformance.cases.case import Operation
from chol_conformance.cases.trial import Trial
from chol_conformance.contract import Contract
from chol_conformance.exchange import Array
from chol_conformance.judge import accuracy
from chol_conformance.judge.factor import as_lower, chunks
from chol_conformance.judge.findings import Check, Examination


def check_system(found: Examination, x: Array, trial: Trial, contract: Contract) -> None:
    good = trial.pivots == 0
    found.rows = good * trial.case.n
    role = None if good.all() else Check.NEIGHBOURS
    non_finite = (~np.isfinite(x)).sum(axis=(1, 2))
    found.report_members(
        role or Check.NON_FINITE,
        good & (non_finite > 0),
        lambda m: (f"{non_finite[m]} entries that are NaN or Inf", "none"),
    )
    if contract.fills_failure_with_nan:
        numbers = (~np.isnan(x)).sum(axis=(1, 2))
        found.report_members(
            Check.FAILURE_FILL,
            ~good & (numbers > 0),
            lambda m: (f"{numbers[m]} entries that are not NaN", "only NaN from a failed factor"),
        )
    factors = trial.members()
    b = trial.members(1) if trial.case.operation is Operation.SOLVE else None
    for part in chunks(factors):
        factor = as_lower(factors[part], trial)
        if b is None:
            measure = accuracy.inverse_measure(factor, x[part], sharp=trial.sharp)
        else:
            measure = accuracy.solve_measure(factor, b[part], x[part])
        found.report_measure(role or Check.ACCURACY, measure, (good & (non_finite == 0))[part], part.start)
