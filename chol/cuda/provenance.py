"""Which distribution a library file came from, and its version, without loading it."""

from __future__ import annotations

import filecmp
import functools
import re
from dataclasses import dataclass
from pathlib import Path

# How far below site-packages a wheel's library can plausibly lie.
_DEPTH = 6


@dataclass(frozen=True, slots=True)
class Owner:
    """The installed or unpacked wheel that holds a file."""

    distribution: str
    version: str
    root: Path


@functools.cache
def owner(path: Path) -> Owner | None:
    """The wheel whose RECORD lists `path`, wherever that wheel was installed or unpacked."""
    for root in path.parents[:_DEPTH]:
        entry = f"\n{path.relative_to(root).as_posix()},".encode()
        for record in root.glob("*.dist-info/RECORD"):
            try:
                listed = entry in b"\n" + record.read_bytes()
            except OSError:
                continue
            if listed:
                name, _, version = record.parent.stem.partition("-")
                return Owner(name.replace("_", "-").lower(), version, root)
    return None


def file_version(path: Path) -> str | None:
    """An NVIDIA library's version, from its wheel or from a name such as libcublas.so.13.1.0.3."""
    wheel = owner(path)
    if wheel and wheel.distribution.startswith("nvidia-"):
        return wheel.version
    match = re.search(r"\.so\.(\d+(\.\d+)+)$", path.resolve().name)
    return match[1] if match else None


def same_release(first: Path, second: Path) -> bool:
    """Whether two files are the same release of a library, as a wheel's and a system toolkit's can be."""
    version = file_version(first)
    if version is not None and version == file_version(second):
        return True
    try:
        return first.samefile(second) or filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False
