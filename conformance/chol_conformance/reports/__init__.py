"""Reports: runs and comparisons for a terminal, a browser, a pull request or a CI service."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from chol.atomic import replacing
from chol_conformance.comparison import Comparison
from chol_conformance.records import Record
from chol_conformance.reports import junit, markdown, page, plots, summary, terminal
from chol_conformance.reports.evidence import NO_OPTIONS, ReplayOptions

__all__ = [
    "ReplayOptions",
    "print_comparison",
    "print_run_summary",
    "write_comparison",
    "write_junit",
    "write_run_report",
]


def print_run_summary(
    records: Sequence[Record], console: Console, replay_options: ReplayOptions = NO_OPTIONS
) -> None:
    """Show the counts of a run, and its faults grouped by cause."""
    terminal.show(summary.of_run(records), console, replay_options)


def write_run_report(records: Sequence[Record], folder: Path) -> Path:
    """Write `report.html` and `report.md` on one run. Returns the path of the first."""
    report = summary.of_run(records)
    errors = plots.error_plots([summary.run_column(records)])
    _write(folder / "report.md", markdown.render(report).encode())
    return _write(folder / "report.html", page.render(report, errors).encode())


def write_junit(records: Sequence[Record], path: Path, replay_options: ReplayOptions = NO_OPTIONS) -> None:
    """Write JUnit XML, in which known faults and unsupported cases are skipped tests."""
    _write(path, junit.render(records, replay_options))


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Show what changed, grouped by cause."""
    terminal.show(summary.of_comparison(comparison), console)


def write_comparison(comparison: Comparison, folder: Path) -> Path:
    """Write `comparison.html` and `comparison.md`. Returns the path of the first."""
    report = summary.of_comparison(comparison)
    errors = plots.error_plots(comparison.columns, across_targets=comparison.across_targets)
    speeds = list(plots.speed_plots(comparison))
    _write(folder / "comparison.md", markdown.render(report).encode())
    return _write(folder / "comparison.html", page.render(report, errors, speeds).encode())


def _write(path: Path, data: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(data)
    return path
