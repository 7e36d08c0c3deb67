"""Judging one reply by itself, and telling whether another agrees with it."""

from __future__ import annotations

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array, Reply
from chol_conformance.operations import DEFINITIONS
from chol_conformance.operations.definition import Form


def examine_reply(trial: Trial, contract: Contract, reply: Reply) -> Examination:
    """Every check that needs no other reply."""
    case, definition = trial.case, DEFINITIONS[trial.case.operation]
    found = Examination(
        case, admitted=reply.admitted, beside_bad=None if trial.wrong_alone else Check.NEIGHBOURS
    )
    if reply.raised is not None:
        definition.check_raised(found, reply.raised, trial, contract)
        return found
    forms = definition.forms(case)
    if len(reply.outputs) != len(forms):
        found.report(Check.SHAPE, f"{len(reply.outputs) or 'no'} arrays", ", ".join(definition.results))
    for name, form, output in zip(definition.results, forms, reply.outputs, strict=False):
        _check_form(found, f"{name} of " * (len(forms) > 1), form, output)
    definition.read_info(found, reply.info, contract)
    if found.findings:
        return found
    found.outputs = tuple(
        _stack(output, form, len(trial.pivots)) for output, form in zip(reply.outputs, forms, strict=True)
    )
    if trial.members().size:
        definition.check(found, trial, contract)
    elif found.info is not None and found.info.any():
        found.report(Check.FALSE_FAILURE, f"info = {found.info[found.info != 0][0]}", "0: it has no pivot")
    return found


def _check_form(found: Examination, which: str, form: Form, output: Array) -> None:
    shape = (*found.case.batch, *form.shape)
    if output.shape != shape:
        found.report(Check.SHAPE, f"{which}shape {output.shape}", f"shape {shape}")
    elif (
        output.dtype.kind not in "iu"
        if form.dtype == "integer"
        else output.dtype.newbyteorder("=") != form.dtype
    ):
        found.report(Check.DTYPE, f"{which}{output.dtype.name}", form.dtype)


def _stack(output: Array, form: Form, count: int) -> Array:
    shape = form.shape if len(form.shape) == 2 else (*form.shape, 1) if form.column else (1, *form.shape)
    return output.astype(np.int64 if form.dtype == "integer" else form.dtype, copy=False).reshape(
        count, *shape
    )


def agrees(found: Examination, plain: Reply, other: Reply, contract: Contract) -> bool:
    """Whether `other` agrees with `plain`, which `found` examined, in all that the contract promises."""
    if plain.raised or other.raised:
        first, second = (reply.raised and reply.raised.kind for reply in (plain, other))
        return first == second
    if _outline(plain) != _outline(other):
        return False
    definition = DEFINITIONS[found.case.operation]
    if plain.info is not None and other.info is not None:
        kind = plain.info.dtype if definition.counts_in_info else bool
        if (plain.info.astype(kind) != other.info.astype(kind)).any():
            return False
    if found.rows is None:
        return True
    for expected, output in zip(found.outputs, other.outputs, strict=True):
        output = output.reshape(expected.shape)
        if (differs := output != expected).any():
            differs &= ~(np.isnan(output) & np.isnan(expected))
            if (differs & definition.promised(found, contract)).any():
                return False
    return True


def _outline(reply: Reply) -> list[object]:
    return [None if array is None else (array.shape, array.dtype) for array in (reply.info, *reply.outputs)]
