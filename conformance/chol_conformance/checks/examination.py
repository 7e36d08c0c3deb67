"""The checks by name, and what examining one reply yields."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from chol_conformance.checks.measure import Measure
from chol_conformance.model.case import Case
from chol_conformance.model.outcome import Array
from chol_conformance.model.verdict import Finding

_CHUNK = 2**18  # elements judged at once, which bounds the temporaries


class Check(StrEnum):
    """The most telling first: a fault that breaks several checks is named for the earliest."""

    EXCEPTION = "exception"
    SHAPE = "shape"
    DTYPE = "dtype"
    INFO_FORM = "info-form"
    MISSED_FAILURE = "missed-failure"
    FALSE_FAILURE = "false-failure"
    WRONG_PIVOT = "wrong-pivot"
    NON_FINITE = "non-finite"
    OTHER_TRIANGLE = "other-triangle"
    DIAGONAL = "diagonal"
    PIVOTING = "pivoting"
    ORDER = "order"
    ACCURACY = "accuracy"
    ORTHOGONALITY = "orthogonality"
    NEIGHBOURS = "neighbours"
    LEADING_BLOCK = "leading-block"
    FAILURE_FILL = "failure-fill"
    INPUT_CHANGED = "input-changed"
    OUT_OF_BOUNDS = "out-of-bounds"
    ALIASED_RESULT = "aliased-result"
    UNREAD_HALF = "unread-half"
    IMAGINARY_DIAGONAL = "imaginary-diagonal"
    REPEATABILITY = "repeatability"


@dataclass(slots=True)
class Examination:
    """The first finding of each check on one reply, and the evidence."""

    case: Case
    findings: dict[Check, Finding] = field(default_factory=dict)
    outputs: tuple[Array, ...] = ()  # as stacks of matrices; none if one is missing or has the wrong form
    info: Array | None = None
    admitted: Array | None = None  # for each member, the error that the target itself reports
    rows: Array | None = None  # for each member, how many leading rows of the result are promised
    error: float | None = None  # as a fraction of its bound
    beside_bad: Check | None = Check.NEIGHBOURS  # names any finding in a good member beside a bad one
    culprits: dict[Check, int] = field(default_factory=dict)  # the member that each finding is about

    def report(self, check: Check, observed: str, expected: str) -> None:
        self.findings.setdefault(check, Finding(check.value, observed, expected))

    def report_members(
        self, check: Check, members: Array, describe: Callable[[int], tuple[str, str]], start: int = 0
    ) -> None:
        """Report the first of `members`, a mask that begins at member `start`, if it holds any."""
        if not members.any():
            return
        first = int(members.argmax())
        observed, expected = describe(first)
        if self.case.batch:
            index = [int(i) for i in np.unravel_index(start + first, self.case.batch)]
            observed += f" in member {index}" + (" and others" if members.sum() > 1 else "")
        self.culprits.setdefault(check, start + first)
        self.report(check, observed, expected)

    def report_measure(self, check: Check, measure: Measure, members: Array, start: int = 0) -> None:
        """Hold `members` to the bound. A NaN exceeds every bound."""
        if not members.any():
            return
        values = np.where(members, measure.values, 0)
        if not measure.bound:
            self.report_members(
                check, values > 0, lambda m: (f"{values[m]} {measure.formula}", "none"), start
            )
            return
        worst = float(values.max()) / measure.bound
        self.error = max(self.error or 0.0, worst if worst < 1e300 else 1e300)
        self.report_members(
            check,
            ~(values <= measure.bound),
            lambda m: (f"{measure.formula} = {values[m]:.3g}", f"at most {measure.bound:.3g}"),
            start,
        )


def chunks(*stacks: Array) -> Iterator[slice]:
    """Runs of members that are small enough to judge at once."""
    step = max(1, _CHUNK // max(1, *(stack[:1].size for stack in stacks)))
    return (slice(start, start + step) for start in range(0, len(stacks[0]), step))
