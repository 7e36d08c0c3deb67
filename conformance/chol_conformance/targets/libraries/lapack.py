"""Any shared library with LAPACK's Fortran symbols."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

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

__all__ = ["adapt", "connect", "eigh", "factor", "inverse", "lu", "qr", "solve", "svd", "triangular_solve"]

SPELLINGS = (
    "{}_",
    "{}",
    "{}_64_",
    "scipy_{}_",
    "scipy_{}_64_",
)  # the last two are of NumPy's and SciPy's wheels


class Fortran(Binding):
    def __init__(self, routines: dict[str, Routine], library: ctypes.CDLL, spelling: str) -> None:
        super().__init__(routines)
        self.library, self.spelling = library, spelling
        version = np.full(3, -1, np.int64)  # a 32-bit build leaves half of each as it is
        if ilaver := getattr(library, spelling.format("ilaver"), None):
            ilaver(*(ctypes.c_void_p(address(version[i:])) for i in range(3)))
        self.integer = np.int64 if version[0] >= 0 or "64" in spelling else np.int32

    def index(self, step: str) -> Any:
        return self.integer

    def status_type(self) -> Any:
        return self.integer

    def workspace(self, routine: Routine, dtype: Any, values: dict[str, Any]) -> dict[str, Any]:
        if "lwork" not in routine["call"]:
            return {}
        k, size = sorted((values["m"], values["n"]))
        sizes = {
            "lrwork": 5 * k * k + 2 * size * k + 7 * k + 1,
            "liwork": 8 * k + 3,
        }  # enough for any of them
        space = sizes | {
            "rwork": address(self.empty((sizes["lrwork"],), np.finfo(dtype).dtype)),
            "iwork": address(self.empty((sizes["liwork"],), self.integer)),
        }
        answer = np.zeros(1, dtype)
        self.invoke(routine, dtype, values | space | {"work": address(answer), "lwork": -1})
        lwork = max(1, int(np.nextafter(answer[0].real, np.inf)))  # a float may round a large size down
        return space | {"work": address(self.empty((lwork,), dtype)), "lwork": lwork}

    def invoke(self, routine: Routine, dtype: Any, values: dict[str, Any]) -> None:
        name = symbol(routine, dtype).lower()
        if not (function := getattr(self.library, self.spelling.format(name), None)):
            raise UnsupportedError(f"the library has no {name}")
        one = np.ones(1, dtype)
        values = values | {"alpha": address(one)}
        arguments: list[Any] = []
        lengths = []  # of its strings, which Fortran takes after all else
        for each in routine["call"].split():
            if each in ("rwork", "lrwork") and np.dtype(dtype).kind != "c":
                continue
            if isinstance(value := values[each], str):
                arguments.append(value.encode())
                lengths.append(ctypes.c_size_t(1))
            elif each in ("m", "n", "k", "nrhs") or each.startswith("l"):
                arguments.append(ctypes.byref(np.ctypeslib.as_ctypes_type(self.integer)(value)))
            else:
                arguments.append(ctypes.c_void_p(int(value)))
        function(*arguments, *lengths)


def connect(setting: dict[str, Any]) -> Fortran:
    try:
        library = ctypes.CDLL(setting["path"])
    except OSError as error:
        raise UnsupportedError(f"it will not load: {error}. `ldd` shows what it needs.") from None
    names = [symbol(routine, dtype).lower() for routine in setting["routines"].values() for dtype in "fdFD"]
    for spelling in SPELLINGS:
        if any(hasattr(library, spelling.format(name)) for name in names):
            return Fortran(setting["routines"], library, spelling)
    raise UnsupportedError(
        "it has none of LAPACK's symbols, such as dpotrf_. docs/targets.md shows how to wrap it."
    )


adapt = BareAdapter
