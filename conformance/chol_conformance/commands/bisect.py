"""Find the first release of CUDA, or of a package, at which the selected cases change.

The change may be a new fault or a fix. Releases that cannot be tested are stepped past.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version
from rich.console import Console

from chol.errors import ExitCode, InputError, NothingRanError, UnavailableError
from chol_conformance import comparison, reports, targets
from chol_conformance.commands import axes, options
from chol_conformance.comparison import Kind
from chol_conformance.environments.bisection import narrow
from chol_conformance.environments.installer import Installer
from chol_conformance.environments.libraries import CudaLibraries
from chol_conformance.environments.pythons import Python
from chol_conformance.environments.rows import Row, cross, default_targets, run_row
from chol_conformance.records import Record
from chol_conformance.run import Plan
from chol_conformance.run.folder import Folder
from chol_conformance.run.journal import save
from chol_conformance.run.verdict import tally
from chol_conformance.run.watch import say, waiting
from chol_wheels import releases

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
    rows = _cuda_rows(args) if args.subject.lower() == "cuda" else _package_rows(args, installer)
    plan = options.plan_from(args, default_targets(rows))
    folder = Folder(args.output, options.request(args, plan) + "bisect")
    folder.clear()
    console = Console()
    say(console, f"{len(rows)} releases, from {rows[0].label} to {rows[-1].label}.")
    search = _Search(rows, plan, installer, _KINDS[args.on], console)

    oldest = search.first_testable(range(len(rows) - 1))
    newest = search.first_testable(range(len(rows) - 1, oldest, -1))
    wanted = search.changes(oldest, newest)
    if not wanted:
        raise NothingRanError(
            f"nothing to bisect: the selected cases do not change between {rows[oldest].label} and "
            f"{rows[newest].label}." + " `--on bits` looks for smaller changes." * (args.on != "bits")
        )
    search.focus_on(wanted)
    boundary = narrow(oldest, newest, lambda i: bool(search.changes(oldest, i)) if search.test(i) else None)

    sides = [*search.records(boundary.last_same), *search.records(boundary.first_changed)]
    save(sides, folder)
    folder.claim(options.REPORTS)
    compared = comparison.compare(sides)
    report = reports.write_comparison(compared, folder.path)
    console.print()
    reports.print_comparison(compared, console)
    say(console, f"Report: {report}")
    *untestable, first = (row.label for row in rows[boundary.last_same + 1 : boundary.first_changed + 1])
    if later := len(wanted - search.changes(oldest, boundary.first_changed)):
        say(console, f"{later} more results change after {first}: bisect again from there.")
    if untestable:
        say(console, f"The change may be as early as {untestable[0]}: {len(untestable)} cannot be tested.")
    say(console, f"First changed in {first}; last unchanged in {rows[boundary.last_same].label}.", "bold")
    return ExitCode.OK


class _Search:
    """Tests releases by position, each at most once."""

    def __init__(
        self, rows: Sequence[Row], plan: Plan, installer: Installer, kinds: Sequence[Kind], console: Console
    ) -> None:
        self._rows = rows
        self._plan = plan
        self._installer = installer
        self._kinds = kinds
        self._console = console
        self._tested: dict[int, tuple[Record, ...]] = {}

    def test(self, position: int) -> bool:
        """Whether the release could be tested."""
        row = self._rows[position]
        results = run_row(row, self._plan, self._installer).records
        if gap := next((record.gap for record in results if record.gap), None):
            say(self._console, f"{row.label}: cannot be tested: {gap}", "yellow")
            return False
        say(self._console, f"{row.label}: {tally(results)}")
        self._tested[position] = results
        return True

    def first_testable(self, positions: Iterable[int]) -> int:
        for position in filter(self.test, positions):
            return position
        raise UnavailableError(
            "fewer than two of the releases can be tested, for the reasons above. If a package needs "
            "an extra, name it, as in 'mlx[cpu]'; if it needs other packages, add them with --also."
        )

    def changes(self, before: int, after: int) -> set[tuple[str, str]]:
        """The targets and case ids whose results differ."""
        old = {(r.target, x.case.id): x for r in self.records(before) for x in r.results}
        new = {(r.target, x.case.id): x for r in self.records(after) for x in r.results}
        differences = {key: comparison.difference(old[key], new[key]) for key in old.keys() & new.keys()}
        return {key for key, change in differences.items() if change and change.kind in self._kinds}

    def focus_on(self, changes: set[tuple[str, str]]) -> None:
        """From now on run only what changed. A release that lacks one of those targets is no test."""
        names, ids = map(set, zip(*changes, strict=True))
        self._plan = replace(
            self._plan,
            targets=tuple(spec for spec in self._plan.targets if targets.resolve(spec).name in names),
            cases=tuple(case for case in self._plan.cases if case.id in ids),
            optional=False,
        )
        for position, results in self._tested.items():
            self._tested[position] = tuple(
                replace(record, results=tuple(result for result in record.results if result.case.id in ids))
                for record in results
                if record.target in names
            )

    def records(self, position: int) -> tuple[Record, ...]:
        return self._tested[position]


def _cuda_rows(args: argparse.Namespace) -> list[Row]:
    if args.cudas or len(args.pythons) > 1:
        raise InputError(
            "`bisect cuda` chooses the CUDA libraries, and takes one --with or --python at most."
        )
    old, new = _ends(releases.resolve(args.old), releases.resolve(args.new))
    between = [version for version in map(Version, releases.available()) if old < version < new]
    return cross([CudaLibraries.of_release(str(each)) for each in (old, *between, new)], axes.pythons(args))


def _package_rows(args: argparse.Namespace, installer: Installer) -> list[Row]:
    if args.pythons or len(args.cudas) > 1:
        raise InputError("bisecting a package takes no --with or --python, and one CUDA at most. See --also.")
    try:
        package = Requirement(args.subject)
    except InvalidRequirement:
        package = None
    if package is None or package.specifier or package.url or package.marker:
        raise InputError(f"{args.subject!r} is neither `cuda` nor a package's name, such as 'mlx[cpu]'.")
    old, new = _ends(args.old, args.new)
    with waiting(f"Listing the releases of {package.name}"):
        versions = (old, *installer.releases(package.name, old, new), new)
    return cross(axes.cudas(args), [Python.of_requirement(f"{package}=={v}", args.also) for v in versions])


def _ends(*names: str) -> tuple[Version, Version]:
    try:
        old, new = sorted(map(Version, names))
    except InvalidVersion:
        raise InputError(
            f"OLD and NEW must be versions, such as 0.32.1, not {' and '.join(names)}."
        ) from None
    if old == new:
        raise InputError(f"OLD and NEW are both {old}. Give two releases.")
    return old, new
