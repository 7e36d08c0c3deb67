"""Run the suite in several environments, and compare them.

CUDA libraries (--cuda, --cusolver) are preloaded over Python environments (--with, --python), each over each.
Running the same command again resumes it.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping

from rich.console import Console

from chol.errors import ExitCode, InputError
from chol_conformance import comparison, reports
from chol_conformance.commands import axes, options, output
from chol_conformance.environments.installer import Installer
from chol_conformance.environments.rows import RowResults, cross, default_targets, refuse_misnamed, run_row
from chol_conformance.invocation import ReplayOptions
from chol_conformance.records import Record, file_name
from chol_conformance.run.folder import Folder
from chol_conformance.run.lock import reserved
from chol_conformance.run.verdict import exit_code, tally
from chol_conformance.run.watch import say
from chol_conformance.worker.availability import NO_GPU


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
    installer = Installer(args.wheelhouse)
    with reserved(args.output, request, plan.shard):
        summary = Folder(args.output, request, ("summary", plan.shard))
        summary.rescue_damaged()
        labels = [row.label for row in rows]
        summary.check([*output.record_names(plan, labels), *_report_names(len(rows), plan.shard)])
        if summary.holds_other_results():
            refuse_misnamed(rows, plan, installer)
        with output.mentioning_set_aside(summary):
            summary.clear()
            console = Console()
            results: dict[str, RowResults] = {}
            for row in rows:
                folder = Folder(args.output, request, (row.label, plan.shard))
                results[row.label] = run_row(
                    row,
                    plan,
                    installer,
                    folder,
                    reuse=not args.fresh,
                    matrix_words=options.matrix_words(args),
                )
                _announce(row.label, results[row.label], console)
            return _conclude(results, summary, args, console)


def _report_names(rows: int, shard: tuple[int, int] | None) -> list[str]:
    return [*(output.RUN_REPORT if rows == 1 else output.COMPARISON), output.junit_name(shard)]


def _announce(label: str, results: RowResults, console: Console) -> None:
    earlier = " (from the earlier run; --fresh runs it again)" if results.reused else ""
    say(console, f"{label}: {tally(results.records)}{earlier}", "bold")
    for line in results.notes:
        say(console, f"  {line}", "dim")
    for gap in dict.fromkeys(record.gap for record in results.records if record.gap):
        stopped = ", ".join(record.target for record in results.records if record.gap == gap)
        say(console, f"  Cannot run {stopped}: {gap}", "red")


def _conclude(
    results: Mapping[str, RowResults], folder: Folder, args: argparse.Namespace, console: Console
) -> ExitCode:
    def replay(record: Record) -> ReplayOptions:
        return results[record.label].replay

    records = [record for row in results.values() for record in row.records]
    others = {name for name in folder.all_claimed() if name.endswith(".json")} - set(map(file_name, records))
    if names := ", ".join(sorted(others)):
        say(console, f"Kept from earlier runs, and left out of this report: {names}", "dim")
    compared = comparison.compare(records) if len(results) > 1 else None
    with folder.writing(*_report_names(len(results), args.shard)):
        reports.write_junit(records, folder.path / output.junit_name(args.shard), replay)
        if compared is None:
            report = reports.write_run_report(records, folder.path, replay)
        else:
            report = reports.write_comparison(compared, folder.path, replay)
    code = exit_code(records)
    if code in (ExitCode.OK, ExitCode.FINDING):
        folder.discard_set_aside()
    console.print()
    if compared is None:
        reports.print_run_summary(records, console, replay)
    else:
        reports.print_comparison(compared, console, replay)
        changed = compared.exit_code(fail_on_behaviour=args.fail_on == "behaviour")
        if code is ExitCode.OK or (code is ExitCode.FINDING and args.fail_on != "fault"):
            code = changed
    if any(NO_GPU in (record.gap or "") for record in records):
        say(console, "With no GPU, `chol-conformance advise cuda==12.8` answers from the shipped records.")
    say(console, f"Report: {report}")
    return code
