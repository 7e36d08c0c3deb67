"""The output folder. A run notes the files that it writes, so that the next removes those and no others."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from chol.atomic import replacing
from chol.errors import InputError
from chol_conformance.run.fingerprint import digest

FORMAT = 1
_PREFIX = ".chol-run-"


@dataclass(frozen=True, slots=True)
class _Ledger:
    format: int = FORMAT
    request: str = ""
    files: tuple[str, ...] = ()
    finished_in: str | None = None  # the environment's fingerprint, once every case has run


class Folder:
    """The files of one part of a request: a whole run, a shard, or a row of a matrix.

    `request` is a fingerprint that the parts share.
    """

    def __init__(self, path: Path, request: str, part: object = None) -> None:
        self.path = path
        self._ledger = _Ledger(request=request)
        self._ledger_path = path / (_PREFIX + digest(part))

    def clear(self) -> None:
        """Remove what earlier runs wrote, except for the other parts of this request."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            for path in self.path.glob(f"{_PREFIX}*"):
                earlier = _read(path)
                if path == self._ledger_path or earlier.request != self._ledger.request:
                    for name in earlier.files:
                        (self.path / name).unlink(missing_ok=True)
                    path.unlink(missing_ok=True)
            self._write()
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as the output folder: {error.strerror}. Name another with -o."
            ) from None

    def claim(self, names: Iterable[str]) -> None:
        """Call this before writing the files, so that a killed run leaves none unaccounted for."""
        files = tuple(sorted({*self._ledger.files, *names}))
        if files != self._ledger.files:
            self._ledger = replace(self._ledger, files=files)
            self._write()

    def finish(self, environment: str) -> None:
        self._ledger = replace(self._ledger, finished_in=environment)
        self._write()

    def finished(self, environment: str) -> list[Path]:
        """The files that this part left here, if it ran to its end in the same environment."""
        earlier = _read(self._ledger_path)
        same = (earlier.request, earlier.finished_in) == (self._ledger.request, environment)
        return [self.path / name for name in earlier.files] if same else []

    def all_claimed(self) -> set[str]:
        """The names of the files here that any part has written."""
        claimed = {name for path in self.path.glob(f"{_PREFIX}*") for name in _read(path).files}
        return {name for name in claimed if (self.path / name).exists()}

    def _write(self) -> None:
        with replacing(self._ledger_path) as file:
            file.write(json.dumps(asdict(self._ledger)).encode())


def _read(path: Path) -> _Ledger:
    """A ledger that is missing, damaged or newer claims nothing."""
    try:
        ledger = _Ledger(**json.loads(path.read_bytes()))
        names = tuple(name for name in ledger.files if Path(name).name == name)
    except (OSError, ValueError, TypeError):
        return _Ledger()
    return replace(ledger, files=names) if ledger.format == FORMAT else _Ledger()
