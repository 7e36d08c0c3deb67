"""Compiled kernels on disk.

A file is a checksum and then the code. It appears whole, by a rename, so processes need no lock. The cache
only saves time: a file that is damaged is compiled again, and a folder that cannot be written is let be.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from chol.atomic import replacing

VARIABLE = "CHOL_KERNEL_CACHE"

_UNUSABLE = (OSError, RuntimeError)  # the second is for a user with no home


def folder() -> Path:
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "chol" / "kernels"


def name_for(*inputs: str) -> str:
    """The entry for all that decides the code: the text, the compiler and its options."""
    return hashlib.sha256("\0".join(inputs).encode()).hexdigest()


def read(name: str) -> bytes | None:
    try:
        content = (folder() / name).read_bytes()
    except _UNUSABLE:
        return None
    code = content[hashlib.sha256().digest_size :]
    return code if content == _checksum(name, code) + code else None


def write(name: str, code: bytes) -> None:
    with suppress(*_UNUSABLE):
        folder().mkdir(parents=True, exist_ok=True)
        with replacing(folder() / name) as file:
            file.write(_checksum(name, code) + code)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
