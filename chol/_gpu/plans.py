"""A plan: all the work of one call, as plain data with slots where its pointers and its stream will go."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from chol._gpu.layout import ALIGNMENT, Shape, View, dense_strides
from chol._kernels.sources import Source
from chol._tuning.architectures import Settings

WORKSPACE = "workspace"
MOST_STREAMS = 8


class Resource(NamedTuple):
    """Something that a run borrows and uses alone. Work on each of its streams has its own `number`."""

    kind: Literal["stream", "event", "cusolver", "cusolver params", "cublas", "host memory"]
    number: int
    size: int = 0


class Slot(NamedTuple):
    """The value of a buffer or a resource, plus `offset`, plus `advance` for each turn of a `Repeat`."""

    base: str | Resource
    offset: int = 0
    advance: int = 0


STREAM = Slot("stream")  # the caller's

# Integers are passed as they are. Bytes are a struct for a kernel, and a constant by address for a `Call`.
Argument = int | bytes | Slot


class Launch(NamedTuple):
    """A kernel, on the caller's stream. Each of its parameters is a struct or 64 bits wide.

    `stand_in` gives the same bits with a kernel that serves many orders, until this one has been compiled.
    """

    source: Source
    name: str
    grid: Shape
    block: Shape
    arguments: tuple[Argument, ...]
    shared: int = 0
    stand_in: Launch | None = None


class Call(NamedTuple):
    """A function of the driver, cuSOLVER or cuBLAS that returns a status."""

    name: str
    arguments: tuple[Argument, ...]


class Repeat(NamedTuple):
    times: int
    calls: tuple[Call, ...]


Step = Launch | Call | Repeat


class Result(NamedTuple):
    """A dense array for the caller's library to allocate."""

    shape: Shape
    dtype: np.dtype[Any]
    column_major: bool
    strides: Shape


@dataclass(frozen=True, slots=True)
class LaunchPlan:
    """The steps of one call, and what they need.

    Attributes:
        slots: What a run gives values to, in order: the stream, the operands, the results, the workspace,
            and then `resources`.
        workspace: In bytes.
        elements: In the first operand, as a measure of the work.
    """

    steps: tuple[Step, ...]
    slots: tuple[str | Resource, ...]
    results: tuple[Result, ...]
    workspace: int
    resources: tuple[Resource, ...]
    elements: int


class Card(Protocol):
    """What planning may ask about a GPU."""

    settings: Settings
    shared_limit: int  # the most dynamic shared memory that a block can have

    def has_libraries(self) -> bool:
        """Whether cuSOLVER and cuBLAS can be used. Asking loads them."""

    def potrf_workspace(self, n: int, dtype: np.dtype[Any]) -> tuple[int, int]:
        """The bytes that Xpotrf needs on the device and on the host."""


class Builder:
    """A plan in the making."""

    def __init__(self, card: Card, *operands: View) -> None:
        self.card = card
        self._operands = operands
        self._steps: list[Step] = []
        self._results: dict[str, Result] = {}
        self._resources: dict[Resource, None] = {}
        self._workspace = 0

    def result(self, name: str, shape: Shape, dtype: np.dtype[Any], *, column_major: bool = False) -> View:
        strides = dense_strides(shape, column_major=column_major)
        self._results[name] = Result(shape, dtype, column_major, strides)
        return View(dtype, shape, strides, True, name)

    def reserve(self, size: int) -> Slot:
        """`size` bytes of the workspace."""
        start = -(-self._workspace // ALIGNMENT) * ALIGNMENT
        self._workspace = start + size
        return Slot(WORKSPACE, start)

    def zeros(self, size: int) -> Slot:
        """Like `reserve`, and cleared at this point of the plan."""
        self.fill(start := self.reserve(size), 0, size)
        return start

    def temporary(self, shape: Shape, dtype: np.dtype[Any]) -> View:
        """A dense batch of column-major matrices in the workspace."""
        start = self.reserve(math.prod(shape) * dtype.itemsize).offset
        return View(dtype, shape, dense_strides(shape, column_major=True), True, WORKSPACE, start)

    def borrow(self, resource: Resource) -> Slot:
        self._resources[resource] = None
        return Slot(resource)

    def add(self, step: Step) -> None:
        self._steps.append(step)

    def call(self, name: str, *arguments: Argument) -> None:
        self.add(Call(name, arguments))

    def fill(self, start: Slot, byte: int, size: int) -> None:
        self.call("cuMemsetD8Async", start, byte, size, STREAM)

    @contextmanager
    def streams(self, count: int) -> Iterator[Sequence[Slot]]:
        """Streams whose work comes after the steps so far, and before those that follow the block."""
        if count == 1:
            yield [STREAM]
            return
        streams = [self.borrow(Resource("stream", number)) for number in range(count)]
        event = self.borrow(Resource("event", 0))
        self._order(event, STREAM, streams)
        yield streams
        for stream in streams:
            self._order(event, stream, [STREAM])

    def finish(self) -> LaunchPlan:
        resources, operands = tuple(self._resources), (operand.buffer for operand in self._operands)
        slots = (STREAM.base, *operands, *self._results, WORKSPACE, *resources)
        results, elements = tuple(self._results.values()), self._operands[0].size
        return LaunchPlan(tuple(self._steps), slots, results, self._workspace, resources, elements)

    def _order(self, event: Slot, first: Slot, then: Sequence[Slot]) -> None:
        self.call("cuEventRecord", event, first)
        for stream in then:
            self.call("cuStreamWaitEvent", stream, event, 0)


def at(view: View, elements: int = 0, advance: int = 0) -> Slot:
    """The address of `view`, or of this many elements into it."""
    return Slot(view.buffer, view.offset + elements * view.dtype.itemsize, advance * view.dtype.itemsize)


def launch(
    source: Source, name: str, grid: Shape, block: Shape, *arguments: Argument | View, shared: int = 0
) -> Launch:
    passed = tuple(at(argument) if isinstance(argument, View) else argument for argument in arguments)
    return Launch(source, name, (*grid, 1, 1)[:3], (*block, 1, 1)[:3], passed, shared)


def with_stand_in(exact: Launch, general: Launch) -> Launch:
    return exact if exact.source == general.source else exact._replace(stand_in=general)
