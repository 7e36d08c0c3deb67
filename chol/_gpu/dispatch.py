"""Choosing a GPU method from measured times."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from chol import _tuning as tuning
from chol import cuda
from chol._gpu.device import Gpu
from chol._kernels.mappings import largest
from chol._plan import METHODS, Plan
from chol._tuning.architectures import DEFAULT, Settings

OUR_OWN = ("fused", "blocked", "split")

_ONE_SQUARE = 128  # up to this order `split` has no updates worth its tensor cores


@functools.lru_cache(maxsize=4096)
def choose(gpu: Gpu, count: int, n: int, dtype: np.dtype[Any]) -> Plan:
    table, source = _table(gpu)
    shape = dtype.name, max(count, 1), max(n, 1)
    seconds = table.estimate(*shape)
    # A method that the table has elsewhere was left out here for being slow. One that it never has is newer.
    if lacking := set(METHODS["cuda"]) - table.methods:
        shipped = tuning.shipped(gpu.settings).estimate(*shape)
        seconds = seconds | {method: shipped[method] for method in lacking & set(shipped)}
    margin, doubt = gpu.settings.margin if source == "shipped" else 1, "on this unmeasured architecture"
    if n > table.largest_order(dtype.name):
        margin, doubt = DEFAULT.margin, "beyond the largest order timed"
    ranked = sorted(
        (
            each
            for each in candidates(count, n, dtype, gpu.settings)
            if each != "split" or gpu.settings.takes_split
        ),
        key=lambda method: seconds.get(method, math.inf) * (margin if method in OUR_OWN else 1),
    )
    caveat = f", where our kernels must lead by {margin}x {doubt}" * (margin != 1)
    if ranked[0] not in OUR_OWN and not gpu.has_libraries():
        ranked, caveat = (
            [method for method in ranked if method in OUR_OWN],
            ", of those that need no cuSOLVER",
        )
    best, *others = ranked
    behind = [
        f"{other} {seconds[other] / seconds[best]:.2f}x" for other in others if {best, other} <= set(seconds)
    ]
    reason = (
        f"the fastest for {count} x {n} {dtype} by times on {table.gpu} with cuSOLVER {table.cusolver}"
        + caveat
        + (f"; others take: {', '.join(behind)}" if behind else "")
    )
    return Plan("cuda", best, reason, source)


def candidates(count: int, n: int, dtype: np.dtype[Any], settings: Settings) -> list[str]:
    """The methods that can take this input, less those that would only repeat another."""
    left_out = {
        "fused": n > largest(dtype, settings),
        "streams": count == 1,
        "split": dtype.char != "f" or n <= _ONE_SQUARE,
    }
    return [method for method in METHODS["cuda"] if not left_out.get(method)]


@functools.cache
def _table(gpu: Gpu) -> tuple[tuning.Table, str]:
    if tuning.has_tables(gpu.device.name) and gpu.has_libraries():
        return tuning.table_for(gpu.device.name, cuda.load().version, gpu.settings)
    return tuning.shipped(gpu.settings), "shipped"
