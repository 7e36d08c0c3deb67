"""Which of a case's calls shows its fault."""

from __future__ import annotations

from dataclasses import replace

from chol_conformance.checks.examination import Check
from chol_conformance.judge import judge
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Call, Outcome, Reply
from chol_conformance.replay.shrinking import symptom
from chol_conformance.run import Attempt

DIFFERENCES = (Check.UNREAD_HALF, Check.IMAGINARY_DIAGONAL, Check.REPEATABILITY)


def witness(attempt: Attempt, contract: Contract) -> tuple[Call, Reply | None]:
    """The first call that goes wrong, alone or beside the plain one, and its reply."""
    trial, replies, check = attempt.trial, attempt.outcome.replies, symptom(attempt.result)
    for index, reply in enumerate(replies):
        pair = sorted({0, index})
        # Replies beyond the trial's calls are further results of the plain one.
        part = replace(trial, calls=tuple(trial.calls[i] for i in pair if i < len(trial.calls)))
        found = judge(part, contract, Outcome(tuple(replies[i] for i in pair))).findings
        if any(finding.check == check or (index and check in DIFFERENCES) for finding in found):
            return part.calls[-1], reply
    return trial.calls[0], None
