"""A model of glibc's dynamic linker: which file each needed library comes from, and which symbols are absent.

For a library that is neither loaded yet nor in LD_PRELOAD, it searches in this order:

1. the RPATH of the binary that needs it, and of each binary that led to that one, unless it has a RUNPATH;
2. LD_LIBRARY_PATH;
3. that binary's RUNPATH;
4. the system's libraries.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from chol.cuda.process import short_name
from chol_wheels import nvidia
from chol_wheels.elf import Binary

_ORIGIN = re.compile(r"^\$(ORIGIN|\{ORIGIN\})(?=/|$)")


class Route(StrEnum):
    """How a library was found."""

    LOADED = "already loaded"
    PRELOAD = "LD_PRELOAD"
    PATH = "its path"
    RPATH = "RPATH"
    LIBRARY_PATH = "LD_LIBRARY_PATH"
    RUNPATH = "RUNPATH"
    SYSTEM = "the system"
    DLL_FOLDER = "a DLL folder"


@dataclass(frozen=True, slots=True)
class Link:
    """One need of one binary. `path` and `route` are None if nothing meets it."""

    requester: str
    name: str
    path: str | None = None
    route: Route | None = None


@dataclass(frozen=True, slots=True)
class Gap:
    """Symbols that a binary takes from an NVIDIA library, and that the library found for it lacks."""

    requester: str
    provider: str
    symbols: tuple[str, ...]

    def __str__(self) -> str:
        more = f" and {len(self.symbols) - 4} more" if len(self.symbols) > 4 else ""
        return ", ".join(self.symbols[:4]) + more


def expand(entry: str, binary: str) -> str | None:
    """The folder that a search path entry of `binary` means; None if it depends on the working directory."""
    folder = _ORIGIN.sub(lambda _: posixpath.dirname(binary), entry)
    return posixpath.normpath(folder) if folder.startswith("/") else None


def relative_entry(folder: str, binary: str) -> str:
    """The search path entry that leads from `binary` to `folder` wherever both are installed."""
    return f"$ORIGIN/{posixpath.relpath(folder, posixpath.dirname(binary))}".removesuffix("/.")


def is_relocatable(entry: str) -> bool:
    return _ORIGIN.match(entry) is not None


@dataclass(frozen=True, slots=True)
class Linker:
    """The linker over some files, real or imagined: `read` gives the binary at a path, if there is one."""

    read: Callable[[str], Binary | None]
    library_path: Sequence[str] = ()
    system: Mapping[str, str] = field(default_factory=dict)
    preloaded: Mapping[str, str] = field(default_factory=dict)

    def load(self, root: str) -> list[Link]:
        """Every link that loading `root` into a fresh process makes, breadth first as the linker does."""
        links = []
        loaded = {self._binary(root).soname or root: root}
        queue: list[tuple[str, ...]] = [(root,)]
        for chain in queue:
            for name in self._binary(chain[0]).needed:
                link = (
                    Link(chain[0], name, loaded[name], Route.LOADED)
                    if name in loaded
                    else self.find(name, chain)
                )
                links.append(link)
                if link.path and link.path not in loaded.values():
                    queue.append((link.path, *chain))
                if link.path:
                    loaded[name] = link.path
                    loaded.setdefault(self._binary(link.path).soname or name, link.path)
        return links

    def load_each(self, binaries: Iterable[str]) -> list[Link]:
        """The links of all `binaries`.

        A library that another loads is judged only as loaded by that other. An extension module is also
        judged alone, since it can be imported first.
        """
        loads = {root: self.load(root) for root in binaries}
        links: dict[Link, None] = {}
        reached: set[str | None] = set()
        for root in sorted(
            loads, key=lambda root: -len({root, *(link.path for link in loads[root])} - {None})
        ):
            if root not in reached or self._binary(root).is_extension:
                links.update(dict.fromkeys(loads[root]))
                reached.update(link.path for link in loads[root])
        return list(links)

    def find(self, name: str, chain: Sequence[str] = ()) -> Link:
        """Search for `name` on behalf of `chain`: the binary that needs it, then those that led to it."""
        requester = chain[0] if chain else ""
        for path, route in self._candidates(name, chain):
            if path and self.read(path):
                return Link(requester, name, path, route)
        return Link(requester, name)

    def gaps(self, links: Iterable[Link]) -> list[Gap]:
        """The symbols that are missing across the links to NVIDIA libraries."""
        gaps: dict[Gap, None] = {}
        for link in links:
            if link.path and nvidia.component_name(link.name):
                requester = self._binary(link.requester)
                absent = taken_from(link.name, requester) - self._binary(link.path).symbols.exported
                # A symbol with no version may come from any library that is loaded with the requester.
                if unversioned := {name for name in absent if not requester.symbols.undefined[name]}:
                    for path in {each.path for each in self.load(link.requester) if each.path}:
                        absent -= unversioned & self._binary(path).symbols.exported
                if absent:
                    gaps[Gap(link.requester, link.path, tuple(sorted(absent)))] = None
        return list(gaps)

    def _binary(self, path: str) -> Binary:
        binary = self.read(path)
        assert binary is not None
        return binary

    def _candidates(self, name: str, chain: Sequence[str]) -> Iterator[tuple[str | None, Route]]:
        if "/" in name:
            yield expand(name, chain[0]), Route.PATH
            return
        yield self.preloaded.get(name), Route.PRELOAD
        runpath = self._binary(chain[0]).runpath if chain else ()
        inherited = [] if runpath else [path for path in chain if not self._binary(path).runpath]
        folders = [
            *((expand(entry, path), Route.RPATH) for path in inherited for entry in self._binary(path).rpath),
            *((folder, Route.LIBRARY_PATH) for folder in self.library_path),
            *((expand(entry, chain[0]), Route.RUNPATH) for entry in runpath),
        ]
        yield from ((posixpath.join(folder, name), route) for folder, route in folders if folder)
        yield self.system.get(name), Route.SYSTEM


class WindowsLinker(Linker):
    """Windows' loader as Python has it search: beside the file that Python loads, then in `library_path`.

    Those are the folders of `os.add_dll_directory`. PATH is not searched. `preloaded` is in lower case.
    """

    def _candidates(self, name: str, chain: Sequence[str]) -> Iterator[tuple[str | None, Route]]:
        yield self.preloaded.get(name.lower()), Route.PRELOAD
        for folder in (*map(posixpath.dirname, chain[-1:]), *self.library_path):
            yield posixpath.join(folder, name), Route.DLL_FOLDER


def taken_from(soname: str, requester: Binary) -> set[str]:
    """The undefined symbols that `requester` expects of one library.

    Most of NVIDIA's libraries version every symbol with their SONAME. NCCL does not, so a symbol with no
    version is put down to the needed library whose name is the longest prefix of it.
    """
    prefixes = sorted(((short_name(name).lower(), name) for name in requester.needed), reverse=True)

    def by_prefix(symbol: str) -> str | None:
        return next((name for prefix, name in prefixes if symbol.lower().startswith(prefix)), None)

    undefined = requester.symbols.undefined
    return {symbol for symbol, library in undefined.items() if (library or by_prefix(symbol)) == soname}
