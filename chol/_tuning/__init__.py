"""Tuning tables: measured times of the GPU methods, where they are kept, and estimates between them.

The other measured choices are in architectures.toml, which also names each architecture's shipped table.
"""

from __future__ import annotations

import functools
import json
import math
import os
import re
import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chol._tuning.architectures import DEFAULT, Settings
from chol.atomic import replacing
from chol.text import printable

FORMAT = 1
DTYPES = ("float32", "float64", "complex64", "complex128")

Times = dict[str, float]


@dataclass(frozen=True, slots=True)
class Point:
    """The seconds for one whole call of each method that was worth timing on this shape."""

    dtype: str
    n: int
    batch: int
    seconds: Times


@dataclass(frozen=True)
class Table:
    gpu: str
    cusolver: str
    points: tuple[Point, ...]

    def estimate(self, dtype: str, batch: int, n: int) -> Times:
        """Times for any shape, interpolated on logarithmic scales. Only their ratios mean anything."""
        rows = self._rows[dtype]
        return _between(rows, n, lambda size: _between(rows[size], batch, rows[size].__getitem__))

    def largest_order(self, dtype: str) -> int:
        return max(self._rows[dtype])

    @functools.cached_property
    def methods(self) -> frozenset[str]:
        """Those that it has timed on any shape."""
        return frozenset(method for point in self.points for method in point.seconds)

    @functools.cached_property
    def _rows(self) -> dict[str, dict[int, dict[int, Times]]]:
        rows: dict[str, dict[int, dict[int, Times]]] = {}
        for point in self.points:
            rows.setdefault(point.dtype, {}).setdefault(point.n, {})[point.batch] = point.seconds
        return rows


def _between(measured: Iterable[int], wanted: int, times: Callable[[int], Times]) -> Times:
    grid = sorted(measured)
    position = min(bisect_left(grid, wanted), len(grid) - 1)
    if position == 0 or grid[position] <= wanted:
        return times(grid[position])
    low, high = grid[position - 1 : position + 1]
    weight, below, above = math.log(wanted / low, high / low), times(low), times(high)
    return {
        method: below[method] ** (1 - weight) * above[method] ** weight for method in below if method in above
    }


def path_for(gpu: str, cusolver: str) -> Path:
    """Where `chol tune` keeps the table for this GPU and cuSOLVER."""
    configuration = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))  # noqa: PTH111
    folder = Path(os.environ.get("CHOL_TUNING_DIR") or configuration / "chol" / "tuning")
    return folder / (re.sub(r"[^a-z0-9.]+", "-", f"{gpu} cusolver {cusolver}".lower()) + ".json")


def has_tables(gpu: str) -> bool:
    """Whether the user has tuned this GPU with any cuSOLVER. Asking which would mean loading it."""
    pattern = path_for(gpu, "")
    return any(pattern.parent.glob(f"{pattern.stem}*.json"))


@functools.cache
def shipped(settings: Settings = DEFAULT) -> Table:
    return read(Path(__file__).with_name(settings.times))


def table_for(gpu: str, cusolver: str, settings: Settings = DEFAULT) -> tuple[Table, str]:
    """The user's table for this GPU and cuSOLVER and its path, or else the shipped one and "shipped"."""
    path = path_for(gpu, cusolver)
    try:
        return read(path), str(path)
    except FileNotFoundError:
        pass
    except (OSError, ValueError) as error:
        message = f"ignoring the tuning table {path}: {error}. Run `chol tune` to replace it, or delete it."
        warnings.warn(printable(message), RuntimeWarning, stacklevel=2)
    return shipped(settings), "shipped"


def read(path: Path) -> Table:
    """Raises `ValueError` if the file is not a whole table of this format."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']!r}, and this chol reads {FORMAT}")
        table = Table(str(document["gpu"]), str(document["cusolver"]), tuple(map(_point, document["points"])))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
    except UnicodeDecodeError:
        raise ValueError("it is not valid JSON, since it is not Unicode text") from None
    except RecursionError:
        raise ValueError("it is nested far too deeply to be a table") from None
    except (KeyError, TypeError, AttributeError):
        raise ValueError("a field is missing or of the wrong kind") from None
    if missing := [dtype for dtype in DTYPES if all(point.dtype != dtype for point in table.points)]:
        raise ValueError(f"it has no times for {', '.join(missing)}")
    return table


def write(table: Table, path: Path) -> None:
    head = json.dumps({"format": FORMAT, "gpu": table.gpu, "cusolver": table.cusolver})
    points = ",\n".join(json.dumps(asdict(point)) for point in table.points)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(f'{head[:-1]}, "points": [\n{points}\n]}}\n'.encode())


def _point(fields: dict[str, Any]) -> Point:
    point = Point(fields["dtype"], fields["n"], fields["batch"], fields["seconds"])
    if not isinstance(point.dtype, str):
        raise TypeError
    if not point.seconds or not all(0 < x < 1e12 for x in (point.n, point.batch, *point.seconds.values())):
        raise ValueError("a size or a time is not a positive number")
    return point
