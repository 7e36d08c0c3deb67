"""Saying in a line which cases share a cause.

The suite is a covering design, so a few cases agree in many properties by chance. The description chosen is
the shortest in the sense of information theory: a condition is stated only if it saves more bits, in pointing
out the affected cases among the rest, than it takes to state. Every affected case meets the description, and
the count beside it says how many others do.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from chol_conformance.comparison.changes import fault
from chol_conformance.comparison.facets import Condition, Facet, Facets, bits, log_choices
from chol_conformance.comparison.history import Change, Clause, Group, History, Kind
from chol_conformance.records import Record

_MOST_CLAUSES = 4
# A further line must shorten the description to this fraction, and then by this many bits.
_CLAUSE_GAIN, _CLAUSE_COST = 0.85, 10


@dataclass(frozen=True, slots=True)
class _Fit:
    hits: int
    conditions: dict[Facet, Condition]
    cost: float


class Population:
    """The cases among which groups are described."""

    def __init__(self, histories: Sequence[History]) -> None:
        self._histories = histories
        self._facets = Facets(histories)

    def group(
        self, change: Change, step: tuple[int, int] | None, hits: Sequence[int], eligible: Iterable[int]
    ) -> Group:
        """The group of the histories at positions `hits`, of the `eligible` that could be in it."""
        size = len(self._histories)
        affected = bits(hits, size)
        scope = affected | bits(eligible, size)
        fits = self._divide(affected, scope & ~affected)
        clauses = [self._clause(fit, hits, affected, scope) for fit in fits]
        clauses.sort(key=lambda clause: (-clause.hits, clause.targets))
        return Group(change, step, tuple(self._histories[position] for position in hits), tuple(clauses))

    def _divide(self, hits: int, misses: int) -> list[_Fit]:
        """Take together the targets that behave alike, then split what is described better in two parts."""
        fit = functools.cache(lambda part: self._fit(part, misses))
        whole = fit(hits)
        if not _meeting(whole.conditions.values(), misses):
            return [whole]
        alike: dict[tuple[str, ...], int] = defaultdict(int)
        for cases in self._facets.target.cases.values():
            if part := hits & cases:
                alike[tuple(condition.text for condition in fit(part).conditions.values())[1:]] |= part
        parts = list(alike.values())

        def saving(one: int, other: int) -> float:
            """Of describing two sets of cases apart."""
            return _CLAUSE_GAIN * fit(one | other).cost - fit(one).cost - fit(other).cost - _CLAUSE_COST

        while len(parts) > 1:
            pair = min(combinations(parts, 2), key=lambda pair: saving(*pair))
            if saving(*pair) > 0 and len(parts) <= _MOST_CLAUSES:
                break
            parts = [part for part in parts if part not in pair] + [sum(pair)]
        while len(parts) < _MOST_CLAUSES:
            loose = (part for part in parts if _meeting(fit(part).conditions.values(), misses))
            halves = [(half, part & ~half) for part in loose for half in self._halves(part)]
            best = max(halves, key=lambda pair: saving(*pair), default=None)
            if best is None or saving(*best) <= 0:
                break
            parts = [part for part in parts if part != sum(best)] + list(best)
        return [fit(part) for part in parts]

    def _halves(self, hits: int) -> Iterator[int]:
        for facet in self._facets.dividing:
            parts = sorted((hits & cases for cases in facet.cases.values()), key=int.bit_count, reverse=True)
            yield from (part for part in parts[:6] if 1 < part.bit_count() < hits.bit_count() - 1)

    def _fit(self, hits: int, misses: int) -> _Fit:
        """Add the condition that saves the most until none saves any; then drop those made redundant."""
        count = hits.bit_count()

        def cost(conditions: dict[Facet, Condition]) -> float:
            strays = _meeting(conditions.values(), misses).bit_count()
            return log_choices(count + strays, count) + sum(each.cost for each in conditions.values())

        chosen: dict[Facet, Condition] = {self._facets.target: self._facets.target.extent(hits)}
        while strays := _meeting(chosen.values(), misses):
            options = [
                (
                    log_choices(count + (strays & condition.cases).bit_count(), count) + condition.cost,
                    f,
                    condition,
                )
                for f in self._facets.in_reading_order
                if f not in chosen
                for condition in f.conditions(hits, hits | strays)
            ]
            best = min(options, key=lambda option: option[0], default=None)
            if best is None or best[0] >= log_choices(count + strays.bit_count(), count):
                break
            chosen[best[1]] = best[2]
        for facet in list(chosen)[1:]:
            fewer = {other: condition for other, condition in chosen.items() if other is not facet}
            chosen = min(chosen, fewer, key=cost)
        return _Fit(hits, chosen, cost(chosen))

    def _clause(self, fit: _Fit, positions: Sequence[int], affected: int, scope: int) -> Clause:
        facets = self._facets
        stated = {facet: facet.extent(fit.hits) for facet in facets.always_stated} | fit.conditions
        if len(facets.family.values(fit.hits)) <= 3:
            stated[facets.family] = facets.family.extent(fit.hits)
        members = (self._histories[position] for position in positions if fit.hits >> position & 1)
        return Clause(
            targets=tuple(filter(None, facets.target.values(fit.hits))),
            conditions=tuple(stated[facet].text for facet in facets.in_reading_order[1:] if facet in stated),
            hits=_meeting(stated.values(), affected).bit_count(),
            among=_meeting(stated.values(), scope).bit_count(),
            example=min(members, key=_complexity),
        )


def _meeting(conditions: Iterable[Condition], cases: int) -> int:
    for condition in conditions:
        cases &= condition.cases
    return cases


def _complexity(history: History) -> tuple[object, ...]:
    """The example is the simplest case that is large enough to make a picture."""
    case = history.case
    members = math.prod(case.batch)
    return (
        case.n < 3 or not members,
        bool(case.batch),
        members > 1,
        case.n,
        case.layout != "c",
        case.pivot is not None,
        len(case.family),
    )


def group_faults(records: Sequence[Record]) -> list[Group]:
    """The faults of one run by cause, the unexpected ones first."""
    histories: list[History] = []
    causes: dict[Change, list[int]] = defaultdict(list)
    for record in records:
        for result in record.results:
            if result.status.is_fault:
                causes[fault(Kind.KNOWN if result.known else Kind.FAILURE, result)].append(len(histories))
            histories.append(History(record.target, result.case, result.truth, (result,)))
    if not causes:
        return []
    population = Population(histories)
    ran = [position for position, history in enumerate(histories) if history.judged()]
    return in_order(population.group(change, None, hits, ran) for change, hits in causes.items())


def in_order(groups: Iterable[Group]) -> list[Group]:
    """By kind; within a kind, what stopped or started factoring comes first."""
    kinds = list(Kind)

    def rank(group: Group) -> tuple[object, ...]:
        change = group.change
        flip = change.flip.value if change.flip else ""
        return (
            kinds.index(change.kind),
            flip != "stopped",
            not flip,
            group.step or (),
            -len(group.histories),
        )

    return sorted(groups, key=rank)
