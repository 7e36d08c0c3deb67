"""Simple causes of faults, each with its remedy, and which of a record's faults they account for.

The judge tests each against a target's output. A finding's `explanation` is one that its case proves. Its
`suspicions` fit the output too, but in a case so small or special that another cause could give the same.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from chol_conformance.model.verdict import Finding, Result


class Cause(StrEnum):
    """As records name them. One that is about a certain result or option is followed by `:` and its name."""

    CONJUGATED_INPUT = "conjugated-input"
    TRANSPOSED_INPUT = "transposed-input"
    CONJUGATED = "conjugated"
    TRANSPOSED = "transposed"
    IGNORED = "ignored"
    OTHER_HALF = "other-half"
    NAN_PIVOT = "nan-pivot"
    UNCHECKED_INPUT = "unchecked-input"
    INFO_LOW = "info-low"
    INFO_HIGH = "info-high"
    PIVOTS_FROM_ONE = "pivots-from-one"
    BELOW_DOUBLE = "below-double"
    BELOW_SINGLE = "below-single"


_WORDS: dict[str, tuple[str, str]] = {
    Cause.CONJUGATED_INPUT: (
        "A conjugate is missing: the result is right for the conjugate of the matrix",
        "Conjugate wherever you transpose complex data: the upper factor is `L.conj().mT`, not `L.mT`. "
        "Reading a row-major matrix as column-major transposes it too.",
    ),
    Cause.TRANSPOSED_INPUT: (
        "The result is right for the transpose of the matrix",
        "Check the memory order in which the input is read: LAPACK and cuSOLVER take it column-major.",
    ),
    Cause.CONJUGATED: (
        "A conjugate is missing: `{}` is the conjugate of the right one",
        "Conjugate `{}` before you return it, or where you transpose it.",
    ),
    Cause.TRANSPOSED: (
        "A transpose is missing: `{}` is the transpose of the right one",
        "Return the conjugate transpose of `{}` where this happens, and check its memory order.",
    ),
    Cause.IGNORED: (
        "The option `{}` is ignored",
        "The result is right for the other value of `{}`. Act on it, or pass it on to the routine you call.",
    ),
    Cause.OTHER_HALF: (
        "The other half of the matrix is read",
        "Read only the triangle that `upper` names. Do not average the halves (`A + A^H` can overflow, too), "
        "mask by multiplying, or scan the whole matrix for NaN. If you need both halves, say so in the "
        "target's contract.",
    ),
    Cause.NAN_PIVOT: (
        "A NaN pivot is not reported",
        "Fail unless `pivot > 0`, since `pivot <= 0` is false for NaN. If a library does the factoring, "
        "fail where the diagonal of its result holds NaN.",
    ),
    Cause.UNCHECKED_INPUT: (
        "NaN or Inf in the input is lost",
        "Test the input with `isfinite`, and raise or return NaN for a matrix that is not finite.",
    ),
    Cause.INFO_LOW: (
        "`info` is one too low",
        "Count pivots from 1, and keep 0 for success: a failure at index `j` is `info = j + 1`.",
    ),
    Cause.INFO_HIGH: (
        "`info` is one too high",
        "Subtract 1 where it fails. LAPACK's `info` already counts from 1.",
    ),
    Cause.PIVOTS_FROM_ONE: (
        "The pivots count from 1",
        "Subtract 1 from the pivots that LAPACK or cuSOLVER gives.",
    ),
    Cause.BELOW_DOUBLE: (
        "Double-precision input is computed in a lower precision",
        "Look for a cast to, or a workspace of, float32 or complex64. In JAX, enable `jax_enable_x64`.",
    ),
    Cause.BELOW_SINGLE: (
        "Single-precision input is computed in a lower precision",
        "Turn off TF32 for matrix products, and look for a cast to float16 or bfloat16.",
    ),
}


@dataclass(frozen=True, slots=True)
class Explanation:
    name: str
    cause: str  # a title
    remedy: str


def named(name: str) -> Explanation | None:
    """None for a name that only a later release knows."""
    kind, _, subject = name.partition(":")
    return Explanation(name, *(text.format(subject) for text in _WORDS[kind])) if kind in _WORDS else None


def of(finding: Finding) -> Explanation | None:
    """What the finding's own case proves."""
    return named(finding.explanation) if finding.explanation else None


def fold(faults: Iterable[Result]) -> dict[Result, Explanation]:
    """The cause of the most telling finding, for each of one target's faults that has one.

    A suspicion counts only where another case of that operation and triangle proves the same cause.
    """
    judged = [(fault, (fault.case.operation, fault.case.triangle)) for fault in faults if fault.findings]
    proven = {(call, finding.explanation) for fault, call in judged for finding in fault.findings}
    explained = {}
    for fault, call in judged:
        first = fault.findings[0]
        names = (name for name in (first.explanation, *first.suspicions) if name and (call, name) in proven)
        if explanation := next(filter(None, map(named, names)), None):
            explained[fault] = explanation
    return explained
