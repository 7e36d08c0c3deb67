"""The resources of plans that call cuSOLVER or cuBLAS, pooled for each GPU and lent to one run at a time.

A library's handle owns device memory, so work on it must never overlap: not from two threads, two streams or
two graphs. A run borrows a set and gives it back with an event that marks the end of its work. Threads own
nothing between calls, so short-lived ones leak nothing. A graph keeps its set until it is gone.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from chol._gpu import calls, graphs
from chol._gpu.plans import Resource
from chol.cuda import cublas, cusolver, driver
from chol.cuda.driver import Constant
from chol.errors import DeviceError

# With this many sets busy on other streams, a run queues behind one instead of paying for another.
_MOST_BUSY = 16


class HandleSet:
    """Resources on the current device, each made on first use and kept for good."""

    def __init__(self) -> None:
        self.finished = _event()  # recorded at the end of the last run ...
        self.stream: int | None = None  # ... on this stream
        self._values: dict[Resource, int] = {}
        self._solvers: dict[int, cusolver.Handle] = {}
        self._host_buffers: list[NDArray[np.uint8]] = []

    def __getitem__(self, resource: Resource) -> int:
        if resource.size:
            resource = resource._replace(size=1 << resource.size.bit_length())
        if resource not in self._values:
            self._values[resource] = self._create(resource)
        return self._values[resource]

    def solver(self, number: int) -> cusolver.Handle:
        if number not in self._solvers:
            self._solvers[number] = cusolver.Handle()
        return self._solvers[number]

    def is_free_for(self, stream: int) -> bool:
        return self.stream in (None, stream) or not driver.function("cuEventQuery")(self.finished)

    def join(self, stream: int) -> None:
        """Make `stream` wait for the set's own streams, as a run that failed half way has not."""
        for resource, own in self._values.items():
            if resource.kind == "stream":
                with suppress(DeviceError):  # the failure that led here is the one to report
                    calls.call("cuEventRecord", self.finished, own)
                    calls.call("cuStreamWaitEvent", stream, self.finished, 0)

    def _create(self, resource: Resource) -> int:
        match resource.kind:
            case "stream":
                return calls.create("cuStreamCreate", Constant.STREAM_NON_BLOCKING)
            case "event":
                return _event()
            case "cusolver":
                return self.solver(resource.number).pointer.value or 0
            case "cusolver params":
                return self.solver(resource.number).params.value or 0
            case "cublas":
                return cublas.Handle().pointer.value or 0
            case "host memory":
                self._host_buffers.append(np.empty(resource.size, np.uint8))
                return int(self._host_buffers[-1].ctypes.data)


class HandlePool:
    """Its GPU must be current."""

    def __init__(self) -> None:
        self._idle: list[HandleSet] = []
        self._guard = threading.Lock()

    @contextmanager
    def lend(self, stream: int) -> Iterator[HandleSet]:
        """A set for work that is queued on `stream`, or joined to it, within the block."""
        graphs.release_gone()
        if capture := graphs.capture_of(stream):
            if stream not in capture.handles:
                capture.handles[stream] = self._take(stream, may_queue=False)
                capture.cleanup.callback(self._give_back, capture.handles[stream])
            handles = capture.handles[stream]
        else:
            handles = self._take(stream, may_queue=True)
        try:
            if not capture:
                calls.call("cuStreamWaitEvent", stream, handles.finished, 0)
            yield handles
        except BaseException:
            if not capture:
                handles.join(stream)
            raise
        finally:
            if not capture:
                handles.stream = stream
                driver.function("cuEventRecord")(handles.finished, stream)
                self._give_back(handles)

    @contextmanager
    def any_solver(self) -> Iterator[cusolver.Handle]:
        """A handle for questions that queue no work."""
        with self._guard:
            handles = self._idle.pop() if self._idle else HandleSet()
        try:
            yield handles.solver(0)
        finally:
            self._give_back(handles)

    def _take(self, stream: int, *, may_queue: bool) -> HandleSet:
        """The most recently used set that is free, so that a call meets the one that its warm-up made."""
        with self._guard:
            handles = next((each for each in reversed(self._idle) if each.is_free_for(stream)), None)
            if handles is None and may_queue and len(self._idle) >= _MOST_BUSY:
                handles = self._idle[0]
            if handles is not None:
                self._idle.remove(handles)
        return handles or HandleSet()

    def _give_back(self, handles: HandleSet) -> None:
        with self._guard:
            self._idle.append(handles)


def _event() -> int:
    return calls.create("cuEventCreate", Constant.EVENT_DISABLE_TIMING)
