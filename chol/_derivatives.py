"""Each primitive's derivative, written once as a formula over the primitives, so that it has one too.

`jvp(xp, operands, results, tangents, *options)` gives a tangent for each result.
`vjp(xp, operands, results, cotangents, wanted, *options)` is its adjoint under `Re <., .>`, which is
PyTorch's convention, and gives a cotangent for each operand. `wanted` has an operand's shape, or None if it
needs none. None stands for zero, in and out.

A Hermitian operand moves only by Hermitian steps, so its gradient is Hermitian, as in PyTorch and JAX. A
factor moves in the entries that are read. No formula mixes members, so a failed one's NaN stays in its own
gradient.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from chol import _primitives as primitives
from chol._namespace import (
    Array,
    Namespace,
    Shape,
    adjoint,
    as_factor,
    diagonal,
    hermitian_part,
    sum_to,
    summed_outer,
    triangle,
)
from chol._primitives import (
    FACTOR_BACKWARD,
    GAUSSIAN_BACKWARD,
    INVERSE,
    SOLVE,
    SOLVE_TRIANGULAR,
    Primitive,
    exponent,
    mirrored,
    sandwiched,
)

Arrays = Sequence[Array]
Wanted = Sequence[Shape | None]


class Rule(NamedTuple):
    """`saved` names the operands and results that the formulas read. The others may be None."""

    jvp: Callable[..., Arrays]
    vjp: Callable[..., Arrays]
    saved: tuple[str, ...]


def _total(*terms: Array) -> Array:
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def _lower(xp: Namespace, factor: Array, upper: bool) -> Array:
    return as_factor(xp, adjoint(factor) if upper else factor, False)


def _halved(xp: Namespace, a: Array) -> Array:
    """Murray's Phi: the lower triangle with half its diagonal. It is the adjoint of `mirrored`."""
    return (as_factor(xp, a, False) + xp.tril(a, -1)) * 0.5


def _product_tangent(xp: Namespace, factor: Array, tangent: Array, upper: bool) -> Array:
    """Of `A = L L^H`."""
    half = xp.matmul(_lower(xp, tangent, upper), adjoint(_lower(xp, factor, upper)))
    return half + adjoint(half)


def _product_cotangent(xp: Namespace, factor: Array, cotangent: Array, upper: bool) -> Array:
    """The adjoint of `_product_tangent`."""
    lower = as_factor(xp, xp.matmul(cotangent + adjoint(cotangent), _lower(xp, factor, upper)), False)
    return adjoint(lower) if upper else lower


def _factor_tangent(xp: Namespace, factor: Array, tangent: Array, upper: bool) -> Array:
    lower = adjoint(factor) if upper else factor
    inner = sandwiched(xp, lower, hermitian_part(tangent), adjoint=False)
    moved = xp.tril(xp.matmul(lower, _halved(xp, inner)), 0)
    return adjoint(moved) if upper else moved


def _factor_jvp(xp: Namespace, _: Arrays, results: Arrays, tangents: Arrays, upper: bool, __: Any) -> Arrays:
    return _factor_tangent(xp, results[0], tangents[0], upper), *[None] * (len(results) - 1)


def _factor_vjp(
    xp: Namespace, _: Arrays, results: Arrays, cotangents: Arrays, __: Wanted, upper: bool, ___: Any
) -> Arrays:
    return (None,) if cotangents[0] is None else xp.call(FACTOR_BACKWARD, results[0], cotangents[0], upper)


def _solve_jvp(xp: Namespace, operands: Arrays, results: Arrays, tangents: Arrays, upper: bool) -> Arrays:
    factor, (x,), (d_factor, change) = operands[0], results, tangents
    if d_factor is not None:
        lower, d_lower = _lower(xp, factor, upper), _lower(xp, d_factor, upper)
        first, second = xp.matmul(adjoint(lower), x), xp.matmul(adjoint(d_lower), x)
        change = _total(change, -(xp.matmul(d_lower, first) + xp.matmul(lower, second)))
    return xp.call(SOLVE, factor, change, upper)


def _solve_vjp(
    xp: Namespace, operands: Arrays, results: Arrays, cotangents: Arrays, wanted: Wanted, upper: bool
) -> Arrays:
    factor, (x,), for_factor = operands[0], results, None
    (y,) = xp.call(SOLVE, factor, cotangents[0], upper)
    if wanted[0] is not None:
        # (y x^H + x y^H) L, in the order that takes no product of two squares.
        lower, batch = adjoint(_lower(xp, factor, upper)), factor.shape[:-2]
        outer = summed_outer(xp, y, xp.matmul(lower, x), batch) + summed_outer(
            xp, x, xp.matmul(lower, y), batch
        )
        for_factor = as_factor(xp, -(adjoint(outer) if upper else outer), upper)
    return for_factor, None if wanted[1] is None else sum_to(y, wanted[1])


def _inverse_jvp(xp: Namespace, operands: Arrays, results: Arrays, tangents: Arrays, upper: bool) -> Arrays:
    (x,) = results
    return (-xp.matmul(x, xp.matmul(_product_tangent(xp, operands[0], tangents[0], upper), x)),)


def _inverse_vjp(
    xp: Namespace, operands: Arrays, results: Arrays, cotangents: Arrays, _: Wanted, upper: bool
) -> Arrays:
    (x,) = results
    return (_product_cotangent(xp, operands[0], -xp.matmul(x, xp.matmul(cotangents[0], x)), upper),)


def _triangular_jvp(
    xp: Namespace, operands: Arrays, results: Arrays, tangents: Arrays, *options: bool
) -> Arrays:
    (x,), (d_factor, change), (upper, left, is_adjoint, unit_diagonal) = results, tangents, options
    if d_factor is not None:
        step = triangle(xp, d_factor, upper, -int(unit_diagonal))
        step = adjoint(step) if is_adjoint else step
        change = _total(change, -(xp.matmul(step, x) if left else xp.matmul(x, step)))
    return xp.call(SOLVE_TRIANGULAR, operands[0], change, *options)


def _triangular_vjp(
    xp: Namespace, operands: Arrays, results: Arrays, cotangents: Arrays, wanted: Wanted, *options: bool
) -> Arrays:
    factor, (x,), (upper, left, is_adjoint, unit_diagonal), for_factor = operands[0], results, options, None
    (y,) = xp.call(SOLVE_TRIANGULAR, factor, cotangents[0], upper, left, not is_adjoint, unit_diagonal)
    if wanted[0] is not None:
        u, v = (-y, x) if left else (adjoint(x), adjoint(-y))
        outer = summed_outer(xp, *((v, u) if is_adjoint else (u, v)), factor.shape[:-2])
        for_factor = triangle(xp, outer, upper, -int(unit_diagonal))
    return for_factor, None if wanted[1] is None else sum_to(y, wanted[1])


def _backward_jvp(xp: Namespace, operands: Arrays, results: Arrays, tangents: Arrays, upper: bool) -> Arrays:
    (factor, cotangent), (gradient,), (d_factor, d_cotangent) = operands, results, tangents
    linear = None if d_cotangent is None else xp.call(FACTOR_BACKWARD, factor, d_cotangent, upper)[0]
    if d_factor is None:
        return (linear,)
    lower, step = _lower(xp, factor, upper), adjoint(_lower(xp, d_factor, upper))
    given = xp.tril(adjoint(cotangent) if upper else cotangent, 0)
    middle = sandwiched(xp, lower, mirrored(xp, xp.matmul(step, given)), adjoint=True)
    (side,) = xp.call(SOLVE_TRIANGULAR, lower, xp.matmul(step, gradient), False, True, True, False)
    return (_total(linear, middle - side - adjoint(side)),)


def _backward_vjp(
    xp: Namespace, operands: Arrays, results: Arrays, cotangents: Arrays, wanted: Wanted, upper: bool
) -> Arrays:
    (factor, cotangent), (gradient,), for_factor = operands, results, None
    lower, outer = _lower(xp, factor, upper), hermitian_part(cotangents[0])
    (half,) = xp.call(SOLVE_TRIANGULAR, lower, outer, False, False, True, False)
    inner = _halved(xp, xp.call(SOLVE_TRIANGULAR, lower, half, False, True, False, False)[0])
    if wanted[0] is not None:
        given = xp.tril(adjoint(cotangent) if upper else cotangent, 0)
        for_factor = as_factor(xp, xp.matmul(given, adjoint(inner)) - 2 * xp.matmul(gradient, half), False)
    both = for_factor, None if wanted[1] is None else xp.tril(xp.matmul(lower, inner), 0)
    return tuple([adjoint(each) if upper and each is not None else each for each in both])


def _logdet_jvp(xp: Namespace, operands: Arrays, _: Arrays, tangents: Arrays) -> Arrays:
    return (2 * (diagonal(tangents[0]).real / diagonal(operands[0]).real).sum(-1),)


def _logdet_vjp(xp: Namespace, operands: Arrays, _: Arrays, cotangents: Arrays, __: Wanted) -> Arrays:
    eye = xp.eye(operands[0])
    slopes = 2 * cotangents[0][..., None] / diagonal(operands[0]).real
    return (xp.where(eye == 0, eye, slopes[..., None]),)


def _density_jvp(xp: Namespace, _: Arrays, results: Arrays, tangents: Arrays) -> Arrays:
    (_, factor, z), (d_covariance, d_x), d_factor = results, tangents, None
    c, terms, change = exponent(xp.is_complex(z)), [], d_x
    if d_x is not None:
        terms.append(-2 * c * (z.conj() * d_x).real.sum(-1))
    if d_covariance is not None:
        step = hermitian_part(d_covariance)
        pushed = xp.matmul(step, z[..., None])[..., 0]
        trace = (xp.call(INVERSE, factor, False)[0].conj() * step).real.sum((-2, -1))
        terms.append(c * ((z.conj() * pushed).real.sum(-1) - trace))
        d_factor, change = _factor_tangent(xp, factor, step, False), _total(change, -pushed)
    return _total(*terms), d_factor, xp.call(SOLVE, factor, change[..., None], False)[0][..., 0]


def _density_vjp(xp: Namespace, _: Arrays, results: Arrays, cotangents: Arrays, wanted: Wanted) -> Arrays:
    (_, factor, z), (weight, of_factor, of_z) = results, cotangents
    c, batch = exponent(xp.is_complex(z)), factor.shape[:-2]
    terms: list[Array] = []
    y = None if of_z is None else xp.call(SOLVE, factor, of_z[..., None], False)[0]
    if wanted[0] is not None:
        if weight is not None and tuple(z.shape[:-1]) == tuple(batch):
            terms += xp.call(GAUSSIAN_BACKWARD, factor, z, weight)
        elif weight is not None:
            outer = hermitian_part(summed_outer(xp, (z * weight[..., None])[..., None], z[..., None], batch))
            inverse = xp.call(INVERSE, factor, False)[0] * sum_to(weight, batch)[..., None, None]
            terms.append(c * (outer - inverse))
        if of_factor is not None:
            terms += xp.call(FACTOR_BACKWARD, factor, of_factor, False)
        if y is not None:
            terms.append(-hermitian_part(summed_outer(xp, y, z[..., None], batch)))
    if wanted[1] is None or (weight is None and y is None):
        return _total(*terms), None
    for_x = _total(
        None if weight is None else (-2 * c * weight)[..., None] * z, None if y is None else y[..., 0]
    )
    return _total(*terms), sum_to(for_x, wanted[1])


def _gaussian_backward_jvp(xp: Namespace, operands: Arrays, _: Arrays, tangents: Arrays) -> Arrays:
    (factor, z, weight), (d_factor, d_z, d_weight), terms = operands, tangents, []
    scale = (exponent(xp.is_complex(z)) * weight)[..., None, None]
    if d_factor is not None:
        inverse = xp.call(INVERSE, factor, False)
        terms.append(-scale * _inverse_jvp(xp, (factor,), inverse, (d_factor,), False)[0])
    if d_z is not None:
        outer = d_z[..., :, None] * z.conj()[..., None, :]
        terms.append(scale * (outer + adjoint(outer)))
    if d_weight is not None:
        (inverse,) = xp.call(INVERSE, factor, False)
        slope = z[..., :, None] * z.conj()[..., None, :] - inverse
        terms.append((exponent(xp.is_complex(z)) * d_weight)[..., None, None] * slope)
    return (_total(*terms),)


def _gaussian_backward_vjp(
    xp: Namespace, operands: Arrays, _: Arrays, cotangents: Arrays, wanted: Wanted
) -> Arrays:
    (factor, z, weight), for_factor = operands, None
    outer = exponent(xp.is_complex(z)) * hermitian_part(cotangents[0])
    (inverse,), pushed = xp.call(INVERSE, factor, False), xp.matmul(outer, z[..., None])[..., 0]
    if wanted[0] is not None:
        scaled = -weight[..., None, None] * outer
        (for_factor,) = _inverse_vjp(xp, (factor,), (inverse,), (scaled,), wanted, False)
    for_weight = (z.conj() * pushed).real.sum(-1) - (inverse.conj() * outer).real.sum((-2, -1))
    for_z = 2 * weight[..., None] * pushed
    return for_factor, None if wanted[1] is None else for_z, None if wanted[2] is None else for_weight


RULES: Mapping[Primitive, Rule] = {
    primitives.FACTOR: Rule(_factor_jvp, _factor_vjp, ("factor",)),
    primitives.FACTOR_WITH_JITTER: Rule(_factor_jvp, _factor_vjp, ("factor",)),  # the jitter is a constant
    SOLVE: Rule(_solve_jvp, _solve_vjp, ("factor", "x")),
    INVERSE: Rule(_inverse_jvp, _inverse_vjp, ("factor", "x")),
    SOLVE_TRIANGULAR: Rule(_triangular_jvp, _triangular_vjp, ("factor", "x")),
    FACTOR_BACKWARD: Rule(_backward_jvp, _backward_vjp, ("factor", "cotangent", "gradient")),
    primitives.LOGDET: Rule(_logdet_jvp, _logdet_vjp, ("factor",)),
    primitives.GAUSSIAN_LOG_DENSITY: Rule(_density_jvp, _density_vjp, ("factor", "z")),
    GAUSSIAN_BACKWARD: Rule(_gaussian_backward_jvp, _gaussian_backward_vjp, ("factor", "z", "weight")),
}
