"""The methods, and the answer to "which one would run?"."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from chol import _native

_CPU = ("lapack", "vectorized") if _native.WHY_MISSING else ("lapack", "vectorized", "simd")

METHODS: Mapping[str, tuple[str, ...]] = MappingProxyType(
    {"cpu": _CPU, "cuda": ("fused", "blocked", "batched", "looped", "streams", "split")}
)


@dataclass(frozen=True, slots=True)
class Plan:
    """What `method="auto"` takes for an input.

    Attributes:
        device: "cpu" or "cuda".
        method: One of `METHODS[device]`.
        reason: Why, in a sentence.
        table: The tuning table that decided it: "shipped", a file's path, or None where none was needed.
    """

    device: str
    method: str
    reason: str
    table: str | None = None

    def __str__(self) -> str:
        table = f" (table: {self.table})" if self.table else ""
        return f"{self.method} on {self.device}: {self.reason}{table}"
