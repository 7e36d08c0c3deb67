"""The text that Octave's `save` writes. Its comments say what the numbers below them mean."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import matrix_market, table
from chol.files.cells import Line, numbered_lines
from chol.files.options import ReadOptions

_HEADER = re.compile(r"[#%] name: (.*?)\s*\n\s*([#%] type: .*(?:\s+[#%] (?!name).*)*(?:(?<=ndims: 2)\n.*)?)")


@dataclass(frozen=True, slots=True)
class _Variable:
    header: re.Match[str]
    end: int

    def field(self, name: str) -> str:
        found = re.search(rf"[#%] {name}: (.*)", self.header[2])
        return found[1].strip() if found else ""

    @property
    def shape(self) -> list[str]:
        if self.field("ndims"):
            return self.header[2].rpartition("\n")[2].split()
        return [self.field("rows") or "1", self.field("columns") or "1"]


def recognises(text: str) -> bool:
    return any(re.search("(columns|ndims): ", header[2]) for header in _HEADER.finditer(text))


def parse(text: str, options: ReadOptions, note: Callable[[str], object]) -> NDArray[Any]:
    headers = list(_HEADER.finditer(text))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    variables = {header[1]: _Variable(header, end) for header, end in zip(headers, ends, strict=True)}
    if len(variables) < len(headers):
        raise InputError("it holds several arrays under one name, as a cell array does. Save one matrix.")
    square = [name for name, each in variables.items() if each.shape[:1] * 2 == each.shape != ["1", "1"]]
    name = options.choose(list(variables), lambda name: name in square, note)
    variable = variables[name]
    kind, line = variable.field("type"), text.count("\n", 0, variable.header.start()) + 1
    lines = numbered_lines(text, variable.header.end(), variable.end)
    if not (variable.field("ndims") or re.search("sparse|diagonal|complex", kind)):
        matrix = table.parse(lines, options, note)
        if variable.shape != [str(len(matrix))] * 2:
            declared = " x ".join(variable.shape)
            raise InputError(f"line {line}: {name!r} should be {declared}, and is not. Save it again.")
        return matrix

    if variable.field("ndims") not in ("", "2") or not kind.endswith(("matrix", "scalar")):
        raise InputError(
            f"line {line}: {name!r} is not a two-dimensional array of numbers. Save one that is."
        )
    # The rest differ from Matrix Market's forms only in punctuation.
    is_listed = "sparse" in kind or "diagonal" in kind
    count = [variable.field("nnz") or variable.shape[0]] if is_listed else []
    form = "coordinate" if is_listed else "array", "complex" if "complex" in kind else "real"
    head = [
        (line, "%%MatrixMarket matrix {} {} general".format(*form)),
        (line, " ".join(variable.shape + count)),
    ]
    matrix = matrix_market.parse(chain(head, _entries(lines, kind)), options)
    return matrix if is_listed or variable.field("ndims") else matrix.T


def _entries(lines: Iterable[Line], kind: str) -> Iterator[Line]:
    entries = ((n, entry) for n, text in lines for entry in ([text] if "sparse" in kind else text.split()))
    for i, (number, entry) in enumerate(entries, 1):
        place = f"{i} {i} " if "diagonal" in kind else ""
        yield number, place + re.sub(r"\((.*),(.*)\)", r"\1 \2", entry)
