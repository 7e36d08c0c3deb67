"""What a report says, as plain text. HTML, Markdown and the terminal are three renderings of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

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


@dataclass(frozen=True, slots=True)
class Scope:
    """One line of a finding: which cases it concerns."""

    targets: tuple[str, ...]
    conditions: tuple[str, ...]
    share: str

    def __str__(self) -> str:
        return (
            f"{', '.join(self.targets)}: " * bool(self.targets)
            + f"{'; '.join(self.conditions)} ({self.share})"
        )


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a finding's example did in one column, or in several neighbours that agree."""

    where: str
    verdict: Statement
    facts: tuple[str, ...]
    sketch: Sketch | None


@dataclass(frozen=True, slots=True)
class Row:
    """One finding."""

    kind: Kind
    title: str
    tone: Tone
    size: str
    scopes: tuple[Scope, ...]
    targets: tuple[str, ...]
    commands: tuple[str, ...]
    cells: tuple[Statement, ...] = ()  # one for each column of a comparison
    step: tuple[int, int] | None = None
    when: str = ""  # the step in words
    known: Known | None = None
    example: str = ""
    symptom: str = ""  # the evidence in a line
    evidence: tuple[Evidence, ...] = ()
    cases: tuple[str, ...] = ()
    more_cases: int = 0


@dataclass(frozen=True, slots=True)
class Table:
    head: tuple[str, ...]
    rows: tuple[tuple[Statement, ...], ...]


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

    def sections(self) -> dict[Kind, list[Row]]:
        return {kind: rows for kind in Kind if (rows := [row for row in self.rows if row.kind is kind])}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)
