"""Faults among the environment's own wheels: a file or a wheel is missing, out of reach or too old."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chol_wheels import advice, nvidia
from chol_wheels.doctor import preloads
from chol_wheels.doctor.environment import Environment
from chol_wheels.findings import Finding, Kind, Severity
from chol_wheels.installation import Package
from chol_wheels.linker import Link


def check(environment: Environment) -> Iterator[Finding]:
    yield from _broken_files(environment)
    yield from _absent_wheels(environment)
    for package in environment.users:
        yield from _unreached(environment, package)
    yield from _missing_symbols(environment)


def _broken_files(environment: Environment) -> Iterator[Finding]:
    for path, part in environment.own.items():
        if not environment.read(path):
            package = environment.wheels[part]
            message = f"{path} is {'damaged' if Path(path).exists() else 'missing'}."
            yield Finding(Kind.UNRESOLVED, package.name, message, environment.reinstall([package]))


def _absent_wheels(environment: Environment) -> Iterator[Finding]:
    for package, requirement in environment.in_force:
        part = nvidia.by_distribution(requirement.name)
        if part and part not in environment.wheels:
            needs = [
                link for link in environment.links if part in nvidia.providers(link.name) and not link.path
            ]
            message = f"it is not installed, and {package} requires it"
            message += f": {needs[0].name} will not be found." if needs else "."
            fix = advice.add(environment.installation, [part])
            severity = Severity.ERROR if needs else Severity.WARNING
            yield Finding(Kind.UNRESOLVED, part.component.distribution, message, fix, severity)


def _unreached(environment: Environment, package: Package) -> Iterator[Finding]:
    """A package's needs that no search path meets, and that no absent wheel explains."""
    wheels, majors = environment.wheels, {part.major for part in environment.wheels}
    absent = {nvidia.by_distribution(each.name) for _, each in environment.in_force} - wheels.keys()
    required = [each for owner, each in environment.in_force if owner is package]
    pathfinder = any(canonicalize_name(each.name) == "cuda-pathfinder" for each in required)
    stranded = []
    for link in environment.links:
        parts = nvidia.providers(link.name)
        if (
            link.path
            or environment.owners.get(link.requester) is not package
            or not parts
            or absent & set(parts)
        ):
            continue
        declared = [part for part in parts if part in nvidia.declared(required)]
        need = f"{posixpath.basename(link.requester)} of {package} needs {link.name}"
        part = max(declared or parts, key=lambda part: part.major in majors)
        if declared and part not in wheels:
            message = f"{need}, and {part.component.distribution} is not installed."
            fix = environment.installation.command("install", map(_bare, filter(nvidia.is_nvidia, required)))
            yield Finding(Kind.UNRESOLVED, part.component.distribution, message, fix)
        elif environment.own_copy(link):
            stranded.append(link)
        elif not pathfinder and not wheels.keys() & set(parts):  # with it, a library may well be optional
            message = f"{need}, which is not installed, and which it does not require."
            fix = advice.add(environment.installation, [part])
            yield Finding(Kind.UNRESOLVED, package.name, message, fix, Severity.WARNING)
    if stranded:
        yield from _not_preloaded(
            environment, package, list(preloads.unmet(package, stranded, environment.read))
        )


def _not_preloaded(environment: Environment, package: Package, links: list[Link]) -> Iterator[Finding]:
    if links:
        folders = dict.fromkeys(posixpath.dirname(environment.own_copy(link) or "") for link in links)
        first, others = links[0], {link.requester for link in links} - {links[0].requester}
        message = (
            f"{posixpath.relpath(first.requester, package.root)} of {package} needs {first.name}, "
            f"and no search path leads to {environment.own_copy(first)}. Nothing was seen to preload it."
        )
        message += f" So it is with {len(others)} more of its binaries." if others else ""
        fix = f"Put {':'.join(folders)} on LD_LIBRARY_PATH, until its wheel is repaired."
        yield Finding(Kind.UNRESOLVED, package.name, message, fix, Severity.WARNING)


def _missing_symbols(environment: Environment) -> Iterator[Finding]:
    """Gaps among the environment's own files. One that a shadow or an overwrite opens is told with that."""
    owners = environment.owners
    links = [Link(link.requester, link.name, environment.own_copy(link)) for link in environment.links]
    for gap in environment.linker.gaps(link for link in links if link.requester in owners):
        requester, provider = owners[gap.requester], owners[gap.provider]
        intact = provider.wrote(gap.provider)
        if intact and not all(each.wrote(gap.provider) for each in environment.claims.get(gap.provider, ())):
            continue
        message = (
            f"{posixpath.basename(gap.requester)} of {requester} needs {gap}, "
            f"which {posixpath.basename(gap.provider)} of {provider} lacks."
        )
        if intact:
            fix = advice.realign(environment.installation, requester, provider, gap.symbols)
        else:
            message += " That file is not the one that its wheel installed."
            fix = environment.reinstall([provider])
        yield Finding(Kind.MISSING_SYMBOL, provider.name, message, fix, symbols=gap.symbols)


def _bare(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0]
