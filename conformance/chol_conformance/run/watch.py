"""Carrying out a run in front of a user."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from chol.text import printable
from chol_conformance.records import Result
from chol_conformance.run.folder import Folder
from chol_conformance.run.journal import Journal
from chol_conformance.run.lanes import Stopped, drive_in_lanes
from chol_conformance.run.runner import Run


def carry_out(run: Run, folder: Folder | None = None) -> None:
    """Fill `run` with results. However this ends, `folder` holds the records of the finished cases."""
    with ExitStack() as stack:
        stack.enter_context(termination_as_ctrl_c())
        journal = stack.enter_context(closing(Journal(run, folder))) if folder else None
        progress = stack.enter_context(_progress())
        bars = {spec: progress.add_task(printable(name), False) for spec, name in run.names.items()}
        for event in stack.enter_context(closing(drive_in_lanes(run.plan, run.setting))):
            run.note(event)
            if journal:
                journal.note(event)
            target, news = event
            progress.start_task(bars[target])
            progress.update(
                bars[target],
                total=run.totals[target],
                advance=isinstance(news, Result),
                visible=not isinstance(news, Stopped),
            )


def waiting(text: str) -> AbstractContextManager[object]:
    """A spinner, on a terminal."""
    console = Console(stderr=True)
    return console.status(Text(printable(text))) if console.is_terminal else nullcontext()


def say(console: Console, text: str, style: str = "") -> None:
    """Print one line that may hold anyone's text. It is not wrapped, so that commands can be copied."""
    console.print(Text(printable(text), style), soft_wrap=True)


def _progress() -> Progress:
    console = Console(stderr=True)
    return Progress(
        *(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        ),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


@contextmanager
def termination_as_ctrl_c() -> Iterator[None]:
    """CI services cancel a job with SIGTERM."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
