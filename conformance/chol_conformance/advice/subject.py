"""What a question is about, and the CUDA releases that it admits."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from chol.cuda import pins
from chol_conformance.advice import releases
from chol_conformance.advice.releases import LIBRARIES

CUDA = "cuda"
BOTH = frozenset(LIBRARIES)


@dataclass(frozen=True, slots=True)
class Subject:
    """A requirement, a package, a wheel or an environment.

    Attributes:
        admitted: Each release whose cuSOLVER or cuBLAS its users may have, and which of the two.
        notes: Sentences on how that was found.
        open_ended: Whether it also admits releases newer than any known.
        routines: The pairs of a routine and a dtype that it calls; None for all.
        unknown_imports: The routines that it imports and the suite does not judge.
        unfit: The releases that lack something that it imports.
        frameworks: The targets' names for the frameworks that come with it, such as "torch".
        package: Whether another package settles its NVIDIA libraries.
    """

    name: str
    admitted: Mapping[str, frozenset[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    open_ended: bool = False
    routines: frozenset[tuple[str, str]] | None = None
    unknown_imports: tuple[str, ...] = ()
    unfit: frozenset[str] = frozenset()
    frameworks: frozenset[str] = frozenset()
    package: bool = False


@dataclass(frozen=True, slots=True)
class Bound:
    """A requirement on CUDA, or on one component of it.

    Attributes:
        on: "cuda", "cuda-toolkit", or a component such as "cusolver".
        major: The CUDA major version that its name implies.
        loose: Whether a version stands for all that begin with it, so that 12.8 takes in 12.8.1.
    """

    on: str
    specifier: SpecifierSet
    major: int | None = None
    loose: bool = False

    @classmethod
    def of(cls, requirement: Requirement) -> Bound | None:
        name = canonicalize_name(requirement.name)
        if name in (CUDA, pins.TOOLKIT, *LIBRARIES):
            return cls(name, requirement.specifier, loose=name != pins.TOOLKIT)
        for major, entry in pins.table().items():
            for component in entry.closure(["cusolver"]):
                if component.distribution == name:
                    return cls(component.name, requirement.specifier, major)
        return None

    @classmethod
    def exactly(cls, library: str, version: str) -> Bound:
        return cls(library, SpecifierSet(f"=={version}"), loose=True)

    def admits(self, release: str, *, successor: bool = False) -> bool:
        """Whether it admits the release or, with `successor`, a later one that is otherwise like it."""
        if self.major not in (None, releases.major(release)):
            return False
        parts = Version(pins.releases()[release].get(self.on, release)).release
        if successor:
            parts = (*parts[:-1], parts[-1] + 1)
        return all(each.contains(self._as_seen_by(each, parts)) for each in self.specifier)

    def _as_seen_by(self, clause: Specifier, parts: tuple[int, ...]) -> str:
        cut = self.loose and clause.operator != "~=" and re.fullmatch(r"[\d.]+", clause.version)
        return ".".join(map(str, parts[: clause.version.count(".") + 1] if cut else parts))


def admitted_by(bounds: Sequence[Bound]) -> dict[str, frozenset[str]]:
    """The releases that meet the bounds, and those of which only one library does."""

    def meets(release: str, *names: str) -> bool:
        return all(bound.admits(release) for bound in bounds if bound.on in names)

    majors = {bound.major for bound in bounds} - {None}
    known = [r for r in pins.releases() if meets(r, CUDA) and (not majors or releases.major(r) in majors)]
    if any(bound.on == pins.TOOLKIT for bound in bounds):
        installed = [pins.toolkit_components(release) for release in known if meets(release, pins.TOOLKIT)]
        known = [release for release in known if pins.releases()[release] in installed]
    admitted = {release: BOTH for release in known if meets(release, *LIBRARIES)}
    whole = list(admitted)
    # Bounds on each library let an installer pair them as no release did.
    for library in LIBRARIES if {bound.on for bound in bounds} >= BOTH else ():
        covered = {pins.releases()[release][library] for release in whole}
        for release in known:
            if meets(release, library) and pins.releases()[release][library] not in covered:
                admitted[release] = frozenset({library})
    return {release: admitted[release] for release in releases.in_order(admitted)}


def bounded(name: str, bounds: Sequence[Bound], *notes: str) -> Subject:
    newest = list(pins.releases())[-1]
    open_ended = all(bound.admits(newest, successor=True) for bound in bounds)
    return Subject(name, admitted_by(bounds), notes, open_ended)
