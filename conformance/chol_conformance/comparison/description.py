"""Saying in a line or a few which cases are affected.

The suite is a covering design, so a few cases agree in many properties by chance. The description chosen is
the shortest in the sense of information theory: a condition is stated only if it saves more bits, in pointing
out the affected cases (hits) among the rest (misses), than it takes to state. Every hit meets the conditions
of some line.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from chol_conformance.comparison.facets import AT_LAST, Condition, Facet, Facets, log_choices

Conditions = dict[Facet, Condition]

_MOST_LINES = 5
# A further line must shorten the description to this fraction, and then by this many bits.
_LINE_GAIN, _LINE_COST = 0.85, 10
_PATTERN = 4  # fewer cases than this agree in anything by chance


def describe(facets: Facets, hits: int, misses: int, *, briefly: bool = False) -> dict[int, Conditions]:
    """Divide `hits` into parts, each with the conditions that describe it. `briefly` spares the search."""
    search = _Search(facets, misses)
    parts = [hits]
    if not briefly and meeting(search.fit(hits), misses):
        targets = search.join_twins(hits & cases for cases in facets.target.cases.values())
        parts = search.join(search.join_twins(piece for part in targets for piece in search.split(part)))
    return {piece: stated for part in parts for piece, stated in search.by_targets(part)}


def meeting(conditions: Conditions, cases: int) -> int:
    """Those of `cases` that meet all the conditions."""
    for condition in conditions.values():
        cases &= condition.cases
    return cases


class _Search:
    def __init__(self, facets: Facets, misses: int) -> None:
        self._facets = facets
        self._misses = misses
        self.fit = functools.cache(self._fit)
        self.state = functools.cache(self._state)

    def split(self, part: int, depth: int = 2) -> list[int]:
        """Split in two, and again, while two parts are described better than one."""
        if not depth or not meeting(self.fit(part), self._misses):
            return [part]
        best = max(((half, part & ~half) for half in self._halves(part)), key=self._saving, default=None)
        if best is None or self._saving(best) <= 0:
            return [part]
        return [piece for half in best for piece in self.split(half, depth - 1)]

    def join(self, parts: list[int]) -> list[int]:
        """Join the parts that are not worth a line each."""
        while len(parts) > 1:
            pairs = sorted(combinations(parts, 2), key=self._saving)
            pair = next((pair for pair in pairs if self._saving(pair) <= 0 and not self._blurs(pair)), None)
            if pair is None and len(parts) <= _MOST_LINES:
                break
            pair = pair or pairs[0]
            parts = [part for part in parts if part not in pair] + [sum(pair)]
        return parts

    def join_twins(self, parts: Iterable[int]) -> list[int]:
        """A shortcut: parts of one size and one description, but for their targets, need no trial."""
        twins: dict[tuple[int, frozenset[str]], int] = defaultdict(int)
        for part in filter(None, parts):
            _, *conditions = self.fit(part).values()
            twins[part.bit_count(), frozenset(condition.text for condition in conditions)] |= part
        return list(twins.values())

    def by_targets(self, part: int) -> Iterator[tuple[int, Conditions]]:
        """One line, or several if it would name a target together with input on which that one is sound."""
        stated, facets = self.state(part), self._facets
        strays = meeting(stated, self._misses)
        named = [facet for facet in facets.dividing if facet in stated and facet.is_listed(part)]
        alike: dict[tuple[object, ...], int] = defaultdict(int)
        for cases in facets.target.cases.values():
            if own := part & cases:
                spared = [
                    (facet, value)
                    for facet in named
                    for value in facet.values(strays & cases)
                    if facet.cases[value] & part and not facet.cases[value] & own
                ]
                alike[bool(strays & cases), *spared] |= own
        if len(alike) == 1:
            yield part, stated
            return
        for piece in alike.values():
            yield piece, stated | {facet: facet.extent(piece) for facet in (facets.target, facets.n, *named)}

    def _halves(self, hits: int) -> Iterator[int]:
        for facet in self._facets.dividing:
            parts = sorted((hits & cases for cases in facet.cases.values()), key=int.bit_count, reverse=True)
            yield from (part for part in parts[:6] if 1 < part.bit_count() < hits.bit_count() - 1)

    def _saving(self, pair: tuple[int, int]) -> float:
        """Of describing two parts apart."""
        one, other, both = (self._cost(part, self.fit(part)) for part in (*pair, sum(pair)))
        return _LINE_GAIN * both - one - other - _LINE_COST

    def _blurs(self, pair: tuple[int, int]) -> bool:
        """Whether one line would blame a routine for a triangle in which it is sound."""
        one, other = (self._facets.triangle.values(part) for part in pair)
        return (
            one != other
            and min(part.bit_count() for part in pair) >= _PATTERN
            and self._facets.target.values(pair[0]) != self._facets.target.values(pair[1])
            and meeting(self.state(sum(pair)), self._misses) != 0
        )

    def _cost(self, hits: int, conditions: Conditions) -> float:
        count, strays = hits.bit_count(), meeting(conditions, self._misses).bit_count()
        return log_choices(count + strays, count) + sum(condition.cost for condition in conditions.values())

    def _fit(self, hits: int) -> Conditions:
        """Add the condition that saves the most until none saves any; then drop those made redundant."""
        cost = functools.partial(self._cost, hits)
        chosen: Conditions = {self._facets.target: self._facets.target.extent(hits)}
        while strays := meeting(chosen, self._misses):
            longer = (
                chosen | {facet: condition}
                for facet in self._facets.in_reading_order
                if facet not in chosen
                for condition in facet.conditions(hits, hits | strays)
            )
            best = min([chosen, *longer], key=cost)
            if best is chosen:
                break
            chosen = best
        for facet in list(chosen)[1:]:
            chosen = min(chosen, _without(chosen, facet), key=cost)
        return chosen

    def _state(self, hits: int) -> Conditions:
        """What a reader always wants to know, and those of the fitted conditions that add to it."""
        facets, fitted = self._facets, self.fit(hits)
        stated: Conditions = {
            facet: fitted.get(facet) or facet.extent(hits) for facet in facets.always_stated
        }
        if len(facets.family.values(hits)) <= 2:
            stated[facets.family] = facets.family.extent(hits)
        if facets.last.values(hits) == [AT_LAST] and len(facets.n.values(hits)) >= _PATTERN - 1:
            stated[facets.last] = facets.last.extent(hits)
        optional = [facet for facet in fitted if facet not in stated]
        stated = fitted | stated
        for facet in optional:
            if meeting(_without(stated, facet), self._misses) == meeting(stated, self._misses):
                del stated[facet]
        return stated


def _without(conditions: Conditions, facet: Facet) -> Conditions:
    return {other: condition for other, condition in conditions.items() if other is not facet}
