"""Solving and inverting, where A is exactly L L^H for the factor that the target is given."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.checks.measure import (
    LAPACK_BOUND,
    Measure,
    norm,
    relative_residuals,
    roundoff,
    split_product,
    widened,
)
from chol_conformance.inputs import factors
from chol_conformance.inputs.draws import Draws
from chol_conformance.inputs.family import Family, Order
from chol_conformance.inputs.matrices import adjoint, as_lower, diagonal_of, read_half, rough_product
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Case, Operation, Truth
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.operations.cholesky import suites
from chol_conformance.operations.definition import Form
from chol_conformance.operations.measured import Measured


def _residual(factor: Array, b: Array, x: Array) -> tuple[Array, Array]:
    """b - A x and |A|_1, for A = L L^H."""
    single = roundoff(x) > 2**-30
    factor, x = widened(factor), widened(x)
    factor_h = np.ascontiguousarray(adjoint(factor))
    a = factor @ factor_h
    if single:
        return b - a @ x, norm(a)
    y_head, y_tail = split_product(factor_h, x)
    head, tail = split_product(factor, y_head)
    return (b - head) - (tail + factor @ y_tail), norm(a)


def solve_measures(
    factor: Array, b: Array, x: Array, *, upper: bool, scales: Any = 1, bound: float = LAPACK_BOUND
) -> Iterator[Measure]:
    """With L = D M for the diagonal D of `scales`, it is M that is judged."""
    d = np.asarray(scales, x.real.dtype)
    residual, a_norm = _residual(as_lower(factor, upper) / d, b / d, x * d)
    yield Measure("|b - A x|_1 / (u |A|_1 |x|_1)", relative_residuals(residual, a_norm, x * d), bound)


def inverse_measures(
    factor: Array, x: Array, *, upper: bool, sharp: bool, scales: Any = 1, bound: float = LAPACK_BOUND
) -> Iterator[Measure]:
    """LAPACK divides by n, which lets half the digits go at n = 100. A well-conditioned A has no need."""
    n, d = x.shape[-1], np.asarray(scales, x.real.dtype)
    x = x * d * d.T
    residual, a_norm = _residual(as_lower(factor, upper) / d, np.eye(n), x)
    ratios = norm(residual) / (roundoff(x) * a_norm * norm(x))
    if sharp:
        yield Measure("|I - A X|_1 / (u |A|_1 |X|_1)", ratios, bound)
    else:
        yield Measure("|I - A X|_1 / (n u |A|_1 |X|_1)", ratios / n, LAPACK_BOUND)


class _System(Measured):
    group = "cholesky"
    results = ("x",)

    def cases(self, suite: str) -> Iterable[Case]:
        return suites.cases(suite)

    def oriented(self, case: Case, members: Array) -> Array:
        return adjoint(members) if case.upper else members

    def read(self, case: Case, contract: Contract) -> Array | None:
        return read_half(case, contract.factor_reads)

    def settings(self, trial: Trial) -> dict[str, Any]:
        return self.options(trial.case) | factors.allowances(trial.case)

    def read_info(self, found: Examination, info: Array | None, contract: Contract) -> None:
        """A solve owes none, so only one that reports a member is of any account."""
        if info is not None and info.shape == found.case.batch and info.any() and found.case.n:
            super().read_info(found, info, contract)

    def may_raise(self, trial: Trial, contract: Contract) -> type[Exception] | None:
        if contract.fills_failure_with_nan and _failed(trial).any():
            return None
        return super().may_raise(trial, contract)

    def check_hopeless(self, found: Examination, silent: Array, trial: Trial, contract: Contract) -> None:
        filled = _failed(trial) & contract.fills_failure_with_nan
        super().check_hopeless(found, silent & ~filled, trial, contract)
        numbers = (~np.isnan(found.outputs[0])).sum(axis=(1, 2))
        found.report_members(
            Check.FAILURE_FILL,
            filled & (numbers > 0),
            lambda m: (f"{numbers[m]} entries that are not NaN", "only NaN from a failed factor"),
        )

    def _matrices(self, trial: Trial) -> Array:
        factor = widened(as_lower(trial.members(), trial.case.upper))
        a: Array = factor @ adjoint(factor)
        return a


def _failed(trial: Trial) -> Array:
    """The members that are what a failed factorization leaves."""
    return np.asarray(np.isnan(diagonal_of(trial.members())).any(axis=1))


class Solve(_System):
    """Flags say that `b` is one `vector`, that the batch has `one-side`, or that it has `one-factor`."""

    name = Operation.SOLVE
    operands = ("factor", "b")
    families = factors.FACTORS
    flags = ("vector", "one-side", "one-factor")
    has_sides = True
    measures = staticmethod(solve_measures)

    def why_invalid(self, case: Case) -> str | None:
        if len(case.flags) > 1 or (case.flags and (case.family, case.layout) != ("dense-factor", "c")):
            return "a solve has at most one flag, and then the family dense-factor and the layout c"
        return "a vector is one right-hand side" if "vector" in case.flags and case.columns != 1 else None

    def prerequisite(self, case: Case) -> Case | None:
        """No two of its extents are equal, so no axis can be taken for another."""
        if not case.flags:
            return None
        if "vector" in case.flags:
            return replace(case, n=5, batch=(3,) if case.batch else ())
        return replace(case, n=5, batch=(3,), columns=2)

    def oriented(self, case: Case, members: Array) -> Array:
        return super().oriented(case, _first_for_all(members) if "one-factor" in case.flags else members)

    def sides(self, case: Case, members: Array, pivots: Array, draws: Draws) -> tuple[Array, ...]:
        def apply(factor: Array, x: Array) -> Array:
            return rough_product(factor, rough_product(adjoint(factor), x))

        b = factors.right_hand_sides(case, members, pivots, draws, apply)
        return (_first_for_all(b) if {"vector", "one-side"} & set(case.flags) else b,)

    def shaped(self, case: Case, stacks: tuple[Array, ...]) -> tuple[Array, ...]:
        factor, b = super().shaped(case, stacks)
        if "one-factor" in case.flags:
            return stacks[0][0], b
        return factor, stacks[1][0, :, 0] if "vector" in case.flags else stacks[1][0] if case.flags else b

    def forms(self, case: Case) -> tuple[Form, ...]:
        return (Form((case.n,) if "vector" in case.flags else (case.n, case.columns or 1), case.dtype, True),)

    def reference(self, trial: Trial) -> Array:
        return np.linalg.solve(self._matrices(trial), trial.members(1))


def _first_for_all(stack: Array) -> Array:
    return np.broadcast_to(stack[:1], stack.shape)


def _overflowing_inverse(order: Order) -> Array:
    return factors.dense_factor(order) * math.ldexp(1, -order.maxexp * 5 // 8)


class Inverse(_System):
    name = Operation.INVERSE
    operands = ("factor",)
    families: ClassVar[Mapping[str, Family]] = {
        name: family for name, family in factors.FACTORS.items() if name not in factors.OF_SIDES
    } | {"overflowing-inverse": Family(_overflowing_inverse, Truth.FAILS)}
    measures = staticmethod(inverse_measures)

    def settings(self, trial: Trial) -> dict[str, Any]:
        return super().settings(trial) | {"sharp": trial.sharp}

    def forms(self, case: Case) -> tuple[Form, ...]:
        return (Form((case.n, case.n), case.dtype),)

    def reference(self, trial: Trial) -> Array:
        return np.linalg.inv(self._matrices(trial))
