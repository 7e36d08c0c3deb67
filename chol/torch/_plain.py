"""Telling when a call may go straight to a tensor's memory, and running a primitive there."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch.autograd import forward_ad

from chol._bridges import pytorch
from chol._bridges.pytorch_cuda import bridge_on
from chol._primitives import Primitive

COMPUTED = frozenset({torch.float32, torch.float64, torch.complex64, torch.complex128})

_F = TypeVar("_F", bound=Callable[..., Any])


def _all_but(*names: str) -> int:
    sets = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return ~functools.reduce(operator.or_, (each.raw_repr() for each in sets), 0)


# A tensor's dispatch keys tell its device, layout, lazy conjugation and wrappers. The thread's tell whether
# a mode, a transform or a tracer is at work.
_UNUSUAL = _all_but(
    "CPU", "CUDA", "AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA", "ADInplaceOrView"
)
_WATCHING = _all_but("BackendSelect", "ADInplaceOrView")
_keys_of, _keys_in_force = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set


def is_direct(first: Any, second: Any = None) -> bool:
    """Whether their memory is their values, and only reverse-mode autograd could need to learn of a call."""
    return not (
        forward_ad._current_level >= 0
        or _keys_in_force().raw_repr() & _WATCHING
        or _keys_of(first).raw_repr() & _UNUSUAL
        or (second is not None and _keys_of(second).raw_repr() & _UNUSUAL)
    )


def untraced(function: _F) -> _F:
    """Keeps Dynamo from compiling this and its callees when PyTorch calls it. It adds nothing to a call."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def compute(primitive: Primitive, operands: Sequence[Any], options: tuple[Any, ...]) -> Sequence[Any]:
    """The results for checked operands on one device. On a GPU they lie as `primitive.outputs` says."""
    if (index := operands[0].get_device()) >= 0:
        bridge = bridge_on(index)
        if results := bridge.run_plain(primitive.plan, (*options, False), *operands):
            return results
    for name, operand in zip(primitive.operands, operands, strict=True):
        pytorch.check_has_memory(operand, name)
    if index < 0:
        return [torch.from_numpy(each) for each in primitive.on_cpu(*map(on_host, operands), *options)]
    with bridge:
        return bridge.run(primitive, list(map(bridge.take, operands, primitive.operands)), options)


def on_host(tensor: Any) -> Any:
    """A view for NumPy. `tensor.numpy()` is quicker, but forbids resizing the tensor ever after."""
    return np.from_dlpack(tensor.detach())


def empty(like: Any, shape: Sequence[int], dtype: Any = None, *, column_major: bool) -> Any:
    """A dense tensor. `shape` may be symbolic."""
    strides = torch._prims_common.make_contiguous_strides_for(tuple(shape), row_major=not column_major)
    return like.new_empty_strided(shape, strides, dtype=dtype)
