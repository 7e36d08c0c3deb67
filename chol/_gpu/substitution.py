"""Our own one-pass solve, for factors that fit in shared memory."""

from __future__ import annotations

import functools
import math
from typing import Any

import cupy
import numpy as np

from chol._gpu.compiler import kernel
from chol._gpu.layout import DeviceArray, layout
from chol._kernels.mappings import power_of_two, substitution_constants

_LARGEST = 256
_MOST_THREADS = 256
_BLOCKS_TO_FILL = 1024  # with fewer, a matrix's right-hand sides are spread over several blocks


def fits(n: int, dtype: np.dtype[Any]) -> bool:
    return n <= _LARGEST and _bytes_each(n, dtype) <= _shared_limit(cupy.cuda.runtime.getDevice())


def solve(factors: DeviceArray, b: DeviceArray, x: DeviceArray, *, conjugate: bool) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    count, device = math.prod(batch), cupy.cuda.runtime.getDevice()
    constants = substitution_constants(n, columns)
    runs = -(-columns // constants["WIDTH"])
    groups = min(power_of_two(runs), _MOST_THREADS // constants["P"])
    team, each = constants["P"] * groups, _bytes_each(n, x.dtype)
    teams = max(1, 128 // team)
    while teams * team > max(team, 32) and teams * each > _shared_limit(device) // 4:
        teams //= 2
    blocks = -(-count // teams)
    grid = (blocks, max(1, min(-(-runs // groups), _BLOCKS_TO_FILL // blocks)))
    arrays = (factors, layout(factors, batch), b, layout(b, batch), x)
    launch = _specialised(device, x.dtype, **constants)
    launch(
        grid, (teams * team,), (*arrays, count, n, columns, groups, int(conjugate)), shared_mem=teams * each
    )


@functools.cache
def _specialised(device: int, dtype: np.dtype[Any], **constants: int) -> Any:
    launch = kernel("substitute.cu", "substitute", dtype, **constants)
    launch.max_dynamic_shared_size_bytes = _shared_limit(device)
    return launch


@functools.cache
def _shared_limit(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"])


def _bytes_each(n: int, dtype: np.dtype[Any]) -> int:
    return (n * (n + 1) // 2 | 1) * dtype.itemsize
