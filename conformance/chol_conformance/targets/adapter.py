"""What a worker drives: an adapter calls one implementation, on the arrays of one library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from chol_conformance.cases.case import Case
from chol_conformance.exchange import Array, Operand
from chol_conformance.targets.target import Device, Target

Native = Any  # an array of the target's own library
Pending = Callable[[], Array]  # a download; calling it waits for the host array

GUARD_BYTE = 0xFF  # as a float of any width, NaN


class UnsupportedError(Exception):
    """The target cannot express this case. That is no fault."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What a call returned, perhaps before the device has computed it."""

    output: Native
    info: Native | None = None
    guards: tuple[Native, ...] = ()  # byte arrays that must still hold `GUARD_BYTE`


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
    def capture(self, call: Callable[[], Answer]) -> tuple[Answer, Callable[[], object]]:
        """Capture `call` in a graph. Returns its answer, and the function that replays the graph."""


class Adapter(ABC):
    """Calls one implementation. It is asked only for what its contract lists."""

    def __init__(self, target: Target, arrays: Arrays) -> None:
        self.target = target  # with the contract that holds for the version that is installed
        self.arrays = arrays

    def imports(self) -> list[str]:
        """The top-level modules that a user's code has imported so far, for the record."""
        return []

    @abstractmethod
    def factor(self, a: Native, upper: bool) -> Answer: ...

    def factor_into(self, a: Native, upper: bool, out: Native) -> Answer:
        raise UnsupportedError("it takes no output array")

    def solve(self, factor: Native, b: Native, upper: bool) -> Answer:
        raise UnsupportedError("it has no solve")

    def inverse(self, factor: Native, upper: bool) -> Answer:
        raise UnsupportedError("it has no inverse")

    def accept(self, case: Case, operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        """The operands as this target takes them, or `UnsupportedError` for what no contract can state."""
        return operands

    def overwrites_input(self, case: Case) -> bool:
        """Whether the implementation works in place by design."""
        return False

    def says_not_positive_definite(self, error: Exception) -> bool:
        # PyTorch's LinAlgError is no subclass of NumPy's.
        return isinstance(error, np.linalg.LinAlgError) or type(error).__name__.endswith("LinAlgError")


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
