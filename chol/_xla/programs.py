"""Flattening calls into a program for the C++ handler. chol/_native/xla.cpp describes the format."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import importlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

FRAME, STREAM, FIRST_BUFFER = range(3)
_MOST_ARGUMENTS = 14


class Relative(NamedTuple):
    """A word that is only known in a run: `offset` beyond the frame, the stream or a buffer."""

    base: int
    offset: int = 0


class Where(NamedTuple):
    """Which of a key's calls a program serves. A zero `elements` or `locate` allows any.

    Attributes:
        elements: In the first operand.
        locate: The address of a function like `cuCtxGetCurrent`, which must find `context`.
    """

    elements: int = 0
    locate: int = 0
    context: int = 0


ANYWHERE = Where()

Field = int | bytes | Relative


class Program:
    def __init__(self) -> None:
        self._frame = bytearray()
        self._patches: list[tuple[int, int]] = []
        self._calls: list[tuple[int, int, int, int]] = []

    def place(self, *fields: Field) -> Relative:
        """Put a struct of words and bytes in the frame, aligned to 16 bytes, and return its address."""
        self._frame += bytes(-len(self._frame) % 16)
        start = len(self._frame)
        for field in fields:
            if isinstance(field, Relative):
                self._patches.append((len(self._frame) // 8, field.base))
                field = field.offset
            self._frame += field if isinstance(field, bytes) else struct.pack("Q", field % 2**64)
            self._frame += bytes(-len(self._frame) % 8)
        return Relative(FRAME, start)

    def call(self, name: str, function: int, arguments: Sequence[Field]) -> None:
        """Add a call of the function at this address, which returns 0 or fails. Bytes go by address."""
        assert len(arguments) <= _MOST_ARGUMENTS
        first = self.place(*[self.place(each) if isinstance(each, bytes) else each for each in arguments])
        label = self.place(name.encode() + b"\0")
        self._calls.append((function, label.offset // 8, first.offset // 8, len(arguments)))

    def register(self, key: int, buffers: int, lock: int = 0, where: Where = ANYWHERE) -> None:
        """Make it the program for `key`. Those with one nonzero `lock` never run at once."""
        uses_stream = any(base == STREAM for _, base in self._patches)
        sizes = len(self._frame) // 8, len(self._patches), len(self._calls)
        tables = [word for entry in (*self._patches, *self._calls) for word in entry]
        head = _words(0, key, buffers, uses_stream, lock, *where, *sizes)
        image = b"".join([head, self._frame, _words(*tables)])
        if not _extension().chol_xla_register(image, ctypes.c_size_t(len(image))):
            raise MemoryError


def handler() -> Any:
    return _extension().chol_xla_handler


def address(name: str) -> int:
    """Of a function of the extension."""
    return ctypes.cast(_extension()[name], ctypes.c_void_p).value or 0


def key_for(*description: object) -> int:
    """The same in every process, as JAX's disk cache and a computation over several hosts need."""
    return int.from_bytes(hashlib.sha256(repr(description).encode()).digest()[:7])


def _words(*values: int) -> bytes:
    return struct.pack(f"{len(values)}Q", *values)


@functools.cache
def _extension() -> ctypes.CDLL:
    return ctypes.CDLL(importlib.import_module("chol._native.extension").__file__)
