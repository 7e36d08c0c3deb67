"""Records on disk that keep up with a run, so that killing it loses nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from chol_conformance import records
from chol_conformance.records import Record, Result
from chol_conformance.records.codec import encode
from chol_conformance.run.folder import Folder
from chol_conformance.run.lanes import Event
from chol_conformance.run.runner import Run

_END = b"\n]}\n"  # of a record's file, whose last field is its results


class Journal:
    def __init__(self, run: Run, folder: Folder) -> None:
        self._run = run
        self._folder = folder
        self._written: dict[str, Record] = {}
        self._appended: set[str] = set()
        save(run.records(), folder)

    def note(self, event: Event) -> None:
        """Call it after the run has noted the event."""
        target, news = event
        if isinstance(news, Result):
            self._append(target, self._run.marked(target, news))
        elif target not in self._run.left_out:
            self._write(target)

    def close(self) -> None:
        """Put in order the records that the run did not finish."""
        for target in list(self._appended):
            self._write(target)

    def _write(self, target: str) -> None:
        self._written[target] = self._run.record(target)
        save([self._written[target]], self._folder)
        self._appended.discard(target)

    def _append(self, target: str, result: Result) -> None:
        """One write replaces the file's ending with a result and the ending, so it is always valid JSON."""
        record = self._written[target]
        if record.unavailable:
            return
        comma = ",\n" if record.results or target in self._appended else ""
        with (self._folder.path / records.file_name(record)).open("r+b", buffering=0) as file:
            file.seek(-len(_END), os.SEEK_END)
            file.write(f"{comma}{json.dumps(encode(result))}".encode() + _END)
        self._appended.add(target)


def save(results: Sequence[Record], folder: Folder) -> None:
    folder.claim(map(records.file_name, results))
    for record in results:
        records.write(record, folder.path)
