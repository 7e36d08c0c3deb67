"""The public functions. They check arguments and own the failure policy; the back ends compute.

A plain NumPy array needs no bridge, and crossing one would take longer than factoring a small matrix.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol import _arguments as arguments
from chol import _cpu
from chol._bridges import SHORTCUTS, Bridge, bridge_for
from chol._bridges.pytorch import uncompiled
from chol._plan import Plan
from chol.errors import InputTypeError, NotPositiveDefiniteError


@uncompiled
def cholesky(a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Any:
    """Factor Hermitian positive definite matrices: `a = L L^H`, or with `upper`, `a = U^H U`.

    It takes the arguments of `cholesky_ex`. On a GPU it waits for the device, to learn whether to raise.

    Raises:
        NotPositiveDefiniteError: Naming the first matrix that failed, and its pivot.
    """
    if type(a) is np.ndarray and out is None:
        factor, info = _factor_ndarray(a, upper, method)
        _raise_on_failure(info)
        return factor
    with bridge_for(a, "a", out, "out") as bridge:
        bridge.check_can_wait()
        factor, info = _factor(bridge, a, upper, out, method)
        _raise_on_failure(bridge.to_host(info))
        return bridge.give(factor) if out is None else out


@uncompiled
def cholesky_ex(a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> tuple[Any, Any]:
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
    if type(a) is np.ndarray and out is None:
        return _factor_ndarray(a, upper, method)
    if out is None and (short := SHORTCUTS.get(type(a))) and (results := short.factor(a, upper, method)):
        return results
    with bridge_for(a, "a", out, "out") as bridge:
        factor, info = _factor(bridge, a, upper, out, method)
        return bridge.give(factor) if out is None else out, bridge.give(info)


@uncompiled
def solve(factor: Any, b: Any, *, upper: bool = False) -> Any:
    """Solve `a x = b`, given the Cholesky factor of `a`.

    Args:
        factor: Shape `(..., n, n)`. Only the named triangle is read. A failed factor, one with a diagonal
            entry that is not finite and positive, gives NaN for that member alone.
        b: One vector of shape `(n,)`, or shape `(..., n, k)` with a batch that broadcasts with the factor's.
        upper: Whether `factor` is `U` rather than `L`.
    """
    if type(factor) is np.ndarray and type(b) is np.ndarray:
        dtype = arguments.check_system(factor, arguments.check_matrices(factor, "factor", upper), b)
        return _cpu.solve(factor, b, dtype, upper=upper)
    if (short := SHORTCUTS.get(type(factor))) and (x := short.solve(factor, b, upper)) is not None:
        return x
    if b is None:
        raise InputTypeError("`b` is None. Pass the right-hand sides.")
    with bridge_for(factor, "factor", b, "b") as bridge:
        factor, dtype = _matrices(bridge, factor, "factor", upper)
        b = bridge.take(b, "b")
        dtype = arguments.check_system(factor, dtype, b)
        return bridge.give(bridge.backend.solve(factor, b, dtype, upper=upper))


@uncompiled
def inverse(factor: Any, *, upper: bool = False) -> Any:
    """The whole inverse of `a`, exactly Hermitian, given its Cholesky factor as for `solve`."""
    if type(factor) is np.ndarray:
        return _cpu.inverse(factor, arguments.check_matrices(factor, "factor", upper), upper=upper)
    if (short := SHORTCUTS.get(type(factor))) and (x := short.inverse(factor, upper)) is not None:
        return x
    with bridge_for(factor, "factor") as bridge:
        factor, dtype = _matrices(bridge, factor, "factor", upper)
        return bridge.give(bridge.backend.inverse(factor, dtype, upper=upper))


@uncompiled
def plan(a: Any, *, upper: bool = False) -> Plan:
    """The method that `method="auto"` takes for `a`, and why. It factors nothing."""
    with bridge_for(a, "a") as bridge:
        a, dtype = _matrices(bridge, a, "a", upper)
        return bridge.backend.choose(math.prod(a.shape[:-2]), a.shape[-1], dtype)


def _matrices(bridge: Bridge, array: Any, name: str, upper: bool) -> tuple[Any, np.dtype[Any]]:
    array = bridge.take(array, name)
    return array, arguments.check_matrices(array, name, upper)


def _raise_on_failure(info: NDArray[Any]) -> None:
    if info.ndim == 0 and not info:  # faster than counting
        return
    if count := int(np.count_nonzero(info)):
        index = np.unravel_index(np.argmax(info != 0), info.shape)
        raise NotPositiveDefiniteError(tuple(map(int, index)), int(info[index]), count)


def _factor_ndarray(a: NDArray[Any], upper: bool, method: str) -> tuple[Any, Any]:
    dtype = arguments.check_matrices(a, "a", upper)
    arguments.check_method(method, "cpu")
    return _cpu.factor(a, dtype, upper=upper, method=method)


def _factor(bridge: Bridge, a: Any, upper: bool, out: Any, method: str) -> tuple[Any, Any]:
    a, dtype = _matrices(bridge, a, "a", upper)
    arguments.check_method(method, bridge.device)
    if method == "auto":
        method = bridge.backend.choose(math.prod(a.shape[:-2]), a.shape[-1], dtype).method
    if out is not None:
        out = bridge.take_out(out)
        arguments.check_out(out, a.shape, dtype)
    return bridge.backend.factor(a, dtype, upper=upper, method=method, out=out)
