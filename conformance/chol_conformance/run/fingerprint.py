"""Fingerprints, which tell whether results on disk still answer the question being asked."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import chol

_CODE = (".py", ".so", ".pyd", ".dylib", ".dll", ".cu", ".cuh", ".c", ".cpp", ".h", ".toml")


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def of_files(*paths: Path) -> str:
    """Changes when one of the files does, or any code under one of the folders."""
    return digest([stamp for path in paths for stamp in _stamps(path)])


def of_harness() -> str:
    return of_files(Path(chol.__file__).parent, Path(__file__).parents[1])


def _stamps(path: Path) -> Iterator[tuple[str, int, int]]:
    files = [path.absolute()] if path.is_file() else []
    for folder, subfolders, names in os.walk(path.absolute()):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__pycache__")))
        files += [Path(folder, name) for name in sorted(names) if name.endswith(_CODE) or ".so." in name]
    for file in filter(Path.exists, files):
        status = file.stat()
        yield str(file), status.st_size, status.st_mtime_ns
