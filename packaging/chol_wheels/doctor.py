"""Examining an installed environment: which file each NVIDIA library resolves to, and what is wrong."""

from __future__ import annotations

import functools
import os
import platform
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chol.cuda import pins, provenance
from chol_wheels import advice, elf, nvidia, tools
from chol_wheels.findings import Finding, Kind, Severity, ordered
from chol_wheels.installation import Installation, Package
from chol_wheels.linker import Link, Linker, Route


@dataclass(frozen=True, slots=True)
class Resolution:
    """A file that requests for a library end at, and by which routes."""

    library: str
    path: str
    version: str | None
    distribution: str | None
    routes: tuple[str, ...]


class Examination:
    """One environment, under one LD_LIBRARY_PATH and LD_PRELOAD. Nothing in it is loaded."""

    def __init__(self, installation: Installation, environ: Mapping[str, str]) -> None:
        self.installation = installation
        packages = installation.packages.values()
        self.wheels = {part: each for each in packages if (part := nvidia.by_distribution(each.name))}
        self.users = [each for each in packages if each not in self.wheels.values() and _uses_cuda(each)]
        self.owners = {path: each for each in (*self.users, *self.wheels.values()) for path in each.libraries}
        self.read = functools.cache(self._read)
        # The libraries of the table, as this environment's wheels should hold them.
        self.own = {
            path: part
            for part, package in self.wheels.items()
            for path in package.libraries
            if posixpath.basename(path) in part.component.sonames
        }
        value = environ.get("LD_LIBRARY_PATH")
        folders = [str(Path(folder).absolute()) for folder in re.split("[:;]", value)] if value else []
        self.linker = Linker(self.read, folders, _system_libraries(), self._preloaded(environ))
        self.links = self._links()

    def resolutions(self) -> list[Resolution]:
        """Every file that a library of the table can come from, the environment's own first."""
        routes: dict[tuple[str, str], list[str]] = {
            (posixpath.basename(path), path): [] for path in self.own if self.read(path)
        }
        names = dict.fromkeys(soname for part in nvidia.parts() for soname in part.component.sonames)
        for link in (*self.links, *map(self.linker.find, names)):
            if link.path and link.name in names and link.route is not Route.LOADED:
                asker = self.owners[link.requester].name if link.requester in self.owners else "a bare dlopen"
                routes.setdefault((link.name, link.path), []).append(f"{asker} by {link.route}")
        return [
            Resolution(
                name,
                path,
                provenance.file_version(Path(path)),
                self.owners[path].name if path in self.owners else None,
                tuple(dict.fromkeys(routes[name, path])),
            )
            for name, path in sorted(routes, key=lambda key: key[0].lower())
        ]

    def findings(self) -> tuple[Finding, ...]:
        checks = (
            self._broken_files,
            self._absent_wheels,
            self._unreached,
            self._missing_symbols,
            self._shadows,
            self._broken_shadows,
            self._majors,
        )
        return ordered(finding for check in checks for finding in check())

    def _read(self, path: str) -> elf.Binary | None:
        try:
            binary = elf.read(Path(path))
        except (OSError, elf.DamagedBinaryError):
            return None
        # The linker passes over a library of another architecture.
        return None if binary is None or binary.is_foreign(platform.machine()) else binary

    def _preloaded(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The files that LD_PRELOAD gives by path, by their SONAMEs; of two, the first."""
        entries = reversed(re.split("[: ]", environ.get("LD_PRELOAD", "")))
        paths = [str(Path(entry).absolute()) for entry in entries if "/" in entry]
        return {binary.soname: path for path in paths if (binary := self.read(path)) and binary.soname}

    def _links(self) -> list[Link]:
        # Each of NVIDIA's libraries counts as a root of its own: loaders open them one by one, by path.
        links = [link for path in self.own if self.read(path) for link in self.linker.load(path)]
        for package in self.users:
            links += self.linker.load_each(filter(self.read, package.libraries))
        return [link for link in dict.fromkeys(links) if nvidia.component_name(link.name)]

    def _own_copy(self, link: Link) -> str | None:
        """The environment's file for a link; where both majors have one, that of the requester's major."""
        copies = [path for path in self.own if posixpath.basename(path) == link.name and self.read(path)]
        asking = self.own.get(link.requester)
        copies.sort(key=lambda path: (path != link.path, not asking or self.own[path].major != asking.major))
        return copies[0] if copies else None

    def _broken_files(self) -> Iterator[Finding]:
        for path, part in self.own.items():
            if not self.read(path):
                package = self.wheels[part]
                message = f"{path} is {'damaged' if Path(path).exists() else 'missing'}."
                yield Finding(Kind.UNRESOLVED, package.name, message, self._reinstall([package]))

    def _absent_wheels(self) -> Iterator[Finding]:
        for package, requirement in self.installation.in_force():
            part = nvidia.by_distribution(requirement.name)
            if part and part not in self.wheels:
                needs = [link for link in self.links if part in nvidia.providers(link.name) and not link.path]
                pin = part.component.distribution + (
                    str(requirement.specifier) or self._matching(part, package)
                )
                message = f"it is not installed, and {package} requires it"
                message += f": {needs[0].name} will not be found." if needs else "."
                fix = self.installation.command("install", [pin])
                severity = Severity.ERROR if needs else Severity.WARNING
                yield Finding(Kind.UNRESOLVED, part.component.distribution, message, fix, severity)

    def _unreached(self) -> Iterator[Finding]:
        """Needs of other packages that no search path meets, and that no absent wheel explains."""
        in_force = self.installation.in_force()
        majors = {part.major for part in self.wheels}
        absent = {nvidia.by_distribution(each.name) for _, each in in_force} - self.wheels.keys()
        for link in self.links:
            package, parts = self.owners.get(link.requester), nvidia.providers(link.name)
            if link.path or package is None or package not in self.users or not parts or absent & set(parts):
                continue
            required = [each for owner, each in in_force if owner is package]
            declared = [part for part in parts if part in nvidia.declared(required)]
            need = f"{posixpath.basename(link.requester)} of {package} needs {link.name}"
            part = max(declared or parts, key=lambda part: part.major in majors)
            if declared and part not in self.wheels:
                message = f"{need}, and {part.component.distribution} is not installed."
                fix = self.installation.command("install", map(_bare, filter(nvidia.is_nvidia, required)))
                yield Finding(Kind.UNRESOLVED, part.component.distribution, message, fix)
            elif any(canonicalize_name(each.name) == "cuda-pathfinder" for each in required):
                continue  # it loads each library itself, when it is wanted, as CuPy does
            elif copy := self._own_copy(link):
                message = f"{need}, and no search path leads to {copy}. It loads only if that is preloaded."
                fix = f"Put {posixpath.dirname(copy)} on LD_LIBRARY_PATH, until its wheel is repaired."
                yield Finding(Kind.UNRESOLVED, package.name, message, fix, Severity.WARNING)
            elif not self.wheels.keys() & set(parts):
                message = f"{need}, which is not installed, and which it does not require."
                fix = self.installation.command(
                    "install", pins.for_major(part.major).requirements([part.name])
                )
                yield Finding(Kind.UNRESOLVED, package.name, message, fix, Severity.WARNING)

    @staticmethod
    def _matching(part: nvidia.Part, package: Package) -> str:
        """The pin for `part` of the release that shipped `package`, if that is one of NVIDIA's."""
        if asking := nvidia.by_distribution(package.name):
            for release in reversed(list(pins.releases().values())):
                if release.get(asking.name) == package.version and part.name in release:
                    return f"=={release[part.name]}"
        return ""

    def _missing_symbols(self) -> Iterator[Finding]:
        """Gaps among the environment's own files. Those that a shadow opens are told with the shadow."""
        links = [Link(link.requester, link.name, self._own_copy(link)) for link in self.links]
        for gap in self.linker.gaps(link for link in links if link.requester in self.owners):
            requester, provider = self.owners[gap.requester], self.owners[gap.provider]
            message = (
                f"{posixpath.basename(gap.requester)} of {requester} needs {gap}, "
                f"which {posixpath.basename(gap.provider)} of {provider} lacks."
            )
            fix = advice.realign(self.installation, requester, provider)
            yield Finding(Kind.MISSING_SYMBOL, provider.name, message, fix, symbols=gap.symbols)

    def _shadows(self) -> Iterator[Finding]:
        for path, part in self.own.items():
            name = posixpath.basename(path)
            shadow = self.linker.find(name)
            if shadow.path is None or shadow.route not in (Route.LIBRARY_PATH, Route.PRELOAD):
                continue
            if provenance.same_release(Path(shadow.path), Path(path)):
                continue
            diverted = [
                link for link in self.links if link.path == shadow.path and link.requester in self.owners
            ]
            victims = sorted({self.owners[link.requester].name for link in diverted})
            gaps = self.linker.gaps(diverted)
            version = provenance.file_version(Path(shadow.path)) or "version unknown"
            message = (
                f"{shadow.route} puts {shadow.path} ({version}) before the {name} of {self.wheels[part]}"
            )
            message += f", for {', '.join(victims)}." if victims else ", for whatever opens it by name."
            message += f" It lacks {gaps[0]}." if gaps else ""
            entry = shadow.path if shadow.route is Route.PRELOAD else posixpath.dirname(shadow.path)
            fix = f"Take {entry} out of {shadow.route}."
            severity = Severity.ERROR if victims else Severity.WARNING
            symbols = tuple(dict.fromkeys(symbol for gap in gaps for symbol in gap.symbols))
            yield Finding(Kind.SHADOWED, self.wheels[part].name, message, fix, severity, symbols)

    def _broken_shadows(self) -> Iterator[Finding]:
        """Files on LD_LIBRARY_PATH that have a library's name and are none: the linker stops at those."""
        for path, part in self.own.items():
            for folder in self.linker.library_path:
                file = Path(folder, posixpath.basename(path))
                if self.read(str(file)):
                    break
                if self.read(path) and _is_unloadable(file):
                    message = (
                        f"LD_LIBRARY_PATH puts {file}, which is damaged, before that of {self.wheels[part]}."
                    )
                    fix = f"Take {folder} out of LD_LIBRARY_PATH."
                    yield Finding(Kind.SHADOWED, self.wheels[part].name, message, fix)

    def _majors(self) -> Iterator[Finding]:
        majors = sorted({part.major for part in self.wheels})
        if len(majors) < 2:
            return
        wanted_by: dict[int, set[str]] = {major: set() for major in majors}
        for package in self.users:
            for part in nvidia.declared(
                each for owner, each in self.installation.in_force() if owner is package
            ):
                wanted_by[part.major].add(package.name)
        for major in majors:
            wanted_by[major] |= {pins.for_major(major).cupy_distribution} & self.installation.packages.keys()
        keep = max(majors, key=lambda major: (len(wanted_by[major]), major))
        spare = [package for part, package in self.wheels.items() if part.major != keep]
        names = [
            posixpath.basename(path)
            for part, each in self.wheels.items()
            for path in each.libraries
            if path in self.own
        ]
        clashes = sorted({name for name in names if names.count(name) > 1})
        sides = (f"CUDA {m} (for {', '.join(sorted(wanted_by[m])) or 'no package'})" for m in majors)
        message = f"wheels of {' and '.join(sides)} are installed together."
        if clashes:
            message += f" Both ship {', '.join(clashes)}, and the first one loaded serves both."
        fix = self.installation.command("uninstall", [package.name for package in spare])
        # Where both majors' wheels share a folder, uninstalling one takes the other's files with it.
        removed = {path for package in spare for path in package.libraries}
        if shared := [
            p for part, p in self.wheels.items() if part.major == keep and removed & set(p.libraries)
        ]:
            fix += f" && {self._reinstall(shared)}"
        if losers := sorted({name for major in majors if major != keep for name in wanted_by[major]}):
            fix += f"  # and move {', '.join(losers)} to CUDA {keep}, or to another environment"
        severity = Severity.ERROR if clashes else Severity.WARNING
        yield Finding(Kind.MIXED_MAJORS, ", ".join(package.name for package in spare), message, fix, severity)

    def _reinstall(self, packages: list[Package]) -> str:
        exact = (f"{package.name}=={package.version}" for package in packages)
        return self.installation.command("install", ["--force-reinstall", "--no-deps", *exact])


def _uses_cuda(package: Package) -> bool:
    """Whether a package has binaries and may require NVIDIA's wheels, if only through an extra."""
    return bool(package.libraries) and any(map(nvidia.is_nvidia, package.requirements))


def _bare(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0]


def _is_unloadable(file: Path) -> bool:
    try:
        return elf.read(file) is None
    except elf.DamagedBinaryError:
        return True
    except OSError:
        return False


def _system_libraries() -> dict[str, str]:
    """The NVIDIA libraries in the linker's cache."""
    ldconfig = shutil.which("ldconfig", path=f"{os.defpath}:/sbin:/usr/sbin")
    listing = tools.run([ldconfig, "-p"]).stdout if ldconfig else ""
    entries = re.findall(r"^\s+(\S+) \(.*64.*\) => (.+)$", listing, re.MULTILINE)
    return {name: path for name, path in reversed(entries) if nvidia.component_name(name)}
