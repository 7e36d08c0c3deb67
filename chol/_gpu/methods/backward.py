"""Cholesky's backward, `fused` in registers or as a `flow` of squares. congruence.cuh has the mathematics."""

from __future__ import annotations

from collections.abc import Callable

from chol._gpu.layout import View
from chol._gpu.methods import triangles
from chol._gpu.plans import Argument, Builder, Card, Launch, launch, with_stand_in
from chol._kernels.mappings import backward_mapping, flow_mapping, largest_backward
from chol._kernels.sources import source

Way = Callable[[Builder, View, View, View], None]  # (plan, factors, cotangents, gradients)


def choose(card: Card, x: View) -> Way:
    return fused if x.n <= largest_backward(x.dtype, card.settings) else flow


def fused(plan: Builder, factors: View, cotangents: View, x: View) -> None:
    settings, arguments = plan.card.settings, _reflected(factors, cotangents, x)

    def of_order(n: int, *, exact: bool) -> Launch:
        mapping = backward_mapping(n, x.dtype, settings)
        kernel = source("backward.cu", x.dtype, **mapping.constants(exact=exact)), "backward"
        return launch(*kernel, (-(-x.members // mapping.matrices),), (mapping.threads,), *arguments)

    capacity = min(settings.capacity(x.n, x.size), largest_backward(x.dtype, settings))
    is_exact = capacity == x.n and not settings.is_small(x.size)
    plan.add(with_stand_in(of_order(x.n, exact=True), of_order(capacity, exact=is_exact)))


def flow(plan: Builder, factors: View, cotangents: View, x: View) -> None:
    mapping = flow_mapping(x.n, x.size, x.dtype, plan.card.settings, backward=True)
    across = -(-x.n // mapping.n)
    counters = plan.zeros(4 * (1 + x.members * across * across))
    kernel = source("backward_flow.cu", x.dtype, **mapping.flow_constants()), "backward_flow"
    shape = (x.members * across * (across + 1) // 2,), (mapping.threads,)
    arguments = *_reflected(factors, cotangents, x), counters
    plan.add(launch(*kernel, *shape, *arguments, shared=mapping.flow_bytes))
    triangles.void_failures(plan, factors, x)


def _reflected(*views: View) -> tuple[Argument | View, ...]:
    """The kernels' first arguments, with each matrix reflected in its antidiagonal."""
    reflected = [view.transposed().reversed(-2, -1) for view in views]
    return *(each for view in reflected for each in (view, view.layout())), views[0].members, views[0].n
