"""What a Windows DLL or extension module imports, read without running it."""

from __future__ import annotations

import functools
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chol_wheels import tools
from chol_wheels.elf import Binary, DamagedBinaryError, Symbols

MAX_BYTES = 2**31  # Windows maps no larger image
MAX_SECTIONS = 96  # the limit in Microsoft's specification of the format
_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64"}
_IMPORTS, _DELAYED_IMPORTS = 1, 13  # entries of the data directory


@dataclass(frozen=True)
class Dll(Binary):
    """A PE file. `needed` are its imports, and `delayed` those that load at their first call."""

    @property
    def is_extension(self) -> bool:
        return self.file.suffix.lower() == ".pyd"

    @functools.cached_property
    def symbols(self) -> Symbols:
        """None are read: the table of NVIDIA's symbols is of Linux's libraries."""
        return Symbols(frozenset(), {})

    def constants(self) -> bytes:
        with _opened(self.file) as image:
            return b"".join(each.get_data() for each in image.sections[:8] if each.Name.startswith(b".rdata"))


def read(file: Path) -> Dll | None:
    """The binary in `file`; None unless it is named as a DLL, an extension module or a program is."""
    if file.suffix.lower() not in (".dll", ".pyd", ".exe"):
        return None
    with _opened(file) as image:
        return Dll(
            file,
            soname=file.name,
            needed=_imported(image, _IMPORTS, "DIRECTORY_ENTRY_IMPORT"),
            delayed=_imported(image, _DELAYED_IMPORTS, "DIRECTORY_ENTRY_DELAY_IMPORT"),
            machine=_MACHINES.get(image.FILE_HEADER.Machine),
            is_program=file.suffix.lower() == ".exe",
        )


def _imported(image: Any, entry: int, attribute: str) -> tuple[str, ...]:
    directories = image.OPTIONAL_HEADER.DATA_DIRECTORY
    if entry >= len(directories) or not (address := directories[entry].VirtualAddress):
        return ()
    image.parse_data_directories([entry], import_dllnames_only=True)
    names = tuple(each.dll.decode() for each in getattr(image, attribute, ()))
    # pefile passes over what it cannot read, which would leave a damaged file importing nothing.
    empty = image.get_data(address, 20) == bytes(20)
    if not (names or empty) or not all(re.fullmatch(r"[^*?\0]+", name) for name in names):
        raise ValueError("its table of imports cannot be read")
    return names


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    tools.require("pefile")
    import pefile

    try:
        _check_size(file)
        # Given a path, pefile would run the garbage collector on closing it, which is most of the time taken.
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            image = pefile.PE(data=data, fast_load=True)
            ends = (
                each.PointerToRawData + each.SizeOfRawData for each in image.sections if each.SizeOfRawData
            )
            if len(image.sections) != image.FILE_HEADER.NumberOfSections or max(ends) > file.stat().st_size:
                raise ValueError("it is cut short")
            yield image
    except Exception as error:  # on damaged input, pefile lets through whatever its parsers raise
        reason = str(getattr(error, "value", error)).rstrip(".")
        raise DamagedBinaryError(
            f"{file.name} is a damaged PE file ({reason}). Build or download the wheel again."
        ) from None


def _check_size(file: Path) -> None:
    """Refuse what would keep pefile busy, from the two fields that say so."""
    if (size := file.stat().st_size) > MAX_BYTES:
        raise ValueError(f"at {size:,} bytes it is larger than Windows can load")
    with file.open("rb") as stream:
        if stream.read(2) != b"MZ":
            raise ValueError("it does not start as one")
        stream.seek(0x3C)
        stream.seek(int.from_bytes(stream.read(4), "little") + 6)
        if (sections := int.from_bytes(stream.read(2), "little")) > MAX_SECTIONS:
            raise ValueError(f"it claims {sections} sections, and Windows loads at most {MAX_SECTIONS}")
