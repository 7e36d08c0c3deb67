"""A report in a terminal. It begins with the answer and ends with it, where the eye comes to rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from chol.text import printable
from chol_conformance.comparison import Kind
from chol_conformance.reports.content import Answer, Report, Row, Statement, Table, Tone, counted, listed

_STYLES = {Tone.BAD: "red", Tone.WARN: "yellow", Tone.GOOD: "green", Tone.NOTE: "cyan", Tone.QUIET: ""}
_ROWS_OF_A_KIND = 12
_REMAINING = 5
_GAP = "  "


def show(report: Report, console: Console) -> None:
    verdict = _text(report.verdict.text, f"bold {_STYLES[report.verdict.tone]}")
    if report.answer:
        _answer(report.answer, console)
    elif report.rows:
        _line(console, verdict)
        console.print()
    if not report.columns:
        _line(console, _text(report.subject, "bold"))
        _table(report.tally, console)
    elif not report.answer:
        _line(console, _text(listed([column.name for column in report.columns], _ROWS_OF_A_KIND), "bold"))
    for kind, rows in report.sections().items():
        if report.answer is None:
            _section(kind, rows, rows[:_ROWS_OF_A_KIND], console)
        elif news := [row for row in rows if row.is_news]:
            _section(kind, rows, news[:_ROWS_OF_A_KIND], console)
    console.print()
    for statement in report.headlines:
        _line(console, _text(statement.text, _STYLES[statement.tone]))
    _line(console, verdict)
    if report.answer:
        _line(console, _text(report.answer.headline, "bold"))


def _answer(answer: Answer, console: Console) -> None:
    _line(console, _text(answer.headline, "bold"))
    _line(console, _text(answer.basis, "dim"))
    for safest in answer.safest:
        console.print()
        _line(console, _text(f"{safest.heading} ({safest.libraries})", "bold"))
        if safest.pin:
            console.print(_text(f"  {safest.pin}", "green"), soft_wrap=True)
        _line(console, _text(safest.standing), 2)
        for fault in safest.remaining[:_REMAINING]:
            _line(console, _text(f"{fault.summary} ({fault.routines} on {fault.trigger})"), 4)
        if len(safest.remaining) > _REMAINING:
            _line(console, _text(f"and {len(safest.remaining) - _REMAINING} more, in the report", "dim"), 4)
        for note in safest.notes:
            _line(console, _text(note, "dim"), 2)
    changing = [row for rows in answer.timeline.values() for row in rows if row.changes and row.harm.harmful]
    if changing:
        console.print()
        _line(console, _text("Harmful faults that some releases are free of", "bold underline"))
    for fault in changing:
        _line(console, _text(f"{fault.summary} ({fault.routines} on {fault.trigger})"), 2)
        _line(console, _text(f"{fault.harm.label}; {fault.history}", "dim"), 4)


def _section(kind: Kind, rows: Sequence[Row], shown: Sequence[Row], console: Console) -> None:
    console.print()
    _line(console, _text(kind.value, "bold underline"))
    for row in shown:
        _row(console, row)
    if len(rows) > len(shown):
        _line(console, _text(f"and {len(rows) - len(shown)} more, in the HTML report", "dim"), 2)


def _row(console: Console, row: Row) -> None:
    _line(console, Text.assemble(_text(row.title, f"bold {_STYLES[row.tone]}"), _text(f" ({row.about})")), 2)
    if row.meaning:
        _line(console, _text(row.meaning), 4)
    if row.remedy:
        _line(console, Text.assemble(_text("What to change: ", "bold"), _text(row.remedy)), 4)
    for scope in row.scopes:
        if len(scope.targets) > 2:
            _line(console, _text(", ".join(scope.targets) + ":", "dim"), 4)
            _line(console, _text(str(replace(scope, targets=())), "dim"), 6)
        else:
            _line(console, _text(str(scope), "dim"), 4)
    if not row.scopes and row.kind is not Kind.SPEED:
        _line(console, _text(listed(row.targets, _REMAINING), "dim"), 4)
    if row.symptom and row.kind is not Kind.KNOWN:
        _line(console, _text(row.symptom, "dim"), 4)
    if row.kind in (Kind.FAILURE, Kind.REGRESSION):
        console.print(_text(f"    {row.commands[0].line}", "dim"), soft_wrap=True)


def _table(table: Table, console: Console) -> None:
    """Names on the left, counts between and notes on the right. No name or count is ever split."""
    lines = [[Statement(printable(title)) for title in table.head]]
    lines += [[replace(cell, text=printable(cell.text)) for cell in cells] for cells in table.rows]
    widths = [max(cell_len(cell.text) for cell in column) for column in zip(*lines, strict=True)]
    fits = [
        sum(widths[:end]) + len(_GAP) * (end - 1) <= console.width for end in (len(widths), len(widths) - 1)
    ]
    if any(fits):
        for name, *counts, note in lines:
            line = _text(name.text + " " * (widths[0] - cell_len(name.text)))
            for cell, width in zip(counts, widths[1:], strict=False):
                line.append(_GAP + cell.text.rjust(width), _STYLES[cell.tone])
            line.append(
                (_GAP + note.text).rstrip() * (fits[0] and any(cells[-1].text for cells in lines[1:]))
            )
            console.print(line, style="bold" if name is lines[0][0] else "", soft_wrap=True)
    else:
        for name, *counts, _ in lines[1:]:
            pairs = zip(counts, table.head[1:], strict=False)
            said = ", ".join(f"{cell.text} {title.lower()}" for cell, title in pairs if cell.text != "0")
            _line(console, _text(f"{name.text}: {said or 'no cases'}"))
    if not fits[0]:
        _notes(lines[1:], console)


def _notes(lines: Sequence[Sequence[Statement]], console: Console) -> None:
    names = defaultdict(list)
    for name, *_, note in lines:
        names[note.text].append(name.text)
    names.pop("", None)
    for text, targets in names.items():
        who = listed(targets) if len(targets) <= 3 else counted(len(targets), "target")
        _line(console, _text(f"{who}: {text}", "dim"))


def _line(console: Console, text: Text, indent: int = 0) -> None:
    """Wrapped under its own indent in a terminal; whole in a log, where it will be searched for."""
    if console.is_terminal:
        console.print(Padding(text, (0, 0, 0, indent), expand=False))
    else:
        console.print(Text(" " * indent) + text, soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
