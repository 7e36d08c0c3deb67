"""The public functions as Dynamo meets them. Importing this imports Dynamo, which takes a second.

Each is one node of Dynamo's graph, so the checks on arguments run as ordinary Python on fake tensors, and
what comes after Dynamo finds `torch.ops.chol`. A call with `out` is a graph break.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch.fx.experimental.symbolic_shapes import guard_scalar

from chol import _eager
from chol._results import Factorization, JitteredFactorization
from chol.torch._functions import FUNCTIONS, Functions
from chol.torch._operators import Torch

# A graph can enter forward mode in a way that `is_direct` does not see.
_IN_GRAPH = Functions(Torch(may_skip=False))


def _call(name: str, *given: Any, **options: Any) -> Any:
    results = getattr(_IN_GRAPH, name)(*given, **options)
    return tuple(results) if isinstance(results, tuple) else results


def _may_break_graph() -> bool:
    tracer = InstructionTranslator.current_tx()
    return not (tracer.one_graph or tracer.export or getattr(tracer, "error_on_graph_break", False))


torch.compiler.allow_in_graph(_call)
torch.compiler.assume_constant_result(_may_break_graph)
_cholesky_between_graphs = torch.compiler.disable(FUNCTIONS.cholesky)


def cholesky(a: Any, *, out: Any, **options: Any) -> Any:
    """An error from inside a graph passes the compiled function's `except`, so this keeps out if it may."""
    if out is not None or _may_break_graph():
        return _cholesky_between_graphs(a, out=out, **options)
    return _call("cholesky", a, **options)


def cholesky_ex(a: Any, *, out: Any, **options: Any) -> Factorization:
    if out is not None:
        return _eager.cholesky_ex(a, out=out, **options)
    return Factorization(*_call("cholesky_ex", a, **options))


def cholesky_with_jitter(a: Any, jitters: Any, *, upper: bool) -> JitteredFactorization:
    # Dynamo makes a symbol of a number that has changed, and a plan needs its value.
    if isinstance(jitters, (list, tuple)):
        jitters = [guard_scalar(each) for each in jitters]
    elif isinstance(jitters, (int, float)):
        jitters = guard_scalar(jitters)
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
