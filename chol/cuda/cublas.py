"""A small typed binding of cuBLAS's triangular solves, in the cuBLAS that the loaded cuSOLVER runs on."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, byref, c_int, c_void_p
from enum import IntEnum
from typing import Any

import numpy as np

from chol.cuda.cusolver import PREFIXES, Fill
from chol.cuda.loader import load
from chol.errors import DeviceError, OutOfMemoryError


class Op(IntEnum):
    """`cublasOperation_t`, without `CUBLAS_OP_`."""

    N = 0
    T = 1
    C = 2


class Side(IntEnum):
    """`cublasSideMode_t`, without `CUBLAS_SIDE_`."""

    LEFT = 0
    RIGHT = 1


class Diagonal(IntEnum):
    """`cublasDiagType_t`, without `CUBLAS_DIAG_`."""

    NON_UNIT = 0
    UNIT = 1


class Status(IntEnum):
    """The values of `cublasStatus_t` that are told apart, without `CUBLAS_STATUS_`."""

    SUCCESS = 0
    ALLOC_FAILED = 3


_P, _I = c_void_p, c_int
_TRSM = (_P, _I, _I, _I, _I, _I, _I, _P, _P, _I, _P, _I)

# The argument types of every function used. All return a `cublasStatus_t`.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cublasCreate_v2": (POINTER(_P),),
    "cublasSetStream_v2": (_P, _P),
    **{f"cublas{prefix}trsm_v2": _TRSM for prefix in PREFIXES.values()},
    **{f"cublas{prefix}trsmBatched": (*_TRSM, _I) for prefix in PREFIXES.values()},
}

_ONES = {code: np.ones(1, code) for code in PREFIXES}


class Handle:
    """A cuBLAS handle on the current device, for one thread at a time. It lasts as long as the process.

    Both solves overwrite `b`, which is column-major, with the solution of `op(T) x = b`, for the
    triangle `T` of `a` that `fill` names.
    """

    def __init__(self) -> None:
        self.pointer = c_void_p()
        call("cublasCreate_v2", byref(self.pointer))

    def set_stream(self, stream: int) -> None:
        call("cublasSetStream_v2", self.pointer, stream)

    def trsm(
        self, fill: Fill, op: Op, n: int, columns: int, dtype: np.dtype[Any], a: int, b: int, ld: int
    ) -> None:
        """`ld` is the leading dimension of both."""
        self._solve("trsm_v2", fill, op, n, columns, dtype, a, ld, b, ld)

    def trsm_batched(
        self, fill: Fill, op: Op, n: int, columns: int, dtype: np.dtype[Any], a: int, b: int, count: int
    ) -> None:
        """`a` and `b` are device arrays of pointers to dense matrices."""
        self._solve("trsmBatched", fill, op, n, columns, dtype, a, n, b, n, count)

    def _solve(
        self, routine: str, fill: Fill, op: Op, n: int, columns: int, dtype: np.dtype[Any], *operands: int
    ) -> None:
        problem = (Side.LEFT, fill, op, Diagonal.NON_UNIT, n, columns, _ONES[dtype.char].ctypes.data)
        call(f"cublas{PREFIXES[dtype.char]}{routine}", self.pointer, *problem, *operands)


@functools.cache
def function(name: str) -> Any:
    """One of `PROTOTYPES`. It returns its status."""
    return ctypes.CFUNCTYPE(c_int, *PROTOTYPES[name])((name, ctypes.CDLL(str(load()["cublas"].path))))


def call(name: str, *arguments: object) -> None:
    """Call one of `PROTOTYPES`, and raise unless it succeeds."""
    status = function(name)(*arguments)
    if status == Status.ALLOC_FAILED:
        raise OutOfMemoryError(f"{name} ran out of GPU memory. Free some and call again.")
    if status != Status.SUCCESS:
        raise DeviceError(
            f"{name} returned status {status}. Run `chol info` to check the GPU, its free memory and the "
            "libraries."
        )
