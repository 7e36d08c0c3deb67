"""The properties by which a set of cases can be described, and the words for them.

A set of cases is an integer whose bits stand for the cases, which makes intersecting and counting cheap.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chol_conformance.comparison.history import History
from chol_conformance.model.case import DTYPES, Triangle

AT_LAST = "at the last pivot"

_LONGEST_LIST = 4
_SMALLEST_BLOCK = 16


def bits(positions: Iterable[int], size: int) -> int:
    """The set that holds `positions`, out of `size` cases."""
    flags = bytearray(size // 8 + 1)
    for position in positions:
        flags[position >> 3] |= 1 << (position & 7)
    return int.from_bytes(flags, "little")


def log_choices(among: int, chosen: int) -> float:
    """The bits it takes to say which `chosen` of `among` things are meant."""
    return (math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)) / math.log(2)


@dataclass(frozen=True, slots=True)
class Condition:
    text: str
    cases: int
    cost: float  # in bits: what the condition must explain to be worth stating


class Facet:
    """A property whose values are names."""

    def __init__(
        self, histories: Sequence[History], value: Callable[[History], Any], form: str = "{}"
    ) -> None:
        positions = defaultdict(list)
        for position, history in enumerate(histories):
            positions[value(history)].append(position)
        positions.pop(None, None)
        self.cases = {value: bits(positions[value], len(histories)) for value in sorted(positions)}
        self._form = form
        self.values = functools.lru_cache(maxsize=64)(self._values)

    def _values(self, cases: int) -> list[Any]:
        return [value for value, having in self.cases.items() if having & cases]

    def having(self, values: Iterable[Any]) -> int:
        return sum(self.cases[value] for value in values)

    def is_listed(self, hits: int) -> bool:
        """Whether `hits` take so few values that a condition may name each."""
        return len(self.values(hits)) <= 2 * _LONGEST_LIST

    def conditions(self, hits: int, scope: int) -> Iterator[Condition]:
        """Ways to narrow `scope` that lose none of `hits`."""
        seen, possible = self.values(hits), self.values(scope)
        others = [value for value in possible if value not in seen]
        if not others:
            return
        cost = 2 + log_choices(len(possible), len(seen)) + min(len(seen), len(others))
        if len(seen) <= max(_LONGEST_LIST, len(others) * (len(seen) <= 2 * _LONGEST_LIST)):
            yield Condition(self.words(seen), self.having(seen), cost)
        elif len(others) <= _LONGEST_LIST:
            yield Condition("not " + self.words(others, "or"), ~self.having(others), cost)

    def extent(self, hits: int) -> Condition:
        """The values that `hits` take, whether or not they say anything about the cause."""
        seen = self.values(hits)
        return Condition(self.words(seen), self.having(seen), 0)

    def words(self, values: Sequence[Any], joiner: str = "or") -> str:
        *first, last = map(str, values)
        return self._form.format(f"{', '.join(first)} {joiner} {last}" if first else last)


class Targets(Facet):
    def conditions(self, hits: int, scope: int) -> Iterator[Condition]:
        yield self.extent(hits)


class Triangles(Facet):
    def words(self, values: Sequence[Any], joiner: str = "or") -> str:
        return "both triangles" if set(values) >= set(Triangle) else " or ".join(values)


class Dtypes(Facet):
    def words(self, values: Sequence[Any], joiner: str = "or") -> str:
        classes = {DTYPES: "all dtypes", DTYPES[:2]: "real dtypes", DTYPES[2:]: "complex dtypes"}
        ordered = tuple(sorted(values, key=DTYPES.index))
        return classes.get(ordered) or super().words(ordered)


class Numbers(Facet):
    """A property whose values are ordered, and where powers of two are the edges of blocks."""

    def conditions(self, hits: int, scope: int) -> Iterator[Condition]:
        seen, possible = self.values(hits), self.values(scope)
        if hits & ~self.having(seen):
            return
        each = 1 + math.log2(len(possible))
        ends = (seen[0] > possible[0]) + (seen[-1] < possible[-1])
        yield replace(self._span(seen), cost=3 + each * ends)
        if len(seen) <= _LONGEST_LIST:
            yield replace(super().extent(hits), cost=2 + each * len(seen))
        if edges := self._edges(seen):
            yield replace(self.extent(hits) if len(seen) <= _LONGEST_LIST else edges, cost=6 + each)

    def extent(self, hits: int) -> Condition:
        seen = self.values(hits)
        return super().extent(hits) if len(seen) <= _LONGEST_LIST else self._edges(seen) or self._span(seen)

    def _span(self, seen: Sequence[int]) -> Condition:
        low, high = seen[0], seen[-1]
        text = self._form.format(f"{low} to {high}" if low < high else low)
        return Condition(text, self.having(value for value in self.cases if low <= value <= high), 0)

    def _edges(self, seen: Sequence[int]) -> Condition | None:
        """Values that all lie at the same side of a block's edge."""
        for remainder, where in ((0, "at"), (1, "one past"), (-1, "one short of")):
            divisor = math.gcd(*(value - remainder for value in seen))
            block = divisor & -divisor
            if block >= _SMALLEST_BLOCK and len(seen) > 1:
                span = self._span(seen)
                cases = self.having(value for value in self.cases if (value - remainder) % block == 0)
                return Condition(f"{span.text} {where} multiples of {block}", span.cases & cases, 0)
        return None


class Facets:
    """Every facet of some histories."""

    def __init__(self, histories: Sequence[History]) -> None:
        self.target = Targets(histories, lambda h: h.target)
        operation = Facet(histories, lambda h: h.case.operation, "{} only")
        truth = Facet(histories, lambda h: h.truth, "{} input")
        self.family = Facet(histories, lambda h: h.case.family)
        pivot = Numbers(histories, lambda h: h.case.pivot, "pivot {}")
        self.last = Facet(histories, _place_of_pivot)
        self.triangle = Triangles(histories, lambda h: h.case.triangle or "full matrix")
        self.dtype = dtype = Dtypes(histories, lambda h: h.case.dtype)
        self.n = Numbers(histories, lambda h: h.case.n, "n = {}")
        aspect = Facet(histories, lambda h: h.case.aspect, "{} matrices")
        flags = Facet(
            histories, lambda h: "".join(f"+{flag}" for flag in h.case.flags) or "no flag", "with {}"
        )
        batching = Facet(histories, lambda h: "batches" if h.case.batch else "single matrices")
        members = Numbers(histories, lambda h: math.prod(h.case.batch), "batch size {}")
        layout = Facet(histories, lambda h: h.case.layout, "{} layout")
        scenario = Facet(histories, lambda h: h.case.scenario, "{} call")

        matrix = (
            operation,
            flags,
            truth,
            self.family,
            pivot,
            self.last,
            self.triangle,
            dtype,
            aspect,
            self.n,
        )
        self.in_reading_order = (self.target, *matrix, batching, members, layout, scenario)
        self.always_stated = (self.target, self.triangle, dtype, self.n)
        self.dividing = (operation, truth, self.family, self.triangle, dtype, batching, scenario)


def _place_of_pivot(history: History) -> str:
    return AT_LAST if history.case.pivot == history.case.n else f"not {AT_LAST}"
