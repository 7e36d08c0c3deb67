"""One result in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from chol_conformance.comparison import Column, History
from chol_conformance.model.case import Operation
from chol_conformance.records import Behaviour, Result, Status
from chol_conformance.reports.content import Evidence, Statement, Tone, counted

_LONGEST_DETAIL = 600


def evidence(history: History, shown: Sequence[int], columns: Sequence[Column]) -> Iterator[Evidence]:
    """What one case did in some of the columns."""
    for index in shown:
        if result := history.results[index]:
            facts = (*complaints(result), *_facts(result))
            yield Evidence(columns[index].title, _verdict(result), facts, result.sketch)


def failure_rate(result: Result) -> str:
    """Empty unless the case was tried more than once, and failed."""
    shown = result.runs > 1 and result.failed_runs
    return f"failed in {result.failed_runs} of {result.runs} runs" if shown else ""


def conduct(result: Result, *, exact: bool = False) -> str:
    """What the target did, in a word or two."""
    behaviour = result.behaviour
    if behaviour is None:
        return result.status.value
    if behaviour.raised:
        return "raises"
    if behaviour.failed_members:
        report = f"info {behaviour.info[0][1]}" if exact and behaviour.info else "reported"
        return f"NaN/Inf, {report}" if behaviour.non_finite else report
    if behaviour.non_finite:
        return "NaN/Inf, silent"
    return "factors" if result.case.operation is Operation.FACTOR else "succeeds"


def complaints(result: Result) -> Iterator[str]:
    """Why a result is not a pass, the most telling reason first."""
    for finding in result.findings:
        yield f"observed {finding.observed}; expected {finding.expected} ({finding.check})"
    if detail := result.detail.strip():
        half = _LONGEST_DETAIL // 2
        yield detail if len(detail) <= _LONGEST_DETAIL else f"{detail[:half]} [...] {detail[-half:]}"
    if rate := failure_rate(result):
        yield rate


def _verdict(result: Result) -> Statement:
    if result.status.is_fault:
        return Statement(result.status.value, Tone.BAD)
    return Statement(result.status.value, Tone.GOOD if result.status is Status.PASS else Tone.QUIET)


def _facts(result: Result) -> Iterator[str]:
    if result.behaviour and (
        words := "; ".join(_behaviour(result.behaviour, batched=bool(result.case.batch)))
    ):
        yield words
    measures = [
        f"error {result.error:.3g} of its bound" if result.error is not None else "",
        f"{result.distance:.2g} from the CPU reference" if result.distance is not None else "",
    ]
    digests = [
        f"{name} digest {digest[:12]}"
        for name, digest in (("input", result.input_digest), ("output", result.output_digest))
        if digest
    ]
    yield from filter(None, ("; ".join(filter(None, measures)), "; ".join(digests)))


def _behaviour(behaviour: Behaviour, *, batched: bool) -> Iterator[str]:
    if behaviour.raised:
        yield f"raised {behaviour.raised}"
    elif behaviour.info:
        member, info = behaviour.info[0]
        yield f"info = {info}" + f" for member {member}, {behaviour.failed_members} failed in all" * batched
    elif behaviour.info is not None:
        yield "info = 0"
    if behaviour.first_non_finite:
        member, row, column = behaviour.first_non_finite
        place = f"[{row}, {column}]" + f" of member {member}" * batched
        yield f"{counted(behaviour.non_finite, 'non-finite value')}, the first at {place}"
    elif not behaviour.raised and not behaviour.non_finite:
        yield "the output is finite"
