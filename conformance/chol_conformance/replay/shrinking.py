"""Reducing a failing case, one simplification at a time, for as long as the same check fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from chol_conformance.cases.users import is_users
from chol_conformance.cases.validity import why_invalid
from chol_conformance.model.case import Case, Scenario, Triangle
from chol_conformance.model.verdict import Result
from chol_conformance.operations import DEFINITIONS
from chol_conformance.run import Attempt

_SIZES = sorted({*range(1, 10), *(2**power + step for power in range(4, 16) for step in (-1, 0, 1))})
_PLAINER_DTYPES = {"complex128": ("float64",), "complex64": ("float64", "float32"), "float32": ("float64",)}


def symptom(result: Result) -> str:
    """The name of what went wrong: the most telling check, or else the status."""
    return result.findings[0].check if result.findings else result.status.value


def shrink(attempt: Attempt, try_case: Callable[[Case], Attempt]) -> Attempt:
    """The attempt at a case with the same symptom, none of whose simplifications has it."""
    wanted = symptom(attempt.result)
    tried = {attempt.trial.case}
    while True:
        for case in _simpler(attempt.trial.case):
            if case in tried or why_invalid(case):
                continue
            tried.add(case)
            if symptom((simpler := try_case(case)).result) == wanted:
                attempt = simpler
                break
        else:
            return attempt


def _simpler(case: Case) -> Iterator[Case]:
    yield replace(case, scenario=Scenario.PLAIN)
    yield replace(case, layout="c")
    if not is_users(case):
        yield from (replace(case, batch=batch) for batch in _smaller_batches(case.batch))
    yield replace(case, n=min(case.rows, case.n), m=None)
    for n in _smaller(case.n):
        yield from (
            replace(case, n=n, m=None if case.m == n else case.m, pivot=pivot)
            for pivot in _pivots_for(case, n)
        )
    yield from (replace(case, m=m) for m in _smaller(case.m or 0) if m != case.n)
    if is_users(case):
        return
    yield from (replace(case, columns=columns) for columns in _below(case.columns or 0) if columns)
    yield from (replace(case, dtype=dtype) for dtype in _PLAINER_DTYPES.get(case.dtype, ()))
    yield replace(case, triangle=case.triangle and Triangle.LOWER)
    yield from (
        replace(case, flags=tuple(other for other in case.flags if other != flag)) for flag in case.flags
    )
    yield replace(case, family=DEFINITIONS[case.operation].families[case.family].plainer or case.family)


def _smaller(size: int) -> list[int]:
    return sorted({n for n in (*_SIZES, *_below(size)) if 0 < n < size})


def _below(number: int) -> list[int]:
    """Numbers that close in on `number` by halves, so that a threshold is found in few steps."""
    return sorted({number - max(number >> shift, 1) for shift in range(1, number.bit_length() + 1)})


def _smaller_batches(batch: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    count = math.prod(batch)
    if batch:
        yield ()
    yield from ((size,) for size in (1, 2, 3) if size < count)
    if len(batch) > 1:
        yield (count,)
    for axis, length in enumerate(batch):
        yield from ((*batch[:axis], size, *batch[axis + 1 :]) for size in _below(length) if size)


def _pivots_for(case: Case, n: int) -> list[int | None]:
    """The defect keeps its place from the start or from the end, or else moves to the last row."""
    return [None] if case.pivot is None else [case.pivot, n - (case.n - case.pivot), n]
