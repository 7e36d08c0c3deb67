"""PyTorch, on the CPU and on CUDA."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import torch

from chol.errors import UnavailableError
from chol_conformance.model.outcome import Array, Operand
from chol_conformance.targets.arrays.interface import (
    Arrays,
    Native,
    Pending,
    Returned,
    StreamedArrays,
    UnsupportedError,
    require_native_byte_order,
    require_writeable,
)
from chol_conformance.targets.arrays.numpy import NumpyArrays
from chol_conformance.targets.target import Device


class TorchArrays(Arrays):
    def upload(self, host: Array) -> Native:
        require_native_byte_order(host)
        return torch.from_numpy(host).to(self.device.value, copy=True)

    def upload_at_edge(self, host: Array) -> Native:
        if self.device is not Device.CPU:
            return self.upload(host)
        require_native_byte_order(host)
        return torch.from_numpy(NumpyArrays().upload_at_edge(host))

    def window(self, flat: Native, operand: Operand) -> Native:
        require_writeable(operand)
        if min(operand.strides) < 0:
            raise UnsupportedError("its tensors cannot have negative strides")
        return flat.as_strided(operand.shape, operand.strides, operand.offset)

    def overlap(self, array: Native, memory: Native) -> bool:
        filled = isinstance(array, torch.Tensor) and array.numel() > 0
        return filled and array.untyped_storage().data_ptr() == memory.untyped_storage().data_ptr()

    def download(self, array: Native) -> Array:
        host: Array = torch.as_tensor(array).numpy(force=True)
        return host.copy() if self.device is Device.CPU else host


class TorchCudaArrays(TorchArrays, StreamedArrays):
    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise UnavailableError(f"PyTorch {torch.__version__} cannot use the GPU; install a CUDA build")
        super().__init__(Device.CUDA)
        self._streams = [torch.cuda.Stream() for _ in range(self.STREAMS)]

    def upload(self, host: Array) -> Native:
        if host.nbytes > self.PINNED_BYTES:
            return super().upload(host)
        require_native_byte_order(host)
        return torch.from_numpy(host).pin_memory().to("cuda", non_blocking=True)

    def fetch(self, array: Native) -> Pending:
        if not isinstance(array, torch.Tensor) or array.nbytes > self.PINNED_BYTES:
            return super().fetch(array)
        stream, pinned = torch.cuda.current_stream(), array.to("cpu", non_blocking=True)

        def finish() -> Array:
            stream.synchronize()
            return np.array(pinned.numpy(force=True))

        return finish

    def wait(self, array: Native) -> None:
        torch.cuda.current_stream().synchronize()

    def own_stream(self, index: int) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = torch.cuda.stream(self._streams[index])
        return context

    def delay(self) -> None:
        torch.cuda._sleep(self.DELAY_CYCLES)

    def capture(self, call: Callable[[], Returned]) -> tuple[Returned, Callable[[], object]]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            answer = call()
        finally:
            graph.capture_end()
        return answer, graph.replay


def arrays(device: Device) -> Arrays:
    return TorchCudaArrays() if device is Device.CUDA else TorchArrays(device)
