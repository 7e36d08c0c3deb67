"""The faults that are known in other libraries."""

from __future__ import annotations

import functools

from chol_conformance.expectations.entry import Expectation
from chol_conformance.expectations.storage import read
from chol_conformance.targets import KNOWN_FAULTS


@functools.cache
def _shipped() -> tuple[Expectation, ...]:
    return read(KNOWN_FAULTS)


def is_third_party(target: str) -> bool:
    return target.partition("-")[0] != "chol" and ":" not in target


def known_faults(target: str) -> tuple[Expectation, ...]:
    """The shipped faults of a third-party target. None is ever granted to chol, or to a user's function."""
    if not is_third_party(target):
        return ()
    return tuple(entry for entry in _shipped() if entry.names_target(target))
