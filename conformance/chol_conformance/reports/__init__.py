"""Reports: runs and comparisons for a terminal, a browser, a pull request or a CI service."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from chol_conformance import disk, signature
from chol_conformance.comparison import Comparison
from chol_conformance.invocation import NO_OPTIONS, ReplayOptions
from chol_conformance.records import Record
from chol_conformance.reports import junit, markdown, page, plots, run, summary, terminal
from chol_conformance.reports.commands import Replay

__all__ = [
    "ComparisonReport",
    "ReplayOptions",
    "print_comparison",
    "print_run_summary",
    "write_comparison",
    "write_junit",
    "write_run_report",
]


def print_run_summary(
    records: Sequence[Record], console: Console, replay_options: Replay = NO_OPTIONS
) -> None:
    """Show the counts of a run, and its faults grouped by cause."""
    terminal.show(run.of_run(records, replay_options), console)


def write_run_report(records: Sequence[Record], folder: Path, replay_options: Replay = NO_OPTIONS) -> Path:
    """Write `report.html` and `report.md` on one run. Returns the path of the first."""
    report = run.of_run(records, replay_options)
    errors = plots.error_plots([run.run_column(records)])
    _write(folder / "report.md", markdown.render(report))
    return _write(folder / "report.html", page.render(report, errors))


def write_junit(records: Sequence[Record], path: Path, replay_options: Replay = NO_OPTIONS) -> None:
    """Write JUnit XML, in which known faults and unsupported cases are skipped tests."""
    disk.write(path, junit.render(records, replay_options))


class ComparisonReport:
    """Worked out once, however many ways it is shown."""

    def __init__(self, comparison: Comparison, replay_options: Replay = NO_OPTIONS) -> None:
        self._comparison = comparison
        self._report = summary.of_comparison(comparison, replay_options)

    def print(self, console: Console) -> None:
        terminal.show(self._report, console)

    def write(self, folder: Path) -> Path:
        """Write `comparison.html` and `comparison.md`. Returns the path of the first."""
        comparison = self._comparison
        errors = plots.error_plots(comparison.columns, across_targets=comparison.across_targets)
        speeds = list(plots.speed_plots(comparison))
        _write(folder / "comparison.md", markdown.render(self._report))
        return _write(folder / "comparison.html", page.render(self._report, errors, speeds))


def print_comparison(comparison: Comparison, console: Console, replay_options: Replay = NO_OPTIONS) -> None:
    """Show which release to pin, if there is a choice, and what changed."""
    ComparisonReport(comparison, replay_options).print(console)


def write_comparison(comparison: Comparison, folder: Path, replay_options: Replay = NO_OPTIONS) -> Path:
    """Write `comparison.html` and `comparison.md`. Returns the path of the first."""
    return ComparisonReport(comparison, replay_options).write(folder)


def _write(path: Path, markup: str) -> Path:
    return disk.write(path, signature.signed(markup, signature.MARKUP))
