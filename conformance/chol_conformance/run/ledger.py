"""Ledgers: hidden files in which commands note what they wrote to an output folder."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from chol_conformance import disk
from chol_conformance.invocation import ReplayOptions

FORMAT = 2
_PREFIX = ".chol-"


@dataclass(slots=True)
class Ledger:
    request: str = ""
    files: dict[str, str | None] = field(default_factory=dict)  # with its checksum, once it is written
    edited: dict[str, str | None] = field(default_factory=dict)  # earlier output that its user has changed
    finished_in: str | None = None  # the environment's fingerprint, once every case has run
    replay: ReplayOptions = field(default_factory=ReplayOptions)

    def write(self, path: Path) -> None:
        disk.write(path, json.dumps({"format": FORMAT, **asdict(self)}).encode())


def path_for(folder: Path, command: str, part: str) -> Path:
    return folder / f"{_PREFIX}{command}-{part}"


def read_all(folder: Path, command: str = "*") -> dict[Path, Ledger]:
    """A ledger that is damaged or newer claims nothing."""
    found = {path: _read(path) for path in sorted(folder.glob(f"{_PREFIX}{command}-*"))}
    return {path: ledger for path, ledger in found.items() if ledger}


def replay_options(record: Path | None) -> ReplayOptions:
    """Those of the run that wrote a record, while its ledger lies beside it."""
    if record is None:
        return ReplayOptions()
    ledgers = read_all(record.parent).values()
    return next((ledger.replay for ledger in ledgers if record.name in ledger.files), ReplayOptions())


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _read(path: Path) -> Ledger | None:
    try:
        fields = json.loads(path.read_bytes())
        version = fields.pop("format")
        if version == 1:  # it listed names alone
            fields["files"] = dict.fromkeys(fields["files"])
        ledger = Ledger(**fields | {"replay": ReplayOptions(**fields.get("replay", {}))})
        ledger.files = {name: value for name, value in ledger.files.items() if Path(name).name == name}
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    return ledger if version in (1, FORMAT) else None
