"""Success and failure: what the truth and the contract demand of each member, and what the target said."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.checks.info import describe_raised
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Truth
from chol_conformance.model.contract import Contract, Failure, NonFinite
from chol_conformance.model.outcome import Array, Raised


@dataclass(frozen=True, slots=True)
class Demands:
    """One entry for each member. Pivots count from 1."""

    earliest: Array  # it may fail from this pivot on; 0 if it must factor
    latest: Array  # it must have failed by this pivot; 0 if it need not
    free: Array  # the contract promises nothing for it
    infinite: Array  # it is free only because Inf may pass, so its factor cannot be finite
    may_refuse: bool  # any exception is an answer


def demands_of(trial: Trial, contract: Contract) -> Demands:
    earliest = trial.pivots
    latest = earliest * (trial.truth is Truth.FAILS)
    infinite = np.zeros(len(earliest), bool)
    if trial.truth is Truth.FACTORS:
        return Demands(earliest, latest, infinite, infinite, may_refuse=False)
    a = trial.members()
    free = (earliest > 0) & (contract.failure is Failure.UNDEFINED)
    may_refuse = contract.failure is Failure.UNDEFINED
    if not (finite := np.isfinite(a)).all():
        # A NaN or Inf in row k of the lower triangle reaches pivot k and none before it.
        rows = np.asarray(np.tril(~finite).any(axis=2))
        tainted = rows.any(axis=1)
        latest = np.where(tainted & (latest == 0), rows.argmax(axis=1) + 1, latest)
        if contract.non_finite is NonFinite.UNDEFINED:
            free |= tainted
        elif contract.non_finite is NonFinite.NAN_FAILS:
            # A pivot of -Inf is negative like any other.
            infinite = np.isinf(a).any(axis=(1, 2)) & ~free & (trial.truth is not Truth.FAILS)
            free |= infinite
        may_refuse |= contract.non_finite is NonFinite.REJECTS or bool(free.any())
    return Demands(earliest, np.where(free, 0, latest), free, infinite, may_refuse)


def check_raised(found: Examination, raised: Raised, demands: Demands, contract: Contract) -> None:
    observed = describe_raised(raised)
    may_fail = bool(demands.earliest.any())
    if demands.may_refuse:
        return
    if not raised.not_positive_definite:
        expected = "a result, or the target's own signal of failure" if may_fail else "a result"
        found.report(Check.EXCEPTION, observed, expected)
    elif not may_fail:
        found.report(Check.FALSE_FAILURE, observed, "a factor: the input is positive definite")
    elif contract.failure in (Failure.INFO, Failure.NAN):
        found.report(Check.EXCEPTION, observed, f"a failure signalled by {contract.failure}")


def check_signals(found: Examination, factor: Array, demands: Demands, contract: Contract) -> Array:
    """Judge which members the target says have failed, and return them. Sets `found.rows`."""
    n, earliest, latest = found.case.n, demands.earliest, demands.latest
    info = None if contract.failure in (Failure.NAN, Failure.RAISES) else found.info
    if contract.failure is Failure.NAN:
        failed = np.tril(np.isnan(factor)).any(axis=(1, 2))
    else:
        failed = np.zeros(len(earliest), bool) if info is None else info != 0
    missed = ~failed & (latest > 0)
    if demands.infinite.any():
        missed |= ~failed & demands.infinite & np.isfinite(np.tril(factor)).all(axis=(1, 2))
    failed &= ~demands.free
    found.rows = np.where(failed | missed | demands.free, 0, n)

    def said(m: int) -> str:
        if info is not None:
            return f"info = {info[m]}"
        return "NaN" if failed[m] else "no sign of failure"

    def due(m: int) -> str:
        last = latest[m] or n
        return f"pivot {last}" if earliest[m] == last else f"a pivot from {earliest[m]} to {last}"

    def silent(m: int) -> tuple[str, str]:
        kind = "finite" if np.isfinite(np.tril(factor[m])).all() else "non-finite"
        return f"{said(m)}, with a {kind} factor", f"a failure at {due(m)}"

    found.report_members(Check.MISSED_FAILURE, missed, silent)
    found.report_members(
        found.beside_bad if found.beside_bad and earliest.any() else Check.FALSE_FAILURE,
        failed & (earliest == 0),
        lambda m: (said(m), "a factor: this matrix is positive definite"),
    )
    if info is not None and failed.any():
        rightly = failed & (earliest > 0)
        misplaced = rightly & ((info < earliest) | (info > np.where(latest > 0, latest, n)))
        found.report_members(Check.WRONG_PIVOT, misplaced, lambda m: (said(m), due(m)))
        if contract.keeps_leading_block:
            found.rows = np.where(rightly & ~misplaced, info - 1, found.rows)
    return np.asarray(failed)
