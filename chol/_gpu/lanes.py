"""cuSOLVER and cuBLAS handles, cached per device and lent to one thread at a time.

A handle owns device memory, so work on it must never overlap: not from two threads, two streams or two
graphs. A call leases what it needs and gives it back with an event that marks the end of its work. Threads
own nothing between calls, so short-lived ones leak nothing. A graph keeps its lanes until it is gone.
"""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from chol._gpu import graphs
from chol.cuda import cublas, cusolver

# With this many busy on other streams, a call queues behind one instead of paying for another.
_MOST_BUSY = 32


class Lane:
    """The handles for one line of work, made on first use."""

    def __init__(self) -> None:
        self.stream: Any = None  # where its work goes, during a lease
        self.caller: int | None = None  # the stream of the last lease ...
        self.finished: Any = None  # ... and an event at its end
        self._host_buffers = [np.empty(0, np.uint8)]

    @functools.cached_property
    def side_stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    @functools.cached_property
    def _solver(self) -> cusolver.Handle:
        return cusolver.Handle()

    @functools.cached_property
    def _blas(self) -> cublas.Handle:
        return cublas.Handle()

    def solver(self) -> cusolver.Handle:
        self._solver.set_stream(self.stream.ptr)
        return self._solver

    def blas(self) -> cublas.Handle:
        self._blas.set_stream(self.stream.ptr)
        return self._blas

    def host_workspace(self, size: int) -> int:
        """The address of `size` bytes. Outgrown buffers are kept, since queued work may still use them."""
        if size > self._host_buffers[-1].size:
            self._host_buffers.append(np.empty(2 * size, np.uint8))
        return int(self._host_buffers[-1].ctypes.data)

    def is_free_for(self, stream: int) -> bool:
        return self.finished is None or self.caller == stream or bool(self.finished.done)


_idle: defaultdict[int, list[Lane]] = defaultdict(list)
_guard = threading.Lock()


@contextmanager
def lease(count: int = 1) -> Iterator[list[Lane]]:
    """Lanes whose work comes after all that is on the current stream, and before all that follows there.

    One lane works on that stream itself. Several work side by side, so memory that they use must be
    allocated before the block and stay referenced until after it.
    """
    device, stream = cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream()
    capture = graphs.capture_of(stream.ptr)
    if capture is None:
        lanes = _take(device, stream.ptr, count, may_queue=True)
        for finished in {lane.finished for lane in lanes} - {None}:
            stream.wait_event(finished)
    else:
        held = capture.lanes.setdefault(stream.ptr, [])
        more = _take(device, stream.ptr, count - len(held), may_queue=False)
        capture.cleanup.callback(_give_back, device, more)
        held += more
        lanes = held[:count]
    try:
        with _forked(stream, lanes):
            yield lanes
    finally:
        if capture is None:
            finished = _mark(stream)
            for lane in lanes:
                lane.caller, lane.finished = stream.ptr, finished
            _give_back(device, lanes)


@contextmanager
def _forked(stream: Any, lanes: list[Lane]) -> Iterator[None]:
    if len(lanes) == 1:
        lanes[0].stream = stream
        yield
        return
    start = _mark(stream)
    for lane in lanes:
        lane.stream = lane.side_stream
        lane.stream.wait_event(start)
    try:
        yield
    finally:
        for lane in lanes:
            stream.wait_event(_mark(lane.stream))


def _mark(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(disable_timing=True))


def _take(device: int, stream: int, count: int, *, may_queue: bool) -> list[Lane]:
    """The most recently used lanes that are free, so that a call meets those that its warm-up made."""
    lanes: list[Lane] = []
    with _guard:
        idle = _idle[device]
        while len(lanes) < count:
            lane = next((lane for lane in reversed(idle) if lane.is_free_for(stream)), None)
            if lane is None and may_queue and len(idle) >= _MOST_BUSY:
                lane = idle[0]
            if lane is not None:
                idle.remove(lane)
            lanes.append(lane or Lane())
    return lanes


def _give_back(device: int, lanes: list[Lane]) -> None:
    with _guard:
        _idle[device] += reversed(lanes)
