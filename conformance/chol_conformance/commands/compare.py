"""Show which release to pin, and what changed between records, grouped by cause.

Each target is set against itself from one environment to the next, in release order. If no target has two
records, each is set against the first. Exits 1 on a regression, 3 if a run is missing or incomplete, and 5 if
no case could be compared.
"""

from __future__ import annotations

import argparse
import functools
import gc
from pathlib import Path

from rich.console import Console

from chol.errors import InputError
from chol.text import printable
from chol_conformance import comparison, records, reports
from chol_conformance.commands.options import DEFAULT_OUTPUT
from chol_conformance.commands.output import COMPARISON
from chol_conformance.disk import WriteError
from chol_conformance.run import ledger
from chol_conformance.run.folder import Folder


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="RECORD_OR_DIR", help="records, or folders that hold them")
    add("--baselines", action="store_true", help="take in the shipped records of cuSOLVER releases on a GPU")
    add("--target", action="append", default=[], metavar="T", help="only this target; repeat for more")
    add(
        "--across-targets",
        action="store_true",
        help="set every record against the first, whatever its target",
    )
    add(
        "--fail-on",
        choices=["regression", "behaviour"],
        default="regression",
        help="with behaviour, allowed changes of behaviour exit 1 too (default: %(default)s)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        default=DEFAULT_OUTPUT,
        metavar="DIR",
        help="where comparison.html and comparison.md go (default: %(default)s)",
    )


def execute(args: argparse.Namespace) -> int:
    collecting = gc.isenabled()
    gc.disable()  # records hold no cycles, and searching a history for them takes an eighth of the time
    try:
        return _compare(args)
    finally:
        if collecting:
            gc.enable()


def _compare(args: argparse.Namespace) -> int:
    paths = [records.BASELINES] * args.baselines + args.paths
    if not paths:
        raise InputError("name the records to compare, or folders that hold them, or give --baselines.")
    chosen = _choose(records.read_all(paths), args.target)
    compared = comparison.compare(chosen, across_targets=args.across_targets)
    Folder(args.output).check(COMPARISON)
    options_beside = functools.cache(ledger.replay_options)
    report = reports.ComparisonReport(compared, lambda record: options_beside(record.source))
    try:
        page = report.write(args.output)
    except WriteError as error:
        if args.output.is_dir():
            raise
        raise InputError(f"cannot make the folder {args.output}. Name another with -o.") from error
    finally:
        report.print(Console())
    print(printable(f"Report: {page}"))
    return compared.exit_code(fail_on_behaviour=args.fail_on == "behaviour")


def _choose(found: list[records.Record], targets: list[str]) -> list[records.Record]:
    present = sorted({record.target for record in found})
    for target in targets:
        if target not in present:
            raise InputError(f"no record is of the target {target}. They are of: {', '.join(present)}.")
    return [
        record for target in dict.fromkeys(targets) for record in found if record.target == target
    ] or found
