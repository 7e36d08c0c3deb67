"""NVIDIA's routines: which one a bare target calls, and which of them a question is about."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from chol_conformance.model.case import DTYPES
from chol_conformance.targets.bare import nvidia_targets, operation_of, routine_table
from chol_conformance.targets.libraries.binding import symbol


@functools.cache
def _by_target() -> Mapping[str, Mapping[str, str]]:
    names = {row["symbol"]: name for name, row in routine_table()["nvidia"].items()}
    return {
        target.name: {operation_of(row): names[row["symbol"]] for row in target.binding["routines"].values()}
        for target in nvidia_targets()
    }


def of_target(target: str) -> Mapping[str, str]:
    """For a bare target, the routine that it puts to the test in each operation."""
    return _by_target().get(target, {})


def called(target: str, operation: str) -> str | None:
    """Such as "Xpotrf"; None unless the target is bare."""
    return of_target(target).get(operation)


def of_libraries(libraries: Iterable[str]) -> frozenset[tuple[str, str]]:
    """Every routine of "cusolver" or "cublas", with every dtype."""
    prefixes = tuple(libraries)
    names = (name for name, row in routine_table()["nvidia"].items() if row["symbol"].startswith(prefixes))
    return frozenset(itertools.product(names, DTYPES))


def of_symbols(symbols: Iterable[str]) -> tuple[frozenset[tuple[str, str]], tuple[str, ...]]:
    """The routines and dtypes that these symbols stand for, and the symbols that the suite never calls."""
    imported = set(symbols)
    rows = routine_table()["nvidia"]
    known = {(name, dtype): symbol(row, dtype) for name, row in rows.items() for dtype in DTYPES}
    found = frozenset(call for call, name in known.items() if name in imported)
    return found, tuple(sorted(imported.difference(known.values())))


@dataclass(frozen=True, slots=True)
class Scope:
    """The calls that a question is about. What is empty, or None, leaves nothing out.

    Attributes:
        routines: Pairs of a routine and a dtype.
    """

    operations: frozenset[str] = frozenset()
    dtypes: frozenset[str] = frozenset()
    routines: frozenset[tuple[str, str]] | None = None

    def dtypes_of(self, target: str, operation: str) -> list[str]:
        """Those in which a target's operation is asked about."""
        if self.operations and operation not in self.operations:
            return []
        routine = called(target, operation)
        return [d for d in self.dtypes or DTYPES if self.routines is None or (routine, d) in self.routines]


EVERYTHING = Scope()
