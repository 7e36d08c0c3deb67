"""Testing simple causes against a wrong reply. Nothing here decides a verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.checks.measure import roundoff, widened
from chol_conformance.explanations import Cause
from chol_conformance.inputs.matrices import adjoint, as_lower, diagonal_of
from chol_conformance.inputs.trial import Trial
from chol_conformance.judge import repairs
from chol_conformance.model.case import Case, Operation, Truth
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array, Reply

_MOST_ELEMENTS = 2**21  # beyond this, judging the reply several times more is not worth its time
_GENERIC = ("wishart", "general", "dense-factor")  # dense and random: no two causes give the same result
_ONE_DEFECT = ("negative-pivot", "zero-column")
_TF32 = 2.0**-11  # its unit roundoff, and that of float16


class Fit(NamedTuple):
    """A cause that would give this reply. It is `proven` if, in this case, hardly any other would."""

    name: str
    checks: Iterable[Check]
    proven: bool


def explain(found: Examination, trial: Trial, contract: Contract, reply: Reply) -> None:
    """Add to the findings on `reply` the causes that fit it."""
    if not found.findings or not 0 < sum(stack.size for stack in trial.stacks) <= _MOST_ELEMENTS:
        return
    case, generic = trial.case, _is_generic(trial.case)
    of_input, of_results = repairs.of_values(found, trial, contract, reply)
    # The right factor of the conjugate is also the conjugate of the right factor: the first says more.
    best = list(of_input or of_results)
    fits = [Fit(name, checks, generic and best == [name]) for name, checks in (of_input | of_results).items()]
    for name, checks in repairs.of_info(found, trial, contract, reply).items():
        fits.append(Fit(name, checks, case.family in _ONE_DEFECT and (case.pivot or 0) >= 3))
    if found.outputs:
        fits += _non_finite(found, trial)
        fits += _lower_precision(found, trial, generic) if not best else ()
    for fit in fits:
        _note(found, fit)


def explain_junk(found: Examination, checks: set[Check], *, alone: bool) -> None:
    """`checks` failed only on the further calls; if `alone`, only on those with junk in the unread half."""
    case, half = found.case, [Check.UNREAD_HALF]
    # The junk also shows if it is handed back, or if an option that says where to read is ignored.
    otherwise = "unit" in case.flags or any(
        check is Check.OTHER_TRIANGLE or (finding.explanation or "").startswith(Cause.IGNORED)
        for check, finding in found.findings.items()
    )
    _note(found, Fit(Cause.OTHER_HALF, half, alone and _is_generic(case) and not otherwise))
    if alone:
        _note(found, Fit(Cause.OTHER_HALF, checks - set(half), proven=False))
    for option in ("upper", "unit_diagonal")[: 1 + ("unit" in case.flags)]:
        _note(found, Fit(f"{Cause.IGNORED}:{option}", half, proven=False))


def _is_generic(case: Case) -> bool:
    return case.family in _GENERIC and min(case.n, case.rows) >= 3


def _note(found: Examination, fit: Fit) -> None:
    for check in found.findings.keys() & fit.checks:
        finding = found.findings[check]
        if finding.explanation is None:
            found.findings[check] = (
                replace(finding, explanation=str(fit.name), suspicions=())
                if fit.proven
                else replace(finding, suspicions=(*finding.suspicions, str(fit.name)))
            )


def _non_finite(found: Examination, trial: Trial) -> Iterator[Fit]:
    missed = found.culprits.get(Check.MISSED_FAILURE)
    if trial.case.operation is not Operation.FACTOR:
        if missed is not None and not all(np.isfinite(stack[missed]).all() for stack in trial.stacks):
            # One off the diagonal is also lost by reading the wrong triangle.
            a, *sides = (stack[missed] for stack in trial.stacks)
            seen = (a.diagonal() if trial.case.triangle else a, *sides)
            yield Fit(
                Cause.UNCHECKED_INPUT, [Check.MISSED_FAILURE], not all(np.isfinite(x).all() for x in seen)
            )
        return
    if missed is not None:
        yield from _nan_pivot(trial.members()[missed], _factor(found, missed))
    spoiled = found.culprits.get(Check.NON_FINITE)
    if spoiled is not None and trial.truth is Truth.FACTORS:
        # The first infinite pivot stands just where A + A^H first overflows.
        doubled, pivots = 2 * trial.members()[spoiled].diagonal().real, _factor(found, spoiled).diagonal()
        first = np.isinf(doubled).argmax()
        if np.isinf(doubled[first]) and np.isinf(pivots[first]) and np.isfinite(pivots[:first]).all():
            yield Fit(Cause.OTHER_HALF, [Check.NON_FINITE], proven=False)


def _factor(found: Examination, member: int) -> Array:
    lower: Array = as_lower(found.outputs[0][member : member + 1], found.case.upper)[0]
    return lower


def _nan_pivot(a: Array, factor: Array) -> Iterator[Fit]:
    """The root of a negative pivot is NaN too, so the NaN must have been there before the root was taken."""
    nans = np.isnan(factor.diagonal())
    k = int(nans.argmax())
    given = np.isnan(a[k, : k + 1]).any()
    if nans[k] and (given or not np.isfinite(factor[k, :k]).all()):
        # A target that saw the failure, and lost only its report, would have stopped or filled in NaN.
        carried_on = 0 < k < len(a) - 1 and nans[k:].all() and np.isfinite(factor[-1, 0])
        yield Fit(Cause.NAN_PIVOT, [Check.MISSED_FAILURE], bool(given and carried_on))


def _lower_precision(found: Examination, trial: Trial, generic: bool) -> Iterator[Fit]:
    output, u = found.outputs[0], roundoff(trial.members())
    double = u < 2**-30
    name, lower = (Cause.BELOW_DOUBLE, 2.0**-24) if double else (Cause.BELOW_SINGLE, _TF32)
    unused = _fits_in(output, lower)
    if found.findings.keys() & repairs.INEXACT and (found.error or np.inf) * u <= lower:
        shown = generic and (
            (unused and not _fits_in(output, 4 * lower)) or _residual_is_noise(found, trial, lower)
        )
        yield Fit(name, repairs.INEXACT, shown)
    if unused and all(np.isfinite(stack).all() for stack in trial.stacks):
        # What is out of the lower precision's range or reach fails in other ways.
        yield Fit(name, set(found.findings) - {Check.OTHER_TRIANGLE}, proven=False)


def _fits_in(output: Array, u: float) -> bool:
    """Whether no finite entry has more digits than a precision of unit roundoff `u`."""
    parts = widened(output).view(float)
    digits = np.frexp(parts[np.isfinite(parts)])[0] / u
    return bool((digits == np.rint(digits)).all())


def _residual_is_noise(found: Examination, trial: Trial, lower: float) -> bool:
    """Rounding errs in most entries, with either sign. A jitter, a scale or a stray entry does not."""
    member = found.culprits.get(Check.ACCURACY)
    if trial.case.operation is not Operation.FACTOR or trial.case.n < 8 or member is None:
        return False
    a, factor = widened(trial.members()[member]), widened(_factor(found, member))
    roots = np.sqrt(diagonal_of(a).real)
    below, scale = np.tril_indices(len(a), -1), np.outer(roots, roots)
    residual, entries = ((factor @ adjoint(factor) - a) / scale)[below], (a / scale)[below]
    alike = abs(np.vdot(entries, residual)) / (np.linalg.norm(entries) * np.linalg.norm(residual))
    return bool(np.median(abs(residual)) >= lower / (16 * np.sqrt(len(a))) and alike < 0.5)
