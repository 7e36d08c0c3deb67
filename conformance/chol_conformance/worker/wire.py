"""Messages between the parent and a worker, whose Python and NumPy versions may differ.

Our own classes are pickled, since both ends run the same code. Arrays follow the pickle as raw bytes, because
one NumPy cannot always unpickle another's.
"""

from __future__ import annotations

import contextlib
import io
import math
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from chol_conformance.model.outcome import Array

_LENGTH = struct.Struct("<Q")
_PROTOCOL = 5
_SOCKET_BYTES = 4 << 20
_GATHERED_BYTES = 1 << 16  # smaller arrays share one write with the pickle


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, _PROTOCOL)
        self.arrays: list[Array] = []

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, np.generic):
            return type(obj.item()), (obj.item(),)
        if not isinstance(obj, np.ndarray):
            return NotImplemented
        # The pickler memoizes, so an array that a message holds twice is sent once.
        self.arrays.append(np.ascontiguousarray(obj))
        return _array_follows, (obj.dtype.str, obj.shape)


def _array_follows(dtype: str, shape: tuple[int, ...]) -> Array:
    raise AssertionError("only a name in the pickle: the receiver puts its own reader in its place")


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, read_array: Callable[[str, tuple[int, ...]], Array]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._read_array = read_array

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _array_follows.__name__):
            return self._read_array
        return super().find_class(module, name)


class Channel:
    """One end of a connection. A closed or broken one raises `EOFError` or `OSError`."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        with contextlib.suppress(OSError):  # fewer turns between the two processes, where the system allows
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._reader = connection.makefile("rb", _GATHERED_BYTES)

    def send(self, message: object) -> None:
        file = io.BytesIO()
        pickler = _Pickler(file)
        pickler.dump(message)
        pending = [_LENGTH.pack(file.tell()), file.getvalue()]
        for array in pickler.arrays:
            if array.nbytes < _GATHERED_BYTES:
                pending.append(array.tobytes())
            else:
                self.connection.sendall(b"".join(pending))
                self.connection.sendall(array.reshape(-1).view(np.uint8).data)
                pending.clear()
        self.connection.sendall(b"".join(pending))

    def receive(self) -> Any:
        (length,) = _LENGTH.unpack(self._read_bytes(_LENGTH.size).data)
        return _Unpickler(self._read_bytes(length).tobytes(), self._read_array).load()

    def close(self) -> None:
        self._reader.close()
        self.connection.close()

    def _read_array(self, dtype: str, shape: tuple[int, ...]) -> Array:
        return self._read_bytes(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)

    def _read_bytes(self, count: int) -> Array:
        data = np.empty(count, np.uint8)
        if self._reader.readinto(data.data) != count:
            raise EOFError
        return data
