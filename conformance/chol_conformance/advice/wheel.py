"""A wheel as a subject: the releases that it admits, and the routines that its binaries import."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from chol.cuda import pins
from chol_conformance.advice import questions, releases, routines
from chol_conformance.advice.releases import LIBRARIES
from chol_conformance.advice.subject import BOTH, CUDA, Bound, Subject, bounded
from chol_wheels import demands, family, needs, nvidia
from chol_wheels.elf import Binary
from chol_wheels.family import Family
from chol_wheels.loading import libraries, opened
from chol_wheels.symbols import table

_SYMBOL = re.compile(r"(cusolver|cublas)[A-Z]")
_NO_COMPUTATION = re.compile(r"Create|Destroy|Get|Set|Init|Logger|_bufferSize")
_MAY_PIN_CUDA = re.compile(r"^(torch|jax|tensorflow|cupy|nvmath)|-cu\d+$", re.IGNORECASE)


def of_wheel(path: Path, extras: Sequence[str] = (), python: str | None = None) -> Subject:
    with tempfile.TemporaryDirectory(prefix="chol-advise-") as folder:
        members = family.gather([path], Path(folder), extras)
        own = [each for name, each in members.binaries.items() if not nvidia.is_copy(name, each.soname)]
        imported = {name for each in own for name in each.symbols.undefined if _SYMBOL.match(name)}
        unseen = _unseen(own, imported)
        used = unseen | {name for name in LIBRARIES for each in imported if each.startswith(name)}
        subject = _admitted(path.name, members, own, bool(used), python)
        unfit = frozenset() if members.windows else _unfit(members)
    notes = list(subject.notes)
    if lost := [release for release in subject.admitted if release in unfit]:
        notes.append(f"It cannot load on {releases.spoken(lost)}; see `chol-wheels audit --range`.")
    if not used and subject.admitted:
        unseen = BOTH
    if unseen:
        names = " and ".join(label for name, label in LIBRARIES.items() if name in unseen)
        notes.append(f"What it calls in {names} cannot be seen, so every routine is assumed.")
    called, unknown = routines.of_symbols(name for name in imported if not _NO_COMPUTATION.search(name))
    if called:
        notes.append(f"Its binaries import {', '.join(sorted({routine for routine, _ in called}))}.")
    return replace(
        subject,
        admitted={release: which for release, which in subject.admitted.items() if release not in unfit},
        notes=tuple(notes),
        routines=None if unseen == BOTH else called | routines.of_libraries(unseen),
        unknown_imports=unknown,
        unfit=unfit,
    )


def _unseen(binaries: Sequence[Binary], imported: Collection[str]) -> frozenset[str]:
    """The libraries that are opened at run time, or linked with no sign of what for."""
    names = _opened(binaries)
    if all(map(_NO_COMPUTATION.search, imported)):
        names += [name for binary in binaries for name in (*binary.needed, *binary.delayed)]
    return BOTH.intersection(libraries.component(libraries.unhashed(name)) for name in names)


def _opened(binaries: Iterable[Binary]) -> list[str]:
    return [name for binary in binaries for each in opened.openings(binary) for name in each.names]


def _admitted(name: str, members: Family, own: Sequence[Binary], used: bool, python: str | None) -> Subject:
    copies = {
        component: path
        for path in sorted(members.binaries, key=len)
        if (component := libraries.component(libraries.unhashed(Path(path).name))) in LIBRARIES
        and component
        and "Lt" not in Path(path).name
    }
    if copies:
        versions = {each: re.search(r"\.so\.(\d+(\.\d+){2,})$", path) for each, path in copies.items()}
        if not all(versions.values()):
            return Subject(name, notes=("It holds its own copy of a library, whose version cannot be told.",))
        return questions.of_versions(name, {each: v[1] for each, v in versions.items() if v}, "It holds")
    bounds = {each: b for each in members.requirements if (b := Bound.of(each))}
    bounds = {each: b for each, b in bounds.items() if b.on in (pins.TOOLKIT, *LIBRARIES)}
    major = needs.likely_major(members, _opened(own))
    built_for = [Bound(CUDA, SpecifierSet(f"=={major}"), loose=True)] if used else []
    if bounds:
        return bounded(name, [*bounds.values(), *built_for], f"It requires {' and '.join(map(str, bounds))}.")
    if carriers := [each for each in members.others if _MAY_PIN_CUDA.search(each.name)]:
        resolved = questions.resolve(carriers, python or members.wheels[0].python_version)
        how = f"For {' and '.join(map(str, carriers))}, uv takes the newest"
        if (subject := questions.of_resolution(name, resolved, how)).package:
            return subject
    if not used:
        return Subject(name, notes=("It neither requires nor is seen to call cuSOLVER or cuBLAS.",))
    note = (
        f"It requires no cuSOLVER or cuBLAS, so its users may have any. For an extra, ask of '{name}[EXTRA]'."
    )
    return bounded(name, built_for, note)


def _unfit(members: Family) -> frozenset[str]:
    demand = demands.of(members, opened=False)
    distributions = {demand.entry.components[name].distribution: name for name in LIBRARIES}
    return frozenset(
        release
        for release in releases.of_major(demand.entry.major)
        for use in demand.uses
        if (name := distributions.get(use.distribution))
        and (provider := table.shipped()[use.distribution].get(pins.releases()[release][name]))
        and use.gap(provider)
    )
