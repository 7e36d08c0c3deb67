"""The measured choices for one GPU architecture. architectures.toml explains the fields."""

from __future__ import annotations

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@dataclass(frozen=True, slots=True, eq=False)
class Settings:
    times: str
    margin: float
    hot_elements: int
    call_elements: int
    small_elements: int
    few_capacities: list[int]
    capacities: list[int]
    blocks_to_fill: int
    resident_below: int
    most_streamed: int
    most_substituted: int
    fused_inverse_order: int
    fused_inverse_batch: int
    streamed_inverse_order: int
    longest_column: int
    looped_trsm_order: int
    triangular_resident_order: int
    triangular_flow_columns: int
    triangular_flow_elements: int
    triangular_cublas_products: dict[str, float]
    inverse_flow_elements: dict[str, float]
    takes_split: bool
    split: list[dict[str, Any]]
    blocked_cores: list[dict[str, Any]]
    fused: dict[str, list[dict[str, Any]]]
    blocked: dict[str, list[dict[str, Any]]]
    backward: dict[str, list[dict[str, Any]]]
    flow: dict[str, list[dict[str, Any]]]

    def is_small(self, elements: int) -> bool:
        return elements < self.small_elements

    def capacity(self, n: int, elements: int) -> int:
        """The order of the kernel that stands in for `n`, in a call on this many elements."""
        capacities = self.few_capacities if self.is_small(elements) else self.capacities
        return next(capacity for capacity in capacities if capacity >= n)


def covering(rows: list[dict[str, Any]], n: int, elements: int = 0) -> dict[str, Any]:
    """The first row whose limits admit a batch of this order and size."""
    return next(row for row in rows if n <= row.get("up_to", n) and elements <= row.get("elements", elements))


@functools.cache
def settings_for(architecture: str) -> Settings:
    """For a name such as "sm_90". One that has not been measured gets the defaults."""
    fields = dict(_TABLES["default"])
    for key, own in _TABLES.get(architecture, {}).items():
        fields[key] = fields[key] | own if isinstance(own, dict) else own
    return Settings(**fields)


DEFAULT = settings_for("default")
