"""JAX, on the CPU and on CUDA."""

from __future__ import annotations

import jax
import jax.scipy.linalg

from chol_conformance.inputs.layouts import LAYOUTS
from chol_conformance.model.case import Case
from chol_conformance.model.outcome import Operand
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.interface import Native
from chol_conformance.targets.arrays.jax import JaxDoor
from chol_conformance.targets.target import Device, Target

_KEPT_PROGRAMS = 1500  # each holds several memory maps, of which a process may have only so many


def factor(a: Native, *, upper: bool) -> Native:
    return jax.numpy.linalg.cholesky(a, upper=upper)


def solve(factor: Native, b: Native, *, upper: bool) -> Native:
    return jax.scipy.linalg.cho_solve((factor, not upper), b)


def cholesky_gradient(a: Native, cotangent: Native, *, upper: bool) -> Native:
    """JAX's cotangents are the conjugates of PyTorch's."""
    _, pull_back = jax.vjp(lambda a: jax.numpy.linalg.cholesky(a, upper=upper), a)
    return pull_back(cotangent.conj())[0].conj()


def triangular_solve(
    a: Native, b: Native, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool
) -> Native:
    return jax.lax.linalg.triangular_solve(
        a,
        b,
        left_side=left,
        lower=not upper,
        transpose_a=adjoint,
        conjugate_a=adjoint,
        unit_diagonal=unit_diagonal,
    )


def lu(a: Native) -> Native:
    return jax.scipy.linalg.lu_factor(a)


def qr(a: Native) -> Native:
    return jax.numpy.linalg.qr(a)


def eigh(a: Native, *, upper: bool) -> Native:
    return jax.numpy.linalg.eigh(a, "U" if upper else "L", symmetrize_input=False)


def svd(a: Native) -> Native:
    return jax.numpy.linalg.svd(a, full_matrices=False)


class JaxAdapter(Adapter):
    REFUSALS = ("not a valid JAX array type", "Error interpreting argument")

    def __init__(self, target: Target) -> None:
        if target.device is Device.CPU:
            jax.config.update("jax_platforms", "cpu")
        super().__init__(target)
        self.arrays = self._door = JaxDoor(target.device)
        self._signatures: set[object] = set()

    def accept(self, case: Case, operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        self._door.leaves_on_host = LAYOUTS[case.layout].byte_order == ">"  # which no array of JAX's can be
        self._signatures.add(
            (case.operation, case.flags, case.dtype, case.triangle, *(x.shape for x in operands))
        )
        if len(self._signatures) > _KEPT_PROGRAMS:
            self._signatures.clear()
            jax.clear_caches()
        return operands


adapt = JaxAdapter
