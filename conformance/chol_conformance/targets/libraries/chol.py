"""chol itself, through its public functions."""

from __future__ import annotations

import chol
from chol_conformance.targets.adapter import Adapter, Answer, Native, UnsupportedError
from chol_conformance.targets.libraries import arrays_of
from chol_conformance.targets.target import Target


class CholAdapter(Adapter):
    def __init__(self, target: Target) -> None:
        super().__init__(target, arrays_of(target))

    def factor(self, a: Native, upper: bool) -> Answer:
        return self.factor_into(a, upper, None)

    def factor_into(self, a: Native, upper: bool, out: Native) -> Answer:
        try:
            factor, info = chol.cholesky_ex(a, upper=upper, out=out, method=self.target.option)
        except chol.UnsupportedMethodError as error:
            raise UnsupportedError(str(error)) from error
        return Answer(factor if out is None else out, info)

    def solve(self, factor: Native, b: Native, upper: bool) -> Answer:
        return Answer(chol.solve(factor, b, upper=upper))

    def inverse(self, factor: Native, upper: bool) -> Answer:
        return Answer(chol.inverse(factor, upper=upper))


adapt = CholAdapter
