"""Matrix Market files, read strictly.

A lenient reader takes `1,5` for 1 and adds up an entry that is listed twice. Both are refused here.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import numerals
from chol.files.options import ReadOptions

EXAMPLE_BANNER = "%%MatrixMarket matrix coordinate real symmetric"

_BANNER = re.compile(
    r"%+\s*matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|complex|pattern)"
    r"\s+(general|symmetric|hermitian|skew-symmetric)"
)
_MIRRORS = {"symmetric": np.positive, "hermitian": np.conjugate, "skew-symmetric": np.negative}


@dataclass(frozen=True, slots=True)
class _Line:
    number: int
    text: str


def parse(texts: Sequence[str], options: ReadOptions) -> NDArray[Any]:
    first, *rest = (_Line(number, text.strip()) for number, text in enumerate(texts, 1) if text.strip())
    banner = _BANNER.fullmatch(first.text.lower())
    if banner is None or banner.group(1, 2) == ("array", "pattern"):
        raise InputError(f"line {first.number} is not a matrix's banner, such as '{EXAMPLE_BANNER}'.")
    coordinate, field, symmetry = banner[1] == "coordinate", banner[2], banner[3]
    lines = [line for line in rest if not line.text.startswith("%")]
    if not lines:
        raise InputError("it is empty after its banner. Check the step that wrote it.")
    n, count = _sizes(lines[0], coordinate, symmetry)
    dtype = np.dtype(np.complex128 if field == "complex" else np.float64)
    options.require_room(n * n * dtype.itemsize, f"the {n} x {n} matrix that line {lines[0].number} declares")
    entries = lines[1:]
    if len(entries) != count:
        raise InputError(
            f"line {lines[0].number} calls for {count} entries, but {len(entries)} follow. "
            + ("The file may be cut short." if len(entries) < count else "Check that line and the banner.")
        )

    width = 2 * coordinate + {"pattern": 0, "complex": 2}.get(field, 1)
    numbers = np.array([_numbers(line, width) for line in entries], np.float64).reshape(count, width)
    if coordinate:
        rows, columns = _positions(numbers[:, :2], n, entries, mirrored=symmetry != "general")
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


def _sizes(line: _Line, coordinate: bool, symmetry: str) -> tuple[int, int]:
    """The order of the matrix, and the number of entries listed."""
    words = line.text.split()
    if len(words) != 2 + coordinate or not all(re.fullmatch(r"[0-9]{1,30}", word) for word in words):
        wanted = "rows, columns and entries" if coordinate else "rows and columns"
        raise InputError(f"line {line.number} must count the {wanted}, but is {numerals.quoted(line.text)}.")
    n, columns, *listed = map(int, words)
    if n != columns:
        raise InputError(f"line {line.number} declares {n} rows and {columns} columns, which is not square.")
    if n == 0:
        raise InputError(f"line {line.number} declares an empty matrix. Check the step that wrote it.")
    if coordinate:
        return n, listed[0]
    return n, {"general": n * n, "skew-symmetric": n * (n - 1) // 2}.get(symmetry, n * (n + 1) // 2)


def _numbers(line: _Line, width: int) -> Sequence[complex | None]:
    words = line.text.split()
    if len(words) != width:
        raise InputError(f"line {line.number} has {len(words)} fields, but the banner calls for {width}.")
    if plain := numerals.parse_plain(words, "point"):
        return plain
    values = [None if "," in word else numerals.parse(word, "point") for word in words]
    for word, value in zip(words, values, strict=True):
        if not isinstance(value, float):
            raise InputError(f"line {line.number}: {numerals.quoted(word)} is not a number such as -1.5e3.")
    return values


def _positions(
    indices: NDArray[Any], n: int, lines: Sequence[_Line], *, mirrored: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    outside = np.flatnonzero(~((indices >= 1) & (indices <= n) & (indices == indices.round())).all(axis=1))
    if outside.size:
        raise InputError(f"line {lines[outside[0]].number}: row and column must be whole, from 1 to {n}.")
    positions = indices.astype(np.intp) - 1
    places = (np.sort(positions) if mirrored else positions) @ np.array([n, 1])
    order = np.argsort(places, kind="stable")
    repeats = np.flatnonzero(np.diff(places[order]) == 0)
    if repeats.size:
        one, other = (lines[index].number for index in order[repeats[0] : repeats[0] + 2])
        fix = "List one triangle only, or declare the matrix general." if mirrored else "Keep one of them."
        raise InputError(f"lines {one} and {other} set the same entry. {fix}")
    return positions[:, 0], positions[:, 1]
