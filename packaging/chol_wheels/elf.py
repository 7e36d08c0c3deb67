"""What an ELF file asks of the dynamic linker and offers to it, read without running it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chol.errors import InputError
from chol_wheels import tools

_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}  # those that NVIDIA has wheels for
_VERSION_INDEX = 0x7FFF  # the top bit only marks a version as hidden


class DamagedBinaryError(InputError):
    """A file starts as an ELF file does, but cannot be read as one."""


@dataclass(frozen=True, slots=True)
class Symbols:
    """A binary's dynamic symbols.

    Attributes:
        exported: The names that it defines.
        undefined: The names that it cannot do without, each with the SONAME that its version names, if any.
    """

    exported: frozenset[str]
    undefined: dict[str, str | None]


@dataclass(frozen=True)
class Binary:
    """A dynamically linked ELF file."""

    file: Path
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    machine: str | None = None

    def is_foreign(self, machine: str) -> bool:
        """Whether it is known not to run on `machine`, an architecture as wheel tags name it."""
        return machine in _MACHINES.values() and self.machine != machine

    @property
    def is_extension(self) -> bool:
        """Whether Python can import it."""
        name = self.file.name
        if re.search(r"\.(cpython-[^.]+|abi3)\.so$", name):
            return True
        # Reading symbols is slow, so a name such as libtorch.so is taken at its word.
        plain = name.endswith(".so") and not name.startswith("lib")
        return plain and f"PyInit_{name.removesuffix('.so')}" in self.symbols.exported

    @functools.cached_property
    def symbols(self) -> Symbols:
        with _opened(self.file) as elf:
            return _symbols(elf)


def read(file: Path) -> Binary | None:
    """The binary in `file`; None for anything that the dynamic linker does not load."""
    with file.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return None
    with _opened(file) as elf:
        # Cubins and object files have no dynamic segment; in a file of debugging symbols it is empty.
        dynamic = next(elf.iter_segments("PT_DYNAMIC"), None)
        if dynamic is None or not dynamic["p_filesz"] or elf["e_machine"] in ("EM_CUDA", "EM_AMDGPU"):
            return None
        return Binary(
            file,
            soname=next((tag.soname for tag in dynamic.iter_tags("DT_SONAME")), None),
            needed=tuple(tag.needed for tag in dynamic.iter_tags("DT_NEEDED")),
            rpath=_entries(tag.rpath for tag in dynamic.iter_tags("DT_RPATH")),
            runpath=_entries(tag.runpath for tag in dynamic.iter_tags("DT_RUNPATH")),
            machine=_MACHINES.get(elf["e_machine"]),
        )


def _entries(paths: Iterator[str]) -> tuple[str, ...]:
    return tuple(entry for path in paths if path for entry in path.split(":"))


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    tools.require("elftools")
    from elftools.elf.elffile import ELFFile

    with file.open("rb") as stream:
        try:
            yield ELFFile(stream)
        except Exception as error:  # on damaged input, pyelftools lets through whatever its parsers raise
            raise DamagedBinaryError(f"{file.name} is a damaged ELF file ({error})") from None


def _symbols(elf: Any) -> Symbols:
    providers = {
        version["vna_other"]: library.name
        for section in elf.iter_sections("SHT_GNU_verneed")
        for library, versions in section.iter_versions()
        for version in versions
    }
    versions = next(elf.iter_sections("SHT_GNU_versym"), None)
    table = next(elf.iter_sections("SHT_DYNSYM"), None)
    if table is None:  # the section headers have been stripped
        table = next(elf.iter_segments("PT_DYNAMIC"))
    exported, undefined = set(), {}
    for position, symbol in enumerate(table.iter_symbols()):
        if symbol["st_shndx"] != "SHN_UNDEF":
            exported.add(symbol.name)
        elif symbol["st_info"]["bind"] == "STB_GLOBAL":
            index = versions.get_symbol(position)["ndx"] if versions else None
            undefined[symbol.name] = providers.get(index & _VERSION_INDEX) if isinstance(index, int) else None
    return Symbols(frozenset(exported), undefined)
