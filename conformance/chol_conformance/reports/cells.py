"""What the cases of a finding did in each column. Every cell names its own columns, so it reads alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from chol_conformance.comparison import Column, Group, History, Kind
from chol_conformance.records import Result, Status
from chol_conformance.reports.content import Cell, Outcome, Tone
from chol_conformance.reports.evidence import conduct

_TONES = {"pass": Tone.GOOD, "fail": Tone.BAD}
_Counts = dict[str, list[int]]  # for each word, by part


def cells(group: Group, parts: Sequence[Sequence[History]], columns: Sequence[Column]) -> Iterator[Cell]:
    """A column that ran none of the cases is left out, and never counted among its neighbours."""
    behaviour = group.change.kind is Kind.BEHAVIOUR
    counts = _count(parts, len(columns), _exact_conduct if behaviour else _verdict)
    if behaviour and any(len(each) > 1 for each in counts):
        counts = _count(parts, len(columns), conduct)
    ran = [index for index, each in enumerate(counts) if each]
    changed = group.step[1] if group.step else len(columns)
    for (each, _), agreeing in groupby(ran, key=lambda index: (counts[index], index >= changed)):
        indices = list(agreeing)
        tone = Tone.WARN if behaviour and changed in indices else Tone.QUIET
        yield Cell(
            _named([columns[index].title for index in indices]),
            tuple(Outcome(word, _TONES.get(word, tone), tuple(each[word])) for word in sorted(each)),
        )


def _count(parts: Sequence[Sequence[History]], columns: int, word: Callable[[Result], str]) -> list[_Counts]:
    counts: list[_Counts] = [defaultdict(lambda: [0] * len(parts)) for _ in range(columns)]
    for position, histories in enumerate(parts):
        for history in histories:
            for each, result in zip(counts, history.results, strict=True):
                if result:
                    each[word(result)][position] += 1
    return counts


def _exact_conduct(result: Result) -> str:
    return conduct(result, exact=True)


def _verdict(result: Result) -> str:
    return result.status.value if result.status in (Status.PASS, Status.UNSUPPORTED) else "fail"


def _named(titles: Sequence[str]) -> str:
    if all(title.startswith("CUDA ") for title in titles):
        first, *rest = titles
        titles = [first, *(title.removeprefix("CUDA ") for title in rest)]
    return ", ".join(titles) if len(titles) <= 3 else f"{len(titles)} recorded, {titles[0]} to {titles[-1]}"
