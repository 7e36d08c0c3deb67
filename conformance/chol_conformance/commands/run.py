"""Run the suite, and write records and a report.

With no --target, every target that can run here does. A target that is named and cannot run is an error.
"""

from __future__ import annotations

import argparse
import os
import shlex
from dataclasses import replace

from rich.console import Console

from chol.errors import ExitCode, InputError, NothingRanError, UnavailableError
from chol_conformance import cases, expectations, reports, targets
from chol_conformance.commands import options
from chol_conformance.run import Plan, Run, Setting, fingerprint
from chol_conformance.run.folder import Folder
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
        print(*(case.id for case in plan.cases), sep="\n")
        return ExitCode.OK

    run = Run(plan, Setting(args.python, label=args.label))
    request = fingerprint.digest(options.request(args, plan), run.setting, _library_choice())
    folder = Folder(args.output, request, plan.shard)
    folder.clear()
    console = Console()
    try:
        carry_out(run, folder)
    except KeyboardInterrupt:
        _publish(run, folder, console, _replay_options(args))
        raise
    if args.update_expectations:
        entries = expectations.regenerate(plan.expectations, run.records(), _every_id(plan))
        expectations.write(entries, args.expectations)
        run.plan = replace(plan, expectations=tuple(entries))
        say(console, f"Wrote {args.expectations}. Give each new entry its reason and a link.")
    _publish(run, folder, console, _replay_options(args))
    records = run.records()
    remarks = (
        list(expectations.review(run.plan.expectations, records, _every_id(plan)))
        if args.expectations
        else []
    )
    for remark in remarks:
        say(console, remark, "yellow")
    say(console, f"Repeat with: {_command(args, run)}", "dim")

    if stopped := [f"{record.target}: {record.gap}" for record in records if record.gap]:
        misnamed = any(stop.bad_input for stop in run.stopped.values())
        raise (InputError if misnamed else UnavailableError)("cannot run " + "\nnor ".join(stopped))
    code = exit_code(records)
    if code is ExitCode.NOTHING_RAN:
        why = "every selected case is unsupported" if records else "no target can run here"
        raise NothingRanError(f"nothing was judged: {why}.")
    return ExitCode.FINDING if remarks and args.strict else code


def _publish(run: Run, folder: Folder, console: Console, replay_options: reports.ReplayOptions) -> None:
    records = run.records()
    junit = options.junit_name(run.plan.shard)
    report = None
    if records:  # files first: they must not depend on anyone reading the terminal
        folder.claim([*options.REPORTS, junit])
        reports.write_junit(records, folder.path / junit, replay_options)
        report = reports.write_run_report(records, folder.path)
    for line in run.notes():
        say(console, line, "dim")
    if report:
        reports.print_run_summary(records, console, replay_options)
        say(console, f"Report: {report}")


def _replay_options(args: argparse.Namespace) -> reports.ReplayOptions:
    """Without these, a replay would try another build of the target, or allow it another time."""
    words = ["--python", str(args.python)] if args.python else []
    words += options.timeout_words(args.timeout)
    return reports.ReplayOptions(words, options.matrix_words(args))


def _every_id(plan: Plan) -> list[str]:
    suites = (case for name in cases.SUITES for case in cases.suite(name))
    return list(dict.fromkeys(case.id for case in (*suites, *plan.cases)))


def _library_choice() -> str | None:
    return os.environ.get("CHOL_CUSOLVER")


def _command(args: argparse.Namespace, run: Run) -> str:
    """It names the targets that ran, so that it fails where one of them is missing."""
    words = ["chol-conformance", "run"]
    words += [word for name in run.plan.targets if name not in run.left_out for word in ("--target", name)]
    words += options.selection_words(args)
    words += ["--shard", "{}/{}".format(*args.shard)] if args.shard else []
    words += ["--python", str(args.python)] if args.python else []
    words += ["--label", args.label] if args.label else []
    words += ["--strict"] * args.strict
    words += ["-o", str(args.output)] if args.output != options.DEFAULT_OUTPUT else []
    library = _library_choice()
    return (f"CHOL_CUSOLVER={shlex.quote(library)} " if library else "") + shlex.join(words)
