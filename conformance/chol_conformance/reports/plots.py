"""The geometry of the HTML report's pictures. The template draws it as SVG, so labels stay text."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from chol_conformance.comparison import Column, Comparison
from chol_conformance.comparison.speed import LARGE
from chol_conformance.model.case import DTYPES
from chol_conformance.records import Result, Sketch

WIDTH, HEIGHT = 340, 200
LEFT, RIGHT, TOP, BOTTOM = 44, 318, 10, 172
COLOURS = 8

_SMALLEST_ERROR, _LARGEST_ERROR = 1e-4, 1e3  # beyond them, points lie on the edge
_SKETCH_CELLS = {".": "right", "x": "wrong", "N": "nan", "I": "inf"}


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    colour: int | None  # None for a line in the background
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    limits: tuple[float, ...]  # the heights of dashed lines
    lines: tuple[Line, ...]


def sketch_paths(sketch: Sketch) -> dict[str, str]:
    """For each kind of cell, an SVG path over unit squares."""
    return {
        name: path
        for cell, name in _SKETCH_CELLS.items()
        if (
            path := "".join(
                f"M{run.start()} {y}h{len(run[0])}v1h-{len(run[0])}z"
                for y, row in enumerate(sketch.rows)
                for run in re.finditer(f"{re.escape(cell)}+", row)
            )
        )
    }


def error_plots(columns: Sequence[Column], *, across_targets: bool = False) -> list[Plot]:
    """The worst error near each power of two: a plot by target and operation, a line by column or dtype."""
    worst: dict[str, dict[tuple[int, str], dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for index, column in enumerate(columns):
        for target, record in column.records.items():
            for result in record.results:
                if (error := _plotted_error(result)) is not None:
                    dtype = result.case.dtype
                    line = (index, column.title) if len(columns) > 1 else (DTYPES.index(dtype), dtype)
                    whose = "All targets" if across_targets else target
                    errors = worst[f"{whose}: {result.case.operation}"][line]
                    n = 2 ** round(math.log2(result.case.n))
                    errors[n] = max(error, errors.get(n, 0))
    curves = [errors for lines in worst.values() for errors in lines.values()]
    if not curves:
        return []
    largest_n = max(2, *map(max, curves))
    low = math.floor(math.log10(min(0.1, *(min(errors.values()) for errors in curves))))
    high = max(2, *(max(errors.values()) for errors in curves))
    x, y = _log_scale(1, largest_n, LEFT, RIGHT), _log_scale(10**low, high, BOTTOM, TOP)
    powers = range(0, largest_n.bit_length(), 2 if largest_n > 16 else 1)
    return [
        Plot(
            title=target,
            x_ticks={x(2**power): str(2**power) for power in powers},
            y_ticks={y(10**power): f"{10**power:g}" for power in range(low, int(math.log10(high)) + 1)},
            limits=(y(1),),
            lines=tuple(
                Line(name, index % COLOURS, tuple((x(n), y(error)) for n, error in sorted(errors.items())))
                for (index, name), errors in sorted(lines.items())
            ),
        )
        for target, lines in sorted(worst.items())
    ]


def _plotted_error(result: Result) -> float | None:
    """Exact results have no place on a logarithmic axis, and one that is not finite has no size."""
    error = result.error
    if result.case.n and error and 0 < error < math.inf:
        return min(max(error, _SMALLEST_ERROR), _LARGEST_ERROR)
    return None


def speed_plots(comparison: Comparison) -> Iterator[Plot]:
    """Median time relative to the first column that has it: a plot for each target, a line for each call."""
    columns = comparison.columns
    changed = {id(change.pace) for change in comparison.speed}
    panels = defaultdict(list)
    for pace in comparison.paces:
        first = pace.median(min(pace.seconds))
        ratios = {index: min(max(pace.median(index) / first, 1 / 64), 64) for index in pace.seconds}
        panels[", ".join(filter(None, (pace.target, pace.gpu)))].append((pace, ratios))
    spread = max(
        [1.6, *(max(r, 1 / r) for lines in panels.values() for _, each in lines for r in each.values())]
    )
    y = _log_scale(1 / spread, spread, BOTTOM, TOP)
    x = [round(LEFT + (RIGHT - LEFT) * (index + 0.5) / len(columns), 1) for index in range(len(columns))]
    named = range(0, len(columns), math.ceil(len(columns) / 6))
    ticks = (2 / 3, 1, 1.5) if spread < 2 else [2.0**p for p in range(-6, 7) if abs(p) <= math.log2(spread)]
    for title, lines in sorted(panels.items(), key=lambda item: item[0]):
        colours = {id(pace): n % COLOURS for n, pace in enumerate(p for p, _ in lines if id(p) in changed)}
        yield Plot(
            title=title,
            x_ticks={x[index]: columns[index].title.removeprefix("CUDA ")[-14:] for index in named},
            y_ticks={y(tick): f"{tick:.2g}" for tick in ticks},
            limits=(y(LARGE), y(1 / LARGE)),
            lines=tuple(
                Line(pace.name, colours.get(id(pace)), tuple((x[index], y(r)) for index, r in ratios.items()))
                for pace, ratios in lines
            ),
        )


def _log_scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (end - start) * math.log(value / low) / math.log(high / low), 1)
