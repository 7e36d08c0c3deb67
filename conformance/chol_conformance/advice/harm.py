"""How badly a faulty result hurts the caller."""

from __future__ import annotations

import math
import re
from enum import IntEnum

from chol_conformance.checks.examination import Check
from chol_conformance.expectations.entry import failed_checks
from chol_conformance.model.verdict import Result, Status


class Harm(IntEnum):
    """Sorts the worst first."""

    SILENT = 0
    FAILURE = 1
    BLEMISH = 2

    @property
    def label(self) -> str:
        return ("silent wrong answer", "crash or false failure", "blemish")[self]

    @property
    def harmful(self) -> bool:
        return self is not Harm.BLEMISH


_FAILURES = (Check.EXCEPTION, Check.FALSE_FAILURE, Status.CRASH, Status.TIMEOUT, Status.ERROR)
_BLEMISHES = (
    Check.INFO_FORM,
    Check.WRONG_PIVOT,
    Check.PIVOTING,
    Check.ORDER,
    Check.LEADING_BLOCK,
    Check.FAILURE_FILL,
    Check.IMAGINARY_DIAGONAL,
    Check.REPEATABILITY,
)
_MEASURED = (Check.ACCURACY, Check.ORTHOGONALITY)
_NOT_POSITIVE = re.compile(r"\] = (-|0(?![.\d]))")  # as in "L[1, 1] = -2"
_NEAR_BOUND = 10  # an error within this many times its bound costs the caller one digit at most


def harm_of_check(check: str) -> Harm:
    """The worst that failing a check can mean."""
    return Harm.FAILURE if check in _FAILURES else Harm.BLEMISH if check in _BLEMISHES else Harm.SILENT


def harm_of(result: Result) -> Harm:
    """The harm of one faulty result."""
    checks = failed_checks(result)
    if harm_of_check(checks[0]) is Harm.FAILURE:
        # An error for an empty matrix withholds no answer. Taking the process along is another matter.
        empty = result.status is Status.FAIL and not result.case.rows * result.case.n
        return Harm.BLEMISH if empty else Harm.FAILURE
    return min(_harm_in(result, check) for check in checks)


def _harm_in(result: Result, check: str) -> Harm:
    if check in _MEASURED and result.error is not None and result.error <= _NEAR_BOUND:
        return Harm.BLEMISH
    observed = next((each.observed for each in result.findings if each.check == check), "")
    if check == Check.DIAGONAL and not _NOT_POSITIVE.search(observed):
        return Harm.BLEMISH  # an imaginary part large enough to matter fails the check of accuracy too
    reported = result.behaviour.failed_members if result.behaviour else 0
    if check == Check.NON_FINITE and 0 < reported == math.prod(result.case.batch):
        return Harm.FAILURE  # not silent, since `info` warns of every member
    return harm_of_check(check)
