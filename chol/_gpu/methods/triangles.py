"""Launches of triangle.cu, which surrounds the methods that work on dense memory.

`work` is always a dense batch of column-major matrices.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from chol._gpu.layout import Shape, View
from chol._gpu.methods import dense
from chol._gpu.plans import Argument, Builder, Slot, at, launch
from chol._kernels.sources import source

MOST_BLOCKS = 65535  # along a grid's second and third axes
_SQUARE = (32, 8)


def copy_lower(plan: Builder, a: View, work: View, *, conjugate: bool = False) -> None:
    _add(plan, "copy_lower", _squares(work), a, a.layout(), work, work.members, work.n, conjugate)


@contextmanager
def completing(plan: Builder, out: View, info: View, *, reported: bool = True) -> Iterator[View]:
    """Yield `work` to put a lower factor in, then bring that and `info` into line with the contract.

    Where `out` is dense, in either order, `work` is its own memory. `reported` says that the block writes
    to `info`.
    """
    transpose = not out.is_column_major and out.transposed().is_column_major
    work = out.transposed() if transpose else out
    if separate := not work.is_column_major:
        work = plan.temporary(out.shape, out.dtype)
    if reported:
        plan.fill(at(info), 0, 4 * info.size)
    yield work
    _add(plan, "correct_info", diagonals(work.members, work.n), work, work.members, work.n, info, reported)
    _add(plan, "complete", _squares(work), work, work.members, work.n, info, transpose)
    if separate:
        dense.copy(plan, work, out)


def void_failures(plan: Builder, factors: View, results: View) -> None:
    count, n = results.members, factors.n
    arguments = (factors.layout(results.batch), count, n, results, results.size // count)
    _add(plan, "void_failures", diagonals(count, n), factors, *arguments)


def pointers(plan: Builder, matrices: View, batch: Shape) -> Slot:
    """A device array of the matrices' addresses, broadcast to `batch`."""
    count = math.prod(batch)
    addresses = plan.reserve(8 * count)
    _add(plan, "point_at", ((-(-count // 256),), (256,)), matrices, matrices.layout(batch), count, addresses)
    return addresses


def _add(plan: Builder, name: str, shape: tuple[Shape, Shape], first: View, *rest: Argument | View) -> None:
    plan.add(launch(source("triangle.cu", first.dtype), name, *shape, first, *rest))


def _squares(work: View) -> tuple[Shape, Shape]:
    across = -(-work.n // _SQUARE[0])
    return (across * (across + 1) // 2, min(work.members, MOST_BLOCKS)), _SQUARE


def diagonals(count: int, n: int) -> tuple[Shape, Shape]:
    return (min(count, MOST_BLOCKS),), (min(-(-n // 32) * 32, 512),)
