"""Keeping library handles, and CuPy's memory, for exactly as long as a CUDA graph that uses them.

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

from chol._gpu import calls
from chol.cuda.driver import Constant

_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_try_lock = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_RELEASE_LOCK = ctypes.cast(ctypes.pythonapi.PyThread_release_lock, c_void_p)


class Capture:
    """What one graph needs kept.

    Attributes:
        kept: Arrays and memory, which are let go when the graph is gone.
        handles: By stream, the set of handles that the graph has to itself.
        cleanup: Unwound when the graph is gone.
    """

    def __init__(self, graph: c_void_p) -> None:
        self.kept: list[object] = []
        self.handles: dict[int, Any] = {}
        self.cleanup = ExitStack()
        self._lock = _new_lock()
        _try_lock(self._lock, 0)
        flags = Constant.USER_OBJECT_NO_DESTRUCTOR_SYNC
        token = calls.create("cuUserObjectCreate", self._lock, _RELEASE_LOCK, 1, flags)
        calls.call("cuGraphRetainUserObject", graph, token, 1, Constant.GRAPH_USER_OBJECT_MOVE)

    def close_if_gone(self) -> bool:
        if not _try_lock(self._lock, 0):
            return False
        _free_lock(self._lock)
        self.cleanup.close()
        return True


_captures: OrderedDict[int, Capture] = OrderedDict()
_guard = threading.Lock()


def is_capturing(stream: int) -> bool:
    """The legacy default stream, 0, never is."""
    if not stream:
        return False
    status = c_int()
    calls.call("cuStreamIsCapturing", stream, byref(status))
    return bool(status.value)


def capture_of(stream: int) -> Capture | None:
    """The capture that `stream` is part of, if any."""
    if not is_capturing(stream):
        return None
    status, number, graph = c_int(), c_uint64(), c_void_p()
    calls.call("cuStreamGetCaptureInfo_v2", stream, byref(status), byref(number), byref(graph), None, None)
    if status.value != Constant.STREAM_CAPTURE_STATUS_ACTIVE:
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
