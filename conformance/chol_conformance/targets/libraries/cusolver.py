"""Bare cuSOLVER and cuBLAS, on CuPy's memory."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

import numpy as np

import chol.cuda
from chol_conformance.targets.arrays.cupy import cupy
from chol_conformance.targets.arrays.interface import UnsupportedError
from chol_conformance.targets.column_major import BareAdapter
from chol_conformance.targets.libraries.bare import (
    eigh,
    factor,
    inverse,
    lu,
    qr,
    solve,
    svd,
    triangular_solve,
)
from chol_conformance.targets.libraries.binding import Binding, Routine, address, symbol
from chol_conformance.targets.libraries.prototypes import CREATORS, DATA_TYPES, ENUMS, SIZES_ASKED, c_type

__all__ = ["adapt", "connect", "eigh", "factor", "inverse", "lu", "qr", "solve", "svd", "triangular_solve"]


def library_path(name: str) -> str:
    return str(chol.cuda.load()[name].path)


@functools.cache
def nvidia_function(name: str) -> Any:
    library = "cublas" if name.startswith("cublas") else "cusolver"
    try:
        return getattr(ctypes.CDLL(library_path(library)), name)
    except AttributeError:
        raise UnsupportedError(f"this release of {library} has no {name}") from None


def checked(name: str, *arguments: Any) -> None:
    if status := nvidia_function(name)(*arguments):
        raise RuntimeError(f"{name} returned status {status}")


@functools.cache
def created(kind: str, stream: int, math_mode: int | None) -> int | None:
    """A handle, or a routine's parameters at their defaults. No two threads use one stream at once."""
    handle = ctypes.c_void_p()
    checked(CREATORS[kind], ctypes.byref(handle))
    if kind in ("solver", "blas"):
        checked(
            "cusolverDnSetStream" if kind == "solver" else "cublasSetStream_v2",
            handle,
            ctypes.c_void_p(stream),
        )
    if kind == "solver" and math_mode:
        try:
            checked("cusolverDnSetMathMode", handle, math_mode)
        except RuntimeError:
            raise UnsupportedError("this release of cusolver does not have this math mode") from None
    return handle.value


class Nvidia(Binding):
    xp = cupy

    def __init__(self, routines: dict[str, Routine], math_mode: int | None) -> None:
        super().__init__(routines)
        self.math_mode = math_mode

    def index(self, step: str) -> Any:
        return np.int64 if "type" in self.routines[step]["call"].split() else np.int32

    def workspace(self, routine: Routine, dtype: Any, values: dict[str, Any]) -> dict[str, Any]:
        if "query" not in routine:
            return {}
        asked = {name: kind() for name, kind in SIZES_ASKED.items()}
        self.call(symbol(routine, dtype) + "_bufferSize", routine["query"], dtype, values, asked)
        sizes = {name: size.value for name, size in asked.items()}
        device_bytes = sizes["device_bytes"] + sizes["lwork"] * np.dtype(dtype).itemsize
        space = {"work": address(self.empty((device_bytes,), np.uint8))}
        space["host"] = address(self.empty((sizes["host_bytes"],), np.uint8, np))
        if "rwork" in routine["call"]:
            space["rwork"] = address(self.empty((min(values["m"], values["n"]),), np.finfo(dtype).dtype))
        return sizes | space

    def invoke(self, routine: Routine, dtype: Any, values: dict[str, Any]) -> None:
        self.call(symbol(routine, dtype), routine["call"], dtype, values, {})

    def call(
        self, name: str, parameters: str, dtype: Any, values: dict[str, Any], asked: dict[str, Any]
    ) -> None:
        one, host_info = np.ones(1, dtype), np.zeros(1, np.int32)
        values = values | {"alpha": address(one), "host_info": address(host_info)}
        values |= {
            "type": DATA_TYPES[np.dtype(dtype).name],
            "real_type": DATA_TYPES[np.finfo(dtype).dtype.name],
        }
        arguments: list[Any] = []
        for each in parameters.split():
            if each in asked:
                arguments.append(ctypes.byref(asked[each]))
            elif each in CREATORS:
                arguments.append(
                    ctypes.c_void_p(created(each, cupy.cuda.get_current_stream().ptr, self.math_mode))
                )
            else:
                value = ENUMS[each][values[each]] if each in ENUMS else values[each]
                arguments.append(c_type(each, parameters)(int(value)))
        checked(name, *arguments)
        if host_info[0]:
            raise RuntimeError(f"{name} found its argument {-host_info[0]} invalid")


def connect(setting: dict[str, Any]) -> Nvidia:
    if math_mode := setting.get("math_mode"):
        # Otherwise emulation is used only where it is faster, which at the suite's sizes is nowhere.
        os.environ.setdefault("CUBLAS_EMULATION_STRATEGY", "eager")
    created("solver", cupy.cuda.get_current_stream().ptr, math_mode)
    return Nvidia(setting["routines"], math_mode)


adapt = BareAdapter
