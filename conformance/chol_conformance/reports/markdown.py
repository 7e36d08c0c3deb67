"""A report as GitHub-flavoured Markdown, for a pull request or a step summary."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from chol.text import printable
from chol_conformance.reports.content import Report, Row, Statement, Table, Tone

_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536
_MARKUP = re.compile(r"[\\`*_\[\]|~$!]")
_LINKED = re.compile(r"[@#:](?=[\w/+-])|(?<=www)\.")  # GitHub makes mentions, links and emoji of these
_WORD_JOINER = "&#8288;"


def render(report: Report) -> str:
    """As many findings of each kind as fit in a comment."""
    limit = len(report.rows)
    while len(text := "\n".join(_lines(report, limit))) > _MOST_CHARACTERS and limit > 1:
        limit //= 2
    return text


def _lines(report: Report, limit: int) -> Iterator[str]:
    yield from (f"## {_text(report.verdict.text)}", "")
    yield from (f"- {_text(statement.text)}" for statement in report.headlines)
    titles = ["<br>".join(map(_text, filter(None, (c.title, c.subtitle)))) for c in report.columns]
    for kind, rows in report.sections().items():
        yield from ("", f"### {kind.value}", "")
        yield from _grid(
            ["Finding", *titles], ([_finding(row), *map(_cell, row.cells)] for row in rows[:limit])
        )
        if len(rows) > limit:
            yield from ("", f"The HTML report has {len(rows) - limit} more.")
        yield from _folded("Replay", _commands(rows[:limit]))
    yield from ("", "### Cases", "", *_table(report.tally))
    yield from _folded("Environments", _table(report.environments))
    yield from ("", f"{_text(report.subject)}. Recorded by chol-conformance {_text(report.versions)}.", "")


def _finding(row: Row) -> str:
    lines = [f"**{_text(row.title)}**" + f", {_text(row.when)}" * bool(row.when) + f" ({row.size})"]
    lines += [_text(str(scope)) for scope in row.scopes]
    lines += [_text(row.symptom)] * bool(row.symptom)
    if row.known:
        lines.append(f"Known: {_text(' '.join(filter(None, (row.known.reason, row.known.link))))}")
    return "<br>".join(lines)


def _cell(cell: Statement) -> str:
    return (
        f"**{_text(cell.text)}**"
        if cell.text and cell.tone in (Tone.BAD, Tone.WARN, Tone.NOTE)
        else _text(cell.text)
    )


def _table(table: Table) -> Iterator[str]:
    return _grid([_text(title) for title in table.head], (list(map(_cell, cells)) for cells in table.rows))


def _grid(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    return (f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *rows))


def _commands(rows: Sequence[Row]) -> list[str]:
    lines = [printable(line) for row in rows for line in (f"# {row.title}", *row.commands)]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(lines)))])
    return [f"{fence}sh", *lines, fence]


def _folded(title: str, lines: Iterable[str]) -> list[str]:
    return ["", f"<details><summary>{title}</summary>", "", *lines, "", "</details>"]


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(printable(text.strip()), quote=False))
    return _LINKED.sub(rf"\g<0>{_WORD_JOINER}", escaped)
