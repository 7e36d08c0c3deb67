"""PyTorch tensors on a GPU. PyTorch allocates, and the work goes on its current stream."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad

from chol._bridges import pytorch
from chol._bridges.gpu import GpuBridge, misaligned, refuse_capture
from chol._bridges.native import SHORTCUTS
from chol._bridges.shortcut import Shortcut
from chol._gpu.backend import Operand
from chol._gpu.layout import Shape
from chol._gpu.replay import Replay
from chol.errors import CholError

_NUMPY_DTYPES = pytorch.dtypes()
_TORCH_DTYPES = {numpy: own for own, numpy in _NUMPY_DTYPES.items()}
_COMPUTED = {own: numpy for own, numpy in _NUMPY_DTYPES.items() if numpy.char in "fdFD"}


def _empty_strided(shape: Shape, strides: Shape, dtype: Any) -> Any:
    return pytorch.unwrapped(torch.empty_strided(shape, strides, dtype=dtype, device="cuda"))


# Inductor's way into the same allocator skips the dispatcher, which is a sixth of a small call.
_allocate = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", _empty_strided)


class TorchCuda(GpuBridge):
    library = "PyTorch"
    device_errors = (RuntimeError,)

    def __init__(self, index: int) -> None:
        super().__init__(index)
        # What the functions of torch.cuda wrap, at many times the cost.
        self._current_device = torch._C._cuda_getDevice
        self._current_stream = torch._C._cuda_getCurrentRawStream

    def take(self, array: Any, name: str) -> Operand:
        if array.is_conj() or array.is_neg():
            array = pytorch.unwrapped(pytorch.plain(array))
        dtype, pointer = _NUMPY_DTYPES[array.dtype], array.data_ptr()
        if pointer % dtype.itemsize:
            raise misaligned(name, dtype.itemsize)
        return Operand(array, pointer, dtype, tuple(array.shape), array.stride())

    def take_out(self, out: Any) -> Operand:
        return self.take(pytorch.written(out), "out")

    def convert(self, operand: Operand, dtype: np.dtype[Any]) -> Operand:
        converted = pytorch.unwrapped(operand.array.to(_TORCH_DTYPES[dtype]))
        return self.take(converted, "the converted tensor")

    def execute(self, replay: Replay, *operands: Operand) -> Sequence[Any]:
        if self._current_device() != self.index:
            with torch.cuda.device(self.index):  # going back makes no context
                return self.execute(replay, *operands)
        plan, values, results = replay.plan, [self._current_stream(self.index)], []
        for operand in operands:
            values.append(operand.pointer)
        for shape, dtype, _, strides in plan.results:
            results.append(result := _allocate(shape, strides, _TORCH_DTYPES[dtype]))
            values.append(result.data_ptr())
        # The allocator reuses it only for later work on this stream.
        workspace = _allocate((plan.workspace,), (1,), torch.uint8) if plan.workspace else None
        values.append(0 if workspace is None else workspace.data_ptr())
        replay.run(values)
        return results

    def check_can_wait(self) -> None:
        refuse_capture(self._current_stream(self.index))

    def to_host(self, result: Any) -> NDArray[Any]:
        return np.asarray(pytorch.unwrapped(result.cpu()).numpy())

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, torch.cuda.OutOfMemoryError)


bridge_on = functools.cache(TorchCuda)

# PyTorch's dispatch keys, a tensor's and the thread's, tell its device, layout, lazy conjugation and
# wrappers, and whether anything is tracing. These pairs have been found ordinary.
_ordinary: set[tuple[int, int]] = set()
_keys_of, _keys_in_force = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set


def _take_ordinary(tensor: Any) -> tuple[GpuBridge, Operand] | None:
    if not tensor.is_cuda or (dtype := _COMPUTED.get(tensor.dtype)) is None:
        return None
    if (tensor.requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        return None
    if (keys := (_keys_of(tensor).raw_repr(), _keys_in_force().raw_repr())) not in _ordinary:
        if not _is_ordinary(tensor):
            return None
        _ordinary.add(keys)
    if not (pointer := tensor.data_ptr()) or pointer % dtype.itemsize:
        return None
    return bridge_on(tensor.get_device()), Operand(
        tensor, pointer, dtype, tuple(tensor.shape), tensor.stride()
    )


def _is_ordinary(tensor: Any) -> bool:
    try:
        pytorch.bridge(tensor, "")
    except CholError:  # the long way names the argument
        return False
    # All modes share one key, as do all transforms, so one that is harmless cannot vouch for the next.
    is_in_mode = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
    return not (is_in_mode or tensor.is_conj() or tensor.is_neg())


SHORTCUTS[torch.Tensor] = Shortcut(_take_ordinary)
