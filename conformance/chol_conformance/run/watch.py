"""Carrying out a run in front of a user: a progress bar, and records on disk as it goes."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from chol.text import printable
from chol_conformance import records
from chol_conformance.records.record import Record, Result
from chol_conformance.run.folder import Folder
from chol_conformance.run.lanes import Stopped, drive_in_lanes
from chol_conformance.run.runner import Run

SAVE_SECONDS = 0.25
SAVE_SHARE = 0.03  # of one core, at most, goes into saving unfinished records


def carry_out(run: Run, folder: Folder | None = None) -> None:
    """Fill `run` with results. However this ends, `folder` holds the records of the finished cases."""
    saver = _Saver(run, folder)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    console = Console(stderr=True)
    progress = Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not console.is_terminal
    )
    bars = {name: progress.add_task(printable(name), total=len(run.plan.cases)) for name in run.plan.targets}
    try:
        with _termination_as_ctrl_c(), progress, closing(drive_in_lanes(run.plan, run.setting)) as events:
            for event in events:
                if event:
                    target, news = event
                    run.note(event)
                    saver.unsaved.add(run.names[target])
                    if isinstance(news, Result):
                        progress.advance(bars[target])
                    elif isinstance(news, Stopped):
                        progress.update(bars[target], visible=False)
                saver.save_if_due()
    finally:
        saver.save()


def save(results: Sequence[Record], folder: Folder) -> None:
    folder.claim(map(records.file_name, results))
    for record in results:
        records.write(record, folder.path)


def waiting(text: str) -> AbstractContextManager[object]:
    """A spinner, on a terminal."""
    console = Console(stderr=True)
    return console.status(Text(printable(text))) if console.is_terminal else nullcontext()


def say(console: Console, text: str, style: str = "") -> None:
    """Print one line that may hold anyone's text. It is not wrapped, so that commands can be copied."""
    console.print(Text(printable(text), style), soft_wrap=True)


class _Saver:
    def __init__(self, run: Run, folder: Folder | None) -> None:
        self.unsaved = set(run.names.values())
        self._run = run
        self._folder = folder
        self._due = 0.0

    def save_if_due(self) -> None:
        if self.unsaved and time.monotonic() >= self._due:
            start = time.process_time()
            self.save()
            self._due = time.monotonic() + max(SAVE_SECONDS, (time.process_time() - start) / SAVE_SHARE)

    def save(self) -> None:
        if self._folder:
            save([record for record in self._run.records() if record.target in self.unsaved], self._folder)
        self.unsaved.clear()


@contextmanager
def _termination_as_ctrl_c() -> Iterator[None]:
    """CI services cancel a job with SIGTERM."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
