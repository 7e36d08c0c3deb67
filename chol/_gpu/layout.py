"""Where a batch's elements lie, and how the kernels are told."""

from __future__ import annotations

import functools
import math
import struct
from typing import Any, NamedTuple

import numpy as np

# NVIDIA's libraries choose kernels by alignment, up to this many bytes, and so their bits depend on it.
ALIGNMENT = 256

# `struct Layout` in layout.cuh. Axes of length 1 are dropped, so no batch that fits in memory has more.
_MOST_AXES = 32
_LAYOUT = struct.Struct(f"{3 + 2 * _MOST_AXES}q")

Shape = tuple[int, ...]

# All that a plan may know of an array: dtype, shape, strides in elements, and whether it has `ALIGNMENT`.
Form = tuple[np.dtype[Any], Shape, Shape, bool]


class View(NamedTuple):
    """A batch of matrices, `offset` bytes into the buffer of this name."""

    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape
    aligned: bool
    buffer: str
    offset: int = 0

    @property
    def batch(self) -> Shape:
        return self.shape[:-2]

    @property
    def members(self) -> int:
        return math.prod(self.shape[:-2])

    @property
    def n(self) -> int:
        return self.shape[-2]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_column_major(self) -> bool:
        """Whether it lies as a new dense batch of column-major matrices would."""
        axes = zip(self.shape, self.strides, dense_strides(self.shape, column_major=True), strict=True)
        return self.aligned and all(length == 1 or stride == dense for length, stride, dense in axes)

    def transposed(self) -> View:
        return self._replace(shape=swapped(self.shape), strides=swapped(self.strides))

    def reversed(self, *axes: int) -> View:
        """With these axes running backwards."""
        strides, offset = list(self.strides), self.offset
        for axis in axes:
            offset += (self.shape[axis] - 1) * strides[axis] * self.dtype.itemsize
            strides[axis] *= -1
        return self._replace(strides=tuple(strides), offset=offset)

    def as_column(self) -> View:
        """With one more axis, of length 1."""
        return self._replace(
            shape=(*self.shape, 1), strides=(*self.strides, self.shape[-1] if self.shape else 1)
        )

    def as_one_matrix(self) -> View | None:
        """The members side by side, if all their columns are evenly spaced."""
        axes = zip((*self.batch, self.shape[-1]), (*self.strides[:-2], self.strides[-1]), strict=True)
        columns, step = 1, self.strides[-1]
        for length, stride in [axis for axis in axes if axis[0] > 1][::-1]:
            if columns == 1:
                step = stride
            elif stride != columns * step:
                return None
            columns *= length
        return self._replace(shape=(self.n, columns), strides=(self.strides[-2], step))

    def layout(self, batch: Shape | None = None) -> bytes:
        """The kernel argument that describes it, with its batch broadcast to `batch` if that is given."""
        own = [stride * (length > 1) for length, stride in zip(self.batch, self.strides, strict=False)]
        batch = self.batch if batch is None else batch
        lengths: list[int] = []
        strides: list[int] = []
        for length, stride in zip(batch[::-1], own[::-1] + [0] * (len(batch) - len(own)), strict=True):
            if lengths and stride == lengths[-1] * strides[-1]:
                lengths[-1] *= length
            elif length > 1:
                lengths.append(length)
                strides.append(stride)
        unused = [0] * (_MOST_AXES - len(lengths))
        return _LAYOUT.pack(*self.strides[-2:], len(lengths), *lengths, *unused, *strides, *unused)


def swapped(axes: Shape) -> Shape:
    return (*axes[:-2], axes[-1], axes[-2])


@functools.lru_cache(maxsize=1024)
def dense_strides(shape: Shape, *, column_major: bool = False) -> Shape:
    if column_major:
        return swapped(dense_strides(swapped(shape)))
    strides = [1]
    for length in shape[:0:-1]:
        strides.append(strides[-1] * max(length, 1))
    return tuple(strides[::-1]) if shape else ()
