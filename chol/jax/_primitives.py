"""The solver's primitives as JAX's, and the array operations that the shared formulas ask for.

All operands of a bound primitive have the same batch, sharded alike. The one exception is the factor of a
solve, which keeps length 1 on the axes where it is shared, so that it is never copied for each member.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive as JaxPrimitive
from jax.sharding import PartitionSpec

from chol._primitives import GAUSSIAN_LOG_DENSITY, PRIMITIVES, SOLVE, SOLVE_TRIANGULAR, Primitive

SOLVES = (SOLVE, SOLVE_TRIANGULAR)


def batches(primitive: Primitive, operands: Sequence[Any]) -> list[tuple[int, ...]]:
    return [x.shape[: x.ndim - rank] for x, rank in zip(operands, primitive.operand_ranks, strict=True)]


@contextmanager
def numpy_promotion() -> Iterator[None]:
    """The formulas broadcast and mix real with complex, which a program may forbid in its own code."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def evaluate_with_jit(primitive: Any) -> None:
    """Outside `jit`, as under a bare `grad`, the primitive is a computation of its own."""

    @functools.lru_cache(maxsize=1024)
    def computation(**parameters: Any) -> Any:
        return jax.jit(functools.partial(primitive.bind, **parameters))

    def evaluate(*operands: Any, **parameters: Any) -> Any:
        with jax.disable_jit(False):
            return computation(**parameters)(*operands)

    primitive.def_impl(evaluate)


class Namespace:
    """See `chol._namespace.Namespace`."""

    where = staticmethod(jnp.where)
    log = staticmethod(jnp.log)
    permute = staticmethod(jnp.transpose)
    broadcast_to = staticmethod(jnp.broadcast_to)
    is_complex = staticmethod(jnp.iscomplexobj)

    def call(self, primitive: Primitive, *arguments: Any) -> tuple[Any, ...]:
        operands, options = arguments[: len(primitive.operands)], arguments[len(primitive.operands) :]
        own = batches(primitive, operands)
        batch = jnp.broadcast_shapes(*own)
        if primitive is GAUSSIAN_LOG_DENSITY and own[0] != batch:  # a shared covariance is factored once
            assert primitive.composed
            with numpy_promotion():
                return tuple(primitive.composed(self, *operands))
        targets = [batch] * len(own)
        if primitive in SOLVES:
            targets[0] = (1,) * (len(batch) - len(own[0])) + own[0]
        spread = [
            x if target == had else jnp.broadcast_to(x, target + x.shape[len(had) :])
            for x, had, target in zip(operands, own, targets, strict=True)
        ]
        return tuple(BOUND[primitive].bind(*_varying_alike(_sharded_alike(spread, batch)), options=options))

    def matmul(self, a: Any, b: Any) -> Any:
        return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)

    def tril(self, a: Any, k: int) -> Any:
        """In older releases, `jnp.tril` refuses a batch that is sharded explicitly."""
        return jnp.where(jnp.tri(*a.shape[-2:], k, dtype=bool), a, 0)

    def eye(self, like: Any) -> Any:
        return jnp.eye(like.shape[-1], dtype=like.dtype)


def _sharded_alike(operands: list[Any], batch: tuple[int, ...]) -> list[Any]:
    """On a mesh with explicit axes, give all one sharding of the batch, and gather each matrix."""
    shardings = [jax.typeof(x).sharding for x in operands]
    sharded = [each for each in shardings if any(each.spec)]
    if not sharded:
        return operands
    axes = [next((each.spec[i] for each in sharded if each.spec[i]), None) for i in range(len(batch))]
    alike = []
    for x, sharding in zip(operands, shardings, strict=True):
        own = [
            axis if length == full else None for axis, length, full in zip(axes, x.shape, batch, strict=False)
        ]
        wanted = _with_batch_axes(sharded[0], own, x.ndim)
        alike.append(x if sharding == wanted else jax.sharding.reshard(x, wanted))
    return alike


def _varying_alike(operands: list[Any]) -> list[Any]:
    """Under `shard_map`, mark all as varying where any does, so that a shared one's gradient is summed."""
    types = [jax.typeof(x) for x in operands]
    varying = [
        each.manual_axis_type.varying if hasattr(each, "manual_axis_type") else each.vma for each in types
    ]
    anywhere = frozenset().union(*varying)
    return [
        x if own == anywhere else jax.lax.pcast(x, tuple(anywhere - own), to="varying")
        for x, own in zip(operands, varying, strict=True)
    ]


def _with_batch_axes(sharding: Any, axes: Sequence[Any], rank: int) -> Any:
    return sharding.update(spec=PartitionSpec(*axes, *[None] * (rank - len(axes))))


def _result_types(primitive: Primitive, *operands: Any, options: tuple[Any, ...]) -> list[Any]:
    like, axes = operands[-1], len(batches(primitive, operands)[-1])
    return [
        like.update(
            shape=output.shape,
            dtype=output.dtype,
            weak_type=False,
            sharding=_with_batch_axes(like.sharding, tuple(like.sharding.spec)[:axes], len(output.shape)),
        )
        for output in primitive.outputs(operands[0].dtype, [x.shape for x in operands], options)
    ]


def _define(primitive: Primitive) -> Any:
    bound = JaxPrimitive(f"chol_{primitive.name}")
    bound.multiple_results = True
    bound.def_abstract_eval(functools.partial(_result_types, primitive))
    evaluate_with_jit(bound)
    return bound


BOUND = {primitive: _define(primitive) for primitive in PRIMITIVES}
XP = Namespace()
