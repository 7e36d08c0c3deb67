"""Making a freshly built wheel find NVIDIA's libraries in NVIDIA's wheels."""

from __future__ import annotations

import dataclasses
import posixpath
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from chol.cuda import pins
from chol.errors import InputError, UnavailableError
from chol_wheels import archive, declarations, family, linker, nvidia, tools
from chol_wheels.beside import Coexistence
from chol_wheels.elf import Binary
from chol_wheels.findings import Finding
from chol_wheels.index import Index
from chol_wheels.loading import libraries


@dataclass(frozen=True, slots=True)
class Change:
    """What one binary has after the repair, where that differs from before."""

    binary: str
    rpath: tuple[str, ...]
    removed_paths: tuple[str, ...]
    added_libraries: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Repair:
    wheel: Path
    changes: tuple[Change, ...]
    copied_in: tuple[str, ...]
    added_requirements: tuple[str, ...]
    replaced_requirements: tuple[tuple[str, str], ...] = ()
    beside: tuple[Coexistence, ...] = ()
    findings: tuple[Finding, ...] = ()


def repair(
    path: Path,
    entry: pins.Pins,
    destination: Path,
    *,
    auditwheel_options: Sequence[str] = (),
    keep_requirements: bool = False,
    bounds: bool = False,
    beside: Sequence[str] = (),
) -> Repair:
    """Write the repaired wheel into the folder `destination`, leaving `path` as it is."""
    if destination.exists() and not destination.is_dir():
        raise InputError(f"{destination} is not a folder; give -w a folder")
    with tempfile.TemporaryDirectory(prefix="chol-repair-") as name:
        scratch = Path(name)
        original = archive.unpack(path, scratch / "original")
        _check_repairable(original, entry)
        original = _with_platlib_at_root(original)
        _lead_to_own_libraries(original)
        audited = _run_auditwheel(original, scratch, entry, auditwheel_options)
        output = destination / audited.name
        if output.exists() and output.samefile(path):
            raise InputError(f"the repaired wheel would replace {path}; give -w another folder")
        wheel = archive.unpack(audited, scratch / "repaired")
        _check_repairable(wheel, entry)
        changes = [
            _relink(member, binary, original.binaries.get(member), entry)
            for member, binary in wheel.binaries.items()
        ]
        index = Index(wheel.machine or "", scratch / "index", lambda step: None, wheel.python_version)
        policy = declarations.Policy(keep_requirements, bounds, beside, index)
        declared = declarations.declare(dataclasses.replace(wheel, path=path), entry, policy)
        destination.mkdir(parents=True, exist_ok=True)
        archive.pack(wheel, output)
    copied = tuple(member for member in wheel.binaries if member not in original.binaries)
    changed = tuple(filter(None, changes))
    return Repair(
        output, changed, copied, declared.added, declared.replaced, declared.beside, declared.findings
    )


def _components(binary: Binary, entry: pins.Pins) -> tuple[pins.Component, ...]:
    """What a binary loads, in an order that does not depend on how it was linked."""
    loaded = entry.closure(owner.name for name in binary.needed if (owner := entry.owner(name)))
    return tuple(component for component in entry.components.values() if component in loaded)


def _check_repairable(wheel: archive.Wheel, entry: pins.Pins) -> None:
    def refuse(reason: str) -> InputError:
        return InputError(f"{wheel.path.name} cannot be repaired for CUDA {entry.major}: {reason}")

    if not wheel.binaries or wheel.machine is None:
        raise refuse("it is not a platform wheel with Linux binaries.")
    for member, binary in wheel.binaries.items():
        if libraries.is_copy(binary) and not libraries.product(libraries.unhashed(binary.soname or "")):
            raise refuse(f"{member} is a copy of an NVIDIA library. Repair the wheel as built, without it.")
        for name in filter(nvidia.component_name, binary.needed):
            if entry.major not in (majors := [part.major for part in nvidia.providers(name)]):
                advice = f"Pass --cuda {majors[0]}." if majors else "Build against that major version."
                raise refuse(f"{member} links {name}. {advice}")
            if not archive.in_site(archive.installed_path(member)):
                raise refuse(f"{member} installs outside site-packages, out of $ORIGIN's reach. Move it in.")
    for each in family.in_force([wheel], wheel.machine):
        current = Requirement(nvidia.retired(each) or str(each))
        if (
            majors := sorted({part.major for part in nvidia.declared([current])})
        ) and entry.major not in majors:
            raise refuse(f"it requires {each}, of CUDA {majors[0]}. Take that out of its requirements.")


def _with_platlib_at_root(wheel: archive.Wheel) -> archive.Wheel:
    """Move `.data/platlib` to the root. It installs alike, and auditwheel gets its depth wrong."""
    binaries = dict(wheel.binaries)
    for member in wheel.members:
        if match := re.fullmatch(r"[^/]+\.data/platlib/(.+)", member):
            target = wheel.folder / match[1]
            if target.exists() or any(parent.is_file() for parent in target.parents):
                raise InputError(
                    f"{wheel.path.name} has another file in the way of {member}. Build it again."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            (wheel.folder / member).rename(target)
            if member in binaries:
                binaries[match[1]] = dataclasses.replace(binaries.pop(member), file=target)
    return dataclasses.replace(wheel, binaries=binaries)


def _lead_to_own_libraries(wheel: archive.Wheel) -> None:
    """Point each binary at the libraries that the wheel holds, so that auditwheel copies in no second one."""
    paths = {archive.installed_path(member): binary for member, binary in wheel.binaries.items()}
    paths = {path: binary for path, binary in paths.items() if archive.in_site(path)}
    for path, binary in paths.items():
        present = [*binary.rpath, *binary.runpath]
        reached = {linker.expand(each, path) for each in present}
        lacking = []
        for name in binary.needed:
            holders = [posixpath.dirname(each) for each in paths if posixpath.basename(each) == name]
            if len(holders) == 1 and holders[0] not in reached and name not in libraries.manylinux():
                lacking.append(linker.relative_entry(holders[0], path))
        if lacking:
            relocatable = filter(linker.is_relocatable, present)
            _set_rpath(binary, list(dict.fromkeys([*relocatable, *lacking, *present])))


def _run_auditwheel(wheel: archive.Wheel, scratch: Path, entry: pins.Pins, options: Sequence[str]) -> Path:
    tools.require("auditwheel")
    tools.program("patchelf")
    # auditwheel tells glibc from musl by the C library that the binaries link, and fails if they link none.
    if not any("libc.so.6" in binary.needed for binary in wheel.binaries.values()):
        _patchelf(next(iter(wheel.binaries.values())), "--add-needed", "libc.so.6")
    copy = scratch / wheel.path.name
    archive.pack(wheel, copy)
    excludes = [f"--exclude={pattern}" for pattern in entry.excludes]
    folder = scratch / "audited"
    command = [
        sys.executable,
        "-m",
        "auditwheel",
        "repair",
        *excludes,
        *options,
        f"--wheel-dir={folder}",
        str(copy),
    ]
    done = tools.run(command)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["no message"])[-1].replace(str(copy), copy.name)
        advice = ". Put it on LD_LIBRARY_PATH, or leave it out with --exclude." * ("not be located" in cause)
        raise InputError(
            f"auditwheel could not repair {copy.name}: {cause.partition(': ')[2] or cause}{advice}"
        )
    return next(folder.glob("*.whl"), copy)


def _relink(member: str, binary: Binary, original: Binary | None, entry: pins.Pins) -> Change | None:
    """Give a binary an RPATH that reaches what it needs, and nothing outside the environment."""
    path = archive.installed_path(member)
    # auditwheel drops entries that lead to other wheels, so those are taken from the original.
    before = original or binary
    present = (*before.rpath, *before.runpath, *binary.rpath, *binary.runpath)
    folders = [linker.expand(each, path) for each in present if archive.stays_inside(each, path)]
    # NVIDIA's folders come first, so that nothing else in the environment can stand in for them.
    ours = [posixpath.join(archive.SITE, component.folder) for component in _components(binary, entry)]
    rpath = tuple(
        dict.fromkeys(linker.relative_entry(folder, path) for folder in (*ours, *folders) if folder)
    )
    # What cuSOLVER needs, it finds by RUNPATH. A direct link has each found by this RPATH first.
    indirect = nvidia.indirect_libraries(binary.needed, entry.major)
    for name in indirect:
        _patchelf(binary, "--add-needed", name)
    if binary.rpath != rpath or binary.runpath:
        _set_rpath(binary, rpath)
    if before.rpath == rpath and not before.runpath and not indirect:
        return None
    kept = {linker.expand(each, path) for each in rpath}
    removed = tuple(dict.fromkeys(each for each in present if linker.expand(each, path) not in kept))
    return Change(member, rpath, removed, tuple(indirect))


def _set_rpath(binary: Binary, entries: Sequence[str]) -> None:
    _patchelf(binary, "--remove-rpath")
    if entries:
        _patchelf(binary, "--force-rpath", "--set-rpath", ":".join(entries))


def _patchelf(binary: Binary, *arguments: str) -> None:
    done = tools.run([tools.program("patchelf"), *arguments, binary.file])
    if done.returncode:
        raise UnavailableError(f"patchelf could not change {binary.file.name}: {done.stderr.strip()}")
