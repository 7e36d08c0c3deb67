"""CuPy. Its arrays also carry chol's GPU path and bare cuSOLVER."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

import chol.cuda
from chol.errors import UnavailableError
from chol_conformance.cases.case import Operation
from chol_conformance.exchange import Array, Operand
from chol_conformance.targets.adapter import (
    GUARD_BYTE,
    Adapter,
    Answer,
    Arrays,
    Native,
    StreamedArrays,
    forward_strides,
    require_native_byte_order,
    require_writeable,
)
from chol_conformance.targets.target import Device, Target

# This loads cuSOLVER, which must come before CuPy maps a cuBLAS of its own choice.
if reason := chol.cuda.why_unavailable():
    raise UnavailableError(reason)

import cupy as cupy
import cupyx.linalg

_PAGE_BYTES = 2 << 20


class CupyArrays(StreamedArrays):
    def __init__(self) -> None:
        super().__init__(Device.CUDA)
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(self.STREAMS)]

    def upload(self, host: Array) -> Native:
        return self._fill(cupy.empty(host.shape, host.dtype.name), host)

    def upload_at_edge(self, host: Array) -> Native:
        size = (host.nbytes // _PAGE_BYTES + 1) * _PAGE_BYTES
        start = cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), size - host.nbytes)
        return self._fill(cupy.ndarray(host.shape, host.dtype.name, start), host)

    def window(self, flat: Native, operand: Operand) -> Native:
        require_writeable(operand)
        offset, strides, flips = forward_strides(operand)
        in_bytes = tuple(stride * flat.itemsize for stride in strides)
        return cupy.ndarray(operand.shape, flat.dtype, flat.data + offset * flat.itemsize, in_bytes)[flips]

    def download(self, array: Native) -> Array:
        if not isinstance(array, cupy.ndarray) or array.size == 0:
            return np.array(cupy.asnumpy(array))
        # Copying the span and striding over it on the host compiles no kernel.
        reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
        before = -sum(min(reach, 0) for reach in reaches)
        span = cupy.ndarray((sum(map(abs, reaches)) + array.itemsize,), np.uint8, array.data - before)
        return np.ndarray(array.shape, array.dtype, span.get(), before, array.strides)

    def wait(self, array: Native) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def own_stream(self, index: int) -> AbstractContextManager[object]:
        stream: AbstractContextManager[object] = self._streams[index]
        return stream

    def dirty_memory(self) -> AbstractContextManager[object]:
        allocate = cupy.cuda.get_allocator()

        def allocate_dirty(size: int) -> Any:
            memory = allocate(size)
            stream = cupy.cuda.get_current_stream()
            if size:
                memory.memset_async(GUARD_BYTE, size, stream)
            return memory

        context: AbstractContextManager[object] = cupy.cuda.using_allocator(allocate_dirty)
        return context

    def delay(self) -> None:
        _spin()((1,), (1,), (cupy.int64(self.DELAY_CYCLES),))

    def capture(self, call: Callable[[], Answer]) -> tuple[Answer, Callable[[], object]]:
        stream = cupy.cuda.get_current_stream()
        stream.begin_capture()
        try:
            answer = call()
        finally:
            graph = stream.end_capture()
        return answer, graph.launch

    def _fill(self, array: Native, host: Array) -> Native:
        require_native_byte_order(host)
        array.set(host)
        return array


@functools.cache
def _spin() -> Any:
    return cupy.RawKernel(Path(__file__).with_name("spin.cu").read_text(), "spin")


class CupyAdapter(Adapter):
    def factor(self, a: Native, upper: bool) -> Answer:
        with cupyx.errstate(linalg="raise"):  # by default a failure is silent
            return Answer(cupy.linalg.cholesky(a))

    def solve(self, factor: Native, b: Native, upper: bool) -> Answer:
        return Answer(cupyx.linalg.cho_solve((factor, not upper), b, check_finite=False))


def arrays(device: Device) -> Arrays:
    return CupyArrays()


def adapt(target: Target) -> Adapter:
    if not hasattr(cupyx.linalg, "cho_solve"):
        target = target.promising(operations=(Operation.FACTOR,))
    return CupyAdapter(target, CupyArrays())
