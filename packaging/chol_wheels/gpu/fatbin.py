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

MAX_HEADERS = 500_000  # PyTorch's largest library has a few thousand

_MAGIC = 0xBA55ED50
_FAT_HEADER = struct.Struct("<I2xHQ")  # magic, header's size, images' size
_IMAGE_HEADER = struct.Struct(
    "<H2xIQ8xHHI8xQ"
)  # kind, header's size, size, minor, major, architecture, flags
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
    """The images of each fat binary in the section of `size` bytes at `start`."""
    end, headers = start + size, 0
    if end > len(data):
        raise FatbinError(f"claims {size:,} bytes, more than the file holds")

    def header(layout: struct.Struct, position: int, limit: int) -> tuple[int, ...]:
        nonlocal headers
        headers += 1
        if headers > MAX_HEADERS:
            raise FatbinError(f"has over {MAX_HEADERS:,} parts, more than any real library")
        if position + layout.size <= limit:
            fields = layout.unpack_from(data, position)
            if layout is _FAT_HEADER and fields[0] != _MAGIC:
                raise FatbinError(f"has no fat binary at byte {position:,}")
            if fields[1] >= layout.size and position + fields[1] + fields[2] <= limit:
                return fields
        raise FatbinError(f"has a part at byte {position:,} whose size is impossible")

    while found := _NOT_PADDING.search(data, start, end):
        _, header_size, images_size = header(_FAT_HEADER, found.start(), end)
        position = found.start() + header_size
        start, images = position + images_size, set()
        while position < start:
            kind, header_size, payload, minor, major, number, flags = header(_IMAGE_HEADER, position, start)
            position += header_size + payload
            if kind in (_PTX, _MACHINE_CODE):  # any other is for a linker, and not for the driver
                suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
                images.add(Image(divmod(number, 10), suffix, kind == _PTX, (major, minor)))
        if images:
            yield frozenset(images)
