"""Which cases a contract covers, and this machine can hold."""

from __future__ import annotations

import math
import os

import numpy as np

from chol_conformance.inputs.trial import VERY_LARGE
from chol_conformance.model.case import Case
from chol_conformance.model.contract import Contract

_COPIES = 8  # of a very large input: the harness, the pipe, the worker and the target hold at most so many


def why_unsupported(case: Case, contract: Contract) -> str | None:
    """Why `case` lies outside `contract`, or beyond this machine's memory."""
    if case.operation not in contract.operations:
        return f"the target has no {case.operation}"
    contract = contract.of(case.operation)
    reasons = (
        (case.dtype not in contract.dtypes, f"does not take {case.dtype}"),
        (case.triangle not in (None, *contract.triangles), f"has no {case.triangle} triangle"),
        (case.scenario not in contract.scenarios, f"has no {case.scenario} scenario"),
        (bool(case.batch) and not contract.batches, "takes no batches"),
        (0 in case.batch and not contract.empty_batches, "takes no empty batches"),
        (not case.rows * case.n and not contract.empty_matrices, "takes no empty matrices"),
        (case.aspect not in contract.aspects, f"takes no {case.aspect} matrices"),
        (
            contract.max_n is not None and max(case.rows, case.n) > contract.max_n,
            f"stops at n = {contract.max_n}",
        ),
        *((flag in contract.lacks, f"has no +{flag}") for flag in case.flags),
    )
    return next((f"the target {text}" for applies, text in reasons if applies), None) or _why_too_large(case)


def _why_too_large(case: Case) -> str | None:
    elements = math.prod(max(size, 1) for size in (*case.batch, case.rows, max(case.n, case.columns or 0)))
    if elements < VERY_LARGE or not hasattr(os, "sysconf"):
        return None
    needed = _COPIES * elements * np.dtype(case.dtype).itemsize
    if needed <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        return None
    return f"the case needs {-(-needed // 2**30)} GiB of host memory"
