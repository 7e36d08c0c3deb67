"""CuPy's arrays, which also carry chol's GPU path and bare cuSOLVER."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import chol.cuda
from chol_conformance.model.outcome import Array, Operand
from chol_conformance.targets.arrays.interface import (
    GUARD_BYTE,
    Arrays,
    Native,
    Pending,
    Returned,
    StreamedArrays,
    forward_strides,
    require_native_byte_order,
    require_writeable,
)
from chol_conformance.targets.target import Device

chol.cuda.load()  # before CuPy maps a cuBLAS of its own choice

import cupy as cupy  # noqa: E402

_PAGE_BYTES = 2 << 20


class CupyArrays(StreamedArrays):
    def __init__(self) -> None:
        super().__init__(Device.CUDA)
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(self.STREAMS)]
        # A pool that serves one size alone never splits a block, so each block is a whole allocation.
        self._pools: dict[int, Any] = defaultdict(cupy.cuda.MemoryPool)

    def upload(self, host: Array) -> Native:
        require_native_byte_order(host)
        if host.nbytes <= self.PINNED_BYTES:
            return cupy.asarray(host)
        array = cupy.empty(host.shape, host.dtype)
        array.set(host)
        return array

    def upload_at_edge(self, host: Array) -> Native:
        source = self.upload(host)
        size = (host.nbytes // _PAGE_BYTES + 1) * _PAGE_BYTES
        start = self._pools[size].malloc(size) + (size - host.nbytes)
        start.copy_from_device_async(source.data, host.nbytes, cupy.cuda.get_current_stream())
        return cupy.ndarray(host.shape, host.dtype, start)

    def window(self, flat: Native, operand: Operand) -> Native:
        require_writeable(operand)
        offset, strides, flips = forward_strides(operand)
        in_bytes = tuple(stride * flat.itemsize for stride in strides)
        return cupy.ndarray(operand.shape, flat.dtype, flat.data + offset * flat.itemsize, in_bytes)[flips]

    def download(self, array: Native) -> Array:
        return self.fetch(array)()

    def fetch(self, array: Native) -> Pending:
        if not isinstance(array, cupy.ndarray):
            return partial(np.asarray, np.array(array))
        if array.size == 0:
            return partial(np.empty, array.shape, array.dtype)
        # Copying the span and striding over it on the host compiles no kernel.
        reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
        before = -sum(min(reach, 0) for reach in reaches)
        size = sum(map(abs, reaches)) + array.itemsize
        pinned = cupy.cuda.alloc_pinned_memory(size) if size <= self.PINNED_BYTES else None
        span: Array = np.ndarray(size, np.uint8, pinned)
        stream = cupy.cuda.get_current_stream()
        (array.data - before).copy_to_host_async(span.ctypes.data, size, stream)

        def finish() -> Array:
            stream.synchronize()
            host = span if pinned is None else span.copy()
            return np.ndarray(array.shape, array.dtype, host, before, array.strides)

        return finish

    def overlap(self, array: Native, memory: Native) -> bool:
        return isinstance(array, cupy.ndarray) and bool(array.size) and array.data.mem is memory.data.mem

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

    def capture(self, call: Callable[[], Returned]) -> tuple[Returned, Callable[[], object]]:
        stream = cupy.cuda.get_current_stream()
        stream.begin_capture()
        try:
            answer = call()
        finally:
            graph = stream.end_capture()
        return answer, graph.launch


@cache
def _spin() -> Any:
    return cupy.RawKernel(Path(__file__).with_name("spin.cu").read_text(), "spin")


def arrays(device: Device) -> Arrays:
    return CupyArrays()
