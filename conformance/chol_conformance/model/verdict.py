"""The verdict on one case, and the evidence for it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from chol_conformance.model.case import Case, Truth


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNSUPPORTED = "unsupported"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"

    @property
    def is_fault(self) -> bool:
        return self not in (Status.PASS, Status.UNSUPPORTED)


@dataclass(frozen=True, slots=True)
class Finding:
    """One check that did not hold."""

    check: str  # a stable name, such as `missed-failure`; findings are grouped by it
    observed: str
    expected: str
    explanation: str | None = None  # a cause that this case proves; see `explanations`
    suspicions: tuple[str, ...] = ()  # causes that fit, and that only another case can prove


@dataclass(frozen=True, slots=True)
class Sketch:
    """One output matrix as a grid of at most 16 x 16 cells, each showing the worst entry that it covers.

    A row is a string: `.` right, `x` wrong, `N` NaN, `I` Inf, and a space where nothing is promised.
    """

    member: int  # flat index in the batch
    rows: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What the target did on the plain call, whether or not its contract allows it."""

    raised: str | None = None  # the exception's class
    info: tuple[tuple[int, int], ...] | None = None  # the first (flat member, info) pairs with info != 0
    failed_members: int = 0  # members with info != 0
    non_finite: int = 0  # NaN and Inf entries in the output
    non_finite_members: int = 0  # members that hold any
    first_non_finite: tuple[int, int, int] | None = None  # flat member, row, column
    non_finite_digest: str | None = None  # of where they all are


@dataclass(frozen=True, slots=True)
class Known:
    """Why a fault was expected."""

    reason: str
    link: str | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """The verdict on one case, and the evidence."""

    case: Case
    truth: Truth
    status: Status
    input_digest: str | None = None
    output_digest: str | None = None
    findings: tuple[Finding, ...] = ()  # the most telling first
    detail: str = ""  # why it is unsupported, or how it erred, crashed or timed out
    behaviour: Behaviour | None = None
    error: float | None = None  # the worst member's backward error, as a fraction of its bound
    distance: float | None = None  # from the CPU reference, relative; reported, never judged
    sketch: Sketch | None = None  # kept where the output is wrong or not finite
    known: Known | None = None
    runs: int = 1
    failed_runs: int = 0

    @property
    def cause(self) -> str:
        """What a fault is grouped by: its most telling check, or else its status."""
        return self.findings[0].check if self.findings else self.status.value
