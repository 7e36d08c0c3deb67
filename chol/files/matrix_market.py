"""Matrix Market files, read strictly.

A lenient reader takes `1,5` for 1 and adds up an entry that is listed twice. Both are refused here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import numerals
from chol.files.cells import Line
from chol.files.options import ReadOptions

EXAMPLE_BANNER = "%%MatrixMarket matrix coordinate real symmetric"

_BANNER = re.compile(
    r"%+\s*matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|complex|pattern)"
    r"\s+(general|symmetric|hermitian|skew-symmetric)"
)
_MIRRORS = {"symmetric": np.positive, "hermitian": np.conjugate, "skew-symmetric": np.negative}
_ENTRY_BYTES = 96  # an entry's numbers and its line's, and the indices that place it


def parse(texts: Iterator[Line], options: ReadOptions) -> NDArray[Any]:
    number, text = next(texts)
    banner = _BANNER.fullmatch(text.strip().lower())
    if banner is None or banner.group(1, 2) == ("array", "pattern"):
        raise InputError(f"line {number} is not a matrix's banner, such as '{EXAMPLE_BANNER}'.")
    coordinate, field, symmetry = banner[1] == "coordinate", banner[2], banner[3]
    lines = (line for line in texts if not line[1].lstrip().startswith("%"))
    number, text = next(lines, (0, ""))
    if not number:
        raise InputError("it is empty after its banner. Check the step that wrote it.")
    n, count = _sizes(number, text.strip(), coordinate, symmetry)
    dtype = np.dtype(np.complex128 if field == "complex" else np.float64)
    size = n * n * dtype.itemsize + min(count, n * n) * _ENTRY_BYTES
    options.require_room(size, f"the {n} x {n} matrix that line {number} declares")

    width = 2 * coordinate + {"pattern": 0, "complex": 2}.get(field, 1)
    listed = ((line[0], *_numbers(*line, width)) for line in islice(lines, min(count, n * n + 1)))
    entries, numbers = np.split(np.fromiter(listed, np.dtype((float, 1 + width))), [1], axis=1)
    if (found := len(entries) + sum(1 for _ in lines)) != count:
        raise InputError(
            f"line {number} calls for {count} entries, but {found} follow. "
            + ("The file may be cut short." if found < count else "Check that line.")
        )
    if coordinate:
        rows, columns = _positions(numbers[:, :2], n, entries[:, 0], mirrored=symmetry != "general")
    elif symmetry == "general":
        columns, rows = np.divmod(np.arange(count), n)
    else:
        columns, rows = np.triu_indices(n, int(symmetry == "skew-symmetric"))
    values = np.ones(count) if field == "pattern" else numbers[:, 2 * coordinate :].copy().view(dtype)[:, 0]
    matrix = np.zeros((n, n), dtype)
    if symmetry != "general":
        matrix[columns, rows] = _MIRRORS[symmetry](values)
    matrix[rows, columns] = values
    return matrix


def _sizes(number: int, text: str, coordinate: bool, symmetry: str) -> tuple[int, int]:
    """The order of the matrix, and the number of entries listed."""
    words = text.split()
    if len(words) != 2 + coordinate or not all(re.fullmatch(r"[0-9]{1,30}", word) for word in words):
        wanted = "rows, columns and entries" if coordinate else "rows and columns"
        raise InputError(f"line {number} must count the {wanted}, but is {numerals.quoted(text)}.")
    n, columns, *listed = map(int, words)
    if n != columns:
        raise InputError(f"line {number} declares {n} rows and {columns} columns, which is not square.")
    if n == 0:
        raise InputError(f"line {number} declares an empty matrix. Check the step that wrote it.")
    if coordinate:
        return n, listed[0]
    return n, {"general": n * n, "skew-symmetric": n * (n - 1) // 2}.get(symmetry, n * (n + 1) // 2)


def _numbers(number: int, text: str, width: int) -> Sequence[complex | None]:
    words = text.split()
    if len(words) != width:
        raise InputError(f"line {number} has {len(words)} fields, but the header calls for {width}.")
    if plain := numerals.parse_plain(words, "point"):
        return plain
    values = [None if "," in word else numerals.parse(word, "point") for word in words]
    for word, value in zip(words, values, strict=True):
        if not isinstance(value, float):
            raise InputError(f"line {number}: {numerals.quoted(word)} is not a number such as -1.5e3.")
    return values


def _positions(
    indices: NDArray[Any], n: int, lines: NDArray[Any], *, mirrored: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    outside = np.flatnonzero(~((indices >= 1) & (indices <= n) & (indices == indices.round())).all(axis=1))
    if outside.size:
        raise InputError(f"line {lines[outside[0]]:.0f}: row and column must be whole, from 1 to {n}.")
    positions = indices.astype(np.intp) - 1
    places = (np.sort(positions) if mirrored else positions) @ np.array([n, 1])
    order = np.argsort(places, kind="stable")
    repeats = np.flatnonzero(np.diff(places[order]) == 0)
    if repeats.size:
        one, other = (int(lines[index]) for index in order[repeats[0] : repeats[0] + 2])
        fix = "List one triangle only, or declare the matrix general." if mirrored else "Keep one of them."
        raise InputError(f"lines {one} and {other} set the same entry. {fix}")
    return positions[:, 0], positions[:, 1]
