"""Making the table's entries from real binaries and wheels."""

from __future__ import annotations

import email
import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol_wheels import elf, linker, nvidia
from chol_wheels.symbols.table import Library, Release


def imports(binary: elf.Binary) -> dict[str, frozenset[str]]:
    """The symbols that a binary takes from each of the table's libraries that it links."""
    return {
        name: frozenset(linker.taken_from(name, binary))
        for name in binary.needed
        if nvidia.component_name(name)
    }


def release(
    metadata: bytes, members: Iterable[str], extract: Callable[[str], Path], machines: Iterable[str]
) -> Release:
    """The entry of one of NVIDIA's wheels. `extract` gives a file that holds a member."""
    headers = email.message_from_bytes(metadata)
    name = canonicalize_name(headers["Name"])
    files = sorted(member for member in members if ".so" in Path(member).suffixes)
    part = nvidia.by_distribution(name)
    main = {pins.stem(soname) for soname in part.component.sonames} if part else set()
    libraries = {}
    for file in files:
        soname = posixpath.basename(file)
        if pins.stem(soname) in main and (binary := elf.read(extract(file))):
            libraries[soname] = Library(binary.needed, imports(binary), binary.symbols.exported)
    requires = tuple(headers.get_all("Requires-Dist", ()))
    return Release(name, headers["Version"], tuple(machines), requires, tuple(files), libraries)
