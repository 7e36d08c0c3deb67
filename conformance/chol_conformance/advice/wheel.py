"""A wheel as a subject: the releases that it admits, and the routines that its binaries import."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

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
_COPY = re.compile(r"(?:lib)?(cusolver|cublas)(?:\.so\.(\d+(?:\.\d+){2,})|\.so[.\d]*|64_\d+\.dll)")
_TELLING = (*LIBRARIES, "cudart")  # libcusolver.so.11 is in CUDA 11 and 12 alike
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
    unseen = unseen if used else BOTH
    if unseen and subject.admitted:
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
    if held := _held(name, members):
        return held
    linked = {each for binary in own for each in binary.needed if libraries.component(each) in _TELLING}
    if foreign := sorted(each for each in linked if not libraries.parts(each)):
        return Subject(name, notes=(f"It links {foreign[0]}, which is of a CUDA that has no records.",))
    bounds = _bounds(members.requirements)
    built_for = _built_for(members, own)
    if bounds:
        return bounded(name, [*bounds.values(), *built_for], f"It requires {' and '.join(map(str, bounds))}.")
    if carriers := [each for each in members.others if _MAY_PIN_CUDA.search(each.name)]:
        resolved = questions.resolve(carriers, python or members.wheels[0].python_version)
        how = f"For {' and '.join(map(str, carriers))}, uv takes the newest"
        if (subject := questions.of_resolution(name, resolved, how)).package:
            return subject
    optional = _bounds(members.wheels[0].requirements)
    # Cython compresses its strings, so a file's name may be the only sign that it opens a library.
    named = any(library in path for path in members.files for library in LIBRARIES)
    if not (used or optional or named):
        return Subject(name, notes=("It neither requires nor is seen to call cuSOLVER or cuBLAS.",))
    note = "It requires no cuSOLVER or cuBLAS, so its users may have any."
    lines = (str(each.marker) for each in optional)
    if extras := sorted({extra for line in lines for extra in re.findall(r'extra == "(.+?)"', line)}):
        note += f" For the range of its extra, add [{extras[0]}] to its path."
    return bounded(name, built_for, note)


def _bounds(requirements: Iterable[Requirement]) -> dict[Requirement, Bound]:
    found = {each: Bound.of(each) for each in requirements}
    return {each: bound for each, bound in found.items() if bound and bound.on in (pins.TOOLKIT, *LIBRARIES)}


def _built_for(members: Family, own: Sequence[Binary]) -> list[Bound]:
    """The CUDA major version that it links, or else names, or else opens; none if that is not plain."""
    (wheel,) = members.wheels
    opening = (parts for name in _opened(own) if len(parts := libraries.parts(name)) == 1)
    majors = (
        set(needs.linked_majors(members))
        or set(map(int, re.findall(r"cu(?:da)?(\d\d)", wheel.name)))
        or {parts[0].major for parts in opening}
    )
    return [Bound(CUDA, SpecifierSet(f"=={major}"), loose=True) for major in majors if len(majors) == 1]


def _held(name: str, members: Family) -> Subject | None:
    """The subject, if the wheel holds its own copies of the libraries."""
    files = (libraries.unhashed(Path(path).name) for path in members.binaries)
    copies = [match for file in files if (match := _COPY.fullmatch(file))]
    if not copies:
        return None
    versions = {match[1]: match[2] for match in copies if match[2]}
    if part := nvidia.by_distribution(members.wheels[0].name):
        versions = {part.name: str(parse_wheel_filename(name)[1])}
    if versions.keys() != {match[1] for match in copies}:
        return Subject(name, notes=("It holds its own copy of a library, whose version cannot be told.",))
    return questions.of_versions(name, versions, "It holds")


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
