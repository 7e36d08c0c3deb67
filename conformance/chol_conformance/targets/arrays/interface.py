"""How a worker puts a case's operands into a library's arrays, and gets its results back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from chol_conformance.model.outcome import Array, Operand
from chol_conformance.targets.target import Device

Native = Any  # an array of the target's own library
Pending = Callable[[], Array]  # a download; calling it waits for the host array
Returned = TypeVar("Returned")

GUARD_BYTE = 0xFF  # as a float of any width, NaN


class UnsupportedError(Exception):
    """The target cannot express this case. That is no fault."""


class Arrays(ABC):
    """One library's arrays on one device. All work goes to the calling thread's current stream."""

    STREAMS = 2

    def __init__(self, device: Device = Device.CPU) -> None:
        self.device = device

    @abstractmethod
    def upload(self, host: Array) -> Native:
        """A contiguous copy of `host`."""

    @abstractmethod
    def window(self, flat: Native, operand: Operand) -> Native:
        """A view of the uploaded buffer `flat` in the operand's layout, or `UnsupportedError`."""

    @abstractmethod
    def download(self, array: Native) -> Array:
        """A copy on the host. It waits for the current stream, and for no other."""

    def upload_at_edge(self, host: Array) -> Native:
        """As `upload`, but where the library allows it, reading past the end is an access violation."""
        return self.upload(host)

    def place(self, operand: Operand) -> tuple[Native, Native]:
        """Upload an operand. Returns the memory that holds it, and the array to call the target with."""
        axes = zip(operand.shape, operand.strides, strict=True)
        last = operand.offset + sum((size - 1) * stride for size, stride in axes if stride > 0)
        upload = self.upload_at_edge if last + 1 == operand.buffer.size else self.upload
        flat = upload(operand.buffer)
        return flat, self.window(flat, operand)

    def fetch(self, array: Native) -> Pending:
        """Start a download, in stream order. Processes take turns on a GPU, so every wait costs a turn."""
        host = self.download(array)
        return lambda: host

    def read_back(self, memory: Native, operand: Operand) -> Pending:
        """Fetch what the operand's buffer holds now."""
        return self.fetch(memory)

    def overlap(self, array: Native, memory: Native) -> bool:
        """Whether writing to `memory` could change `array`."""
        return False

    def wait(self, array: Native) -> None:
        """Block until `array` has been computed."""
        return

    def own_stream(self, index: int) -> AbstractContextManager[object]:
        """Make current the stream with this number, which does not synchronize with the default stream."""
        return nullcontext()

    def dirty_memory(self) -> AbstractContextManager[object]:
        """Make new allocations hold garbage, where the library allows it."""
        return nullcontext()


class StreamedArrays(Arrays):
    """Arrays of a library that exposes CUDA streams and graphs."""

    DELAY_CYCLES = 8_000_000  # about 4 ms
    PINNED_BYTES = 1 << 24  # copies up to this size go through pinned memory, and do not wait

    @abstractmethod
    def delay(self) -> None:
        """Keep the current stream busy for `DELAY_CYCLES`, without waiting for it."""

    @abstractmethod
    def capture(self, call: Callable[[], Returned]) -> tuple[Returned, Callable[[], object]]:
        """Capture `call` in a graph. Returns its answer, and the function that replays the graph."""


def require_native_byte_order(host: Array) -> None:
    if not host.dtype.isnative:
        raise UnsupportedError("its arrays cannot be byte-swapped")


def require_writeable(operand: Operand) -> None:
    if not operand.writeable:
        raise UnsupportedError("its arrays cannot be read-only")


def require_distinct_elements(operand: Operand) -> None:
    """Refuse to have a result written to a layout that cannot hold one."""
    axes = zip(operand.shape, operand.strides, strict=True)
    if not operand.writeable or any(size > 1 and stride == 0 for size, stride in axes):
        raise UnsupportedError("a read-only or broadcast array cannot be overwritten")


def forward_strides(operand: Operand) -> tuple[int, tuple[int, ...], tuple[slice, ...]]:
    """The offset and strides of the same elements in rising order, and the index that restores the layout."""
    axes = zip(operand.shape, operand.strides, strict=True)
    offset = operand.offset + sum(max(size - 1, 0) * min(stride, 0) for size, stride in axes)
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in operand.strides)
    return offset, tuple(map(abs, operand.strides)), flips
