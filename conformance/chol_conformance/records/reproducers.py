"""Standalone scripts that have been seen to fail, stored beside a history's records."""

from __future__ import annotations

import lzma
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from chol.errors import InputError
from chol_conformance import disk

FILE = "reproducers.xz"


@dataclass(frozen=True, slots=True)
class Reproducer:
    target: str
    case: str  # the id of the recorded case; the script may hold a smaller one
    cause: str  # the check that fails, or else the status, such as `crash`
    source: str
    failed_on: tuple[str, ...]  # the labels of the releases on which this very script was run, and failed
    sign: str = ""  # in its error output when it fails for that cause


def read(folder: Path) -> tuple[Reproducer, ...]:
    path = folder / FILE
    if not path.exists():
        return ()
    try:
        return msgspec.json.decode(lzma.decompress(path.read_bytes()), type=tuple[Reproducer, ...])
    except (lzma.LZMAError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} is damaged: {error}. Restore it, or remove it and run `chol-conformance record` again."
        ) from None


def write(folder: Path, reproducers: Iterable[Reproducer]) -> None:
    ordered = sorted(reproducers, key=lambda each: (each.target, each.case, each.cause))
    disk.write(folder / FILE, lzma.compress(msgspec.json.encode(ordered)))
