"""The answer for one subject, as data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from chol.cuda import pins
from chol.errors import ExitCode
from chol_conformance.advice import choice, releases
from chol_conformance.advice.choice import Choice
from chol_conformance.advice.derivation import FaultList
from chol_conformance.advice.fault import Fault, Presence
from chol_conformance.advice.subject import BOTH, Subject


@dataclass(frozen=True, slots=True)
class Exposure:
    """A fault that a subject's users can meet.

    Attributes:
        seen_in: The admitted releases whose library at fault was seen to have it.
        possible_in: Those that were not tested for it, and lie next to a release that has it.
    """

    fault: Fault
    seen_in: tuple[str, ...]
    possible_in: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Part:
    """What the record of a partly recorded release shows.

    Attributes:
        routines: Those that ran.
        missing: Those that ran on the whole releases of its major version, and not on this one.
        beaten_by: The safest release that beats it in the faults for which it was tested.
    """

    routines: tuple[str, ...]
    missing: tuple[str, ...]
    beaten_by: str | None


@dataclass(frozen=True, slots=True)
class Answer:
    """What the records say to a subject's users.

    Attributes:
        exposures: NVIDIA's faults, worst first.
        others: Faults that have no bearing on the pin: a framework's own, and those outside the records.
        recorded: The admitted releases that were tested for every harmful fault.
        unrecorded: The other admitted releases.
        parts: Those of them that were recorded in part.
        stand_ins: For one of those and a library of it, the recorded release that has the same file.
        beaten: Each admitted release that another beats, and the safest that does.
        pins: The safest release of each admitted major version; of every major if it admits none.
        elsewhere: The safest release of each later major version.
    """

    subject: Subject
    found: FaultList
    exposures: tuple[Exposure, ...]
    others: tuple[Fault, ...]
    recorded: tuple[str, ...]
    unrecorded: tuple[str, ...]
    parts: Mapping[str, Part]
    stand_ins: Mapping[tuple[str, str], str]
    beaten: Mapping[str, str]
    pins: tuple[Choice, ...]
    elsewhere: tuple[Choice, ...]

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.FINDING if self.beaten else ExitCode.OK if self.recorded else ExitCode.NOTHING_RAN

    def meets(self, fault_id: str) -> bool | None:
        """Whether its users can meet a fault; None if the records cannot tell."""
        exposure = next((each for each in self.exposures if each.fault.id == fault_id), None)
        if exposure and exposure.seen_in:
            return True
        return None if exposure or not self.recorded else False


def exit_code(answers: Sequence[Answer]) -> ExitCode:
    codes = {each.exit_code for each in answers}
    return ExitCode.FINDING if ExitCode.FINDING in codes else max(codes)


def answer(subject: Subject, found: FaultList, usual: FaultList) -> Answer:
    """`usual` is `found` without a user's own records. A recorded release was tested for all its faults."""
    faults = found.nvidia
    tested = [release for release in found.whole if _is_tested(release, found, usual)]
    candidates = [release for release in tested if release not in subject.unfit]
    whole = [release for release, which in subject.admitted.items() if which == BOTH]
    recorded = [release for release in whole if releases.representative(release) in tested]
    witnesses = dict(_witnesses(subject, tested))
    admitted = sorted({releases.major(release) for release in subject.admitted})
    preferred = [releases.representative(release) for release in recorded]
    best = {major: choice.safest(faults, candidates, major, preferred) for major in pins.table()}
    later = [major for major in best if admitted and major > admitted[-1]]
    partly = [r for r in whole if r not in recorded and releases.representative(r) in found.routines]
    beaten = {release: _beater(release, witnesses, faults, candidates) for release in subject.admitted}
    # What was not run could only add to a release's faults, so part of a record can show it beaten.
    beaten |= {r: beaten[r] or _best_over(releases.representative(r), candidates, faults) for r in partly}
    return Answer(
        subject,
        found,
        tuple(filter(None, (_exposure(fault, subject, witnesses) for fault in faults))),
        tuple(_others(subject, found)),
        tuple(recorded),
        tuple(release for release in subject.admitted if release not in recorded),
        {release: _part(releases.representative(release), found, candidates) for release in partly},
        {key: each for key, each in witnesses.items() if each != releases.representative(key[0])},
        {release: each for release, each in beaten.items() if each},
        tuple(filter(None, map(best.get, admitted or best))),
        tuple(filter(None, map(best.get, later))),
    )


def _is_tested(release: str, found: FaultList, usual: FaultList) -> bool:
    names = {fault.id for fault in usual.nvidia if fault.harm.harmful}
    presence = (fault.at(release) for fault in found.nvidia if fault.id in names)
    return Presence.UNTESTED not in presence


def _witnesses(subject: Subject, tested: Sequence[str]) -> Iterator[tuple[tuple[str, str], str]]:
    """For each admitted release and library, the recorded release that ran the same file."""
    shipped = pins.releases()
    for release, libraries in subject.admitted.items():
        for library in sorted(libraries):
            same = [each for each in tested if shipped[each][library] == shipped[release][library]]
            if same:
                own = releases.representative(release)
                yield (release, library), own if own in same else same[-1]


def _exposure(fault: Fault, subject: Subject, witnesses: Mapping[tuple[str, str], str]) -> Exposure | None:
    library = fault.library.lower()
    relevant = [release for release, libraries in subject.admitted.items() if library in libraries]
    if not relevant:  # its version is in no release, so go by the one that came with the other library
        nearby = tuple(release for release in subject.admitted if _borders(fault, release))
        return Exposure(fault, (), nearby) if nearby else None

    def at(release: str) -> Presence:
        own = fault.at(releases.representative(release))
        return fault.at(witnesses.get((release, library), release)) if own is Presence.UNTESTED else own

    presence = {release: at(release) for release in relevant}
    seen = tuple(release for release, each in presence.items() if each is Presence.SEEN)
    untested = (release for release, each in presence.items() if each is Presence.UNTESTED)
    possible = tuple(release for release in untested if _borders(fault, release))
    return Exposure(fault, seen, possible) if seen or possible else None


def _borders(fault: Fault, release: str) -> bool:
    """Whether the release has the fault, or is untested and the tested one before or after it does."""
    tested = (name for name in pins.releases() if fault.at(name) is not Presence.UNTESTED)
    names = releases.in_order((*tested, release))
    at = names.index(release)
    near = names[max(at - 1, 0) : at + 2] if fault.at(release) is Presence.UNTESTED else [release]
    return any(fault.at(name) is Presence.SEEN for name in near)


def _beater(
    release: str, witnesses: Mapping[tuple[str, str], str], faults: Sequence[Fault], candidates: Sequence[str]
) -> str | None:
    for witness in dict.fromkeys(each for key, each in witnesses.items() if key[0] == release):
        shared = [fault for fault in faults if witnesses.get((release, fault.library.lower())) == witness]
        # Where only one library is the witness's, the gain must lie in that one.
        if best := _best_over(
            witness, [each for each in candidates if choice.beats(shared, each, witness)], faults
        ):
            return best
    return None


def _best_over(release: str, candidates: Sequence[str], faults: Sequence[Fault]) -> str | None:
    better = [each for each in candidates if choice.beats(faults, each, release)]
    best = choice.safest(faults, better, releases.major(release))
    return best.release if best else None


def _part(release: str, found: FaultList, candidates: Sequence[str]) -> Part:
    usual = [found.routines[each] for each in found.whole if releases.major(each) == releases.major(release)]
    missing = frozenset.intersection(*usual) - found.routines[release] if usual else ()
    tested = [fault for fault in found.nvidia if fault.at(release) is not Presence.UNTESTED]
    return Part(
        tuple(sorted(found.routines[release])),
        tuple(sorted(missing)),
        _best_over(release, candidates, tested),
    )


def _others(subject: Subject, found: FaultList) -> Iterator[Fault]:
    for fault in (*found.faults, *found.unrecorded):
        if fault.nvidia:
            if not fault.presence and subject.admitted:
                yield fault
        elif not fault.declared or (fault.presence and fault.target.partition("-")[0] in subject.frameworks):
            yield fault


@dataclass(frozen=True, slots=True)
class Change:
    """What moving from one subject to another does to the faults that its users can meet.

    Attributes:
        uncertain: Those that one side has, or may have, and for which the other was not tested.
    """

    gone: tuple[Fault, ...]
    new: tuple[Fault, ...]
    kept: tuple[Fault, ...]
    uncertain: tuple[Fault, ...]


def change(old: Answer, new: Answer) -> Change:
    faults = {each.fault.id: each.fault for each in (*new.exposures, *old.exposures)}
    groups: dict[tuple[bool | None, bool | None], list[Fault]] = {}
    for fault in sorted(faults.values(), key=lambda each: each.harm):
        key = old.meets(fault.id), new.meets(fault.id)
        groups.setdefault((None, None) if None in key else key, []).append(fault)
    keys = (True, False), (False, True), (True, True), (None, None)
    return Change(*(tuple(groups.get(key, ())) for key in keys))
