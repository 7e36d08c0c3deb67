"""In which releases a fault is present. Silence is no evidence: it is absent only where it was looked for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from chol_conformance.advice import releases, routines
from chol_conformance.advice.fault import Presence, Span
from chol_conformance.model.case import Case
from chol_conformance.model.verdict import Result, Status
from chol_conformance.records.record import Record


@dataclass(frozen=True, slots=True)
class Run:
    """Where a result came from."""

    target: str
    release: str
    chip: str

    @classmethod
    def of(cls, record: Record) -> Run:
        card = (record.environment and record.environment.gpu) or ""
        # The H100 and the H200 are one chip with different memory, and run the same kernels.
        chip = "GH100" if re.search(r"\bH[12]00\b", card) else card
        return cls(record.target, releases.of_record(record), chip)


@dataclass(frozen=True, slots=True)
class Sighting:
    run: Run
    result: Result
    framework: str | None  # with its version

    @property
    def routine(self) -> str | None:
        return routines.called(self.run.target, self.result.case.operation)


Results = Mapping[Run, Mapping[Case, Result]]


def by_release(sightings: Sequence[Sighting], results: Results, names: Iterable[str]) -> dict[str, Presence]:
    witnesses: dict[str, dict[Run, set[Case]]] = defaultdict(lambda: defaultdict(set))
    for each in sightings:
        witnesses[each.routine or each.run.target][each.run].add(each.result.case)
    bad = {each.run.release for each in sightings}

    def presence(release: str) -> Presence:
        if release in bad:
            return Presence.SEEN
        found = {_in_routine(runs, release, results) for runs in witnesses.values()}
        return next(p for p in (Presence.UNTESTED, Presence.NOT_SEEN, Presence.NO_ROUTINE) if p in found)

    return {release: presence(release) for release in names}


def _in_routine(witnesses: Mapping[Run, Collection[Case]], release: str, results: Results) -> Presence:
    """A routine is cleared by passing where some other release failed, on every case that showed it there."""
    presence = Presence.UNTESTED
    for run, cases in witnesses.items():
        here = results.get(Run(run.target, release, run.chip), {})
        if not all(case in here for case in cases):
            continue
        statuses = {here[case].status for case in cases}
        # A case that fails in some other way hides the fault, so it neither clears nor convicts.
        if Status.PASS in statuses and Status.UNSUPPORTED not in statuses:
            return Presence.NOT_SEEN
        if statuses == {Status.UNSUPPORTED} and all("this release of" in here[c].detail for c in cases):
            presence = Presence.NO_ROUTINE
    return presence


def spans(presence: Mapping[str, Presence]) -> Iterator[Span]:
    judged = [name for name, each in presence.items() if each is not Presence.UNTESTED]
    if any(presence[name] is Presence.SEEN for name in filter(releases.is_release, judged)):
        judged = list(filter(releases.is_release, judged))

    def skipped(older: str | None, newer: str | None) -> tuple[str, ...]:
        if not (older and newer and releases.is_release(older) and releases.is_release(newer)):
            return ()
        return releases.unrecorded(releases.between(older, newer), judged)

    good: str | None = None
    bad: list[str] = []
    for name in (*judged, None):
        if name is not None and presence[name] is Presence.SEEN:
            bad.append(name)
            continue
        if bad:
            yield Span(bad[0], bad[-1], good, name, skipped(good, bad[0]), skipped(bad[-1], name))
        good, bad = name, []
