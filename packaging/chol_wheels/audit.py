"""The part of `audit` that reads the wheels, and runs none of their code."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from chol.cuda import pins
from chol_wheels import hazards
from chol_wheels.family import Family, shown
from chol_wheels.findings import Finding, some
from chol_wheels.linker import Route
from chol_wheels.loading import diagnosis, libraries, refusals
from chol_wheels.loading.libraries import manylinux as manylinux_libraries
from chol_wheels.loading.supply import Resolver, Supply
from chol_wheels.loading.trace import How, Trace, trace
from chol_wheels.needs import likely_major, linked_majors

__all__ = ["Reading", "check", "likely_major", "linked_majors", "manylinux_libraries", "read"]


@dataclass(frozen=True, slots=True)
class Library:
    """One of NVIDIA's libraries that the family uses: `how`, from which `source`, and `found_by` what."""

    name: str
    how: How
    users: tuple[str, ...]
    source: str | None
    found_by: tuple[str, ...]

    def __str__(self) -> str:
        found = f", found by {some(self.found_by, 2)}" if self.found_by else ""
        return f"{self.name}: {self.how}; from {self.source or 'no requirement'}{found}"


@dataclass(frozen=True, slots=True)
class Examined:
    """What a verdict rests on. `skipped` gives the reason for each binary that was not judged."""

    binaries: int
    skipped: dict[str, str]
    libraries: tuple[Library, ...]
    preloading: tuple[str, ...]
    other_packages: tuple[str, ...]

    def lines(self) -> Iterator[str]:
        code = f", and the code that loads libraries in {some(self.preloading, 2)}" if self.preloading else ""
        yield f"Examined {self.binaries} {'binary' if self.binaries == 1 else 'binaries'}{code}."
        for reason, count in Counter(self.skipped.values()).items():
            yield f"  Not judged: {count} {reason}."
        if self.other_packages:
            yield f"  Not read: the code of {some(self.other_packages, 4)}, which the wheels require."
        yield from (f"  {library}" for library in self.libraries)
        if not self.libraries:
            yield "  No NVIDIA library is linked, or named where it could be opened."


@dataclass(frozen=True, slots=True)
class Reading:
    trace: Trace
    examined: Examined
    findings: tuple[Finding, ...]


def read(family: Family, allowed: Collection[str] = (), resolve: Resolver | None = None) -> Reading:
    """Judge a family. `allowed` are globs for libraries that something else provides.

    `resolve` is asked what the family's other requirements install, if a verdict turns on that.
    """
    followed = trace(family, Supply(family, resolve))
    uses = tuple(use for use in followed.uses if not pins.matches(use.name, allowed))
    judged = dataclasses.replace(followed, uses=uses)
    unmet = [use for use in diagnosis.unmet(judged) if use.name not in refusals.impostors(family)]
    if conflicts := list(hazards.conflicts(family)):  # then what they install is moot
        unmet = [use for use in unmet if not libraries.parts(use.name)]
    found = (
        *conflicts,
        *diagnosis.findings(judged, diagnosis.causes(judged, unmet)),
        *refusals.findings(followed),
        *hazards.findings(judged),
    )
    return Reading(followed, _examined(followed, allowed), found)


def check(family: Family, allowed: Collection[str] = ()) -> list[Finding]:
    """Every fault of the family that can be found with no package index."""
    return list(read(family, allowed).findings)


def _examined(followed: Trace, allowed: Collection[str]) -> Examined:
    family, rows = followed.family, []
    used = [
        use
        for use in followed.uses
        if libraries.is_nvidia(libraries.unhashed(use.name)) or libraries.is_driver(use.name)
    ]
    for name, how in sorted({(use.name, use.how) for use in used}):
        uses = [use for use in used if (use.name, use.how) == (name, how)]
        own = next((family.owners[use.path].name for use in uses if use.path in family.owners), None)
        if libraries.is_driver(name) and not own:
            source: str | None = "the driver"
        elif pins.matches(name, allowed):
            source = "elsewhere, as --allow says"
        else:
            source = own
            if not own and (supplied := followed.supply.source(name, anywhere=True)):
                source = supplied.distribution + ", which another package requires" * supplied.indirect
        routes = dict.fromkeys(str(use.via) for use in uses if use.via and use.via is not Route.LOADED)
        rows.append(
            Library(
                name, how, tuple(dict.fromkeys(shown(use.requester) for use in uses)), source, tuple(routes)
            )
        )
    preloading = tuple(dict.fromkeys(each.where for each in followed.sources.preloads))
    skipped = {shown(path): reason for path, reason in followed.skipped.items()}
    others = dict.fromkeys(
        each.name for each in followed.supply.outside if not libraries.is_nvidias(each.name)
    )
    return Examined(len(family.binaries), skipped, tuple(rows), preloading, tuple(others))
