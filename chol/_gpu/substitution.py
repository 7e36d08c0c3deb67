"""Our own solves, `resident` for small factors and `streaming` for larger ones, and the latter's inverse."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chol._gpu import gram
from chol._gpu.compiler import kernel, shared_limit
from chol._gpu.layout import DeviceArray, column_major, layout
from chol._kernels.mappings import power_of_two, run_width, substitution_constants

_MOST_THREADS = 256
_BLOCKS_TO_FILL = 1024  # with fewer, a matrix's right-hand sides are spread over several blocks
_BAND = 32


def fits_resident(n: int, dtype: np.dtype[Any]) -> bool:
    return n <= 256 and _triangle_bytes(n, dtype) <= shared_limit()


def resident(factors: DeviceArray, b: DeviceArray, x: DeviceArray, *, conjugate: bool) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    count = math.prod(batch)
    constants = substitution_constants(n, columns)
    runs = -(-columns // constants["WIDTH"])
    groups = min(power_of_two(runs), _MOST_THREADS // constants["P"])
    team, each = constants["P"] * groups, _triangle_bytes(n, x.dtype)
    teams = max(1, 128 // team)
    while teams * team > max(team, 32) and teams * each > shared_limit() // 4:
        teams //= 2
    blocks = -(-count // teams)
    grid = (blocks, max(1, min(-(-runs // groups), _BLOCKS_TO_FILL // blocks)))
    arrays = (factors, layout(factors, batch), b, layout(b, batch), x)
    launch = kernel("substitute.cu", "substitute", x.dtype, **constants)
    launch(grid, (teams * team,), *arrays, count, n, columns, groups, conjugate, shared=teams * each)


def fits_streaming(n: int, columns: int, dtype: np.dtype[Any]) -> bool:
    return _most_warps(n, columns, dtype) >= 2


def streaming(factors: DeviceArray, b: DeviceArray, x: DeviceArray, *, conjugate: bool) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    _stream("stream_solve", x, factors, layout(factors, batch), b, layout(b, batch), x, n, columns, conjugate)


def inverse(factors: DeviceArray, x: DeviceArray) -> None:
    w = column_major(x.shape, x.dtype)
    _stream("stream_invert", w, factors, layout(factors), w, x.shape[-1])
    gram.complete_inverse(factors, w, x)


def _stream(name: str, x: DeviceArray, *arguments: DeviceArray | int | bytes) -> None:
    """Launch a kernel of stream_solve.cu, with a block for each run of the columns of `x`."""
    n, columns = x.shape[-2:]
    width = run_width(columns)
    blocks = math.prod(x.shape[:-2]) * -(-columns // width)
    # Many warps shorten one solve; with solves enough to fill the card, they would mostly wait.
    warps = min(
        _most_warps(n, columns, x.dtype), -(-n // _BAND), max(2, min(16, 2 * _BLOCKS_TO_FILL // blocks))
    )
    shared = (warps * _BAND * (_BAND + 1) + n * width) * x.itemsize
    kernel("stream_solve.cu", name, x.dtype, WIDTH=width)((blocks,), (32 * warps,), *arguments, shared=shared)


def _most_warps(n: int, columns: int, dtype: np.dtype[Any]) -> int:
    return (shared_limit() // dtype.itemsize - n * run_width(columns)) // (_BAND * (_BAND + 1))


def _triangle_bytes(n: int, dtype: np.dtype[Any]) -> int:
    return (n * (n + 1) // 2 | 1) * dtype.itemsize
