"""The content of a record: one target's results in one environment."""

from __future__ import annotations

import functools
from bisect import bisect_left
from dataclasses import dataclass, field
from pathlib import Path

from chol_conformance.model.case import Case, Triangle
from chol_conformance.model.verdict import Behaviour, Finding, Known, Result, Sketch, Status

__all__ = [
    "Behaviour", "Environment", "Finding", "Known", "Library", "Record", "Result", "Sketch", "Status",
    "Timing",
]  # fmt: skip

_FAULTS = frozenset(status for status in Status if status.is_fault)


@functools.lru_cache(maxsize=1 << 16)  # every record of a history has the same cases
def _id_of(case: Case) -> str:
    return case.id


@dataclass(frozen=True, slots=True)
class Library:
    """A shared library that the worker really mapped, or a Python package that it imported."""

    name: str  # such as `cusolver`, `openblas` or `torch`
    version: str | None = None
    distribution: str | None = None
    path: str | None = None  # never absolute


@dataclass(frozen=True, slots=True)
class Environment:
    python: str
    platform: str
    libraries: tuple[Library, ...] = ()
    cuda: str | None = None  # the toolkit release that the mapped cuSOLVER belongs to, where known
    gpu: str | None = None
    driver: str | None = None
    threads: int | None = None
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def cusolver(self) -> str | None:
        return next((library.version for library in self.libraries if library.name == "cusolver"), None)


@dataclass(frozen=True, slots=True)
class Timing:
    """Repeated timings of one whole call."""

    operation: str
    batch: int
    n: int
    dtype: str
    triangle: Triangle
    seconds: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Record:
    target: str
    suite: str
    chol_version: str
    environment: Environment | None  # None where the target never started
    label: str = ""  # names the environment in a comparison, such as `CUDA 12.6.3`
    results: tuple[Result, ...] = ()  # sorted by case id
    timings: tuple[Timing, ...] = ()
    shard: tuple[int, int] | None = None  # which of how many, counting from 1
    complete: bool = True  # False after an interrupted run, or a merge that lacked shards
    missing_shards: tuple[int, ...] = ()
    unavailable: str | None = None  # why the environment would not install or load
    source: Path | None = field(default=None, compare=False)  # the file it was read from; never stored

    @property
    def faults(self) -> tuple[Result, ...]:
        return tuple(result for result in self.results if result.status in _FAULTS)

    def result(self, case_id: str) -> Result | None:
        at = bisect_left(self.results, case_id, key=lambda result: _id_of(result.case))
        return next((result for result in self.results[at : at + 1] if _id_of(result.case) == case_id), None)

    @property
    def gap(self) -> str | None:
        """Why this record holds less than a whole run, if it does."""
        if self.unavailable is not None:
            return self.unavailable
        if self.missing_shards:
            return "missing shards: " + ", ".join(map(str, self.missing_shards))
        return None if self.complete else f"the run stopped early, after {len(self.results)} of its cases"
