"""Run one case, and show what was observed against what was expected.

With --shrink, a failing case is reduced while the same check fails, and written out as a script that needs
only NumPy and the target. Any well-formed id will do, whether or not a suite holds it.
"""

from __future__ import annotations

import argparse
import os
import shlex
from functools import partial
from pathlib import Path

from chol.errors import ExitCode, InputError, NothingRanError
from chol.files import ReadOptions
from chol.text import printable
from chol_conformance import cases, disk, signature, targets
from chol_conformance.cases.validity import check_case
from chol_conformance.commands import options
from chol_conformance.invocation import seconds
from chol_conformance.model.case import Case
from chol_conformance.records.record import Status
from chol_conformance.run import Attempt, authorship, try_case
from chol_conformance.targets.target import Target
from chol_conformance.worker import DEFAULT_TIMEOUT, Worker

_SCRIPT = options.DEFAULT_OUTPUT / "reproduce.py"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="an id from a report, such as wishart/n64/b3/float32/lower/c")
    add("--target", required=True, metavar="T", help="a name from `targets`, or file.py:function")
    add("--shrink", action="store_true", help="reduce a failing case and write a standalone script")
    add("-o", "--output", type=Path, metavar="FILE", help=f"where the script goes (default: {_SCRIPT})")
    add("--python", type=options.interpreter, metavar="PATH", help="run the target in this environment")
    add(
        "--matrix",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="the file that the case is of",
    )
    add("--repeat", type=options.count, default=1, metavar="N", help="try each case N times, to catch a race")
    add(
        "--timeout",
        type=seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="for a small case",
    )
    ReadOptions.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    from chol_conformance import replay

    case = Case.parse(args.case)
    check_case(case)
    if args.output and args.output.is_dir():
        raise InputError(f"{args.output} is a folder. Give -o a file name, such as {_SCRIPT.name}.")
    if args.shrink or args.output:
        _check_replaceable(args.output or _SCRIPT)
    reading = ReadOptions.from_arguments(args)
    _, matrices = cases.user_cases(
        {str(path): options.read_users_matrix(path, reading) for path in args.matrix}, [case.operation]
    )
    with Worker(targets.resolve(args.target), args.python, timeout=args.timeout) as worker:
        unsupported = cases.why_unsupported(case, worker.contract)
        attempt_at = partial(try_case, worker, matrices=matrices, repeat=args.repeat)
        if unsupported or (attempt := attempt_at(case)).result.status is Status.UNSUPPORTED:
            raise NothingRanError(f"{case.id} is unsupported: {unsupported or attempt.result.detail}.")
        print(replay.account(attempt, worker.contract), flush=True)
        if not attempt.result.status.is_fault:
            return ExitCode.OK
        if args.shrink:
            attempt = replay.shrink(attempt, attempt_at)
            if attempt.trial.case == case:
                print("\nNo simpler case fails this way.")
            else:
                print(f"\nShrunk to\n\n{replay.account(attempt, worker.contract)}")
    if args.shrink or args.output:
        print("\n" + printable(_write_script(attempt, worker.target, args)))
    return ExitCode.FINDING


def _check_replaceable(path: Path) -> None:
    if os.path.lexists(path) and not authorship.is_untouched_script(path):
        raise InputError(
            f"{path} would be overwritten, and `replay` did not write it, or it has been changed since. "
            "Move it away, or name another file with -o."
        )


def _write_script(attempt: Attempt, target: Target, args: argparse.Namespace) -> str:
    """Write the script, run it, and say how that went."""
    from chol_conformance.replay import script_for

    script = script_for(attempt, target, args.timeout)
    if script is None:
        return "No short script can set this case up. Put the replay command in your report."
    path: Path = args.output or _SCRIPT
    _check_replaceable(path)
    disk.write(path, signature.signed(script.source, signature.PYTHON))
    name = shlex.quote(str(path))
    if script.reproduces(path, args.python):
        return f"Wrote {name} and ran it: it reproduces the failure."
    return f"Wrote {name} and ran it, but it did NOT reproduce the failure. Report the replay command too."
