"""Answers and faults in words, for a terminal or a CI log."""

from __future__ import annotations

import itertools
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from chol.cuda import pins
from chol.text import printable
from chol_conformance.advice import choice, releases
from chol_conformance.advice.answer import Answer, Exposure, change
from chol_conformance.advice.choice import Choice
from chol_conformance.advice.derivation import failing_releases
from chol_conformance.advice.fault import Fault, Presence
from chol_conformance.advice.harm import Harm
from chol_conformance.advice.releases import LIBRARIES, spoken
from chol_conformance.advice.subject import BOTH

_PLURALS = ("silent wrong answers", "crashes or false failures", "blemishes")
_MOST_IMPORTS = 6


def of_answers(answers: Sequence[Answer], width: int) -> str:
    blocks = [
        *map(_verdict, answers),
        *_faults(answers),
        _others(answers),
        *itertools.starmap(_change, itertools.pairwise(answers)),
        *_pins(answers),
        _basis(answers),
    ]
    return _laid_out(blocks, width)


def of_fault(fault: Fault, width: int) -> str:
    facts = {
        "Trigger": fault.trigger,
        "Harm": fault.harm.label,
        "Routines": ", ".join(fault.routines),
        "Dtypes": ", ".join(fault.dtypes),
        "Not ruled out in": ", ".join(each for each in fault.possible_dtypes if each not in fault.dtypes),
        "Targets": ", ".join(fault.targets),
        "Releases": fault.history if fault.nvidia or not fault.seen else f"seen in {fault.seen}",
        **{
            label: spoken(release for release, each in fault.presence.items() if each is presence)
            for label, presence in (("Seen in", Presence.SEEN), ("Not seen in", Presence.NOT_SEEN))
        },
        "Smallest input": fault.case.id,
    }
    if fault.result and fault.result.findings:
        facts |= {
            "Observed": fault.result.findings[0].observed,
            "Expected": fault.result.findings[0].expected,
        }
    lines = [f"{fault.id}, in {fault.library}: {fault.summary}"]
    lines += [f"  {label}: {value}" for label, value in facts.items() if value]
    lines += [f"  Link: {link}" for link in fault.links]
    if fault.reproducer:
        lines += [f"Its script failed on {spoken(failing_releases(fault.reproducer))}. To save it:"]
        lines += [f"\tchol-conformance advise --script {fault.id} > {fault.id}.py"]
    else:
        lines += [
            "No script is stored. Where the target runs, this writes one:",
            f"\t{replay_command(fault)}",
        ]
    return _laid_out([lines], width)


def replay_command(fault: Fault) -> str:
    return shlex.join(["chol-conformance", "replay", fault.case.id, "--target", fault.target, "--shrink"])


def _laid_out(blocks: Iterable[Iterable[str]], width: int) -> str:
    """Wrap each line under its own indent. One that opens with a tab is for pasting, and stays whole."""

    def wrapped(line: str) -> str:
        if line.startswith("\t"):
            return f"    {printable(line[1:])}"
        indent = " " * (len(line) - len(line.lstrip()))
        return textwrap.fill(
            printable(line), width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    return "\n\n".join(filter(None, ("\n".join(map(wrapped, block)) for block in blocks)))


def _tally(faults: Iterable[Fault]) -> str:
    harms = [fault.harm for fault in faults]
    counts = ((harms.count(harm), harm) for harm in Harm)
    *first, last = [f"{n} {_PLURALS[harm] if n > 1 else harm.label}" for n, harm in counts if n] or [
        "no fault"
    ]
    return f"{', '.join(first)} and {last}" if first else last


def _ids(faults: Iterable[Fault]) -> str:
    return ", ".join(fault.id for fault in faults)


def _verdict(answer: Answer) -> Iterator[str]:
    subject = answer.subject
    seen = [each.fault for each in answer.exposures if each.seen_in]
    complete = answer.recorded and len(seen) == len(answer.exposures)
    meet = f"Users can meet {'' if complete else 'at least '}{_tally(seen)}."
    meet = meet if seen else "No fault was seen there."
    if answer.beaten:
        yield f"{subject.name}: BEATEN. {' '.join(_beatings(answer))} {meet}"
    elif answer.recorded:
        yield (
            f"{subject.name}: NOT BEATEN. No recorded release of the same major version improves on "
            f"CUDA {spoken(answer.recorded)} without a new fault. {meet}"
            + "".join(_safer(answer, pin) for pin in answer.pins)
        )
    elif seen:
        yield f"{subject.name}: UNKNOWN. No record applies in full. {meet}"
    else:
        yield f"{subject.name}: UNKNOWN. No record applies."
    yield from (f"  {line}" for line in (*subject.notes, *_coverage(answer)))


def _beatings(answer: Answer) -> Iterator[str]:
    for better in dict.fromkeys(answer.beaten.values()):
        worse = spoken(r for r in (*answer.recorded, *answer.parts) if answer.beaten.get(r) == better)
        yield (
            f"CUDA {better} has fewer harmful faults than "
            f"{worse or 'a release whose libraries it shares'}, and no new one."
        )


def _safer(answer: Answer, pin: Choice) -> str:
    left = sum(fault.harm is Harm.SILENT for fault in pin.remaining)
    silent = Counter(r for each in answer.exposures if each.fault.harm is Harm.SILENT for r in each.seen_in)
    worse = [r for r in releases.of_major(releases.major(pin.release)) if silent[r] > left]
    return f" CUDA {pin.release} has fewer silent wrong answers than {spoken(worse)}." * bool(worse)


def _coverage(answer: Answer) -> Iterator[str]:
    subject = answer.subject
    if whole := [release for release, which in subject.admitted.items() if which == BOTH]:
        yield f"It admits CUDA {spoken(whole)}{', and any later release' * subject.open_ended}."
    elif not subject.admitted and not subject.notes:
        yield f"It admits none of the releases known here: CUDA {spoken(pins.releases())}."
    elif not subject.admitted and subject.package:
        yield "No release known here has that version."
    for library, label in LIBRARIES.items():
        if alone := [release for release, which in subject.admitted.items() if which == {library}]:
            yield f"It admits the {label} of CUDA {spoken(alone)}, in a pairing that was never recorded."
    if subject.admitted and not answer.found.routines:
        yield "The records hold none of the calls that it makes."
    elif unrecorded := releases.unrecorded(whole, answer.found.whole):
        partly = any(releases.representative(release) in answer.found.routines for release in unrecorded)
        yield f"Not recorded{' in full' * partly}, and so not known to be safe: {spoken(unrecorded)}."
    yield from _parts(answer)
    if answer.stand_ins and not answer.recorded:
        same = (f"{LIBRARIES[library]} is {each}'s" for (_, library), each in answer.stand_ins.items())
        yield f"Its {', and its '.join(dict.fromkeys(same))}, and is judged by that record."
    if names := sorted(subject.unknown_imports, key=lambda name: not name.startswith("cusolver")):
        more = f" and {len(names) - _MOST_IMPORTS} more (see --json)" * (len(names) > _MOST_IMPORTS)
        yield f"No record covers its imports of {', '.join(names[:_MOST_IMPORTS])}{more}."


def _parts(answer: Answer) -> Iterator[str]:
    """What partial records show, where the verdict would be misread without it."""
    for release, part in answer.parts.items():
        name = releases.representative(release)
        if name in answer.found.whole:
            untested = (fault for fault in answer.found.nvidia if fault.at(name) is Presence.UNTESTED)
            ran = f"was not tested for {_ids(untested)}"
        elif answer.recorded and (answer.beaten or not part.beaten_by):
            continue
        elif len(part.routines) < len(part.missing):
            ran = f"was recorded only on {', '.join(part.routines)}"
        else:
            ran = f"was recorded without {', '.join(part.missing) or 'some of its cases'}"
        verdict = f"{part.beaten_by} beats it" if part.beaten_by else "no release of its major beats it"
        yield f"{release} {ran}." + f" In what did run, {verdict}." * (release not in answer.beaten)


def _faults(answers: Sequence[Answer]) -> Iterator[list[str]]:
    met: dict[str, list[tuple[Answer, Exposure]]] = {}
    for answer in answers:
        for exposure in answer.exposures:
            met.setdefault(exposure.fault.id, []).append((answer, exposure))
    for harm in Harm:
        lines = []
        for meetings in met.values():
            fault = min((exposure.fault for _, exposure in meetings), key=lambda each: each.harm)
            if fault.harm is harm:
                lines += [
                    f"  {fault.id} ({', '.join(fault.routines)})",
                    f"    {fault.summary} Trigger: {fault.trigger}.",
                    f"    {fault.history.capitalize()}.{_where(meetings, answers)}"
                    + " No script." * (fault.reproducer is None),
                ]
        if lines:
            yield [_PLURALS[harm].capitalize(), *lines]


def _where(meetings: Sequence[tuple[Answer, Exposure]], answers: Sequence[Answer]) -> str:
    if len(answers) > 1:
        states = [(each.subject.name, each.meets(meetings[0][1].fault.id)) for each in answers]
        seen, unknown = (", ".join(name for name, met in states if met is each) for each in (True, None))
        if unknown:
            return f" With {seen}." * bool(seen) + f" Not known for {unknown}."
        return f" Only with {seen}." * (len(meetings) < len(answers))
    ((answer, exposure),) = meetings
    possible = f" Possible in {spoken(exposure.possible_in)}." * bool(exposure.possible_in)
    if not exposure.seen_in:
        return possible
    everywhere = all(release in exposure.seen_in for release in answer.recorded)
    return "" if everywhere else f" Here in {spoken(exposure.seen_in)}.{possible}"


def _others(answers: Sequence[Answer]) -> Iterator[str]:
    faults = {fault.id: fault for answer in answers for fault in answer.others}
    if faults:
        yield "Not compared across releases"
    for fault in faults.values():
        seen = fault.seen or spoken(span.first_bad for span in fault.spans) or "your records"
        yield f"  {fault.id} ({fault.harm.label}; seen in {seen})"
        yield f"    {fault.summary} Trigger: {fault.trigger}."


def _change(old: Answer, new: Answer) -> Iterator[str]:
    moved = change(old, new)
    yield f"From {old.subject.name} to {new.subject.name}"
    if not (old.recorded and new.recorded):
        yield "  Not both have a record of their own, so this may not be all."
    yield f"  Gone: {_ids(moved.gone) or 'none'}"
    yield f"  New: {_ids(moved.new) or 'none'}"
    yield f"  In both: {_tally(moved.kept) if moved.kept else 'none'}"
    if moved.uncertain:
        yield f"  Cannot tell: {_ids(moved.uncertain)}"


def _pins(answers: Sequence[Answer]) -> Iterator[list[str]]:
    """Of pins that are as good as each other, only the last subject's."""
    shown: set[tuple[str, object]] = set()
    for answer in reversed(answers):
        for pin in answer.pins:
            if (pin.release, answer.subject.routines) not in shown:
                shown.update((each, answer.subject.routines) for each in (pin.release, *pin.equals))
                whose = f" of {answer.subject.name}" * (len(answers) > 1)
                yield [*_pin(pin, answer), *_effect(pin, answer, whose), *_alternatives(pin, answer)]


def _pin(pin: Choice, answer: Answer) -> Iterator[str]:
    yield f"The safest pin for CUDA {releases.major(pin.release)} is {pin.release}:"
    yield f"\t{pin.pin}"
    if pin.pin != (wheels := " ".join(pin.wheels)):
        yield "  or, with no cuda-toolkit:"
        yield f"\t{wheels}"
    if answer.subject.package:
        yield "  A package that pins NVIDIA's wheels itself will conflict; see `chol-wheels pins --beside`."


def _met_in_major(pin: Choice, answer: Answer) -> list[Fault]:
    major = releases.major(pin.release)
    return [each.fault for each in answer.exposures if major in map(releases.major, each.seen_in)]


def _effect(pin: Choice, answer: Answer, whose: str) -> Iterator[str]:
    met = _met_in_major(pin, answer)
    if avoided := [fault for fault in met if fault not in (*pin.remaining, *pin.untested)]:
        yield f"  It avoids these faults{whose}: {_ids(avoided)}."
    judged = releases.major(pin.release) in map(releases.major, answer.recorded)
    if new := [fault for fault in pin.remaining if judged and fault not in met]:
        yield f"  It brings: {_ids(new)}."
    if not pin.remaining:
        yield "  No fault was seen in it."
    elif set(pin.remaining) <= {*met, *new} and len(answer.pins) == 1:
        yield f"  That leaves {_tally(pin.remaining)}." if avoided else f"  It has {_tally(pin.remaining)}."
    elif answer.exposures:
        yield f"  It has {_tally(pin.remaining)}: {_ids(pin.remaining)}."
    else:
        yield f"  It has {_tally(pin.remaining)}; `advise cuda=={pin.release}` lists them."
    if pin.lacks:
        yield f"  It has no {' or '.join(pin.lacks)}, so a program that needs that cannot use it."
    if pin.untested:
        yield f"  It was not tested for: {_ids(pin.untested)}."


def _alternatives(pin: Choice, answer: Answer) -> Iterator[str]:
    if pin.equals:
        yield f"  The same harmful faults: {spoken(pin.equals)}."
    harmful = [fault for fault in pin.remaining if fault.harm.harmful]
    for later in answer.elsewhere:
        if gone := choice.gains(harmful, pin.release, later.release):
            new = [fault for fault in later.remaining if fault.harm.harmful and fault not in harmful]
            yield f"  CUDA {later.release} is free of {_ids(gone)}{f', but has {_ids(new)}' * bool(new)}."


def _basis(answers: Sequence[Answer]) -> Iterator[str]:
    found = answers[0].found
    ran = {release for answer in answers for release in answer.found.whole}
    recorded = [release for release in pins.releases() if releases.representative(release) in ran]
    if not recorded:
        return
    partly = len(found.routines) - len(found.whole)
    yield (
        f"This rests on {len(recorded)} of {len(pins.releases())} CUDA releases"
        f"{f' and on part of {partly} more' * bool(partly)}, whose bare routines ran on "
        f"{' and '.join(found.cards)}; another card may differ."
        + " A framework's answer is its cuSOLVER's and cuBLAS's: it may avoid a routine, or add faults."
        * any(answer.subject.package or answer.subject.frameworks for answer in answers)
    )
    yield "`advise --fault ID` has a fault's details, and `advise --script ID` prints its reproducer."
