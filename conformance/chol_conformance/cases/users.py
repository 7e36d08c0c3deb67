"""Cases made from users' own matrices."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import PurePath

import numpy as np

from chol.errors import InputError
from chol_conformance.cases.case import DTYPES, Case, Triangle
from chol_conformance.cases.support import USERS_PREFIX
from chol_conformance.exchange import Array


def user_cases(matrices: Mapping[str, Array]) -> tuple[tuple[Case, ...], dict[str, Array]]:
    """Cases for both triangles of each named matrix, and the mapping that `make_trial` needs for them."""
    cases: list[Case] = []
    families: dict[str, Array] = {}
    for name, matrix in matrices.items():
        if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise InputError(f"{name} has shape {matrix.shape}; give a square matrix, or a stack of them.")
        dtype = "float64" if matrix.dtype.kind in "biu" else matrix.dtype.name
        if dtype not in DTYPES:
            raise InputError(f"{name} holds {matrix.dtype}; save it as one of {', '.join(DTYPES)}.")
        family = stem = USERS_PREFIX + re.sub(r"[^A-Za-z0-9._-]", "_", PurePath(name).name)
        while family in families:
            family = f"{stem}-{len(families) + 1}" if family == stem else f"{family}_"
        families[family] = np.asarray(matrix, dtype)
        cases += [Case(family, matrix.shape[-1], matrix.shape[:-2], dtype, side) for side in Triangle]
    return tuple(cases), families
