"""A small typed binding of cuSOLVER's Cholesky routines. It corrects nothing.

Matrices are column-major, and pointers and streams are plain integers. CuPy's own binding will not do: it
cannot be pointed at another release, lacks Xpotrf, and refuses stream capture.
"""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chol.cuda.loader import load
from chol.errors import DeviceError, OutOfMemoryError, UnavailableError


class Fill(IntEnum):
    """`cublasFillMode_t`, without `CUBLAS_FILL_MODE_`."""

    LOWER = 0
    UPPER = 1


class DataType(IntEnum):
    """`cudaDataType`, without `CUDA_`."""

    R_32F = 0
    R_64F = 1
    C_32F = 4
    C_64F = 5


class MathMode(IntEnum):
    """`cusolverMathMode_t`, without `CUSOLVER_` and `_MATH`."""

    DEFAULT = 1
    FP32_EMULATED_BF16X9 = 2


class Status(IntEnum):
    """The values of `cusolverStatus_t` that these routines return, without `CUSOLVER_STATUS_`."""

    SUCCESS = 0
    NOT_INITIALIZED = 1
    ALLOC_FAILED = 2
    INVALID_VALUE = 3
    ARCH_MISMATCH = 4
    MAPPING_ERROR = 5
    EXECUTION_FAILED = 6
    INTERNAL_ERROR = 7
    NOT_SUPPORTED = 9


# By NumPy's type character.
PREFIXES = {"f": "S", "d": "D", "F": "C", "D": "Z"}
_DATA_TYPES = {"f": DataType.R_32F, "d": DataType.R_64F, "F": DataType.C_32F, "D": DataType.C_64F}

_P, _I, _L, _Z = c_void_p, c_int, c_int64, c_size_t
_PER_TYPE: dict[str, tuple[Any, ...]] = {
    "potrf_bufferSize": (_P, _I, _I, _P, _I, POINTER(_I)),
    "potrf": (_P, _I, _I, _P, _I, _P, _I, _P),
    "potrfBatched": (_P, _I, _I, _P, _I, _P, _I),
    "potrsBatched": (_P, _I, _I, _I, _P, _I, _P, _I, _P, _I),
    "potri_bufferSize": (_P, _I, _I, _P, _I, POINTER(_I)),
    "potri": (_P, _I, _I, _P, _I, _P, _I, _P),
}

# The argument types of every function used. All return a `cusolverStatus_t`.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cusolverDnCreate": (POINTER(_P),),
    "cusolverDnDestroy": (_P,),
    "cusolverDnCreateParams": (POINTER(_P),),
    "cusolverDnDestroyParams": (_P,),
    "cusolverDnSetStream": (_P, _P),
    "cusolverDnSetMathMode": (_P, _I),  # from CUDA 13.0
    "cusolverDnXpotrf_bufferSize": (_P, _P, _I, _L, _I, _P, _L, _I, POINTER(_Z), POINTER(_Z)),
    "cusolverDnXpotrf": (_P, _P, _I, _L, _I, _P, _L, _I, _P, _Z, _P, _Z, _P),
    "cusolverDnXpotrs": (_P, _P, _I, _L, _L, _I, _P, _L, _I, _P, _L, _P),
    **{f"cusolverDn{p}{name}": types for p in PREFIXES.values() for name, types in _PER_TYPE.items()},
}


def has_math_modes() -> bool:
    return hasattr(load().cusolver, "cusolverDnSetMathMode")


class Handle:
    """A cuSOLVER handle on the current device, for one thread at a time. Its owner must `close` it."""

    def __init__(self) -> None:
        self.pointer, self.params = c_void_p(), c_void_p()
        call("cusolverDnCreate", byref(self.pointer))
        call("cusolverDnCreateParams", byref(self.params))

    def close(self) -> None:
        if self.pointer:
            call("cusolverDnDestroyParams", self.params)
            call("cusolverDnDestroy", self.pointer)
            self.pointer = c_void_p()

    def set_stream(self, stream: int) -> None:
        call("cusolverDnSetStream", self.pointer, stream)

    def set_math_mode(self, mode: MathMode) -> None:
        call("cusolverDnSetMathMode", self.pointer, mode)

    def xpotrf_workspace(self, fill: Fill, n: int, dtype: DTypeLike, lda: int) -> tuple[int, int]:
        """The bytes that `xpotrf` needs on the device and on the host."""
        kind, device, host = data_type(dtype), c_size_t(), c_size_t()
        matrix = (fill, n, kind, None, lda, kind)
        call("cusolverDnXpotrf_bufferSize", self.pointer, self.params, *matrix, byref(device), byref(host))
        return device.value, host.value

    def xpotrf(
        self, fill: Fill, n: int, dtype: DTypeLike, a: int, lda: int,
        work: int, work_bytes: int, host: int, host_bytes: int, info: int,
    ) -> None:  # fmt: skip
        kind = data_type(dtype)
        matrix, workspace = (fill, n, kind, a, lda, kind), (work, work_bytes, host, host_bytes)
        call("cusolverDnXpotrf", self.pointer, self.params, *matrix, *workspace, info)

    def potrf_workspace(self, fill: Fill, n: int, dtype: DTypeLike, a: int, lda: int) -> int:
        """The elements, not bytes, that `potrf` needs."""
        return self._elements("potrf_bufferSize", dtype, fill, n, a, lda)

    def potrf(
        self, fill: Fill, n: int, dtype: DTypeLike, a: int, lda: int, work: int, elements: int, info: int
    ) -> None:
        self._typed("potrf", dtype, fill, n, a, lda, work, elements, info)

    def potrf_batched(
        self, fill: Fill, n: int, dtype: DTypeLike, pointers: int, lda: int, info: int, count: int
    ) -> None:
        """`pointers` is a device array of `count` >= 1 addresses. The other triangle may be overwritten."""
        self._typed("potrfBatched", dtype, fill, n, pointers, lda, info, count)

    def xpotrs(
        self, fill: Fill, n: int, columns: int, dtype: DTypeLike,
        a: int, lda: int, b: int, ldb: int, info: int,
    ) -> None:  # fmt: skip
        kind = data_type(dtype)
        matrices = (kind, a, lda, kind, b, ldb)
        call("cusolverDnXpotrs", self.pointer, self.params, fill, n, columns, *matrices, info)

    def potrs_batched(
        self, fill: Fill, n: int, dtype: DTypeLike,
        a_pointers: int, lda: int, b_pointers: int, ldb: int, info: int, count: int,
    ) -> None:  # fmt: skip
        """One right-hand side each, and one `info` in all. The other triangle may be overwritten."""
        self._typed("potrsBatched", dtype, fill, n, 1, a_pointers, lda, b_pointers, ldb, info, count)

    def potri_workspace(self, fill: Fill, n: int, dtype: DTypeLike, a: int, lda: int) -> int:
        """The elements, not bytes, that `potri` needs."""
        return self._elements("potri_bufferSize", dtype, fill, n, a, lda)

    def potri(
        self, fill: Fill, n: int, dtype: DTypeLike, a: int, lda: int, work: int, elements: int, info: int
    ) -> None:
        self._typed("potri", dtype, fill, n, a, lda, work, elements, info)

    def _typed(self, routine: str, dtype: DTypeLike, *arguments: object) -> None:
        call(f"cusolverDn{PREFIXES[np.dtype(dtype).char]}{routine}", self.pointer, *arguments)

    def _elements(self, routine: str, dtype: DTypeLike, *arguments: object) -> int:
        elements = c_int()
        self._typed(routine, dtype, *arguments, byref(elements))
        return elements.value


def data_type(dtype: DTypeLike) -> DataType:
    return _DATA_TYPES[np.dtype(dtype).char]


@functools.cache
def function(name: str) -> Any:
    """One of `PROTOTYPES`. It returns its status."""
    try:
        return ctypes.CFUNCTYPE(c_int, *PROTOTYPES[name])((name, load().cusolver))
    except AttributeError:
        raise UnavailableError(f"cuSOLVER {load().version} has no {name}. Use a newer release.") from None


def call(name: str, *arguments: object) -> None:
    """Call one of `PROTOTYPES`, and raise unless it succeeds."""
    status = function(name)(*arguments)
    if status == Status.SUCCESS:
        return
    cause = next((f"CUSOLVER_STATUS_{known.name}" for known in Status if known == status), f"status {status}")
    if status == Status.ALLOC_FAILED:
        raise OutOfMemoryError(f"{name} ran out of GPU memory ({cause}). Free some and call again.")
    raise DeviceError(
        f"{name} returned {cause} in cuSOLVER {load().version}. "
        "Run `chol info` to check the GPU, its free memory and the libraries."
    )
