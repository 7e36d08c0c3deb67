"""What a run is asked to do: its plan says what to try, and its setting says where."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from chol_conformance.expectations import Expectation
from chol_conformance.model.case import Case, Operation
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.run.selection import operations_for
from chol_conformance.worker import DEFAULT_TIMEOUT


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, slots=True)
class Plan:
    targets: tuple[str, ...]
    cases: tuple[Case, ...]
    suite: str = "quick"
    matrices: Mapping[str, Array] = field(default_factory=dict)  # users' own, by family name
    shard: tuple[int, int] | None = None  # the one that `cases` were cut to
    repeat: int = 1
    timeout: float = DEFAULT_TIMEOUT
    jobs: int = field(default_factory=usable_cores)
    expectations: tuple[Expectation, ...] = ()
    known_faults: bool = True
    optional: bool = False  # nobody asked for the targets by name, so those that cannot run are left out
    # Those asked for. With none, each target takes its own default; with None, each takes every case.
    operations: tuple[Operation, ...] | None = None

    def due(self, contract: Contract) -> tuple[Case, ...]:
        """The cases that belong in the record of a target with this contract."""
        if self.operations is None:
            return self.cases
        taken = operations_for(contract, self.operations)
        return tuple(case for case in self.cases if case.operation in taken)


@dataclass(frozen=True, slots=True)
class Setting:
    """The environment that workers start in."""

    python: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    label: str = ""
