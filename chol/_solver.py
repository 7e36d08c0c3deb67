"""The public functions. An array that a framework differentiates or traces is handed to that framework."""

from __future__ import annotations

from sys import modules
from typing import Any

from numpy import ndarray

from chol import _eager
from chol._bridges import functions_for
from chol._plan import Plan
from chol._results import Factorization, JitteredFactorization

# Until this is imported, nothing can trace a NumPy array, and a small one is spared the layers that look.
_DYNAMO = "torch._dynamo"


def cholesky(a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Any:
    """Factor Hermitian positive definite matrices: `a = L L^H`, or with `upper`, `a = U^H U`.

    It takes the arguments of `cholesky_ex`. On a GPU it waits for the device, to learn whether to raise.

    Raises:
        NotPositiveDefiniteError: Naming the first matrix that failed, and its pivot.
    """
    if type(a) is ndarray and out is None and _DYNAMO not in modules:
        return _eager.cholesky_of_ndarray(a, upper, method)
    return (functions_for(a, out) or _eager).cholesky(a, upper=upper, out=out, method=method)


def cholesky_ex(a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Factorization:
    """Factor Hermitian matrices, and report failures in `info`. On a GPU it never waits for the device.

    Args:
        a: Shape `(..., n, n)`, any strides: a NumPy, CuPy, PyTorch or JAX array. Only the named triangle is
            read, and of the diagonal only the real part.
        upper: Read the upper triangle and return `U` with `a = U^H U`, instead of `L` with `a = L L^H`.
        out: Where to write the factor. It may overlap `a` in any way.
        method: "auto", or one of `METHODS` for the array's device.

    Returns:
        The factor, whose other triangle is zero, and `info`: int32 with the batch shape, holding 0 or the
        1-based position k of the first pivot that is not finite and positive. Then the leading (k-1) x (k-1)
        block is the true factor and the rest of the triangle is NaN.
    """
    if type(a) is ndarray and out is None and _DYNAMO not in modules:
        return _eager.cholesky_ex_of_ndarray(a, upper, method)
    return (functions_for(a, out) or _eager).cholesky_ex(a, upper=upper, out=out, method=method)


def cholesky_with_jitter(a: Any, jitters: Any = None, *, upper: bool = False) -> JitteredFactorization:
    """As `cholesky_ex`, but a matrix that fails is tried again with each jitter added to its diagonal.

    Each member stops at the first that works, and on a GPU nothing waits for the device.

    Args:
        jitters: Positive numbers in increasing order, or one number. They are absolute, not relative to `a`.
            By default 1e-6, 1e-5 and 1e-4 in single precision, and 1e-8, 1e-7 and 1e-6 in double.

    Returns:
        The factor and `info` of each member's last try, and that try's `jitter`, which is 0 for the first.
    """
    return (functions_for(a) or _eager).cholesky_with_jitter(a, jitters, upper=upper)


def solve(factor: Any, b: Any, *, upper: bool = False) -> Any:
    """Solve `a x = b`, given the Cholesky factor of `a`.

    Args:
        factor: Shape `(..., n, n)`. Only the named triangle is read. A failed factor, one with a diagonal
            entry that is not finite and positive, gives NaN for that member alone.
        b: One vector of shape `(n,)`, or shape `(..., n, k)` with a batch that broadcasts with the factor's.
        upper: Whether `factor` is `U` rather than `L`.
    """
    return (functions_for(factor, b) or _eager).solve(factor, b, upper=upper)


def solve_triangular(
    factor: Any,
    b: Any,
    *,
    upper: bool = False,
    left: bool = True,
    adjoint: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    """Solve `T x = b` for the named triangle `T` of `factor`, which may have any nonzero diagonal.

    A zero on the diagonal gives Inf or NaN, for that member alone.

    Args:
        b: One vector of shape `(n,)`, or matrices with a batch that broadcasts with the factor's.
        left: If false, solve `x T = b`, where `b` has shape `(..., k, n)`.
        adjoint: Solve with `T^H` in place of `T`.
        unit_diagonal: Take the diagonal to be ones, whatever it holds.
    """
    return (functions_for(factor, b) or _eager).solve_triangular(
        factor, b, upper=upper, left=left, adjoint=adjoint, unit_diagonal=unit_diagonal
    )


def inverse(factor: Any, *, upper: bool = False) -> Any:
    """The whole inverse of `a`, exactly Hermitian, given its Cholesky factor as for `solve`."""
    return (functions_for(factor) or _eager).inverse(factor, upper=upper)


def logdet(factor: Any) -> Any:
    """`log det a`, with the batch shape, given either Cholesky factor of `a`. A failed one gives NaN."""
    return (functions_for(factor) or _eager).logdet(factor)


def gaussian_log_density(covariance: Any, x: Any) -> Any:
    """The log-density at `x` of a normal distribution with mean zero; if complex, a circularly symmetric one.

    Args:
        covariance: Shape `(..., n, n)`. Only its lower triangle is read. One that is not positive definite
            gives NaN.
        x: Shape `(..., n)`, with the mean subtracted, and a batch that broadcasts with the covariance's.
    """
    return (functions_for(covariance, x) or _eager).gaussian_log_density(covariance, x)


def plan(a: Any, *, upper: bool = False) -> Plan:
    """The method that `method="auto"` takes for `a`, and why. It factors nothing."""
    return _eager.plan(a, upper=upper)
