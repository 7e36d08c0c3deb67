"""The public functions on arrays that hold their values. They check arguments and own the failure policy.

A plain NumPy array needs no bridge, and crossing one would take longer than factoring a small matrix.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol import _arguments as arguments
from chol import _cpu
from chol import _primitives as primitives
from chol._bridges import SHORTCUTS, Bridge, bridge_for
from chol._bridges.pytorch import uncompiled
from chol._namespace import Shape
from chol._plan import Plan
from chol._results import Factorization, JitteredFactorization
from chol.errors import NotPositiveDefiniteError

_named = tuple.__new__  # a third of the time that a named tuple's own constructor takes


@uncompiled
def cholesky(a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Any:
    if type(a) is np.ndarray and out is None:
        return cholesky_of_ndarray(a, upper, method)
    with bridge_for(a, "a", out, "out") as bridge:
        bridge.check_can_wait()
        factor, info = _factor(bridge, a, upper, out, method)
        raise_on_failure(bridge.to_host(info))
        return bridge.give(factor) if out is None else out


@uncompiled
def cholesky_ex(a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Factorization:
    if type(a) is np.ndarray and out is None:
        return cholesky_ex_of_ndarray(a, upper, method)
    if out is None and (short := SHORTCUTS.get(type(a))) and (results := short.factor(a, upper, method)):
        return _named(Factorization, results)
    with bridge_for(a, "a", out, "out") as bridge:
        factor, info = _factor(bridge, a, upper, out, method)
        return Factorization(bridge.give(factor) if out is None else out, bridge.give(info))


@uncompiled
def cholesky_with_jitter(a: Any, jitters: Any = None, *, upper: bool = False) -> JitteredFactorization:
    with bridge_for(a, "a") as bridge:
        a, dtype = _matrices(bridge, a, "a", upper)
        options = bool(upper), arguments.checked_jitters(jitters, dtype)
        return JitteredFactorization(
            *map(bridge.give, _run(bridge, primitives.FACTOR_WITH_JITTER, dtype, (a,), options))
        )


@uncompiled
def solve(factor: Any, b: Any, *, upper: bool = False) -> Any:
    if type(factor) is np.ndarray and type(b) is np.ndarray:
        dtype = arguments.check_system(factor, arguments.check_matrices(factor, "factor", upper), b)
        return _cpu.solve(factor, b, dtype, upper=upper)
    if (short := SHORTCUTS.get(type(factor))) and (x := short.solve(factor, b, upper)) is not None:
        return x
    arguments.check_given(b, "b")
    with bridge_for(factor, "factor", b, "b") as bridge:
        factor, dtype = _matrices(bridge, factor, "factor", upper)
        b = bridge.take(b, "b")
        dtype = arguments.check_system(factor, dtype, b)
        return bridge.give(bridge.backend.solve(factor, b, dtype, upper=upper))


@uncompiled
def solve_triangular(
    factor: Any, b: Any, *,
    upper: bool = False, left: bool = True, adjoint: bool = False, unit_diagonal: bool = False,
) -> Any:  # fmt: skip
    flags = arguments.checked_flags(upper=upper, left=left, adjoint=adjoint, unit_diagonal=unit_diagonal)
    if (short := SHORTCUTS.get(type(factor))) and (x := short.solve_triangular(factor, b, flags)) is not None:
        return x
    arguments.check_given(b, "b")
    with bridge_for(factor, "factor", b, "b") as bridge:
        factor, dtype = _matrices(bridge, factor, "factor", upper)
        b = bridge.take(b, "b")
        dtype = arguments.check_system(factor, dtype, b, flags[1])
        return bridge.give(_run(bridge, primitives.SOLVE_TRIANGULAR, dtype, (factor, b), flags)[0])


@uncompiled
def inverse(factor: Any, *, upper: bool = False) -> Any:
    if type(factor) is np.ndarray:
        return _cpu.inverse(factor, arguments.check_matrices(factor, "factor", upper), upper=upper)
    if (short := SHORTCUTS.get(type(factor))) and (x := short.inverse(factor, upper)) is not None:
        return x
    with bridge_for(factor, "factor") as bridge:
        factor, dtype = _matrices(bridge, factor, "factor", upper)
        return bridge.give(bridge.backend.inverse(factor, dtype, upper=upper))


@uncompiled
def logdet(factor: Any) -> Any:
    with bridge_for(factor, "factor") as bridge:
        factor, dtype = _matrices(bridge, factor, "factor", False)
        return bridge.give(_run(bridge, primitives.LOGDET, dtype, (factor,), ())[0])


@uncompiled
def gaussian_log_density(covariance: Any, x: Any) -> Any:
    arguments.check_given(x, "x")
    with bridge_for(covariance, "covariance", x, "x") as bridge:
        operands = bridge.take(covariance, "covariance"), bridge.take(x, "x")
        dtype = arguments.check_gaussian(*operands)
        return bridge.give(_run(bridge, primitives.GAUSSIAN_LOG_DENSITY, dtype, operands, ())[0])


def factor_backward(factor: Any, cotangent: Any, *, upper: bool) -> Any:
    """The gradient in the matrix that was factored, for the suite. Both have one shape."""
    with bridge_for(factor, "factor", cotangent, "cotangent") as bridge:
        factor, dtype = _matrices(bridge, factor, "factor", upper)
        operands = factor, bridge.take(cotangent, "cotangent")
        return bridge.give(_run(bridge, primitives.FACTOR_BACKWARD, dtype, operands, (upper,))[0])


@uncompiled
def plan(a: Any, *, upper: bool = False) -> Plan:
    with bridge_for(a, "a") as bridge:
        a, dtype = _matrices(bridge, a, "a", upper)
        return bridge.backend.choose(math.prod(a.shape[:-2]), a.shape[-1], dtype)


def _run(
    bridge: Bridge, primitive: primitives.Primitive, dtype: np.dtype[Any], operands: Any, options: Any
) -> Sequence[Any]:
    backend = bridge.backend
    operands = [each if each.dtype == dtype else backend.convert(each, dtype) for each in operands]
    return backend.run(primitive, operands, options)


def _matrices(bridge: Bridge, array: Any, name: str, upper: bool) -> tuple[Any, np.dtype[Any]]:
    array = bridge.take(array, name)
    return array, arguments.check_matrices(array, name, upper)


def raise_on_failure(info: NDArray[Any]) -> None:
    if info.ndim == 0 and not info:  # faster than counting
        return
    if count := int(np.count_nonzero(info)):
        index = np.unravel_index(np.argmax(info != 0), info.shape)
        raise NotPositiveDefiniteError(tuple(map(int, index)), int(info[index]), count)


def cholesky_of_ndarray(a: NDArray[Any], upper: bool, method: str) -> Any:
    factor, info = cholesky_ex_of_ndarray(a, upper, method)
    raise_on_failure(info)
    return factor


def cholesky_ex_of_ndarray(a: NDArray[Any], upper: bool, method: str) -> Factorization:
    if type(upper) is not bool or type(method) is not str:  # the cache could not hash every wrong one
        arguments.check_flag(upper, "upper")
        arguments.check_method(method, "cpu")
        upper = bool(upper)
    return _named(Factorization, _checked_factoring(a.shape, a.dtype, upper, method)(a))


@functools.lru_cache(maxsize=1024)
def _checked_factoring(shape: Shape, given: np.dtype[Any], upper: bool, method: str) -> _cpu.Factoring:
    dtype = arguments.check_matrices(SimpleNamespace(shape=shape, dtype=given), "a", upper)
    arguments.check_method(method, "cpu")
    return _cpu.factoring(shape, given, dtype, upper, method)


def _factor(bridge: Bridge, a: Any, upper: bool, out: Any, method: str) -> tuple[Any, Any]:
    a, dtype = _matrices(bridge, a, "a", upper)
    arguments.check_method(method, bridge.device)
    if method == "auto" and bridge.device == "cpu":  # on a GPU, the choice is part of the plan
        method = bridge.backend.choose(math.prod(a.shape[:-2]), a.shape[-1], dtype).method
    if out is not None:
        out = bridge.take_out(out)
        arguments.check_out(out, a.shape, dtype)
    return bridge.backend.factor(a, dtype, upper=upper, method=method, out=out)
