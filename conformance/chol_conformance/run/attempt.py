"""One case on one worker: make the input, make the calls, judge what comes back."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from chol_conformance.cases import Trial, make_trial, truth_of, why_unsupported
from chol_conformance.cases.making import without_bad_members
from chol_conformance.checks.examination import Check
from chol_conformance.judge import judge
from chol_conformance.model.case import Case
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array, Mishap, Outcome, Reply
from chol_conformance.operations import DEFINITIONS
from chol_conformance.records.record import Result, Status
from chol_conformance.worker import Worker


@dataclass(frozen=True, slots=True)
class Attempt:
    trial: Trial
    outcome: Outcome
    result: Result


def try_case(
    worker: Worker, case: Case, *, matrices: Mapping[str, Array] | None = None, repeat: int = 1
) -> Attempt:
    """Try `case` `repeat` times. The attempt returned is the first faulty one, or else the first."""
    return Examiner(case, matrices).examine(worker, repeat)


class Examiner:
    """Puts one case to several workers in turn.

    The judge is pure, so workers with one contract share the input, and the verdict too if their bits agree.
    """

    def __init__(self, case: Case, matrices: Mapping[str, Array] | None = None) -> None:
        self._case = case
        self._matrices = matrices or {}
        self._promise: Contract | None = None
        self._earlier: list[Attempt] = []  # the first and the last under that promise

    def result(self, worker: Worker, suite: str, repeat: int = 1) -> Result:
        """Like `examine`, but makes no input for a case that the target does not take in this suite."""
        reason = why_unsupported(self._case, worker.contract)
        if reason := reason or (worker.target.why_not_quick(self._case) if suite == "quick" else None):
            return Result(self._case, truth_of(self._case), Status.UNSUPPORTED, detail=reason)
        return self.examine(worker, repeat).result

    def _why_not_offered(self, worker: Worker) -> str | None:
        """A call that no contract promises is judged only where the target gets its plainest form right."""
        plainest = DEFINITIONS[self._case.operation].prerequisite(self._case)
        if plainest is None or worker.contract.of(self._case.operation).broadcasts:
            return None
        trial = make_trial(plainest, worker.contract)
        if judge(trial, worker.contract, worker.run(plainest, trial.calls)).status is Status.PASS:
            return None
        return f"the target does not offer +{'+'.join(self._case.flags)}"

    def examine(self, worker: Worker, repeat: int = 1) -> Attempt:
        shown = self._attempt(worker)
        if shown.result.status is Status.UNSUPPORTED:
            return shown
        faults = int(shown.result.status.is_fault)
        for _ in range(repeat - 1):
            again = self._attempt(worker)
            if again.result.status.is_fault:
                shown = shown if faults else again
                faults += 1
        return replace(shown, result=replace(shown.result, runs=repeat, failed_runs=faults))

    def _attempt(self, worker: Worker) -> Attempt:
        contract = worker.contract
        promise = promise_of(contract.of(self._case.operation))
        if promise != self._promise:
            self._promise, self._earlier = promise, []
        trial = (
            replace(self._earlier[0].trial, wrong_alone=False)
            if self._earlier
            else make_trial(self._case, contract, matrices=self._matrices)
        )
        if reason := why_unsupported(self._case, contract) or self._why_not_offered(worker):
            outcome = Outcome(mishap=Mishap.UNSUPPORTED, detail=reason)
        else:
            outcome = worker.run(self._case, trial.calls)
        for earlier in self._earlier:
            if _same_outcome(earlier.outcome, outcome):
                return earlier
        result = judge(trial, contract, outcome)
        if any(finding.check == Check.NEIGHBOURS for finding in result.findings) and _wrong_alone(
            worker, trial
        ):
            trial = replace(trial, wrong_alone=True)
            result = judge(trial, contract, outcome)
        self._earlier[1:] = [Attempt(trial, outcome, result)]
        return self._earlier[-1]


def _wrong_alone(worker: Worker, trial: Trial) -> bool:
    """A bad member is blamed only if its neighbours come out right without it."""
    control = without_bad_members(trial, worker.contract)
    return judge(control, worker.contract, worker.run(trial.case, control.calls)).status.is_fault


@functools.cache
def promise_of(contract: Contract) -> Contract:
    """A contract less its limits, which decide whether a case runs and not how it is judged."""
    return replace(contract, dtypes=(), triangles=(), operations=(), scenarios=(), max_n=None, departures=())


def _same_outcome(a: Outcome, b: Outcome) -> bool:
    if (a.mishap, a.detail, len(a.replies)) != (b.mishap, b.detail, len(b.replies)):
        return False
    return all(
        _same_bits(getattr(x, field.name), getattr(y, field.name))
        for x, y in zip(a.replies, b.replies, strict=True)
        for field in fields(Reply)
    )


def _same_bits(a: object, b: object) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same_bits, a, b))
    return type(a) is type(b) and a == b
