"""One case on one worker: make the input, make the calls, judge what comes back."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from chol_conformance.cases import Trial, make_trial, truth_of, why_unsupported
from chol_conformance.cases.case import Case
from chol_conformance.contract import Contract
from chol_conformance.exchange import Array, Mishap, Outcome, Reply
from chol_conformance.judge import judge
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
        self._last: tuple[Contract, Attempt] | None = None

    def result(self, worker: Worker, suite: str, repeat: int = 1) -> Result:
        """Like `examine`, but makes no input for a case that the target does not take in this suite."""
        reason = why_unsupported(self._case, worker.contract)
        if reason := reason or (worker.target.why_not_quick(self._case) if suite == "quick" else None):
            return Result(self._case, truth_of(self._case), Status.UNSUPPORTED, detail=reason)
        return self.examine(worker, repeat).result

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
        promise = promise_of(contract)
        earlier = self._last[1] if self._last and self._last[0] == promise else None
        trial = earlier.trial if earlier else make_trial(self._case, contract, matrices=self._matrices)
        if reason := why_unsupported(self._case, contract):
            outcome = Outcome(mishap=Mishap.UNSUPPORTED, detail=reason)
        else:
            outcome = worker.run(self._case, trial.calls)
        if earlier and _same_outcome(earlier.outcome, outcome):
            return earlier
        self._last = promise, Attempt(trial, outcome, judge(trial, contract, outcome))
        return self._last[1]


@functools.cache
def promise_of(contract: Contract) -> Contract:
    """A contract less its limits, which decide whether a case runs and not how it is judged."""
    return replace(contract, dtypes=(), triangles=(), operations=(), scenarios=(), max_n=None)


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
    return type(a) is type(b) and a == b
