"""Keeping what a CUDA graph uses alive for exactly as long as the graph.

Whoever captures (CuPy, PyTorch or plain CUDA), the driver tells which graph a stream is feeding. That graph
is given a user object, whose destructor runs once the graph, its executable copies and their launches are
all gone. The destructor runs on a driver thread that must not block, so it cannot be Python code: it is
CPython's `PyThread_release_lock`, which needs no GIL. Later calls notice the released lock and clean up.
"""

from __future__ import annotations

import ctypes
import threading
from collections import OrderedDict
from contextlib import ExitStack
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Any

from cupy.cuda import driver

from chol.cuda.driver import Constant, function

_CAPTURE_ACTIVE = Constant.STREAM_CAPTURE_STATUS_ACTIVE.value
_NO_DESTRUCTOR_SYNC = Constant.USER_OBJECT_NO_DESTRUCTOR_SYNC.value
_MOVE = Constant.GRAPH_USER_OBJECT_MOVE.value
RELAXED = Constant.STREAM_CAPTURE_MODE_RELAXED.value

_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_try_lock = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_RELEASE_LOCK = ctypes.cast(ctypes.pythonapi.PyThread_release_lock, c_void_p)


class Capture:
    """What one graph needs kept.

    Attributes:
        kept: Arrays and memory, which are let go when the graph is gone.
        lanes: By stream, the lanes that the graph has to itself.
        cleanup: Unwound when the graph is gone.
    """

    def __init__(self, graph: c_void_p) -> None:
        self.kept: list[object] = []
        self.lanes: dict[int, list[Any]] = {}
        self.cleanup = ExitStack()
        self._lock = _new_lock()
        _try_lock(self._lock, 0)
        token = c_void_p()
        _call("cuUserObjectCreate", byref(token), self._lock, _RELEASE_LOCK, 1, _NO_DESTRUCTOR_SYNC)
        _call("cuGraphRetainUserObject", graph, token, 1, _MOVE)

    def close_if_gone(self) -> bool:
        if not _try_lock(self._lock, 0):
            return False
        _free_lock(self._lock)
        self.cleanup.close()
        return True


_captures: OrderedDict[int, Capture] = OrderedDict()
_guard = threading.Lock()


def capture_of(stream: int) -> Capture | None:
    """The capture that `stream` is part of, if any. The legacy default stream, 0, never is."""
    if not stream:
        return None
    status, number, graph = c_int(), c_uint64(), c_void_p()
    _call("cuStreamGetCaptureInfo_v2", stream, byref(status), byref(number), byref(graph), None, None)
    if status.value != _CAPTURE_ACTIVE:
        return None
    with _guard:
        if number.value not in _captures:
            _captures[number.value] = Capture(graph)
        return _captures[number.value]


def release_gone(patience: int = 4) -> None:
    """Clean up after graphs that are gone. It takes turns, so that many live graphs do not slow a call."""
    if not _captures:
        return
    with _guard:
        patience = min(patience, len(_captures))
        while _captures and patience:
            number, capture = next(iter(_captures.items()))
            if capture.close_if_gone():
                del _captures[number]
            else:
                _captures.move_to_end(number)
                patience -= 1


def exchange_mode(mode: int) -> int:
    """Set this thread's capture mode, and return the one before."""
    value = c_int(mode)
    _call("cuThreadExchangeStreamCaptureMode", byref(value))
    return value.value


def _call(name: str, *arguments: object) -> None:
    if status := function(name)(*arguments):
        raise driver.CUDADriverError(status)
