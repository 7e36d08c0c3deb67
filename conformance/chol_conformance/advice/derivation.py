"""From records to the list of faults."""

from __future__ import annotations

import functools
import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from chol.cuda import pins
from chol_conformance import records
from chol_conformance.advice import choice, declarations, presence, releases, routines
from chol_conformance.advice.choice import Choice
from chol_conformance.advice.declarations import Declaration
from chol_conformance.advice.fault import Fault, Presence
from chol_conformance.advice.harm import Harm, harm_of, harm_of_check
from chol_conformance.advice.presence import Run, Sighting
from chol_conformance.advice.routines import EVERYTHING, Scope
from chol_conformance.expectations.entry import versions_of
from chol_conformance.expectations.shipped import is_third_party
from chol_conformance.model.case import DTYPES, Case, Scenario
from chol_conformance.model.verdict import Result, Status
from chol_conformance.records import Record
from chol_conformance.records import history as stored
from chol_conformance.records import reproducers as scripts
from chol_conformance.records.reproducers import Reproducer

_Key = Declaration | tuple[str, str, str]  # or else a target, an operation and a cause
_LIBRARIES = releases.LIBRARIES | {
    "cupy": "CuPy", "jax": "JAX", "mlx": "MLX", "numpy": "NumPy", "scipy": "SciPy", "torch": "PyTorch",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class FaultList:
    """What some records show.

    Attributes:
        faults: The worst harm first, and then the most cases.
        releases: Those recorded, oldest first. A record of no CUDA release goes by its label.
        unrecorded: The declared faults that were met only outside the records.
        routines: For each release on which bare routines ran, those that did.
        whole: Those of these releases on which every routine was tried. The others only place a fault's
            edges, and are never recommended.
    """

    faults: tuple[Fault, ...]
    releases: tuple[str, ...]
    cards: tuple[str, ...]
    unrecorded: tuple[Fault, ...]
    routines: Mapping[str, frozenset[str]]
    whole: tuple[str, ...]
    _members: Mapping[tuple[str, Case, str], Fault] = field(repr=False)

    @property
    def nvidia(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.nvidia]

    def safest(self) -> dict[int, Choice]:
        """For each CUDA major version on which bare routines ran."""
        found = {major: choice.safest(self.nvidia, self.whole, major) for major in pins.table()}
        return {major: each for major, each in found.items() if each}

    def of(self, target: str, result: Result) -> Fault | None:
        """The fault that one of the records' results belongs to."""
        return self._members.get((target, result.case, result.cause))


@functools.cache
def history() -> tuple[Record, ...]:
    """The shipped records."""
    return tuple(stored.read(measurements=False))


@functools.cache
def shipped() -> FaultList:
    return derive(history())


def derive(
    found: Iterable[Record], *, reproducers: Sequence[Reproducer] | None = None, scope: Scope = EVERYTHING
) -> FaultList:
    """The faults in these records, with the shipped reproducers unless others are given."""
    runs = [(Run.of(record), record) for record in found if record.results]
    groups, dtypes = _grouped(runs, scope)
    results = _witness_results(runs, (each for group in groups.values() for each in group))
    names = releases.in_order(run.release for run, _ in runs)
    available = scripts.read(records.BASELINES) if reproducers is None else reproducers
    faults = []
    members: dict[tuple[str, Case, str], Fault] = {}
    for key, group in groups.items():
        fault = _fault(key if isinstance(key, Declaration) else None, group, results, names, available)
        faults.append(replace(fault, possible_dtypes=tuple(each for each in DTYPES if each in dtypes[key])))
        members |= {(each.run.target, each.result.case, each.result.cause): faults[-1] for each in group}
    others = (_unrecorded(each) for each in declarations.declared() if each not in groups)
    tried, ran = (_routines(runs, scope, unsupported=each) for each in (True, False))
    widest = max(tried.values(), key=len, default=frozenset())
    cards = {record.environment.gpu for _, record in runs if record.environment}
    return FaultList(
        tuple(sorted(faults, key=lambda fault: (fault.harm, -fault.cases, fault.id))),
        names,
        tuple(sorted(filter(None, cards))),
        tuple(
            sorted(
                (f for f in others if f and scope.dtypes_of(f.target, f.case.operation)), key=lambda f: f.harm
            )
        ),
        ran,
        tuple(release for release in ran if tried[release] >= widest),
        members,
    )


def _grouped(
    runs: Sequence[tuple[Run, Record]], scope: Scope
) -> tuple[Mapping[_Key, list[Sighting]], Mapping[_Key, set[str]]]:
    """Each fault's sightings, and the dtypes in which it may be met.

    Dtypes choose the faults and not their releases, since one dtype's few cases can pass by luck.
    """
    groups: dict[_Key, list[Sighting]] = defaultdict(list)
    shown: dict[tuple[_Key, str], dict[Case, Record]] = defaultdict(dict)
    for run, record in runs:
        framework = _framework(record)
        for result in record.faults:
            case = result.case
            if scope.dtypes_of(run.target, case.operation):
                covering = declarations.covering(run.target, record.environment, result)
                key = covering[0] if covering else (run.target, case.operation.value, result.cause)
                groups[key].append(Sighting(run, result, framework))
                shown[key, run.target][case] = record
    possible: dict[_Key, set[str]] = {}
    for (key, target), cases in shown.items():
        dtypes = _possible_dtypes(key, target, cases)
        if any(dtypes.intersection(scope.dtypes_of(target, o)) for o in {case.operation for case in cases}):
            possible.setdefault(key, set()).update(dtypes)
        else:
            groups[key] = [each for each in groups[key] if each.run.target != target]
    return {key: groups[key] for key in possible}, possible


def _possible_dtypes(key: _Key, target: str, shown: Mapping[Case, Record]) -> set[str]:
    """The suite samples dtypes, so one is cleared only by a matrix that fails in another, at that size."""

    def matrix(case: Case) -> tuple[object, ...]:
        return case.operation, case.family, case.pivot, case.rows, case.n

    def is_declared(case: Case) -> bool:
        return not isinstance(key, Declaration) or any(
            each.names_target(target) and each.names_case(case.id) for each in key.patterns
        )

    seen = {case.dtype for case in shown}
    doubted = {d for d in set(DTYPES) - seen if any(is_declared(replace(case, dtype=d)) for case in shown)}
    matrices = set(map(matrix, shown))
    searched = {id(record): record for record in shown.values() if doubted}.values()
    passed = (result.case for record in searched for result in record.results if result.status is Status.PASS)
    return seen | (
        doubted - {case.dtype for case in passed if matrix(case) in matrices and is_declared(case)}
    )


def _witness_results(runs: Sequence[tuple[Run, Record]], sightings: Iterable[Sighting]) -> presence.Results:
    """What each run made of the cases on which its target failed anywhere."""
    wanted = defaultdict(set)
    for each in sightings:
        wanted[each.run.target].add(each.result.case.id)
    results: dict[Run, dict[Case, Result]] = defaultdict(dict)
    for run, record in runs:
        if cases := wanted.get(run.target):
            results[run] |= {result.case: result for result in map(record.result, cases) if result}
    return results


def _routines(
    runs: Sequence[tuple[Run, Record]], scope: Scope, *, unsupported: bool
) -> dict[str, frozenset[str]]:
    """For each release, the routines that have a result; with `unsupported`, even if that is all it says."""
    ran: dict[str, set[str]] = defaultdict(set)
    for run, record in runs:
        for operation, routine in routines.of_target(run.target).items():
            dtypes = scope.dtypes_of(run.target, operation) if releases.is_release(run.release) else ()
            asked = (r for r in record.results if r.case.operation == operation and r.case.dtype in dtypes)
            if dtypes and any(unsupported or result.status is not Status.UNSUPPORTED for result in asked):
                ran[run.release].add(routine)
    return {release: frozenset(ran[release]) for release in releases.in_order(ran)}


def _fault(
    declaration: Declaration | None,
    sightings: list[Sighting],
    results: presence.Results,
    names: Sequence[str],
    available: Sequence[Reproducer],
) -> Fault:
    # A framework runs on few releases, and hides `info`, so the bare routines decide where they can.
    bare = [each for each in sightings if each.routine]
    deciding = bare or sightings
    harm = min(harm_of(each.result) for each in deciding)
    worst = [each for each in deciding if harm_of(each.result) is harm]
    smallest = min(worst, key=lambda each: _size(each.result.case))
    target, result = smallest.run.target, smallest.result
    present = presence.by_release(deciding, results, names)
    words = declaration or _undeclared(smallest, deciding)
    return Fault(
        words.id,
        words.summary,
        words.trigger,
        _library(declaration.target if declaration else target),
        harm,
        target,
        result.case,
        nvidia=bool(bare),
        declared=declaration is not None,
        routines=tuple(sorted({each.routine for each in sightings if each.routine})),
        targets=tuple(sorted({each.run.target for each in sightings})),
        operations=tuple(sorted({each.result.case.operation.value for each in deciding})),
        dtypes=tuple(filter({each.result.case.dtype for each in deciding}.__contains__, DTYPES)),
        links=words.links,
        result=result,
        cases=len({(each.run.target, each.result.case) for each in sightings}),
        presence=present,
        spans=tuple(presence.spans(present)),
        reproducer=_reproducer(available, (worst, deciding, sightings), present),
        seen=", ".join(sorted({each.framework for each in sightings if each.framework})),
    )


def _size(case: Case) -> tuple[int, bool, bool, str]:
    entries = math.prod(case.batch) * case.rows * (case.n + (case.columns or 0))
    return entries, case.scenario is not Scenario.PLAIN, case.layout != "c", case.id


def _reproducer(
    available: Sequence[Reproducer], choices: Iterable[Sequence[Sighting]], present: Mapping[str, Presence]
) -> Reproducer | None:
    """The smallest script of the first of `choices` that has one which failed where the fault was seen."""
    for sightings in choices:
        shown = {(each.run.target, each.result.case.id, each.result.cause) for each in sightings}
        fitting = [
            each
            for each in available
            if (each.target, each.case, each.cause) in shown
            and any(present.get(release) is Presence.SEEN for release in failing_releases(each))
        ]
        if fitting:
            return min(fitting, key=lambda each: (_size(Case.parse(each.case)), each.target))
    return None


def failing_releases(reproducer: Reproducer) -> tuple[str, ...]:
    """The releases on which a script was run and failed."""
    names = (label.removeprefix("CUDA ") for label in reproducer.failed_on)
    return releases.in_order(releases.representative(n) if releases.is_release(n) else n for n in names)


def _undeclared(smallest: Sighting, sightings: Sequence[Sighting]) -> Declaration:
    target, result = smallest.run.target, smallest.result
    name = re.sub(r"[^a-z0-9]+", "-", f"{target}-{result.case.operation}-{result.cause}".lower()).strip("-")
    if not name.startswith(f"{target}-"):  # unlike targets must keep unlike ids
        name += "-" + hashlib.sha256(target.encode(errors="backslashreplace")).hexdigest()[:6]
    observed = result.findings[0].observed if result.findings else result.detail.partition("\n")[0]
    families = sorted({each.result.case.family for each in sightings})
    more = f" and {len(families) - 3} more" if len(families) > 3 else ""
    return Declaration(
        name,
        f"{smallest.routine or target} has a fault that no one has described: {result.cause} ({observed}).",
        f"matrices of the {'families' if families[1:] else 'family'} {', '.join(families[:3])}{more}",
        patterns=(),
    )


def _unrecorded(declaration: Declaration) -> Fault | None:
    if (case := declaration.example) is None:
        return None
    target = declaration.target
    routine = routines.called(target, case.operation)
    checks = (check for pattern in declaration.patterns for check in pattern.check)
    return Fault(
        declaration.id,
        declaration.summary,
        declaration.trigger,
        _library(target),
        Harm.BLEMISH if declaration.blemish else min(map(harm_of_check, checks)),
        target,
        case,
        nvidia=routine is not None,
        routines=(routine,) if routine else (),
        targets=(target,),
        operations=(case.operation.value,),
        links=declaration.links,
        seen=declaration.seen,
    )


def _framework(record: Record) -> str | None:
    """Such as "PyTorch 2.11.0", if the target is a library's own function."""
    name = record.target.partition("-")[0]
    if name in releases.LIBRARIES or not is_third_party(record.target):
        return None
    return next((f"{_library(name)} {v}" for v in versions_of(name, record.environment) if v), None)


def _library(target: str) -> str:
    return _LIBRARIES.get(target.partition("-")[0], target) if is_third_party(target) else target
