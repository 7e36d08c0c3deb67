"""Finding the matrix in a table that may also hold a title, labels and a footer."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import cells, numerals
from chol.files.cells import Row
from chol.files.numerals import quoted
from chol.files.options import ReadOptions

_MISSING = re.compile(r"n/?a|null|none|-+|#N/A|#[A-Z/0]+[!?]", re.IGNORECASE)
_FAILED_ENTRY = re.compile(rf"[\d#?]|^(?:{_MISSING.pattern})$", re.IGNORECASE)


def parse(lines: Sequence[str], options: ReadOptions, note: Callable[[str], object]) -> NDArray[Any]:
    rows, delimiter = cells.split(lines)
    body, labelled = _find_body(rows)
    above = [row for row in rows if row.line < body[0].line]
    top, side = body[0].cells, [row.cells[0] for row in body[1:]]
    if _counts(top) and (labelled or top == side) and len(top) == len(body[-1].cells) - 1:
        body[0] = Row(body[0].line, ["", *top])  # column numbers with no corner cell
    _require_rectangle(body)

    if options.labels is None:
        header, labelled = _infer_labels(body, above, labelled)
    else:
        labelled = options.labels in ("rows", "both") and len(top) > 1
        header = options.labels in ("columns", "both") and len(body) > len(body[0].cells) - labelled
    if header:
        above.append(body.pop(0))
    names = [row.cells[0] for row in body] if labelled else []
    if labelled:
        if not options.labels:
            _require_every_variable(rows, body, above)
        body = [row.rest() for row in body]

    options.require_room(8 * len(body) * len(body[0].cells), "the table")
    matrix = cells.values(body, options.decimal or cells.decimal_mark(body, delimiter, note))
    _require_square(body)
    is_named_twice = bool(above) and names == above[-1].cells[-1:]
    if len(body) == 1 and (labelled or len(rows) > 1) and not (is_named_twice or options.labels):
        raise InputError(
            f"{body[0].place(0)} is a lone number among text. If it is the matrix, remove the text; "
            "if not, separate the entries with commas, semicolons, tabs or spaces."
        )
    if skipped := [row.line for row in rows if not body[0].line <= row.line <= body[-1].line]:
        listed = ", ".join(map(str, skipped[:8])) + (", ..." if len(skipped) > 8 else "")
        note(f"skipped as titles or labels: line{'s' * (len(skipped) > 1)} {listed}")
    if labelled:
        note("took the first column as row labels")
        matrix = _in_row_order(matrix, names, above, note)
    return _scaled(matrix, above[-1], note) if above else matrix


def _find_body(rows: list[Row]) -> tuple[list[Row], bool]:
    """The rows from the first to the last that hold data, and whether most begin with a word."""
    numeric = [row for row in rows if max(row.words - row.is_labelled, 1) <= len(row.cells) - row.words]
    if not numeric:
        where = f"; line {rows[-1].line} begins {quoted(rows[-1].cells[0])}" if rows else ""
        raise InputError(f"it has no rows of numbers{where}. Check the step that wrote it.")
    widths = Counter(len(row.cells) for row in numeric)
    width = max(widths, key=lambda width: (widths[width] * width, width))
    labelled = 2 * sum(row.is_labelled for row in numeric if len(row.cells) == width) > widths[width]
    n = width - labelled

    def is_caption(row: Row, spare: bool) -> bool:
        """`spare` says that the matrix would have enough rows without this one."""
        if len(row.cells) == width:
            # A word and a number above a 2 x 2 matrix are a title, but a longer row is damaged data.
            return spare and row.words > (labelled or width > 2)
        is_size = spare and row.cells in ([str(n)], [str(n)] * 2)
        return is_size or (row.words > 0 and (spare or not labelled))

    body = [row for row in rows if numeric[0].line <= row.line <= numeric[-1].line]
    for end in (0, -1):
        while len(body) > 1 and (
            body[end].words == len(body[end].cells) or is_caption(body[end], len(body) > n)
        ):
            del body[end]
    return body, labelled


def _infer_labels(body: list[Row], above: list[Row], labelled: bool) -> tuple[bool, bool]:
    """Whether the first row and the first column are labels, although they may look like numbers."""
    top, side = body[0].cells, [row.cells[0] for row in body]
    height, width = len(body), len(top)
    if labelled:
        if height != width:
            return False, True
        return not top[0] or (_counts(top[1:]) and _is_mirrored(body[1:], labelled=True)), True
    if height == width and body[0].is_labelled:
        if top[1:] == side[1:] and _counts(top[1:]) and not _FAILED_ENTRY.search(top[0]):
            return True, True
        # A symmetric matrix with a bad first entry also has the same first row as first column.
        raise InputError(
            f"{body[0].place(0)} " + (f"is {quoted(top[0])}, not a number" if top[0] else "is empty") + ". "
            "Fill it in, or give --labels both if the first row and column are labels."
        )
    if height == width + 1 and _counts(top) and _is_mirrored(body[1:], labelled=False):
        return True, False
    heading = above[-1].cells if above else []
    if len(heading) == width and not heading[0]:
        return False, True
    numbered = _counts(side) or (len(heading) == height and side == ["1", "2"])  # as R writes a 2 x 2
    return False, height == width - 1 and numbered and _is_mirrored(body, labelled=True)


def _counts(labels: Sequence[str]) -> bool:
    """Whether these are consecutive whole numbers, as programs write for labels."""
    if not labels or not labels[0].isdecimal() or len(labels[0]) > 9:
        return False
    start = int(labels[0])
    by_chance = len(labels) < 3 and 0 < start < 1000  # many a small matrix has 1, 2 in its first row
    return not by_chance and all(label == str(i) for i, label in enumerate(labels, start))


def _is_mirrored(rows: list[Row], *, labelled: bool) -> bool:
    """Whether the rows are nearly symmetric, as a block cut by chance from an oblong table is not."""
    rows = [row.rest() if labelled else row for row in rows]
    commas = any("," in cell for row in rows for cell in row.cells)
    try:
        a = np.abs(cells.values(rows, "comma" if commas else "point"))
    except InputError:
        return False
    return len(a) > 1 and bool(np.allclose(a, a.T, rtol=1e-2, atol=1e-4 * np.nan_to_num(a).max()))


def _require_rectangle(body: list[Row]) -> None:
    usual = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    model = next(row for row in body if len(row.cells) == usual)
    for row in body:
        if len(row.cells) != usual:
            count = len(row.cells)
            raise InputError(
                f"the table is ragged: line {row.line} has {count} cell{'s' * (count > 1)}, "
                f"but line {model.line} has {usual}. Give every row all its entries, zeros too."
            )


def _require_every_variable(rows: list[Row], body: list[Row], above: list[Row]) -> None:
    """The row and column of a variable with no data could pass for labels or a footer."""
    if len(body) > 1 and all(_MISSING.fullmatch(row.cells[0]) for row in body):
        first = body[0]
        problem = f"{first.place(0)} is {quoted(first.cells[0])}, like the rest of that column"
    else:
        unused = set(above[-1].cells[1:] if above else ()) - {row.cells[0] for row in body} - {""}
        empty = next((row for row in rows if row.line > body[-1].line and row.cells[0] in unused), None)
        if empty is None:
            return
        problem = f"line {empty.line} has no numbers for {quoted(empty.cells[0])}"
    raise InputError(f"{problem}. Fill in that variable's row and column, or remove both.")


def _scaled(matrix: NDArray[Any], title: Row, note: Callable[[str], object]) -> NDArray[Any]:
    """MATLAB and Octave print a common factor above the entries, as in `1.0e+03 *`."""
    text, *sign = title.cells
    scale = numerals.parse(text, "point") if sign == ["*"] else None
    if scale is None:
        return matrix
    note(f"multiplied the entries by {text}, as line {title.line} says")
    return np.asarray(matrix * scale)


def _require_square(body: list[Row]) -> None:
    height, width = len(body), len(body[0].cells)
    if height == width:
        return
    if width == 2 * height > 2:
        hint = "If commas are also its decimal marks, save it with semicolons between the cells."
    elif abs(height - width) == 1:
        hint = "Remove any totals, or give --labels if the first row or column holds labels."
    else:
        hint = "Check that it holds one whole matrix and nothing else."
    lines = f"lines {body[0].line} to {body[-1].line} hold" if height > 1 else f"line {body[0].line} holds"
    raise InputError(f"the table is not square: {lines} {height} x {width} numbers. {hint}")


def _in_row_order(
    matrix: NDArray[Any], names: list[str], above: list[Row], note: Callable[[str], object]
) -> NDArray[Any]:
    """Sort the columns as the rows are, if a heading has the row labels in another order."""
    wanted = [name.casefold() for name in names]
    for row in reversed(above):
        heading = [cell.casefold() for cell in row.cells[-len(wanted) :]]
        if heading != wanted and sorted(heading) == sorted(set(wanted)) and len(heading) == len(wanted):
            note(f"put the columns that line {row.line} names in the order of the rows")
            return matrix[:, [heading.index(name) for name in wanted]]
    return matrix
