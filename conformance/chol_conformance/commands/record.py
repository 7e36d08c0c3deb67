"""Record a CUDA release, and add it to a history that `advise` and `compare` read.

It runs the quick suite of every operation on NVIDIA's bare routines. For each kind of fault that the history
has no standalone script for, it writes one and runs it.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from chol.cuda.search import VARIABLE
from chol.errors import ExitCode, InputError
from chol_conformance import cases, disk, operations, targets
from chol_conformance.commands import axes, options
from chol_conformance.environments.installer import Installer
from chol_conformance.environments.libraries import CudaLibraries
from chol_conformance.environments.rows import Row, run_row
from chol_conformance.records import history, reproducers
from chol_conformance.run import Plan, Setting
from chol_conformance.run.plan import usable_cores
from chol_conformance.run.verdict import tally
from chol_conformance.run.watch import say, waiting
from chol_wheels import releases


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cuda", action="append", dest="cudas", default=[], metavar="RELEASE", help="to install, as 13.5.1")
    add(
        "--cusolver",
        action="append",
        dest="cudas",
        type=Path,
        metavar="PATH",
        help="a folder that holds a release's libraries or unpacked wheels",
    )
    add("--target", action="append", default=[], metavar="T", help="in place of the bare routines")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the history; it is made if need be")
    add(
        "-j", "--jobs", type=options.count, metavar="N", help="workers at a time (default: one for each core)"
    )
    axes.add_wheelhouse(parser)


def execute(args: argparse.Namespace) -> int:
    if not args.cudas:
        raise InputError("name a release with --cuda, or its libraries with --cusolver.")
    named = tuple(dict.fromkeys(args.target)) or _bare_routines()
    for name in named:
        targets.resolve(name)
    everything = operations.named(["all"])
    plan = Plan(
        named,
        tuple(cases.suite("quick", everything)),
        jobs=args.jobs or usable_cores(),
        known_faults=False,
        operations=everything,
    )
    cudas = [_as_a_release(cuda) for cuda in axes.cudas(args)]
    with disk.naming(args.output):
        args.output.mkdir(parents=True, exist_ok=True)
    added = [_record(cuda, plan, Installer(args.wheelhouse), args.output) for cuda in cudas]
    return ExitCode.OK if all(added) else ExitCode.ENVIRONMENT


def _bare_routines() -> tuple[str, ...]:
    """In their default math mode."""
    bare = [target for target in targets.catalog() if target.library == "cusolver"]
    return tuple(target.name for target in bare if "math_mode" not in target.setting)


def _as_a_release(cuda: CudaLibraries) -> CudaLibraries:
    """Patch releases that share their libraries go by the last of them."""
    if not cuda.label.startswith("CUDA "):
        raise InputError(
            f"{cuda.place} does not hold the cuSOLVER and cuBLAS of one known CUDA release. "
            "Name a release with --cuda, or judge these libraries with `matrix --cusolver`."
        )
    return replace(cuda, label=f"CUDA {releases.resolve(cuda.label.removeprefix('CUDA '))}")


def _record(cuda: CudaLibraries, plan: Plan, installer: Installer, folder: Path) -> bool:
    """Whether every target ran to the end. Those that did are added."""
    from chol_conformance.replay.confirmation import confirm, kinds_without_script

    console = Console()
    found = run_row(Row(cuda.label, cuda), plan, installer).records
    for gap in dict.fromkeys(record.gap for record in found if record.gap):
        stopped = ", ".join(record.target for record in found if record.gap == gap)
        say(console, f"{cuda.label}: cannot run {stopped}: {gap}", "red")
    if not (whole := [record for record in found if not record.gap]):
        return False
    lock = FileLock(folder / ".chol-record.lock")
    with lock:
        history.add(folder, whole)
    say(console, f"{cuda.label}: added {tally(whole)}", "bold")

    kinds = kinds_without_script(plan, whole, reproducers.read(folder))
    with waiting(f"Running {len(kinds)} standalone scripts"):
        scripts = confirm(kinds, plan, Setting(None, {VARIABLE: str(cuda.provide(installer))}, cuda.label))
    with lock:
        reproducers.write(folder, [*reproducers.read(folder), *filter(None, scripts)])
    say(
        console,
        f"  {sum(map(bool, scripts))} of {len(kinds)} new kinds of fault show in a standalone script.",
    )
    for kind, script in zip(kinds, scripts, strict=True):
        if script is None:
            say(console, f"  Not shown: {kind.record.target} on {kind.results[0].case.id}", "yellow")
    return len(whole) == len(found)
