"""Find the first release of CUDA, or of a package, at which the selected cases change.

The change may be a new fault or a fix. Releases that cannot be tested are stepped past.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from rich.console import Console

from chol.errors import ExitCode, InputError, NothingRanError, UnavailableError
from chol_conformance import comparison, reports
from chol_conformance.commands import axes, options, output
from chol_conformance.comparison import Kind
from chol_conformance.environments import ranges
from chol_conformance.environments.bisection import narrow
from chol_conformance.environments.installer import Installer
from chol_conformance.environments.rows import Row, RowResults, cross, default_targets, run_row
from chol_conformance.environments.search import Search
from chol_conformance.invocation import ReplayOptions
from chol_conformance.records import Record, file_name
from chol_conformance.run import Plan
from chol_conformance.run.folder import Folder
from chol_conformance.run.lock import reserved
from chol_conformance.run.verdict import tally
from chol_conformance.run.watch import say

_VERDICTS = (Kind.REGRESSION, Kind.FIX)
_KINDS = {
    "verdict": _VERDICTS,
    "behaviour": (*_VERDICTS, Kind.BEHAVIOUR),
    "bits": (*_VERDICTS, Kind.BEHAVIOUR, Kind.DRIFT, Kind.BITS),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="cuda|PACKAGE", help="cuda, or a package such as 'mlx[cpu]'")
    parser.add_argument("old", metavar="OLD", help="a release from before the change")
    parser.add_argument("new", metavar="NEW", help="a release from after it")
    parser.add_argument(
        "--on",
        choices=list(_KINDS),
        default="behaviour",
        help="the least that counts as a change (default: %(default)s)",
    )
    axes.add_installed(parser)
    axes.add_existing(parser)
    options.add_selection(parser)
    options.add_output(parser)
    axes.add_wheelhouse(parser)


def execute(args: argparse.Namespace) -> int:
    installer = Installer(args.wheelhouse)
    rows = _rows(args, installer)
    plan = options.plan_from(args, default_targets(rows))
    with reserved(args.output):
        results = _Results(args, options.request(args, plan) + "bisect", installer)
        results.summary.check([*output.record_names(plan, [row.label for row in rows]), *output.COMPARISON])
        with output.mentioning_set_aside(results.summary):
            _bisect(rows, Search(rows, plan, _KINDS[args.on], results.run), results, args.on)
    return ExitCode.OK


def _rows(args: argparse.Namespace, installer: Installer) -> list[Row]:
    ends = args.old, args.new
    if args.subject.lower() == "cuda":
        if args.cudas or len(args.pythons) > 1:
            raise InputError(
                "`bisect cuda` chooses the CUDA libraries, and takes one --with or --python at most."
            )
        return cross(ranges.of_cuda(ends), axes.pythons(args))
    if args.pythons or len(args.cudas) > 1:
        raise InputError("bisecting a package takes no --with or --python, and one CUDA at most. See --also.")
    return cross(axes.cudas(args), ranges.of_package(args.subject, ends, args.also, installer))


def _bisect(rows: Sequence[Row], search: Search, results: _Results, on: str) -> None:
    console = results.console
    say(console, f"{len(rows)} releases, from {rows[0].label} to {rows[-1].label}.")
    oldest = search.first_testable(range(len(rows) - 1))
    newest = search.first_testable(range(len(rows) - 1, oldest, -1))
    wanted = search.changes(oldest, newest)
    if not wanted:
        raise NothingRanError(
            f"nothing to bisect: the selected cases do not change between {rows[oldest].label} and "
            f"{rows[newest].label}." + " `--on bits` looks for smaller changes." * (on != "bits")
        )
    search.focus_on(wanted)
    boundary = narrow(oldest, newest, lambda i: bool(search.changes(oldest, i)) if search.test(i) else None)

    results.publish([*search.records(boundary.last_same), *search.records(boundary.first_changed)])
    *untestable, first = (row.label for row in rows[boundary.last_same + 1 : boundary.first_changed + 1])
    if later := len(wanted - search.changes(oldest, boundary.first_changed)):
        say(console, f"{later} more results change after {first}: bisect again from there.")
    if untestable:
        say(console, f"The change may be as early as {untestable[0]}: {len(untestable)} cannot be tested.")
    say(console, f"First changed in {first}; last unchanged in {rows[boundary.last_same].label}.", "bold")


class _Results:
    """Shows and stores each release's results as they come. Earlier ones stay until there are some."""

    def __init__(self, args: argparse.Namespace, request: str, installer: Installer) -> None:
        self.console = Console()
        self.summary = Folder(args.output, request)
        self._installer = installer
        self._request = request
        self._matrix_words = options.matrix_words(args)
        self._folders: dict[str, Folder] = {}
        self._replays: dict[str, ReplayOptions] = {}

    def run(self, row: Row, plan: Plan) -> RowResults | None:
        results = run_row(row, plan, self._installer, matrix_words=self._matrix_words)
        if results.index_error:
            raise UnavailableError(f"cannot install {row.label}: {results.index_error}")
        if gap := next((record.gap for record in results.records if record.gap), None):
            say(self.console, f"{row.label}: cannot be tested: {gap}", "yellow")
            return None
        if not self._folders:
            self.summary.clear(every_part=True)
        folder = self._folders[row.label] = Folder(self.summary.path, self._request, row.label)
        self._replays[row.label] = results.replay
        folder.replay_with(results.replay)
        folder.save(results.records)
        say(self.console, f"{row.label}: {tally(results.records)}")
        return results

    def publish(self, sides: Sequence[Record]) -> None:
        """Leave the records around the change, and their comparison."""

        def replay(record: Record) -> ReplayOptions:
            return self._replays[record.label]

        compared = comparison.compare(sides)
        for record in sides:
            self._folders[record.label].save([record])
        with self.summary.writing(*output.COMPARISON):
            report = reports.write_comparison(compared, self.summary.path, replay)
        self.summary.remove(self.summary.all_claimed() - {*map(file_name, sides), *output.COMPARISON})
        self.summary.discard_set_aside()
        self.console.print()
        reports.print_comparison(compared, self.console, replay)
        say(self.console, f"Report: {report}")
