"""A failing attempt as a standalone script, which needs only NumPy and the target."""

from __future__ import annotations

import base64
import lzma
import math
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from chol.text import printable
from chol_conformance.cases.case import Truth
from chol_conformance.cases.trial import Trial
from chol_conformance.contract import Failure
from chol_conformance.exchange import Operand, Variant
from chol_conformance.judge import accuracy
from chol_conformance.judge.findings import Check
from chol_conformance.judge.signals import demands_of
from chol_conformance.judge.verdict import examine_reply
from chol_conformance.replay.shrinking import symptom
from chol_conformance.replay.witness import DIFFERENCES, witness
from chol_conformance.run import Attempt
from chol_conformance.targets.target import Target

_SPELLED_OUT = 200  # the most entries that are written as numbers; more are compressed
_EMBEDDED = 2**22  # the most that are written at all
# What lies around the input plays no part in these, so a plain array will do for plain C order.
_BLIND_TO_GUARDS = (Check.SHAPE, Check.DTYPE, Check.MISSED_FAILURE, Check.WRONG_PIVOT, Check.ACCURACY)
_ROUNDS = 200  # for a fault that comes and goes
_START_SECONDS = 180


@dataclass(frozen=True, slots=True)
class Script:
    source: str
    sign: str  # in its error output when it has reproduced the failure; a crash has none
    timeout: float

    def reproduces(self, path: Path, python: Path | None = None) -> bool:
        """Run the script, saved at `path`."""
        command = [os.fspath(python or sys.executable), os.fspath(path.absolute())]
        try:
            run = subprocess.run(
                command,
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
    """None if no short script can set the case up: it needs streams, threads, other calls or gigabytes."""
    trial, result, contract = attempt.trial, attempt.result, target.contract
    snippet = target.snippet(trial.case)
    if snippet is None or trial.members().size > _EMBEDDED:
        return None
    check = symptom(result)
    call, reply = witness(attempt, contract)
    if any(reply is further for further in attempt.outcome.replies[len(trial.calls) :]):
        return None
    demands = demands_of(trial, contract)
    member, rows = 0, trial.case.n
    if reply is not None:
        with np.errstate(all="ignore"):
            found = examine_reply(trial, contract, demands, reply)
        member = {str(name): culprit for name, culprit in found.culprits.items()}.get(check, 0)
        rows = rows if found.rows is None else int(found.rows[member])
    raised = reply and reply.raised
    may_raise = demands.earliest.any() and contract.failure not in (Failure.INFO, Failure.NAN)
    by_chance = call.variant is Variant.REPEAT or check == Check.REPEATABILITY
    source = _template().render(
        target=printable(target.name),
        case=trial.case,
        contract=contract,
        check=check,
        finding=result.findings[0] if result.findings else None,
        detail=result.detail,
        snippet=snippet.strip(),
        operands=call.operands,
        packed=any(math.prod(operand.shape) > _SPELLED_OUT for operand in call.operands),
        placed=trial.case.layout != "c" or target.arrays != "numpy" or check not in _BLIND_TO_GUARDS,
        # A mishap does not say which call met it, so the script makes them all.
        others=[] if reply else [other.operands[0] for other in trial.calls[2:]],
        plain=trial.calls[0].operands if check in DIFFERENCES else None,
        may_raise=may_raise or demands.may_refuse,
        may_refuse=demands.may_refuse,
        all_good=trial.truth is Truth.FACTORS,
        member=_index(trial, member),
        rows=rows,
        pivots=trial.pivots.size and (demands.earliest[member], demands.latest[member] or trial.case.n),
        entry_bound=accuracy.entry_bound(trial.case.n, sharp=trial.sharp),
        lapack_bound=accuracy.LAPACK_BOUND,
        sharp=trial.sharp,
        rounds=_ROUNDS if by_chance or 0 < result.failed_runs < result.runs else 1,
        timeout=timeout,
    )
    if check in (Check.EXCEPTION, Check.FALSE_FAILURE) and raised:
        return Script(source, raised.kind, timeout)
    return Script(source, "AssertionError" if result.findings else "", timeout)


def _index(trial: Trial, member: int) -> str:
    """A subscript for one member, or for all where all must be right."""
    if trial.truth is Truth.FACTORS or not trial.case.batch:
        return ""
    return str([int(i) for i in np.unravel_index(member, trial.case.batch)])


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


def _array(operand: Operand) -> str:
    """An expression for the operand's values, to the last bit."""
    values = operand.view()
    dtype = f"np.{values.dtype.name}" if values.dtype.isnative else f'"{values.dtype.str}"'
    if not values.size:
        return f"np.zeros({values.shape}, {dtype})"
    if values.size <= _SPELLED_OUT:
        text = np.array2string(
            values, 100, separator=", ", prefix="    ", formatter={"all": _number}, threshold=_SPELLED_OUT
        )
        return f"np.array(\n    {text},\n    {dtype},\n)" if "\n" in text else f"np.array({text}, {dtype})"
    packed = base64.b85encode(lzma.compress(values.tobytes())).decode()
    lines = "\n".join(f'    "{packed[i : i + 100]}"' for i in range(0, len(packed), 100))
    raw = f"lzma.decompress(base64.b85decode(\n{lines}\n))"
    return f"np.frombuffer({raw}, {dtype}).reshape({values.shape}).copy()"


def _number(value: Any) -> str:
    if not np.iscomplexobj(value):
        return str(value).replace("nan", "np.nan").replace("inf", "np.inf")
    if np.isfinite(value):
        return f"{value.real!s}{'-' if np.signbit(value.imag) else '+'}{abs(value.imag)!s}j"
    return f"complex({_number(value.real)}, {_number(value.imag)})"
