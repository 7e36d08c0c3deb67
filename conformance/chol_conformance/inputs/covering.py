"""A covering design: few rows that hold every combination of values for chosen groups of factors."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

Combination = dict[str, Any]


def cover(
    factors: Mapping[str, Sequence[Any]],
    groups: Sequence[str],
    allowed: Callable[[Combination], bool] = lambda _: True,
) -> Iterator[Combination]:
    """Yield rows until every allowed combination is in one, for each group of space-separated factor names.

    Each row starts from a combination that is still missing, and greedily takes the values that complete
    most others. Ties fall at random, from a fixed seed, which spreads the rows over combinations that no
    group asks for. `allowed` sees partial rows, and must admit only those that can be completed.
    """
    tie = random.Random(0).random  # the one method whose stream Python promises to keep
    wanted = [_Group(names.split(), factors, allowed) for names in groups]
    for group in wanted:
        rest = [name for name in factors if name not in group.names]
        completes = {
            name: [g for g in wanted if name in g.names and set(g.names) <= {*group.names, *rest[: i + 1]}]
            for i, name in enumerate(rest)
        }
        for row in sorted(group.missing.values(), key=lambda _: tie()):
            if group.key(row) not in group.missing:
                continue
            for name in rest:
                row[name] = _best(row, name, factors[name], completes[name], allowed, tie)
            for other in wanted:
                other.missing.pop(other.key(row), None)
            yield row


class _Group:
    def __init__(
        self, names: list[str], factors: Mapping[str, Sequence[Any]], allowed: Callable[[Combination], bool]
    ) -> None:
        self.names = names
        self.key = itemgetter(*names)
        combinations = itertools.product(*(factors[name] for name in names))
        rows = (dict(zip(names, values, strict=True)) for values in combinations)
        self.missing = {self.key(row): row for row in rows if allowed(row)}


def _best(
    row: Combination,
    name: str,
    values: Sequence[Any],
    groups: list[_Group],
    allowed: Callable[[Combination], bool],
    tie: Callable[[], float],
) -> Any:
    trial, scores = dict(row), []
    for trial[name] in values:
        scores.append(sum(group.key(trial) in group.missing for group in groups) + tie())
    for index in sorted(range(len(values)), key=scores.__getitem__, reverse=True):
        trial[name] = values[index]
        if allowed(trial):
            return values[index]
    raise ValueError(f"no value of {name} is allowed with {row}")
