"""Cases with one cause, gathered into a group."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from chol_conformance import explanations
from chol_conformance.comparison.changes import fault
from chol_conformance.comparison.description import describe, meeting
from chol_conformance.comparison.facets import Facets, bits
from chol_conformance.comparison.history import Change, Clause, Group, History, Kind
from chol_conformance.records import Record


class Population:
    """The cases among which groups are described."""

    def __init__(self, histories: Sequence[History]) -> None:
        self._histories = histories
        self._facets = Facets(histories)

    def group(
        self, change: Change, step: tuple[int, int] | None, hits: Sequence[int], eligible: Iterable[int]
    ) -> Group:
        """The group of the histories at positions `hits`, of the `eligible` that could be in it."""
        facets, size = self._facets, len(self._histories)
        affected = bits(hits, size)
        misses = bits(eligible, size) & ~affected
        clauses = [
            Clause(
                targets=tuple(filter(None, facets.target.values(part))),
                conditions=tuple(
                    stated[facet].text for facet in facets.in_reading_order[1:] if facet in stated
                ),
                hits=part.bit_count(),
                among=(part | meeting(stated, misses)).bit_count(),
                dtypes=tuple(facets.dtype.values(part)),
            )
            for part, stated in describe(facets, affected, misses, briefly=change.kind is Kind.BITS).items()
        ]
        clauses.sort(key=lambda clause: (-clause.hits, clause.targets))
        histories = tuple(self._histories[position] for position in hits)
        return Group(change, step, histories, tuple(clauses), min(histories, key=_complexity))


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
        explained = explanations.fold(record.faults)
        for result in record.results:
            if result.status.is_fault:
                change = fault(Kind.KNOWN if result.known else Kind.FAILURE, result)
                if explanation := explained.get(result):
                    change = replace(change, title=explanation.cause, explanation=explanation)
                causes[change].append(len(histories))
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
