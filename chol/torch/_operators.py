"""The primitives as `torch.ops.chol`, and the namespace through which formulas call them.

A call that only reverse-mode autograd need hear of skips the dispatcher, which would triple its cost.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from chol import _arguments as arguments
from chol._bridges import pytorch
from chol._eager import raise_on_failure
from chol._namespace import Shape, Spec, broadcast
from chol._primitives import FACTOR, PRIMITIVES, SOLVE_TRIANGULAR, Primitive
from chol.errors import InputError
from chol.torch._autograd import Run, autograd_kernel, recorder
from chol.torch._plain import COMPUTED, compute, empty, is_direct, untraced

_NUMPY_DTYPES = pytorch.dtypes()
_TORCH_DTYPES = {numpy: own for own, numpy in _NUMPY_DTYPES.items()}
_OPTION_TYPES = {"method": "str", "jitters": "float[]"}


class Torch:
    """See `chol._traced.Framework`. Unless it `may_skip` the dispatcher, every call goes through that."""

    log, tril = staticmethod(torch.log), staticmethod(torch.tril)
    permute, broadcast_to = staticmethod(torch.permute), staticmethod(torch.broadcast_to)
    is_complex = staticmethod(torch.is_complex)

    def __init__(self, *, may_skip: bool) -> None:
        self.may_skip = may_skip

    def call(self, primitive: Primitive, *given: Any) -> tuple[Any, ...]:
        count = len(primitive.operands)
        operands, options = given[:count], given[count:]
        may_skip = self.may_skip and not is_dynamo_compiling()  # compiled autograd traces a node's backward
        if not (may_skip and is_direct(*operands[:2]) and (count < 3 or is_direct(operands[2]))):
            results = OPERATORS[primitive](*given)
            return results if isinstance(results, tuple) else (results,)
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*operands):
            return RECORDERS[primitive](compute, options, *operands)
        return tuple(compute(primitive, operands, options))

    def matmul(self, a: Any, b: Any) -> Any:
        """The switch for TF32 is the whole process's, so where it is on this goes around it."""
        backend = torch.backends.cuda if a.is_cuda else torch.backends.mkldnn
        dtype = torch.result_type(a, b)
        is_reduced = backend.matmul.fp32_precision in ("tf32", "bf16")
        wide = torch.promote_types(dtype, torch.float64) if is_reduced else dtype
        with torch._C._DisableAutocast():
            return (a.to(wide) @ b.to(wide)).to(dtype)

    def where(self, mask: Any, a: Any, b: Any) -> Any:
        """The backward of `torch.where` fails if it has promoted a real tensor to a complex one."""
        return torch.where(mask, a, b.to(a.dtype) if isinstance(b, torch.Tensor) else b)

    def eye(self, like: Any) -> Any:
        return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)

    def describe(self, array: Any, name: str) -> Spec:
        pytorch.check_kind(array, name)
        return Spec(tuple(array.shape), _NUMPY_DTYPES[array.dtype])

    def astype(self, array: Any, dtype: np.dtype[Any]) -> Any:
        return array if array.dtype is (own := _TORCH_DTYPES[dtype]) else array.to(own)


def _check(primitive: Primitive, operands: Sequence[Any], options: Sequence[Any]) -> None:
    """The public functions say what is wrong. This keeps a direct call of an operator within its memory."""
    first, ranks = operands[0], primitive.operand_ranks
    fits = first.dtype in COMPUTED and first.ndim >= 2 and first.shape[-1] == first.shape[-2]
    for operand, rank in zip(operands[1:], ranks[1:], strict=True):
        if not (fits and operand.ndim >= rank):
            fits = False
            break
        batch, own = first.shape[:-2], operand.shape[: operand.ndim - rank]
        if primitive.broadcasts:
            axis = -1 if primitive is SOLVE_TRIANGULAR and not options[1] else -rank
            fits = operand.shape[axis] == first.shape[-1] and broadcast(batch, own) == broadcast(own, batch)
        else:
            fits = operand.shape == (*batch, *first.shape[-2:][:rank])
        dtype = first.dtype if rank else first.dtype.to_real()
        fits = fits and operand.device == first.device and operand.dtype is dtype
    if not fits:
        given = ", ".join(f"{each.dtype}{list(each.shape)} on {each.device}" for each in operands)
        raise InputError(f"chol::{primitive.name} cannot take {given}. Call chol's public function instead.")


def _outputs(primitive: Primitive, *given: Any) -> list[Any]:
    operands, options = given[: len(primitive.operands)], given[len(primitive.operands) :]
    _check(primitive, operands, options)
    outputs = primitive.outputs(_NUMPY_DTYPES[operands[0].dtype], [each.shape for each in operands], options)
    return [
        empty(operands[0], shape, _TORCH_DTYPES[dtype], column_major=column_major)
        for shape, dtype, column_major in outputs
    ]


def _run(primitive: Primitive, run: Run, *given: Any) -> Sequence[Any]:
    """Compilers rely on the strides of `_outputs`, which the CPU does not keep to by itself."""
    count = len(primitive.operands)
    operands = given[:count]
    options = tuple([tuple(each) if isinstance(each, list) else each for each in given[count:]])
    if primitive is FACTOR:
        arguments.check_method(options[1], operands[0].device.type)
    if operands[0].is_cuda:
        _check(primitive, operands, options)
        return run(primitive, operands, options)
    outputs = _outputs(primitive, *given)
    return [out.copy_(result) for out, result in zip(outputs, run(primitive, operands, options), strict=True)]


def compute_or_raise(primitive: Primitive, operands: Sequence[Any], options: Any) -> Sequence[Any]:
    """`compute` for a factorization, which waits to learn whether it failed."""
    if operands[0].is_cuda:
        pytorch.cuda_bridge(operands[0].get_device()).check_can_wait()
    results = compute(primitive, operands, options)
    raise_on_failure(results[1].cpu().numpy())
    return results


def _vmap(operator: Any, primitive: Primitive, info: Any, axes: Sequence[Any], *given: Any) -> Any:
    """The mapped axis becomes the first of the batch."""
    count, size = len(primitive.operands), info.batch_size
    pairs = list(zip(given[:count], axes, strict=False))
    operands = [each if axis is None else each.movedim(axis, 0) for each, axis in pairs]
    shapes: list[Shape] = [each.shape[axis is not None :] for each, axis in zip(operands, axes, strict=False)]
    depths = [len(shape) - rank for shape, rank in zip(shapes, primitive.operand_ranks, strict=True)]
    for position, (_, axis) in enumerate(pairs):
        if axis is not None:
            operands[position] = operands[position][:, *[None] * (max(depths) - depths[position])]
        elif not primitive.broadcasts:
            operands[position] = operands[position].expand(size, *shapes[position])
    results = operator(*operands, *given[count:])
    outputs = primitive.outputs(_NUMPY_DTYPES[operands[0].dtype], shapes, given[count:])
    mapped = [
        (result.reshape(size, *output.shape), 0) if result.ndim > len(output.shape) else (result, None)
        for result, output in zip(results if len(outputs) > 1 else [results], outputs, strict=True)
    ]
    return tuple(zip(*mapped, strict=True)) if len(mapped) > 1 else mapped[0]


def _define(name: str, primitive: Primitive, run: Run, *tags: Any) -> Any:
    def returned(results: Sequence[Any]) -> Any:
        return tuple(results) if len(results) > 1 else results[0]

    @untraced
    def kernel(*given: Any) -> Any:
        return returned(_run(primitive, run, *given))

    parameters = [f"Tensor {each}" for each in primitive.operands]
    parameters += [f"{_OPTION_TYPES.get(each, 'bool')} {each}" for each in primitive.options]
    schema = f"{name}({', '.join(parameters)}) -> ({', '.join(['Tensor'] * len(primitive.results))})"
    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout, *tags))
    operator = getattr(torch.ops.chol, name).default
    for device in ("CPU", "CUDA"):
        _LIBRARY.impl(name, kernel, device)
    differentiated = autograd_kernel(operator, len(primitive.operands), RECORDERS[primitive])
    _LIBRARY.impl(name, differentiated, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, lambda *given: returned(_outputs(primitive, *given)), lib=_LIBRARY)
    torch.library.register_vmap(operator, functools.partial(_vmap, operator, primitive), lib=_LIBRARY)
    return operator


TORCH = Torch(may_skip=True)
_LIBRARY = torch.library.Library("chol", "DEF")
RECORDERS = {primitive: recorder(primitive, TORCH) for primitive in PRIMITIVES}
OPERATORS = {primitive: _define(primitive.name, primitive, compute) for primitive in PRIMITIVES}

# It raises, so a compiler must keep it even if its results go unused.
FACTOR_OR_RAISE = _define("factor_or_raise", FACTOR, compute_or_raise, torch.Tag.cudagraph_unsafe)
torch.fx.node.has_side_effect(FACTOR_OR_RAISE)
