"""What the factorizations return."""

from __future__ import annotations

from typing import Any, NamedTuple


class Factorization(NamedTuple):
    """The factors, and for each 0 or the 1-based position of its first bad pivot."""

    factor: Any
    info: Any


class JitteredFactorization(NamedTuple):
    """As `Factorization`, of each matrix with its `jitter` added to the diagonal."""

    factor: Any
    info: Any
    jitter: Any
