"""Choosing a way to solve or invert. The limits were fitted on an H100 with scripts/sweep_solves.py."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chol._gpu import fused, substitution, trsm
from chol._kernels.mappings import largest, run_width

_BLOCKS_TO_FILL = 1024
_LONGEST_COLUMN = 16384  # bytes; beyond it, few warps fit beside a run of right-hand sides
_MOST_STREAMED = 1 << 23  # blocks times a column's bytes; beyond it, cuBLAS's matrix products win


@functools.lru_cache(maxsize=1024)
def solver(
    device: int, count: int, n: int, columns: int, dtype: np.dtype[Any], *, one_factor: bool
) -> Callable[..., None]:
    """For `count` systems on the current device. With `one_factor`, they all have the same matrix."""
    width = run_width(columns)
    blocks = count * -(-columns // width)
    if substitution.fits_resident(n, dtype) and (n < 32 or (columns > 8 and blocks >= _BLOCKS_TO_FILL)):
        return substitution.resident
    # One block takes a whole factor, so a large one with little beside it leaves the card idle.
    is_busy = n * n <= 512 * 512 * count * min(columns, 16)
    is_narrow = columns <= 16 and not one_factor
    if is_busy and _streams(n, columns, dtype) and (is_narrow or _is_little(blocks, n, dtype)):
        return substitution.streaming
    return trsm.solve


@functools.lru_cache(maxsize=1024)
def inverter(device: int, count: int, n: int, dtype: np.dtype[Any]) -> Callable[..., None]:
    """For `count` factors on the current device."""
    # Streaming spreads one factor over many blocks, which pays while the fused kernel would leave most idle.
    if n <= largest(dtype) and (n <= 128 or count > 32):
        return fused.inverse
    if n <= (2048 if count < 4 else 1024) and _streams(n, n, dtype):
        return substitution.inverse
    return trsm.inverse


def _streams(n: int, columns: int, dtype: np.dtype[Any]) -> bool:
    is_short = run_width(columns) == 1 or n * dtype.itemsize <= _LONGEST_COLUMN
    return is_short and substitution.fits_streaming(n, columns, dtype)


def _is_little(blocks: int, n: int, dtype: np.dtype[Any]) -> bool:
    return blocks * max(n, 256) * dtype.itemsize <= _MOST_STREAMED
