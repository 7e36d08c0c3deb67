"""Cases made from users' own matrices."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

import numpy as np

from chol.errors import InputError
from chol_conformance.inputs.matrices import adjoint, mirrored
from chol_conformance.model.case import DTYPES, Case, Operation, Triangle
from chol_conformance.model.outcome import Array
from chol_conformance.operations import DEFAULT, DEFINITIONS

USERS_PREFIX = "file-"


def is_users(case: Case) -> bool:
    return case.family.startswith(USERS_PREFIX)


def user_cases(
    matrices: Mapping[str, Array], operations: Iterable[Operation] = DEFAULT
) -> tuple[tuple[Case, ...], dict[str, Array]]:
    """Cases for each named matrix, in both triangles, and the mapping that `make_trial` needs for them."""
    operations = [operation for operation in operations if DEFINITIONS[operation].takes_files]
    if matrices and not operations:
        takers = ", ".join(dict.fromkeys(each.group for each in DEFINITIONS.values() if each.takes_files))
        raise InputError(f"the chosen operations take no --matrix. These do: {takers}.")
    cases: list[Case] = []
    families: dict[str, Array] = {}
    for name, matrix in matrices.items():
        dtype = "float64" if matrix.dtype.kind in "biu" else matrix.dtype.name
        family = stem = USERS_PREFIX + re.sub(r"[^A-Za-z0-9._-]", "_", PurePath(name).name)
        while family in families:
            family = f"{stem}-{len(families) + 1}" if family == stem else f"{family}_"
        if matrix.ndim < 2 or not (own := list(_cases(family, matrix.shape, dtype, operations))):
            takers = ", ".join(each.name for each in DEFINITIONS.values() if each.rectangular)
            raise InputError(
                f"{name} has shape {matrix.shape}; give a square matrix, or a stack of them. "
                f"For any other matrix, --operation must be one of {takers}."
            )
        if dtype not in DTYPES:
            raise InputError(f"{name} holds {matrix.dtype}; save it as one of {', '.join(DTYPES)}.")
        families[family] = np.asarray(matrix, dtype)
        cases += own
    return tuple(cases), families


def _cases(family: str, shape: tuple[int, ...], dtype: str, operations: list[Operation]) -> Iterator[Case]:
    *batch, m, n = shape
    for operation in operations:
        definition = DEFINITIONS[operation]
        if m == n or definition.rectangular:
            for triangle in Triangle if definition.has_triangle else (None,):
                yield Case(
                    family, n, tuple(batch), dtype, triangle, operation=operation, m=None if m == n else m
                )


def users_members(case: Case, matrices: Mapping[str, Array]) -> Array:
    """A smaller size than the file's, as shrinking gives, means its leading block."""
    given = matrices.get(case.family)
    if given is None:
        raise InputError(f"{case.id} was made from a matrix file. Name that file with --matrix.")
    block = given[..., : case.rows, : case.n]
    if block.shape != (*case.batch, case.rows, case.n) or not np.can_cast(given.dtype, case.dtype):
        raise InputError(
            f"{case.id} does not fit its file, which holds {given.dtype} of shape {given.shape}."
        )
    members = block.astype(case.dtype).reshape(math.prod(case.batch), case.rows, case.n)
    if DEFINITIONS[case.operation].hermitian:
        members = mirrored(adjoint(members) if case.upper else members)
    return np.ascontiguousarray(members)
