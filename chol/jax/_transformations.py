"""`vmap` and differentiation.

JAX gets reverse mode by transposing forward mode, operation by operation, which would never reach our
backward kernels. So a primitive's tangent is one linear primitive: run forward it is the JVP formula, and
transposed it is the VJP formula. Under any further transformation it dissolves into the former.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive as JaxPrimitive
from jax.interpreters import ad, batching, mlir

from chol._derivatives import RULES
from chol._primitives import FACTOR_BACKWARD, Primitive
from chol.jax._primitives import BOUND, SOLVES, XP, batches, evaluate_with_jit, numpy_promotion

_CONSTANT = ("info", "jitter")


@dataclass(frozen=True)
class _Derivative:
    """The parameter of a tangent. Its operands are the values that the rule saves, and then the tangents.

    Attributes:
        perturbed: For each operand of the primitive, whether it has a tangent.
        types: Of the tangents of the results that have any.
    """

    primitive: Primitive
    options: tuple[Any, ...]
    perturbed: tuple[bool, ...]
    types: tuple[Any, ...] = field(repr=False)

    @numpy_promotion()
    def forward(self, *arguments: Any) -> list[Any]:
        results = RULES[self.primitive].jvp(XP, *self._unpacked(arguments), *self.options)
        return [
            ad.zeros_like_aval(kind) if tangent is None else tangent
            for tangent, kind in zip(_differentiable(self.primitive, results), self.types, strict=True)
        ]

    def backward(self, cotangents: Sequence[Any], *arguments: Any) -> list[Any]:
        operands, results, tangents = self._unpacked(arguments)
        given = iter(cotangents)
        cotangents = [None if name in _CONSTANT else next(given) for name in self.primitive.results]
        gradients = _transposed(self.primitive, operands, results, cotangents, tangents, self.options)
        chosen = [each for each, perturbed in zip(gradients, self.perturbed, strict=True) if perturbed]
        return [None] * (len(arguments) - len(chosen)) + chosen

    def _unpacked(self, arguments: Sequence[Any]) -> tuple[tuple[Any, ...], ...]:
        rest, saved = iter(arguments), RULES[self.primitive].saved
        operands = tuple(next(rest) if name in saved else None for name in self.primitive.operands)
        results = tuple(next(rest) if name in saved else None for name in self.primitive.results)
        return operands, results, tuple(next(rest) if each else None for each in self.perturbed)


def tangents_of(
    primitive: Primitive,
    operands: Sequence[Any],
    results: Sequence[Any],
    tangents: Sequence[Any],
    options: tuple[Any, ...],
) -> list[Any]:
    """Those of the results that have any, given the operands', which may be symbolic zeros."""
    named = zip((*primitive.operands, *primitive.results), (*operands, *results), strict=True)
    saved = [value for name, value in named if name in RULES[primitive].saved]
    types = tuple(_tangent_type(result) for result in _differentiable(primitive, results))
    derivative = _Derivative(primitive, options, tuple(not _is_zero(each) for each in tangents), types)
    arguments = (*saved, *(each for each in tangents if not _is_zero(each)))
    if len(set(batches(primitive, operands))) > 1:
        # The VJP formula sums a shared factor's gradient by merging axes, which would gather a sharded batch.
        return derivative.forward(*arguments)
    return list(_TANGENT.bind(*arguments, of=derivative))


def _differentiable(primitive: Primitive, results: Sequence[Any]) -> list[Any]:
    return [result for name, result in zip(primitive.results, results, strict=True) if name not in _CONSTANT]


def _tangent_type(value: Any) -> Any:
    return jax.typeof(value).to_tangent_aval()


def _is_zero(tangent: Any) -> bool:
    return type(tangent) is ad.Zero


@numpy_promotion()
def _transposed(
    primitive: Primitive,
    operands: Sequence[Any],
    results: Sequence[Any],
    cotangents: Sequence[Any],
    linear: Sequence[Any],
    options: tuple[Any, ...],
) -> list[Any]:
    """The cotangents of the undefined among `linear`. The formulas are adjoints, and JAX wants transposes."""
    wanted = tuple(each.aval.shape if ad.is_undefined_primal(each) else None for each in linear)
    given = tuple(None if each is None or _is_zero(each) else each.conj() for each in cotangents)
    if all(each is None for each in given):
        return [None] * len(linear)
    gradients = RULES[primitive].vjp(XP, tuple(operands), tuple(results), given, wanted, *options)
    return [
        None if gradient is None or shape is None else gradient.conj()
        for gradient, shape in zip(gradients, wanted, strict=True)
    ]


def _jvp(primitive: Primitive, operands: Any, tangents: Any, *, options: tuple[Any, ...]) -> tuple[Any, Any]:
    results = BOUND[primitive].bind(*operands, options=options)
    moved = iter(tangents_of(primitive, operands, results, tangents, options))
    named = zip(primitive.results, results, strict=True)
    return results, [
        ad.Zero(_tangent_type(each)) if name in _CONSTANT else next(moved) for name, each in named
    ]


def _transpose(
    primitive: Primitive, cotangents: Any, factor: Any, b: Any, *, options: tuple[Any, ...]
) -> Any:
    """For the primitives that are linear in their second operand."""
    return _transposed(primitive, (factor, None), (None,), cotangents, (factor, b), options)


def _vmap(primitive: Primitive, operands: Any, axes: Any, *, options: tuple[Any, ...]) -> tuple[Any, Any]:
    pairs = list(zip(operands, axes, strict=True))
    (size,) = {x.shape[axis] for x, axis in pairs if axis is not None}
    results = XP.call(
        primitive, *(x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs), *options
    )
    mapped = [each.shape[0] == size for each in results]  # not so the factor of a shared covariance
    values = [each if is_mapped else each[0] for each, is_mapped in zip(results, mapped, strict=True)]
    return values, [0 if is_mapped else None for is_mapped in mapped]


def _jvp_of_tangent(arguments: Any, tangents: Any, *, of: _Derivative) -> Any:
    moving = [i for i, each in enumerate(tangents) if not _is_zero(each)]

    def forward(*values: Any) -> list[Any]:
        replaced = dict(zip(moving, values, strict=True))
        return of.forward(*(replaced.get(i, each) for i, each in enumerate(arguments)))

    return jax.jvp(forward, [arguments[i] for i in moving], [tangents[i] for i in moving])


def _vmap_of_tangent(arguments: Any, axes: Any, *, of: _Derivative) -> tuple[Any, Any]:
    return jax.vmap(of.forward, tuple(axes))(*arguments), [0] * len(of.types)


_TANGENT = JaxPrimitive("chol_tangent")
_TANGENT.multiple_results = True
_TANGENT.def_abstract_eval(lambda *_, of: of.types)
evaluate_with_jit(_TANGENT)
mlir.register_lowering(_TANGENT, mlir.lower_fun(lambda *arguments, of: of.forward(*arguments)))
ad.primitive_jvps[_TANGENT] = _jvp_of_tangent
ad.primitive_transposes[_TANGENT] = lambda cotangents, *arguments, of: of.backward(cotangents, *arguments)
batching.primitive_batchers[_TANGENT] = _vmap_of_tangent

for _primitive, _bound in BOUND.items():
    ad.primitive_jvps[_bound] = functools.partial(_jvp, _primitive)
    batching.primitive_batchers[_bound] = functools.partial(_vmap, _primitive)
    if _primitive in (*SOLVES, FACTOR_BACKWARD):
        ad.primitive_transposes[_bound] = functools.partial(_transpose, _primitive)
