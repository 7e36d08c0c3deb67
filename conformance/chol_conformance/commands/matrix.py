"""Run the suite in several environments, and compare them.

CUDA libraries (--cuda, --cusolver) are preloaded over Python environments (--with, --python), each over each.
Running the same command again resumes it.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from rich.console import Console

from chol.errors import ExitCode, InputError
from chol_conformance import comparison, reports
from chol_conformance.commands import axes, options
from chol_conformance.environments.installer import Installer
from chol_conformance.environments.rows import RowResults, cross, default_targets, run_row
from chol_conformance.records import Record, file_name
from chol_conformance.run.folder import Folder
from chol_conformance.run.verdict import exit_code, tally
from chol_conformance.run.watch import say


def configure(parser: argparse.ArgumentParser) -> None:
    axes.add_installed(parser)
    axes.add_existing(parser)
    options.add_selection(parser)
    options.add_output(parser)
    axes.add_wheelhouse(parser)
    parser.add_argument("--fresh", action="store_true", help="run finished environments again too")
    parser.add_argument(
        "--fail-on",
        choices=["fault", "regression", "behaviour"],
        default="fault",
        help="exit 1 on any unexpected fault or regression (default), only on a regression, "
        "or on a regression or a change of behaviour",
    )


def execute(args: argparse.Namespace) -> int:
    if not args.cudas and not args.pythons:
        raise InputError("name an environment or more with --cuda, --cusolver, --with or --python.")
    rows = cross(axes.cudas(args), axes.pythons(args))
    plan = options.plan_from(args, default_targets(rows))
    request = options.request(args, plan)
    summary = Folder(args.output, request, ("summary", plan.shard))
    summary.clear()

    console = Console()
    records: list[Record] = []
    for row in rows:
        folder = Folder(args.output, request, (row.label, plan.shard))
        results = run_row(row, plan, Installer(args.wheelhouse), folder, reuse=not args.fresh)
        _announce(row.label, results, console)
        records += results.records
    others = {name for name in summary.all_claimed() if name.endswith(".json")} - set(map(file_name, records))
    if others:
        say(
            console,
            f"Kept from earlier runs, and left out of this report: {', '.join(sorted(others))}",
            "dim",
        )
    return _conclude(records, summary, args, console)


def _announce(label: str, results: RowResults, console: Console) -> None:
    earlier = " (from the earlier run; --fresh runs it again)" if results.reused else ""
    say(console, f"{label}: {tally(results.records)}{earlier}", "bold")
    for line in results.notes:
        say(console, f"  {line}", "dim")
    for gap in dict.fromkeys(record.gap for record in results.records if record.gap):
        stopped = ", ".join(record.target for record in results.records if record.gap == gap)
        say(console, f"  Cannot run {stopped}: {gap}", "red")


def _conclude(
    records: Sequence[Record], folder: Folder, args: argparse.Namespace, console: Console
) -> ExitCode:
    junit = options.junit_name(args.shard)
    folder.claim([*options.REPORTS, junit])
    reports.write_junit(records, folder.path / junit)
    code = exit_code(records)
    console.print()
    if len({record.label for record in records}) == 1:
        report = reports.write_run_report(records, folder.path)
        reports.print_run_summary(records, console)
    else:
        compared = comparison.compare(records)
        report = reports.write_comparison(compared, folder.path)
        reports.print_comparison(compared, console)
        changed = compared.exit_code(fail_on_behaviour=args.fail_on == "behaviour")
        if code is ExitCode.OK or (code is ExitCode.FINDING and args.fail_on != "fault"):
            code = changed
    say(console, f"Report: {report}")
    return code
