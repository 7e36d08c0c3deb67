"""Time chol beside other libraries and bare cuSOLVER, check every result, and measure a factor's error.

With no options it factors the main shapes that chol has speed goals for, on the GPU if there is one. The
first target is compared with PyTorch on the GPU, with the CPU's fastest library, or else with the second.
"""

from __future__ import annotations

import argparse
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.markup import escape
from rich.progress import track

import chol.cuda
from chol.errors import ExitCode, InputError, NothingRanError, UnavailableError
from chol.text import printable
from chol_conformance import disk, records, targets
from chol_conformance.bench import goals, tables, threshold
from chol_conformance.bench.contest import Contest, contests
from chol_conformance.bench.covariances import COVARIANCES
from chol_conformance.bench.session import Column, Session
from chol_conformance.bench.sets import SETS, NamedSet
from chol_conformance.bench.workload import RANK_ONE, Workload
from chol_conformance.commands import options, output
from chol_conformance.invocation import ReplayOptions, seconds
from chol_conformance.model.case import DTYPES, Operation, Triangle
from chol_conformance.records.names import timings_file_name
from chol_conformance.run.folder import Folder
from chol_conformance.run.lock import reserved
from chol_conformance.run.watch import termination_as_ctrl_c
from chol_conformance.targets import Device, Target
from chol_conformance.worker import DEFAULT_TIMEOUT

_CPU_TARGETS = ("chol", "numpy", "scipy", "torch", "jax", "mlx")
_GPU_TARGETS = (
    "chol-cuda",
    "chol-torch-cuda",
    "torch-cuda",
    "jax-cuda",
    "cupy",
    "mlx-cuda",
    threshold.BATCHED,
    threshold.LOOPED,
)
_REPORTS = ("bench.txt", "bench.png")
_SIZES = (4, 8, 16, 32, 64, 128)
_SWEEP_PATIENCE = 0.05  # seconds; a sweep has hundreds of workloads, and the slowest peer does not matter
_LONG_TIMEOUT = 600.0  # seconds; a set has matrices of gigabytes
_NOT_WITH_A_SET = ("shape", "n", "batch", "dtype", "triangle", "operation", "columns", "all_goals")

_Group = tuple[NamedSet | None, list[Workload]]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to time (repeat an option for more)").add_argument
    add("--target", action="append", metavar="T", help="default: chol and each library that is installed")
    add("--n", action="append", type=options.count, metavar="N", help="matrix order, crossed with --batch")
    add(
        "--batch",
        action="append",
        type=options.count,
        metavar="B",
        help="matrices in a call, crossed with --n",
    )
    add("--shape", action="append", type=_shape, metavar="BxN", help="one batch and order, such as 4096x64")
    add("--dtype", action="append", choices=DTYPES, metavar="D", help="default: float32")
    add("--triangle", action="append", choices=[each.value for each in Triangle], help="default: lower")
    add("--operation", action="append", choices=[each.value for each in Operation], help="default: factor")
    add("--columns", action="append", type=options.count, metavar="K", help="right-hand sides (default: 1)")
    add(
        "--input",
        action="append",
        choices=(RANK_ONE, *COVARIANCES),
        help=f"the matrix to factor; the default, {RANK_ONE}, says little about error",
    )
    add("--set", action="append", choices=SETS, help="named shapes to factor, with goals of their own")

    add = parser.add_argument
    add("--max-n", type=options.count, metavar="N", help="skip larger matrices")
    add("--device", choices=("cpu", "cuda"), help="default: the targets' device, or the GPU if there is one")
    add(
        "--grid",
        action=argparse.BooleanOptionalAction,
        help="time looped against batched cuSOLVER (default: on a GPU, unless you choose what to time)",
    )
    add(
        "--all-goals",
        action="store_true",
        help="default to every shape, operation, dtype and target that has a goal outside the sets, "
        "and add a summary; on the CPU, use one core",
    )
    add(
        "--rounds",
        type=options.count,
        default=1,
        metavar="N",
        help="take the targets in turn N times and keep each shape's least median, for a shared machine",
    )
    add("--require-goals", action="store_true", help="exit 1 if chol misses a goal")
    add("--python", type=options.interpreter, metavar="PATH", help="run the targets in this environment")
    add(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help=f"for each shape and target (default: {DEFAULT_TIMEOUT:g}, or {_LONG_TIMEOUT:g} with --set)",
    )
    add("--label", default="", metavar="TEXT", help="the name of this run in a comparison")
    add("-o", "--output", type=Path, default=Path("chol-bench"), metavar="DIR", help="default: %(default)s")


def execute(args: argparse.Namespace) -> int:
    named = [targets.resolve(name) for name in dict.fromkeys(args.target or ())]
    device = _device(args, named)
    sweep = (goals.CPU_SWEEP if device is Device.CPU else goals.GPU_SWEEP) if args.all_goals else None
    sets = [SETS[name] for name in dict.fromkeys(args.set or ())]
    shown = named or list(map(targets.resolve, _usual_targets(device, sweep, sets)))
    groups: list[_Group] = [(each, _workloads_of(each, args)) for each in sets]
    groups = groups or [(None, _workloads(args, device, sweep))]
    workloads = list(dict.fromkeys(workload for _, group in groups for workload in group))
    jobs = dict.fromkeys(shown, workloads)
    required = {target.name for target in named or shown[:1]}
    if _wants_grid(args, device):
        grid = [w for d in args.dtype or DTYPES[:1] for fill in Triangle for w in threshold.grid(d, fill)]
        for target in map(targets.resolve, (threshold.BATCHED, threshold.LOOPED)):
            jobs[target] = list(dict.fromkeys([*jobs.get(target, ()), *grid]))
        required |= {threshold.BATCHED, threshold.LOOPED} if args.grid else set()
    session = _session(args, device)
    with reserved(args.output), termination_as_ctrl_c():
        folder = Folder(args.output, part=args.label, command="bench")
        folder.replay_with(ReplayOptions.of(args.python, session.timeout))
        folder.check([*(timings_file_name(target.name, args.label) for target in jobs), *_REPORTS])
        with output.mentioning_set_aside(folder):
            try:
                _measure(session, jobs, args.label, folder)
            finally:
                found = _contests(session, shown, groups)
                _publish(session, found, sweep, folder)
            if required.isdisjoint(session.left_out):
                folder.discard_set_aside()

    if unavailable := [f"{name}: {reason}" for name, reason in session.left_out.items() if name in required]:
        raise UnavailableError("\n".join(["could not time all that was asked for.", *unavailable]))
    measurements = [each for column in session.columns.values() for each in column.measurements.values()]
    if any(measurement.fault for measurement in measurements):
        return ExitCode.FINDING
    if not any(measurement.seconds for measurement in measurements):
        raise NothingRanError("nothing was timed: every shape was skipped.")
    return _judge_goals(found) if args.require_goals else ExitCode.OK


def _device(args: argparse.Namespace, named: Sequence[Target]) -> Device:
    if args.device:
        return Device(args.device)
    if named:
        return named[0].device
    if chol.cuda.why_unavailable():
        print("Timing the CPU. `chol info` says why there is no GPU path.")
        return Device.CPU
    return Device.CUDA


def _usual_targets(device: Device, sweep: goals.Sweep | None, sets: Sequence[NamedSet]) -> Sequence[str]:
    if sets:
        return list(dict.fromkeys(name for each in sets for name in each.targets(device)))
    return sweep.targets if sweep else _CPU_TARGETS if device is Device.CPU else _GPU_TARGETS


def _session(args: argparse.Namespace, device: Device) -> Session:
    timeout = args.timeout or (_LONG_TIMEOUT if args.set else DEFAULT_TIMEOUT)
    session = Session(device, args.python, timeout, max_n=args.max_n, rounds=args.rounds)
    if args.all_goals:
        session.patience = _SWEEP_PATIENCE
        if device is Device.CPU:
            session.keep_to_one_core()
    return session


def _workloads(args: argparse.Namespace, device: Device, sweep: goals.Sweep | None) -> list[Workload]:
    operations = list(map(Operation, args.operation or (Operation if sweep else [Operation.FACTOR])))
    if args.columns and Operation.SOLVE not in operations:
        raise InputError("--columns counts the right-hand sides of a solve. Add --operation solve.")
    if args.input and Operation.FACTOR not in operations:
        raise InputError("--input chooses the matrix to factor. Add --operation factor.")
    shapes = list(args.shape or ())
    if args.batch:
        shapes += [(batch, n) for n in args.n or _SIZES for batch in args.batch]
    elif args.n:
        elements = 1 << (21 if device is Device.CPU else 24)
        shapes += [(max(elements // n**2, 1), n) for n in args.n]
    usual = goals.CPU_SHAPES if device is Device.CPU else goals.GPU_SHAPES
    shapes = shapes or (sweep.shapes if sweep else list(usual))
    dtypes = args.dtype or DTYPES[: 2 if sweep else 1]
    kinds = itertools.product(operations, dtypes, args.triangle or [Triangle.LOWER])
    workloads = (
        Workload(batch, n, dtype, Triangle(triangle), operation, columns, name)
        for operation, dtype, triangle in kinds
        for columns in (operation is Operation.SOLVE and args.columns) or [1]
        for name in (operation is Operation.FACTOR and args.input) or [RANK_ONE]
        for batch, n in shapes
    )
    return list(dict.fromkeys(workloads))


def _workloads_of(named: NamedSet, args: argparse.Namespace) -> list[Workload]:
    if given := [f"--{name.replace('_', '-')}" for name in _NOT_WITH_A_SET if getattr(args, name)]:
        raise InputError(f"--set fixes the shapes and the calls. Leave out {', '.join(given)}, or --set.")
    return [
        Workload(batch, n, dtype, input=name)
        for dtype, shapes in named.shapes.items()
        for name in dict.fromkeys(args.input or named.inputs)
        for batch, n in shapes
    ]


def _contests(session: Session, shown: Sequence[Target], groups: Sequence[_Group]) -> list[Contest]:
    columns = [session.columns.get(each.name) or Column.of(each) for each in shown]
    found = [each for named, workloads in groups for each in contests(columns, workloads, named)]
    return found if any(each.is_timed for each in found) else []


def _wants_grid(args: argparse.Namespace, device: Device) -> bool:
    if args.grid is not None:
        return bool(args.grid)
    chosen = args.target or args.n or args.batch or args.shape or args.operation or args.all_goals
    return device is Device.CUDA and not (chosen or args.set or args.input)


def _measure(session: Session, jobs: dict[Target, list[Workload]], label: str, folder: Folder) -> None:
    console = Console(stderr=True)
    unsaved = [target.name for target in jobs]
    try:
        for number, (target, workloads) in itertools.product(range(1, session.rounds + 1), jobs.items()):
            about = escape(printable(target.name))
            session.time(
                target,
                track(workloads, about, console=console, transient=True, disable=not console.is_terminal),
            )
            if number == session.rounds:  # no sooner, since a later round may find a result wrong
                _save(session.columns.get(unsaved.pop(0)), label, folder)
    finally:
        for name in unsaved:
            _save(session.columns.get(name), label, folder)
    if session.columns:
        session.find_ceilings(sorted({workload.dtype for each in jobs.values() for workload in each}))


def _save(column: Column | None, label: str, folder: Folder) -> None:
    if column and (record := column.record(label)).timings:
        folder.check([name := records.file_name(record)])
        folder.set_aside([name])
        folder.save([record])


def _publish(
    session: Session, contests: Sequence[Contest], sweep: goals.Sweep | None, folder: Folder
) -> None:
    lines = list(map(printable, tables.report(session, contests, sweep)))
    try:
        if contests:
            from chol_conformance.bench.plot import write_plot

            text, plot = (folder.path / name for name in _REPORTS)
            with folder.writing(*_REPORTS):
                disk.write(text, "\n".join([*lines, ""]).encode())
                with disk.naming(plot):
                    write_plot(contests, tables.setting(session), plot)
            recorded = any(column.record("").timings for column in session.columns.values())
            what = "Records, these tables" if recorded else "These tables"
            lines.append(printable(f"{what} and a plot are in {folder.path}"))
    finally:
        print(*lines, sep="\n")


def _judge_goals(found: Sequence[Contest]) -> ExitCode:
    verdicts = {verdict.met for contest in found for verdict in contest.verdicts()}
    if False in verdicts:
        return ExitCode.FINDING
    if any(verdict.met is None for contest in found if contest.named for verdict in contest.verdicts()):
        raise NothingRanError(
            "--require-goals could not judge a whole set. See the goals that are marked as not measured, and "
            "the lines that say what was skipped or left out."
        )
    if True not in verdicts:
        raise NothingRanError(
            "--require-goals judged nothing. Goals hold in float32 and float64, for chol over numpy, scipy, "
            "torch or jax, and for chol-torch-cuda or chol-cuda over torch-cuda; a set's speed goals hold "
            "only on a GPU. Name chol's target first."
        )
    return ExitCode.OK


def _shape(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9][0-9]{0,14}) ?x ?([1-9][0-9]{0,14})", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a batch and an order, such as 4096x64")
    return int(match[1]), int(match[2])
