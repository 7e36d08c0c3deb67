"""A case: the recipe for one input, and its stable id."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import cast

from chol.errors import InputError

DTYPES = ("float32", "float64", "complex64", "complex128")


class Triangle(StrEnum):
    LOWER = "lower"
    UPPER = "upper"


class Operation(StrEnum):
    """An operation's name. Any name is valid, so that a record opens whatever names it holds.

    The three that the solver `chol` has, and that `bench` times, are also constants.
    """

    FACTOR = "factor"
    SOLVE = "solve"
    INVERSE = "inverse"

    @classmethod
    def _missing_(cls, value: object) -> Operation | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_ = member._value_ = value
        return cast(Operation, cls._value2member_map_.setdefault(value, member))

    def __reduce_ex__(self, protocol: object) -> tuple[type[Operation], tuple[str]]:
        return Operation, (self.value,)


class Scenario(StrEnum):
    """The circumstances of the call."""

    PLAIN = "plain"
    STREAM = "stream"  # on a non-default stream, behind input that arrives late
    GRAPH = "graph"  # captured on other data, then replayed on the input
    THREADS = "threads"  # from two threads at once, each on its own stream
    IN_PLACE = "in-place"  # the output is the input
    OVERLAP = "overlap"  # the output partly overlaps the input


ALIASING = (Scenario.IN_PLACE, Scenario.OVERLAP)


class Truth(StrEnum):
    """What the construction of an input proves about it."""

    FACTORS = "must-factor"
    FAILS = "must-fail"
    BORDERLINE = "borderline"


_ID = re.compile(
    r"(?:(?P<operation>[a-z-]+)(?P<columns>\d+)?(?P<flags>(?:\+[a-z-]+)*):)?"
    r"(?P<family>[^/@]+)(?:@(?P<pivot>\d+))?/n(?:(?P<m>\d+)x)?(?P<n>\d+)"
    rf"/(?:single|b(?P<batch>\d+(?:x\d+)*))/(?P<dtype>{'|'.join(DTYPES)})"
    rf"/(?P<triangle>lower|upper|full)/(?P<layout>[^/]+)(?:/(?P<scenario>{'|'.join(Scenario)}))?",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Case:
    """Plain data: families and layouts are held by name, so a record opens whatever names it holds."""

    family: str
    n: int
    batch: tuple[int, ...] = ()
    dtype: str = "float64"
    triangle: Triangle | None = Triangle.LOWER  # None if the operation reads the full matrix
    layout: str = "c"
    pivot: int | None = None  # 1-based position of the defect, in families that plant one
    operation: Operation = Operation.FACTOR
    columns: int | None = None  # right-hand sides of a solve
    scenario: Scenario = Scenario.PLAIN
    m: int | None = None  # the number of rows, if it is not n
    flags: tuple[str, ...] = ()  # the operation's own switches

    @property
    def id(self) -> str:
        """Such as `negative-pivot@64/n64/single/float32/lower/c`. It needs no quoting in a shell."""
        columns = "" if self.columns is None else self.columns
        call = "+".join((f"{self.operation}{columns}", *self.flags))
        operation = "" if call == Operation.FACTOR else f"{call}:"
        size = self.n if self.m is None else f"{self.m}x{self.n}"
        pivot = "" if self.pivot is None else f"@{self.pivot}"
        batch = "b" + "x".join(map(str, self.batch)) if self.batch else "single"
        scenario = "" if self.scenario is Scenario.PLAIN else f"/{self.scenario}"
        return (
            f"{operation}{self.family}{pivot}/n{size}/{batch}/{self.dtype}"
            f"/{self.triangle or 'full'}/{self.layout}{scenario}"
        )

    @property
    def rows(self) -> int:
        return self.n if self.m is None else self.m

    @property
    def aspect(self) -> str:
        return "square" if self.rows == self.n else "tall" if self.rows > self.n else "wide"

    @property
    def upper(self) -> bool:
        return self.triangle is Triangle.UPPER

    @classmethod
    def parse(cls, text: str) -> Case:
        """The inverse of `id`."""
        match = _ID.fullmatch(text)
        if match is None:
            raise InputError(
                f"{text!r} is not a case id. Copy one from a report; "
                "they look like wishart/n64/b3x2/float32/lower/fortran."
            )
        return cls(
            family=match["family"],
            n=int(match["n"]),
            batch=tuple(map(int, match["batch"].split("x"))) if match["batch"] else (),
            dtype=match["dtype"],
            triangle=None if match["triangle"] == "full" else Triangle(match["triangle"]),
            layout=match["layout"],
            pivot=int(match["pivot"]) if match["pivot"] else None,
            operation=Operation(match["operation"] or "factor"),
            columns=int(match["columns"]) if match["columns"] else None,
            scenario=Scenario(match["scenario"] or "plain"),
            m=int(match["m"]) if match["m"] and int(match["m"]) != int(match["n"]) else None,
            flags=tuple((match["flags"] or "").split("+")[1:]),
        )
