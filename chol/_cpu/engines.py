"""What the extension has to work with on this machine: an instruction set, SciPy's LAPACK, and threads."""

from __future__ import annotations

import functools
from typing import Any

from chol import _native

if not _native.WHY_MISSING:
    from chol._native import extension


def instruction_set() -> str | None:
    """The one that `simd` runs in, or None without the extension."""
    return None if _native.WHY_MISSING else extension.instruction_sets()[0]


def engine_for(method: str) -> str | None:
    """The extension's engine for a method, or None if the method runs in Python."""
    if method == "simd":
        return instruction_set()
    return "lapack" if method == "lapack" and _bind_lapack() else None


def threads(useful: int) -> int:
    """As many of `useful` as BLAS may use just now, whether a variable or threadpoolctl says so."""
    return min(useful, min((blas.num_threads or 1 for blas in _blas_libraries()), default=1))


@functools.cache
def _bind_lapack() -> bool:
    if _native.WHY_MISSING:
        return False
    from scipy.linalg import cython_blas, cython_lapack

    return extension.bind_lapack(cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)


@functools.cache
def _blas_libraries() -> list[Any]:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # the suite lends this package to environments that hold only NumPy and SciPy
        return []
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
