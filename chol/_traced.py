"""The public functions as calls of primitives, for arrays that a framework differentiates or traces."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from chol import _arguments as arguments
from chol import _primitives as primitives
from chol._namespace import Array, Namespace, Spec
from chol._results import Factorization, JitteredFactorization
from chol.errors import InputError


class Framework(Namespace, Protocol):
    def describe(self, array: Any, name: str) -> Spec:
        """It raises for an argument that the framework cannot take."""

    def astype(self, array: Array, dtype: np.dtype[Any]) -> Array: ...


class Functions:
    """Each method takes the arguments of the public function of its name."""

    def __init__(self, xp: Framework) -> None:
        self.xp = xp

    def check(self, info: Array) -> None:
        """Where a framework can raise, it does so here. Elsewhere `cholesky` gives the contract's NaN."""

    def cholesky(self, a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Array:
        factor, info = self.cholesky_ex(a, upper=upper, out=out, method=method)
        self.check(info)
        return factor

    def cholesky_ex(
        self, a: Any, *, upper: bool = False, out: Any = None, method: str = "auto"
    ) -> Factorization:
        a = self._matrices(a, "a", upper)
        arguments.check_method(method, None)
        if out is not None:
            raise InputError(
                "`out` cannot be written while a derivative or a trace is being recorded. "
                "Leave `out` out, and use the factor returned."
            )
        return Factorization(*self.xp.call(primitives.FACTOR, a, bool(upper), method))

    def cholesky_with_jitter(
        self, a: Any, jitters: Any = None, *, upper: bool = False
    ) -> JitteredFactorization:
        a = self._matrices(a, "a", upper)
        jitters = arguments.checked_jitters(jitters, self.xp.describe(a, "a").dtype)
        return JitteredFactorization(*self.xp.call(primitives.FACTOR_WITH_JITTER, a, bool(upper), jitters))

    def solve(self, factor: Any, b: Any, *, upper: bool = False) -> Array:
        return self._solved(primitives.SOLVE, factor, b, True, upper)

    def solve_triangular(
        self, factor: Any, b: Any, *,
        upper: bool = False, left: bool = True, adjoint: bool = False, unit_diagonal: bool = False,
    ) -> Array:  # fmt: skip
        flags = arguments.checked_flags(upper=upper, left=left, adjoint=adjoint, unit_diagonal=unit_diagonal)
        return self._solved(primitives.SOLVE_TRIANGULAR, factor, b, flags[1], *flags)

    def inverse(self, factor: Any, *, upper: bool = False) -> Array:
        return self.xp.call(primitives.INVERSE, self._matrices(factor, "factor", upper), bool(upper))[0]

    def logdet(self, factor: Any) -> Array:
        return self.xp.call(primitives.LOGDET, self._matrices(factor, "factor", False))[0]

    def gaussian_log_density(self, covariance: Any, x: Any) -> Array:
        arguments.check_given(x, "x")
        xp = self.xp
        dtype = arguments.check_gaussian(xp.describe(covariance, "covariance"), xp.describe(x, "x"))
        return xp.call(primitives.GAUSSIAN_LOG_DENSITY, xp.astype(covariance, dtype), xp.astype(x, dtype))[0]

    def _matrices(self, array: Any, name: str, upper: bool) -> Array:
        return self.xp.astype(array, arguments.check_matrices(self.xp.describe(array, name), name, upper))

    def _solved(
        self, primitive: primitives.Primitive, factor: Any, b: Any, left: bool, *flags: bool
    ) -> Array:
        arguments.check_given(b, "b")
        xp = self.xp
        matrices, sides = xp.describe(factor, "factor"), xp.describe(b, "b")
        dtype = arguments.check_system(
            matrices, arguments.check_matrices(matrices, "factor", flags[0]), sides, left
        )
        factor, b, options = xp.astype(factor, dtype), xp.astype(b, dtype), [bool(flag) for flag in flags]
        if len(sides.shape) > 1:
            return xp.call(primitive, factor, b, *options)[0]
        (x,) = xp.call(primitive, factor, b[:, None] if left else b[None, :], *options)
        return x[..., 0] if left else x[..., 0, :]
