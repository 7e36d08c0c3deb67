"""The operations that a framework registers. All else, derivatives included, is a formula over them.

Each takes its operands and then its options, by position. The operands have been checked, and have one of
the four types that chol computes in. No primitive raises for numerical reasons.
"""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from chol._namespace import Array, Namespace, Shape, adjoint, as_factor, broadcast, diagonal, hermitian_part

if TYPE_CHECKING:
    from chol._gpu.plans import LaunchPlan

_INFO = np.dtype(np.int32)
_REAL = {np.dtype(code): np.dtype(code.lower()) for code in "fdFD"}


class Output(NamedTuple):
    """A result, in the order in which a GPU leaves it."""

    shape: Shape
    dtype: np.dtype[Any]
    column_major: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """An operation on batches.

    Attributes:
        operand_ranks: How many axes of each are not its batch; likewise `result_ranks`.
        outputs: Given the first operand's dtype, the operands' shapes and the options.
        composed: The same results from other primitives, given a namespace and then the arguments.
        broadcasts: Whether the operands' batches may differ.
    """

    name: str
    operands: tuple[str, ...]
    operand_ranks: tuple[int, ...]
    options: tuple[str, ...]
    results: tuple[str, ...]
    result_ranks: tuple[int, ...]
    outputs: Callable[[np.dtype[Any], Sequence[Shape], Sequence[Any]], tuple[Output, ...]]
    composed: Callable[..., tuple[Array, ...]] | None = None
    broadcasts: bool = False

    def __repr__(self) -> str:
        return self.name

    @functools.cached_property
    def on_cpu(self) -> Callable[..., tuple[Array, ...]]:
        """From NumPy arrays and the options to new arrays, in whatever order is fastest."""
        return self._function_in("chol._cpu.primitives")

    @functools.cached_property
    def plan(self) -> Callable[..., LaunchPlan]:
        """Given a GPU, the operands' forms, the options, and whether row-major results are preferred."""
        return self._function_in("chol._gpu.primitives")

    def _function_in(self, module: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(importlib.import_module(module), self.name)
        return function


def exponent(is_complex: bool) -> float:
    """The c of a Gaussian's log-density, `-c (x^H A^-1 x + log det A + n log(pi / c))`."""
    return 1.0 if is_complex else 0.5


def _factor_outputs(dtype: np.dtype[Any], shapes: Sequence[Shape], options: Any) -> tuple[Output, ...]:
    return Output(tuple(shapes[0]), dtype, not options[0]), Output(tuple(shapes[0][:-2]), _INFO)


def _jitter_outputs(dtype: np.dtype[Any], shapes: Sequence[Shape], options: Any) -> tuple[Output, ...]:
    return *_factor_outputs(dtype, shapes, options), *_logdet_outputs(dtype, shapes, options)


def _solution_outputs(dtype: np.dtype[Any], shapes: Sequence[Shape], options: Any) -> tuple[Output, ...]:
    factor, b = shapes
    return (Output((*broadcast(factor[:-2], b[:-2]), *b[-2:]), dtype, True),)


def _inverse_outputs(dtype: np.dtype[Any], shapes: Sequence[Shape], options: Any) -> tuple[Output, ...]:
    return _factor_outputs(dtype, shapes, options)[:1]


def _gradient_outputs(dtype: np.dtype[Any], shapes: Sequence[Shape], options: Any) -> tuple[Output, ...]:
    return (Output(tuple(shapes[0]), dtype),)


def _logdet_outputs(dtype: np.dtype[Any], shapes: Sequence[Shape], options: Any) -> tuple[Output, ...]:
    return (Output(tuple(shapes[0][:-2]), _REAL[dtype]),)


def _density_outputs(dtype: np.dtype[Any], shapes: Sequence[Shape], options: Any) -> tuple[Output, ...]:
    covariance, x = shapes
    batch = broadcast(covariance[:-2], x[:-1])
    return Output(batch, _REAL[dtype]), Output(tuple(covariance), dtype, True), Output((*batch, x[-1]), dtype)


def mirrored(xp: Namespace, a: Array) -> Array:
    """Half the Hermitian matrix that has the lower triangle of `a`."""
    return (as_factor(xp, a, False) + adjoint(xp.tril(a, -1))) * 0.5


def sandwiched(xp: Namespace, lower: Array, a: Array, *, adjoint: bool) -> Array:
    """`L^-1 a L^-H`, or with `adjoint`, `L^-H a L^-1`."""
    (a,) = xp.call(SOLVE_TRIANGULAR, lower, a, False, True, adjoint, False)
    return xp.call(SOLVE_TRIANGULAR, lower, a, False, False, not adjoint, False)[0]


def _is_sound(factor: Array) -> Array:
    pivots = diagonal(factor).real
    return ((pivots > 0) & (pivots < math.inf)).all(-1)


def _factor_backward(xp: Namespace, factor: Array, cotangent: Array, upper: bool) -> tuple[Array, ...]:
    if upper:
        factor, cotangent = adjoint(factor), adjoint(cotangent)
    lower = as_factor(xp, factor, False)
    middle = mirrored(xp, xp.matmul(adjoint(lower), xp.tril(cotangent, 0)))
    gradient = hermitian_part(sandwiched(xp, lower, middle, adjoint=True))
    return (xp.where(_is_sound(factor)[..., None, None], gradient, _nan(xp, factor)),)


def _logdet(xp: Namespace, factor: Array) -> tuple[Array, ...]:
    return (xp.where(_is_sound(factor), 2 * xp.log(diagonal(factor).real).sum(-1), math.nan),)


def _gaussian_log_density(xp: Namespace, covariance: Array, x: Array) -> tuple[Array, ...]:
    factor, _ = xp.call(FACTOR, covariance, False, "auto")
    z = xp.call(SOLVE, factor, x[..., None], False)[0][..., 0]
    c, squares = exponent(xp.is_complex(x)), (x.conj() * z).real.sum(-1)
    return -c * (squares + xp.call(LOGDET, factor)[0] + x.shape[-1] * math.log(math.pi / c)), factor, z


def _gaussian_backward(xp: Namespace, factor: Array, z: Array, weight: Array) -> tuple[Array, ...]:
    (inverse,) = xp.call(INVERSE, factor, False)
    outer = z[..., :, None] * z.conj()[..., None, :]
    if xp.is_complex(z):  # a fused multiply-add rounds the two triangles differently
        outer = hermitian_part(outer)
    return ((outer - inverse) * (exponent(xp.is_complex(z)) * weight)[..., None, None],)


def _factor_with_jitter(xp: Namespace, a: Array, upper: bool, jitters: Sequence[float]) -> tuple[Array, ...]:
    factor, info = xp.call(FACTOR, a, upper, "auto")
    used = xp.broadcast_to(xp.eye(a).real.sum((0, 1)) * 0, info.shape)
    for jitter in jitters:
        done = info == 0
        retried, reported = xp.call(FACTOR, a + xp.eye(a) * jitter, upper, "auto")
        factor = xp.where(done[..., None, None], factor, retried)
        info, used = xp.where(done, info, reported), xp.where(done, used, jitter)
    return factor, info, used


def _nan(xp: Namespace, like: Array) -> complex:
    return complex(math.nan, math.nan) if xp.is_complex(like) else math.nan


# fmt: off
FACTOR = Primitive("factor", ("a",), (2,), ("upper", "method"), ("factor", "info"), (2, 0), _factor_outputs)
SOLVE = Primitive(
    "solve", ("factor", "b"), (2, 2), ("upper",), ("x",), (2,), _solution_outputs, broadcasts=True,
)
INVERSE = Primitive("inverse", ("factor",), (2,), ("upper",), ("x",), (2,), _inverse_outputs)
SOLVE_TRIANGULAR = Primitive(
    "solve_triangular", ("factor", "b"), (2, 2), ("upper", "left", "adjoint", "unit_diagonal"),
    ("x",), (2,), _solution_outputs, broadcasts=True,
)
FACTOR_BACKWARD = Primitive(
    "factor_backward", ("factor", "cotangent"), (2, 2), ("upper",),
    ("gradient",), (2,), _gradient_outputs, _factor_backward,
)
LOGDET = Primitive("logdet", ("factor",), (2,), (), ("logdet",), (0,), _logdet_outputs, _logdet)
GAUSSIAN_LOG_DENSITY = Primitive(
    "gaussian_log_density", ("covariance", "x"), (2, 1), (),
    ("density", "factor", "z"), (0, 2, 1), _density_outputs, _gaussian_log_density, broadcasts=True,
)
GAUSSIAN_BACKWARD = Primitive(
    "gaussian_backward", ("factor", "z", "weight"), (2, 1, 0), (),
    ("gradient",), (2,), _gradient_outputs, _gaussian_backward,
)
FACTOR_WITH_JITTER = Primitive(
    "factor_with_jitter", ("a",), (2,), ("upper", "jitters"),
    ("factor", "info", "jitter"), (2, 0, 0), _jitter_outputs, _factor_with_jitter,
)

PRIMITIVES = (
    FACTOR, SOLVE, INVERSE, SOLVE_TRIANGULAR, FACTOR_BACKWARD, LOGDET, GAUSSIAN_LOG_DENSITY,
    GAUSSIAN_BACKWARD, FACTOR_WITH_JITTER,
)
# fmt: on
