"""The primitives on the CPU, each under its own name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from chol import _cpu, _primitives
from chol._cpu import triangular
from chol._cpu.namespace import NUMPY
from chol._namespace import Array, adjoint, as_factor

Results = tuple[Array, ...]

_BLOCK = 96  # columns, in the blocked backward


def factor(a: Array, upper: bool, method: str) -> Results:
    return _cpu.factor(a, a.dtype, upper=upper, method=method)


def solve(factor: Array, b: Array, upper: bool) -> Results:
    return (_cpu.solve(factor, b, factor.dtype, upper=upper),)


def inverse(factor: Array, upper: bool) -> Results:
    return (_cpu.inverse(factor, factor.dtype, upper=upper),)


def solve_triangular(factor: Array, b: Array, *options: bool) -> Results:
    return (triangular.solve(factor, b, *options),)


@np.errstate(all="ignore")
def factor_backward(factor: Array, cotangent: Array, upper: bool) -> Results:
    """Murray's blocked form: `tril(X L) = G / 2` is solved by blocks of columns, from the last."""
    n = factor.shape[-1]
    if n < 2 * _BLOCK:
        return _backward_at_once(factor, cotangent, upper)
    if upper:  # then A^T = L L^H, with L = U^T
        return (factor_backward(factor.mT, cotangent.mT, False)[0].mT,)
    x = np.empty(factor.shape, factor.dtype)
    for start in reversed(range(0, n, _BLOCK)):
        own, later = slice(start, start + _BLOCK), slice(start + _BLOCK, n)
        square, below = as_factor(NUMPY, factor[..., own, own], False), factor[..., later, own]
        rest = cotangent[..., later, own] / 2 - x[..., later, later] @ below
        x[..., later, own] = triangular.solve(square, rest, False, False, False, False)
        x[..., own, later] = adjoint(x[..., later, own])
        rest = cotangent[..., own, own] - 2 * x[..., own, later] @ below
        (x[..., own, own],) = _backward_at_once(square, rest, False)
    x[np.isnan(logdet(factor)[0])] *= np.nan
    return (x,)


def factor_with_jitter(a: Array, upper: bool, jitters: Sequence[float]) -> Results:
    """Only the members that failed are factored again."""
    factors, info = factor(a, upper, "auto")
    used, on_diagonal = np.zeros(info.shape, a.real.dtype), np.arange(a.shape[-1])
    for jitter in jitters:
        if not (failed := info != 0).any():
            break
        shifted = a[failed]
        with np.errstate(all="ignore"):
            shifted[:, on_diagonal, on_diagonal] += jitter
        factors[failed], info[failed] = factor(shifted, upper, "auto")
        used[failed] = jitter
    return factors, info, used


def _composed(primitive: _primitives.Primitive) -> Callable[..., Results]:
    formula = primitive.composed
    assert formula is not None

    @np.errstate(all="ignore")
    def run(*arguments: object) -> Results:
        return tuple(map(np.asarray, formula(NUMPY, *arguments)))

    return run


_backward_at_once = _composed(_primitives.FACTOR_BACKWARD)
logdet = _composed(_primitives.LOGDET)
gaussian_log_density = _composed(_primitives.GAUSSIAN_LOG_DENSITY)
gaussian_backward = _composed(_primitives.GAUSSIAN_BACKWARD)
