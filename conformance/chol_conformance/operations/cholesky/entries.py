"""The checks on the entries of a factor. Work is on L, so an upper factor is judged by its adjoint."""

from __future__ import annotations

import numpy as np

from chol_conformance.checks.examination import Check, Examination, chunks
from chol_conformance.inputs.matrices import as_lower, diagonal_of
from chol_conformance.inputs.trial import VERY_LARGE, Trial
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.model.verdict import Sketch
from chol_conformance.operations.cholesky import accuracy
from chol_conformance.operations.cholesky.signals import Demands, check_signals

_CELLS = 16  # along each side of a sketch


def is_banded(trial: Trial) -> bool:
    """Whether the case is too large to multiply out, and has the structure that spares us from it."""
    return trial.case.family == "tridiagonal" and trial.case.n**2 >= VERY_LARGE


def leading_block(stack: Array, rows: Array) -> Array:
    """Each member's first `rows` rows and columns, continued by the identity."""
    n = stack.shape[-1]
    if (rows == n).all():
        return stack
    kept = np.arange(n) < rows[:, None]
    return np.where(kept[:, :, None] & kept[:, None, :], stack, np.eye(n, dtype=stack.dtype))


def check_factor(
    found: Examination, output: Array, trial: Trial, demands: Demands, contract: Contract
) -> None:
    # The transpose has L's pattern; the conjugate waits until values matter.
    factor = output.swapaxes(1, 2) if trial.case.upper else output
    failed = check_signals(found, factor, demands, contract)
    assert found.rows is not None
    if is_banded(trial):
        _check_banded(found, factor, trial, contract, found.rows > 0)
        return
    a, good, any_bad = trial.members(), demands.earliest == 0, demands.earliest.any()
    for part in chunks(factor):
        entries = _Entries(found, factor[part], part.start)
        rows = found.rows[part]
        whole = rows == trial.case.n
        if contract.zeroes_other_triangle:
            entries.check_other_triangle(whole | (failed[part] & contract.fills_failure_with_nan))
        if contract.fills_failure_with_nan and found.info is not None and failed[part].any():
            entries.check_fill(failed[part], found.info[part])
        beside_bad = whole & good[part] & (any_bad and found.beside_bad is not None)
        roles = {
            None: whole & ~beside_bad,
            Check.NEIGHBOURS: beside_bad,
            Check.LEADING_BLOCK: ~whole & (rows > 0),
        }
        roles = {role: members for role, members in roles.items() if members.any()}
        if roles:
            entries.check_values(a[part], rows, roles, sharp=trial.sharp)


class _Entries:
    """A run of members that begins at `start`, transposed if the case is upper."""

    def __init__(self, found: Examination, factor: Array, start: int) -> None:
        self.found, self.factor, self.start = found, factor, start
        self.lower = np.tri(factor.shape[-1], dtype=bool)

    def report(self, check: Check, wrong: Array, members: Array, expected: str) -> None:
        def describe(m: int) -> tuple[str, str]:
            i, j = map(int, np.unravel_index(wrong[m].argmax(), wrong[m].shape))
            name = f"U[{j}, {i}]" if self.found.case.upper else f"L[{i}, {j}]"
            return f"{name} = {self.factor[m, i, j]:.7g}", expected

        if wrong.any():
            self.found.report_members(check, wrong.any(axis=(1, 2)) & members, describe, self.start)

    def check_other_triangle(self, members: Array) -> None:
        self.report(Check.OTHER_TRIANGLE, (self.factor != 0) & ~self.lower, members, "exactly 0")

    def check_fill(self, members: Array, info: Array) -> None:
        spoiled = np.arange(1, len(self.lower) + 1) >= info[:, None]
        wrong = spoiled[:, :, None] & self.lower & ~np.isnan(self.factor)
        self.report(Check.FAILURE_FILL, wrong, members, "NaN outside the leading block")

    def check_values(self, a: Array, rows: Array, roles: dict[Check | None, Array], *, sharp: bool) -> None:
        """A member's role, if it has one, names whatever is found in it."""
        factor = leading_block(np.where(self.lower, self.factor, 0), rows)
        non_finite = ~np.isfinite(factor)
        finite = ~non_finite.any(axis=(1, 2))
        diagonal = diagonal_of(factor)
        improper = (diagonal.real <= 0) | (diagonal.imag != 0)
        values = factor.conj() if self.found.case.upper else factor
        measures = accuracy.factor_measures(leading_block(a, rows), values, sharp=sharp)
        for role, members in roles.items():
            self.report(role or Check.NON_FINITE, non_finite, members, "a finite number")
            if improper.any():
                wrong = improper[:, :, None] & np.eye(len(self.lower), dtype=bool)
                self.report(role or Check.DIAGONAL, wrong, members & finite, "a real, positive number")
            for measure in measures:
                self.found.report_measure(role or Check.ACCURACY, measure, members & finite, self.start)


def _check_banded(
    found: Examination, factor: Array, trial: Trial, contract: Contract, members: Array
) -> None:
    """The factor of a tridiagonal matrix is bidiagonal, and its zeros are exact in any order of work."""
    below, above = np.array([_strays(member) for member in factor]).T
    found.report_members(
        Check.ACCURACY, members & (below > 0), lambda m: (f"{below[m]} entries outside the band", "none")
    )
    found.report_members(
        Check.OTHER_TRIANGLE,
        members & (above > 0) & contract.zeroes_other_triangle,
        lambda m: (f"{above[m]} entries that are not 0", "none"),
    )
    diagonal = diagonal_of(factor)
    improper = ((diagonal.real <= 0) | (diagonal.imag != 0)).sum(axis=1)
    found.report_members(
        Check.DIAGONAL,
        members & (improper > 0),
        lambda m: (f"{improper[m]} entries that are not real and positive", "none"),
    )
    a = trial.members()
    measure = accuracy.tridiagonal_measure(a.swapaxes(1, 2) if trial.case.upper else a, factor)
    found.report_measure(Check.ACCURACY, measure, members)


def _strays(factor: Array) -> tuple[int, int]:
    """How many entries below the band, and above the diagonal, are not zero. It reads in memory order."""
    by_rows = abs(factor.strides[1]) <= abs(factor.strides[0])
    before = after = 0
    for i, line in enumerate(factor if by_rows else factor.T):
        before += int(np.count_nonzero(line[: max(i - by_rows, 0)]))
        after += int(np.count_nonzero(line[i + 2 - by_rows :]))
    return (before, after) if by_rows else (after, before)


def sketch(found: Examination, member: int, trial: Trial, contract: Contract) -> Sketch | None:
    """A picture of one member's factor: where it is not finite, and where L L^H is not A."""
    case = trial.case
    if found.rows is None or is_banded(trial):
        return None
    (output,) = found.outputs
    chosen = slice(member, member + 1)
    factor = output[member].T if case.upper else output[member]
    lower = np.tri(case.n, dtype=bool)
    # A code indexes " .xIN", so the worst entry of a cell is its largest.
    codes = (lower & (np.arange(case.n) < found.rows[member])[:, None]).astype(np.uint8)
    if found.findings and found.rows[member]:
        a = leading_block(trial.members()[chosen], found.rows[chosen])
        values = leading_block(as_lower(output[chosen], case.upper), found.rows[chosen])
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
