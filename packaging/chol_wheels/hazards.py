"""What is wrong with a family's requirements and packaging, apart from how its libraries are found."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Iterator

from chol.cuda import pins
from chol_wheels import archive, needs, nvidia
from chol_wheels.family import Family, shown
from chol_wheels.findings import Finding, Kind, Severity, some
from chol_wheels.linker import Route
from chol_wheels.loading import backends, libraries
from chol_wheels.loading.remedies import repair_command
from chol_wheels.loading.trace import How, Trace, Use


def findings(trace: Trace) -> Iterator[Finding]:
    family, repair = trace.family, repair_command(trace.supply.family)
    yield from _mixed_majors(family)
    yield from _retired(family)
    yield from _vendored(family)
    yield from _absolute_paths(family, repair)
    yield from _shadowable(trace, repair)
    yield from _unchecked(trace)
    yield from _wrong_records(family)


def conflicts(family: Family) -> Iterator[Finding]:
    if conflict := nvidia.conflict(family.requirements):
        message = f"no install meets {' and '.join(map(str, conflict))}."
        fix = f"Take the requirements from `chol-wheels pins --cuda {needs.likely_major(family)}`."
        yield Finding(Kind.UNSATISFIABLE, family.names, message, fix)


def _mixed_majors(family: Family) -> Iterator[Finding]:
    alternatives = {path for group in backends.alternatives(family) for path in group}
    together = {path: binary for path, binary in family.binaries.items() if path not in alternatives}
    linked = needs.linked_majors(dataclasses.replace(family, binaries=together))
    declared = nvidia.declared(family.requirements)
    evidence = {major: [f"links {name}"] for major, name in linked.items()}
    named = [part for each in family.requirements if (part := nvidia.by_distribution(each.name))]
    for major, part in {part.major: part for part in (*sorted(declared), *named)}.items():
        evidence.setdefault(major, []).append(f"can install {part.component.distribution}")
    if len(evidence) > 1:
        sides = "; ".join(
            f"for CUDA {major} it {' and '.join(evidence[major])}" for major in sorted(evidence)
        )
        fix = (
            "Link one major version, and bound the requirements to it as `chol-wheels pins` does. "
            "Audit wheels that do not install together one by one."
        )
        # One `cuda-toolkit` is installed, so if either major will do for it, some install has the wrong one.
        toolkits = {part.major for part in nvidia.declared(filter(nvidia.is_toolkit, family.requirements))}
        fatal = linked and (len(toolkits) > 1 or not linked.keys() & {part.major for part in declared})
        severity = Severity.ERROR if fatal and declared else Severity.WARNING
        yield Finding(
            Kind.MIXED_MAJORS, family.names, f"it mixes CUDA major versions: {sides}.", fix, severity
        )


def _retired(family: Family) -> Iterator[Finding]:
    for each in (*family.requirements, *family.others):
        if name := nvidia.retired(each):
            message = f"it requires {each.name}, a name that NVIDIA has retired and that installs no library."
            yield Finding(Kind.RETIRED, family.names, message, f"Require {name} in its place.")


def _vendored(family: Family) -> Iterator[Finding]:
    repair = repair_command(family, rebuilt=True)
    for wheel in (each for each in family.wheels if not libraries.is_nvidias(each.name)):
        paths = (path for path, owner in family.owners.items() if owner is wheel)
        for path in (path for path in paths if libraries.is_copy(family.binaries[path])):
            name = libraries.unhashed(family.binaries[path].soname or posixpath.basename(path))
            if libraries.is_driver(name):
                message = f"{shown(path)} is a copy of NVIDIA's driver, which must be the machine's own."
                yield Finding(Kind.VENDORED, wheel.name, message, "Leave it out.")
                continue
            fix = "Leave it out, and require NVIDIA's wheel of it"
            if repair and libraries.component(name):
                fix += f": run {repair} on the wheel as built, in place of auditwheel"
            message = f"{shown(path)} is a copy of an NVIDIA library, which can end up loaded beside another."
            yield Finding(Kind.VENDORED, wheel.name, message, f"{fix}.", Severity.WARNING)


def _absolute_paths(family: Family, repair: str | None) -> Iterator[Finding]:
    for wheel in (each for each in family.wheels if not libraries.is_nvidias(each.name)):
        outside = {
            shown(path): entries
            for path, binary in family.binaries.items()
            if family.owners[path] is wheel
            and (
                entries := [
                    each for each in (*binary.rpath, *binary.runpath) if not archive.stays_inside(each, path)
                ]
            )
        }
        if outside:
            folders = dict.fromkeys(
                each or "the working directory" for row in outside.values() for each in row
            )
            verb = "looks" if len(outside) == 1 else "look"
            message = f"{some(list(outside), 2)} {verb} outside the environment, in {some(list(folders))}."
            fix = "Keep only $ORIGIN entries that stay in the environment" + (
                f", as {repair} does." if repair else "."
            )
            yield Finding(Kind.ABSOLUTE_PATH, wheel.name, message, fix, Severity.WARNING)


def _shadowable(trace: Trace, repair: str | None) -> Iterator[Finding]:
    family = trace.family
    for wheel in (
        each for each in family.wheels if not libraries.is_nvidias(each.name) and not family.windows
    ):
        own = [use for use in trace.uses if use.path and family.owners.get(use.requester) is wheel]
        if loose := [use for use in own if use.via is Route.RUNPATH]:
            names = sorted(
                {use.name for use in loose}, key=lambda name: (not libraries.is_nvidia(name), name)
            )
            message = f"{_subject(loose, 'find')} {some(names)} by RUNPATH, which LD_LIBRARY_PATH overrides."
            fix = "Use RPATH: link with -Wl,--disable-new-dtags" + (f", or run {repair}." if repair else ".")
            yield Finding(Kind.SHADOWABLE, wheel.name, message, fix, Severity.WARNING)
        searched = [use for use in own if use.how is How.LINKED and isinstance(use.via, Route)]
        leaving = {
            use: indirect
            for use in searched
            if use.path not in family.binaries
            and (
                indirect := set(trace.supply.brought_by(use.name))
                - set(family.binaries[use.requester].needed)
            )
        }
        if leaving:
            left = sorted(set().union(*leaving.values()))
            message = (
                f"{_subject(list(leaving), 'leave')} {some(left, 4)} to NVIDIA's "
                "libraries to find, and in many releases they use RUNPATH, which LD_LIBRARY_PATH overrides."
            )
            how = f", as {repair} does," if repair else ""
            fix = f"Link them directly{how} or preload them by absolute path."
            yield Finding(Kind.SHADOWABLE, wheel.name, message, fix, Severity.WARNING)


def _subject(uses: list[Use], verb: str) -> str:
    files = list(dict.fromkeys(shown(use.requester) for use in uses))
    return f"{some(files, 2)} {verb}{'s' * (len(files) == 1)}"


def _unchecked(trace: Trace) -> Iterator[Finding]:
    """Linked libraries that will be in the right place, in a version that the pins table cannot vouch for."""
    outside = (
        use
        for use in trace.uses
        if use.how is How.LINKED and use.path and use.path not in trace.family.binaries
    )
    sources = {use.name: trace.supply.source(use.name) for use in outside if libraries.product(use.name)}
    if wheels := sorted({source.distribution for source in sources.values() if source}):
        message = (
            f"{some(sorted(sources), 6)} should come from {some(wheels, 6)}. The pins table covers only CUDA "
            f"{' and '.join(map(str, pins.table()))}'s main libraries, so versions and symbols are unchecked."
        )
        fix = "To check them, pass --load, or add those wheels to the audit."
        yield Finding(Kind.UNRESOLVED, trace.family.names, message, fix, Severity.WARNING)


def _wrong_records(family: Family) -> Iterator[Finding]:
    for wheel in family.wheels:
        if wrong := wheel.unrecorded():
            fix = "Repack it with `wheel pack` after any change to its files."
            yield Finding(Kind.RECORD, wheel.name, f"RECORD does not match {some(wrong, 1)}.", fix)
