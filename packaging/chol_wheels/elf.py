"""What an ELF file asks of the dynamic linker and offers to it, read without running it."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chol.errors import InputError
from chol_wheels import tools

_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}  # those that NVIDIA has wheels for
_VERSION_INDEX = 0x7FFF  # the top bit only marks a version as hidden
_PIE = 0x08000000  # DF_1_PIE
_GLOBAL = 1  # STB_GLOBAL, in the top half of st_info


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
    is_program: bool = False
    delayed: tuple[str, ...] = ()

    def is_foreign(self, machine: str) -> bool:
        """Whether it is known not to run on `machine`, an architecture as wheel tags name it."""
        return machine in _MACHINES.values() and self.machine != machine

    @property
    def is_extension(self) -> bool:
        """Whether Python can import it."""
        name = self.file.name
        if re.search(r"\.(cpython-[^.]+|abi3)\.so$", name):
            return True
        return name.endswith(".so") and f"PyInit_{name.removesuffix('.so')}" in self.symbols.exported

    @functools.cached_property
    def symbols(self) -> Symbols:
        with opened(self.file) as elf:
            return _symbols(elf)

    def constants(self) -> bytes:
        """The part of the file that holds its string literals."""
        with opened(self.file) as elf:
            section = elf.get_section_by_name(".rodata")
            return (
                _content(elf, section) if section else b"" if elf.num_sections() else self.file.read_bytes()
            )


def read(file: Path) -> Binary | None:
    """The binary in `file`; None for anything that the dynamic linker does not load."""
    with file.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return None
    with opened(file) as elf:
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
            is_program=elf["e_type"] == "ET_EXEC"
            or any(tag["d_val"] & _PIE for tag in dynamic.iter_tags("DT_FLAGS_1")),
        )


def _entries(paths: Iterator[str]) -> tuple[str, ...]:
    return tuple(entry for path in paths if path for entry in path.split(":"))


class _Rationed(io.BufferedReader):
    """A file that allows only so many reads, for a damaged count can keep pyelftools going for hours."""

    def __init__(self, file: Path) -> None:
        super().__init__(io.FileIO(file))
        self.reads = min(50_000 + file.stat().st_size // 8, 3_000_000)

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads -= 1
        if self.reads < 0:
            raise ValueError("its tables do not end")
        return super().read(size)


@contextmanager
def opened(file: Path) -> Iterator[Any]:
    """The file as pyelftools reads it. Any error meanwhile is taken for damage."""
    tools.require("elftools")
    from elftools.elf.elffile import ELFFile

    with _Rationed(file) as stream:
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
    exported, undefined = set(), {}
    for name, defined, binding, version in _symbol_rows(elf):
        if defined:
            exported.add(name)
        elif binding == _GLOBAL:
            undefined[name] = providers.get(version & _VERSION_INDEX)
    return Symbols(frozenset(exported), undefined)


def _symbol_rows(elf: Any) -> Iterator[tuple[str, bool, int, int]]:
    """Each dynamic symbol's name, whether it is defined, its binding and its version's index."""
    table = next(elf.iter_sections("SHT_DYNSYM"), None)
    if table is None:  # the section headers have been stripped
        for each in next(elf.iter_segments("PT_DYNAMIC")).iter_symbols():
            yield each.name, each["st_shndx"] != "SHN_UNDEF", int(each["st_info"]["bind"] == "STB_GLOBAL"), 0
        return
    # pyelftools takes seconds over a large library's symbols, so the table is read as an array.
    order = "<" if elf.little_endian else ">"
    layout = {
        "names": ["name", "info", "section"],
        "formats": [f"{order}u4", "u1", f"{order}u2"],
        "offsets": [0, 4, 6] if elf.elfclass == 64 else [0, 12, 14],
        "itemsize": 24 if elf.elfclass == 64 else 16,
    }
    rows = np.frombuffer(_content(elf, table), np.dtype(layout)).tolist()  # type: ignore[call-overload]
    names = _content(elf, table.stringtable)
    section = next(elf.iter_sections("SHT_GNU_versym"), None)
    versions = np.frombuffer(_content(elf, section), f"{order}u2").tolist() if section else [0] * len(rows)
    for (start, info, where), version in zip(rows, versions, strict=False):
        yield names[start : names.index(0, start)].decode(errors="replace"), where != 0, info >> 4, version


def _content(elf: Any, section: Any) -> bytes:
    """A section's bytes, and no more than the file has, whatever its header claims."""
    elf.stream.seek(section["sh_offset"])
    content: bytes = elf.stream.read(min(section["sh_size"], elf.stream_len))
    return content
