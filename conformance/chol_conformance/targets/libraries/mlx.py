"""MLX, on the CPU, CUDA and Metal. Its arrays are lazy, so a call includes its evaluation."""

from __future__ import annotations

import mlx.core as mx

from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.interface import Native


def evaluated(results: Native) -> Native:
    mx.eval(results)
    return results


def factor(a: Native, *, upper: bool) -> Native:
    return evaluated(mx.linalg.cholesky(a, upper=upper))


def inverse(factor: Native, *, upper: bool) -> Native:
    return evaluated(mx.linalg.cholesky_inv(factor, upper=upper))


def triangular_solve(
    a: Native, b: Native, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool
) -> Native:
    return evaluated(mx.linalg.solve_triangular(a, b, upper=upper))


def lu(a: Native) -> Native:
    return evaluated(mx.linalg.lu_factor(a))


def qr(a: Native) -> Native:
    return evaluated(mx.linalg.qr(a))


def eigh(a: Native, *, upper: bool) -> Native:
    return evaluated(mx.linalg.eigh(a, "U" if upper else "L"))


def svd(a: Native) -> Native:
    (u, s, vh), k = mx.linalg.svd(a), min(a.shape[-2:])
    return evaluated((u[..., :k], s, vh[..., :k, :]))


class MlxAdapter(Adapter):
    REFUSALS = ("not yet supported on the GPU", "has no CUDA implementation", "linalg' has no attribute")


adapt = MlxAdapter
