"""Bare cuSOLVER, uncorrected, in place on CuPy's memory.

A case's triangle is always cuSOLVER's fill mode, so that a report's "lower" means `CUBLAS_FILL_MODE_LOWER`.
To that end a row-major layout is used with its two matrix axes exchanged: the same memory and the same `lda`,
holding the case's matrix by columns.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

import chol.cuda
from chol.cuda.cusolver import Fill, Handle, MathMode, has_math_modes
from chol.errors import DeviceError, UnavailableError
from chol_conformance.cases.case import Case, Operation, Scenario
from chol_conformance.exchange import Array, Operand
from chol_conformance.targets.adapter import (
    GUARD_BYTE,
    Adapter,
    Answer,
    Native,
    UnsupportedError,
    require_distinct_elements,
)
from chol_conformance.targets.libraries.cupy import CupyArrays, cupy
from chol_conformance.targets.target import Target

_GUARD_BYTES = 1024
_LONGEST_LOOP = 4096
_MATH_MODES = {
    "xpotrf-bf16x9": MathMode.FP32_EMULATED_BF16X9,
    "xpotrf-fixedpoint": cast(MathMode, 4),  # CUSOLVER_FP64_EMULATED_FIXEDPOINT_MATH: not in every CUDA 13
}


class _Scratch:
    """Allocates what one call writes to: dirty, of the exact size, and between guards."""

    def __init__(self) -> None:
        self.guards: tuple[Native, ...] = ()

    def device(self, shape: tuple[int, ...], dtype: object) -> Native:
        size = math.prod(shape) * cupy.dtype(dtype).itemsize
        memory = cupy.empty(size + 2 * _GUARD_BYTES, np.uint8)
        memory.data.memset_async(GUARD_BYTE, memory.size, cupy.cuda.get_current_stream())
        self.guards += (memory[:_GUARD_BYTES], memory[-_GUARD_BYTES:])
        return cupy.ndarray(shape, dtype, memory.data + _GUARD_BYTES)

    def host(self, size: int) -> int:
        memory = np.full(size + _GUARD_BYTES, GUARD_BYTE, np.uint8)
        self.guards += (memory[size:],)
        return memory.ctypes.data


class _Cusolver(Adapter):
    def __init__(self, target: Target) -> None:
        super().__init__(target, CupyArrays())
        self._math_mode = _MATH_MODES.get(target.option)
        self._handles: dict[int, Handle] = {}  # by stream; no two threads use one stream at once

    def accept(self, case: Case, operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        if case.scenario is Scenario.GRAPH and case.operation is not Operation.FACTOR:
            raise UnsupportedError("only its factorizations are captured")
        if self.overwrites_input(case):
            require_distinct_elements(operands[0])
        return _column_major(operands[0]), *operands[1:]

    def overwrites_input(self, case: Case) -> bool:
        return case.operation is not Operation.SOLVE

    def handle(self) -> Handle:
        stream = cupy.cuda.get_current_stream().ptr
        if stream not in self._handles:
            handle = Handle()
            handle.set_stream(stream)
            if self._math_mode is not None:
                handle.set_math_mode(self._math_mode)
            self._handles[stream] = handle
        return self._handles[stream]


class Xpotrf(_Cusolver):
    def factor(self, a: Native, upper: bool) -> Answer:
        handle, scratch, problem, lda = self.handle(), _Scratch(), _problem(a, upper), _lda(a)
        device_bytes, host_bytes = handle.xpotrf_workspace(*problem, lda)
        work = scratch.device((device_bytes,), np.uint8).data.ptr
        workspace = (work, device_bytes, scratch.host(host_bytes), host_bytes)
        info = scratch.device(a.shape[:-2], np.int32)
        for matrix, its_info in _members(a, info):
            handle.xpotrf(*problem, matrix, lda, *workspace, its_info)
        return Answer(a, info, scratch.guards)

    def solve(self, factor: Native, b: Native, upper: bool) -> Answer:
        handle, scratch, (fill, n, dtype) = self.handle(), _Scratch(), _problem(factor, upper)
        x, info = _right_hand_sides(b, scratch), scratch.device((), np.int32).data.ptr
        for matrix, its_x in _members(factor, x):
            handle.xpotrs(fill, n, b.shape[-1], dtype, matrix, _lda(factor), its_x, max(n, 1), info)
        return Answer(x, None, scratch.guards)


class Potrf(_Cusolver):
    def factor(self, a: Native, upper: bool) -> Answer:
        return self._loop(Handle.potrf_workspace, Handle.potrf, a, upper)

    def inverse(self, factor: Native, upper: bool) -> Answer:
        guards = self._loop(Handle.potri_workspace, Handle.potri, factor, upper).guards
        lower = cupy.tri(factor.shape[-1], dtype=bool)  # potri computes one triangle of the inverse
        mirrored = factor.swapaxes(-1, -2).conj()
        return Answer(cupy.where(lower.T if upper else lower, factor, mirrored), None, guards)

    def _loop(
        self, query: Callable[..., int], routine: Callable[..., None], a: Native, upper: bool
    ) -> Answer:
        handle, scratch, problem, lda = self.handle(), _Scratch(), _problem(a, upper), _lda(a)
        elements = query(handle, *problem, a.data.ptr, lda)
        work = scratch.device((elements,), a.dtype).data.ptr
        info = scratch.device(a.shape[:-2], np.int32)
        for matrix, its_info in _members(a, info):
            routine(handle, *problem, matrix, lda, work, elements, its_info)
        return Answer(a, info, scratch.guards)


class Batched(_Cusolver):
    def overwrites_input(self, case: Case) -> bool:
        return True  # potrsBatched may use the factor's other triangle as workspace

    def factor(self, a: Native, upper: bool) -> Answer:
        scratch, pointers = _Scratch(), _pointers(a, a.shape[:-2])
        info = scratch.device(a.shape[:-2], np.int32)
        self.handle().potrf_batched(*_problem(a, upper), pointers, _lda(a), info.data.ptr, info.size)
        return Answer(a, info, scratch.guards)

    def solve(self, factor: Native, b: Native, upper: bool) -> Answer:
        scratch, (*batch, n, columns) = _Scratch(), b.shape
        x, info = _right_hand_sides(b, scratch), scratch.device((), np.int32).data.ptr
        matrices = (*_problem(factor, upper), _pointers(factor, batch), _lda(factor))
        for column in range(columns):  # it takes one right-hand side
            vectors = _pointers(x, batch, column * n * x.itemsize)
            self.handle().potrs_batched(*matrices, vectors, max(n, 1), info, math.prod(batch))
        return Answer(x, None, scratch.guards)


def _column_major(a: Operand) -> Operand:
    *batch, down, across = a.strides
    n = a.shape[-1]
    if n <= 1 or (down == 1 and across >= n):
        return a
    if across != 1 or down < n:
        raise UnsupportedError("cuSOLVER takes only a leading dimension, which cannot express these strides")
    turned = replace(a, buffer=a.buffer.copy(), strides=(*batch, across, down))
    replace(turned, writeable=True).view()[...] = a.view()
    return turned


def _problem(a: Native, upper: bool) -> tuple[Fill, int, np.dtype[np.generic]]:
    return Fill.UPPER if upper else Fill.LOWER, a.shape[-1], a.dtype


def _lda(a: Native) -> int:
    return int(a.strides[-1] // a.itemsize) if a.shape[-1] > 1 else 1


def _right_hand_sides(b: Native, scratch: _Scratch) -> Native:
    """A column-major copy of `b`, for cuSOLVER to overwrite with the solution."""
    *batch, n, columns = b.shape
    x = scratch.device((*batch, columns, n), b.dtype).swapaxes(-1, -2)
    x[...] = b
    return x


def _members(a: Native, other: Native) -> Iterator[tuple[int, int]]:
    """The address of each matrix of `a`, with that of the same member of `other`."""
    batch = a.shape[:-2]
    if math.prod(batch) > _LONGEST_LOOP:
        raise UnsupportedError(f"it takes one matrix a call, and is looped over at most {_LONGEST_LOOP}")
    first, second = (_addresses(each.data.ptr, batch, each.strides).tolist() for each in (a, other))
    return zip(first, second, strict=True)


def _addresses(start: int, batch: Sequence[int], strides: Sequence[int]) -> Array:
    addresses = np.array([start], np.int64)
    for size, stride in zip(batch, strides, strict=False):
        addresses = np.add.outer(addresses, np.arange(size) * stride).ravel()
    return addresses


def _pointers(a: Native, batch: Sequence[int], offset: int = 0) -> int:
    """The address of a device array of the members' addresses."""
    stream = cupy.cuda.get_current_stream().ptr
    return int(_uploaded_addresses(a.data.ptr + offset, tuple(batch), a.strides, stream).data.ptr)


@functools.lru_cache(maxsize=1024)  # a capture allows no upload, so it finds what its warm-up left here
def _uploaded_addresses(start: int, batch: tuple[int, ...], strides: tuple[int, ...], stream: int) -> Native:
    return cupy.asarray(_addresses(start, batch, strides))


_ROUTINES: dict[str, Callable[[Target], _Cusolver]] = {"xpotrf": Xpotrf, "potrf": Potrf, "batched": Batched}


def adapt(target: Target) -> Adapter:
    adapter = _ROUTINES[target.option.partition("-")[0]](target)
    if target.option in _MATH_MODES:
        # Otherwise emulation is used only where it is faster, which at the suite's sizes is nowhere.
        os.environ.setdefault("CUBLAS_EMULATION_STRATEGY", "eager")
        lacking = UnavailableError(f"cuSOLVER {chol.cuda.load().version} does not have this math mode")
        if not has_math_modes():
            raise lacking
        try:
            adapter.handle()
        except DeviceError as error:
            raise lacking if "SetMathMode" in str(error) else error from None
    adapter.handle()
    return adapter
