"""Solve and inverse with cuBLAS, for very many right-hand sides and very large inverses."""

from __future__ import annotations

from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from chol._gpu.layout import View
from chol._gpu.methods import dense, gram, triangles
from chol._gpu.plans import MOST_STREAMS, STREAM, Argument, Builder, Resource, Slot, at
from chol.cuda.cublas import Diagonal, Op, Side
from chol.cuda.cusolver import PREFIXES, Fill

_PANELS = 4
_NARROWEST_PANEL = 1024

_FORWARD, _BACK = Op.N, Op.C  # what each solve applies to the lower factor


class _System(NamedTuple):
    """A triangle and its right-hand sides: where they start, in elements, and their size."""

    factor: int
    sides: int
    order: int
    columns: int


def solve(plan: Builder, factors: View, b: View, x: View, conjugate: bool) -> None:
    dense.copy(plan, b, x)
    _substitute(plan, _prepared(plan, factors, conjugate), x, _FORWARD, _BACK)
    triangles.void_failures(plan, factors, x)


def inverse(plan: Builder, factors: View, x: View) -> None:
    count, n = x.members, x.n
    w = dense.identities(plan, x)
    prepared = _prepared(plan, factors, False, room=x)
    if n >= _PANELS * _NARROWEST_PANEL and _loop_is_faster(plan, x):
        # W is triangular, so a panel of its columns depends only on the factor from there on.
        edges = [n * panel // _PANELS // 64 * 64 for panel in range(_PANELS)] + [n]
        starts = [
            (member * n * n + left * (n + 1), left, right)
            for left, right in pairwise(edges)
            for member in range(count)
        ]
        systems = [_System(start, start, n - left, right - left) for start, left, right in starts]
        _loop(plan, prepared, w, systems, _FORWARD)
    else:
        _substitute(plan, prepared, w, _FORWARD)
    gram.complete_inverse(plan, factors, w, x)


def _prepared(plan: Builder, factors: View, conjugate: bool, room: View | None = None) -> View:
    """The factors as cuBLAS wants them. Complex ones are always copied, to drop any imaginary diagonal."""
    if factors.dtype.kind != "c" and factors.is_column_major:
        return factors
    work = room or plan.temporary(factors.shape, factors.dtype)
    triangles.copy_lower(plan, factors, work, conjugate=conjugate)
    return work


def _substitute(plan: Builder, factors: View, x: View, *steps: Op) -> None:
    count, (n, columns) = x.members, x.shape[-2:]
    if factors.members == 1:
        # One factor for all: the batch of column-major right-hand sides is one wide matrix.
        _loop(plan, factors, x, [_System(0, 0, n, count * columns)], *steps)
    elif _loop_is_faster(plan, x):
        starts = np.broadcast_to(np.arange(0, factors.size, n * n).reshape(factors.batch), x.batch).flat
        systems = [_System(int(start), i * n * columns, n, columns) for i, start in enumerate(starts)]
        _loop(plan, factors, x, systems, *steps)
    else:
        matrices, sides = triangles.pointers(plan, factors, x.batch), triangles.pointers(plan, x, x.batch)
        handle = handle_on(plan, 0, STREAM)
        for step in steps:
            _trsm(plan, "trsmBatched", handle, step, x, n, columns, matrices, sides, count)


def _loop(plan: Builder, factors: View, x: View, systems: list[_System], *steps: Op) -> None:
    with plan.streams(min(len(systems), MOST_STREAMS)) as streams:
        handles = [handle_on(plan, number, stream) for number, stream in enumerate(streams)]
        for handle, system in zip(cycle(handles), systems):
            operands = at(factors, system.factor), at(x, system.sides)
            for step in steps:
                _trsm(plan, "trsm_v2", handle, step, x, system.order, system.columns, *operands)


def _trsm(
    plan: Builder, routine: str, handle: Slot, step: Op, x: View,
    n: int, columns: int, matrix: Slot, sides: Slot, *rest: Argument,
) -> None:  # fmt: skip
    problem = (Side.LEFT, Fill.LOWER, step, Diagonal.NON_UNIT, n, columns, np.ones(1, x.dtype).tobytes())
    plan.call(f"cublas{PREFIXES[x.dtype.char]}{routine}", handle, *problem, matrix, x.n, sides, x.n, *rest)


def handle_on(plan: Builder, number: int, stream: Slot) -> Slot:
    handle = plan.borrow(Resource("cublas", number))
    plan.call("cublasSetStream_v2", handle, stream)
    return handle


def _loop_is_faster(plan: Builder, x: View) -> bool:
    """Than cuBLAS's batched solve."""
    return x.members * plan.card.settings.looped_trsm_order <= x.n
