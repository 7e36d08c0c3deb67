"""Finding the matrix in a table that may also hold a title, labels and a footer."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import cells, numerals, packed
from chol.files.cells import Line, Row, counts
from chol.files.numerals import quoted
from chol.files.options import ReadOptions

_MISSING = re.compile(r"n/?a|null|none|-+|#N/A|#[A-Z/0]+[!?]", re.IGNORECASE)
_FAILED_ENTRY = re.compile(rf"[\d#?]|^(?:{_MISSING.pattern})$", re.IGNORECASE)
_COORDINATES = re.compile(r"(row|i)\w*\n(col|j)\w*\n\w+", re.IGNORECASE)
_SAMPLE = 128  # the order of the block in which symmetry is looked for


def parse(lines: Iterable[Line], options: ReadOptions, note: Callable[[str], object]) -> NDArray[Any]:
    rows, delimiter = cells.split(lines, options)
    held = sum(cells.room(len(row.joined)) for row in rows)
    form = packed.find(rows, delimiter, options.labels)
    body, names = (form.body, list(form.names)) if form else _find_square(rows, options)
    above = [row for row in rows if row.line < body[0].line]
    copies = 3 if form and form.form != "entries" else 1  # a triangle, and then both
    mark = options.decimal or cells.decimal_mark(body, delimiter, note)
    matrix = cells.values(body, mark, lambda size: options.require_room(held + copies * size, "the table"))
    if form:
        matrix = form.unpack(matrix)
        note(f"read the numbers as a symmetric matrix's {form.form}")
    else:
        _require_square(body)
        matrix = matrix.reshape(len(body), -1)
    if not options.labels:
        _require_matrix(matrix, rows, body, above, names)
    if skipped := [row.line for row in rows if not body[0].line <= row.line <= body[-1].line]:
        listed = ", ".join(map(str, skipped[:8])) + (", ..." if len(skipped) > 8 else "")
        note(f"skipped as titles or labels: line{'s' * (len(skipped) > 1)} {listed}")
    if names:
        note("took the first column as row labels")
        _put_in_row_order(matrix, names, above, note)
    return _scaled(matrix, above[-1], note) if above else matrix


def _find_square(rows: list[Row], options: ReadOptions) -> tuple[list[Row], list[str]]:
    """The rows of a whole matrix without their labels, and those labels."""
    body, labelled = _find_body(rows)
    above = [row for row in rows if row.line < body[0].line]
    top, side = body[0].cells, [row.first for row in body[1:]]
    if (top == side or (labelled and counts(top))) and len(top) == body[-1].width - 1:
        body[0] = Row.of(body[0].line, ["", *top])  # column numbers with no corner cell
    if len({row.width for row in body}) > 1:
        _require_no_totals([row for row in rows if row.is_numeric])
    if labelled:
        _require_no_short_row(above, {row.first for row in body})
    _require_rectangle(body)

    if options.labels is None:
        header, labelled = _infer_labels(body, above, labelled)
    else:
        labelled = options.labels in ("rows", "both") and len(top) > 1
        header = options.labels in ("columns", "both") and len(body) > body[0].width - labelled
    if header:
        above.append(body.pop(0))
    if not labelled:
        return body, []
    if not options.labels:
        _require_every_variable(rows, body, above)
    return [row.rest() for row in body], [row.first for row in body]


def _require_matrix(
    matrix: NDArray[Any], rows: list[Row], body: list[Row], above: list[Row], names: list[str]
) -> None:
    """Refuse what is square only by chance."""
    heading = above[-1].cells if above else []
    if len(matrix) == 1 and (names or len(rows) > 1) and not (names and names == heading[-1:]):
        raise InputError(
            f"{body[0].place(0)} is a lone number among text. If it is the matrix, remove the text; "
            "if not, separate the entries with commas, semicolons, tabs or spaces."
        )
    if len(matrix) == 3 and _COORDINATES.fullmatch("\n".join(heading[-3:])) and not _is_symmetric(matrix):
        raise InputError(
            f"line {above[-1].line} heads a list of rows, columns and values. Save it as Matrix Market, or "
            "give --labels if it is a 3 x 3 matrix."
        )


def _find_body(rows: list[Row]) -> tuple[list[Row], bool]:
    """The rows from the first to the last that hold data, and whether most begin with a word."""
    numeric = [row for row in rows if row.is_numeric]
    if not numeric:
        where = f"; line {rows[-1].line} begins {quoted(rows[-1].first)}" if rows else ""
        raise InputError(
            f"it has no rows of numbers{where}. Remove any text to the right of the entries, such as a "
            "column of notes, or check the step that wrote it."
        )
    widths = Counter(row.width for row in numeric)
    width = max(widths, key=lambda width: (widths[width] * width, width))
    labelled = 2 * sum(row.is_labelled for row in numeric if row.width == width) > widths[width]
    n = width - labelled

    def is_caption(row: Row, spare: bool) -> bool:
        """`spare` says that the matrix would have enough rows without this one."""
        if row.width == width:
            # A word and a number above a 2 x 2 matrix are a title, but a longer row is damaged data.
            return spare and row.words > (labelled or width > 2)
        is_size = spare and row.cells in ([str(n)], [str(n)] * 2)
        return is_size or (row.words > 0 and (spare or not labelled))

    body = [row for row in rows if numeric[0].line <= row.line <= numeric[-1].line]
    for end in (0, -1):
        while len(body) > 1 and (body[end].words == body[end].width or is_caption(body[end], len(body) > n)):
            del body[end]
    return body, labelled


def _infer_labels(body: list[Row], above: list[Row], labelled: bool) -> tuple[bool, bool]:
    """Whether the first row and the first column are labels, although they may look like numbers."""
    top, side = body[0].cells, [row.first for row in body]
    height, width = len(body), len(top)
    if labelled:
        if height != width:
            return False, True
        return not top[0] or (counts(top[1:]) and _is_mirrored(body[1:], labelled=True)), True
    if height == width and body[0].is_labelled:
        numbers = [numerals.parse_plain(labels[1:], "point") or labels[1:] for labels in (top, side)]
        if (
            numbers[0] == numbers[1]
            and _are_labels(top[1:], body[-1].rest())
            and not _FAILED_ENTRY.search(top[0])
        ):
            return True, True
        if not top[0]:
            _require_same_labels(body)
        # A symmetric matrix with a bad first entry also has the same first row as first column.
        raise InputError(
            f"{body[0].place(0)} " + (f"is {quoted(top[0])}, not a number" if top[0] else "is empty") + ". "
            "Fill it in, or give --labels both if the first row and column are labels."
        )
    if height == width + 1 and _are_labels(top, body[-1]) and _is_mirrored(body[1:], labelled=False):
        return True, False
    heading = above[-1].cells if above else []
    if len(heading) == width and not heading[0]:
        return False, True
    if height != width - 1:
        return False, False
    numbered = _are_labels(side, body[-1].rest()) or (len(heading) == height and side == ["1", "2"])  # R's
    return False, numbered and _is_mirrored(body, labelled=True)


def _require_same_labels(body: list[Row]) -> None:
    """Under an empty corner, a first row and column that disagree may be labels with one damaged."""
    for column, (label, row) in enumerate(zip(body[0].cells, body, strict=True)):
        if (numerals.parse_plain([label], "point") or label) != (
            numerals.parse_plain([row.first], "point") or row.first
        ):
            raise InputError(
                f"{body[0].place(0)} is empty, as above labels, but {body[0].place(column)} is "
                f"{quoted(label)} and {row.place(0)} is {quoted(row.first)}. If they are labels, make them "
                "agree or give --labels both; if not, fill in the corner."
            )


def _are_labels(labels: list[str], entries: Row) -> bool:
    """Whether these numbers count up, or are whole where the entries are not, or are several that rise."""
    if counts(labels):
        return True
    if len(set(labels)) < max(len(labels), 2):
        return False
    is_whole = all(label.removeprefix("-").isdecimal() for label in labels)
    if is_whole and all(re.search("[.,e]", cell) for cell in entries.cells):
        return True
    numbers = numerals.parse_plain(labels, "point") or numerals.parse_plain(labels, "comma") or []
    return len(numbers) > 2 and all(a < b for a, b in pairwise(numbers))


def _is_mirrored(rows: list[Row], *, labelled: bool) -> bool:
    """Whether the rows are nearly symmetric, as a block cut by chance from an oblong table is not."""
    block = [Row.of(row.line, row.cells[labelled : labelled + _SAMPLE]) for row in rows[:_SAMPLE]]
    mark: numerals.Mark = "comma" if any("," in row.joined for row in block) else "point"
    try:
        return len(block) > 1 and _is_symmetric(cells.values(block, mark, int).reshape(len(block), -1))
    except InputError:
        return False


def _is_symmetric(matrix: NDArray[Any]) -> bool:
    a = np.abs(matrix)
    return bool(np.allclose(a, a.T, rtol=1e-2, atol=1e-4 * np.nan_to_num(a).max()))


def _require_no_short_row(above: list[Row], names: set[str]) -> None:
    """A first row that lacks entries could pass for a title."""
    for top in (row for row in above if not names.isdisjoint(row.cells[1:])):
        for row in above:
            is_short = row.is_labelled and (row.is_numeric or row.width == 1)
            if row.line > top.line and is_short and row.first in top.cells[1:]:
                raise InputError(
                    f"line {row.line} has too few entries for {quoted(row.first)}, which line {top.line} "
                    "names as a column. Fill them in, and check that no column is missing."
                )


def _require_no_totals(rows: list[Row]) -> None:
    """A triangle with a row of totals has rows that grow by one, but for the last."""
    lengths = [row.width - row.is_labelled for row in rows]
    if len(rows) > 2 and lengths == [*range(1, len(rows)), len(rows) - 1]:
        raise InputError(
            f"the table is ragged: it is a triangle down to line {rows[-2].line}, but line {rows[-1].line} "
            "is no longer than that. Remove it if it holds totals, or else add its missing entry."
        )


def _require_rectangle(body: list[Row]) -> None:
    usual = Counter(row.width for row in body).most_common(1)[0][0]
    model = next(row for row in body if row.width == usual)
    for row in body:
        if row.width != usual:
            count = row.width
            raise InputError(
                f"the table is ragged: line {row.line} has {count} cell{'s' * (count > 1)}, "
                f"but line {model.line} has {usual}. Give every row all its entries, zeros too; or for a "
                "triangle, 1 to n entries, with the diagonal and no totals."
            )


def _require_every_variable(rows: list[Row], body: list[Row], above: list[Row]) -> None:
    """The row and column of a variable with no data could pass for labels or a footer."""
    if len(body) > 1 and all(_MISSING.fullmatch(row.first) for row in body):
        first = body[0]
        problem = f"{first.place(0)} is {quoted(first.first)}, like the rest of that column"
    else:
        unused = set(above[-1].cells[1:] if above else ()) - {row.first for row in body} - {""}
        empty = next((row for row in rows if row.line > body[-1].line and row.first in unused), None)
        if empty is None:
            return
        problem = f"line {empty.line} has no numbers for {quoted(empty.first)}"
    raise InputError(f"{problem}. Fill in that variable's row and column, or remove both.")


def _scaled(matrix: NDArray[Any], title: Row, note: Callable[[str], object]) -> NDArray[Any]:
    """MATLAB and Octave print a common factor above the entries, as in `1.0e+03 *`."""
    text, *sign = title.cells
    scale = numerals.parse(text, "point") if sign == ["*"] else None
    if not isinstance(scale, float):
        return matrix
    note(f"multiplied the entries by {text}, as line {title.line} says")
    matrix *= scale
    return matrix


def _require_square(body: list[Row]) -> None:
    height, width = len(body), body[0].width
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


def _put_in_row_order(
    matrix: NDArray[Any], names: list[str], above: list[Row], note: Callable[[str], object]
) -> None:
    """Sort the columns as the rows are, if a heading has the row labels in another order."""
    wanted = [name.casefold() for name in names]
    for row in reversed(above):
        heading = [cell.casefold() for cell in row.cells[-len(wanted) :]]
        if heading != wanted and sorted(heading) == sorted(set(wanted)) and len(heading) == len(wanted):
            note(f"put the columns that line {row.line} names in the order of the rows")
            order = np.argsort(heading)[np.argsort(np.argsort(wanted))]
            for entries in matrix:
                entries[:] = entries[order]
            return
