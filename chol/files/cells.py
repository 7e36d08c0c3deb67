"""Cutting the lines of a table into cells, and reading the cells with the table's decimal mark."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import numerals
from chol.files.numerals import Mark, quoted

# Where two find as many numbers, the earlier is right: `1,5;2,5` has two numbers either way.
_DELIMITERS = "\t;| ,"
# A comment or a code fence, but not a spreadsheet's #N/A or #DIV/0!.
_COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%|//|```)")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    skipped: int = 0  # cells of the line that lie to the left of these

    @cached_property
    def words(self) -> int:
        """How many cells are not numbers."""
        if numerals.parse_plain(self.cells[1:], "point") or numerals.parse_plain(self.cells[1:], "comma"):
            return int(self.is_labelled)
        return sum(not numerals.is_number(cell) for cell in self.cells)

    @property
    def is_labelled(self) -> bool:
        return not numerals.is_number(self.cells[0])

    def rest(self) -> Row:
        return Row(self.line, self.cells[1:], self.skipped + 1)

    def place(self, column: int) -> str:
        return f"line {self.line}, column {self.skipped + column + 1}"


def split(texts: Sequence[str]) -> tuple[list[Row], str]:
    """The rows that are not blank or comments, and the delimiter."""
    lines = [(n, text) for n, text in enumerate(texts, 1) if text.strip() and not _COMMENT.match(text)]
    if lines and lines[0][1].lstrip().startswith("[["):  # nested lists, as Python prints them
        lines = [(n, part.replace("[", " ")) for n, text in lines for part in re.split(r"\]+ *,?", text)]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0][1], re.IGNORECASE)):
        delimiter = declared[1]
        del lines[0]
    else:
        middle = len(lines) // 2
        delimiter = _delimiter([(n, text[:1000]) for n, text in lines[max(0, middle - 20) : middle + 20]])
    rows = list(_cut(lines, delimiter))
    while rows and not any(row.cells[0] for row in rows):
        rows = [row.rest() for row in rows]
    return rows, delimiter


def _delimiter(sample: Sequence[tuple[int, str]]) -> str:
    """The one that finds the most numbers."""
    cuts = {delimiter: list(_cut(sample, delimiter)) for delimiter in _DELIMITERS}
    best = max(cuts, key=lambda delimiter: sum(len(row.cells) - row.words for row in cuts[delimiter]))
    if best != " ":
        return best
    # Spaces also find the number in a label such as `Asset 1`, so they give way to a mark that suffices.
    for delimiter in "\t;|":
        divided = [row for row in cuts[delimiter] if len(row.cells) > 1]
        joined = any(_is_several_numbers(cell) for row in divided for cell in row.cells)
        if sum(len(row.cells) > row.words for row in divided) > 1 and not joined:
            return delimiter
    return best


def _is_several_numbers(cell: str) -> bool:
    return not numerals.is_number(cell) and sum(map(numerals.is_number, cell.split())) > 1


def _cut(lines: Sequence[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    for number, text in lines:
        spaced = text.replace("\t", " ").strip() if delimiter == " " else text
        try:
            cells = next(csv.reader([spaced], delimiter=delimiter, skipinitialspace=True, strict=True), [])
        except csv.Error:  # a stray quotation mark, which then keeps its cell from being a number
            cells = spaced.split(delimiter)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if delimiter == "\t":  # people press it twice to align a column
            cells[1:] = filter(None, cells[1:])
        if delimiter == " ":
            # A label of several words is one cell, provided that numbers follow.
            words = next((i for i, cell in enumerate(cells) if numerals.is_number(cell)), 0)
            if words > 1:
                cells[:words] = [" ".join(cells[:words])]
        if cells:
            yield Row(number, cells)


def values(rows: Sequence[Row], mark: Mark) -> NDArray[Any]:
    return np.array([np.array(_row_values(row, mark)) for row in rows])


def _row_values(row: Row, mark: Mark) -> Sequence[complex | None]:
    if plain := numerals.parse_plain(row.cells, mark):
        return plain
    parsed = [numerals.parse(cell, mark) for cell in row.cells]
    if None not in parsed:
        return parsed
    column = parsed.index(None)
    cell, place = row.cells[column], row.place(column)
    if not cell:
        raise InputError(f"{place} is empty. Every entry needs a number, even a zero.")
    if numerals.is_number(cell):
        raise InputError(
            f"{place}: {quoted(cell)} does not fit the decimal {mark} that the table is read with. "
            "Use one decimal mark throughout."
        )
    raise InputError(f"{place}: {quoted(cell)} is not a number. Write it as in -1234.5 or 1.5e-3.")


def decimal_mark(rows: Sequence[Row], delimiter: str, note: Callable[[str], object]) -> Mark:
    """The mark of the first number that can be read only one way."""
    doubtful = None
    for row in rows:
        for column, cell in enumerate(row.cells):
            if "," not in cell and "." not in cell:
                continue
            point, comma = numerals.parse(cell, "point"), numerals.parse(cell, "comma")
            if (point is None) != (comma is None):
                if point is None:
                    note(f"read commas as decimal marks, as in {quoted(cell)}")
                return "comma" if point is None else "point"
            # Outside the countries that write semicolons, 1.234 is never a thousand.
            if point is not None and ("," in cell or delimiter == ";"):
                doubtful = doubtful or f"{row.place(column)}: {quoted(cell)} could be {point:g} or {comma:g}"
    if doubtful is None:
        return "point"
    if delimiter == ";" and not any("." in cell for row in rows for cell in row.cells):
        note("read commas as decimal marks, since semicolons separate the cells")
        return "comma"
    raise InputError(f"{doubtful}, so the table is ambiguous. Give --decimal point or --decimal comma.")
