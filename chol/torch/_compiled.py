"""The public functions as Dynamo meets them. Importing this imports Dynamo, which takes a second.

Each is one node of Dynamo's graph, so the checks on arguments run as ordinary Python on fake tensors, and
what comes after Dynamo finds `torch.ops.chol`. A call with `out` is a graph break.
"""

from __future__ import annotations

from typing import Any

import torch

from chol import _eager
from chol._results import Factorization, JitteredFactorization
from chol.torch._functions import FUNCTIONS


def _call(name: str, *given: Any, **options: Any) -> Any:
    results = getattr(FUNCTIONS, name)(*given, **options)
    return tuple(results) if isinstance(results, tuple) else results


torch.compiler.allow_in_graph(_call)


def cholesky(a: Any, *, out: Any, **options: Any) -> Any:
    return _call("cholesky", a, **options) if out is None else _eager.cholesky(a, out=out, **options)


def cholesky_ex(a: Any, *, out: Any, **options: Any) -> Factorization:
    if out is not None:
        return _eager.cholesky_ex(a, out=out, **options)
    return Factorization(*_call("cholesky_ex", a, **options))


def cholesky_with_jitter(a: Any, jitters: Any, *, upper: bool) -> JitteredFactorization:
    return JitteredFactorization(*_call("cholesky_with_jitter", a, jitters, upper=upper))


def solve(factor: Any, b: Any, *, upper: bool) -> Any:
    return _call("solve", factor, b, upper=upper)


def solve_triangular(factor: Any, b: Any, **flags: bool) -> Any:
    return _call("solve_triangular", factor, b, **flags)


def inverse(factor: Any, *, upper: bool) -> Any:
    return _call("inverse", factor, upper=upper)


def logdet(factor: Any) -> Any:
    return _call("logdet", factor)


def gaussian_log_density(covariance: Any, x: Any) -> Any:
    return _call("gaussian_log_density", covariance, x)
