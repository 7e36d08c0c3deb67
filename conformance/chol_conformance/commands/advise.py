"""Say which faults a CUDA release, a package or a wheel exposes its users to, and what to pin. Needs no GPU.

With two arguments it also says what changes between them. Exits 1 if an admitted release is beaten by another
of its major version, with fewer harmful faults and no new one; otherwise 5 if no record applies.
"""

from __future__ import annotations

import argparse
import difflib
import functools
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from chol.errors import ExitCode, InputError, NothingRanError
from chol_conformance import operations, records
from chol_conformance.advice import Fault, FaultList, Scope, derivation, document, questions, text
from chol_conformance.advice.answer import answer, exit_code
from chol_conformance.advice.subject import Subject
from chol_conformance.model.case import DTYPES
from chol_conformance.records import reproducers

_WHEEL = re.compile(r"(.*\.whl)(?:\[(.*)\])?", re.DOTALL)
_WIDEST = 120


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "subjects",
        nargs="*",
        metavar="REQUIREMENT_OR_WHEEL",
        help="such as cuda==12.8, 'nvidia-cusolver-cu12>=11.4.5', torch==2.9.0 or dist/mine.whl "
        "(default: this environment)",
    )
    repeated = functools.partial(add, action="append", default=[])
    repeated("--operation", metavar="NAME", help=f"only {', '.join(operations.CHOICES)}; repeat for more")
    repeated("--dtype", choices=DTYPES, metavar="D", help=f"only {', '.join(DTYPES)}; repeat for more")
    repeated("--records", type=Path, metavar="DIR", help="take in your own runs too, as from another card")
    add("--python-version", type=_python, metavar="X.Y", help="resolve packages for this Python")
    add("--json", action="store_true", help="print JSON instead of text")
    one = parser.add_mutually_exclusive_group().add_argument
    one("--fault", metavar="ID", help="describe this fault instead")
    one("--script", metavar="ID", help="print this fault's standalone reproducer instead")


def execute(args: argparse.Namespace) -> int:
    chosen = functools.partial(Scope, frozenset(operations.named(args.operation)), frozenset(args.dtype))
    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    own = records.read_all(args.records)
    if args.fault is not None or args.script is not None:
        return _show(args, _derive(args.records, own, chosen()), width)
    answers = []
    derive = functools.cache(lambda scope: _derive(args.records, own, scope))
    for subject in _subjects(questions.rejoined(args.subjects), args.python_version):
        scope = chosen(subject.routines)
        usual = derivation.derive(derivation.history(), scope=scope) if own else derive(scope)
        answers.append(answer(subject, derive(scope), usual))
    print(
        json.dumps(document.of_answers(answers), indent=2) if args.json else text.of_answers(answers, width)
    )
    return exit_code(answers)


def _python(version: str) -> str:
    if not re.fullmatch(r"3\.\d+(\.\d+)?", version):
        raise argparse.ArgumentTypeError(f"{version!r} is not a Python version such as 3.12")
    return version


def _derive(folders: Sequence[Path], own: Sequence[records.Record], scope: Scope) -> FaultList:
    scripts = [each for folder in (records.BASELINES, *folders) for each in reproducers.read(folder)]
    return derivation.derive([*derivation.history(), *own], reproducers=scripts, scope=scope)


def _subjects(arguments: Sequence[str], python: str | None) -> list[Subject]:
    if not arguments:
        return [questions.of_environment()]
    # Every argument is read before any is resolved, so that a slip costs no wait.
    parsed = {each: questions.parse(each) for each in arguments if not _WHEEL.fullmatch(each)}
    if len(parsed) == len(arguments) and questions.are_one_pin(list(parsed.values())):
        return [questions.of_requirements([each for found in parsed.values() for each in found], python)]
    return [
        questions.of_requirements(parsed[a], python) if a in parsed else _wheel(a, python) for a in arguments
    ]


def _wheel(argument: str, python: str | None) -> Subject:
    from chol_conformance.advice.wheel import of_wheel  # which takes in most of the wheel tools

    path, extras = _WHEEL.findall(argument)[0]
    return of_wheel(Path(path), extras.replace(",", " ").split(), python)


def _show(args: argparse.Namespace, found: FaultList, width: int) -> int:
    if args.subjects:
        raise InputError("--fault and --script are about one fault; leave the requirement or wheel out.")
    fault = _named(args.script if args.fault is None else args.fault, found)
    if args.fault is not None:
        print(json.dumps(document.of_fault(fault), indent=2) if args.json else text.of_fault(fault, width))
    elif fault.reproducer is None:
        raise NothingRanError(
            f"no script of {fault.id} is stored. "
            f"Where its target runs, write one with: {text.replay_command(fault)}"
        )
    else:
        print(fault.reproducer.source, end="")
    return ExitCode.OK


def _named(name: str, found: FaultList) -> Fault:
    faults = {fault.id: fault for fault in (*found.faults, *found.unrecorded)}
    if name not in faults:
        close = difflib.get_close_matches(name, faults, n=1)
        advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(faults))}."
        raise InputError(f"there is no fault {name!r}; {advice}")
    return faults[name]
