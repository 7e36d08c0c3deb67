"""Run the suite, and write records and a report.

With no --target, every target that can run here does. A target that is named and cannot run is an error.
"""

from __future__ import annotations

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from chol.errors import CholError, ExitCode, InputError, NothingRanError, UnavailableError
from chol_conformance import expectations, reports, targets
from chol_conformance.commands import options, output
from chol_conformance.expectations.review import every_case_id
from chol_conformance.invocation import ReplayOptions, option_words
from chol_conformance.run import Plan, Run, Setting, fingerprint
from chol_conformance.run.folder import Folder
from chol_conformance.run.lock import reserved
from chol_conformance.run.preflight import why_misnamed
from chol_conformance.run.verdict import exit_code
from chol_conformance.run.watch import carry_out, say


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser)
    options.add_output(parser)
    add = parser.add_argument
    add("--python", type=options.interpreter, metavar="PATH", help="run the targets in this environment")
    add("--label", default="", metavar="TEXT", help="the name of this run in a comparison")
    add("--list", action="store_true", help="print the ids of the selected cases, and run nothing")
    add(
        "--update-expectations",
        action="store_true",
        help="write the --expectations file so that it describes this run",
    )
    add("--strict", action="store_true", help="exit 1 on an unexpected pass or a stale expectation")


def execute(args: argparse.Namespace) -> int:
    if args.update_expectations and not args.expectations:
        raise InputError("--update-expectations needs --expectations FILE, to know which file to write.")
    plan = options.plan_from(args, [target.name for target in targets.catalog()])
    if args.list:
        due = {case for name in plan.targets for case in plan.due(targets.resolve(name).contract)}
        print(*(case.id for case in plan.cases if case in due), sep="\n")
        return ExitCode.OK

    run = Run(plan, Setting(args.python, label=args.label))
    replay = ReplayOptions.of(args.python, args.timeout, options.matrix_words(args))
    request = fingerprint.digest(options.request(args, plan), run.setting, replay.cusolver)
    console = Console()
    with reserved(args.output, request, plan.shard):
        folder = Folder(args.output, request, plan.shard)
        folder.replay_with(replay)
        folder.check([*output.record_names(plan, [args.label]), *_report_names(plan)])
        if folder.holds_other_results() and (mistake := why_misnamed(plan, args.python)):
            raise mistake
        with output.mentioning_set_aside(folder):
            folder.clear()
            try:
                carry_out(run, folder)
                if args.update_expectations:
                    _update_expectations(run, args.expectations, folder, console)
            except (KeyboardInterrupt, CholError):
                with suppress(CholError):  # the first cause is the one to report
                    _publish(run, folder, console, replay)
                raise
            _publish(run, folder, console, replay)
            if exit_code(run.records()) in (ExitCode.OK, ExitCode.FINDING):
                folder.discard_set_aside()
    return _conclude(run, args, console, replay)


def _update_expectations(run: Run, path: Path, folder: Folder, console: Console) -> None:
    earlier = run.plan.expectations
    entries = tuple(expectations.regenerate(earlier, run.records(), every_case_id(run.plan.cases)))
    if entries == earlier and path.exists():
        say(console, f"{path} already describes this run.")
        return
    expectations.write(entries, path)
    run.plan = replace(run.plan, expectations=entries)
    folder.save(run.records())
    say(console, f"Wrote {path}. Give each new entry its reason and a link.")


def _conclude(run: Run, args: argparse.Namespace, console: Console, replay: ReplayOptions) -> ExitCode:
    records = run.records()
    remarks = (
        list(expectations.review(run.plan.expectations, records, every_case_id(run.plan.cases)))
        if args.expectations
        else []
    )
    for remark in remarks:
        say(console, remark, "yellow")
    say(console, f"Repeat with: {replay.typed(_command(args, run))}", "dim")

    if stopped := [f"{record.target}: {record.gap}" for record in records if record.gap]:
        misnamed = any(stop.bad_input for stop in run.stopped.values())
        raise (InputError if misnamed else UnavailableError)("cannot run " + "\nnor ".join(stopped))
    code = exit_code(records)
    if code is ExitCode.NOTHING_RAN:
        why = "every selected case is unsupported" if records else "no target can run here"
        raise NothingRanError(f"nothing was judged: {why}.")
    return ExitCode.FINDING if remarks and args.strict else code


def _report_names(plan: Plan) -> list[str]:
    return [*output.RUN_REPORT, output.junit_name(plan.shard)]


def _publish(run: Run, folder: Folder, console: Console, replay: ReplayOptions) -> None:
    """Files first, since nobody need be reading the terminal. The summary is shown even if they fail."""
    records = run.records()
    try:
        if records:
            with folder.writing(*_report_names(run.plan)):
                reports.write_junit(records, folder.path / output.junit_name(run.plan.shard), replay)
                report = reports.write_run_report(records, folder.path, replay)
    finally:
        for line in run.notes():
            say(console, line, "dim")
        if records:
            reports.print_run_summary(records, console, replay)
    if records:
        say(console, f"Report: {report}")


def _command(args: argparse.Namespace, run: Run) -> list[str]:
    """It names the targets that ran, so that it fails where one of them is missing."""
    words = ["chol-conformance", "run"]
    words += [word for name in run.plan.targets if name not in run.left_out for word in ("--target", name)]
    words += options.selection_words(args)
    words += ["--shard", "{}/{}".format(*args.shard)] if args.shard else []
    words += ["--python", str(args.python)] if args.python else []
    words += option_words("--label", args.label) if args.label else []
    words += ["--strict"] * args.strict
    words += option_words("-o", args.output) if args.output != options.DEFAULT_OUTPUT else []
    return words
