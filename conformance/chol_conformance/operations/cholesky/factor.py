"""Factoring a Hermitian positive definite matrix."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.checks.info import read_info
from chol_conformance.checks.measure import LAPACK_BOUND, widened
from chol_conformance.inputs.matrices import diagonal_of, read_half
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Case, Operation, Truth
from chol_conformance.model.contract import Contract, Failure
from chol_conformance.model.outcome import Array, Raised
from chol_conformance.model.verdict import Sketch
from chol_conformance.operations.cholesky import accuracy, entries, signals, suites
from chol_conformance.operations.cholesky.definiteness import safely_positive_definite
from chol_conformance.operations.cholesky.families import FAMILIES
from chol_conformance.operations.definition import Assertions, Definition, Form


class Factor(Definition):
    name = Operation.FACTOR
    group = "cholesky"
    results = ("factor",)
    families = FAMILIES
    hermitian = True
    takes_output = True
    counts_in_info = True
    takes_files = True

    def cases(self, suite: str) -> Iterable[Case]:
        return suites.cases(suite)

    def read(self, case: Case, contract: Contract) -> Array | None:
        return read_half(case, contract.reads)

    def foresee(self, members: Array) -> tuple[Truth, Array]:
        pivots = np.where(safely_positive_definite(members), 0, 1)
        return (Truth.BORDERLINE if pivots.any() else Truth.FACTORS), pivots

    def forms(self, case: Case) -> tuple[Form, ...]:
        return (Form((case.n, case.n), case.dtype),)

    def read_info(self, found: Examination, info: Array | None, contract: Contract) -> None:
        read_info(found, info, required=contract.failure is Failure.INFO)

    def check_raised(self, found: Examination, raised: Raised, trial: Trial, contract: Contract) -> None:
        signals.check_raised(found, raised, signals.demands_of(trial, contract), contract)

    def check(self, found: Examination, trial: Trial, contract: Contract) -> None:
        entries.check_factor(found, found.outputs[0], trial, signals.demands_of(trial, contract), contract)

    def promised(self, found: Examination, contract: Contract) -> Array:
        assert found.rows is not None
        n = found.case.n
        if contract.fills_failure_with_nan and contract.zeroes_other_triangle:
            return np.ones((1, 1, 1), bool)
        whole = (found.rows == n) & contract.zeroes_other_triangle
        kept: Array = (np.arange(n) < found.rows[:, None])[:, :, None] & (
            np.tri(n, dtype=bool) | whole[:, None, None]
        )
        return kept.swapaxes(1, 2) if found.case.upper else kept

    def visible(self, found: Examination, trial: Trial, contract: Contract) -> tuple[Array, ...]:
        (output,) = found.outputs
        if entries.is_banded(trial):
            return (diagonal_of(output)[:, None, :],)
        if contract.zeroes_other_triangle:
            return (output,)
        return (np.triu(output) if trial.case.upper else np.tril(output),)

    def reference(self, trial: Trial) -> Array | None:
        if entries.is_banded(trial):
            return None
        return np.linalg.cholesky(widened(trial.members()), upper=trial.case.upper)

    def sketch(self, found: Examination, member: int, trial: Trial, contract: Contract) -> Sketch | None:
        return entries.sketch(found, member, trial, contract)

    def demand(self, trial: Trial) -> str:
        pivots = trial.pivots[trial.pivots > 0]
        if trial.truth is Truth.FACTORS:
            return "must factor"
        if trial.truth is Truth.BORDERLINE:
            return "borderline: it may fail, but a success must be a finite, accurate factor"
        if len(pivots) > 1:
            return f"{len(pivots)} of {len(trial.pivots)} members must fail"
        return f"{'one member ' if trial.case.batch else ''}must fail at pivot {pivots[0]}"

    def may_raise(self, trial: Trial, contract: Contract) -> type[Exception] | None:
        demands = signals.demands_of(trial, contract)
        if demands.may_refuse:
            return Exception
        raises = demands.earliest.any() and contract.failure not in (Failure.INFO, Failure.NAN)
        return np.linalg.LinAlgError if raises else None

    def assertions(self, check: str, found: Examination, trial: Trial, contract: Contract) -> Assertions:
        import jinja2  # a worker imports this module, and has only NumPy

        case, demands = trial.case, signals.demands_of(trial, contract)
        member = found.culprits.get(Check(check), 0)
        whole = trial.truth is Truth.FACTORS or not case.batch
        source = Path(__file__).with_name("assertions.py.jinja").read_text(encoding="utf-8")
        template = jinja2.Template(
            source, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        statements = template.render(
            case=case,
            contract=contract,
            check=check,
            member="" if whole else str([int(i) for i in np.unravel_index(member, case.batch)]),
            rows=case.n if found.rows is None else int(found.rows[member]),
            pivots=trial.pivots.size and (demands.earliest[member], demands.latest[member] or case.n),
            entry_bound=accuracy.entry_bound(case.n, sharp=trial.sharp),
            lapack_bound=LAPACK_BOUND,
        )
        return Assertions(statements.strip())
