"""What chol computes in place of PyTorch's kernels, with their semantics and their column-major results.

Each takes arguments that are valid and not empty, and raises a `CholError` if it cannot serve them.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch

from chol import _cpu
from chol._bridges import pytorch
from chol._bridges.pytorch_cuda import bridge_on
from chol._gpu.device import Gpu
from chol._gpu.layout import Form, swapped
from chol._gpu.plans import LaunchPlan
from chol._primitives import FACTOR, INVERSE, SOLVE, SOLVE_TRIANGULAR
from chol.errors import InputError
from chol.torch._plain import compute, empty, on_host


def factor(a: Any, upper: bool) -> Sequence[Any]:
    if a.is_cuda:
        if results := bridge_on(a.get_device()).run_plain(_plan_factor, (upper,), a):
            return results
        raise InputError("the tensor is misaligned, or has no memory")
    pytorch.check_has_memory(a, "a")
    result, matrices = empty(a, a.shape, column_major=True), on_host(a)
    _, info = _cpu.factor(matrices, matrices.dtype, upper=upper, out=on_host(result))
    return result, torch.from_numpy(info).clone()


def _plan_factor(gpu: Gpu, form: Form, upper: bool) -> LaunchPlan:
    if not upper:
        return FACTOR.plan(gpu, form, False, "auto", False)
    # A column-major U is the row-major L of the transpose.
    dtype, shape, strides, aligned = form
    plan = FACTOR.plan(gpu, (dtype, shape, swapped(strides), aligned), False, "auto", True)
    lower, info = plan.results
    result = lower._replace(column_major=True, strides=swapped(lower.strides))
    return dataclasses.replace(plan, results=(result, info))


def solve_triangular(a: Any, b: Any, upper: bool, left: bool, unit_diagonal: bool) -> Any:
    """It alone is given lazily conjugated and negated tensors."""
    is_adjoint = a.is_conj()
    operands = (a.mH if is_adjoint else a).resolve_neg(), b.resolve_conj().resolve_neg()
    (x,) = compute(SOLVE_TRIANGULAR, operands, (upper != is_adjoint, left, is_adjoint, unit_diagonal))
    if is_adjoint and a.mT.is_contiguous() and math.prod(a.shape[:-2]) == math.prod(x.shape[:-2]):
        return empty(x, x.shape, column_major=False).copy_(x)  # PyTorch's one row-major case
    return _column_major(x)


def solve(factor: Any, b: Any, upper: bool) -> Any:
    """PyTorch takes any triangle with a nonzero diagonal, such as a QR factor, and `chol.solve` does not."""
    if factor.is_cpu:
        return _column_major(compute(SOLVE, (_positive(factor), b), (upper,))[0])
    (y,) = compute(SOLVE_TRIANGULAR, (factor, b), (upper, True, upper, False))
    return compute(SOLVE_TRIANGULAR, (factor, y), (upper, True, not upper, False))[0]


def inverse(factor: Any, upper: bool) -> Any:
    if factor.is_cpu:
        return _column_major(compute(INVERSE, (_positive(factor),), (upper,))[0])
    # Turning each column of L until its diagonal is positive leaves L L^H as it is, and needs no wait.
    lower = factor.mH if upper else factor
    return compute(INVERSE, (lower * lower.diagonal(0, -2, -1).sgn().conj().unsqueeze(-2),), (False,))[0]


def _positive(factor: Any) -> Any:
    pivots = on_host(factor).diagonal(0, -2, -1)
    if not 0 < pivots.real.min() <= pivots.real.max() < math.inf or (
        factor.is_complex() and pivots.imag.any()
    ):
        raise InputError("the factor's diagonal is not positive")
    return factor


def _column_major(x: Any) -> Any:
    """A GPU's result is already. The CPU's also moves to PyTorch's own memory, which can be resized."""
    return x if x.is_cuda else empty(x, x.shape, column_major=True).copy_(x)
