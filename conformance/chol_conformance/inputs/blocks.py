"""Blocks of cases, from which each operation builds its suites.

A block names its factors, then the groups of them whose every combination must occur.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chol_conformance.inputs.covering import Combination, cover
from chol_conformance.inputs.family import Family
from chol_conformance.inputs.layouts import LAYOUTS
from chol_conformance.model.case import DTYPES, Case, Scenario

BATCHES = ((), (1,), (3,), (2, 3), (2, 1, 2))
FEW = ((), (2,))
EVERY = tuple(LAYOUTS)
STRIDED = EVERY[1:]  # all but plain C order
ORDERING = (Scenario.STREAM, Scenario.GRAPH, Scenario.THREADS)


def around(*sizes: int) -> tuple[int, ...]:
    return tuple(n + step for n in sizes for step in (-1, 0, 1))


def last(*sizes: int) -> list[tuple[int, int]]:
    """Values of `defect` that put it in the last place."""
    return [(n, n) for n in sizes]


class Blocks:
    """Makes blocks of one operation's cases. `defaults` are the values of factors that a block leaves out."""

    def __init__(self, families: Mapping[str, Family], **defaults: Sequence[Any]) -> None:
        self._families = families
        triangles = {"triangle": defaults.pop("triangle")}
        self._defaults = {**defaults, "layout": ("c",), "dtype": DTYPES, **triangles}

    def __call__(self, *groups: str, **factors: Sequence[Any]) -> Iterator[Case]:
        """Factors are fields of `Case`; or `defect`, which is (n, pivot); or `shape`, which is (m, n)."""
        factors |= {name: values for name, values in self._defaults.items() if name not in factors}
        most_axes = max(map(len, factors["batch"]))
        factors["layout"] = [name for name in factors["layout"] if LAYOUTS[name].batch_axes <= most_axes]
        for fields in cover(factors, groups, self._fits):
            if "defect" in fields:
                fields["n"], fields["pivot"] = fields.pop("defect")
            if "shape" in fields:
                m, fields["n"] = fields.pop("shape")
                fields["m"] = None if m == fields["n"] else m
            yield Case(**fields)

    def _fits(self, fields: Combination) -> bool:
        if (
            "layout" in fields
            and "batch" in fields
            and len(fields["batch"]) < LAYOUTS[fields["layout"]].batch_axes
        ):
            return False
        if "family" in fields and "defect" in fields:
            n, pivot = fields["defect"]
            return pivot in self._families[fields["family"]].pivots(n)
        return True
