"""The C types and constants behind the parameter names of NVIDIA's routines in `routines.toml`."""

from __future__ import annotations

import ctypes
from typing import Any

CREATORS = {
    "solver": "cusolverDnCreate",
    "blas": "cublasCreate_v2",
    "params": "cusolverDnCreateParams",
    "syevj": "cusolverDnCreateSyevjInfo",
    "gesvdj": "cusolverDnCreateGesvdjInfo",
}
DATA_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}  # cudaDataType
ENUMS = {  # by LAPACK's letters
    "uplo": {"L": 0, "U": 1},
    "side": {"L": 0, "R": 1},
    "trans": {"N": 0, "C": 2},
    "diag": {"N": 0, "U": 1},
    "jobz": {"V": 1},
    "jobu": {"S": ord("S")},
    "jobvt": {"S": ord("S")},
}
SIZES_ASKED: dict[str, Any] = {
    "lwork": ctypes.c_int,
    "device_bytes": ctypes.c_size_t,
    "host_bytes": ctypes.c_size_t,
}


def c_type(name: str, parameters: str) -> Any:
    """The routines that are told their data type have 64-bit sizes."""
    if name in ("m", "n", "k", "nrhs", "count") or name.startswith("ld"):
        return ctypes.c_int64 if "type" in parameters.split() else ctypes.c_int
    if name in ("jobu", "jobvt"):
        return ctypes.c_byte
    if name in ("type", "real_type", "econ") or name in ENUMS:
        return ctypes.c_int
    return SIZES_ASKED.get(name, ctypes.c_void_p)
