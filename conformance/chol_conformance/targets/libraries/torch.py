"""PyTorch, on the CPU and on CUDA."""

from __future__ import annotations

import torch

from chol_conformance.targets.arrays.interface import Native


def connect(option: str) -> None:
    if option == "tf32":
        torch.set_float32_matmul_precision("high")
    if option == "installed":
        import chol.torch

        chol.torch.install()


def factor(a: Native, *, upper: bool) -> Native:
    return torch.linalg.cholesky_ex(a, upper=upper)


def solve(factor: Native, b: Native, *, upper: bool) -> Native:
    return torch.cholesky_solve(b, factor, upper=upper)


def inverse(factor: Native, *, upper: bool) -> Native:
    return torch.cholesky_inverse(factor, upper=upper)


def cholesky_gradient(a: Native, cotangent: Native, *, upper: bool) -> Native:
    a = a.detach().requires_grad_()
    result, info = torch.linalg.cholesky_ex(a, upper=upper)
    return torch.autograd.grad(result, a, cotangent)[0], info


def triangular_solve(
    a: Native, b: Native, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool
) -> Native:
    a = a.mH if adjoint else a
    return torch.linalg.solve_triangular(a, b, upper=upper != adjoint, left=left, unitriangular=unit_diagonal)


def lu(a: Native) -> Native:
    packed, pivots, info = torch.linalg.lu_factor_ex(a)
    return packed, pivots - 1, info


def qr(a: Native) -> Native:
    return torch.linalg.qr(a)


def eigh(a: Native, *, upper: bool) -> Native:
    return torch.linalg.eigh(a, "U" if upper else "L")


def svd(a: Native) -> Native:
    return torch.linalg.svd(a, full_matrices=False)
