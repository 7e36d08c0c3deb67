"""PyTorch tensors on a GPU. PyTorch allocates, and the work goes on its current stream."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from chol._bridges import pytorch
from chol._bridges.gpu import GpuBridge, misaligned, refuse_capture
from chol._gpu.backend import Operand, replay_of
from chol._gpu.device import Gpu
from chol._gpu.layout import ALIGNMENT, Shape
from chol._gpu.plans import LaunchPlan
from chol._gpu.replay import Replay

_NUMPY_DTYPES = pytorch.dtypes()
_TORCH_DTYPES = {numpy: own for own, numpy in _NUMPY_DTYPES.items()}

Planner = Callable[..., LaunchPlan]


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
        return self._queue(replay, [0, *(operand.pointer for operand in operands)])

    def run_plain(self, planner: Planner, options: tuple[Any, ...], *tensors: Any) -> list[Any] | None:
        """Run `planner(gpu, *forms, *options)` on tensors whose memory is their values.

        This is the whole of a small call, so a tensor's form is worked out only for a new plan.
        It gives None if a tensor is misaligned, or has no memory, as an empty one may not.
        """
        values, key = [0], [planner, options]
        for tensor in tensors:
            if not (pointer := tensor.data_ptr()):
                return None
            values.append(pointer)
            dtype = tensor.dtype
            if (is_offset := pointer % ALIGNMENT != 0) and pointer % dtype.itemsize:
                return None
            key += dtype, tensor.shape, tensor.stride(), is_offset
        try:
            return self._queue(replay_of(_plan, self.gpu, *key), values)
        except Exception as error:
            self.translate(error)
            raise

    def _queue(self, replay: Replay, values: list[int]) -> list[Any]:
        """`values` are a place for the stream, and the operands' pointers."""
        if self._current_device() != self.index:
            with torch.cuda.device(self.index):  # going back makes no context
                return self._queue(replay, values)
        plan, results = replay.plan, []
        values[0] = self._current_stream(self.index)
        for shape, dtype, _, strides in plan.results:
            results.append(result := _allocate(shape, strides, _TORCH_DTYPES[dtype]))
            values.append(result.data_ptr())
        # The allocator reuses it only for later work on this stream.
        try:
            workspace = _allocate((plan.workspace,), (1,), torch.uint8) if plan.workspace else None
        except torch.cuda.OutOfMemoryError as shortage:
            replay = replay.in_place_of(shortage)
            workspace = _allocate((replay.plan.workspace,), (1,), torch.uint8)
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


def _plan(gpu: Gpu, planner: Planner, options: tuple[Any, ...], *described: Any) -> LaunchPlan:
    fours = (described[start : start + 4] for start in range(0, len(described), 4))
    forms = [
        (_NUMPY_DTYPES[dtype], tuple(shape), steps, not is_offset) for dtype, shape, steps, is_offset in fours
    ]
    return planner(gpu, *forms, *options)
