"""Cutting the lines of a table into cells, and reading the cells with the table's decimal mark."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import numerals
from chol.files.numerals import Mark, quoted
from chol.files.options import ReadOptions

Line = tuple[int, str]  # with its number

# Where two find as many numbers, the earlier is right: `1,5;2,5` has two numbers either way.
_DELIMITERS = "\t;| ,"
# A comment or a code fence, but not a spreadsheet's #N/A or #DIV/0!.
_COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%|//|```)")
_PERCENT = re.compile(r"(?<=\d)\s?%")
_ENDS_IN_PERCENT = re.compile(rf"{_PERCENT.pattern}[\"\s,;|\]]*$")


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of a line. They are kept as one string, since a list takes up to 30 times the room."""

    line: int
    joined: str
    width: int
    words: int  # how many cells are not numbers
    skipped: int = 0  # cells of the line that lie to the left of these

    @classmethod
    def of(cls, line: int, cells: list[str]) -> Row:
        plain = numerals.parse_plain(cells[1:], "point") or numerals.parse_plain(cells[1:], "comma")
        words = sum(not numerals.is_number(cell) for cell in (cells[:1] if plain else cells))
        return cls(line, "\n".join(cells), len(cells), words)

    @property
    def cells(self) -> list[str]:
        return self.joined.split("\n")[self.skipped :]

    @property
    def first(self) -> str:
        return self.joined.split("\n", self.skipped + 1)[self.skipped]

    @property
    def is_labelled(self) -> bool:
        return self.words > 0 and not numerals.is_number(self.first)

    @property
    def is_numeric(self) -> bool:
        return max(self.words - self.is_labelled, 1) <= self.width - self.words

    def rest(self, skip: int = 1) -> Row:
        words = self.words - sum(not numerals.is_number(cell) for cell in self.cells[:skip])
        return Row(self.line, self.joined, self.width - skip, words, self.skipped + skip)

    def place(self, column: int) -> str:
        return f"line {self.line}, column {self.skipped + column + 1}"


def numbered_lines(text: str, start: int = 0, end: int | None = None) -> Iterator[Line]:
    """The lines of `text[start:end]` that are not blank, one at a time."""
    lines = re.compile(r"(.*)\n?").finditer(text, start, len(text) if end is None else end)
    return ((n, line[1]) for n, line in enumerate(lines, text.count("\n", 0, start) + 1) if line[1].strip())


def room(length: int) -> int:
    """The bytes that a line takes while its table is read: in the file's text, alone, and as a row."""
    return 3 * length + 400


def split(texts: Iterable[Line], options: ReadOptions) -> tuple[list[Row], str]:
    """The rows that are not comments, and the delimiter."""
    lines: list[Line] = []
    held, is_nested = 0, False
    for number, text in (line for line in texts if not _COMMENT.match(line[1])):
        is_nested |= not lines and text.lstrip().startswith("[[")  # as Python prints lists
        for part in re.split(r"\]+ *,?", text.replace("[", " ")) if is_nested else [text]:
            held += room(len(part))
            options.require_room(held + 40 * len(part), f"the table up to line {number}")
            lines.append((number, part))
    if _has_percentages([text for _, text in lines if re.search(r"\d", text)]):
        lines = [(number, _PERCENT.sub("e-2", text)) for number, text in lines]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0][1], re.IGNORECASE)):
        delimiter = declared[1]
        del lines[0]
    else:
        middle = len(lines) // 2
        delimiter = _delimiter([(n, text[:1000]) for n, text in lines[max(0, middle - 20) : middle + 20]])
    rows = list(_cut(lines, delimiter))
    while rows and not any(row.first for row in rows):
        rows = [row.rest() for row in rows]
    return rows, delimiter


def _has_percentages(texts: list[str]) -> bool:
    """Whether entries are percentages, and not just a title, a heading or the row labels."""
    found = sum(
        text.count("%") > 1 or ("%" in text and bool(_ENDS_IN_PERCENT.search(text))) for text in texts
    )
    return 2 * found > len(texts)


def _delimiter(sample: Sequence[Line]) -> str:
    """The one that finds the most numbers."""
    cuts = {delimiter: list(_cut(sample, delimiter)) for delimiter in _DELIMITERS}
    best = max(cuts, key=lambda delimiter: sum(row.width - row.words for row in cuts[delimiter]))
    if best != " ":
        return best
    # Spaces also find the number in a label such as `Asset 1`, so they give way to a mark that suffices.
    for delimiter in "\t;|":
        divided = [row for row in cuts[delimiter] if row.width > 1]
        joined = any(_is_several_numbers(cell) for row in divided for cell in row.cells)
        if sum(row.width > row.words for row in divided) > 1 and not joined:
            return delimiter
    return best


def _is_several_numbers(cell: str) -> bool:
    return not numerals.is_number(cell) and sum(map(numerals.is_number, cell.split())) > 1


def _cut(lines: Sequence[Line], delimiter: str) -> Iterator[Row]:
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
            yield Row.of(number, cells)


def counts(labels: Sequence[str]) -> bool:
    """Whether these are consecutive whole numbers, as programs write for labels."""
    if not labels or not labels[0].isdecimal() or len(labels[0]) > 9:
        return False
    start = int(labels[0])
    by_chance = len(labels) < 3 and 0 < start < 1000  # many a small matrix has 1, 2 in its first row
    return not by_chance and all(label == str(i) for i, label in enumerate(labels, start))


def values(rows: Sequence[Row], mark: Mark, require_room: Callable[[int], object]) -> NDArray[Any]:
    """All their numbers, along one axis. `require_room` is told the bytes before they are allocated."""
    count, start = sum(row.width for row in rows), 0
    require_room(8 * count)
    flat: NDArray[Any] = np.zeros(count)
    for row in rows:
        numbers = np.array(_row_values(row, mark))
        if numbers.dtype.kind == "c" != flat.dtype.kind:
            require_room(24 * count)
            flat = flat.astype(complex)
        flat[start : (start := start + row.width)] = numbers
    return flat


def _row_values(row: Row, mark: Mark) -> Sequence[complex | None]:
    if plain := numerals.parse_plain(row.cells, mark):
        return plain
    parsed = [numerals.parse(cell, mark) for cell in row.cells]
    if None not in parsed:
        return parsed
    column = parsed.index(None)
    cell, place = row.cells[column], row.place(column)
    if not cell and not numerals.is_number(last := row.cells[-1]):
        raise InputError(
            f"{place} is empty, and the line ends in text, {quoted(last)}. Remove any column of notes; "
            "then only the other half of a triangle may be blank."
        )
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
    for row in (row for row in rows if "," in row.joined or "." in row.joined):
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
