"""What a record keeps of a reply, beside the verdict. Nothing here decides one."""

from __future__ import annotations

import hashlib

import numpy as np

from chol_conformance.cases.case import Operation, Truth
from chol_conformance.cases.matrices import adjoint, diagonal_of
from chol_conformance.cases.trial import Trial
from chol_conformance.contract import Contract
from chol_conformance.exchange import Array, Reply
from chol_conformance.judge import accuracy
from chol_conformance.judge.factor import as_lower, is_banded, leading_block
from chol_conformance.judge.findings import Examination
from chol_conformance.records.record import Behaviour, Sketch

_LISTED = 8  # failed members whose info is kept
_CELLS = 16
_REFERENCE_ELEMENTS = 2**23  # the most for which the reference is computed


def visible_output(found: Examination, trial: Trial, contract: Contract) -> Array | None:
    """The output, less any half that is only scratch space."""
    output = found.output
    if output is None or trial.case.operation is not Operation.FACTOR:
        return output
    if is_banded(trial):
        return diagonal_of(output)[:, None, :]
    if contract.zeroes_other_triangle:
        return output
    return np.triu(output) if trial.case.upper else np.tril(output)


def digest(array: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()[:12]


def behaviour(reply: Reply, info: Array | None, output: Array | None) -> Behaviour:
    raised = reply.raised.kind if reply.raised else None
    failed = [] if info is None else np.flatnonzero(info).tolist()
    listed = None if info is None else tuple((m, int(info[m])) for m in failed[:_LISTED])
    if output is None or (finite := np.isfinite(output)).all():
        return Behaviour(raised=raised, info=listed, failed_members=len(failed))
    member, row, column = map(int, np.unravel_index(finite.argmin(), finite.shape))
    return Behaviour(
        raised=raised,
        info=listed,
        failed_members=len(failed),
        non_finite=finite.size - int(np.count_nonzero(finite)),
        non_finite_members=int((~finite.all(axis=(1, 2))).sum()),
        first_non_finite=(member, row, column),
        non_finite_digest=digest(np.packbits(finite)),
    )


def distance(output: Array | None, trial: Trial) -> float | None:
    """The largest |X - R|_max / |R|_max, where R is what LAPACK gives on the CPU in double precision."""
    if output is None or trial.truth is not Truth.FACTORS or not 0 < output.size <= _REFERENCE_ELEMENTS:
        return None
    if is_banded(trial):
        return None
    expected = reference(trial)
    gaps = np.abs(output - expected).max(axis=(1, 2)) / np.abs(expected).max(axis=(1, 2))
    return float(f"{gaps.max():.2g}") if np.isfinite(gaps).all() else None


def reference(trial: Trial) -> Array:
    """LAPACK's answer to a trial that must factor."""
    case = trial.case
    given = trial.members().astype(np.promote_types(case.dtype, float), copy=False)
    if case.operation is Operation.FACTOR:
        return np.linalg.cholesky(given, upper=case.upper)
    factor = as_lower(given, trial)
    a = factor @ adjoint(factor)
    return np.linalg.solve(a, trial.members(1)) if case.operation is Operation.SOLVE else np.linalg.inv(a)


def sketch(found: Examination, member: int, trial: Trial, contract: Contract) -> Sketch | None:
    """A picture of one member's factor: where it is not finite, and where L L^H is not A."""
    case = trial.case
    if (
        found.output is None
        or found.rows is None
        or case.operation is not Operation.FACTOR
        or is_banded(trial)
    ):
        return None
    chosen = slice(member, member + 1)
    factor = found.output[member].T if case.upper else found.output[member]
    lower = np.tri(case.n, dtype=bool)
    # A code indexes " .xIN", so the worst entry of a cell is its largest.
    codes = (lower & (np.arange(case.n) < found.rows[member])[:, None]).astype(np.uint8)
    if found.findings and found.rows[member]:
        a = leading_block(trial.members()[chosen], found.rows[chosen])
        values = leading_block(as_lower(found.output[chosen], trial), found.rows[chosen])
        errors = accuracy.entry_errors(a, values)[0][0]
        codes[lower & (errors > accuracy.entry_bound(case.n, sharp=trial.sharp))] = 2
    shown = lower | contract.zeroes_other_triangle
    if contract.zeroes_other_triangle and found.rows[member] == case.n:
        codes[~lower] = 1 + (factor[~lower] != 0)
    codes[shown & np.isinf(factor)] = 3
    codes[shown & np.isnan(factor)] = 4
    if case.n > _CELLS:
        edges = np.arange(_CELLS) * case.n // _CELLS
        codes = np.maximum.reduceat(np.maximum.reduceat(codes, edges, axis=0), edges, axis=1)
    cells = np.frombuffer(b" .xIN", np.uint8)[codes.T if case.upper else codes]
    return Sketch(member, tuple(row.tobytes().decode() for row in cells))
