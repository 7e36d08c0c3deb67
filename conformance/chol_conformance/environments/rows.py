"""A row: CUDA libraries over a Python, and running a plan there."""

from __future__ import annotations

import functools
import itertools
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from chol import __version__
from chol.cuda import devices
from chol.cuda.search import VARIABLE
from chol.errors import InputError, UnavailableError
from chol_conformance import records, targets
from chol_conformance.environments import libraries, pythons
from chol_conformance.environments.installer import IndexAccessError, Installer
from chol_conformance.environments.libraries import CudaLibraries
from chol_conformance.environments.pythons import Python
from chol_conformance.invocation import NO_OPTIONS, ReplayOptions
from chol_conformance.records.record import Record
from chol_conformance.run import Plan, Run, Setting, fingerprint
from chol_conformance.run.folder import Folder
from chol_conformance.run.preflight import why_misnamed
from chol_conformance.run.watch import carry_out, waiting
from chol_conformance.worker.availability import NO_GPU
from chol_conformance.worker.paths import without_absolute_paths


@dataclass(frozen=True, slots=True)
class Row:
    label: str
    cuda: CudaLibraries | None = None
    python: Python | None = None


@dataclass(frozen=True, slots=True)
class RowResults:
    records: tuple[Record, ...]
    notes: tuple[str, ...] = ()
    reused: bool = False
    replay: ReplayOptions = NO_OPTIONS
    index_error: IndexAccessError | None = None  # it could not be installed, through no fault of its own


def cross(cudas: Sequence[CudaLibraries], interpreters: Sequence[Python]) -> list[Row]:
    """Every pair from the two axes, of which one may be empty. No two rows share a label."""
    pairs = itertools.product(dict.fromkeys(cudas) or [None], dict.fromkeys(interpreters) or [None])
    seen: Counter[str] = Counter()
    rows = []
    for cuda, python in pairs:
        label = " + ".join(axis.label for axis in (cuda, python) if axis)
        seen[label] += 1
        rows.append(Row(label if seen[label] == 1 else f"{label} ({seen[label]})", cuda, python))
    return rows


def default_targets(rows: Sequence[Row]) -> list[str]:
    """The targets that the axes bear on."""
    chosen = list(targets.catalog())
    packages = {(row.python.package or "").lower() for row in rows if row.python}
    imports = {package.partition("-")[0].partition("_")[0] for package in packages}
    if any(row.cuda for row in rows):
        # Frameworks bring their own cuSOLVER, so they take part only when named or installed for the purpose.
        ours = imports | {"chol", "cusolver", "cublas"}
        chosen = [target for target in chosen if target.device is targets.Device.CUDA]
        chosen = [target for target in chosen if target.name.partition("-")[0] in ours]
        chosen = [target for target in chosen if target.arrays in imports | {"cupy"}]
    of_package = [target for target in chosen if target.name.partition("-")[0] in imports]
    return [target.name for target in of_package or chosen]


def run_row(
    row: Row,
    plan: Plan,
    installer: Installer,
    folder: Folder | None = None,
    *,
    reuse: bool = True,
    matrix_words: Sequence[str] = (),
) -> RowResults:
    """Whatever goes wrong with the row's environment ends up in its records."""
    if not devices() and all(targets.resolve(spec).device is targets.Device.CUDA for spec in plan.targets):
        # Said before gigabytes are downloaded for nothing.
        return _failed(row, plan, dict.fromkeys(plan.targets, NO_GPU), folder)
    try:
        with waiting(f"Preparing {row.label}"):
            place = row.cuda.provide(installer) if row.cuda else None
            python = row.python.provide(installer) if row.python else None
            files = libraries.files_at(place).values() if place else ()
            packages = pythons.state_of(python or Path(sys.executable))
            state = fingerprint.digest(fingerprint.of_files(*files), packages, devices())
    except UnavailableError as error:
        failed = _failed(row, plan, dict.fromkeys(plan.targets, without_absolute_paths(str(error))), folder)
        return replace(failed, index_error=error if isinstance(error, IndexAccessError) else None)
    replay = ReplayOptions.of(python, plan.timeout, matrix_words, place)
    if folder and reuse and (earlier := _earlier(folder, state)):
        return RowResults(earlier, reused=True, replay=replay)
    if folder:
        folder.replay_with(replay)
        folder.clear()

    asked = libraries.versions_at(place) if place else {}
    setting = Setting(python, {VARIABLE: str(place)} if place else {}, row.label)
    run = Run(plan, setting, functools.partial(_verified, asked))
    carry_out(run, folder)
    results = tuple(run.records())
    if not results:
        return _failed(row, plan, run.left_out, folder)
    if folder and not any(record.gap for record in results):
        folder.finish(state)
    return RowResults(results, tuple(run.notes()), replay=replay)


def refuse_misnamed(rows: Sequence[Row], plan: Plan, installer: Installer) -> None:
    """Raise if a named function exists in no row's Python. One release may well lack it."""
    mistake = None
    for python in dict.fromkeys(row.python for row in rows):
        with suppress(UnavailableError), waiting("Looking for the targets"):
            if not (mistake := why_misnamed(plan, python.provide(installer) if python else None)):
                return
    if mistake:
        raise UnavailableError(str(mistake))


def _verified(asked: dict[str, str | None], record: Record) -> Record:
    """Results that came from another library must not stand under this row's label."""
    problem = record.environment and libraries.mismatch(asked, record.environment)
    return replace(record, results=(), unavailable=problem) if problem else record


def _earlier(folder: Folder, state: str) -> tuple[Record, ...]:
    try:
        return tuple(map(records.read, folder.finished(state)))
    except InputError:
        return ()


def _failed(row: Row, plan: Plan, reasons: dict[str, str], folder: Folder | None) -> RowResults:
    failures = tuple(
        Record(
            targets.resolve(spec).name,
            plan.suite,
            __version__,
            environment=None,
            label=row.label,
            shard=plan.shard,
            unavailable=reasons[spec],
        )
        for spec in (plan.targets[:1] if plan.optional else plan.targets)
    )
    if folder:
        folder.clear()
        folder.save(failures)
    return RowResults(failures)
