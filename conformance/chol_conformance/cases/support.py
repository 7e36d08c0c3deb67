"""Which cases can be made at all, and which of them a contract covers."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Collection

import numpy as np

from chol.errors import InputError
from chol_conformance.cases.case import Case, Operation, Scenario, Truth
from chol_conformance.cases.families import FAMILIES
from chol_conformance.cases.layouts import LAYOUTS
from chol_conformance.contract import Contract

USERS_PREFIX = "file-"
VERY_LARGE = 2**26  # elements; from here on a case is one call, with no variants
_MOST_AXES = 30
_COPIES = 8  # of a very large input: the harness, the pipe, the worker and the target hold at most so many


def is_users(case: Case) -> bool:
    return case.family.startswith(USERS_PREFIX)


def truth_of(case: Case) -> Truth:
    """What the construction proves about the worst member. For a user's matrix, its trial may know more."""
    if not case.n * math.prod(case.batch):
        return Truth.FACTORS
    return Truth.BORDERLINE if is_users(case) else FAMILIES[case.family].truth


def why_invalid(case: Case) -> str | None:
    """Why no input can be made for `case`, as when its id was typed by hand."""
    if case.layout not in LAYOUTS:
        return _unknown("layout", case.layout, LAYOUTS)
    if len(case.batch) < (axes := LAYOUTS[case.layout].batch_axes):
        return f"the layout {case.layout} needs a batch such as b{'x'.join('32'[:axes])}"
    if len(case.batch) > _MOST_AXES:
        return f"a batch has at most {_MOST_AXES} axes"
    if bool(case.columns) != (case.operation is Operation.SOLVE):
        return "a solve, and only a solve, has a number of right-hand sides, as in solve3:"
    if case.scenario in (Scenario.IN_PLACE, Scenario.OVERLAP) and case.operation is not Operation.FACTOR:
        return f"{case.operation} has no {case.scenario} scenario"
    if is_users(case):
        plain = case.operation is Operation.FACTOR and LAYOUTS[case.layout].broadcast is None
        return None if plain else "a matrix from a file is only factored, and never broadcast"
    return _why_not_of_family(case)


def _why_not_of_family(case: Case) -> str | None:
    family = FAMILIES.get(case.family)
    if family is None:
        return _unknown("family", case.family, FAMILIES)
    if family.of_factors == (case.operation is Operation.FACTOR):
        return f"the family {case.family} is not for the operation {case.operation}"
    if family.sizes and case.n not in family.sizes:
        return f"the family {case.family} has no size {case.n}"
    if family.first_pivot is None:
        return None if case.pivot is None else f"the family {case.family} takes no @pivot"
    if case.pivot not in family.pivots(case.n):
        last = f"n - {family.rows_after}" if family.rows_after else "n"
        return f"the family {case.family} needs @pivot, from {family.first_pivot} to {last}"
    return None


def _unknown(kind: str, name: str, names: Collection[str]) -> str:
    close = difflib.get_close_matches(name, names, n=1)
    return f"there is no {kind} {name!r}; " + (f"did you mean {close[0]}?" if close else ", ".join(names))


def check_case(case: Case) -> None:
    if reason := why_invalid(case):
        raise InputError(f"{case.id} is not a case: {reason}")


def why_unsupported(case: Case, contract: Contract) -> str | None:
    """Why `case` lies outside `contract`, or beyond this machine's memory."""
    reasons = (
        (case.operation not in contract.operations, f"has no {case.operation}"),
        (case.dtype not in contract.dtypes, f"does not take {case.dtype}"),
        (case.triangle not in contract.triangles, f"has no {case.triangle} triangle"),
        (case.scenario not in contract.scenarios, f"has no {case.scenario} scenario"),
        (bool(case.batch) and not contract.batches, "takes no batches"),
        (0 in case.batch and not contract.empty_batches, "takes no empty batches"),
        (contract.max_n is not None and case.n > contract.max_n, f"stops at n = {contract.max_n}"),
    )
    return next((f"the target {text}" for applies, text in reasons if applies), None) or _why_too_large(case)


def _why_too_large(case: Case) -> str | None:
    elements = math.prod(max(size, 1) for size in (*case.batch, case.n, max(case.n, case.columns or 0)))
    if elements < VERY_LARGE or not hasattr(os, "sysconf"):
        return None
    needed = _COPIES * elements * np.dtype(case.dtype).itemsize
    if needed <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        return None
    return f"the case needs {-(-needed // 2**30)} GiB of host memory"
