"""The gradient of `Re <cotangent, cholesky(a)>` in `a`, Hermitian as in PyTorch and JAX."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from chol_conformance.checks.measure import LAPACK_BOUND, Measure, roundoff, widened
from chol_conformance.inputs.blocks import BATCHES, EVERY, FEW, ORDERING, STRIDED, Blocks, around
from chol_conformance.inputs.draws import Draws
from chol_conformance.inputs.matrices import adjoint, read_half
from chol_conformance.model.case import Case, Operation, Triangle
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.operations.cholesky.families import FAMILIES
from chol_conformance.operations.definition import Form
from chol_conformance.operations.measured import Measured

_GOOD = (
    "integer-factor", "wishart", "scaled-rows", "condition-2", "condition-sqrt", "correlation", "sparse",
    "partly-real", "diagonal", "identity", "equicorrelated",
)  # fmt: skip
_BAD = ("negative-pivot", "negative-diagonal", "nan-pivot", "nan-off-diagonal")


def equilibrating(a: Array) -> Array:
    """For each row, as a column, the power of two that brings its diagonal entry near 1 from both sides."""
    scales: Array = np.ldexp(1.0, -(np.frexp(np.diagonal(a, 0, 1, 2).real)[1] // 2))[:, :, None]
    return scales


def gradient_measures(a: Array, cotangent: Array, gradient: Array, *, upper: bool) -> Iterator[Measure]:
    """The gradient X solves L^H X L = S, the Hermitian matrix whose lower triangle is that of L^H G / 2.

    The target's own factor is off by about cond(A) u, and so is S. Scaling by powers of two changes no
    rounding error, so A is equilibrated first. An imaginary diagonal of S, which PyTorch keeps, adds
    nothing along a Hermitian step, and is not judged.
    """
    u, eye, scales = roundoff(a), np.eye(a.shape[1]), equilibrating(a)
    a = widened(a) * scales * adjoint(scales)
    a = np.where(np.isfinite(a).all(axis=(1, 2), keepdims=True), a, eye)
    spectra = np.linalg.eigvalsh(a)
    is_definite = spectra[:, 0] > spectra[:, -1] * 2.0**-45  # the others are not judged by their accuracy
    factor = np.linalg.cholesky(np.where(is_definite[:, None, None], a, eye))
    given = np.tril(adjoint(cotangent) if upper else cotangent) / scales
    half = np.tril(adjoint(factor) @ given) / 2
    residual = (
        adjoint(factor) @ (gradient / scales / adjoint(scales)) @ factor - half - adjoint(np.tril(half, -1))
    )
    residual = np.where(eye, residual.real, residual)
    size = np.linalg.norm(abs(adjoint(factor)) @ abs(given), axis=(1, 2)) * spectra[:, -1] / spectra[:, 0]
    error = np.linalg.norm(residual, axis=(1, 2))
    formula = "|L^H X L - S|_F / (cond(A) u ||L^H| |G||_F)"
    yield Measure(formula, np.where(error == 0, 0, error / size / u), LAPACK_BOUND)


class CholeskyGradient(Measured):
    name = Operation("cholesky-gradient")
    operands = ("a", "cotangent")
    results = ("gradient",)
    families = {name: FAMILIES[name] for name in (*_GOOD, *_BAD)}  # noqa: RUF012
    hermitian = True
    measures = staticmethod(gradient_measures)

    def sides(self, case: Case, members: Array, pivots: Array, draws: Draws) -> tuple[Array, ...]:
        """A whole square, as a loss gives it: the half that meets the factor's zeros must not count."""
        cotangent = (draws.entries(*members.shape) * equilibrating(members)).astype(case.dtype) + 0
        return (adjoint(cotangent) + 0 if case.upper else cotangent,)

    def read(self, case: Case, contract: Contract) -> Array | None:
        return read_half(case, contract.reads)

    def forms(self, case: Case) -> tuple[Form, ...]:
        return (Form((case.n, case.n), case.dtype),)

    def flops(self, case: Case) -> float:
        return 5 * case.n**3

    # fmt: off
    def cases(self, suite: str) -> Iterator[Case]:
        if suite == "huge":
            return
        block = Blocks(self.families, family=_GOOD[:1], operation=(self.name,), triangle=tuple(Triangle))
        yield from block("n dtype", "n triangle", "n batch", "dtype triangle",
                         n=(1, 2, 3, 8, 17, 32, 33, 64, 65), batch=((), (3,)))
        yield from block("n triangle", n=(129, 257), batch=FEW, dtype=("float32", "complex128"))
        yield from block("layout triangle", layout=STRIDED, n=(3, 8), batch=BATCHES)
        yield from block("n batch", n=(0, 3), batch=((), (0,), (300,)))
        yield from block("family dtype", "family n", family=_GOOD[1:], n=(8, 70), batch=((), (3,)))
        yield from block("family defect", "family batch", family=_BAD,
                         defect=[(1, 1), (3, 2), (8, 8), (70, 33)], batch=((), (3,)))
        yield from block("scenario n", scenario=ORDERING, n=(8, 70), batch=((), (3,)))
        if suite == "full":
            yield from block("n dtype", "n triangle", n=around(4, 16, 24, 48, 128, 192, 256), batch=FEW)
            yield from block("layout n", layout=EVERY, n=(5, 33, 65), batch=BATCHES)
            yield from block("family n dtype", family=_GOOD[1:], n=(17, 129), batch=FEW)
            yield from block("n dtype", family=("condition-2",), n=(513, 1100), batch=((),),
                             dtype=("float32", "float64"))
    # fmt: on
