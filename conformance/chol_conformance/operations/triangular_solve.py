"""Solving op(T) x = b, or x op(T) = b, for a triangular T with any diagonal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from chol_conformance.checks.measure import (
    LAPACK_BOUND,
    Measure,
    norm,
    relative_residuals,
    split_product,
    widened,
)
from chol_conformance.inputs import factors
from chol_conformance.inputs.blocks import BATCHES, EVERY, FEW, ORDERING, STRIDED, Blocks, around
from chol_conformance.inputs.draws import Draws
from chol_conformance.inputs.family import Families, Family, Maker, Order
from chol_conformance.inputs.matrices import adjoint, diagonal_of, read_half, rough_product
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Case, Operation, Triangle, Truth
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.operations.definition import Form
from chol_conformance.operations.measured import Measured


def _with_phases(make: Maker) -> Maker:
    """Columns turned by 1, -1 and, if complex, by i and -i: a diagonal that no Cholesky factor has."""

    def turned(order: Order) -> Array:
        phases = np.array([1, -1, 1j, -1j] if order.draws.is_complex else [1, -1])
        factor: Array = make(order) * phases[order.draws.below(len(phases), order.count, 1, order.n)]
        return np.tril(factor)

    return turned


def _ill_conditioned(order: Order) -> Array:
    """Its inverse grows with n, so that multiplying by the inverse loses what substitution keeps."""
    growth = math.sqrt(math.sqrt(1 / order.eps)) / 16
    factor = factors.dense_factor(order)
    factor[:, 1:4] -= growth * np.tril(np.ones((order.n, order.n)), -1)[1:4]
    return factor


def _scaled(eighths: int) -> Family:
    """So far along the range of exponents that the square of an entry leaves it."""
    return Family(lambda order: factors.dense_factor(order) * math.ldexp(1, order.maxexp * eighths // 8))


_FAMILIES = Families(factors.FACTORS)
_FAMILIES["ill-conditioned"] = Family(_ill_conditioned)
_FAMILIES["near-underflow"], _FAMILIES["near-overflow"] = _scaled(-5), _scaled(5)
_FAMILIES["strictly-triangular"] = Family(lambda order: np.tril(factors.dense_factor(order), -1))
del _FAMILIES["failed-factor"]
_FAMILIES.update(
    {name: replace(f, make=_with_phases(f.make)) for name, f in _FAMILIES.items() if "identity" not in name}
)
_UNIT = ("dense-factor", "strictly-triangular")
_SIDES = ((), ("right",), ("adjoint",), ("right", "adjoint"))
_WAYS = (*_SIDES, *((*flags, "unit") for flags in _SIDES))


def triangular_measures(
    a: Array, b: Array, x: Array, *, upper: bool, left: bool, adjoint: bool, unit_diagonal: bool,
    scales: Any = 1, bound: float = LAPACK_BOUND,
) -> Iterator[Measure]:  # fmt: skip
    t = widened(np.triu(a) if upper else np.tril(a))
    if unit_diagonal:
        diagonal_of(t)[...] = 1
    if adjoint:
        t = t.swapaxes(1, 2).conj()
    if not left:
        t, b, x = t.swapaxes(1, 2), b.swapaxes(1, 2), x.swapaxes(1, 2)
    t, b = widened(t / np.asarray(scales)), b / np.asarray(scales)
    head, tail = split_product(t, widened(x))
    yield Measure("|b - T x|_1 / (u |T|_1 |x|_1)", relative_residuals((b - head) - tail, norm(t), x), bound)


class TriangularSolve(Measured):
    name = Operation("triangular-solve")
    operands = ("a", "b")
    results = ("x",)
    families = _FAMILIES
    flags = ("right", "adjoint", "unit")
    has_sides = True
    measures = staticmethod(triangular_measures)

    def why_invalid(self, case: Case) -> str | None:
        if "unit" in case.flags and case.family not in _UNIT:
            return f"only the families {' and '.join(_UNIT)} come with +unit"
        if "unit" not in case.flags and case.family == _UNIT[1]:
            return f"the family {case.family} needs +unit"
        return None

    def options(self, case: Case) -> dict[str, bool]:
        right, transposed, unit = (flag in case.flags for flag in self.flags)
        return {"upper": case.upper, "left": not right, "adjoint": transposed, "unit_diagonal": unit}

    def oriented(self, case: Case, members: Array) -> Array:
        return adjoint(members) if case.upper else members

    def sides(self, case: Case, members: Array, pivots: Array, draws: Draws) -> tuple[Array, ...]:
        def apply(factor: Array, x: Array) -> Array:
            t = self.oriented(case, factor + np.eye(case.n) * (case.family == _UNIT[1]))
            t = adjoint(t) if "adjoint" in case.flags else t
            return rough_product(t.swapaxes(1, 2) if "right" in case.flags else t, x)

        b = factors.right_hand_sides(case, members, pivots, draws, apply)
        return (b.swapaxes(1, 2) if "right" in case.flags else b,)

    def read(self, case: Case, contract: Contract) -> Array | None:
        half = read_half(case, contract.reads)
        return half & ~np.eye(case.n, dtype=bool) if half is not None and "unit" in case.flags else half

    def forms(self, case: Case) -> tuple[Form, ...]:
        shape = case.n, case.columns or 1
        return (Form(shape[::-1] if "right" in case.flags else shape, case.dtype),)

    def settings(self, trial: Trial) -> dict[str, Any]:
        return self.options(trial.case) | factors.allowances(trial.case)

    # fmt: off
    def cases(self, suite: str) -> Iterator[Case]:
        if suite == "huge":
            return
        block = Blocks(self.families, family=("dense-factor",), operation=(self.name,), flags=_WAYS,
                       columns=(1, 2, 3, 17), triangle=tuple(Triangle))
        good = [name for name, f in self.families.items() if f.truth is Truth.FACTORS and not f.once]
        good = [name for name in good if name not in _UNIT]
        bad = [name for name, f in self.families.items() if f.truth is Truth.FAILS]
        yield from block("flags dtype triangle", "n flags", "n batch", "flags columns", "flags batch",
                         n=(1, 2, 3, 8, 17, 32, 33, 64, 65), batch=((), (3,)))
        yield from block("n triangle", "flags batch", n=(128, 129, 257, 513), batch=FEW,
                         dtype=("float32", "complex64"))
        yield from block("layout triangle", "layout columns", layout=STRIDED,
                         n=(3, 8), columns=(2, 3), batch=BATCHES)
        yield from block("n flags", n=(8,), columns=(8,), batch=FEW)
        yield from block("n columns", "columns batch", n=(2, 64), columns=(65, 257, 1025), batch=FEW)
        yield from block("n batch", n=(0, 3), batch=((), (0,), (9,), (300,)))
        yield from block("flags", family=("many-factors",), n=(2,), batch=((2,),), columns=(524_281,),
                         dtype=("float32",), flags=_SIDES[:2])
        yield from block("batch", family=("many-factors",), n=(2,), batch=((65537,),), columns=(1,),
                         dtype=("float32",), flags=_SIDES[:1])
        yield from block("family flags", "family dtype", "family n", "family batch", family=good,
                         flags=_SIDES, n=(3, 8, 64), columns=(3,), batch=((), (3,)))
        yield from block("family flags", family=good, flags=_SIDES[1:], n=(8,), columns=(3,), batch=((),),
                         dtype=("complex64",))
        yield from block("flags", family=_UNIT[1:], flags=_WAYS[len(_SIDES):], n=(3, 8), batch=FEW)
        yield from block("layout", layout=STRIDED, n=(8,), columns=(1,), batch=((),), flags=_SIDES[:1])
        yield from block("flags", family=("ill-conditioned",), flags=_SIDES, n=(8,), columns=(3,),
                         batch=((3,),), dtype=("float64",))
        yield from block("family defect", "family flags", "family batch", family=bad, flags=_SIDES,
                         defect=[(1, 1), (3, 2), (8, 8), (64, 33)], batch=((), (3,)))
        yield from block("scenario batch", "scenario n", scenario=ORDERING, n=(8, 64), batch=((), (3,)))
        if suite == "full":
            yield from block("n flags triangle", "n dtype", "n columns", n=around(16, 32, 64, 128, 256),
                             columns=(1, 5, 64, 129), batch=((), (3,)))
            yield from block("layout flags", "layout n", layout=EVERY, n=(5, 33, 65), batch=BATCHES)
            yield from block("family n flags", family=good, flags=_SIDES, n=(17, 129), batch=FEW)
            yield from block("family n", family=("dense-factor", "equicorrelated-factor"), flags=_SIDES,
                             n=(1024, 2049), batch=((),), dtype=("float32",))
    # fmt: on
