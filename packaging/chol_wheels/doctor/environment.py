"""An installed environment as the dynamic linker would see it: whose each file is, and who links what."""

from __future__ import annotations

import dataclasses
import functools
import os
import platform
import posixpath
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from chol.cuda import provenance
from chol.errors import InputError
from chol_wheels import elf, nvidia, tools
from chol_wheels.gpu import code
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


class Environment:
    """One environment, under one LD_LIBRARY_PATH and LD_PRELOAD. Nothing in it is loaded.

    Attributes:
        wheels: The installed wheel of each component of the pins table.
        users: The other packages that have binaries and require NVIDIA's wheels.
        own: The table's libraries, as those wheels should hold them.
        claims: For each of NVIDIA's files that several packages installed: those packages.
        owners: The package whose bytes are in each file.
    """

    def __init__(self, installation: Installation, environ: Mapping[str, str]) -> None:
        self.installation = installation
        self.in_force = installation.in_force()
        packages = installation.packages.values()
        self.wheels = {part: each for each in packages if (part := nvidia.by_distribution(each.name))}
        self.users = [each for each in packages if each not in self.wheels.values() and _uses_cuda(each)]
        self.read = functools.cache(self._read)
        self.own = {
            path: part
            for part, package in self.wheels.items()
            for path in package.libraries
            if posixpath.basename(path) in part.component.sonames
        }
        self.claims = _claims(packages)
        self.owners = {path: each for each in (*self.users, *self.wheels.values()) for path in each.libraries}
        for path, claimants in self.claims.items():
            if holder := next((each for each in claimants if each.wrote(path)), None):
                self.owners[path] = holder
        value = environ.get("LD_LIBRARY_PATH")
        self.library_path = re.split("[:;]", value) if value else []
        self.preload = list(filter(None, re.split("[: ]", environ.get("LD_PRELOAD", ""))))
        self._system = system_libraries()
        self.linker = self.linker_under(self.library_path, self.preload)
        self.links = self._links()

    @functools.cached_property
    def kernels(self) -> dict[str, code.Code | InputError]:
        """The GPU code of each package that has any, or why it cannot be read."""
        found: dict[str, code.Code | InputError] = {}
        for name, package in self.installation.packages.items():
            try:
                if (
                    kernels := code.read(Path(path) for path in package.libraries if self.read(path))
                ).modules:
                    found[name] = kernels
            except InputError as error:
                found[name] = error
        return found

    def linker_under(self, library_path: Sequence[str], preload: Sequence[str]) -> Linker:
        """The linker, given the entries of LD_LIBRARY_PATH and LD_PRELOAD."""
        linker = Linker(self.read, [str(Path(folder).absolute()) for folder in library_path], self._system)
        preloaded: dict[str, str] = {}
        for entry in reversed(preload):  # of two files with one SONAME, the first serves
            preloaded |= self.preloaded_by(entry, linker)
        return dataclasses.replace(linker, preloaded=preloaded)

    def preloaded_by(self, entry: str, linker: Linker) -> dict[str, str]:
        """The files that an entry of LD_PRELOAD brings in, by SONAME. A bare name is searched for."""
        linker = dataclasses.replace(linker, preloaded={})
        path = str(Path(entry).absolute()) if "/" in entry else linker.find(entry).path
        if not path or not (binary := self.read(path)):
            return {}
        linked = {link.name: link.path for link in linker.load(path) if link.path}
        return {**linked, binary.soname or entry: path}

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
                self.owners[path].version if path in self.own else provenance.file_version(Path(path)),
                self.owners[path].name if path in self.owners else None,
                tuple(dict.fromkeys(routes[name, path])),
            )
            for name, path in sorted(routes, key=lambda key: key[0].lower())
        ]

    def own_copy(self, link: Link) -> str | None:
        """The environment's file for a link; where both majors have one, that of the requester's major."""
        copies = self.copies(link.name)
        asking = self.own.get(link.requester)
        copies.sort(key=lambda path: (path != link.path, not asking or self.own[path].major != asking.major))
        return copies[0] if copies else None

    def copies(self, soname: str) -> list[str]:
        return [path for path in self.own if posixpath.basename(path) == soname and self.read(path)]

    def reinstall(self, packages: Iterable[Package]) -> str:
        exact = (f"{package.name}=={package.version}" for package in packages)
        return self.installation.command("install", ["--force-reinstall", "--no-deps", *exact])

    def _read(self, path: str) -> elf.Binary | None:
        try:
            binary = elf.read(Path(path))
        except (OSError, elf.DamagedBinaryError):
            return None
        # The linker passes over a library of another architecture.
        return None if binary is None or binary.is_foreign(platform.machine()) else binary

    def _links(self) -> list[Link]:
        # Each of NVIDIA's libraries counts as a root of its own: loaders open them one by one, by path.
        links = [link for path in self.own if self.read(path) for link in self.linker.load(path)]
        for package in self.users:
            links += self.linker.load_each(filter(self.read, package.libraries))
        return [link for link in dict.fromkeys(links) if nvidia.component_name(link.name)]


def _uses_cuda(package: Package) -> bool:
    """Whether a package has binaries and may require NVIDIA's wheels, if only through an extra."""
    return bool(package.libraries) and any(map(nvidia.is_nvidia, package.requirements))


def _claims(packages: Iterable[Package]) -> dict[str, list[Package]]:
    claims: dict[str, list[Package]] = {}
    for package in packages:
        for path in package.libraries:
            claims.setdefault(path, []).append(package)
    shared = {path: claimants for path, claimants in claims.items() if claimants[1:]}
    return {
        path: claimants
        for path, claimants in shared.items()
        if any(each.name.startswith("nvidia-") for each in claimants)
    }


def system_libraries() -> dict[str, str]:
    """NVIDIA's libraries, and its driver's, in the linker's cache."""
    ldconfig = shutil.which("ldconfig", path=f"{os.defpath}:/sbin:/usr/sbin")
    listing = tools.run([ldconfig, "-p"]).stdout if ldconfig else ""
    entries = re.findall(r"^\s+(\S+) \(.*64.*\) => (.+)$", listing, re.MULTILINE)
    return {
        name: path
        for name, path in reversed(entries)
        if nvidia.component_name(name) or nvidia.is_driver(name)
    }
