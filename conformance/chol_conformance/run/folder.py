"""The output folder. A command replaces only files that chol wrote, and that nobody has changed since."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from chol.errors import InputError
from chol_conformance import records
from chol_conformance.invocation import ReplayOptions
from chol_conformance.records.storage import SET_ASIDE, is_record
from chol_conformance.run import ledger
from chol_conformance.run.authorship import is_untouched_output
from chol_conformance.run.fingerprint import digest
from chol_conformance.run.ledger import Ledger

_RECORD = (".json", ".json.xz")


class Folder:
    """The files of one part of a request: a whole run, a shard, or a row of a matrix.

    `request` is a fingerprint that the parts share. `run`, `matrix` and `bisect` count as one `command`,
    and so replace each other's results.
    """

    def __init__(self, path: Path, request: str = "", part: object = None, *, command: str = "run") -> None:
        self.path = path
        self._command = command
        self._ledger_path = ledger.path_for(path, command, digest(part))
        self._earlier = ledger.read_all(path, command).get(self._ledger_path, Ledger())
        self._ledger = Ledger(request, dict(self._earlier.files), dict(self._earlier.edited))

    def check(self, names: Iterable[str]) -> None:
        """Refuse to go on if writing these files would cost one that is not this command's to replace."""
        for name in names:
            twin = f"{name}.xz"  # writing a record removes its compressed form
            for each in [name, twin] if is_record(self.path / twin) else [name]:
                if os.path.lexists(self.path / each) and not self._owns(each):
                    raise InputError(
                        f"{self.path / each} would be overwritten, and this command did not write it, or it "
                        "has been changed since. Move it away, or name another folder with -o."
                    )

    def holds_other_results(self) -> bool:
        """Whether `clear` would take away finished cases."""
        return any(
            _has_results(self.path / name) for each in self._outdated().values() for name in each.files
        )

    def clear(self, *, every_part: bool = False) -> None:
        """Take away what earlier runs wrote. Unless told to, it leaves the other parts of this request."""
        outdated = ledger.read_all(self.path, self._command) if every_part else self._outdated()
        files = {
            name: value for each in outdated.values() for name, value in (each.edited | each.files).items()
        }
        present = [name for name in files if (self.path / name).exists()]
        ours = list(filter(self._owns, present))
        if any(_has_results(self.path / name) for name in ours):
            self.set_aside(ours)
        else:
            self.remove(ours)
        self._ledger.files = {}
        self._ledger.edited = {name: files[name] for name in present if name not in ours}
        self._write()
        for path in outdated.keys() - {self._ledger_path}:
            path.unlink(missing_ok=True)

    def remove(self, names: Iterable[str]) -> None:
        for name in list(filter(self._owns, names)):
            (self.path / name).unlink(missing_ok=True)
            self._ledger.files.pop(name, None)

    def set_aside(self, names: Iterable[str]) -> None:
        """Move files to a new hidden folder, where they stay until `discard_set_aside`."""
        if not (present := [name for name in names if (self.path / name).exists()]):
            return
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (place := self.path / f"{SET_ASIDE}{number}").mkdir()
                break
        moved = Ledger()
        for name in present:
            with suppress(FileNotFoundError):  # another shard took it
                moved.files[name] = ledger.checksum((self.path / name).rename(place / name))
        moved.write(ledger.path_for(place, self._command, "earlier"))

    def set_aside_folders(self) -> list[Path]:
        return sorted(path.parent for path in self.path.glob(f"{SET_ASIDE}*/*-{self._command}-earlier"))

    def discard_set_aside(self) -> None:
        """Call it once whole results have taken their place."""
        for place in self.set_aside_folders():
            for path, moved in ledger.read_all(place).items():
                with suppress(OSError):  # the user has put something there, or another shard came first
                    for name, checksum in moved.files.items():
                        if is_untouched_output(place / name, [checksum]):
                            (place / name).unlink()
                    path.unlink()
                    place.rmdir()

    @contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        """For a block that writes these files. They are noted first, so that a kill leaves none unnoted."""
        self._claim(names)
        yield
        self._seal(names)

    def save(self, results: Sequence[records.Record]) -> None:
        """A record that may still grow stays unsealed."""
        names = [records.file_name(record) for record in results]
        self._claim(names)
        for record in results:
            records.write(record, self.path)
        self._seal(name for name, record in zip(names, results, strict=True) if record.complete)

    def replay_with(self, options: ReplayOptions) -> None:
        """Keep, beside the records written from now on, what a later `compare` needs for its commands."""
        self._ledger.replay = options

    def finish(self, environment: str) -> None:
        self._ledger.finished_in = environment
        self._write()

    def finished(self, environment: str) -> list[Path]:
        """The files that this part left here, if it ran to its end in the same environment."""
        same = (self._earlier.request, self._earlier.finished_in) == (self._ledger.request, environment)
        return [self.path / name for name in self._earlier.files] if same else []

    def rescue_damaged(self) -> None:
        """Rename this command's records that are no longer JSON, so that they can be made again."""
        for name in self.all_claimed():
            path = self.path / name
            if name.endswith(".json") and path.is_file() and not self._owns(name):
                try:
                    json.loads(path.read_bytes())
                except (ValueError, RecursionError):
                    path.rename(path.with_name(f"{name}.damaged-{ledger.checksum(path)[:6]}"))

    def all_claimed(self) -> set[str]:
        """The names of the files here that any part has written."""
        claimed = {name for each in ledger.read_all(self.path, self._command).values() for name in each.files}
        return {name for name in claimed if (self.path / name).exists()}

    def _claim(self, names: Sequence[str]) -> None:
        self.check(names)
        self._ledger.files |= dict.fromkeys(names)
        self._write()

    def _seal(self, names: Iterable[str]) -> None:
        self._ledger.files |= {name: ledger.checksum(self.path / name) for name in names}
        self._write()

    def _outdated(self) -> dict[Path, Ledger]:
        return {
            path: each
            for path, each in ledger.read_all(self.path, self._command).items()
            if path == self._ledger_path or each.request != self._ledger.request
        }

    def _owns(self, name: str) -> bool:
        checksums = self._checksums(name, "*")
        # A report can be made again, whichever command made it. A record cannot; but `bench` and `merge`
        # take over one that no ledger lists, because their folders need not have a ledger.
        if name.endswith(_RECORD) and not self._checksums(name, self._command):
            return self._command != "run" and not checksums and is_untouched_output(self.path / name, ())
        return is_untouched_output(self.path / name, checksums)

    def _checksums(self, name: str, command: str) -> set[str | None]:
        ledgers = ledger.read_all(self.path, command).values()
        return {files[name] for each in ledgers for files in (each.files, each.edited) if name in files}

    def _write(self) -> None:
        self._ledger.write(self._ledger_path)


def _has_results(path: Path) -> bool:
    with suppress(InputError):
        return path.name.endswith(_RECORD) and bool(records.read(path).results)
    return False
