"""Finding the first release that differs from the oldest, when some releases cannot be tested."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Boundary:
    """Positions in a list of releases. Any that lie between the two cannot be tested."""

    last_same: int
    first_changed: int


def _outwards(candidates: Sequence[int]) -> list[int]:
    """The middle one first, then its neighbours."""
    middle = (len(candidates) - 1) / 2
    return [candidates[i] for i in sorted(range(len(candidates)), key=lambda i: abs(i - middle))]


def narrow(same: int, changed: int, has_changed: Callable[[int], bool | None]) -> Boundary:
    """Close in from two tested releases. `has_changed` gives None for one that cannot be tested."""
    untestable: set[int] = set()
    while untried := [i for i in _outwards(range(same + 1, changed)) if i not in untestable]:
        answer = has_changed(untried[0])
        if answer is None:
            untestable.add(untried[0])
        elif answer:
            changed = untried[0]
        else:
            same = untried[0]
    return Boundary(same, changed)
