"""CUDA releases as the advice tells them apart: by their cuSOLVER and cuBLAS."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable

from chol.cuda import pins
from chol_conformance.expectations.entry import versions_of
from chol_conformance.records.record import Record

LIBRARIES = {"cusolver": "cuSOLVER", "cublas": "cuBLAS"}


def is_release(name: str) -> bool:
    return name in pins.releases()


def major(release: str) -> int:
    return int(release.partition(".")[0])


def of_major(number: int) -> list[str]:
    return [release for release in pins.releases() if major(release) == number]


def shipping(cusolver: str, *cublas: str) -> list[str]:
    """The releases with this cuSOLVER and, if any is named, one of these versions of cuBLAS."""
    return [
        release
        for release, parts in pins.releases().items()
        if pins.is_version(parts["cusolver"], cusolver)
        and (not cublas or any(pins.is_version(parts["cublas"], version) for version in cublas))
    ]


@functools.cache
def representative(release: str) -> str:
    """The last release with the same two libraries, whose record stands for them all."""
    return shipping(*(pins.releases()[release][name] for name in LIBRARIES))[-1]


def unrecorded(candidates: Iterable[str], recorded: Collection[str]) -> tuple[str, ...]:
    return tuple(release for release in candidates if representative(release) not in recorded)


def between(older: str | None, newer: str) -> list[str]:
    """The releases strictly between two, or before `newer`."""
    names = list(pins.releases())
    return names[names.index(older) + 1 if older else 0 : names.index(newer)]


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """CUDA releases oldest first, and then any other names as they came."""
    given = dict.fromkeys(names)
    return (*(name for name in pins.releases() if name in given), *(n for n in given if not is_release(n)))


def of_record(record: Record) -> str:
    """The release that a record speaks for; for one that ran on none, its label."""
    environment = record.environment
    if environment is None:
        return record.label
    cublas = list(filter(None, versions_of("cublas", environment)))
    if environment.cusolver and cublas:
        found = shipping(environment.cusolver, *cublas)
        if len(set(map(representative, found))) == 1:
            return found[-1]
        return record.label or f"cuSOLVER {environment.cusolver} with cuBLAS {cublas[0]}"
    return representative(cuda) if (cuda := environment.cuda) and is_release(cuda) else record.label


def spoken(names: Iterable[str]) -> str:
    """Releases in order, with each run of three or more neighbours as "12.1.0 to 12.2.1"."""
    position = {name: index for index, name in enumerate(pins.releases())}
    runs: list[list[str]] = []
    for name in in_order(names):
        if runs and name in position and position[name] == position[runs[-1][-1]] + 1:
            runs[-1].append(name)
        else:
            runs.append([name])
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)
