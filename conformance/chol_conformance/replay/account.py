"""One attempt as text: what went in, what came out, and what was expected."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

import numpy as np

from chol.text import printable
from chol_conformance import explanations
from chol_conformance.checks.info import describe_raised
from chol_conformance.inputs.trial import Trial
from chol_conformance.judge.verdict import CIRCUMSTANCES
from chol_conformance.model.case import Truth
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array, Call, Reply, Variant
from chol_conformance.model.verdict import Result
from chol_conformance.operations import DEFINITIONS
from chol_conformance.replay.witness import witness
from chol_conformance.run import Attempt

_SHOWN = 6  # the largest n whose entries are printed


def account(attempt: Attempt, contract: Contract) -> str:
    return "\n".join(printable(line, multiline=True) for line in _lines(attempt, contract))


def _lines(attempt: Attempt, contract: Contract) -> Iterator[str]:
    trial, result = attempt.trial, attempt.result
    runs = f" in {result.failed_runs} of {result.runs} runs" if result.runs > 1 and result.failed_runs else ""
    yield f"case      {trial.case.id}"
    yield f"truth     {DEFINITIONS[trial.case.operation].demand(trial)}"
    yield f"verdict   {result.status}{runs}" + (f": {result.detail}" if result.detail else "")
    if attempt.outcome.replies:
        yield f"answer    {_answer(attempt.outcome.replies[0], result)}"
    for finding in result.findings:
        yield f"\n{finding.check}\n  observed  {finding.observed}\n  expected  {finding.expected}"
        if explanation := explanations.of(finding):
            yield f"  cause     {explanation.cause}\n  remedy    {explanation.remedy}"
    if not trial.members().size:
        return
    member = result.sketch.member if result.sketch else int(np.argmax(trial.pivots > 0))
    index = tuple(map(int, np.unravel_index(member, trial.case.batch)))
    which = f", member {list(index)}" if index else ""
    call, reply = witness(attempt, contract)
    reply = reply or next(iter(attempt.outcome.replies), None)
    if max(max(stack.shape[1:]) for stack in trial.stacks) <= _SHOWN:
        for title, matrix in _matrices(trial, call, reply, member, index):
            yield f"\n{title}{which}\n{textwrap.indent(np.array2string(matrix, max_line_width=160), '  ')}"
    elif result.sketch and call.variant is Variant.PLAIN:
        yield f"\noutput{which} (. right, x wrong, N NaN, I Inf, - not judged)"
        yield from ("  " + " ".join(row.replace(" ", "-")) for row in result.sketch.rows)


def _answer(reply: Reply, result: Result) -> str:
    if reply.raised:
        return f"raised {describe_raised(reply.raised)}"
    parts = [f"{output.dtype.name} of shape {output.shape}" for output in reply.outputs]
    if reply.info is not None:
        parts.append("info = " + " ".join(np.array2string(reply.info, threshold=12).split()))
    if result.behaviour and result.behaviour.non_finite:
        parts.append(f"NaN or Inf entries: {result.behaviour.non_finite}")
    if result.error is not None:
        parts.append(f"error {result.error:.3g} of its bound")
    if result.distance is not None:
        parts.append(f"distance from the CPU reference {result.distance:.2g}")
    return "; ".join(parts)


def _matrices(
    trial: Trial, call: Call, reply: Reply | None, member: int, index: tuple[int, ...]
) -> Iterator[tuple[str, Array]]:
    definition, axes = DEFINITIONS[trial.case.operation], len(index)
    first = call.operands[0].view()
    yield "input", first[index] if first.ndim > 2 else first
    yield from (("right-hand sides", stack[member]) for stack in trial.stacks[1:])
    for name, output in zip(definition.results, reply.outputs if reply else (), strict=False):
        if output.shape[:axes] == trial.case.batch:
            words = ("observed", name * (len(definition.results) > 1), CIRCUMSTANCES[call.variant])
            yield " ".join(filter(None, words)), output[index]
    if trial.truth is Truth.FACTORS and (reference := definition.reference(trial)) is not None:
        yield "CPU reference", reference[member].astype(trial.case.dtype) + 0
