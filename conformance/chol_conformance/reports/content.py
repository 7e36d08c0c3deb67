"""What a report says, as plain text. HTML, Markdown and the terminal are three renderings of it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from chol_conformance.advice import Harm, Presence
from chol_conformance.comparison import Column, Kind
from chol_conformance.records import Known, Sketch


class Tone(StrEnum):
    BAD = "bad"
    WARN = "warn"
    GOOD = "good"
    NOTE = "note"
    QUIET = "quiet"


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    tone: Tone = Tone.QUIET
    by_dtype: tuple[tuple[str, Statement], ...] = ()  # what stands in its place when one dtype is chosen


@dataclass(frozen=True, slots=True)
class Scope:
    """One line of a finding: which cases it concerns."""

    targets: tuple[str, ...]
    conditions: tuple[str, ...]
    share: str
    dtypes: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"{', '.join(self.targets)}: " * bool(self.targets)
            + f"{'; '.join(self.conditions)} ({self.share})"
        )


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a finding's example did in one column."""

    where: str
    verdict: Statement
    facts: tuple[str, ...]
    sketch: Sketch | None


@dataclass(frozen=True, slots=True)
class Command:
    purpose: str
    line: str


@dataclass(frozen=True, slots=True)
class Part:
    """A finding's cases of one target and dtype. A filter shows only what is of the parts it keeps."""

    target: str
    dtype: str
    count: int
    symptom: str  # the simplest of them, in a line
    commands: tuple[Command, ...]
    listed: tuple[str, ...] = ()  # the first few


@dataclass(frozen=True, slots=True)
class Outcome:
    """How many cases of each of a finding's parts did one thing."""

    word: str
    tone: Tone
    counts: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.word}: {sum(self.counts):,}"


@dataclass(frozen=True, slots=True)
class Cell:
    """What a finding's cases did in one column, or in several neighbours that agree."""

    where: str
    outcomes: tuple[Outcome, ...]

    def __str__(self) -> str:
        return f"{self.where} ({'; '.join(map(str, self.outcomes))})"


@dataclass(frozen=True, slots=True)
class BugReport:
    """Markdown for an issue tracker. The script stands between `head` and `tail`."""

    head: str
    script: str
    tail: str
    file_name: str


@dataclass(frozen=True, slots=True)
class Row:
    """One finding. The first of its parts holds its example."""

    kind: Kind
    anchor: str
    title: str
    tone: Tone
    parts: tuple[Part, ...]
    noun: str = "case"
    harm: Harm | None = None
    when: str = ""
    meaning: str = ""
    remedy: str = ""  # with code in backticks
    known: Known | None = None
    scopes: tuple[Scope, ...] = ()
    cells: tuple[Cell, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    words: tuple[tuple[str, str], ...] = ()  # the names in it, with their meanings
    bug_report: BugReport | None = None
    fault: str = ""  # the anchor of its line in the timeline, which then has the bug report

    @property
    def is_news(self) -> bool:
        """Whether it is bad, and nobody has described it."""
        return self.tone is Tone.BAD and self.known is None

    @property
    def about(self) -> str:
        known = "known" * (self.known is not None and self.kind is not Kind.KNOWN)
        harm = "" if self.harm is None else self.harm.label
        return "; ".join(filter(None, (harm, self.size, self.when, known)))

    @property
    def size(self) -> str:
        return counted(sum(part.count for part in self.parts), self.noun)

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(sorted({part.target for part in self.parts}))

    @property
    def symptom(self) -> str:
        return self.parts[0].symptom

    @property
    def commands(self) -> tuple[Command, ...]:
        return self.parts[0].commands


@dataclass(frozen=True, slots=True)
class FaultRow:
    """One line of the timeline."""

    anchor: str
    routines: str
    summary: str
    trigger: str
    harm: Harm
    history: str
    changes: bool  # some recorded release is free of it
    presence: tuple[Presence, ...]  # in each release of the timeline
    spoken: str  # the same, for those who cannot see it
    example: str
    links: tuple[str, ...]
    targets: tuple[str, ...]
    dtypes: tuple[str, ...]
    possible_dtypes: tuple[str, ...]  # for the filter, which must hide no fault that may be met
    bug_report: BugReport


@dataclass(frozen=True, slots=True)
class Safest:
    """The release to pin in one major version of CUDA."""

    major: int
    release: str
    heading: str
    libraries: str
    pin: str  # empty if there was no other release to choose
    standing: str  # how many faults it avoids, and how many it has
    remaining: tuple[FaultRow, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Answer:
    """Which release to pin, and the timeline that shows why."""

    headline: str
    basis: str
    safest: tuple[Safest, ...]
    releases: dict[int, dict[str, bool]]  # by major version: every release, and whether it was fully recorded
    timeline: dict[str, tuple[FaultRow, ...]]  # under their headings


@dataclass(frozen=True, slots=True)
class Table:
    head: tuple[str, ...]
    rows: tuple[tuple[Statement, ...], ...]
    by_target: bool = False  # each row begins with the name of one


@dataclass(frozen=True, slots=True)
class Report:
    subject: str
    verdict: Statement
    headlines: tuple[Statement, ...]
    columns: tuple[Column, ...]  # none for a single run
    rows: tuple[Row, ...]
    tally: Table
    environments: Table
    versions: str  # of chol, which made the records
    answer: Answer | None = None

    @property
    def alarm(self) -> str:
        """What must not be missed beneath an answer."""
        news = [row for row in self.rows if row.is_news and row.kind is Kind.REGRESSION]
        targets = listed(sorted({target for row in news for target in row.targets}), 4)
        return (
            f"New failures that are not known faults: {counted(len(news), 'finding')}, on {targets}."
            * bool(news)
        )

    def sections(self) -> dict[Kind, list[Row]]:
        return {kind: rows for kind in Kind if (rows := [row for row in self.rows if row.kind is kind])}


def anchor(*identity: str) -> str:
    """A name for links that depends on nothing else in the report."""
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:6]
    return "-".join([*re.findall("[a-z0-9]+", " ".join(identity).lower())[:6], digest])


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def listed(words: Sequence[str], most: int | None = None) -> str:
    if most and len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)
