"""SciPy, with its default check for non-finite input."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.interface import Native
from chol_conformance.targets.target import Target

_FIRST_WITH_BATCHES = (1, 16)


def factor(a: Native, *, upper: bool, out: Native = None) -> Native:
    # `overwrite_a` permits SciPy to reuse the input, and does not oblige it to.
    return scipy.linalg.cholesky(a, lower=not upper, overwrite_a=out is not None)


def solve(factor: Native, b: Native, *, upper: bool) -> Native:
    return scipy.linalg.cho_solve((factor, not upper), b)


def inverse(factor: Native, *, upper: bool) -> Native:
    half, info = scipy.linalg.get_lapack_funcs("potri", (factor,))(factor, lower=not upper)
    strict = np.triu(half, 1) if upper else np.tril(half, -1)
    return strict + strict.conj().T + np.diag(half.diagonal()), np.int32(info)


def triangular_solve(
    a: Native, b: Native, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool
) -> Native:
    return scipy.linalg.solve_triangular(a, b, "C" if adjoint else "N", not upper, unit_diagonal)


def lu(a: Native) -> Native:
    return scipy.linalg.lu_factor(a)


def qr(a: Native) -> Native:
    return scipy.linalg.qr(a, mode="economic")


def eigh(a: Native, *, upper: bool) -> Native:
    return scipy.linalg.eigh(a, lower=not upper)


def svd(a: Native) -> Native:
    return scipy.linalg.svd(a, full_matrices=False)


def adapt(target: Target) -> Adapter:
    if tuple(map(int, scipy.__version__.split(".")[:2])) < _FIRST_WITH_BATCHES:
        target = target.promising(batches=False)
    return Adapter(target)
