"""A failing attempt as a standalone script, which needs only NumPy and the target."""

from __future__ import annotations

import base64
import lzma
import os
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from chol.text import printable
from chol_conformance.checks.examination import Check, Examination
from chol_conformance.inputs.trial import Trial
from chol_conformance.judge.reply import examine_reply
from chol_conformance.model.case import Scenario
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array, Operand, Variant
from chol_conformance.operations import DEFINITIONS
from chol_conformance.operations.definition import Assertions
from chol_conformance.replay.call import buffer_source, call_source
from chol_conformance.replay.shrinking import symptom
from chol_conformance.replay.witness import DIFFERENCES, witness
from chol_conformance.run import Attempt
from chol_conformance.targets.column_major import by_columns
from chol_conformance.targets.target import Target
from chol_conformance.worker.worker import POISONED

_SPELLED_OUT = 200  # the most entries that are written as numbers; more are compressed
_EMBEDDED = 2**22  # the most that are written at all
# What lies around the input plays no part in these, so a plain array will do for plain C order.
_BLIND_TO_GUARDS = (Check.SHAPE, Check.DTYPE, Check.MISSED_FAILURE, Check.WRONG_PIVOT, Check.ACCURACY)
_ROUNDS = 200  # for a fault that comes and goes
RACES = (Scenario.THREADS, Scenario.STREAM)
_START_SECONDS = 180


@dataclass(frozen=True, slots=True)
class Script:
    source: str
    sign: str  # in its error output when it has reproduced the failure; a crash has none
    timeout: float

    def reproduces(
        self, path: Path, python: Path | None = None, variables: Mapping[str, str] | None = None
    ) -> bool:
        """Run the script, saved at `path`."""
        command = [os.fspath(python or sys.executable), os.fspath(path.absolute())]
        try:
            run = subprocess.run(
                command,
                env={**os.environ, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=self.timeout + _START_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return False
        errors = run.stderr.decode(errors="replace")
        return run.returncode != 0 and self.sign in errors and "ModuleNotFoundError" not in errors


def script_for(attempt: Attempt, target: Target, timeout: float) -> Script | None:
    """None if no short script can set the case up: it needs overlapping arrays, or gigabytes."""
    trial, result, case = attempt.trial, attempt.result, attempt.trial.case
    if case.scenario is Scenario.OVERLAP or sum(stack.size for stack in trial.stacks) > _EMBEDDED:
        return None
    definition, contract, check = (
        DEFINITIONS[case.operation],
        target.contract.of(case.operation),
        symptom(result),
    )
    call, reply = witness(attempt, contract)
    with np.errstate(all="ignore"):
        found = examine_reply(trial, contract, reply) if reply else Examination(case)
        first = examine_reply(trial, contract, attempt.outcome.replies[0]) if reply else found
        assertions = _assertions(check, found, trial, contract)
    further = any(reply is each for each in attempt.outcome.replies[len(trial.calls) :])
    circumstance = "between" if further else ""
    if case.scenario not in (Scenario.PLAIN, Scenario.IN_PLACE):
        circumstance = case.scenario.value
    by_chance = call.variant is Variant.REPEAT or check == Check.REPEATABILITY or case.scenario in RACES
    allowed = definition.may_raise(trial, contract)
    plain = trial.calls[0]

    def given(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        return (by_columns(operands[0]), *operands[1:]) if target.binding else operands

    source = _template().render(
        target=printable(target.name),
        case=case,
        count=len(trial.pivots),
        check=check,
        finding=result.findings[0] if result.findings else None,
        detail=result.detail,
        stops_quietly=result.detail.startswith("exited with status 0"),
        poisons=result.detail.startswith(POISONED),
        call_source=call_source(target, case, assertions.needs),
        circumstance=circumstance,
        operands=given(call.operands),
        before=[given(operands) for operands in plain.before],
        packed=any(stack.size > _SPELLED_OUT for stack in trial.stacks),
        placed=(case.layout, target.arrays, circumstance) != ("c", "numpy", "")
        or bool(target.binding)
        or check not in _BLIND_TO_GUARDS,
        guarded=bool(target.binding),
        buffer=buffer_source(target),
        # A mishap does not say which call met it, so the script makes them all.
        others=[] if reply else [given(other.operands)[0] for other in trial.calls[1:]],
        plain=check in DIFFERENCES,
        clean=call.operands[0] is not plain.operands[0] and given(plain.operands)[0],
        promised=None if first.rows is None or (mask := definition.promised(first, contract)).all() else mask,
        may_raise=allowed and allowed.__name__,
        assertions=assertions.statements,
        rounds=_ROUNDS if by_chance or 0 < result.failed_runs < result.runs else 1,
        timeout=timeout,
    )
    if check in (Check.EXCEPTION, Check.FALSE_FAILURE) and reply and reply.raised:
        return Script(source, reply.raised.kind, timeout)
    return Script(source, "AssertionError" if result.findings else "", timeout)


def _assertions(check: str, found: Examination, trial: Trial, contract: Contract) -> Assertions:
    case, definition = trial.case, DEFINITIONS[trial.case.operation]
    forms = definition.forms(case)
    if check == Check.SHAPE:
        shapes = [(*case.batch, *form.shape) for form in forms]
        return Assertions(
            f'shapes = [x.shape for x in outputs]\nassert shapes == {shapes}, f"the shapes are {{shapes}}"'
        )
    if check == Check.DTYPE:
        names = '["integer" if x.dtype.kind in "iu" else x.dtype.name for x in outputs]'
        return Assertions(
            f'dtypes = {names}\nassert dtypes == {[x.dtype for x in forms]}, f"the dtypes are {{dtypes}}"'
        )
    if check == Check.INFO_FORM:
        well_formed = f'info is not None and info.shape == {case.batch} and info.dtype.kind in "iu"'
        return Assertions(f'assert {well_formed}, f"info is {{info!r}}"')
    if not found.outputs or check not in found.findings:
        return Assertions("pass")  # the call itself is the check
    return definition.assertions(check, found, trial, contract)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"comment": _comment, "array": _array, "placement": _placement}
    environment.keep_trailing_newline = True
    return environment.from_string(Path(__file__).with_suffix(".py.jinja").read_text(encoding="utf-8"))


def _comment(text: str) -> str:
    lines = textwrap.wrap(printable(text), 106, break_long_words=False, break_on_hyphens=False)
    return "# " + "\n#   ".join(lines)


def _placement(operand: Operand) -> str:
    """The arguments with which the script's `place` rebuilds the layout."""
    filler = _number(operand.buffer[0].real)
    writeable = "" if operand.writeable else ", writeable=False"
    return (
        f"size={operand.buffer.size}, offset={operand.offset}, strides={operand.strides}, "
        f"filler={filler}{writeable}"
    )


def _array(given: Operand | Array) -> str:
    """An expression for the values, to the last bit."""
    values = given.view()
    dtype = (
        f"np.{values.dtype.name}".replace("np.bool", "bool")
        if values.dtype.isnative
        else f'"{values.dtype.str}"'
    )
    if not values.size:
        return f"np.zeros({values.shape}, {dtype})"
    if values.size <= _SPELLED_OUT:
        text = np.array2string(
            values, 100, separator=", ", prefix="    ", formatter={"all": _number}, threshold=_SPELLED_OUT
        )
        return f"np.array(\n    {text},\n    {dtype},\n)" if "\n" in text else f"np.array({text}, {dtype})"
    packed = base64.b85encode(lzma.compress(values.tobytes())).decode()
    lines = "\n".join(f'    "{packed[i : i + 100]}"' for i in range(0, len(packed), 100))
    raw = f"unpack(\n{lines}\n)"
    return f"np.frombuffer({raw}, {dtype}).reshape({values.shape}).copy()"


def _number(value: Any) -> str:
    if not np.iscomplexobj(value):
        return str(value).replace("nan", "np.nan").replace("inf", "np.inf")
    if np.isfinite(value):
        return f"{value.real!s}{'-' if np.signbit(value.imag) else '+'}{abs(value.imag)!s}j"
    return f"complex({_number(value.real)}, {_number(value.imag)})"
