"""The commands that a report offers. Each runs as pasted."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from chol_conformance.cases.users import USERS_PREFIX
from chol_conformance.invocation import ReplayOptions
from chol_conformance.model.case import Case, Operation, Scenario
from chol_conformance.records import Record, Result, Timing
from chol_conformance.reports.content import Command

Replay = ReplayOptions | Callable[[Record], ReplayOptions]  # the same for every record, or each one's own


def options_for(record: Record, replay: Replay) -> ReplayOptions:
    return replay(record) if callable(replay) else replay


def replay_command(result: Result, target: str, options: ReplayOptions) -> str:
    case = result.case
    tries = ["--repeat", str(result.runs)] * (0 < result.failed_runs < result.runs)
    return _typed(["replay", case.id, "--target", target, *_matrix_words(case), *tries], options)


def for_case(
    result: Result, record: Record, options: ReplayOptions, sides: Sequence[Record] = ()
) -> Iterator[Command]:
    """`record` holds the result. In a comparison, `sides` are the records that it is told of."""
    case, cuda = result.case, _cuda(record)
    releases = list(dict.fromkeys(filter(None, map(_cuda, sides))))
    if releases and len(releases) == len(sides):
        words = [word for release in releases for word in ("--cuda", release)]
        words += _matrix_words(case) or ["--suite", record.suite] * (record.suite != "quick")
        words += ["--operation", case.operation.value] * (case.operation is not Operation.FACTOR)
        yield Command(
            f"Install CUDA {' and '.join(releases)}, and run the example",
            _typed(
                ["matrix", *words, "--target", record.target, "-k", case.id], replace(options, cusolver=None)
            ),
        )
    line = replay_command(result, record.target, options)
    where = f", with CUDA {cuda} installed" * bool(cuda)
    yield Command(f"Replay the example{where}", line)
    if result.status.is_fault and case.scenario is not Scenario.OVERLAP:
        yield Command(f"Shrink it to a standalone script{where}", f"{line} --shrink")


def for_timing(call: Timing, target: str, options: ReplayOptions) -> Command:
    operation = call.operation.rstrip("0123456789")  # `solve4` has four right-hand sides
    values = {
        "--target": target,
        "--shape": f"{call.batch}x{call.n}",
        "--dtype": call.dtype,
        "--triangle": call.triangle,
        "--operation": operation,
        "--columns": call.operation.removeprefix(operation),
    }
    words = [word for pair in values.items() if pair[1] for word in pair]
    return Command("Time it again", _typed(["bench", *words], options))


def _cuda(record: Record) -> str | None:
    return record.environment.cuda if record.environment else None


def _matrix_words(case: Case) -> list[str]:
    """A record holds the name of a user's matrix file, but not its folder."""
    return ["--matrix", case.family.removeprefix(USERS_PREFIX)] * case.family.startswith(USERS_PREFIX)


def _typed(words: Sequence[str], options: ReplayOptions) -> str:
    words = ["chol-conformance", *words]
    return (
        options.complete(shlex.join(words)) if options.matrices else options.typed([*words, *options.always])
    )
