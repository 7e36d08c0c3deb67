"""Layouts: the ways in which the same values can lie in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from chol_conformance.model.outcome import Array, Operand

GUARD = 64  # elements at each end of a buffer; a whole number of cache lines in every dtype


@dataclass(frozen=True, slots=True)
class Layout:
    """A departure from C order. Axes count from the end for matrices, and from the start for the batch."""

    order: Literal["c", "fortran", "transposed", "permuted"] = "c"
    step: int = 1  # between neighbours along the fastest axis
    padding: int = 0  # unused elements after each line, and lines after each matrix
    reverse: tuple[int, ...] = ()
    spacing: int = 0  # unused members after each run along the last batch axis
    broadcast: int | None = None  # the batch axis that has stride 0
    shift: int = 0
    rear_guard: int = GUARD
    writeable: bool = True
    byte_order: Literal["<", ">"] = "<"
    batch_axes: int = 0  # the fewest with which it means anything

    def place(self, values: Array, filler: float) -> Operand:
        """Lay `values` out in a new buffer, with `filler` in every gap and guard."""
        if values.ndim == 1:
            row = self.place(values[None], filler)
            return replace(row, shape=row.shape[1:], strides=row.strides[1:])
        shape = values.shape
        strides = self._strides(shape)
        extent = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        offset = GUARD + self.shift
        length = offset + (extent if values.size else 0) + self.rear_guard
        for axis in self.reverse:
            offset += (shape[axis] - 1) * strides[axis] if values.size else 0
            strides[axis] = -strides[axis]
        buffer = np.full(length, filler, values.dtype.newbyteorder(self.byte_order).str)
        Operand(buffer, offset, shape, tuple(strides)).view()[...] = values
        return Operand(buffer, offset, shape, tuple(strides), self.writeable)

    def _strides(self, shape: tuple[int, ...]) -> list[int]:
        *batch, rows, columns = range(len(shape))
        fastest_first = {
            "c": [columns, rows, *reversed(batch)],
            "fortran": [*batch, rows, columns],
            "transposed": [rows, columns, *reversed(batch)],
            "permuted": [columns, rows, *batch],
        }[self.order]
        unused = {rows - 1: self.spacing, rows: self.padding, columns: self.padding}
        strides, stride = [0] * len(shape), self.step
        for axis in fastest_first:
            if axis != self.broadcast:
                strides[axis] = stride
                stride *= max(shape[axis], 1) + unused.get(axis, 0)
        return strides

    def distinct_batch(self, batch: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the different matrices that a batch in this layout can hold."""
        return tuple(min(size, 1) if axis == self.broadcast else size for axis, size in enumerate(batch))


LAYOUTS = {
    "c": Layout(),
    "fortran": Layout(order="fortran"),
    "transposed": Layout(order="transposed", batch_axes=1),
    "padded-rows": Layout(padding=3),
    "padded-columns": Layout(order="transposed", padding=5),
    "every-other": Layout(step=2),
    "reversed-rows": Layout(reverse=(-2,)),
    "reversed-columns": Layout(reverse=(-1,)),
    "reversed-batch": Layout(reverse=(0,), batch_axes=1),
    "broadcast": Layout(broadcast=0, batch_axes=1),
    "broadcast-inner": Layout(broadcast=1, batch_axes=2),
    "sliced-batch": Layout(spacing=1, batch_axes=2),
    "permuted-batch": Layout(order="permuted", batch_axes=2),
    "offset": Layout(shift=1),
    "flush": Layout(rear_guard=0),
    "read-only": Layout(writeable=False),
    "byte-swapped": Layout(byte_order=">"),
}
