"""The checks of `audit` that need nothing but the wheels themselves."""

from __future__ import annotations

import functools
import json
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from chol.cuda import pins
from chol_wheels import archive, linker, nvidia, tools
from chol_wheels.elf import Binary
from chol_wheels.family import Family, shown
from chol_wheels.findings import Finding, Kind, Severity
from chol_wheels.linker import Link, Linker, Route


def check(family: Family, allowed: Collection[str] = ()) -> list[Finding]:
    """Every fault of the family. `allowed` are globs for libraries that something else loads first."""
    declared = nvidia.declared(family.requirements)

    def read(path: str) -> Binary | None:
        folder, name = posixpath.split(path)
        promised = any(
            part in declared and folder == f"{archive.SITE}/{part.component.folder}"
            for part in nvidia.providers(name)
        )
        return family.binaries.get(path) or (Binary(Path(path), name) if promised else None)

    # Of NVIDIA's own wheels, only what the others load is judged.
    roots = [path for path, wheel in family.owners.items() if not nvidia.is_library_wheel(wheel.name)]
    links = Linker(read).load_each(roots or family.binaries)
    links = [link for link in links if not pins.matches(link.name, allowed)]
    unmet = [link for link in links if link.path is None and _must_resolve(link.name)]
    if conflicts := list(_conflicts(family)):  # then what they install is moot
        unmet = [link for link in unmet if not nvidia.providers(link.name)]
    return [
        *conflicts,
        *_mixed_majors(family, declared),
        *_vendored(family),
        *(_unmet(family, link, declared, unmet) for link in unmet),
        *_absolute_paths(family),
        *_shadowable(family, links),
        *_wrong_records(family),
    ]


def linked_majors(family: Family) -> dict[int, str]:
    """The CUDA major versions that the binaries link, each with a library that shows it."""
    needed = sorted({name for binary in family.binaries.values() for name in binary.needed})
    return {parts[0].major: name for name in needed if len(parts := nvidia.providers(name)) == 1}


def likely_major(family: Family) -> int:
    required = {part.major for part in nvidia.declared(family.requirements)}
    return max(linked_majors(family) or required or pins.table())


@functools.cache
def manylinux_libraries() -> frozenset[str]:
    policies = json.loads((tools.require("auditwheel") / "policy" / "manylinux-policy.json").read_bytes())
    return frozenset(name for policy in policies for name in policy["lib_whitelist"])


def _must_resolve(name: str) -> bool:
    if "/" in name:
        return linker.is_relocatable(name)  # any other is reported as an absolute path
    return not (
        name in manylinux_libraries() or name.startswith(("ld-linux", "ld64.")) or nvidia.is_driver(name)
    )


def _repair(family: Family) -> str:
    return f"`chol-wheels repair --cuda {likely_major(family)}`"


def _conflicts(family: Family) -> Iterator[Finding]:
    if conflict := nvidia.conflict(family.requirements):
        message = f"no install meets {' and '.join(map(str, conflict))}."
        fix = f"Take the requirements from `chol-wheels pins --cuda {likely_major(family)}`."
        yield Finding(Kind.UNSATISFIABLE, family.names, message, fix)


def _mixed_majors(family: Family, declared: set[nvidia.Part]) -> Iterator[Finding]:
    evidence = {major: [f"links {name}"] for major, name in linked_majors(family).items()}
    for major, part in {part.major: part for part in sorted(declared)}.items():
        evidence.setdefault(major, []).append(f"can install {part.component.distribution}")
    if len(evidence) > 1:
        sides = "; ".join(
            f"for CUDA {major} it {' and '.join(evidence[major])}" for major in sorted(evidence)
        )
        fix = (
            "Link one major version, and bound the requirements to it as `chol-wheels pins` does. "
            "Audit wheels that do not install together one by one."
        )
        yield Finding(Kind.MIXED_MAJORS, family.names, f"it mixes CUDA major versions: {sides}.", fix)


def _vendored(family: Family) -> Iterator[Finding]:
    for path, binary in family.binaries.items():
        wheel = family.owners[path]
        if nvidia.is_copy(path, binary.soname) and not nvidia.by_distribution(wheel.name):
            message = f"{shown(path)} is a copy of an NVIDIA library, which can end up loaded beside another."
            fix = f"Leave it out, and run {_repair(family)} on the wheel as built, in place of auditwheel."
            yield Finding(Kind.VENDORED, wheel.name, message, fix)
        elif nvidia.uncovered_name(posixpath.basename(path)) and not nvidia.is_library_wheel(wheel.name):
            message = f"{shown(path)} is a copy of an NVIDIA library that the pins table does not cover."
            fix = "If NVIDIA has a wheel of it, require that and leave the copy out with --exclude."
            yield Finding(Kind.VENDORED, wheel.name, message, fix, Severity.WARNING)


def _unmet(family: Family, link: Link, declared: set[nvidia.Part], unmet: list[Link]) -> Finding:
    package = family.owners[link.requester].name
    need = f"{shown(link.requester)} needs {link.name}"
    parts = sorted(nvidia.providers(link.name), key=lambda part: part.major != likely_major(family))
    folders = [f"{archive.SITE}/{part.component.folder}" for part in parts if part in declared]
    folders += [posixpath.dirname(path) for path in family.binaries if posixpath.basename(path) == link.name]
    if folders and archive.in_site(folders[0]) and not archive.in_site(link.requester):
        message = f"{need}, which will be in {shown(folders[0])}, but it installs outside site-packages."
        fix = "Move it into your package, and start it from a console script."
        return Finding(Kind.UNRESOLVED, package, message, fix)
    if folders:
        entry = linker.relative_entry(folders[0], link.requester)
        message = f"{need}, which will be in {shown(folders[0])}, but no search path leads there."
        fix = f"Add {entry} to its RPATH" + (f", as {_repair(family)} does." if parts else ".")
        fix += f" If your code preloads it, pass --allow {link.name}."
        return Finding(Kind.UNRESOLVED, package, message, fix)
    if parts:
        # One pin for all that is undeclared, so that each finding gives the same fix.
        wanted = {part for each in unmet for part in nvidia.providers(each.name)} - declared
        names = sorted(part.name for part in wanted if part.major == parts[0].major)
        pin = " and ".join(pins.for_major(parts[0].major).requirements(names))
        message = f"{need}, and no requirement installs {parts[0].component.distribution}."
        fix = f"Require {pin}, as {_repair(family)} does. If an extra requires it, name that with --extra."
        return Finding(Kind.UNDECLARED, package, message, fix)
    if nvidia.component_name(link.name):
        message = (
            f"{need}, a version that the pins for CUDA {' and '.join(map(str, pins.table()))} do not cover."
        )
        fix = f"Build against one that they do; or, if you provide it yourself, pass --allow {link.name}."
        return Finding(Kind.UNRESOLVED, package, message, fix)
    if product := nvidia.uncovered_name(link.name):
        return _uncovered(family, link, product)
    message = f"{need}, which is not in these wheels and is not part of manylinux."
    fix = (
        f"Copy it in with {_repair(family)}; or audit this together with the wheel that holds it; "
        f"or, if something else loads it first, pass --allow {link.name}."
    )
    return Finding(Kind.UNRESOLVED, package, message, fix)


def _uncovered(family: Family, link: Link, product: str) -> Finding:
    """A need for one of NVIDIA's libraries whose place the table does not know."""
    package = family.owners[link.requester].name
    need = f"{shown(link.requester)} needs {link.name}"
    preload = f"If your code preloads it, pass --allow {link.name}."
    source = nvidia.requirement_for(product, (*family.requirements, *family.others))
    if source is None:
        fix = f"Require NVIDIA's {product} wheel, and add its folder to the RPATH. {preload}"
        return Finding(Kind.UNDECLARED, package, f"{need}, and no requirement installs it.", fix)
    entries = (
        linker.expand(entry, path) or ""
        for path, binary in family.binaries.items()
        if path == link.requester or (binary.rpath and not family.binaries[link.requester].runpath)
        for entry in (*binary.rpath, *binary.runpath)
    )
    if not any(
        re.fullmatch(rf"(nvidia/(cu\d+|\w*{product})|{product})/lib", shown(each)) for each in entries
    ):
        message = f"{need}, which {source} installs, but no search path leads there."
        return Finding(Kind.UNRESOLVED, package, message, f"Add its folder to the RPATH. {preload}")
    message = (
        f"{need}. It should come from {source}, which the pins table does not cover, so it is unchecked."
    )
    fix = "To check it, download that wheel and audit the two together."
    return Finding(Kind.UNRESOLVED, package, message, fix, Severity.WARNING)


def _absolute_paths(family: Family) -> Iterator[Finding]:
    for path, binary in family.binaries.items():
        wheel = family.owners[path]
        entries = (*binary.rpath, *binary.runpath, *(name for name in binary.needed if "/" in name))
        fixed = [
            entry or "the working directory" for entry in entries if not archive.stays_inside(entry, path)
        ]
        if fixed and not nvidia.is_library_wheel(wheel.name):
            message = f"{shown(path)} looks outside the environment, in {', '.join(fixed)}."
            fix = f"Keep only $ORIGIN entries that stay in the environment, as {_repair(family)} does."
            yield Finding(Kind.ABSOLUTE_PATH, wheel.name, message, fix)


def _shadowable(family: Family, links: list[Link]) -> Iterator[Finding]:
    for path, wheel in family.owners.items():
        own = [link for link in links if link.requester == path and link.path]
        if nvidia.is_library_wheel(wheel.name):
            continue
        if loose := [link.name for link in own if link.route is Route.RUNPATH]:
            message = f"{shown(path)} finds {', '.join(loose)} by RUNPATH, which LD_LIBRARY_PATH overrides."
            fix = f"Use RPATH: link with -Wl,--disable-new-dtags, or run {_repair(family)}."
            severity = Severity.ERROR if any(map(nvidia.component_name, loose)) else Severity.WARNING
            yield Finding(Kind.SHADOWABLE, wheel.name, message, fix, severity)
        linked = [link.name for link in own if link.path not in family.binaries]
        if indirect := nvidia.indirect_libraries(linked, likely_major(family)):
            message = (
                f"{shown(path)} leaves {', '.join(indirect)} to NVIDIA's libraries to find, "
                "and in many releases they use RUNPATH, which LD_LIBRARY_PATH overrides."
            )
            fix = f"Link them directly, as {_repair(family)} does, or preload them by absolute path."
            yield Finding(Kind.SHADOWABLE, wheel.name, message, fix, Severity.WARNING)


def _wrong_records(family: Family) -> Iterator[Finding]:
    for wheel in family.wheels:
        if wrong := wheel.unrecorded():
            more = f" and {len(wrong) - 1} more" if len(wrong) > 1 else ""
            fix = "Repack it with `wheel pack` after any change to its files."
            yield Finding(Kind.RECORD, wheel.name, f"RECORD does not match {wrong[0]}{more}.", fix)
