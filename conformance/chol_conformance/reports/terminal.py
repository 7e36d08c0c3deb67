"""A report in a terminal: short, and with the verdict last, where the eye comes to rest."""

from __future__ import annotations

from dataclasses import replace

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from chol.text import printable
from chol_conformance.comparison import Kind
from chol_conformance.reports.content import Report, Row, Table, Tone

_STYLES = {Tone.BAD: "red", Tone.WARN: "yellow", Tone.GOOD: "green", Tone.NOTE: "cyan", Tone.QUIET: ""}
_ROWS_OF_A_KIND = 12


def show(report: Report, console: Console) -> None:
    if report.columns:
        _line(console, _text(", ".join(column.name for column in report.columns), "bold"))
    else:
        _line(console, _text(report.subject, "bold"))
        console.print(_table(report.tally))
    for kind, rows in report.sections().items():
        console.print()
        _line(console, _text(kind.value, "bold underline"))
        for row in rows[:_ROWS_OF_A_KIND]:
            _row(console, row)
        if len(rows) > _ROWS_OF_A_KIND:
            _line(console, _text(f"and {len(rows) - _ROWS_OF_A_KIND} more, in the HTML report", "dim"), 2)
    console.print()
    for statement in report.headlines:
        _line(console, _text(statement.text, _STYLES[statement.tone]))
    _line(console, _text(report.verdict.text, f"bold {_STYLES[report.verdict.tone]}"))


def _row(console: Console, row: Row) -> None:
    known = ", known" * bool(row.known and row.kind is not Kind.KNOWN)
    about = _text(f", {row.when}" * bool(row.when) + f" ({row.size}{known})")
    _line(console, Text.assemble(_text(row.title, f"bold {_STYLES[row.tone]}"), about), 2)
    for scope in row.scopes:
        if len(scope.targets) > 2:
            _line(console, _text(", ".join(scope.targets) + ":"), 4)
            _line(console, _text(str(replace(scope, targets=()))), 6)
        else:
            _line(console, _text(str(scope)), 4)
    if row.known and row.kind is Kind.KNOWN:
        _line(console, _text(row.known.reason, "dim"), 4)
    elif row.symptom:
        _line(console, _text(row.symptom, "dim"), 4)
    if row.kind in (Kind.FAILURE, Kind.REGRESSION):
        console.print(_text(f"    {row.commands[0]}", "dim"), soft_wrap=True)


def _table(table: Table) -> RichTable:
    """Names on the left, notes on the right, and counts between."""
    result = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(table.head):
        result.add_column(
            _text(title), justify="right" if 0 < index < len(table.head) - 1 else "left", overflow="fold"
        )
    for cells in table.rows:
        result.add_row(*(_text(cell.text, _STYLES[cell.tone]) for cell in cells))
    return result


def _line(console: Console, text: Text, indent: int = 0) -> None:
    """Wrapped under its own indent in a terminal; whole in a log, where it will be searched for."""
    if console.is_terminal:
        console.print(Padding(text, (0, 0, 0, indent), expand=False))
    else:
        console.print(Text(" " * indent) + text, soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
