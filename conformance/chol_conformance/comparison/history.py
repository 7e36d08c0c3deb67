"""One case followed through the columns of a report, and groups of them that share a cause."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from chol_conformance.explanations import Explanation
from chol_conformance.model.case import Case, Truth
from chol_conformance.records import Known, Result, Status


class Kind(Enum):
    """What sort of thing a group is. Reports show them in this order, under these headings."""

    FAILURE = "Failures"  # of a single run, as is the next
    KNOWN = "Known faults"
    REGRESSION = "New failures"
    COMMON = "Failing throughout"
    FIX = "Fixes"
    BEHAVIOUR = "Changed behaviour"
    DRIFT = "Accuracy drift"
    BITS = "Changed bits"
    SPEED = "Speed"
    NOT_COMPARABLE = "Not comparable"


class Flip(Enum):
    """An input moved across the line between factoring and not."""

    STOPPED = "stopped"
    STARTED = "started"


@dataclass(frozen=True, slots=True)
class Change:
    """A cause: cases are grouped where these are equal."""

    kind: Kind
    title: str
    flip: Flip | None = None
    known: Known | None = None
    explanation: Explanation | None = None  # of a single run's faults; its cause is then the title


@dataclass(frozen=True, slots=True)
class History:
    """What one target did with one case in each column; `None` where it has no result."""

    target: str  # empty where each column is another target
    case: Case
    truth: Truth
    results: tuple[Result | None, ...]

    def judged(self) -> list[tuple[int, Result]]:
        """The columns in which the case ran, each with its result."""
        declined = Status.UNSUPPORTED
        return [
            (column, result)
            for column, result in enumerate(self.results)
            if result is not None and result.status is not declined
        ]


@dataclass(frozen=True, slots=True)
class Clause:
    """Conditions that describe `hits` cases of a group, and `among - hits` that are not in it.

    A case that meets two clauses is counted in one, so the hits of a group's clauses add up to its size.
    """

    targets: tuple[str, ...]
    conditions: tuple[str, ...]
    hits: int
    among: int
    dtypes: tuple[str, ...] = ()  # of the hits


@dataclass(frozen=True, slots=True)
class Group:
    """All the cases with one cause. Each of them meets at least one clause."""

    change: Change
    step: tuple[int, int] | None  # the columns before and after, if it is a difference between two
    histories: tuple[History, ...]
    clauses: tuple[Clause, ...]
    example: History
