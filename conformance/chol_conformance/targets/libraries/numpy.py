"""NumPy."""

from __future__ import annotations

import numpy as np

from chol_conformance.model.case import Triangle
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.interface import Native
from chol_conformance.targets.target import Target


def factor(a: Native, *, upper: bool) -> Native:
    return np.linalg.cholesky(a, upper=True) if upper else np.linalg.cholesky(a)


def qr(a: Native) -> Native:
    return np.linalg.qr(a)


def eigh(a: Native, *, upper: bool) -> Native:
    return np.linalg.eigh(a, "U" if upper else "L")


def svd(a: Native) -> Native:
    return np.linalg.svd(a, full_matrices=False)


def adapt(target: Target) -> Adapter:
    if np.__version__.startswith("1."):  # cholesky's `upper` came with NumPy 2
        target = target.promising("factor", triangles=(Triangle.LOWER,))
    return Adapter(target)
