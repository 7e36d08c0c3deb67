"""Explanations that are tested by undoing them: a cause fits if the reply is right once it is undone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.explanations import Cause
from chol_conformance.inputs.matrices import adjoint
from chol_conformance.inputs.trial import Trial
from chol_conformance.judge.reply import examine_reply
from chol_conformance.model.case import Triangle
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array, Reply
from chol_conformance.operations import DEFINITIONS

INEXACT = {Check.ACCURACY, Check.ORTHOGONALITY, Check.NEIGHBOURS, Check.LEADING_BLOCK}
_WRONG_VALUES = INEXACT | {Check.SHAPE, Check.PIVOTING}
_WRONG_INFO = {Check.WRONG_PIVOT, Check.FALSE_FAILURE, Check.MISSED_FAILURE}

_Repair = tuple[str, Trial, Reply]
_Fits = dict[str, set[Check]]  # each cause, with the checks that it accounts for


def of_values(found: Examination, trial: Trial, contract: Contract, reply: Reply) -> tuple[_Fits, _Fits]:
    """The causes of wrong values that fit: those in how the input was read, and those in one result."""
    if not found.findings.keys() & _WRONG_VALUES or not reply.outputs:
        return {}, {}
    return (
        _fitting(_of_input(trial, reply), found, contract, _WRONG_VALUES),
        _fitting(_of_results(trial, reply), found, contract, _WRONG_VALUES),
    )


def of_info(found: Examination, trial: Trial, contract: Contract, reply: Reply) -> _Fits:
    if found.info is None or not found.findings.keys() & _WRONG_INFO:
        return {}
    info, batch = found.info, trial.case.batch
    # Counting from 0, success is either -1, or 0 like a failure at the first pivot.
    guesses = [
        (Cause.INFO_LOW, info + 1 if (info == -1).any() else info + ((info != 0) | (trial.pivots == 1))),
        (Cause.INFO_HIGH, info - (info > 1)),
    ]
    repairs = ((name.value, trial, replace(reply, info=guess.reshape(batch))) for name, guess in guesses)
    return _fitting(repairs, found, contract, _WRONG_INFO)


def _fitting(
    repairs: Iterator[_Repair], found: Examination, contract: Contract, to_mend: set[Check]
) -> _Fits:
    fits = {}
    for name, trial, reply in repairs:
        left = examine_reply(trial, contract, reply).findings.keys()
        if left <= found.findings.keys() - to_mend:
            fits[name] = (found.findings.keys() - left) - (_WRONG_INFO - to_mend)
    return fits


def _of_input(trial: Trial, reply: Reply) -> Iterator[_Repair]:
    """The reply may be the right answer to another question."""
    case, definition = trial.case, DEFINITIONS[trial.case.operation]
    a, *sides = trial.stacks
    if np.iscomplexobj(a):
        yield Cause.CONJUGATED_INPUT.value, replace(trial, stacks=(a.conj(), *sides)), reply
    if not definition.has_triangle and case.rows == case.n:
        yield Cause.TRANSPOSED_INPUT.value, replace(trial, stacks=(a.swapaxes(1, 2), *sides)), reply
    others = [replace(case, flags=tuple(f for f in case.flags if f != flag)) for flag in case.flags]
    if case.triangle:
        others.append(replace(case, triangle=Triangle.LOWER if case.upper else Triangle.UPPER))
    options = definition.options(case)
    for other in others:
        for option, value in definition.options(other).items():
            if value != options[option] and definition.forms(other) == definition.forms(case):
                yield f"{Cause.IGNORED}:{option}", replace(trial, case=other), reply


def _of_results(trial: Trial, reply: Reply) -> Iterator[_Repair]:
    case, definition = trial.case, DEFINITIONS[trial.case.operation]

    def having(index: int, output: Array) -> Reply:
        outputs = [*reply.outputs[:index], output, *reply.outputs[index + 1 :]]
        return replace(reply, output=outputs[0], rest=tuple(outputs[1:]))

    for index, (name, output) in enumerate(zip(definition.results, reply.outputs, strict=False)):
        if name == "pivots" and output.dtype.kind in "iu":
            yield Cause.PIVOTS_FROM_ONE.value, trial, having(index, output - 1)
        if output.dtype.kind == "c":
            yield f"{Cause.CONJUGATED}:{name}", trial, having(index, output.conj())
        if output.dtype.kind in "fc" and output.ndim == len(case.batch) + 2:
            yield f"{Cause.TRANSPOSED}:{name}", trial, having(index, output.swapaxes(-1, -2))
            if output.dtype.kind == "c":
                yield f"{Cause.TRANSPOSED}:{name}", trial, having(index, adjoint(output))
