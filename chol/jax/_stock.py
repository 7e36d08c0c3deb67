"""The contract in JAX's own operations, for wherever chol has no kernel. They are never transformed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from chol._primitives import FACTOR, INVERSE, SOLVE, SOLVE_TRIANGULAR, Primitive
from chol.jax._primitives import XP


def is_sound(factor: Any) -> Any:
    """For each member, whether all its pivots are finite and positive."""
    return _is_pivot(factor.diagonal(0, -2, -1).real).all(-1)


def nan_unless(sound: Any, matrices: Any) -> Any:
    return jnp.where(sound[..., None, None], matrices, _nan(matrices))


def _nan(like: Any) -> Any:
    return jnp.asarray(complex(jnp.nan, jnp.nan) if jnp.iscomplexobj(like) else jnp.nan, like.dtype)


def _is_pivot(value: Any) -> Any:
    return jnp.isfinite(value) & (value > 0)


def _with_real_diagonal(a: Any) -> Any:
    return jnp.where(jnp.eye(a.shape[-1], dtype=bool), a.real.astype(a.dtype), a)


def _factor(a: Any, upper: bool, method: str) -> tuple[Any, Any]:
    a = _with_real_diagonal(jnp.tril(a.mT if upper else a))
    quick = lax.linalg.cholesky(a, symmetrize_input=False)
    sound = is_sound(quick)

    def locate_failures() -> tuple[Any, Any]:
        slow, info = _factor_by_columns(a)
        return jnp.where(sound[..., None, None], quick, slow), jnp.where(sound, 0, info)

    factor, info = lax.cond(sound.all(), lambda: (quick, jnp.zeros(sound.shape, jnp.int32)), locate_failures)
    return factor.mT if upper else factor, info


def _factor_by_columns(a: Any) -> tuple[Any, Any]:
    """JAX's own gives neither the pivot that failed nor the block before it."""
    rows = jnp.arange(a.shape[-1])

    def add_column(j: Any, factor: Any) -> Any:
        column = a[..., j] - XP.matmul(factor, factor[..., j, :, None].conj())[..., 0]
        pivot = jnp.sqrt(column[..., j, None].real)
        scaled = jnp.where(rows > j, column / pivot.astype(a.dtype), 0)
        return factor.at[..., j].set(jnp.where(rows == j, pivot.astype(a.dtype), scaled))

    factor = lax.fori_loop(0, a.shape[-1], add_column, jnp.zeros_like(a))
    bad = ~_is_pivot(factor.diagonal(0, -2, -1).real)
    info = jnp.where(bad.any(-1), bad.argmax(-1) + 1, 0).astype(jnp.int32)
    return jnp.tril(
        jnp.where(lax.cummax(bad.astype(jnp.int8), bad.ndim - 1)[..., None] > 0, _nan(a), factor)
    ), info


def _solve_triangular(factor: Any, b: Any, upper: bool, left: bool, adjoint: bool, unit: bool) -> tuple[Any]:
    flags = {"transpose_a": adjoint, "conjugate_a": adjoint, "unit_diagonal": unit}
    return (lax.linalg.triangular_solve(factor, b, left_side=left, lower=not upper, **flags),)


def _solve(factor: Any, b: Any, upper: bool) -> tuple[Any]:
    factor = _with_real_diagonal(factor)
    for adjoint in (upper, not upper):
        (b,) = _solve_triangular(factor, b, upper, True, adjoint, False)
    return (nan_unless(is_sound(factor), b),)


def _inverse(factor: Any, upper: bool) -> tuple[Any]:
    (x,) = _solve(factor, jnp.broadcast_to(XP.eye(factor), factor.shape), upper)
    below = jnp.tri(x.shape[-1], dtype=bool)
    return (nan_unless(is_sound(factor), _with_real_diagonal(jnp.where(below, x, x.mT.conj()))),)


FORMULAS: dict[Primitive, Callable[..., tuple[Any, ...]]] = {
    FACTOR: _factor,
    SOLVE: _solve,
    INVERSE: _inverse,
    SOLVE_TRIANGULAR: _solve_triangular,
}
