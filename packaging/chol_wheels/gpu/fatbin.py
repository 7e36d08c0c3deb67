"""The headers of the fat binaries in which nvcc stores kernels. No payload is read or decompressed.

A section is a run of fat binaries, one for each source file. Each is a header and then its images, and each
image is a header and then machine code or PTX for one architecture. NVIDIA does not document the layout; the
tests hold it to what NVIDIA's own library writes.
"""

from __future__ import annotations

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

MAX_HEADERS = 500_000  # cuFFT has some 25,000

_MAGIC = struct.pack("<I", 0xBA55ED50)
_FAT_HEADER = struct.Struct("<6xHQ")  # its own size, and that of its images
_OPENING = _MAGIC + struct.pack("<HH", 1, _FAT_HEADER.size)
# Kind, its own size, the payload's, minor and major version, architecture, flags, and any size uncompressed.
_IMAGE_HEADER = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
# Machine code under this size is the empty image that linking leaves, for nvcc's default architecture.
_SMALLEST_KERNEL = 1024
_PTX, _MACHINE_CODE = 1, 2
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_NOT_PADDING = re.compile(rb"[^\0]")


class FatbinError(ValueError):
    """A section is not a run of fat binaries. The message is worded to follow "its GPU code"."""


@dataclass(frozen=True, slots=True, order=True)
class Image:
    """Kernels for one architecture.

    Attributes:
        capability: The compute capability that they were compiled for, such as (9, 0).
        suffix: "a" if they run on that one alone, and "f" if on its family alone.
        is_ptx: Whether they are PTX, which the driver compiles, and not machine code.
        version: That of the PTX language, or of the machine code's file format.
    """

    capability: tuple[int, int]
    suffix: str
    is_ptx: bool
    version: tuple[int, int]


def modules(data: bytes | mmap.mmap, start: int, size: int) -> Iterator[frozenset[Image]]:
    """The images of each fat binary in a file whose section of them is `size` bytes at `start`.

    Some libraries, such as cuFFT, keep most of theirs among other data. Those are found by their first
    bytes, and passed over if they turn out to be something else.
    """
    end, reader = start + size, _Reader(data)
    if end > len(data):
        raise FatbinError(f"claims {size:,} bytes, more than the file holds")
    position = start
    while found := _NOT_PADDING.search(data, position, end):
        images, position = reader.fat_binary(found.start(), end)
        yield from [images] if images else ()
    for position, limit in ((0, start), (end, len(data))):
        while (position := data.find(_OPENING, position, limit)) >= 0:
            try:
                images, position = reader.fat_binary(position, limit)
            except _MalformedError:
                images, position = frozenset(), position + 1
            yield from [images] if images else ()


class _MalformedError(FatbinError):
    """One fat binary is wrong, which is no fault outside the section."""


class _Reader:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data, self.headers = data, 0

    def fat_binary(self, start: int, limit: int) -> tuple[frozenset[Image], int]:
        """The images of the one at `start`, and where it ends."""
        if self.data[start : start + len(_MAGIC)] != _MAGIC:
            raise _MalformedError(f"has no fat binary at byte {start:,}")
        header_size, size = self._header(_FAT_HEADER, start, limit)
        position, end, images = start + header_size, start + header_size + size, set()
        empty = True
        while position < end:
            kind, header_size, size, minor, major, number, flags, whole = self._header(
                _IMAGE_HEADER, position, end
            )
            position += header_size + size
            if kind in (_PTX, _MACHINE_CODE):  # any other is for a linker, and not for the driver
                empty &= kind == _MACHINE_CODE and (whole or size) < _SMALLEST_KERNEL
                suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
                images.add(Image(divmod(number, 10), suffix, kind == _PTX, (major, minor)))
        return frozenset(() if empty else images), end

    def _header(self, layout: struct.Struct, position: int, limit: int) -> tuple[int, ...]:
        self.headers += 1
        if self.headers > MAX_HEADERS:
            raise FatbinError(f"has over {MAX_HEADERS:,} parts, more than any real library")
        if position + layout.size <= limit:
            fields = layout.unpack_from(self.data, position)
            header_size, size = fields[:2] if layout is _FAT_HEADER else fields[1:3]
            if header_size >= layout.size and position + header_size + size <= limit:
                return fields
        raise _MalformedError(f"has a part at byte {position:,} whose size is impossible")
