"""The options that `run`, `matrix` and `bisect` share, and the plan that they describe."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from chol.errors import InputError, NothingRanError
from chol.files import ReadOptions, describe_asymmetry, read_matrix
from chol.text import printable
from chol_conformance import cases, expectations, operations, targets
from chol_conformance.invocation import option_words, seconds, timeout_words
from chol_conformance.model.outcome import Array
from chol_conformance.run import fingerprint
from chol_conformance.run.plan import Plan, usable_cores
from chol_conformance.run.selection import possible_operations, select, takes_part
from chol_conformance.worker import DEFAULT_TIMEOUT

DEFAULT_OUTPUT = Path("chol-results")


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("targets and cases").add_argument
    add(
        "--target",
        action="append",
        default=[],
        metavar="T",
        help="a name from `targets`, module:function, file.py:function or lapack:PATH; repeat for more",
    )
    add(
        "--operation",
        action="append",
        default=[],
        dest="operations",
        metavar="NAME",
        help=f"one of {', '.join(operations.CHOICES)}; repeat for more "
        "(default: Cholesky, or what the target has instead)",
    )
    add("--suite", choices=list(cases.SUITES), help="default: quick, or none if --matrix is given")
    add(
        "-k",
        action="append",
        default=[],
        dest="patterns",
        metavar="PATTERN",
        help="only cases whose id contains this; takes *, and, or, not",
    )
    add("--matrix", action="append", default=[], type=Path, metavar="FILE", help="a matrix of your own")
    add("--shard", type=_shard, metavar="I/N", help="only the I-th of N equal parts, counting from 1")

    ReadOptions.add_arguments(parser)

    add = parser.add_argument_group("how to run").add_argument
    add("--repeat", type=count, default=1, metavar="N", help="try each case N times, to catch races")
    add(
        "--timeout",
        type=seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="for a small case; large ones get longer (default: %(default)g)",
    )
    add("-j", "--jobs", type=count, metavar="N", help="workers at a time (default: one for each core)")
    add("--expectations", type=Path, metavar="FILE", help="a TOML file of faults that do not fail the run")
    add("--no-known-faults", action="store_true", help="count the faults known in other libraries too")


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=DEFAULT_OUTPUT,
        metavar="DIR",
        help="where records and reports go (default: %(default)s)",
    )


def plan_from(args: argparse.Namespace, default_targets: Sequence[str]) -> Plan:
    named = tuple(dict.fromkeys(args.target))
    recorded = [targets.resolve(name).name for name in named]
    if len(set(recorded)) < len(recorded):
        twice = max(recorded, key=recorded.count)
        raise InputError(f"two targets would both be recorded as {twice}. Rename one, or run them apart.")
    suite = args.suite or (None if args.matrix else "quick")
    reading = ReadOptions.from_arguments(args)
    asked = operations.named(args.operations)
    chosen = named or tuple(name for name in default_targets if takes_part(targets.resolve(name), asked))
    if not chosen:
        raise NothingRanError(
            f"none of {', '.join(default_targets)} has {' or '.join(asked)}. Name a --target."
        )
    possible = possible_operations(map(targets.resolve, chosen), asked)
    files = {str(path): read_users_matrix(path, reading) for path in args.matrix}
    own, matrices = cases.user_cases(files, possible)
    if not asked and possible[0] in operations.DEFAULT:
        cases.user_cases(files)  # which refuses what Cholesky cannot take
    return Plan(
        targets=chosen,
        cases=select((*(cases.suite(suite, possible) if suite else ()), *own), args.patterns, args.shard),
        suite=suite or "files",
        matrices=matrices,
        shard=args.shard,
        repeat=args.repeat,
        timeout=args.timeout,
        jobs=args.jobs or usable_cores(),
        expectations=_expectations(args),
        known_faults=not args.no_known_faults,
        optional=not named,
        operations=asked,
    )


def selection_words(args: argparse.Namespace) -> list[str]:
    """The options that bear on the results, but for the targets, as they would be typed."""
    values = {
        "--operation": args.operations,
        "--suite": [args.suite],
        "-k": args.patterns,
        "--repeat": [args.repeat if args.repeat > 1 else None],
        "--expectations": [args.expectations],
    }
    words = _words(values) + timeout_words(args.timeout) + matrix_words(args)
    return words + ["--no-known-faults"] * args.no_known_faults


def matrix_words(args: argparse.Namespace) -> list[str]:
    """The options that name the user's matrix files and say how to read them."""
    values: dict[str, Sequence[object]] = {
        "--matrix": args.matrix,
        "--key": [args.key],
        "--decimal": [args.decimal],
        "--labels": [args.labels],
        "--memory-limit": [args.memory_limit if args.memory_limit != ReadOptions().memory_limit else None],
    }
    return _words(values)


def _words(values: Mapping[str, Sequence[object]]) -> list[str]:
    return [
        word
        for flag, given in values.items()
        for value in given
        if value
        for word in option_words(flag, value)
    ]


def request(args: argparse.Namespace, plan: Plan) -> str:
    """A fingerprint of all that bears on the results, but for the environment and which shard it is."""
    sources = [path for target in args.target for path in _sources(target)]
    files = fingerprint.of_files(*sources, *args.matrix, *filter(None, [args.expectations]))
    shards = args.shard and args.shard[1]
    return fingerprint.digest(plan.targets, selection_words(args), shards, files, fingerprint.of_harness())


def interpreter(text: str) -> Path:
    """A Python given as a file, a command on PATH, or the folder of a virtual environment."""
    candidates = [os.path.join(text, name) for name in ("bin/python", "Scripts/python.exe")]  # noqa: PTH118
    if found := next(filter(None, map(shutil.which, [*candidates, text])), None):
        return Path(found).absolute()  # resolving the link would leave the virtual environment
    raise argparse.ArgumentTypeError(f"{text!r} is neither a Python executable nor a virtual environment")


def _sources(target: str) -> list[Path]:
    """Where a user's function may lie, if it is not installed."""
    source = target.rpartition(":")[0]
    if source.endswith(".py"):
        return [Path(source).expanduser()]
    top = source.partition(".")[0]
    folders = [".", *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return [Path(folder, name) for folder in folders for name in (top, f"{top}.py") if top]


def _expectations(args: argparse.Namespace) -> tuple[expectations.Expectation, ...]:
    path = args.expectations
    if path is None or (getattr(args, "update_expectations", False) and not path.exists()):
        return ()
    return expectations.read(path)


def read_users_matrix(path: Path, reading: ReadOptions) -> Array:
    def note(text: str) -> None:
        print(printable(f"{path}: {text}"), file=sys.stderr)

    matrix = read_matrix(path, replace(reading, rectangular=True), note=note)
    if matrix.shape[-1:] == matrix.shape[-2:-1] and (asymmetry := describe_asymmetry(matrix)):
        note(f"warning: {asymmetry} A case that names a triangle uses that one.")
    return matrix


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shard; write I/N with I from 1 to N, as in 2/4")
    return int(match[1]), int(match[2])


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
