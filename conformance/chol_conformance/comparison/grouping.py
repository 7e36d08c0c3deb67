"""Saying in a line which cases share a cause.

The suite is a covering design, so a few cases agree in many properties by chance. The description chosen is
the shortest in the sense of information theory: a condition is stated only if it saves more bits, in pointing
out the affected cases among the rest, than it takes to state. Every affected case meets the description, and
the count beside it says how many others do.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from chol_conformance.comparison.changes import fault
from chol_conformance.comparison.facets import Condition, Facet, Facets, bits, log_choices
from chol_conformance.comparison.history import Change, Clause, Group, History, Kind
from chol_conformance.records import Record

_MOST_CLAUSES = 4
_CLAUSE_COST = 14  # bits; a further line must tell the reader this much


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
        """Split the cases in two, and again, for as long as that shortens their description."""
        fits = [self._fit(hits, misses)]
        splits = {hits: self._best_split(fits[0], misses)}
        while len(fits) < _MOST_CLAUSES:
            fit = max(fits, key=lambda fit: splits[fit.hits][0])
            saving, halves = splits[fit.hits]
            if saving <= _CLAUSE_COST:
                break
            fits = [other for other in fits if other is not fit] + halves
            splits |= {half.hits: self._best_split(half, misses) for half in halves}
        return fits

    def _best_split(self, fit: _Fit, misses: int) -> tuple[float, list[_Fit]]:
        best: tuple[float, list[_Fit]] = (0, [])
        if _meeting(fit.conditions.values(), misses):
            for part in self._parts(fit.hits):
                halves = [self._fit(part, misses), self._fit(fit.hits & ~part, misses)]
                saving = fit.cost - sum(half.cost for half in halves)
                if saving > best[0]:
                    best = (saving, halves)
        return best

    def _parts(self, hits: int) -> Iterator[int]:
        tried = {0, hits}
        for facet in self._facets.dividing:
            parts = sorted((hits & cases for cases in facet.cases.values()), key=int.bit_count, reverse=True)
            # Targets that behave alike have about as many hits, so they are neighbours in this order.
            leading = [sum(parts[:count]) for count in range(2, len(parts))] * (facet is self._facets.target)
            for part in parts[:6] + leading:
                if part not in tried:
                    tried |= {part, hits & ~part}
                    yield part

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
    return (case.n < 3 or not members, members > 1, case.n, case.layout != "c", len(case.id), case.id)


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
