"""How two results of one case differ."""

from __future__ import annotations

import functools
from dataclasses import replace

from chol_conformance.comparison.history import Change, Flip, Kind
from chol_conformance.model.case import Truth
from chol_conformance.records import Behaviour, Result, Status

# Another order of summation moves one case's error by a small factor, and a tiny matrix's by any factor.
DRIFT_RATIO = 4.0
DRIFT_FLOOR = 0.1  # of the bound
DRIFT_MIN_N = 8

INPUT_CHANGED = Change(Kind.NOT_COMPARABLE, "The input changed")
BITS_CHANGED = Change(Kind.BITS, "Other bits in the result")

# Checks that are named for what they look at. The name of any other says what went wrong.
_TITLES = {
    "exception": "Unexpected exception",
    "shape": "Wrong shape",
    "dtype": "Wrong dtype",
    "info-form": "Malformed info",
    "non-finite": "NaN or Inf in the result",
    "other-triangle": "Other triangle not zero",
    "diagonal": "Diagonal not real and positive",
    "pivoting": "Not partial pivoting",
    "order": "Values out of order",
    "orthogonality": "Vectors not orthonormal",
    "aliased-result": "Result shares the input's memory",
    "accuracy": "Inaccurate result",
    "neighbours": "A failure spoils its neighbours",
    "leading-block": "Wrong leading block after a failure",
    "failure-fill": "No NaN fill after a failure",
    "input-changed": "Input overwritten",
    "out-of-bounds": "Write out of bounds",
    "unread-half": "Depends on the unread half",
    "imaginary-diagonal": "Depends on the diagonal's imaginary part",
    "repeatability": "Other bits on a repeat",
}


def fault(kind: Kind, result: Result) -> Change:
    cause = result.cause
    return Change(kind, _TITLES.get(cause) or _capital(cause.replace("-", " ")), known=result.known)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def difference(before: Result, after: Result, *, same_target: bool = True) -> Change | None:
    """The most serious way in which `after` differs from `before`, if any.

    Between two targets, what their contracts leave to each is no difference: which cases they decline, how
    they report a failure and what they leave in the output after it.
    """
    if before.input_digest and after.input_digest and before.input_digest != after.input_digest:
        return INPUT_CHANGED
    if before.status is after.status is Status.PASS and before.behaviour == after.behaviour:
        return _numerical(before, after)
    if before.status is Status.UNSUPPORTED and after.status.is_fault:
        change = fault(Kind.REGRESSION, after)
        return replace(change, title=f"{change.title}, where it was unsupported")
    if Status.UNSUPPORTED in (before.status, after.status):
        lost = same_target and before.status is not Status.UNSUPPORTED
        return Change(Kind.BEHAVIOUR, "Ran before, unsupported now") if lost else None
    flip = _flip(before, after)
    if _worse(before, after):
        change = fault(Kind.REGRESSION, after)
        if flip and flip.flip is Flip.STOPPED:
            return replace(change, title=f"{flip.title} ({after.cause})", flip=flip.flip)
        return change
    if before.status.is_fault and not after.status.is_fault:
        return fault(Kind.FIX, before)
    if before.cause != after.cause:
        return flip or Change(
            Kind.BEHAVIOUR, f"Fails in another way: {before.cause} before, {after.cause} now"
        )
    if not flip and (title := _other_behaviour(before.behaviour, after.behaviour, same_target)):
        return Change(Kind.BEHAVIOUR, title)
    return flip or _numerical(before, after)


def gave_factor(result: Result) -> bool:
    """Whether there is a whole, finite and accepted output, so that its bits mean something."""
    return (
        result.status is Status.PASS
        and bool(result.output_digest)
        and result.case.n > 0
        and 0 not in result.case.batch
        and not (result.behaviour and (result.behaviour.raised or _bad_members(result.behaviour)))
    )


def _worse(before: Result, after: Result) -> bool:
    if not after.status.is_fault:
        return False
    if before.status is Status.FAIL and after.status is Status.FAIL:
        return {finding.check for finding in after.findings} > {finding.check for finding in before.findings}
    return before.status is Status.PASS or (
        before.status is Status.FAIL and after.status in (Status.CRASH, Status.TIMEOUT)
    )


def _bad_members(behaviour: Behaviour) -> int:
    return max(behaviour.failed_members, behaviour.non_finite_members, behaviour.non_finite > 0)


def _flip(before: Result, after: Result) -> Change | None:
    if after.truth is Truth.FAILS or not before.behaviour or not after.behaviour:
        return None
    if _loses_member(before.behaviour, after.behaviour):
        return Change(Kind.BEHAVIOUR, f"Factored before, {_in_place_of_factor(after)} now", Flip.STOPPED)
    if _loses_member(after.behaviour, before.behaviour):
        return Change(
            Kind.BEHAVIOUR, _capital(f"{_in_place_of_factor(before)} before, factors now"), Flip.STARTED
        )
    return None


def _loses_member(before: Behaviour, after: Behaviour) -> bool:
    """Whether some matrix surely has a finite factor in `before` and none in `after`."""
    if before.raised:
        return False
    if after.raised:
        return not _bad_members(before)
    if _bad_members(after) > _bad_members(before):
        return True
    all_listed = len(before.info or ()) == _bad_members(before)
    return all_listed and bool(dict(after.info or ()).keys() - dict(before.info or ()).keys())


def _in_place_of_factor(result: Result) -> str:
    if not (result.behaviour and result.behaviour.non_finite):
        return "refused"
    cells = "".join(result.sketch.rows) if result.sketch else ""
    return "Inf" if "I" in cells and "N" not in cells else "NaN"


@functools.lru_cache(maxsize=4096)
def _other_behaviour(before: Behaviour | None, after: Behaviour | None, same_target: bool) -> str | None:
    if before is None or after is None or before == after:
        return None
    reported = [bool(behaviour.raised or behaviour.failed_members) for behaviour in (before, after)]
    counted = before.info is not None and after.info is not None
    if reported[0] != reported[1] or (counted and before.failed_members != after.failed_members):
        more = (reported[1], after.failed_members) > (reported[0], before.failed_members)
        return "Silent before, a failure is reported now" if more else "A failure was reported, silent now"
    if counted and before.info != after.info:
        return "info names another pivot"
    if same_target and before.raised != after.raised:
        return "Another exception, or none"
    places = [(behaviour.non_finite, behaviour.non_finite_digest) for behaviour in (before, after)]
    if places[0] != places[1] and (same_target or not reported[0]):
        return "NaN or Inf in other places"
    return None


def _numerical(before: Result, after: Result) -> Change | None:
    if before.output_digest == after.output_digest or not (gave_factor(before) and gave_factor(after)):
        return None
    if before.error is not None and after.error is not None and after.case.n >= DRIFT_MIN_N:
        low, high = sorted((before.error, after.error))
        if high >= DRIFT_FLOOR and high >= DRIFT_RATIO * low:
            return Change(Kind.DRIFT, "Less accurate" if after.error > before.error else "More accurate")
    return BITS_CHANGED
