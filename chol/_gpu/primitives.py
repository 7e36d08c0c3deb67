"""The primitives' plans, each under its own name.

Each takes the operands' forms, the options, and whether the caller's library prefers row-major results.
"""

from __future__ import annotations

from chol._gpu import dispatch, operations
from chol._gpu.device import Gpu
from chol._gpu.layout import Form, View
from chol._gpu.plans import LaunchPlan


def factor(gpu: Gpu, form: Form, upper: bool, method: str, row_major: bool) -> LaunchPlan:
    if method == "auto":
        a = View(*form, "a")
        method = dispatch.choose(gpu, a.members, a.n, a.dtype).method
    return operations.factor(gpu, form, upper, method, row_major)


def solve(gpu: Gpu, form: Form, sides: Form, upper: bool, row_major: bool) -> LaunchPlan:
    return operations.solve(gpu, form, sides, upper)


def inverse(gpu: Gpu, form: Form, upper: bool, row_major: bool) -> LaunchPlan:
    return operations.inverse(gpu, form, upper)
