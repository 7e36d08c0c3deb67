"""A family: a recipe for matrices, and what its construction proves about them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from chol_conformance.inputs.draws import Draws
from chol_conformance.model.case import Truth
from chol_conformance.model.outcome import Array


@dataclass(frozen=True, slots=True)
class Order:
    """What a family is asked for: `count` matrices of `m` rows and `n` columns, to be rounded to `dtype`."""

    draws: Draws
    count: int
    m: int
    n: int
    dtype: str
    pivots: Array  # for each member, the 1-based position of its defect, or 0
    hermitian: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.count, self.m, self.n

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)

    @property
    def maxexp(self) -> int:
        return int(np.finfo(self.dtype).maxexp)

    @property
    def tiny(self) -> float:
        """The least normal number."""
        return float(np.finfo(self.dtype).smallest_normal)

    @property
    def small(self) -> float:
        """The scale of LAPACK's tests near underflow: a quarter of the least normal number, over u."""
        return self.tiny / (2 * self.eps)

    @property
    def defects(self) -> tuple[Array, Array]:
        """The members that have a defect, and its 0-based position in each."""
        members = np.flatnonzero(self.pivots)
        return members, self.pivots[members] - 1


Maker = Callable[[Order], Array]


@dataclass(frozen=True, slots=True)
class Family:
    make: Maker
    truth: Truth = Truth.FACTORS
    first_pivot: int | None = None  # the earliest place for its defect; None if a case names none
    rows_after: int = 0  # how many rows must follow the defect
    several: bool = False  # many members have a defect, and not just one
    spares: bool = True  # ... but one in three has none
    sharp: bool = False  # rounding errors are known to add up like sqrt(n) here, and not like n
    signed_zeros: bool = False  # it means each -0.0 that it makes
    probes_state: bool = False  # small cases are also called between calls on other matrices
    twin: Callable[[Array], Array] | None = None  # from an operand, a look-alike to call the target on first
    sides_layout: str | None = None  # of the right-hand sides of a batch, whatever the case's layout
    once: bool = False  # it is for cases so long that they get no repeat and no junk
    plainer: str | None = None  # a family that is easier to read, for shrinking to try
    sizes: tuple[int, ...] | None = None  # the only sizes that it comes in

    def pivots(self, n: int) -> range:
        """The places for its defect in a matrix of size `n`."""
        return range(0) if self.first_pivot is None else range(self.first_pivot, n + 1 - self.rows_after)


class Families(dict[str, Family]):
    """Families by name."""

    def add(self, name: str, truth: Truth = Truth.FACTORS, **traits: Any) -> Callable[[Maker], Maker]:
        """A decorator for the function that makes the members. `traits` are fields of `Family`."""

        def register(make: Maker) -> Maker:
            self[name] = Family(make, truth, **traits)
            return make

        return register
