"""Records on disk that keep up with a run, so that killing it loses nothing."""

from __future__ import annotations

from contextlib import suppress

from chol_conformance.disk import WriteError
from chol_conformance.records import Record, Result, file_name, storage
from chol_conformance.run.folder import Folder
from chol_conformance.run.lanes import Event
from chol_conformance.run.runner import Run


class Journal:
    def __init__(self, run: Run, folder: Folder) -> None:
        self._run = run
        self._folder = folder
        self._written: dict[str, Record] = {}
        self._appended: set[str] = set()
        folder.save(run.records())

    def note(self, event: Event) -> None:
        """Call it after the run has noted the event."""
        target, news = event
        if isinstance(news, Result):
            self._append(target, self._run.marked(target, news))
        elif target not in self._run.left_out:
            self._write(target)

    def close(self) -> None:
        """Put in order the records that the run did not finish. They can be read as they are, too."""
        for target in list(self._appended):
            with suppress(WriteError):
                self._write(target)

    def _write(self, target: str) -> None:
        self._written[target] = self._run.record(target)
        self._folder.save([self._written[target]])
        self._appended.discard(target)

    def _append(self, target: str, result: Result) -> None:
        record = self._written[target]
        if not record.unavailable:
            storage.append(result, self._folder.path / file_name(record))
            self._appended.add(target)
