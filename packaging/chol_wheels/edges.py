"""`audit --range`: do the symbols still meet at the edges of what the requirements admit?

Libraries gain symbols and rarely lose them, so an install breaks where a new library stands on an old one.
The edges are therefore: everything newest, everything oldest, and each library oldest with the rest newest.
"""

from __future__ import annotations

import bisect
import functools
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from chol.cuda import pins
from chol_wheels import archive, audit, elf, nvidia
from chol_wheels.family import Family, shown
from chol_wheels.findings import Finding, Kind
from chol_wheels.index import Index, Versions
from chol_wheels.linker import Link, Linker


@dataclass(frozen=True, slots=True)
class Break:
    """A library of the distribution `provider` that lacks `symbols`, or with no symbols is not there."""

    provider: str
    message: str
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Edge:
    """One install that the requirements admit, and what breaks in it."""

    name: str
    versions: Versions
    breaks: tuple[Break, ...]


@dataclass(frozen=True, slots=True)
class Proposal:
    """A change of requirements after which every edge holds."""

    add: tuple[str, ...]
    remove: tuple[str, ...] = ()

    def __str__(self) -> str:
        instead = f" in place of {' and '.join(self.remove)}" if self.remove else " as well"
        return f"Require {' and '.join(self.add)}{instead}; with that, every edge holds."


@dataclass(frozen=True, slots=True)
class Survey:
    edges: tuple[Edge, ...] = ()
    proposal: Proposal | None = None
    findings: tuple[Finding, ...] = ()


def survey(family: Family, index: Index) -> Survey:
    """Check the family at each edge and, if one breaks, look for a pin that holds."""
    surveyor = _Surveyor(family, index)
    requirements = [str(each) for each in family.requirements]
    if not surveyor.parts:
        return Survey()
    edges = list(surveyor.edges(requirements))
    if not edges:
        message = f"no set of {family.machine} wheels meets {', '.join(requirements)}."
        fix = f"Take the requirements from `chol-wheels pins --cuda {surveyor.entry.major}`."
        return Survey(findings=(Finding(Kind.UNSATISFIABLE, family.names, message, fix),))
    breaks = dict.fromkeys(each for edge in edges for each in edge.breaks)
    proposal = surveyor.propose(edges) if breaks else None
    fix = str(proposal or "No pin was found that holds. Build against a release that has wheels.")
    findings = (
        Finding(
            Kind.MISSING_SYMBOL if each.symbols else Kind.UNRESOLVED,
            family.names,
            each.message,
            fix,
            symbols=each.symbols,
        )
        for each in breaks
    )
    return Survey(tuple(edges), proposal, tuple(findings))


class _Surveyor:
    def __init__(self, family: Family, index: Index) -> None:
        self.family, self.index = family, index
        self.entry = pins.for_major(audit.likely_major(family))
        self.read_file = functools.cache(elf.read)
        needed = {name for binary in family.binaries.values() for name in binary.needed}
        owners = {owner.name for name in needed if (owner := self.entry.owner(name))}
        declared = nvidia.declared(family.requirements)
        # The components that loading the family brings in. An undeclared one is the plain audit's finding.
        self.parts = [
            component
            for component in self.entry.closure(sorted(owners))
            if nvidia.Part(self.entry.major, component.name) in declared
        ]

    def edges(self, requirements: Sequence[str]) -> Iterator[Edge]:
        """Each distinct edge of `requirements`; none if they conflict."""
        newest, oldest = (self.index.resolve(requirements, lowest=lowest) for lowest in (False, True))
        if newest is None or oldest is None:
            return
        installs: dict[str, Versions | None] = {"all newest": newest, "all oldest": oldest}
        for part in (part for part in self.parts if part.distribution in oldest):
            pin = f"{part.distribution}=={oldest[part.distribution]}"
            installs[f"oldest {part.name}, the rest newest"] = self.index.resolve([*requirements, pin])
        seen = []
        for name, install in installs.items():
            if install and (versions := self._relevant(install)) not in seen:
                seen.append(versions)
                yield Edge(name, versions, tuple(self._breaks(versions)))

    def propose(self, edges: Sequence[Edge]) -> Proposal | None:
        """The widest coherent pin that holds, found by checking candidates as the original was checked."""
        at_fault = {each.provider for edge in edges for each in edge.breaks}
        # cuDNN and NCCL are released apart from the toolkit; take the oldest version seen to hold.
        floors = []
        for part in self.parts:
            if part.specifier and part.distribution in at_fault:
                floors.append(f"{part.distribution}{part.specifier},>={edges[0].versions[part.distribution]}")
        for proposal in self._candidates(floors, at_fault):
            kept = [str(each) for each in self.family.requirements if str(each) not in proposal.remove]
            checked = list(self.edges([*kept, *proposal.add]))
            if checked and not any(edge.breaks for edge in checked):
                return proposal
        return None

    def _candidates(self, floors: list[str], at_fault: set[str]) -> Iterator[Proposal]:
        governed = [part for part in self.parts if part.specifier is None]
        if not at_fault & {part.distribution for part in governed}:
            yield Proposal(tuple(floors))
            return
        names = [part.name for part in governed]
        admitted = list(SpecifierSet(self.entry.toolkit).filter(pins.releases()))

        def holds(release: str) -> bool:
            install = self.index.resolve(self.entry.requirements(names, f"=={release}"), lowest=True)
            return install is not None and not any(self._breaks(self._relevant(install)))

        first = 0 if holds(admitted[0]) else bisect.bisect_left(admitted, True, lo=1, key=holds)
        if first == len(admitted):
            return
        toolkit = f">={admitted[first]},<{self.entry.major + 1}" if first else self.entry.toolkit
        add = (*self.entry.requirements(names, toolkit), *floors)
        yield Proposal(add)
        # The wheel's own bounds may shut out every release that holds.
        replaced = [each for each in self.family.requirements if self._is_replaced(each, names)]
        yield Proposal(add, tuple(map(str, replaced)))

    @staticmethod
    def _is_replaced(requirement: Requirement, names: list[str]) -> bool:
        part = nvidia.by_distribution(requirement.name)
        return part.name in names if part else requirement.extras <= set(names)

    def _relevant(self, install: Versions) -> Versions:
        names = (part.distribution for part in self.parts)
        return {name: install[name] for name in names if name in install}

    def _breaks(self, versions: Versions) -> Iterator[Break]:
        files: dict[str, Path] = {}
        owners: dict[str, str] = {}
        for part in (part for part in self.parts if part.distribution in versions):
            root = self.index.fetch(part.distribution, versions[part.distribution])
            for file in (root / part.folder).glob("*.so*"):
                path = archive.installed_path(file.relative_to(root).as_posix())
                files[path], owners[path] = file, part.distribution

        def read(path: str) -> elf.Binary | None:
            return self.family.binaries.get(path) or (self.read_file(files[path]) if path in files else None)

        def describe(path: str) -> str:
            if path not in owners:
                return shown(path)
            return f"{posixpath.basename(path)} of {owners[path]} {versions[owners[path]]}"

        # Whether the search paths lead to these files is the plain audit's question; here they are all found.
        linker = Linker(read, system={posixpath.basename(path): path for path in files})
        links = linker.load_each(self.family.binaries)
        for gap in linker.gaps(link for link in links if link.path in owners):
            message = f"{describe(gap.requester)} needs {gap}, which {describe(gap.provider)} lacks."
            yield Break(owners[gap.provider], message, gap.symbols)
        yield from self._absent([link for link in links if link.path is None], versions, describe)

    def _absent(
        self, links: list[Link], versions: Versions, describe: Callable[[str], str]
    ) -> Iterator[Break]:
        for link in links:
            if (owner := self.entry.owner(link.name)) and (version := versions.get(owner.distribution)):
                need = f"{describe(link.requester)} needs {link.name}"
                yield Break(owner.distribution, f"{need}, which {owner.distribution} {version} lacks.")
