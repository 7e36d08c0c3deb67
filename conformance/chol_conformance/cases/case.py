"""A case: the recipe for one input, and its stable id."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import StrEnum

from chol.errors import InputError

DTYPES = ("float32", "float64", "complex64", "complex128")


class Triangle(StrEnum):
    LOWER = "lower"
    UPPER = "upper"


class Operation(StrEnum):
    FACTOR = "factor"
    SOLVE = "solve"
    INVERSE = "inverse"


class Scenario(StrEnum):
    """The circumstances of the call."""

    PLAIN = "plain"
    STREAM = "stream"  # on a non-default stream, behind input that arrives late
    GRAPH = "graph"  # captured on other data, then replayed on the input
    THREADS = "threads"  # from two threads at once, each on its own stream
    IN_PLACE = "in-place"  # the output is the input
    OVERLAP = "overlap"  # the output partly overlaps the input


class Truth(StrEnum):
    """What the construction of an input proves about it."""

    FACTORS = "must-factor"
    FAILS = "must-fail"
    BORDERLINE = "borderline"


_ID = re.compile(
    r"(?:(?P<operation>solve|inverse)(?P<columns>\d+)?:)?(?P<family>[^/@]+)(?:@(?P<pivot>\d+))?"
    rf"/n(?P<n>\d+)/(?:single|b(?P<batch>\d+(?:x\d+)*))/(?P<dtype>{'|'.join(DTYPES)})"
    rf"/(?P<triangle>lower|upper)/(?P<layout>[^/]+)(?:/(?P<scenario>{'|'.join(Scenario)}))?",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Case:
    """Plain data: families and layouts are held by name, so a record opens whatever names it holds."""

    family: str
    n: int
    batch: tuple[int, ...] = ()
    dtype: str = "float64"
    triangle: Triangle = Triangle.LOWER
    layout: str = "c"
    pivot: int | None = None  # 1-based position of the defect, in families that plant one
    operation: Operation = Operation.FACTOR
    columns: int | None = None  # right-hand sides of a solve
    scenario: Scenario = Scenario.PLAIN

    @property
    def id(self) -> str:
        """Such as `negative-pivot@64/n64/single/float32/lower/c`. It needs no quoting in a shell."""
        columns = "" if self.columns is None else self.columns
        operation = "" if self.operation is Operation.FACTOR else f"{self.operation}{columns}:"
        pivot = "" if self.pivot is None else f"@{self.pivot}"
        batch = "b" + "x".join(map(str, self.batch)) if self.batch else "single"
        scenario = "" if self.scenario is Scenario.PLAIN else f"/{self.scenario}"
        return (
            f"{operation}{self.family}{pivot}/n{self.n}/{batch}/{self.dtype}"
            f"/{self.triangle}/{self.layout}{scenario}"
        )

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
            triangle=Triangle(match["triangle"]),
            layout=match["layout"],
            pivot=int(match["pivot"]) if match["pivot"] else None,
            operation=Operation(match["operation"] or "factor"),
            columns=int(match["columns"]) if match["columns"] else None,
            scenario=Scenario(match["scenario"] or "plain"),
        )
