"""The plans of the solver's operations.

The methods know only lower triangles. An upper triangle is the lower one of the transpose: if `A = U^H U`,
then `A^T = L L^H` with `L = U^T`. Transposing a view costs nothing, so both triangles run at one speed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from chol._gpu import dispatch
from chol._gpu.device import Gpu
from chol._gpu.layout import Form, View
from chol._gpu.methods import blocked, crossovers, dense, fused, potrf, split
from chol._gpu.plans import Builder, Card, LaunchPlan, at
from chol._namespace import broadcast

# Each takes (plan, a, out, info). `out` is `a` itself or lies apart from it.
_METHODS: dict[str, Callable[[Builder, View, View, View], None]] = {
    "fused": fused.factor,
    "blocked": blocked.factor,
    "batched": potrf.batched,
    "looped": potrf.looped,
    "streams": potrf.streams,
    "split": split.factor,
}


def factor(card: Card, form: Form, upper: bool, method: str, row_major: bool = False) -> LaunchPlan:
    """It takes `a`, and gives the factor and `info`. The factor's order is the fastest, or `row_major`."""
    a = View(*form, "a")
    plan = Builder(card, a)
    out = plan.result("factor", a.shape, a.dtype, column_major=not (upper or row_major))
    _factor(plan, lower(a, upper), lower(out, upper), method)
    return plan.finish()


def factor_into(card: Card, form: Form, upper: bool, method: str, into: Form, overlaps: bool) -> LaunchPlan:
    """It takes `a` and `out`, and gives `info`. Unless `overlaps`, `out` is `a` or lies apart from it."""
    a, out = View(*form, "a"), View(*into, "out")
    plan = Builder(card, a, out)
    target = plan.temporary(a.shape, a.dtype) if overlaps else lower(out, upper)
    _factor(plan, lower(a, upper), target, method)
    if overlaps:
        dense.copy(plan, target, lower(out, upper))
    return plan.finish()


def solve(
    card: Card, form: Form, sides: Form, upper: bool, way: crossovers.Solver | None = None
) -> LaunchPlan:
    """It takes the factor and `b`, and gives `x`."""
    factors, b = View(*form, "factor"), View(*sides, "b")
    plan = Builder(card, factors, b)
    if len(b.shape) == 1:
        b, x = b.as_column(), plan.result("x", factors.shape[:-1], b.dtype).as_column()
    else:
        batch = broadcast(factors.batch, b.batch)
        x = plan.result("x", batch + b.shape[-2:], b.dtype, column_major=True)
    if x.size:
        way = way or crossovers.solver(card, x, one_factor=factors.members == 1)
        # With L = U^T, the matrix is conj(L L^H).
        way(plan, lower(factors, upper), b, x, bool(upper) and x.dtype.kind == "c")
    return plan.finish()


def inverse(card: Card, form: Form, upper: bool, way: crossovers.Inverter | None = None) -> LaunchPlan:
    """It takes the factor, and gives the inverse."""
    factors = View(*form, "factor")
    plan = Builder(card, factors)
    x = plan.result("x", factors.shape, factors.dtype, column_major=not upper)
    if x.size:
        (way or crossovers.inverter(card, x))(plan, lower(factors, upper), lower(x, upper))
    return plan.finish()


def _factor(plan: Builder, a: View, out: View, method: str) -> None:
    add_factor(plan, a, out, plan.result("info", a.batch, np.dtype(np.int32)), method)


def add_factor(plan: Builder, a: View, out: View, info: View, method: str) -> None:
    if a.size:
        if method == "auto":
            method = dispatch.choose(cast(Gpu, plan.card), a.members, a.n, a.dtype).method
        _METHODS[method](plan, a, out, info)
    elif info.size:
        plan.fill(at(info), 0, 4 * info.size)


def lower(view: View, upper: bool) -> View:
    return view.transposed() if upper else view
