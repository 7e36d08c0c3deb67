"""Confirming a run's faults outside the harness: a standalone script for each kind, run there and then."""

from __future__ import annotations

import math
import tempfile
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from chol_conformance.cases.making import with_repeats
from chol_conformance.judge import judge
from chol_conformance.model.case import Case, Scenario, Truth
from chol_conformance.records.record import Record, Result, Status
from chol_conformance.records.reproducers import Reproducer
from chol_conformance.replay.script import RACES, script_for
from chol_conformance.replay.shrinking import shrink, symptom
from chol_conformance.run import Attempt, Plan, Setting, try_case
from chol_conformance.targets import Target, resolve
from chol_conformance.worker import Worker

_SHORT = 8192  # numbers in an input
_TRIES = 3  # cases of one kind: a fault that depends on earlier calls may not show by itself
_RACE_RUNS = 10


@dataclass(frozen=True, slots=True)
class Kind:
    """A target's faults with one operation, family and cause."""

    target: str  # as the plan names it
    record: Record
    results: tuple[Result, ...]  # the smallest first


def kinds_without_script(plan: Plan, records: Iterable[Record], known: Iterable[Reproducer]) -> list[Kind]:
    named = {resolve(target).name: target for target in plan.targets}
    covered = {(each.target, each.case, each.cause) for each in known}
    kinds = []
    for record in records:
        groups = defaultdict(list)
        for result in record.results:
            if result.status.is_fault:
                groups[result.case.operation, result.case.family, symptom(result)].append(result)
        kinds += [
            Kind(named[record.target], record, tuple(sorted(results, key=lambda each: _size(each.case))))
            for results in groups.values()
            if not any((record.target, each.case.id, symptom(each)) in covered for each in results)
        ]
    return kinds


def confirm(kinds: Sequence[Kind], plan: Plan, setting: Setting) -> list[Reproducer | None]:
    """For each kind, a script that fails in `setting`, if one does."""
    by_target = defaultdict(list)
    for index, kind in enumerate(kinds):
        by_target[kind.target].append(index)

    def start(target: str) -> dict[int, Future[Reproducer | None]]:
        with Worker(resolve(target), setting.python, setting.variables, timeout=plan.timeout) as worker:
            return {
                i: pool.submit(
                    _first_to_fail,
                    kinds[i].record,
                    worker.target,
                    _failing_again(kinds[i], worker),
                    plan,
                    setting,
                )
                for i in by_target[target]
            }

    with threadpool_limits(1), ThreadPoolExecutor(plan.jobs) as pool:
        running = ChainMap(*pool.map(start, by_target))
    return [running[index].result() for index in range(len(kinds))]


def _size(case: Case) -> tuple[int, bool]:
    entries = math.prod(case.batch) * case.n * (case.rows + (case.columns or 0))
    return entries * (1 + ("complex" in case.dtype)), case.layout != "c"


def _failing_again(kind: Kind, worker: Worker) -> list[tuple[Case, Attempt]]:
    """Of the smallest cases, those that fail in the same way by themselves."""
    smallest = kind.results[0]
    tries = _TRIES if smallest.findings and _size(smallest.case)[0] <= _SHORT else 1
    if sound := _smallest_sound_case(kind):
        try_case(worker, sound)  # the worker tells that a process is unusable by a call that once worked
    attempts = [
        (result, try_case(worker, result.case, repeat=_RACE_RUNS if result.case.scenario in RACES else 1))
        for result in kind.results[:tries]
    ]
    return [
        (result.case, _shortened(attempt, worker) if result is smallest else attempt)
        for result, attempt in attempts
        if symptom(attempt.result) == symptom(result)
    ]


def _smallest_sound_case(kind: Kind) -> Case | None:
    passed = (
        result.case
        for result in kind.record.results
        if (result.status, result.truth, result.case.scenario) == (Status.PASS, Truth.FACTORS, Scenario.PLAIN)
        and result.case.operation is kind.results[0].case.operation
    )
    return min((case for case in passed if case.n > 1 and _size(case)[0]), key=_size, default=None)


def _shortened(attempt: Attempt, worker: Worker) -> Attempt:
    """A script holds its input, so a large one is shrunk, or traded for one that compresses."""
    case = attempt.trial.case
    if _size(case)[0] <= _SHORT or not attempt.result.findings:  # each crash costs a new process
        return attempt
    if trial := with_repeats(attempt.trial, worker.contract):
        outcome = worker.run(case, trial.calls)
        result = judge(trial, worker.contract, outcome)
        if symptom(result) == symptom(attempt.result):
            return Attempt(trial, outcome, result)
    return shrink(attempt, partial(try_case, worker))


def _first_to_fail(
    record: Record, target: Target, attempts: Iterable[tuple[Case, Attempt]], plan: Plan, setting: Setting
) -> Reproducer | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reproduce.py")
        for case, attempt in attempts:
            if not (script := script_for(attempt, target, plan.timeout)):
                continue
            path.write_text(script.source, encoding="utf-8")
            if script.reproduces(path, setting.python, {"OPENBLAS_NUM_THREADS": "1", **setting.variables}):
                cause = symptom(attempt.result)
                return Reproducer(record.target, case.id, cause, script.source, (record.label,), script.sign)
    return None
