"""What a target promises. The judge holds it to this and to nothing more."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from chol_conformance.model.case import DTYPES, Operation, Scenario, Triangle

ASPECTS = ("square", "tall", "wide")


class Reads(StrEnum):
    """Which half of the input is read."""

    NAMED = "named"
    LOWER = "lower"
    BOTH = "both"


class Failure(StrEnum):
    """How a matrix that is not positive definite is signalled."""

    REPORTS = "reports"  # by `info` or by raising, whichever it likes
    INFO = "info"
    RAISES = "raises"
    NAN = "nan"  # by NaN in that member's factor
    UNDEFINED = "undefined"  # no promise: the behaviour is recorded, not judged


class NonFinite(StrEnum):
    """What is promised for NaN or Inf in the input."""

    NAN_FAILS = "nan-fails"  # LAPACK: a NaN pivot is a failure; an infinite one may pass
    FAILS = "fails"  # a pivot that is not finite is a failure
    REJECTS = "rejects"  # the call is refused, even when they lie in the unread half
    UNDEFINED = "undefined"


@dataclass(frozen=True, slots=True)
class Contract:
    """The defaults are LAPACK's contract, with batches and a zeroed other triangle."""

    dtypes: tuple[str, ...] = DTYPES
    triangles: tuple[Triangle, ...] = tuple(Triangle)
    operations: tuple[Operation, ...] = (Operation.FACTOR,)
    scenarios: tuple[Scenario, ...] = (Scenario.PLAIN,)
    batches: bool = True
    empty_batches: bool = True
    max_n: int | None = None
    reads: Reads = Reads.NAMED
    factor_reads: Reads = Reads.NAMED  # of the factor, in solve and inverse; BOTH needs its zeros
    failure: Failure = Failure.REPORTS
    non_finite: NonFinite = NonFinite.NAN_FAILS
    zeroes_other_triangle: bool = True
    ignores_imaginary_diagonal: bool = False
    keeps_leading_block: bool = True  # after a failure at pivot k, the first k-1 rows are the true factor
    fills_failure_with_nan: bool = False  # ... and the rest of the triangle is NaN
    repeatable: bool = True  # the same call gives the same bits
    empty_matrices: bool = True
    aspects: tuple[str, ...] = ASPECTS  # of the matrices that it takes
    broadcasts: bool = False  # a solve takes a vector, or one operand for a whole batch; else that is tried
    lacks: tuple[str, ...] = ()  # flags of a case that it does not take, such as "right"
    departures: tuple[tuple[Operation, Contract], ...] = ()  # for operations that promise otherwise

    def of(self, operation: Operation) -> Contract:
        """What is promised for one operation."""
        return next((contract for name, contract in self.departures if name is operation), self)

    def including(self, *operations: str, **changes: Any) -> Contract:
        """With these operations too, which promise the same but for `changes`."""
        names = tuple(map(Operation, operations))
        kept = tuple(each for each in self.departures if each[0] not in names)
        added = tuple(
            (name, replace(self.of(name), operations=(name,), departures=(), **changes)) for name in names
        )
        return replace(
            self, operations=tuple(dict.fromkeys(self.operations + names)), departures=kept + added
        )
