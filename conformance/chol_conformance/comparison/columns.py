"""Sorting records into the columns of a report: one for each environment, named and in release order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

from chol_conformance.records import Record

_VERSION = re.compile(r"\d+(?:\.\d+)+(?:(?:a|b|rc|\.post|\.dev)\d+)*")
_CUDA_LABEL = re.compile(r"CUDA (\d+(?:\.\d+)*)")

_Pile = dict[str, Record]  # by target


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    subtitle: str
    records: _Pile

    @property
    def name(self) -> str:
        return f"{self.title} ({self.subtitle})" if self.subtitle else self.title


def by_environment(records: Sequence[Record]) -> list[Column]:
    """Records that were made together share a column."""
    piles: list[_Pile] = []
    for record in sorted(records, key=_only_timings):
        pile = max(piles, key=lambda pile: _affinity(record, pile), default=None)
        if pile is None or not any(_affinity(record, pile)):
            piles.append({record.target: record})
        elif record.target in pile:
            pile[record.target] = replace(pile[record.target], timings=record.timings)
        else:
            pile[record.target] = record
    piles = _in_release_order(piles)
    titles = _titles(piles)
    return [
        Column(title, _subtitle(title, pile, piles), pile) for title, pile in zip(titles, piles, strict=True)
    ]


def by_target(columns: Sequence[Column], given: Sequence[Record]) -> list[Column]:
    """A column for each record, in the order in which the targets were given. No two have one title."""
    result = []
    for target in dict.fromkeys(record.target for record in given):
        holding = [column for column in columns if target in column.records]
        for column in holding:
            pile = {target: column.records[target]}
            if len(holding) > 1:
                title = f"{target} on {column.title}"
                result.append(Column(title, _release(pile, apart_from=title), pile))
            else:
                result.append(Column(target, _release(pile) or column.title * (len(columns) > 1), pile))
    return result


def _only_timings(record: Record) -> bool:
    return bool(record.timings) and not record.results


def _folder(record: Record) -> object:
    return record.source and record.source.parent


def _hardware(record: Record) -> tuple[str, str | None] | None:
    environment = record.environment
    return (environment.cusolver, environment.gpu) if environment and environment.cusolver else None


def _affinity(record: Record, pile: _Pile) -> tuple[bool, ...]:
    """How well `record` fits `pile`. All false means not at all."""
    first, twin = next(iter(pile.values())), pile.get(record.target)
    same_label = record.label == first.label
    if twin and (twin.timings or not _only_timings(record) or _hardware(twin) != _hardware(record)):
        return (False,)
    if not same_label and (record.label or not _only_timings(record)):
        return (False,)
    same_release = _hardware(record) is not None and _hardware(record) in map(_hardware, pile.values())
    same_folder = same_label and _folder(record) == _folder(first)
    return (same_folder and same_release, same_folder, same_release, same_label and bool(record.label))


def _agreed(values: Iterable[str | None]) -> str | None:
    distinct = set(filter(None, values))
    return distinct.pop() if len(distinct) == 1 else None


def _label(pile: _Pile) -> str:
    return next(iter(pile.values())).label


def _cuda(pile: _Pile) -> str | None:
    asked = _CUDA_LABEL.match(_label(pile))
    mapped = _agreed(record.environment.cuda for record in pile.values() if record.environment)
    return asked[1] if asked else mapped


def _cusolver(pile: _Pile) -> str | None:
    return _agreed(record.environment.cusolver for record in pile.values() if record.environment)


def _gpu(pile: _Pile) -> str | None:
    return _agreed(record.environment.gpu for record in pile.values() if record.environment)


def _release(pile: _Pile, apart_from: str = "") -> str:
    names = (
        f"{name} {version}"
        for name, version in (("CUDA", _cuda(pile)), ("cuSOLVER", _cusolver(pile)))
        if version
    )
    return ", ".join(name for name in names if name not in apart_from)


def _in_release_order(piles: list[_Pile]) -> list[_Pile]:
    """By CUDA release, then by the versions in labels that are otherwise alike, then as given."""
    if len({_VERSION.sub("", _label(pile)) for pile in piles}) == 1:
        piles = sorted(piles, key=lambda pile: [Version(text) for text in _VERSION.findall(_label(pile))])
    release = max(_cuda, _cusolver, key=lambda release: sum(bool(_parse(release(pile))) for pile in piles))
    # Those with no release keep their places.
    ordered = iter(sorted((p for p in piles if _parse(release(p))), key=lambda pile: _parse(release(pile))))
    return [next(ordered) if _parse(release(pile)) else pile for pile in piles]


def _parse(text: str | None) -> list[Version]:
    try:
        return [Version(text or "")]
    except InvalidVersion:
        return []


def _titles(piles: Sequence[_Pile]) -> list[str]:
    """The label or the release; where that is not enough, the first thing that tells the columns apart."""
    titles = [_label(pile) or _release(pile).partition(",")[0] for pile in piles]
    counts = Counter(titles)
    unclear = [index for index, title in enumerate(titles) if not title or counts[title] > 1]
    for mark in (_gpu, _from_source(-2), _from_source(-1), _from_source(-3), None):
        marks = {index: mark(piles[index]) if mark else f"run {index + 1}" for index in unclear}
        if all(marks.values()) and len({(titles[index], marks[index]) for index in unclear}) == len(unclear):
            break
    return [", ".join(filter(None, (title, marks.get(index)))) for index, title in enumerate(titles)]


def _from_source(part: int) -> Callable[[_Pile], str | None]:
    def name(pile: _Pile) -> str | None:
        source = next(iter(pile.values())).source
        parts = source.resolve().parts[1:] if source else ()
        return parts[part].removesuffix(".xz").removesuffix(".json") if len(parts) >= -part else None

    return name


def _subtitle(title: str, pile: _Pile, piles: Sequence[_Pile]) -> str:
    """The release numbers that the title lacks, or else the libraries that differ between columns."""
    if _cusolver(pile):
        return _release(pile, apart_from=title)
    others = [_versions(other) for other in piles]
    differing = (
        f"{name} {version}"
        for name, version in _versions(pile).items()
        if version not in title and any(other.get(name, version) != version for other in others)
    )
    return ", ".join(list(differing)[:2])


def _versions(pile: _Pile) -> dict[str, str]:
    environments = (record.environment for record in pile.values() if record.environment)
    return {
        lib.name: lib.version for environment in environments for lib in environment.libraries if lib.version
    }
