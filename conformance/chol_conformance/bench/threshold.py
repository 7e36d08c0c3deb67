"""Where potrfBatched overtakes a loop of Xpotrf, and how well a rule `batch x C > n` can follow that."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from chol_conformance.bench.workload import Workload
from chol_conformance.model.case import Triangle

LOOPED, BATCHED = "cusolver-xpotrf", "cusolver-batched"

BATCHES = (1, 2, 4, 8, 16, 32, 64)
SIZES = (128, 256, 512, 1024, 2048, 4096)
_MOST_ELEMENTS = 1 << 27


@dataclass(frozen=True, slots=True)
class Rule:
    """Take potrfBatched when `batch * constant > n`."""

    constant: float
    worst_miss: float  # the chosen routine's time over the faster one's
    worst_shape: tuple[int, int]


def grid(dtype: str, fill: Triangle) -> list[Workload]:
    return [Workload(b, n, dtype, fill) for b in BATCHES for n in SIZES if b * n * n <= _MOST_ELEMENTS]


def best_rule(ratios: Mapping[tuple[int, int], float]) -> Rule:
    """The rule with the least worst miss, given looped over batched time by (batch, n)."""

    def misses(constant: float) -> dict[tuple[int, int], float]:
        return {(b, n): max(1 / r if b * constant > n else r, 1) for (b, n), r in ratios.items()}

    # The rule's choices change only where the constant passes some n / batch.
    steps = sorted({n / batch for batch, n in ratios})
    best = min(
        [*steps, 2 * steps[-1]], key=lambda c: (max(misses(c).values()), math.prod(misses(c).values()))
    )
    shape, miss = max(misses(best).items(), key=lambda item: item[1])
    return Rule(best, miss, shape)
