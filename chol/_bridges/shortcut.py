"""The short way for ordinary arrays on a GPU, where checking and choosing take longer than a small kernel.

Whether a call is valid, and what it runs, follow from its arrays' forms and its options. So the checks on
arguments and the choice of method are part of planning here, and are cached with the plan.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chol import _arguments as arguments
from chol._bridges.gpu import GpuBridge
from chol._gpu import operations
from chol._gpu.backend import Operand, replay_of
from chol._gpu.device import Gpu
from chol._gpu.layout import Form, View
from chol._gpu.plans import LaunchPlan
from chol._primitives import SOLVE_TRIANGULAR


class Shortcut:
    """Each operation returns None where the call has to go the long way.

    `take` gives an array's bridge and operand, if it is on a GPU and needs no conversion and no refusal.
    """

    def __init__(self, take: Callable[[Any], tuple[GpuBridge, Operand] | None]) -> None:
        self._take = take

    def factor(self, a: Any, upper: object, method: object) -> tuple[Any, Any] | None:
        if type(upper) is not bool or type(method) is not str or (taken := self._take(a)) is None:
            return None
        bridge, a = taken
        try:  # cheaper than `with bridge`
            factor, info = bridge.execute(replay_of(plan_factor, bridge.gpu, a.form, upper, method), a)
        except Exception as error:
            bridge.translate(error)
            raise
        return factor, info

    def solve(self, factor: Any, b: Any, upper: object) -> Any:
        return self._solved(plan_solve, factor, b, upper) if type(upper) is bool else None

    def solve_triangular(self, factor: Any, b: Any, flags: tuple[bool, ...]) -> Any:
        return self._solved(plan_solve_triangular, factor, b, *flags)

    def _solved(self, planner: Callable[..., LaunchPlan], factor: Any, b: Any, *flags: bool) -> Any:
        if type(b) is not type(factor):
            return None
        if (first := self._take(factor)) is None or (second := self._take(b)) is None:
            return None
        (bridge, factor), (other, b) = first, second
        if bridge is not other or factor.dtype != b.dtype:
            return None
        with bridge:
            return bridge.execute(replay_of(planner, bridge.gpu, factor.form, b.form, *flags), factor, b)[0]

    def inverse(self, factor: Any, upper: object) -> Any:
        if type(upper) is not bool or (taken := self._take(factor)) is None:
            return None
        bridge, factor = taken
        with bridge:
            return bridge.execute(replay_of(plan_inverse, bridge.gpu, factor.form, upper), factor)[0]


def plan_factor(gpu: Gpu, form: Form, upper: bool, method: str) -> LaunchPlan:
    a = View(*form, "a")
    arguments.check_matrices(a, "a", upper)
    arguments.check_method(method, "cuda")
    return operations.factor(gpu, form, upper, method)


def plan_solve(gpu: Gpu, form: Form, sides: Form, upper: bool) -> LaunchPlan:
    factor, b = View(*form, "factor"), View(*sides, "b")
    arguments.check_system(factor, arguments.check_matrices(factor, "factor", upper), b)
    return operations.solve(gpu, form, sides, upper)


def plan_solve_triangular(gpu: Gpu, form: Form, sides: Form, *flags: bool) -> LaunchPlan:
    factor, b = View(*form, "factor"), View(*sides, "b")
    arguments.check_system(factor, arguments.check_matrices(factor, "factor", False), b, flags[1])
    return SOLVE_TRIANGULAR.plan(gpu, form, sides, *flags, False)


def plan_inverse(gpu: Gpu, form: Form, upper: bool) -> LaunchPlan:
    arguments.check_matrices(View(*form, "factor"), "factor", upper)
    return operations.inverse(gpu, form, upper)
