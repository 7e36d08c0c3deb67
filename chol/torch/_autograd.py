"""The derivative formulas as nodes of autograd, in reverse and forward mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from chol._derivatives import RULES
from chol._namespace import Namespace
from chol._primitives import Primitive
from chol.torch._plain import untraced

# From the primitive, its operands and its options to its results.
Run = Callable[[Primitive, Sequence[Any], tuple[Any, ...]], Sequence[Any]]

_CONSTANTS = ("info", "jitter")


def recorder(primitive: Primitive, xp: Namespace) -> Callable[..., tuple[Any, ...]]:
    """`record(run, options, *operands)`, which gives the results of `run` with the primitive's derivative."""
    rule, count = RULES[primitive], len(primitive.operands)
    is_saved = [name in rule.saved for name in primitive.operands + primitive.results]
    constants = [position for position, name in enumerate(primitive.results) if name in _CONSTANTS]

    @untraced
    def forward(ctx: Any, run: Run, options: tuple[Any, ...], *operands: Any) -> tuple[Any, ...]:
        results = tuple(run(primitive, operands, options))
        saved = [each if keep else None for each, keep in zip(operands + results, is_saved, strict=True)]
        ctx.options, ctx.shapes = options, [tuple(each.shape) for each in operands]
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        if constants:
            ctx.mark_non_differentiable(*[results[position] for position in constants])
        return results

    @untraced
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        if all(each is None for each in cotangents):
            return (None,) * (2 + count)
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad[2:]
        wanted = [shape if is_needed else None for shape, is_needed in zip(ctx.shapes, needed, strict=True)]
        return None, None, *rule.vjp(xp, saved[:count], saved[count:], cotangents, wanted, *ctx.options)

    @untraced
    def jvp(ctx: Any, _: None, __: None, *tangents: Any) -> tuple[Any, ...]:
        # Autograd turns forward mode off here, which would make the outer derivative of jvp(jvp(f)) zero.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [each if each is None else torch._unpack_dual(each, 0)[0] for each in ctx.saved_tensors]
            moved = rule.jvp(xp, saved[:count], saved[count:], tangents, *ctx.options)
        # Autograd takes None only for a constant.
        pairs = zip(moved, saved[count:], strict=True)
        return tuple(torch.zeros_like(of) if each is None and of is not None else each for each, of in pairs)

    name = "Chol" + primitive.name.title().replace("_", "")
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward), "jvp": staticmethod(jvp)}
    methods["_compiled_autograd_key"] = staticmethod(torch.autograd.Function._compiled_autograd_key)
    # `autograd.Function` is for calls from above torch.func, and these come from below it or without it.
    function: Any = type(name, (torch.autograd.function._SingleLevelFunction,), methods)
    apply: Callable[..., tuple[Any, ...]] = function.apply
    return apply


def autograd_kernel(operator: Any, count: int, record: Callable[..., Any]) -> Callable[..., Any]:
    """What the dispatcher runs for `operator`, which has `count` operands, once for each level of torch.func.

    `torch.library.register_autograd` has neither forward mode nor torch.func.
    """

    @untraced
    def kernel(keys: Any, *arguments: Any) -> Any:
        reverse, forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

        def run(_: Primitive, operands: Sequence[Any], options: tuple[Any, ...]) -> Sequence[Any]:
            # A node's `forward` turns both modes off, but the levels further out have yet to record.
            with (
                torch.set_grad_enabled(reverse),
                forward_ad._set_fwd_grad_enabled(forward),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                results = operator.redispatch(keys & torch._C._after_autograd_keyset, *operands, *options)
            return results if isinstance(results, tuple) else (results,)

        with torch._functorch.utils.enable_single_level_autograd_function():
            results = record(run, arguments[count:], *arguments[:count])
        return results if len(results) > 1 else results[0]

    return kernel
