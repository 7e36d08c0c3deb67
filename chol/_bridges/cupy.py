"""CuPy arrays, and other arrays on a GPU that speak DLPack. Work goes on CuPy's current stream.

CuPy's pool knows nothing of graphs, so under a capture the memory of a call is kept for as long as the graph.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np
from cupy.cuda import compiler, driver, get_current_stream, memory, runtime
from numpy.typing import NDArray

from chol._bridges.gpu import GpuBridge, misaligned, refuse_capture
from chol._bridges.native import SHORTCUTS
from chol._bridges.shortcut import Shortcut
from chol._gpu import graphs
from chol._gpu.backend import Operand
from chol._gpu.layout import swapped
from chol._gpu.plans import Result
from chol._gpu.replay import Replay
from chol.cuda.driver import Status
from chol.errors import CholError, InputTypeError


class CupyBridge(GpuBridge):
    library = "CuPy"
    device_errors = (runtime.CUDARuntimeError, driver.CUDADriverError, compiler.CompileException)

    def take(self, array: Any, name: str) -> Operand:
        if not isinstance(array, cupy.ndarray):
            with self.gpu.current():
                array = cupy.from_dlpack(array)
        dtype, strides, pointer = array.dtype, array.strides, array.data.ptr
        if not dtype.isnative:
            raise InputTypeError(f"`{name}` is byte-swapped, which CuPy cannot compute on. Swap it first.")
        bits, size = pointer, dtype.itemsize
        for stride in strides:
            bits |= stride
        if bits % size:
            raise misaligned(name, size)
        return Operand(array, pointer, dtype, array.shape, tuple([stride // size for stride in strides]))

    def convert(self, operand: Operand, dtype: np.dtype[Any]) -> Operand:
        with self.gpu.current():
            _keep(get_current_stream().ptr, operand.array)
            return self.take(operand.array.astype(dtype), "the converted array")

    def execute(self, replay: Replay, *operands: Operand) -> Sequence[Any]:
        plan = replay.plan
        with replay.gpu.current():
            graphs.release_gone()
            stream = get_current_stream().ptr
            results = [_allocate(result) for result in plan.results]
            try:
                workspace = memory.alloc(plan.workspace) if plan.workspace else None
            except memory.OutOfMemoryError as shortage:
                replay = replay.in_place_of(shortage)
                workspace = memory.alloc(replay.plan.workspace)
            _keep(stream, operands, results, workspace)
            pointers = [operand.pointer for operand in operands] + [result.data.ptr for result in results]
            replay.run([stream, *pointers, 0 if workspace is None else workspace.ptr])
        return results

    def check_can_wait(self) -> None:
        with self.gpu.current():
            refuse_capture(get_current_stream().ptr)

    def to_host(self, result: Any) -> NDArray[Any]:
        with self.gpu.current():
            return np.asarray(result.get())

    def is_out_of_memory(self, error: BaseException) -> bool:
        # The driver and the runtime have the same status for it.
        return (
            isinstance(error, memory.OutOfMemoryError) or getattr(error, "status", 0) == Status.OUT_OF_MEMORY
        )


bridge_on = functools.cache(CupyBridge)


def _take_ordinary(array: Any) -> tuple[GpuBridge, Operand] | None:
    bridge = bridge_on(array.data.device_id)
    try:
        return (bridge, bridge.take(array, "")) if array.dtype.char in "fdFD" else None
    except CholError:  # the long way names the argument
        return None


SHORTCUTS[cupy.ndarray] = Shortcut(_take_ordinary)


def _allocate(result: Result) -> Any:
    if result.column_major:
        return cupy.ndarray(swapped(result.shape), result.dtype).swapaxes(-1, -2)
    return cupy.ndarray(result.shape, result.dtype)


def _keep(stream: int, *memory: object) -> None:
    if capture := graphs.capture_of(stream):
        capture.kept.append(memory)
