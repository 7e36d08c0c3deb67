"""SciPy, with its default check for non-finite input."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from chol_conformance.exchange import Array
from chol_conformance.targets.adapter import Adapter, Answer, UnsupportedError
from chol_conformance.targets.libraries.numpy import NumpyArrays
from chol_conformance.targets.target import Target

_FIRST_WITH_BATCHES = (1, 16)


class ScipyAdapter(Adapter):
    def factor(self, a: Array, upper: bool) -> Answer:
        return Answer(scipy.linalg.cholesky(a, lower=not upper))

    def factor_into(self, a: Array, upper: bool, out: Array) -> Answer:
        # `overwrite_a` permits SciPy to reuse the input, and does not oblige it to.
        return Answer(scipy.linalg.cholesky(a, lower=not upper, overwrite_a=True))

    def solve(self, factor: Array, b: Array, upper: bool) -> Answer:
        return Answer(scipy.linalg.cho_solve((factor, not upper), b))

    def inverse(self, factor: Array, upper: bool) -> Answer:
        if factor.ndim > 2 or factor.size == 0:
            raise UnsupportedError("its potri takes one matrix that is not empty")
        potri = scipy.linalg.get_lapack_funcs("potri", (factor,))
        half, info = potri(factor, lower=not upper)
        strict = np.triu(half, 1) if upper else np.tril(half, -1)
        return Answer(strict + strict.conj().T + np.diag(half.diagonal()), np.int32(info))


def adapt(target: Target) -> Adapter:
    version = tuple(map(int, scipy.__version__.split(".")[:2]))
    return ScipyAdapter(target.promising(batches=version >= _FIRST_WITH_BATCHES), NumpyArrays())
