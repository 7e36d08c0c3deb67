"""Choosing a way to solve or invert. The limits were fitted on an H100 with scripts/sweep_solves.py."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chol._gpu import fused, substitution, trsm
from chol._kernels.mappings import largest, run_width

_RELAY_FROM = 192  # the other kernels sum term by term, so their error can grow with n
_LONGEST_COLUMN = 16384  # bytes; beyond it, few warps fit beside a run of right-hand sides
_MOST_SUBSTITUTED = 1 << 22  # runs times a column's bytes; beyond it, cuBLAS's matrix products win


@functools.lru_cache(maxsize=1024)
def solver(
    device: int, count: int, n: int, columns: int, dtype: np.dtype[Any], *, one_factor: bool
) -> Callable[..., None]:
    """For `count` systems on the current device. With `one_factor`, they all have the same matrix."""
    width = run_width(columns)
    runs = count * -(-columns // width)
    is_small = n < _RELAY_FROM
    is_wide = columns > 8 and runs >= substitution.BLOCKS_TO_FILL
    if is_small and substitution.fits_resident(n, dtype) and (n < 32 or is_wide):
        return substitution.resident
    is_narrow = columns <= 16 and not one_factor
    if not is_narrow and runs * max(n, 256) * dtype.itemsize > _MOST_SUBSTITUTED:
        return trsm.solve
    # A short solve does not repay the relay's second launch.
    return substitution.streaming if is_small and n * width * dtype.itemsize <= 4096 else substitution.relay


@functools.lru_cache(maxsize=1024)
def inverter(device: int, count: int, n: int, dtype: np.dtype[Any]) -> Callable[..., None]:
    """For `count` factors on the current device."""
    # Streaming spreads one factor over many blocks, which pays while the fused kernel would leave most idle.
    if n <= largest(dtype) and (n <= 128 or count > 32):
        return fused.inverse
    is_short = n <= (2048 if count < 4 else 1024) and n * dtype.itemsize <= _LONGEST_COLUMN
    if is_short and substitution.fits_streaming(n, n, dtype):
        return substitution.inverse
    return trsm.inverse
