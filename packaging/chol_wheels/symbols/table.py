"""The table of symbols by release, and its file. `python -m chol_wheels.symbols` regenerates it.

The file is compressed JSON: for each distribution its releases, oldest first. A library lists only the
symbols that it `gains` and `loses` against the last release that had a library of its name.
"""

from __future__ import annotations

import functools
import json
import lzma
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

FILE = Path(__file__).with_name("table.json.xz")


@dataclass(frozen=True, slots=True, eq=False)
class Library:
    """What a binary asks of NVIDIA's libraries, and what it offers.

    Attributes:
        needed: The libraries that it links.
        imports: The symbols that it takes from each of NVIDIA's, by SONAME.
        exports: The symbols that it defines.
    """

    needed: tuple[str, ...]
    imports: Mapping[str, frozenset[str]]
    exports: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, eq=False)
class Release:
    """One version of one of NVIDIA's distributions.

    Attributes:
        machines: The architectures for which it has a Linux wheel.
        requires: Its requirements, as its metadata gives them.
        files: Its shared libraries' paths below site-packages.
        libraries: The main ones by file name. A companion, such as libcusolverMg, is only among the files.
    """

    distribution: str
    version: str
    machines: tuple[str, ...]
    requires: tuple[str, ...]
    files: tuple[str, ...]
    libraries: Mapping[str, Library]

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"

    def ships(self, soname: str) -> bool:
        return any(posixpath.basename(file) == soname for file in self.files)


Table = Mapping[str, Mapping[str, Release]]


def arrange(releases: Iterable[Release]) -> Table:
    """Releases by distribution and version, oldest first."""
    table: dict[str, dict[str, Release]] = {}
    for release in sorted(releases, key=lambda each: (each.distribution, Version(each.version))):
        table.setdefault(release.distribution, {})[release.version] = release
    return table


@functools.cache
def shipped() -> Table:
    return read(FILE)


def read(file: Path) -> Table:
    stored = json.loads(lzma.decompress(file.read_bytes()))
    return arrange(release for name, rows in stored.items() for release in _decode(name, rows))


def write(table: Table, file: Path) -> None:
    stored = {name: dict(_encode(releases.values())) for name, releases in table.items()}
    partial = file.with_suffix(".partial")
    partial.write_bytes(lzma.compress(json.dumps(stored, indent=0).encode()))
    partial.replace(file)


def _encode(releases: Iterable[Release]) -> Iterator[tuple[str, Any]]:
    exports: dict[str, frozenset[str]] = {}
    for release in releases:
        libraries = {}
        for name, library in release.libraries.items():
            before, exports[name] = exports.get(name, frozenset()), library.exports
            libraries[name] = {
                "needed": library.needed,
                "imports": {soname: sorted(symbols) for soname, symbols in sorted(library.imports.items())},
                "gains": sorted(library.exports - before),
                "loses": sorted(before - library.exports),
            }
        facts = {"machines": release.machines, "requires": release.requires, "files": release.files}
        yield release.version, {**facts, "libraries": libraries}


def _decode(distribution: str, rows: Mapping[str, Any]) -> Iterator[Release]:
    exports: dict[str, frozenset[str]] = {}
    for version, row in rows.items():
        libraries = {}
        for name, entry in row["libraries"].items():
            if entry["gains"] or entry["loses"] or name not in exports:
                exports[name] = (
                    exports.get(name, frozenset()).union(entry["gains"]).difference(entry["loses"])
                )
            imports = {soname: frozenset(symbols) for soname, symbols in entry["imports"].items()}
            libraries[name] = Library(tuple(entry["needed"]), imports, exports[name])
        machines, requires, files = (tuple(row[key]) for key in ("machines", "requires", "files"))
        yield Release(distribution, version, machines, requires, files, libraries)
