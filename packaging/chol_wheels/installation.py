"""What is installed in a Python environment, read from its metadata without importing any of it."""

from __future__ import annotations

import base64
import contextlib
import csv
import functools
import hashlib
import importlib.metadata
import json
import os
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from chol.errors import InputError
from chol_wheels import tools

_PROBE = "import sys, json; print(json.dumps([sys.version.split()[0], sys.path]))"


@dataclass(frozen=True, slots=True)
class Package:
    """An installed distribution, with the paths of the shared libraries that its RECORD lists.

    `members` are those and its Python files, relative to the folder `root`.
    """

    name: str
    version: str
    requirements: tuple[Requirement, ...]
    libraries: tuple[str, ...]
    digests: Mapping[str, str] = field(default_factory=dict, compare=False)
    root: str = ""
    members: tuple[str, ...] = field(default=(), compare=False)

    def wrote(self, path: str) -> bool:
        """Whether a library's bytes are those that RECORD gives, as they are taken to be if it has none."""
        algorithm, _, digest = self.digests.get(path, "").partition("=")
        try:
            return (
                algorithm not in ("sha256", "sha384", "sha512")
                or _digest(path, algorithm, Path(path).stat()) == digest
            )
        except OSError:
            return False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True, slots=True)
class Installation:
    python: str
    python_version: str
    packages: dict[str, Package]

    def in_force(self) -> list[tuple[Package, Requirement]]:
        """Who requires what, counting the extras that installed packages ask of each other."""
        extras: dict[str, set[str]] = {name: {""} for name in self.packages}
        while True:
            active = [
                (package, each)
                for package in self.packages.values()
                for each in package.requirements
                if self._applies(each, extras[package.name])
            ]
            count = sum(map(len, extras.values()))
            for _, each in active:
                extras.get(canonicalize_name(each.name), set()).update(each.extras)
            if count == sum(map(len, extras.values())):
                return active

    def command(self, verb: str, arguments: Iterable[str]) -> str:
        """A pip command for this environment, through uv where it has no pip."""
        if "pip" in self.packages:
            confirm = ["--yes"] if verb == "uninstall" else []
            return shlex.join([self.python, "-m", "pip", verb, *confirm, *arguments])
        uv = ["uv"] if shutil.which("uv") else tools.uv()
        return shlex.join([*uv, "pip", verb, "--python", self.python, *arguments])

    def _applies(self, requirement: Requirement, extras: set[str]) -> bool:
        environment = {
            "python_full_version": self.python_version,
            "python_version": ".".join(self.python_version.split(".")[:2]),
        }
        marker = requirement.marker
        with contextlib.suppress(ValueError):
            return not marker or any(marker.evaluate({**environment, "extra": extra}) for extra in extras)
        return False


def inspect(python: str) -> Installation:
    """The environment of an interpreter, or of a virtual environment's folder."""
    candidate = str(Path(python, "bin", "python")) if Path(python).is_dir() else python
    if not (found := shutil.which(candidate)):
        raise InputError(f"{python} is not a Python interpreter; give --python one, or a virtual environment")
    executable = str(Path(found).absolute())
    try:
        version, path = json.loads(tools.run([executable, "-c", _PROBE]).stdout.splitlines()[-1])
    except (OSError, IndexError, ValueError, TypeError):
        raise InputError(f"{python} did not run as a Python interpreter") from None
    packages: dict[str, Package] = {}
    for distribution in importlib.metadata.distributions(path=list(filter(None, path))):
        # One package with unreadable metadata must not hide the rest.
        with contextlib.suppress(OSError, UnicodeDecodeError, csv.Error):
            if name := _name(distribution):
                record = dict(_record(distribution))
                root = distribution.locate_file("")
                libraries = {str(root / name): digest for name, digest in record.items() if _is_library(name)}
                package = Package(
                    canonicalize_name(name),
                    distribution.version,
                    tuple(_requirements(distribution)),
                    tuple(libraries),
                    libraries,
                    str(root),
                    tuple(name for name in record if name.endswith(".py") or _is_library(name)),
                )
                packages.setdefault(package.name, package)
    return Installation(executable, version, packages)


def _name(distribution: importlib.metadata.Distribution) -> str | None:
    """None for the empty .dist-info folder that an interrupted install leaves."""
    has_metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO")
    return distribution.name if has_metadata else None


def _requirements(distribution: importlib.metadata.Distribution) -> Iterator[Requirement]:
    for line in distribution.requires or ():
        with contextlib.suppress(InvalidRequirement):
            yield Requirement(line)


def _record(distribution: importlib.metadata.Distribution) -> Iterator[tuple[str, str]]:
    """Each file with its hash. `Distribution.files` would leave out those that have gone missing."""
    for row in filter(None, csv.reader((distribution.read_text("RECORD") or "").splitlines())):
        yield row[0], "".join(row[1:2])


def _is_library(name: str) -> bool:
    return ".so" in name and ".so" in Path(name).suffixes


@functools.lru_cache
def _digest(path: str, algorithm: str, status: os.stat_result) -> str:
    """A file's hash as RECORD spells it. `status` only keeps a changed file out of the cache."""
    with Path(path).open("rb") as stream:
        return base64.urlsafe_b64encode(hashlib.file_digest(stream, algorithm).digest()).rstrip(b"=").decode()
