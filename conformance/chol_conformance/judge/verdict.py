"""From a target's outcome to the result of a case."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from chol_conformance.cases.case import Operation, Scenario
from chol_conformance.cases.trial import Trial
from chol_conformance.contract import Contract
from chol_conformance.exchange import Outcome, Reply, Variant
from chol_conformance.judge import evidence, signals
from chol_conformance.judge.factor import check_factor
from chol_conformance.judge.findings import Check, Examination
from chol_conformance.judge.systems import check_system
from chol_conformance.records.record import Result, Status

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
    plain, *others = outcome.replies
    with np.errstate(all="ignore"):
        examine = partial(examine_reply, trial, contract, signals.demands_of(trial, contract))
        found = examine(plain)
        output = evidence.visible_output(found, trial, contract)
        behaviour = evidence.behaviour(plain, found.info, output)
        member = next(iter(found.culprits.values()), None)
        if member is None and behaviour.first_non_finite:
            member = behaviour.first_non_finite[0]
        sketch = None if member is None else evidence.sketch(found, member, trial, contract)
        distance = evidence.distance(output, trial)
        changed = [
            (reply, CIRCUMSTANCES[reply.variant] if index < len(sent) else _FURTHER)
            for index, reply in enumerate(others, 1)
            if not _same(found, plain, reply, contract)
        ]
        _check_variants(found, changed, sent, contract, examine)
    _check_memory(found, outcome)
    return result(
        Status.FAIL if found.findings else Status.PASS,
        output_digest=None if output is None else evidence.digest(output),
        findings=tuple(found.findings[check] for check in Check if check in found.findings),
        behaviour=behaviour,
        error=None if found.error is None else float(f"{found.error:.3g}"),
        distance=distance,
        sketch=sketch,
    )


def examine_reply(trial: Trial, contract: Contract, demands: signals.Demands, reply: Reply) -> Examination:
    """Every check that needs no other reply."""
    case = trial.case
    found = Examination(case)
    factoring = case.operation is Operation.FACTOR
    shape = (*case.batch, case.n, case.columns or case.n)
    if reply.raised is not None:
        if factoring:
            signals.check_raised(found, reply.raised, demands, contract)
        elif contract.fills_failure_with_nan or not demands.earliest.any():
            found.report(Check.EXCEPTION, signals.describe_raised(reply.raised), "a result")
        return found
    if reply.output is None or reply.output.shape != shape:
        observed = "no array" if reply.output is None else f"shape {reply.output.shape}"
        found.report(Check.SHAPE, observed, f"shape {shape}")
    elif reply.output.dtype.newbyteorder("=") != case.dtype:
        found.report(Check.DTYPE, reply.output.dtype.name, case.dtype)
    if factoring:
        signals.read_info(found, reply.info, contract)
    if found.findings or reply.output is None:
        return found
    found.output = output = reply.output.astype(case.dtype, copy=False).reshape(
        len(trial.pivots), *shape[-2:]
    )
    if not output.size:
        if found.info is not None and found.info.any():
            found.report(
                Check.FALSE_FAILURE, f"info = {found.info[found.info != 0][0]}", "0: it has no pivot"
            )
    elif factoring:
        check_factor(found, output, trial, demands, contract)
    else:
        check_system(found, output, trial, contract)
    return found


def _same(found: Examination, plain: Reply, other: Reply, contract: Contract) -> bool:
    """Whether `other` agrees with `plain`, which `found` examined, in all that the contract promises."""
    if plain.raised or other.raised:
        first, second = (reply.raised and reply.raised.kind for reply in (plain, other))
        return first == second
    for a, b in ((plain.info, other.info), (plain.output, other.output)):
        if (a is None or b is None or (a.shape, a.dtype) != (b.shape, b.dtype)) and a is not b:
            return False
    if plain.info is not None and other.info is not None and (plain.info != other.info).any():
        return False
    if found.output is None or found.rows is None or other.output is None:
        return True
    output = other.output.reshape(found.output.shape)
    if not (differs := output != found.output).any():
        return True
    differs &= ~(np.isnan(output) & np.isnan(found.output))
    if not differs.any():
        return True
    if contract.fills_failure_with_nan and contract.zeroes_other_triangle:
        return False
    case = found.case
    promised = (np.arange(case.n) < found.rows[:, None])[:, :, None]
    if case.operation is Operation.FACTOR:
        whole = (found.rows == case.n) & contract.zeroes_other_triangle
        promised = promised & (np.tri(case.n, dtype=bool) | whole[:, None, None])
        differs = differs.swapaxes(1, 2) if case.upper else differs
    return not (differs & promised).any()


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
    aliased = found.case.scenario in (Scenario.IN_PLACE, Scenario.OVERLAP)
    if not aliased and any(reply.input_changed for reply in outcome.replies):
        found.report(Check.INPUT_CHANGED, "the call wrote to its input", "the input unchanged")
    if any(reply.surroundings_changed for reply in outcome.replies):
        found.report(
            Check.OUT_OF_BOUNDS, "the call wrote beside or between its arrays", "that memory unchanged"
        )
