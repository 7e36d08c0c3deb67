"""Choosing a GPU method from measured times."""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from chol import _tuning as tuning
from chol import cuda
from chol._kernels.mappings import largest
from chol._plan import METHODS, Plan


def choose(count: int, n: int, dtype: np.dtype[Any]) -> Plan:
    """The plan for the current device."""
    return _plan(cupy.cuda.runtime.getDevice(), count, n, dtype)


def candidates(count: int, n: int, dtype: np.dtype[Any]) -> list[str]:
    """The methods that can take this input, less those that would only repeat another."""
    left_out = {"fused": n > largest(dtype), "streams": count == 1}
    return [method for method in METHODS["cuda"] if not left_out.get(method)]


def hardware(device: int) -> tuple[str, str]:
    """What a tuning table is for: the GPU's name and cuSOLVER's version."""
    return cuda.devices()[device].name, cuda.load().version


@functools.lru_cache(maxsize=4096)
def _plan(device: int, count: int, n: int, dtype: np.dtype[Any]) -> Plan:
    table, source = _table(device)
    seconds = table.estimate(dtype.name, max(count, 1), max(n, 1))
    ranked = sorted(candidates(count, n, dtype), key=lambda method: seconds.get(method, np.inf))
    best, *others = ranked
    behind = [f"{other} {seconds[other] / seconds[best]:.2f}x" for other in others if other in seconds]
    reason = (
        f"the fastest for {count} x {n} {dtype} by times on {table.gpu} with cuSOLVER {table.cusolver}"
        + (f"; others take longer: {', '.join(behind)}" if behind else "")
    )
    return Plan("cuda", best, reason, source)


@functools.cache
def _table(device: int) -> tuple[tuning.Table, str]:
    return tuning.table_for(*hardware(device))
