"""Where a device array's elements lie, and how the kernels are told."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import cupy
import numpy as np

DeviceArray: TypeAlias = Any

# `struct Layout` in layout.cuh. Axes of length 1 are dropped, so no batch that fits in memory has more.
_MOST_AXES = 32
_LAYOUT = np.dtype(
    [
        ("row", "i8"),
        ("column", "i8"),
        ("rank", "i8"),
        ("length", "i8", _MOST_AXES),
        ("stride", "i8", _MOST_AXES),
    ]
)


def layout(array: DeviceArray, batch: tuple[int, ...] | None = None) -> bytes:
    """The kernel argument that describes `array`, with its batch broadcast to `batch` if that is given."""
    return _pack(array.shape, array.strides, array.itemsize, batch)


@functools.lru_cache(maxsize=1024)
def _pack(
    shape: tuple[int, ...], strides: tuple[int, ...], size: int, batch: tuple[int, ...] | None
) -> bytes:
    own = [0 if length == 1 else stride // size for length, stride in zip(shape[:-2], strides, strict=False)]
    batch = shape[:-2] if batch is None else batch
    axes: list[list[int]] = []
    for length, stride in zip(batch[::-1], own[::-1] + [0] * (len(batch) - len(own)), strict=True):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1][0] *= length
        elif length > 1:
            axes.append([length, stride])
    packed = np.zeros(1, _LAYOUT)
    packed["row"], packed["column"], packed["rank"] = strides[-2] // size, strides[-1] // size, len(axes)
    for axis, (length, stride) in enumerate(axes):
        packed["length"][0, axis], packed["stride"][0, axis] = length, stride
    return packed.tobytes()


def column_major(shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
    """A new dense batch of column-major matrices."""
    return cupy.ndarray((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)


def is_column_major(array: DeviceArray) -> bool:
    """Whether `array` could have come from `column_major`.

    Alignment counts, because NVIDIA's libraries choose kernels by it, and so their bits depend on it.
    """
    return bool(array.data.ptr % 256 == 0 and array.swapaxes(-1, -2).flags.c_contiguous)


def same_view(first: DeviceArray, second: DeviceArray) -> bool:
    return bool(first.data.ptr == second.data.ptr and first.strides == second.strides)


def may_overlap(first: DeviceArray, second: DeviceArray) -> bool:
    (start, end), (other_start, other_end) = _extent(first), _extent(second)
    return start < other_end and other_start < end


def _extent(array: DeviceArray) -> tuple[int, int]:
    reaches = [stride * (length - 1) for stride, length in zip(array.strides, array.shape, strict=True)]
    below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return array.data.ptr + below, array.data.ptr + above + array.itemsize
