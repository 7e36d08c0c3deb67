"""The suites, gathered from the operations."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from chol.errors import InputError
from chol_conformance.model.case import Case, Operation
from chol_conformance.operations import DEFAULT, DEFINITIONS, named

SUITES = ("quick", "full", "huge")


def suite(name: str, operations: Iterable[str] = DEFAULT) -> tuple[Case, ...]:
    """The cases of a suite: the same, in the same order, on every machine. By default, Cholesky's."""
    if name not in SUITES:
        raise InputError(f"there is no suite {name!r}; choose from {', '.join(SUITES)}.")
    return _suite(name, named([operations] if isinstance(operations, str) else operations))


@functools.cache
def _suite(name: str, operations: tuple[Operation, ...]) -> tuple[Case, ...]:
    cases = dict.fromkeys(case for operation in operations for case in DEFINITIONS[operation].cases(name))
    return tuple(case for case in cases if case.operation in operations)
