"""A fault, and the releases that have it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from chol_conformance.advice import releases
from chol_conformance.advice.harm import Harm
from chol_conformance.model.case import Case
from chol_conformance.model.verdict import Result
from chol_conformance.records.reproducers import Reproducer


class Presence(StrEnum):
    """What one release's records say of one fault."""

    SEEN = "seen"
    NOT_SEEN = "not-seen"  # the cases that show it elsewhere ran here, on the same kind of card
    NO_ROUTINE = "no-routine"
    UNTESTED = "untested"


@dataclass(frozen=True, slots=True)
class Span:
    """Recorded releases that have a fault, with none between them that is free of it.

    Attributes:
        last_good: The recorded release before them that is free of it, or lacks the routine.
        first_good: The recorded release after them that is free of it.
        unrecorded_before: Releases, any of which may be the true first bad one.
        unrecorded_after: Releases, any of which may be the true first good one.
    """

    first_bad: str
    last_bad: str
    last_good: str | None = None
    first_good: str | None = None
    unrecorded_before: tuple[str, ...] = ()
    unrecorded_after: tuple[str, ...] = ()

    def __str__(self) -> str:
        start = f"from {self.first_bad}" + _doubt(self.unrecorded_before)
        if self.last_good is None:
            start = f"from {self.first_bad} or earlier"
        if self.first_good:
            return f"{start}, fixed in {self.first_good}{_doubt(self.unrecorded_after)}"
        if self.first_bad == self.last_bad:
            return start if self.last_good else f"seen in {self.first_bad}"
        return f"{start}, still in {self.last_bad}"


def _doubt(unrecorded: tuple[str, ...]) -> str:
    return f" (or in unrecorded {releases.spoken(unrecorded)})" if unrecorded else ""


@dataclass(frozen=True, slots=True, eq=False)
class Fault:
    """Results that share a cause.

    Attributes:
        nvidia: Whether a bare routine showed it. Only such a fault counts for or against a release.
        declared: Whether faults.toml names it. If not, its id and words are made from its results.
        target: The target that failed on `case`, the smallest input, with `result`.
        possible_dtypes: The `dtypes` that showed it, and those in which the records do not rule it out.
        cases: How many cases showed it, counted once for each target.
        presence: For each recorded release.
        spans: More than one if it came back.
        seen: The frameworks that showed it, with their versions; if no record holds it, where it was met.
    """

    id: str
    summary: str
    trigger: str
    library: str
    harm: Harm
    target: str
    case: Case
    nvidia: bool = False
    declared: bool = True
    routines: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    possible_dtypes: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    result: Result | None = None
    cases: int = 0
    presence: Mapping[str, Presence] = field(default_factory=dict)
    spans: tuple[Span, ...] = ()
    reproducer: Reproducer | None = None
    seen: str = ""

    def at(self, release: str) -> Presence:
        return self.presence.get(release, Presence.UNTESTED)

    @property
    def history(self) -> str:
        """Such as "from 12.0.0 or earlier, fixed in 13.4.1"."""
        return "; again ".join(map(str, self.spans)) or f"seen in {self.seen}"
