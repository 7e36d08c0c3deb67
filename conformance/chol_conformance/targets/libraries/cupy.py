"""CuPy, told to raise: by default a failure is silent."""

from __future__ import annotations

from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.cupy import cupy  # after cuSOLVER has been loaded
from chol_conformance.targets.arrays.interface import Native

# isort: split
import cupyx.linalg
import cupyx.scipy.linalg


def factor(a: Native, *, upper: bool) -> Native:
    with cupyx.errstate(linalg="raise"):
        return cupy.linalg.cholesky(a)


def solve(factor: Native, b: Native, *, upper: bool) -> Native:
    return cupyx.linalg.cho_solve((factor, not upper), b, check_finite=False)


def triangular_solve(
    a: Native, b: Native, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool
) -> Native:
    return cupyx.scipy.linalg.solve_triangular(a, b, "C" if adjoint else "N", not upper, unit_diagonal)


def lu(a: Native) -> Native:
    return cupyx.scipy.linalg.lu_factor(a)


def qr(a: Native) -> Native:
    with cupyx.errstate(linalg="raise"):
        return cupy.linalg.qr(a)


def eigh(a: Native, *, upper: bool) -> Native:
    with cupyx.errstate(linalg="raise"):
        return cupy.linalg.eigh(a, "U" if upper else "L")


def svd(a: Native) -> Native:
    with cupyx.errstate(linalg="raise"):
        return cupy.linalg.svd(a, full_matrices=False)


class CupyAdapter(Adapter):
    REFUSALS = ("linalg' has no attribute",)  # older releases lack cho_solve


adapt = CupyAdapter
