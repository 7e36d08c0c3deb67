"""Calling a routine from its description in `routines.toml`: its scratch space, and its loop over a batch."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from chol_conformance.model.outcome import Array
from chol_conformance.targets.arrays.interface import GUARD_BYTE, Native, UnsupportedError

Routine = dict[str, Any]
GUARD_BYTES = 1024


class Binding(threading.local):
    """The routines of one target, by the step of an operation that each carries out."""

    xp: Any = np  # the module whose arrays they work on

    def __init__(self, routines: dict[str, Routine]) -> None:
        self.routines = routines
        self.guards: list[Native] = []  # around all that has been allocated
        self.admitted: Array | None = None  # the routine's own account of its error

    def empty(self, shape: tuple[int, ...], dtype: Any, xp: Any = None) -> Native:
        """Dirty, of the exact size, and between guards."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = (xp or self.xp).full(size + 2 * GUARD_BYTES, GUARD_BYTE, np.uint8)
        self.guards += [memory[:GUARD_BYTES], memory[-GUARD_BYTES:]]
        if isinstance(memory, np.ndarray):
            return np.ndarray(shape, dtype, memory, GUARD_BYTES)
        return self.xp.ndarray(shape, dtype, memory.data + GUARD_BYTES)

    def matrices(self, shape: tuple[int, ...], dtype: Any) -> Native:
        return self.empty((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)

    def copy(self, b: Native) -> Native:
        x = self.matrices(b.shape, b.dtype)
        x[...] = b
        return x

    def host(self, array: Native) -> Array:
        on_host: Array = array if isinstance(array, np.ndarray) else array.get()
        return on_host

    def sides(self, step: str, b: Native) -> list[Native]:
        """`b`, or its columns if the routine takes one at a time."""
        most = self.routines[step].get("one_side_at_most")
        if most is None:
            return [b]
        if b.shape[-1] > most:
            raise UnsupportedError(f"it takes one right-hand side a call, and is looped over at most {most}")
        return [b[..., j : j + 1] for j in range(b.shape[-1])]

    def run(self, step: str, a: Native, **values: Any) -> Native:
        """Call the routine on every member of `a`. Returns its `info`, if it has one."""
        routine, batch = self.routines[step], a.shape[:-2]
        takes = routine["call"].split()
        values = {"a": a, "m": a.shape[-2], "n": a.shape[-1], "count": math.prod(batch)} | values
        if "info" in takes:
            values["info"] = self.empty(batch, self.status_type())
        if "err_sigma" in takes:
            values["err_sigma"] = self.admitted = np.zeros(batch)
        arrays = {name: value for name, value in values.items() if hasattr(value, "strides")}
        for name, array in arrays.items():
            if f"ld{name}" in takes:
                values[f"ld{name}"] = max(
                    1, array.shape[-2], array.strides[-1] // array.itemsize * (array.shape[-1] > 1)
                )
        places = {name: addresses(array, batch, np) for name, array in arrays.items()}
        if "count" in takes:
            members = [self._whole_batch(takes, arrays, places, values)]
        elif values["count"] > (most := routine.get("looped_at_most", 40)):
            raise UnsupportedError(f"it takes one matrix a call, and is looped over at most {most}")
        else:
            members = [dict(zip(places, each, strict=True)) for each in zip(*places.values(), strict=True)]
        values |= self.workspace(routine, a.dtype, values | members[0])
        for member in members:
            self.invoke(routine, a.dtype, values | member)
        return arrays.get("info")

    def _whole_batch(
        self, takes: list[str], arrays: dict[str, Native], places: dict[str, Array], values: dict[str, Any]
    ) -> dict[str, Any]:
        """A batched routine takes an array of pointers, or else members that follow one another."""
        a, whole = arrays["a"], {name: each[0] for name, each in places.items()}
        if "a" in takes and (np.diff(places["a"]) != values["lda"] * values["n"] * a.itemsize).any():
            raise UnsupportedError("it takes only matrices that follow one another with no gap")
        for name in arrays:
            if f"{name}[]" in takes:
                pointers = self.empty((values["count"],), np.int64)
                pointers[...] = addresses(arrays[name], a.shape[:-2], self.xp)  # a capture allows no upload
                whole[f"{name}[]"] = address(pointers)
        return whole

    def index(self, step: str) -> Any:
        """The type of the routine's sizes and pivots."""
        raise NotImplementedError

    def status_type(self) -> Any:
        return np.int32

    def workspace(self, routine: Routine, dtype: Any, values: dict[str, Any]) -> dict[str, Any]:
        """Ask the routine how much it needs, and allocate that."""
        raise NotImplementedError

    def invoke(self, routine: Routine, dtype: Any, values: dict[str, Any]) -> None:
        raise NotImplementedError


def address(array: Native) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def addresses(array: Native, batch: tuple[int, ...], xp: Any) -> Native:
    """Where each member starts."""
    starts = xp.full(1, address(array), np.int64)
    for size, stride in zip(batch, array.strides, strict=False):
        starts = (starts[:, None] + xp.arange(size, dtype=np.int64) * stride).ravel()
    return starts


def symbol(routine: Routine, dtype: Any) -> str:
    """Its name for this dtype. As in LAPACK, "sy" and "or" are "he" and "un" for complex matrices."""
    letter = "SDCZ"["fdFD".index(np.dtype(dtype).char)]
    name: str = routine["symbol"]
    if letter in "CZ":
        name = name.replace("?sy", "?he").replace("?or", "?un")
    return name.replace("?", letter)
