"""Putting chol under JAX's own Cholesky factorization and triangular solve.

Their primitives stay, with their checks and rules, and only compile to something else. `cho_solve` is two
triangular solves.
"""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
from jax.interpreters import mlir
from jax.lax import linalg

from chol._primitives import FACTOR, SOLVE_TRIANGULAR, Primitive, mirrored
from chol.jax import _calls, _choices
from chol.jax._lowering import Site, compute, lower_untyped, site_of
from chol.jax._primitives import XP, numpy_promotion
from chol.jax._stock import is_sound, nan_unless
from chol.jax._transformations import tangents_of

_Rule = Callable[..., Any]

_stock_cholesky = linalg.cholesky
_undo: ExitStack | None = None
_always = False
_guard = threading.RLock()


def install(*, always: bool = False) -> None:
    """Have JAX's `cholesky`, its derivative and `triangular_solve` run on chol wherever that is faster.

    It holds for all threads, and clears JAX's caches so that functions jitted earlier follow.

    Args:
        always: Take every call that chol can serve, even where JAX's own code is faster.
    """
    global _undo, _always
    with _guard:
        if _undo is None:
            _calls.calls(clear=True)
        elif _always == always:
            return
        uninstall()
        with ExitStack() as stack:
            stack.callback(jax.clear_caches)
            for platform in ("cpu", "cuda"):
                _replace_lowering(stack, linalg.cholesky_p, platform, _lower_cholesky)
                _replace_lowering(stack, linalg.triangular_solve_p, platform, _lower_triangular_solve)
            # jax.numpy and jax.scipy call it through the second.
            for module in (linalg, importlib.import_module("jax._src.lax.linalg")):
                stack.callback(vars(module).update, cholesky=module.cholesky)
                vars(module).update(cholesky=_cholesky)
            _undo, _always = stack.pop_all(), always
        jax.clear_caches()


def uninstall() -> None:
    """Give JAX its own code back."""
    global _undo
    with _guard:
        if _undo is not None:
            _undo.close()
            _undo = None


@contextmanager
def installed(*, always: bool = False) -> Iterator[None]:
    """`install()` for a block, after which things are as they were."""
    was_installed, was_always = _undo is not None, _always
    install(always=always)
    try:
        yield
    finally:
        if was_installed:
            install(always=was_always)
        else:
            uninstall()


def _replace_lowering(stack: ExitStack, primitive: Any, platform: str, rule: _Rule) -> None:
    rules = mlir._platform_specific_lowerings[platform]
    if primitive in rules:
        stack.callback(rules.__setitem__, primitive, rules[primitive])
    else:
        stack.callback(rules.pop, primitive)
    stock = rules.get(primitive) or mlir._lowerings[primitive]
    mlir.register_lowering(primitive, functools.partial(rule, stock.rule, platform), platform=platform)


def _is_declined(primitive: Primitive, site: Site, operands: Any, options: tuple[Any, ...]) -> bool:
    if reason := site.obstacle or _choices.why_stock(primitive, site.platform, operands, options, _always):
        _calls.record(primitive.name, site.platform, operands, reason)
    return bool(reason)


def _lower_cholesky(stock: _Rule, platform: str, context: Any, a: Any) -> Any:
    """JAX promises a matrix full of NaN for a failure."""
    site, options = site_of(context, platform), (False, "auto")
    if _is_declined(FACTOR, site, context.avals_in, options):
        # LAPACK and cuSOLVER let some NaN and Inf pivots pass.
        return lower_untyped(
            context, lambda factor: [nan_unless(is_sound(factor), factor)], *stock(context, a)
        )

    def factor(a: Any) -> list[Any]:
        factor, info = compute(FACTOR, site, options, a)
        return [nan_unless(info == 0, factor)]

    return lower_untyped(context, factor, a)


def _lower_triangular_solve(stock: _Rule, platform: str, context: Any, a: Any, b: Any, **flags: bool) -> Any:
    site, transpose = site_of(context, platform), flags["transpose_a"]
    options = (not flags["lower"], bool(flags["left_side"]), bool(transpose), bool(flags["unit_diagonal"]))
    if _is_declined(SOLVE_TRIANGULAR, site, context.avals_in, options):
        return stock(context, a, b, **flags)

    def solve(a: Any, b: Any) -> Any:
        return compute(
            SOLVE_TRIANGULAR, site, options, a if transpose == flags["conjugate_a"] else a.conj(), b
        )

    return lower_untyped(context, solve, a, b)


@functools.wraps(_stock_cholesky)
def _cholesky(x: Any, *, symmetrize_input: bool = True) -> Any:
    """The primitive cannot tell whether its input was symmetrized, so the derivative is replaced here."""
    is_ours = _undo is not None and _choices.takes_derivative(x, symmetrize_input, _always)
    return (
        _with_our_derivative(x, bool(symmetrize_input))
        if is_ours
        else _with_stock_derivative(x, symmetrize_input)
    )


def _with_stock_derivative(x: Any, symmetrize: bool) -> Any:
    return _stock_cholesky(x, symmetrize_input=symmetrize)


def _derivative(symmetrize: bool, operands: Any, tangents: Any) -> tuple[Any, Any]:
    factor, (step,) = _with_our_derivative(*operands, symmetrize), tangents
    if not symmetrize:
        with numpy_promotion():
            step = 2 * mirrored(XP, step)
    return factor, tangents_of(FACTOR, operands, (factor, None), [step], (False, "auto"))[0]


_with_our_derivative = jax.custom_jvp(_with_stock_derivative, nondiff_argnums=(1,))
_with_our_derivative.defjvp(_derivative)
