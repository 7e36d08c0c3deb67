"""What the commands that write results share: the names of their files, and the end of earlier ones."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chol import __version__
from chol.text import printable
from chol_conformance import targets
from chol_conformance.records import Record, file_name
from chol_conformance.run import Plan
from chol_conformance.run.folder import Folder

RUN_REPORT = ("report.html", "report.md")
COMPARISON = ("comparison.html", "comparison.md")


def junit_name(shard: tuple[int, int] | None) -> str:
    return "junit-{}of{}.xml".format(*shard) if shard else "junit.xml"


def record_names(plan: Plan, labels: Sequence[str]) -> list[str]:
    return [
        file_name(Record(targets.resolve(spec).name, plan.suite, __version__, None, label, shard=plan.shard))
        for spec in plan.targets
        for label in labels
    ]


@contextmanager
def mentioning_set_aside(folder: Folder) -> Iterator[None]:
    """However the block ends, say where earlier results are if it did not discard them."""
    try:
        yield
    finally:
        if places := ", ".join(map(str, folder.set_aside_folders())):
            print(
                printable(f"Until whole results replace them, earlier ones are in {places}"), file=sys.stderr
            )
