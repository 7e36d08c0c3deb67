"""Tables that are not laid out as a square: one triangle, or the order and then the entries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files.cells import Row, counts


@dataclass(frozen=True, slots=True)
class Packed:
    """`body` holds the entries of a matrix of order `n` and nothing else. `names` are its row labels."""

    form: Literal["lower triangle", "upper triangle", "entries"]
    n: int
    body: list[Row]
    names: Sequence[str] = ()

    def unpack(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.form == "entries":
            matrix = values.reshape(self.n, self.n)
            if not all(
                np.allclose(*pair, atol=0, equal_nan=True) for pair in zip(matrix, matrix.T, strict=True)
            ):
                raise InputError(
                    f"the entries from line {self.body[0].line} could run by rows or by columns, and the "
                    "matrix is not symmetric. Put each row on a line of its own."
                )
            return matrix
        matrix, start = np.empty((self.n, self.n), values.dtype), 0
        for i, row in enumerate(self.body):
            span = slice(i + 1) if self.form == "lower triangle" else slice(i, None)
            entries = values[start : (start := start + row.width)]
            matrix[span, i], matrix[i, span] = entries.conj(), entries
        return matrix


def find(rows: list[Row], delimiter: str, labels: str | None) -> Packed | None:
    numeric = [row for row in rows if row.is_numeric]
    if len(numeric) < 2:
        return None
    widest = rows.index(max(reversed(numeric), key=_filled))
    return (
        _triangle(rows, rows[widest::-1], delimiter, labels)
        or _triangle(rows, rows[widest:], delimiter, labels)
        or _list([row for row in rows if numeric[0].line <= row.line <= numeric[-1].line])
    )


def _filled(row: Row) -> int:
    return row.width - row.cells.count("")


def _list(rows: list[Row]) -> Packed | None:
    start = next((i for i, row in enumerate(rows) if not row.words), 0)
    size, body = rows[start], rows[start + 1 :]
    if size.width > 2 or len(set(size.cells)) > 1 or not size.first.isdecimal() or len(size.first) > 9:
        return None
    n = int(size.first)
    is_list = 1 < n != len(body) and sum(row.width for row in body) == n * n
    return Packed("entries", n, body) if is_list else None


def _triangle(rows: list[Row], onward: list[Row], delimiter: str, labels: str | None) -> Packed | None:
    """The triangle whose longest row is the first of `onward`, if all other rows are captions."""
    steps: list[Row] = []
    for row in onward[: onward[0].width - onward[0].is_labelled]:
        if row.words == row.width == 1 or _filled(row) != onward[0].width - len(steps):
            break
        steps.append(row)
    n, labelled = len(steps), onward[0].width - len(steps)
    if n < 2 or labelled > 1 or (n == 2 and steps[1].cells == ["0"]):  # pandas prints a 1 x 1 frame so
        return None
    is_lower = steps[1].line < steps[0].line
    body = steps[::-1] if is_lower else steps
    names = [row.first for row in body] if labelled else []
    if not _stands_alone(rows, body, names, labels):
        return None
    # A short last row may be a file cut short, so the upper triangle must show its blanks where it can.
    is_placed = all(row.width == n + labelled for row in body) or (n > 2 and delimiter in " \t")
    if not (is_lower or is_placed):
        return None
    _require_whole([row for row in rows if row.line < body[0].line], names, n, delimiter)
    skips = [labelled if is_lower else row.width - (n - i) for i, row in enumerate(body)]
    body = [row.rest(skip) for row, skip in zip(body, skips, strict=True)]
    if any(row.width != (i + 1 if is_lower else n - i) or "" in row.cells for i, row in enumerate(body)):
        return None
    return Packed("lower triangle" if is_lower else "upper triangle", n, body, names)


def _stands_alone(rows: list[Row], body: list[Row], names: list[str], labels: str | None) -> bool:
    """Whether `names` are labels and all other rows are captions, or else the steps are a damaged table's."""
    n = len(body)
    above = [row for row in rows if row.line < body[0].line]
    below = [row for row in rows if row.line > body[-1].line]
    heading = above[-1].cells[above[-1].is_labelled :] if above else []
    if len(heading) == n and (heading == names or counts(heading) or labels in ("columns", "both")):
        del above[-1]
    are_words = all(row.is_labelled for row in body) and len(set(names) - {""}) == n
    if names and not (are_words or heading == names or counts(names) or labels in ("rows", "both")):
        return False
    around = [row for row in above if row.cells not in ([str(n)], [str(n)] * 2)] + below
    return not any(
        row.is_numeric and (not row.words or not row.first or row.width - row.words > 1) for row in around
    )


def _require_whole(above: list[Row], names: list[str], n: int, delimiter: str) -> None:
    """A triangle that lacks its diagonal or its last rows is a smaller one, which only a heading betrays."""
    for row in above:
        listed = [cell for cell in row.cells if cell in names]
        is_heading = len(listed) > 1 or (row is above[-1] and delimiter != " ")
        is_longer = row.width > n + bool(names) or (
            above[-1].width == 1 < row.width and above[-1].first in row.cells
        )
        if is_heading and (is_longer or (len(listed) > 1 and row.cells[-n:] != names)):
            raise InputError(
                f"line {row.line} names other columns than the {n} rows of the triangle below it. "
                "Give every row with its diagonal entry, in the order of the columns."
            )
