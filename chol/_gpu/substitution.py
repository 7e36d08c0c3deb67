"""Our own solves, by the factor's size `resident`, `streaming` and `relay`, and the streaming inverse."""

from __future__ import annotations

import math
from typing import Any

import cupy
import numpy as np

from chol._gpu import gram
from chol._gpu.compiler import kernel, shared_limit
from chol._gpu.layout import DeviceArray, column_major, layout
from chol._kernels.mappings import power_of_two, run_width, substitution_constants

_MOST_THREADS = 256
BLOCKS_TO_FILL = 1024  # with fewer, a matrix's right-hand sides are spread over several blocks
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
    grid = (blocks, max(1, min(-(-runs // groups), BLOCKS_TO_FILL // blocks)))
    arrays = (factors, layout(factors, batch), b, layout(b, batch), x)
    launch = kernel("substitute.cu", "substitute", x.dtype, **constants)
    launch(grid, (teams * team,), *arrays, count, n, columns, groups, conjugate, shared=teams * each)


def fits_streaming(n: int, columns: int, dtype: np.dtype[Any]) -> bool:
    return _most_warps(n, columns, dtype) >= 2


def streaming(factors: DeviceArray, b: DeviceArray, x: DeviceArray, *, conjugate: bool) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    _stream("stream_solve", x, factors, layout(factors, batch), b, layout(b, batch), x, n, columns, conjugate)


def relay(factors: DeviceArray, b: DeviceArray, x: DeviceArray, *, conjugate: bool) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    count, width = math.prod(batch), run_width(columns)
    runs = count * -(-columns // width)
    # For each direction, the boards of all runs and then a ticket counter.
    board_bytes = runs * n * width * x.itemsize
    scratch = cupy.cuda.alloc(2 * (board_bytes + 8))
    scratch.memset_async(0xFF, 2 * (board_bytes + 8))
    first, second = scratch.ptr, scratch.ptr + board_bytes + 8
    shape, factor = ((runs * -(-n // _BAND),), (_BAND,)), (factors, layout(factors, batch))
    problem = (count, n, columns, conjugate)
    forward = kernel("relay.cu", "relay_forward", x.dtype, WIDTH=width)
    forward(*shape, *factor, b, layout(b, batch), first, first + board_bytes, *problem)
    backward = kernel("relay.cu", "relay_backward", x.dtype, WIDTH=width)
    backward(*shape, *factor, first, x, second, second + board_bytes, *problem)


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
        _most_warps(n, columns, x.dtype), -(-n // _BAND), max(2, min(16, 2 * BLOCKS_TO_FILL // blocks))
    )
    shared = (warps * _BAND * (_BAND + 1) + n * width) * x.itemsize
    kernel("stream_solve.cu", name, x.dtype, WIDTH=width)((blocks,), (32 * warps,), *arguments, shared=shared)


def _most_warps(n: int, columns: int, dtype: np.dtype[Any]) -> int:
    return (shared_limit() // dtype.itemsize - n * run_width(columns)) // (_BAND * (_BAND + 1))


def _triangle_bytes(n: int, dtype: np.dtype[Any]) -> int:
    return (n * (n + 1) // 2 | 1) * dtype.itemsize
