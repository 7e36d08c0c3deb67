"""chol itself, through its public functions. `via` is the method."""

from __future__ import annotations

import chol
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


class CholAdapter(Adapter):
    def refuses(self, error: Exception) -> bool:
        return isinstance(error, chol.UnsupportedMethodError)


adapt = CholAdapter
