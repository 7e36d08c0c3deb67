"""Each operation in terms of LAPACK's routines, uncorrected and in place on column-major memory.

They serve cuSOLVER and cuBLAS too, which have the same routines under other prototypes.
"""

from __future__ import annotations

import numpy as np

from chol_conformance.model.outcome import Array
from chol_conformance.targets.arrays.interface import Native
from chol_conformance.targets.libraries.binding import Binding


def factor(a: Native, *, upper: bool, via: Binding) -> Native:
    return a, via.run("potrf", a, uplo="LU"[upper])


def solve(factor: Native, b: Native, *, upper: bool, via: Binding) -> Native:
    x = via.copy(b)
    for sides in via.sides("potrs", x):
        via.run("potrs", factor, uplo="LU"[upper], b=sides, nrhs=sides.shape[-1])
    return x


def inverse(factor: Native, *, upper: bool, via: Binding) -> Native:
    info = via.run("potri", factor, uplo="LU"[upper])
    lower = via.xp.tri(factor.shape[-1], dtype=bool)  # potri computes one triangle of the inverse
    return via.xp.where(lower.T if upper else lower, factor, factor.swapaxes(-1, -2).conj()), info


def triangular_solve(
    a: Native, b: Native, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool, via: Binding
) -> Native:
    x, (m, n) = via.copy(b), b.shape[-2:]
    ways = {"side": "RL"[left], "uplo": "LU"[upper], "trans": "NC"[adjoint], "diag": "NU"[unit_diagonal]}
    via.run("trsm", a, b=x, m=m, n=n, **ways)
    return x


def lu(a: Native, *, via: Binding) -> Native:
    pivots = via.empty((*a.shape[:-2], min(a.shape[-2:])), via.index("getrf"))
    info = via.run("getrf", a, ipiv=pivots)
    return a, pivots - 1, info


def qr(a: Native, *, via: Binding) -> Native:
    k = min(a.shape[-2:])
    tau = via.empty((*a.shape[:-2], k), a.dtype)
    info = via.run("geqrf", a, tau=tau)
    if "orgqr" not in via.routines:  # so that geqrf is judged by itself
        packed = via.host(a)
        return product_of_reflectors(packed, via.host(tau)), np.triu(packed[..., :k, :]), info
    r = via.xp.where(via.xp.tri(k, a.shape[-1], -1, dtype=bool), 0, a[..., :k, :])
    return a[..., :k], r, via.run("orgqr", a[..., :k], k=k, tau=tau)


def product_of_reflectors(packed: Array, tau: Array) -> Array:
    """The Q that geqrf's output stands for, formed in double precision."""
    m, k = packed.shape[-2], tau.shape[-1]
    q = np.zeros((*tau.shape[:-1], m, k), np.promote_types(tau.dtype, float)) + np.eye(m, k)
    for j in reversed(range(k)):
        v = packed[..., j:, j : j + 1].astype(q.dtype)
        v[..., 0, 0] = 1
        q[..., j:, j:] -= (tau[..., j, None, None] * v) * (v.swapaxes(-1, -2).conj() @ q[..., j:, j:])
    return q.astype(tau.dtype)


def eigh(a: Native, *, upper: bool, via: Binding) -> Native:
    w = via.empty(a.shape[:-1], a.real.dtype)
    return w, a, via.run("syevd", a, jobz="V", uplo="LU"[upper], w=w)


def svd(a: Native, *, via: Binding) -> Native:
    *batch, m, n = a.shape
    k, takes = min(m, n), via.routines["gesvd"]["call"].split()
    s, reduced = via.empty((*batch, k), a.real.dtype), "econ" in takes or "jobu" in takes
    u = via.matrices((*batch, m, k if reduced else m), a.dtype)
    if "vt" in takes:
        vh = via.matrices((*batch, k, n), a.dtype)
        return u, s, vh, via.run("gesvd", a, jobu="S", jobvt="S", s=s, u=u, vt=vh)
    v = via.matrices((*batch, n, k if reduced else n), a.dtype)
    info = via.run("gesvd", a, jobz="V", econ=1, s=s, u=u, v=v)
    return u[..., :k], s, v[..., :k].swapaxes(-1, -2).conj(), info
