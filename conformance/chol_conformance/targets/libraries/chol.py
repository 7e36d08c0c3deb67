"""chol itself, through its public functions. `via` is the method."""

from __future__ import annotations

import chol
from chol import _eager
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.interface import Native


def connect(method: str) -> str:
    return method


def factor(a: Native, *, upper: bool, via: str, out: Native = None) -> Native:
    result, info = chol.cholesky_ex(a, upper=upper, out=out, method=via)
    return result if out is None else out, info


def solve(factor: Native, b: Native, *, upper: bool, via: str) -> Native:
    return chol.solve(factor, b, upper=upper)


def inverse(factor: Native, *, upper: bool, via: str) -> Native:
    return chol.inverse(factor, upper=upper)


def triangular_solve(
    a: Native, b: Native, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool, via: str
) -> Native:
    return chol.solve_triangular(a, b, upper=upper, left=left, adjoint=adjoint, unit_diagonal=unit_diagonal)


def cholesky_gradient(a: Native, cotangent: Native, *, upper: bool, via: str) -> Native:
    """NumPy and CuPy have no autograd, so for them this calls what the frameworks' derivative does."""
    if not hasattr(a, "requires_grad"):
        result, info = chol.cholesky_ex(a, upper=upper)
        return _eager.factor_backward(result, cotangent, upper=upper), info
    a = a.detach().requires_grad_()
    result, info = chol.cholesky_ex(a, upper=upper)
    result.backward(cotangent)
    return a.grad, info


class CholAdapter(Adapter):
    def refuses(self, error: Exception) -> bool:
        return isinstance(error, chol.UnsupportedMethodError)


adapt = CholAdapter
