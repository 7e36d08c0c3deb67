"""A case made real."""

from __future__ import annotations

from dataclasses import dataclass

from chol_conformance.inputs.family import Family
from chol_conformance.model.case import Case, Truth
from chol_conformance.model.outcome import Array, Call

VERY_LARGE = 2**26  # elements; from here on a case is one call, with no variants


@dataclass(frozen=True, slots=True)
class Trial:
    """The calls that a target is given, and what is known about their right answers."""

    case: Case
    truth: Truth
    calls: tuple[Call, ...]
    digest: str  # of the values, whatever the layout and the contract
    pivots: Array  # for each member in C order: the first pivot that may fail, or 0 if none may
    family: Family | None  # None for a user's own matrix
    stacks: tuple[Array, ...]  # the plain call's operands: for each, one matrix for every member
    wrong_alone: bool = False  # the target gets the good members wrong with no bad one beside them too

    @property
    def sharp(self) -> bool:
        return self.family is not None and self.family.sharp

    def members(self, operand: int = 0) -> Array:
        return self.stacks[operand]
