"""Answers and faults as JSON. Keys are only ever added."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from chol.errors import ExitCode
from chol_conformance.advice import releases
from chol_conformance.advice.answer import Answer, change, exit_code
from chol_conformance.advice.choice import Choice
from chol_conformance.advice.derivation import failing_releases
from chol_conformance.advice.fault import Fault

_VERDICTS = {ExitCode.OK: "not-beaten", ExitCode.FINDING: "beaten", ExitCode.NOTHING_RAN: "unknown"}


def of_answers(answers: Sequence[Answer]) -> dict[str, Any]:
    return {
        "format": 1,
        "exit_code": exit_code(answers),
        "answers": list(map(_answer, answers)),
        "changes": list(itertools.starmap(_change, itertools.pairwise(answers))),
    }


def of_fault(fault: Fault) -> dict[str, Any]:
    plain = ("id", "summary", "trigger", "library", "declared", "routines", "operations", "dtypes", "links")
    script = fault.reproducer
    return {
        **{key: getattr(fault, key) for key in plain},
        "possible_dtypes": fault.possible_dtypes,
        "harm": fault.harm.label,
        "smallest": {"target": fault.target, "case": fault.case.id},
        "spans": list(map(asdict, fault.spans)),
        "presence": dict(fault.presence),
        "seen_in_versions": fault.seen or None,
        "reproducer": script
        and {
            "command": f"chol-conformance advise --script {fault.id}",
            "target": script.target,
            "case": script.case,
            "failed_on": failing_releases(script),
        },
    }


def _answer(answer: Answer) -> dict[str, Any]:
    subject = answer.subject
    return {
        "subject": subject.name,
        "verdict": _VERDICTS[answer.exit_code],
        "notes": subject.notes,
        "admitted": {release: sorted(libraries) for release, libraries in subject.admitted.items()},
        "admits_later_releases": subject.open_ended,
        "recorded": answer.recorded,
        "unrecorded": answer.unrecorded,
        "recorded_in_part": {release: asdict(part) for release, part in answer.parts.items()},
        "beaten": dict(answer.beaten),
        "routines": None if subject.routines is None else sorted({name for name, _ in subject.routines}),
        "unrecorded_imports": subject.unknown_imports,
        "faults": [
            {**of_fault(each.fault), "seen_in": each.seen_in, "possible_in": each.possible_in}
            for each in answer.exposures
        ],
        "other_faults": list(map(of_fault, answer.others)),
        "pins": list(map(_pin, answer.pins)),
        "cards": answer.found.cards,
    }


def _pin(pin: Choice) -> dict[str, Any]:
    return {
        "major": releases.major(pin.release),
        "release": pin.release,
        "requirements": pin.pin.split(),
        "wheels": pin.wheels,
        "avoided": _ids(pin.avoided),
        "remaining": _ids(pin.remaining),
        "untested": _ids(pin.untested),
        "lacks": pin.lacks,
        "equals": pin.equals,
        "unrecorded": pin.unrecorded,
    }


def _change(old: Answer, new: Answer) -> dict[str, Any]:
    moved = change(old, new)
    groups = {key: _ids(getattr(moved, key)) for key in ("gone", "new", "kept", "uncertain")}
    return {"from": old.subject.name, "to": new.subject.name, **groups}


def _ids(faults: Iterable[Fault]) -> list[str]:
    return [fault.id for fault in faults]
