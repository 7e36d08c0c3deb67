"""A report as GitHub-flavoured Markdown, for a pull request or a step summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from chol.text import printable
from chol_conformance.comparison import Kind
from chol_conformance.reports import words
from chol_conformance.reports.content import Answer, FaultRow, Report, Row, Safest, Statement, Table, Tone
from chol_conformance.reports.markup import fence, text, with_code

_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536
_MOST_COLUMNS = 8
_REMAINING = 5


def render(report: Report) -> str:
    """As many findings of each kind as fit in a comment. Faults are cut only after them."""
    rows = max([0, *map(len, report.sections().values())])
    faults = max([0, *map(len, report.answer.timeline.values())]) if report.answer else 0
    while len(markup := "\n".join(_lines(report, rows, faults))) > _MOST_CHARACTERS and rows + faults:
        rows, faults = (rows // 2, faults) if rows else (0, faults // 2)
    return markup


def _lines(report: Report, limit: int, faults: int) -> Iterator[str]:
    if report.answer:
        yield from _answer(report.answer, report.alarm, faults)
        yield from ("", "## Changes between releases", "", text(report.verdict.text), "")
    else:
        yield from (f"## {text(report.verdict.text)}", "")
    yield from (f"- {text(statement.text)}" for statement in report.headlines)
    shown: list[Row] = []
    for kind, rows in report.sections().items():
        some = rows[: min(limit, _REMAINING) if kind is Kind.BITS else limit]
        shown += some
        yield from ("", f"### {kind.value}", "")
        yield from (line for row in some for line in _finding(row))
        if len(rows) > len(some):
            yield from ("", f"The HTML report has {len(rows) - len(some)} more.")
        if some:
            yield from _folded("Replay", _commands(some))
    if len(report.tally.head) <= 1 + _MOST_COLUMNS or not report.columns:
        yield from ("", "### Cases", "", *_table(report.tally))
    if len(report.columns) <= _MOST_COLUMNS:
        yield from _folded("Environments", _table(report.environments))
    yield from _words(report, shown)
    yield from ("", f"{text(report.subject)}. Recorded by chol-conformance {text(report.versions)}.", "")


def _answer(answer: Answer, alarm: str, limit: int) -> Iterator[str]:
    yield from (
        f"## {text(answer.headline)}",
        "",
        *[f"**{text(alarm)}**", ""] * bool(alarm),
        text(answer.basis),
    )
    for safest in answer.safest:
        yield from _safest(safest)
    yield from ("", "## Faults by release", "", "The HTML report has a bug report for each, with its script.")
    for heading, faults in answer.timeline.items():
        yield from ("", f"### {text(heading)}", "")
        yield from _grid(["Routine", "Fault", "CUDA releases"], map(_fault, faults[:limit]))
        if len(faults) > limit:
            yield from ("", f"The HTML report has {len(faults) - limit} more.")


def _safest(safest: Safest) -> Iterator[str]:
    yield from ("", f"### {safest.heading} ({text(safest.libraries)})", "")
    yield from (*["```", safest.pin, "```", ""] * bool(safest.pin), text(safest.standing), "")
    for each in safest.remaining[:_REMAINING]:
        yield f"- {text(each.summary)} ({text(each.routines)} on {text(each.trigger)})"
    if len(safest.remaining) > _REMAINING:
        yield f"- And {len(safest.remaining) - _REMAINING} more, below."
    yield from ("", text(" ".join(safest.notes)))


def _fault(fault: FaultRow) -> list[str]:
    about = f"{text(fault.summary)}<br>Input: {text(fault.trigger)}. `{fault.anchor}`"
    return [text(fault.routines), about, text(fault.history)]


def _finding(row: Row) -> Iterator[str]:
    yield f"- **{text(row.title)}** ({text(row.about)}){' ' * bool(row.meaning)}{text(row.meaning)}"
    if row.remedy:
        yield f"  - **What to change:** {with_code(row.remedy)}"
    lines = [*map(str, row.scopes), row.symptom, ", then ".join(map(str, row.cells))]
    lines += [f"Known: {row.known.link}"] if row.known and row.known.link else []
    yield from (f"  - {text(line)}" for line in lines if line)


def _words(report: Report, shown: Sequence[Row]) -> list[str]:
    said = [each for row in shown for each in (row.title, row.symptom, *map(str, row.scopes))]
    said += [row.harm.label for row in shown if row.harm is not None]
    said += list(report.answer.timeline) if report.answer else []
    meanings = words.terms_in(" ".join(said)) | dict(pair for row in shown for pair in row.words)
    lines = [f"- **{text(name)}**: {text(meaning)}" for name, meaning in sorted(meanings.items())]
    return _folded("What the words mean", lines) if lines else []


def _cell(cell: Statement) -> str:
    marked = cell.text and cell.tone in (Tone.BAD, Tone.WARN, Tone.NOTE)
    return f"**{text(cell.text)}**" if marked else text(cell.text)


def _table(table: Table) -> Iterator[str]:
    return _grid([text(title) for title in table.head], (list(map(_cell, cells)) for cells in table.rows))


def _grid(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    return (f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *rows))


def _commands(rows: Sequence[Row]) -> list[str]:
    lines = []
    for row in rows:
        lines.append(f"# {', '.join(filter(None, (row.title, row.when)))}")
        lines += [line for command in row.commands for line in (f"#   {command.purpose}:", command.line)]
    ticks = fence("\n".join(lines))
    return [f"{ticks}sh", *map(printable, lines), ticks]


def _folded(title: str, lines: Iterable[str]) -> list[str]:
    return ["", f"<details><summary>{title}</summary>", "", *lines, "", "</details>"]
