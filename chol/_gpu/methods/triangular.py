"""The ways to solve `T x = b`, or `conj(T) x = b`, for one triangle with any diagonal."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chol._gpu.layout import View
from chol._gpu.methods import dense, substitution, trsm
from chol._gpu.plans import STREAM, Argument, Builder, Card, at, launch
from chol._kernels.mappings import flow_mapping, run_width
from chol._kernels.sources import source
from chol.cuda.cublas import Diagonal, Op, Side
from chol.cuda.cusolver import PREFIXES, Fill


class System(NamedTuple):
    """`t` and `b` broadcast to the batch of `x`, which is dense in either order and not empty."""

    t: View
    b: View
    x: View
    upper: bool = False
    conjugate: bool = False
    unit_diagonal: bool = False

    def arguments(self) -> tuple[Argument | View, ...]:
        """What every kernel takes first. With rows and columns reversed, an upper triangle is a lower one."""
        t, b, x = self.t, self.b, self.x
        if self.upper:
            t, b, x = t.reversed(-2, -1), b.reversed(-2), x.reversed(-2)
        operands = t, t.layout(x.batch), b, b.layout(x.batch), x, x.layout()
        return *operands, x.members, *x.shape[-2:], self.unit_diagonal


Way = Callable[[Builder, System], None]


def solve(plan: Builder, system: System, way: Way | None = None) -> None:
    if system.t.members == 1 and (b := system.b.as_one_matrix()) and (x := system.x.as_one_matrix()):
        system = system._replace(
            t=system.t._replace(shape=x.shape[:1] * 2, strides=system.t.strides[-2:]), b=b, x=x
        )
    (way or choose(plan.card, system))(plan, system)


def choose(card: Card, system: System) -> Way:
    x, limits = system.x, card.settings
    n, columns = x.shape[-2:]
    if n <= limits.triangular_resident_order:
        return resident
    if columns < limits.triangular_flow_columns or x.size < limits.triangular_flow_elements:
        return relay
    is_large = n * n * columns >= limits.triangular_cublas_products[x.dtype.name] * x.members
    return cublas if is_large and suits_cublas(system) and card.has_libraries() else flow


def resident(plan: Builder, system: System) -> None:
    substitution.add_resident(plan, "triangular_resident", system.x, system.arguments(), system.conjugate)


def relay(plan: Builder, system: System) -> None:
    x, name = system.x, "triangular_relay"
    kernel = source(f"{name}.cu", x.dtype, WIDTH=run_width(x.shape[-1])), name
    (board,) = substitution.relay_boards(plan, x, 1)
    plan.add(launch(*kernel, *substitution.relay_shape(x), *system.arguments(), *board, system.conjugate))


def flow(plan: Builder, system: System) -> None:
    x, name = system.x, "triangular_flow"
    mapping = flow_mapping(x.n, x.size, x.dtype, plan.card.settings)
    squares = x.members * math.prod(-(-length // mapping.n) for length in x.shape[-2:])
    counters = plan.zeros(4 * (1 + squares)) if x.n > mapping.n else at(x)
    kernel = source(f"{name}.cu", x.dtype, **mapping.flow_constants(), CONJUGATED=int(system.conjugate))
    shape = (squares,), (mapping.threads,)
    plan.add(launch(kernel, name, *shape, *system.arguments(), counters, shared=mapping.flow_bytes))


def suits_cublas(system: System) -> bool:
    """It needs a dense triangle, and cannot conjugate one without transposing it."""
    t = system.t
    if not (t.is_column_major or t.transposed().is_column_major):
        return False
    return not system.conjugate or t.is_column_major != system.x.is_column_major


def cublas(plan: Builder, system: System) -> None:
    """One call for each member. A row-major `x` is solved for as its transpose, from the right."""
    t, x = system.t, system.x
    is_left, (n, columns) = x.is_column_major, x.shape[-2:]
    dense.copy(plan, *((system.b, x) if is_left else (system.b.transposed(), x.transposed())))
    fill = Fill.UPPER if system.upper == t.is_column_major else Fill.LOWER
    op = Op.N if t.is_column_major == is_left else Op.C if system.conjugate else Op.T
    diagonal = Diagonal.UNIT if system.unit_diagonal else Diagonal.NON_UNIT
    side, shape = (Side.LEFT, (n, columns)) if is_left else (Side.RIGHT, (columns, n))
    problem = trsm.handle_on(plan, 0, STREAM), side, fill, op, diagonal, *shape, np.ones(1, x.dtype).tobytes()
    starts = np.broadcast_to(np.arange(0, t.size, n * n).reshape(t.batch), x.batch).flat
    for member, start in enumerate(starts):
        operands = at(t, int(start)), n, at(x, member * n * columns), shape[0]
        plan.call(f"cublas{PREFIXES[x.dtype.char]}trsm_v2", *problem, *operands)
