"""Which release to pin, and the timeline of faults behind it: `advice`'s list, put into a report's words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from chol.cuda import pins
from chol_conformance.advice import Choice, Fault, FaultList, Harm, Presence, choice, releases
from chol_conformance.reports import words
from chol_conformance.reports.bug_reports import Faults
from chol_conformance.reports.content import Answer, FaultRow, Safest, counted, listed
from chol_conformance.reports.evidence import complaints

PRESENCE = {
    Presence.SEEN: "has the fault",
    Presence.NOT_SEEN: "free of it",
    Presence.NO_ROUTINE: "lacks the routine",
    Presence.UNTESTED: "not tested, so not known to be safe",
}
HARMS = {
    Harm.SILENT: ("silent wrong answer", "silent wrong answers"),
    Harm.FAILURE: ("crash or false failure", "crashes or false failures"),
    Harm.BLEMISH: ("blemish", "blemishes"),
}


def of(source: Faults) -> Answer | None:
    """None unless there is a choice to make: two releases of one major version, and a fault in one."""
    names = (release for _, release in source.environments)
    recorded = [name for name in releases.in_order(names) if releases.is_release(name)]
    majors = Counter(map(releases.major, recorded))
    if max(majors.values(), default=0) < 2:
        return None
    found = source.derived
    faults = [fault for fault in found.faults if any(fault.at(name) is Presence.SEEN for name in recorded)]
    if not faults:
        return None
    choices = found.safest() or _for_other_targets(faults, recorded, list(majors))
    judged = list(found.whole) or recorded
    axis = [name for major in majors for name in releases.of_major(major)]
    rows = {fault.id: _row(fault, axis, source) for fault in faults}
    counted_faults = [fault for fault in faults if fault.nvidia or not found.routines]
    safest = tuple(_safest(major, each, judged, rows) for major, each in choices.items())
    return Answer(
        headline=_headline(safest),
        basis=_basis(found, judged, sorted({record.target for record in source.records})),
        safest=safest,
        releases={
            major: {name: releases.representative(name) in judged for name in releases.of_major(major)}
            for major in majors
        },
        timeline=_timeline(counted_faults, [fault for fault in faults if fault not in counted_faults], rows),
    )


def _for_other_targets(
    faults: Sequence[Fault], recorded: Sequence[str], majors: list[int]
) -> dict[int, Choice]:
    """Where none of NVIDIA's routines was called directly, the faults of the targets that ran decide."""
    return {major: each for major in majors if (each := choice.safest(faults, recorded, major))}


def _headline(safest: Sequence[Safest]) -> str:
    """A release that had no rival is not recommended."""
    chosen = [each for each in safest if each.pin]
    sentences = []
    if chosen:
        names = " or ".join(f"CUDA {each.release}" for each in chosen)
        which = "each major version" if chosen[1:] else f"CUDA {chosen[0].major}"
        sentences.append(f"Pin {names}: the safest recorded release of {which}.")
        faulty = [f"CUDA {each.release}" for each in chosen if each.remaining]
        if faulty:
            who = listed(faulty) if len(faulty) < len(chosen) else "Each" if chosen[1:] else "It"
            sentences.append(f"{who} still has faults.")
    sentences += [f"{each.heading}." for each in safest if not each.pin]
    return " ".join(sentences)


def _basis(found: FaultList, judged: Sequence[str], targets: Sequence[str]) -> str:
    routines = {name for names in found.routines.values() for name in names}
    what = f"{counted(len(routines), 'routine')} of cuSOLVER and cuBLAS" if routines else listed(targets, 4)
    card = f" on {listed(found.cards)}" * bool(found.cards)
    stand_ins = Counter(map(releases.representative, pins.releases()))  # a record may speak for several
    whole = sum(stand_ins[name] for name in judged)
    partly = sum(stand_ins[name] for name in found.routines if name not in judged)
    return (
        f"From tests of {what} in {counted(whole, 'release')}{card}"
        + f", and of some of them in {partly} more" * bool(partly)
        + ". "
        "Safest means the fewest silent wrong answers, and then the fewest crashes."
    ) + " A framework such as PyTorch can inherit the faults of the cuSOLVER that it loads." * bool(routines)


def _safest(major: int, chosen: Choice, judged: Sequence[str], rows: Mapping[str, FaultRow]) -> Safest:
    harms = Counter(fault.harm for fault in chosen.remaining)
    still = listed([counted(harms[harm], *HARMS[harm]) for harm in Harm if harms[harm]])
    alone = sum(releases.major(name) == major for name in judged) == 1
    heading = f"Of CUDA {major}, only {chosen.release} is fully recorded"
    return Safest(
        major=major,
        release=chosen.release,
        heading=heading if alone else f"CUDA {major}: pin {chosen.release}",
        libraries=", ".join(
            f"{title} {pins.releases()[chosen.release][name]}" for name, title in releases.LIBRARIES.items()
        ),
        pin="" if alone else chosen.pin,
        standing=f"Still wrong in it: {still}." if still else "No fault was seen in it.",
        remaining=tuple(rows[fault.id] for fault in chosen.remaining),
        notes=tuple(_notes(major, chosen)),
    )


def _notes(major: int, chosen: Choice) -> Iterator[str]:
    if chosen.lacks:
        yield f"It lacks {listed(chosen.lacks)}."
    if chosen.avoided:
        yield f"It avoids {counted(len(chosen.avoided), 'fault')} of other CUDA {major} releases."
    if chosen.equals:
        yield f"The same harmful faults: {releases.spoken(chosen.equals)}."
    if chosen.untested:
        yield f"It was not tested for {counted(len(chosen.untested), 'fault')} seen elsewhere."
    if chosen.unrecorded:
        yield f"Not fully recorded, so not known to be safe: {releases.spoken(chosen.unrecorded)}."


def _timeline(
    deciding: Sequence[Fault], others: Sequence[Fault], rows: Mapping[str, FaultRow]
) -> dict[str, tuple[FaultRow, ...]]:
    """Within each harm, the faults that a choice of release can avoid come first."""
    groups = {HARMS[harm][1].capitalize(): [f for f in deciding if f.harm is harm] for harm in Harm}
    groups["Seen only in other libraries and functions, so not counted for the pin"] = list(others)
    return {
        heading: tuple(
            sorted((rows[fault.id] for fault in group), key=lambda row: (row.harm, not row.changes))
        )
        for heading, group in groups.items()
        if group
    }


def _row(fault: Fault, axis: Sequence[str], source: Faults) -> FaultRow:
    presence = {name: fault.at(releases.representative(name)) for name in axis}
    having = {state: [name for name in axis if presence[name] is state] for state in Presence}
    complaint = next(complaints(fault.result), "").partition("\n")[0] if fault.result else ""
    return FaultRow(
        anchor=fault.id,
        routines=", ".join(fault.routines) or fault.library,
        summary=fault.summary,
        trigger=fault.trigger,
        harm=fault.harm,
        history=fault.history,
        changes=bool(having[Presence.NOT_SEEN]),
        presence=tuple(presence.values()),
        spoken=" ".join(
            f"{PRESENCE[state].capitalize()}: {releases.spoken(names)}."
            for state, names in having.items()
            if names
        ),
        example=f"{fault.target} on {words.input_of(fault.case)}: {complaint}",
        links=fault.links,
        targets=fault.targets,
        dtypes=fault.dtypes,
        possible_dtypes=fault.possible_dtypes,
        bug_report=source.bug_report(fault),
    )
