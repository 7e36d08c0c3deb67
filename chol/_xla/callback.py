"""The handler for installs without the C++ extension. It takes the GIL and calls back into Python.

XLA's structs are read as arrays of 64-bit words. chol/_native/xla.cpp spells them out.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_int, c_uint64, c_void_p
from typing import Any

# Positions in `CallFrame`, in `Api`, and in the smaller structs.
_EXTENSION, _API, _CONTEXT, _OPERANDS, _RESULTS, _ATTRIBUTE_ITEMS = 1, 2, 3, 5, 10, 20
_CREATE_ERROR, _GET_STREAM = 6, 10
_COUNT, _ITEMS, _DATA, _VALUE, _METADATA, _VERSION = 2, 4, 3, 1, 3, 3
_INTERNAL_ERROR = 13

_Function = CFUNCTYPE(c_void_p, c_void_p)

# By key, what runs a plan, given the stream and then the buffers.
runs: dict[int, Callable[[list[int]], None]] = {}


def _handle(address: int) -> int | None:
    frame = _words(address)
    if frame[_EXTENSION] and c_int.from_address(frame[_EXTENSION] + 8).value == 1:
        metadata = _words(_words(frame[_EXTENSION])[_METADATA])
        metadata[_VERSION], metadata[_VERSION + 1] = 1 << 32, 0  # version 0.1, and no traits
        return None
    api = _words(frame[_API])
    try:
        key = _words(_words(_words(frame[_ATTRIBUTE_ITEMS])[0])[_VALUE])[0]
        if (run := runs.get(key)) is None:
            raise LookupError("this computation's plan was made by another process. Trace it again here.")
        stream = (c_uint64 * 4)(32, 0, frame[_CONTEXT], 0)
        if error := _Function(api[_GET_STREAM])(stream):
            return int(error)
        run([stream[3], *_addresses(frame, _OPERANDS), *_addresses(frame, _RESULTS)])
    except BaseException as error:  # ctypes would print it, and XLA take the results for good
        message = ctypes.create_string_buffer(f"chol: {error}".encode())
        arguments = (c_uint64 * 4)(32, 0, ctypes.addressof(message), _INTERNAL_ERROR)
        return int(_Function(api[_CREATE_ERROR])(arguments))
    return None


def _addresses(frame: Any, start: int) -> list[int]:
    return [_words(_words(frame[start + _ITEMS])[i])[_DATA] for i in range(frame[start + _COUNT])]


def _words(address: int) -> Any:
    return ctypes.cast(address, POINTER(c_uint64))


handler = _Function(_handle)
