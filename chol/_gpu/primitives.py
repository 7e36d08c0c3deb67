"""The primitives' plans, each under its own name.

Each takes the operands' forms, the options, and whether the caller's library prefers row-major results.
"""

from __future__ import annotations

import numpy as np

from chol._gpu import dispatch, operations
from chol._gpu.device import Gpu
from chol._gpu.layout import Form, View
from chol._gpu.methods import backward, gaussian, jitter, triangular
from chol._gpu.operations import lower
from chol._gpu.plans import Builder, LaunchPlan, at
from chol._namespace import broadcast
from chol._primitives import FACTOR_WITH_JITTER, GAUSSIAN_LOG_DENSITY, LOGDET, Primitive


def factor(gpu: Gpu, form: Form, upper: bool, method: str, row_major: bool) -> LaunchPlan:
    return operations.factor(gpu, form, upper, method, row_major)


def solve(gpu: Gpu, form: Form, sides: Form, upper: bool, row_major: bool) -> LaunchPlan:
    return operations.solve(gpu, form, sides, upper)


def inverse(gpu: Gpu, form: Form, upper: bool, row_major: bool) -> LaunchPlan:
    return operations.inverse(gpu, form, upper)


def solve_triangular(
    gpu: Gpu,
    form: Form,
    sides: Form,
    upper: bool,
    left: bool,
    adjoint: bool,
    unit_diagonal: bool,
    row_major: bool,
) -> LaunchPlan:
    """`b` may also be one vector."""
    t, b = View(*form, "factor"), View(*sides, "b")
    plan = Builder(gpu, t, b)
    if len(b.shape) == 1:
        b, x = b.as_column(), plan.result("x", t.shape[:-1], b.dtype).as_column()
    else:
        x = plan.result("x", broadcast(t.batch, b.batch) + b.shape[-2:], b.dtype, column_major=not row_major)
        if not left:  # x op(T) = b is op(T)^T x^T = b^T
            b, x = b.transposed(), x.transposed()
    if left == adjoint:
        t, upper = t.transposed(), not upper
    if x.size:
        triangular.solve(
            plan, triangular.System(t, b, x, upper, adjoint and x.dtype.kind == "c", unit_diagonal)
        )
    return plan.finish()


def factor_backward(gpu: Gpu, form: Form, given: Form, upper: bool, row_major: bool) -> LaunchPlan:
    factors, cotangents = View(*form, "factor"), View(*given, "cotangent")
    plan = Builder(gpu, factors, cotangents)
    x = plan.result("gradient", factors.shape, factors.dtype)
    if x.size:
        backward.choose(gpu, x)(plan, lower(factors, upper), lower(cotangents, upper), lower(x, upper))
    return plan.finish()


def logdet(gpu: Gpu, form: Form, row_major: bool) -> LaunchPlan:
    plan, (factors,), (out,) = _begin(gpu, LOGDET, form)
    if out.size:
        gaussian.logdet(plan, factors, out)
    return plan.finish()


def gaussian_log_density(gpu: Gpu, form: Form, points: Form, row_major: bool) -> LaunchPlan:
    plan, (a, x), (density, factors, z) = _begin(gpu, GAUSSIAN_LOG_DENSITY, form, points)
    x, z, method = x.as_column(), z.as_column(), _fastest(gpu, a)
    if z.size and z.members == a.members and method == "fused":
        gaussian.fused_density(plan, a, x, density, factors, z)
        return plan.finish()
    if a.size:
        info = plan.temporary((a.members, 1), np.dtype(np.int32))
        operations.add_factor(plan, a, factors, info, method)
    if z.size:
        gaussian.density_from_factors(plan, factors, x, density, z)
    else:
        _clear(plan, density)
    return plan.finish()


def gaussian_backward(gpu: Gpu, form: Form, solutions: Form, weights: Form, row_major: bool) -> LaunchPlan:
    factors, z, weight = View(*form, "factor"), View(*solutions, "z"), View(*weights, "weight")
    plan = Builder(gpu, factors, z, weight)
    out = plan.result("gradient", factors.shape, factors.dtype)
    if out.size:
        gaussian.gradient(plan, factors, z.as_column(), weight.as_column().as_column(), out)
    return plan.finish()


def factor_with_jitter(
    gpu: Gpu, form: Form, upper: bool, jitters: tuple[float, ...], row_major: bool
) -> LaunchPlan:
    plan, (a,), (out, info, used) = _begin(gpu, FACTOR_WITH_JITTER, form, options=(upper, jitters))
    a, out, method = lower(a, upper), lower(out, upper), _fastest(gpu, a)
    if a.size and method == "fused":
        jitter.factor_fused(plan, a, out, info, used, jitters)
        return plan.finish()
    _clear(plan, used)
    operations.add_factor(plan, a, out, info, method)
    if a.size and jitters:
        jitter.retry(plan, a, out, info, used, jitters)
    return plan.finish()


def _begin(
    gpu: Gpu, primitive: Primitive, *forms: Form, options: tuple[object, ...] = ()
) -> tuple[Builder, list[View], list[View]]:
    """A plan, its operands, and its results as the primitive declares them."""
    operands = [View(*form, name) for form, name in zip(forms, primitive.operands, strict=True)]
    plan = Builder(gpu, *operands)
    outputs = primitive.outputs(operands[0].dtype, [operand.shape for operand in operands], options)
    results = [
        plan.result(name, shape, dtype, column_major=column_major)
        for name, (shape, dtype, column_major) in zip(primitive.results, outputs, strict=True)
    ]
    return plan, operands, results


def _fastest(gpu: Gpu, a: View) -> str:
    return dispatch.choose(gpu, a.members, a.n, a.dtype).method


def _clear(plan: Builder, result: View) -> None:
    if result.size:
        plan.fill(at(result), 0, result.size * result.dtype.itemsize)
