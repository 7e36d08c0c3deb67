"""The setting of one call: its device, its stream, its graph if it is being captured, and its errors."""

from __future__ import annotations

from contextlib import ExitStack
from types import TracebackType
from typing import Any, Self

import cupy
from cupy.cuda import compiler, driver, memory, runtime

from chol._gpu import graphs
from chol._gpu.layout import DeviceArray
from chol.errors import DeviceError, InputError, InputTypeError, OutOfMemoryError

_OUT_OF_MEMORY = 2  # the status, in both the driver and the runtime


class Call:
    """Makes GPU `index` current, and `stream` if one is given, until the `with` block ends."""

    def __init__(self, index: int, stream: Any = None) -> None:
        self._index = index
        self._stream = stream
        self._undo: ExitStack | None = None
        self.capture: graphs.Capture | None = None

    def __enter__(self) -> Self:
        self._previous_index = runtime.getDevice()
        runtime.setDevice(self._index)
        # In the default mode, allocating would break a capture that is under way on any thread.
        self._previous_mode = graphs.exchange_mode(graphs.RELAXED)
        try:
            graphs.release_gone()
            self.capture = graphs.capture_of((self._stream or cupy.cuda.get_current_stream()).ptr)
            if self._stream or self.capture:
                self._undo = ExitStack()
                if self._stream:
                    # Leaving `with stream:` returns to the enclosing `with`, and forgets a `use()`.
                    self._undo.callback(cupy.cuda.get_current_stream().use)
                    self._stream.use()
                if self.capture:
                    self._undo.enter_context(cupy.cuda.using_allocator(_keeping(self.capture)))
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._undo is not None:
            self._undo.close()
        graphs.exchange_mode(self._previous_mode)
        if self._previous_index != self._index:
            runtime.setDevice(self._previous_index)
        if error is not None:
            self._translate(error)

    def adopt(self, array: Any, name: str) -> DeviceArray:
        """`array`, which is CuPy's or speaks DLPack, as a CuPy array that the kernels can address."""
        if not isinstance(array, cupy.ndarray):
            array = cupy.from_dlpack(array)
        if not array.dtype.isnative:
            raise InputTypeError(f"`{name}` is byte-swapped, which CuPy cannot compute on. Swap it first.")
        bits = array.data.ptr
        for stride in array.strides:
            bits |= stride
        if bits % array.itemsize:
            raise InputError(f"`{name}` is not aligned to its {array.itemsize}-byte elements. Pass a copy.")
        if self.capture:
            self.capture.kept.append(array)
        return array

    def _translate(self, error: BaseException) -> None:
        failed = isinstance(error, runtime.CUDARuntimeError | driver.CUDADriverError)
        if isinstance(error, memory.OutOfMemoryError) or (
            failed and getattr(error, "status", 0) == _OUT_OF_MEMORY
        ):
            raise OutOfMemoryError(
                f"GPU {self._index} is out of memory ({str(error).rstrip('.')}). Free some, split the batch, "
                "or factor in place with out=a."
            ) from None
        if failed or isinstance(error, compiler.CompileException):
            raise DeviceError(f"CUDA failed on GPU {self._index}: {error}. Run `chol info`.") from error


def _keeping(capture: graphs.Capture) -> Any:
    """The current allocator, except that its memory stays allocated while the graph lives."""
    allocate = cupy.cuda.get_allocator()

    def allocate_and_keep(size: int) -> Any:
        capture.kept.append(pointer := allocate(size))
        return pointer

    return allocate_and_keep
