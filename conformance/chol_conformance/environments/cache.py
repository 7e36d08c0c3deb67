"""Installed environments, kept between runs. Each is built aside and renamed, so one that exists is whole."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from chol_conformance.run.fingerprint import digest

FORMAT = 1
VARIABLE = "CHOL_ENVIRONMENTS"
_NOTE = "chol-environment.json"
_DRAFT = ".chol-draft-"


@dataclass(frozen=True, slots=True)
class Entry:
    label: str
    requirements: tuple[str, ...]
    path: Path

    def size(self) -> int:
        return sum(file.lstat().st_size for file in self.path.rglob("*"))

    def remove(self) -> None:
        (self.path / _NOTE).unlink(missing_ok=True)  # first, so that a part of it is never taken for whole
        shutil.rmtree(self.path)


def root() -> Path:
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "chol" / "environments"


def entries() -> list[Entry]:
    folders = sorted(note.parent for note in root().glob(f"[!.]*/{_NOTE}"))
    return list(filter(None, map(_read, folders)))


def remove_drafts() -> None:
    """Remove what killed installs left behind."""
    for draft in root().glob(f"{_DRAFT}*"):
        shutil.rmtree(draft, ignore_errors=True)


def provide(
    label: str, requirements: Sequence[str], build: Callable[[Sequence[str], Path], None], *key: object
) -> Path:
    """The folder that `build` makes of `requirements`. `key` is whatever else its content depends on."""
    slug = re.sub(r"[^a-z0-9.]+", "-", label.lower())[:40].strip("-.") or "environment"
    path = root() / f"{slug}-{digest(FORMAT, sorted(requirements), *key)[:8]}"
    if _read(path):
        return path
    root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=root()) as scratch:
        draft = Path(scratch, "environment")
        build(requirements, draft)
        note = {"format": FORMAT, "label": label, "requirements": list(requirements)}
        (draft / _NOTE).write_text(json.dumps(note))
        if not _read(path):
            shutil.rmtree(path, ignore_errors=True)
        try:
            draft.rename(path)
        except OSError:
            if not _read(path):  # or else another run got there first
                raise
    return path


def _read(path: Path) -> Entry | None:
    try:
        note = json.loads((path / _NOTE).read_bytes())
        return Entry(str(note["label"]), tuple(map(str, note["requirements"])), path)
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
