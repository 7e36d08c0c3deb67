"""Changes of speed that are both large and beyond chance."""

from __future__ import annotations

import math
import statistics
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from chol_conformance.comparison.columns import Column
from chol_conformance.records import Timing

LARGE = 1.25  # ratio of the medians
SIGNIFICANT = 0.01  # two-sided p of the Mann-Whitney U test


@dataclass(frozen=True, slots=True)
class Pace:
    """One target's timings of one call on one model of GPU, in each column that has them."""

    target: str
    gpu: str
    call: Timing  # without its seconds
    seconds: dict[int, tuple[float, ...]]

    @property
    def name(self) -> str:
        call = self.call
        return f"{call.operation}, batch {call.batch}, n = {call.n}, {call.dtype}, {call.triangle}"

    def median(self, column: int) -> float:
        return statistics.median(self.seconds[column])


@dataclass(frozen=True, slots=True)
class SpeedChange:
    pace: Pace
    step: tuple[int, int]
    ratio: float  # time after over time before


def paces(columns: Sequence[Column], *, across_targets: bool) -> list[Pace]:
    """The calls that were timed more than once on the same GPU. A record does not identify a CPU."""
    samples: dict[tuple[str, str, Timing], dict[int, tuple[float, ...]]] = defaultdict(dict)
    for index, column in enumerate(columns):
        for target, record in column.records.items():
            if record.environment and (gpu := record.environment.gpu):
                for timing in record.timings:
                    call = replace(timing, seconds=())
                    samples["" if across_targets else target, gpu, call][index] = timing.seconds
    return [
        Pace(target, gpu, call, seconds)
        for (target, gpu, call), seconds in samples.items()
        if len(seconds) > 1
    ]


def speed_changes(pace: Pace, *, across_targets: bool) -> Iterator[SpeedChange]:
    first, *later = pace.seconds
    for before, after in ((first, other) for other in later) if across_targets else pairwise(pace.seconds):
        ratio = pace.median(after) / pace.median(before)
        if max(ratio, 1 / ratio) >= LARGE and chance(pace.seconds[before], pace.seconds[after]) < SIGNIFICANT:
            yield SpeedChange(pace, (before, after), ratio)


def chance(one: Sequence[float], other: Sequence[float]) -> float:
    """The two-sided p of the Mann-Whitney U test, in its normal approximation. Ties only make it larger.

    SciPy has this test, but importing `scipy.stats` takes as long as the rest of a comparison.
    """
    ordered, pairs = sorted(other), len(one) * len(other)
    wins = sum(bisect_left(ordered, seconds) + bisect_right(ordered, seconds) for seconds in one) / 2
    spread = math.sqrt(pairs * (len(one) + len(other) + 1) / 12)
    return min(1.0, math.erfc((abs(wins - pairs / 2) - 0.5) / spread / math.sqrt(2)))
