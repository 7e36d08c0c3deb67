"""Wheels that do not belong in one environment: those of two CUDA major versions, or that share a file."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol_wheels import nvidia
from chol_wheels.doctor.environment import Environment
from chol_wheels.findings import Finding, Kind, Severity
from chol_wheels.installation import Package
from chol_wheels.linker import Link


def check(environment: Environment) -> Iterator[Finding]:
    mixed = _majors(environment)
    yield from _overwritten(environment, mixed)
    yield from filter(None, [mixed])


def wanted_by(environment: Environment, major: int) -> list[str]:
    """The packages that use the wheels of one CUDA major version."""
    users = {
        owner.name
        for owner, each in environment.in_force
        if owner in environment.users and any(part.major == major for part in nvidia.declared([each]))
    }
    return sorted(
        users | ({pins.for_major(major).cupy_distribution} & environment.installation.packages.keys())
    )


def _overwritten(environment: Environment, mixed: Finding | None) -> Iterator[Finding]:
    lost: dict[tuple[str, str], list[str]] = {}
    for path, claimants in environment.claims.items():
        if (holder := environment.owners.get(path)) and holder.wrote(path):
            for each in (each for each in claimants if not each.wrote(path)):
                lost.setdefault((holder.name, each.name), []).append(path)
    for names, paths in lost.items():
        holder, victim = (environment.installation.packages[name] for name in names)
        links = [Link(each.requester, each.name, environment.own_copy(each)) for each in environment.links]
        gaps = environment.linker.gaps(link for link in links if link.path in paths)
        more = f" and {len(paths) - 1} more" if paths[1:] else ""
        message = f"{holder} overwrote {paths[0]}{more}, which {victim} also installs."
        if gaps:
            message += f" It lacks {gaps[0]}, which {posixpath.basename(gaps[0].requester)} needs."
        wanting = {each.name: _requirers(environment, each) for each in (holder, victim)}
        harmless = wanting[holder.name] and not wanting[victim.name] and not gaps
        if mixed and all(nvidia.by_distribution(name) for name in names):
            fix = mixed.fix
        else:
            newer = bool(nvidia.by_distribution(holder.name)) and not nvidia.by_distribution(victim.name)
            keep_holder = harmless or (newer and bool(wanting[holder.name]) == bool(wanting[victim.name]))
            keep, spare = (holder, victim) if keep_holder else (victim, holder)
            fix = _removal(environment, [spare], [keep], wanting[spare.name], "another environment")
        symbols = tuple(dict.fromkeys(symbol for gap in gaps for symbol in gap.symbols))
        severity = Severity.WARNING if harmless else Severity.ERROR
        yield Finding(Kind.OVERWRITTEN, holder.name, message, fix, severity, symbols)


def _requirers(environment: Environment, package: Package) -> list[str]:
    return sorted(
        {o.name for o, each in environment.in_force if canonicalize_name(each.name) == package.name}
    )


def _majors(environment: Environment) -> Finding | None:
    wheels = environment.wheels
    wanting = {major: wanted_by(environment, major) for major in sorted({part.major for part in wheels})}
    if len(wanting) < 2:
        return None
    keep = max(wanting, key=lambda major: (len(wanting[major]), major))
    names = [
        posixpath.basename(path)
        for each in wheels.values()
        for path in each.libraries
        if path in environment.own
    ]
    clashes = sorted({name for name in names if names.count(name) > 1})
    sides = (f"CUDA {major} (for {', '.join(users) or 'no package'})" for major, users in wanting.items())
    message = f"wheels of {' and '.join(sides)} are installed together."
    severity = Severity.WARNING
    if clashes:
        message += f" Both ship {', '.join(clashes)}, and the first one loaded serves both."
        swapped = [
            Link(link.requester, link.name, copy)
            for link in environment.links
            if link.name in clashes
            for copy in environment.copies(link.name)
        ]
        if gaps := environment.linker.gaps(swapped):
            message += (
                f" {gaps[0].provider} lacks {gaps[0]}, which {posixpath.basename(gaps[0].requester)} needs."
            )
        if gaps or not all(wanting.values()):
            severity = Severity.ERROR
    spare = [package for part, package in wheels.items() if part.major != keep]
    kept = [package for part, package in wheels.items() if part.major == keep]
    losers = sorted({name for major, users in wanting.items() if major != keep for name in users})
    fix = _removal(environment, spare, kept, losers, f"CUDA {keep}, or to another environment")
    return Finding(Kind.MIXED_MAJORS, ", ".join(package.name for package in spare), message, fix, severity)


def _removal(
    environment: Environment,
    spare: Sequence[Package],
    kept: Sequence[Package],
    losers: Sequence[str],
    to: str,
) -> str:
    fix = environment.installation.command("uninstall", [package.name for package in spare])
    # Where wheels share a file, uninstalling one takes it from the other.
    removed = {path for package in spare for path in package.libraries}
    if shared := [package for package in kept if removed & set(package.libraries)]:
        fix += f" && {environment.reinstall(shared)}"
    return f"{fix}  # and move {', '.join(losers)} to {to}" if losers else fix
