"""From a target's outcome to the result of a case."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.inputs.trial import Trial
from chol_conformance.judge import evidence
from chol_conformance.judge.explaining import explain, explain_junk
from chol_conformance.judge.reply import agrees, examine_reply
from chol_conformance.model.case import ALIASING
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Outcome, Reply, Variant
from chol_conformance.model.verdict import Result, Status
from chol_conformance.operations import DEFINITIONS

CIRCUMSTANCES = {
    Variant.PLAIN: "",
    Variant.REPEAT: "on a repeat of the call",
    Variant.GARBAGE: "with garbage in the unread half",
    Variant.NAN: "with NaN in the unread half",
    Variant.IMAGINARY: "with garbage in the imaginary part of the diagonal",
}
_FURTHER = "between calls on other matrices"  # any reply beyond those to the trial's own calls
_POISONS = (Variant.GARBAGE, Variant.NAN)


def judge(trial: Trial, contract: Contract, outcome: Outcome) -> Result:
    """Hold `outcome` to the truth of `trial` and to the promises of `contract`."""
    result = partial(Result, trial.case, trial.truth, input_digest=trial.digest)
    if outcome.mishap is not None:
        return result(Status(outcome.mishap.value), detail=outcome.detail)
    sent = [call.variant for call in trial.calls]
    if [reply.variant for reply in outcome.replies[: len(sent)]] != sent:
        return result(Status.ERROR, detail=f"the replies do not match the {len(sent)} calls")
    definition, contract = DEFINITIONS[trial.case.operation], contract.of(trial.case.operation)
    plain, *others = outcome.replies
    with np.errstate(all="ignore"):
        examine = partial(examine_reply, trial, contract)
        found = examine(plain)
        outputs = found.outputs and definition.visible(found, trial, contract)
        behaviour = evidence.behaviour(plain, found.info, outputs)
        member = next(iter(found.culprits.values()), None)
        if member is None and behaviour.first_non_finite:
            member = behaviour.first_non_finite[0]
        sketch = None if member is None else definition.sketch(found, member, trial, contract)
        distance = evidence.distance(outputs, trial)
        changed = [
            (reply, CIRCUMSTANCES[reply.variant] if index < len(sent) else _FURTHER)
            for index, reply in enumerate(others, 1)
            if not agrees(found, plain, reply, contract)
        ]
        explain(found, trial, contract, plain)
        of_plain = set(found.findings)
        _check_variants(found, changed, sent, contract, examine)
        alone = all(reply.variant in _POISONS for reply, _ in changed)
        explain_junk(found, found.findings.keys() - of_plain, alone=alone)
    _check_memory(found, outcome)
    return result(
        Status.FAIL if found.findings else Status.PASS,
        output_digest=evidence.digest(*outputs) if outputs else None,
        findings=tuple(found.findings[check] for check in Check if check in found.findings),
        behaviour=behaviour,
        error=None if found.error is None else float(f"{found.error:.3g}"),
        distance=distance,
        sketch=sketch,
    )


def _check_variants(
    found: Examination,
    changed: list[tuple[Reply, str]],
    sent: list[Variant],
    contract: Contract,
    examine: Callable[[Reply], Examination],
) -> None:
    """Judge the replies that differ from the plain one, and blame each on its junk or on chance."""
    steady = contract.repeatable and all(reply.variant is not Variant.REPEAT for reply, _ in changed)
    news = [
        (reply.variant, {c: f for c, f in examine(reply).findings.items() if c not in found.findings}, when)
        for reply, when in changed
    ]
    suspects = {variant for variant, findings, _ in news if findings or steady}
    # Reading the other half spoils the call with either poison; multiplying it by zero, only that with NaN.
    reads_other_half = Variant.REPEAT not in suspects and (
        suspects.issuperset(variant for variant in sent if variant in _POISONS)
        or any(variant is Variant.NAN and set(findings) - {Check.ACCURACY} for variant, findings, _ in news)
    )
    for variant, findings, when in sorted(news, key=lambda item: not item[1]):
        blame = None
        if variant in _POISONS and reads_other_half:
            blame = Check.UNREAD_HALF
        elif variant is Variant.IMAGINARY and suspects == {variant}:
            blame = Check.IMAGINARY_DIAGONAL
        for check in filter(findings.__contains__, Check):
            found.report(blame or check, f"{when}, {findings[check].observed}", findings[check].expected)
        if contract.repeatable:
            found.report(blame or Check.REPEATABILITY, f"{when}, a different result", "the same bits")


def _check_memory(found: Examination, outcome: Outcome) -> None:
    if any(reply.aliased for reply in outcome.replies):
        found.report(
            Check.ALIASED_RESULT, "the result lies in the memory of the input", "an array of its own"
        )
    if found.case.scenario not in ALIASING and any(reply.input_changed for reply in outcome.replies):
        found.report(Check.INPUT_CHANGED, "the call wrote to its input", "the input unchanged")
    if any(reply.surroundings_changed for reply in outcome.replies):
        found.report(
            Check.OUT_OF_BOUNDS, "the call wrote beside or between its arrays", "that memory unchanged"
        )
