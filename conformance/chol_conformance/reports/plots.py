"""The geometry of the HTML report's pictures. The template draws it as SVG, so labels stay text."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from chol_conformance.comparison import Column, Comparison
from chol_conformance.comparison.speed import LARGE, Pace
from chol_conformance.model.case import DTYPES
from chol_conformance.records import Record, Sketch

WIDTH, HEIGHT = 340, 200
LEFT, RIGHT, TOP, BOTTOM = 44, 318, 10, 172
COLOURS = 8

_SMALLEST_ERROR, _LARGEST_ERROR = 1e-4, 1e3  # beyond them, points lie on the edge and are marked
_LARGEST_RATIO = 64
_SKETCH_CELLS = {".": "right", "x": "wrong", "N": "nan", "I": "inf"}


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    colour: int | None  # None for a line in the background
    points: tuple[tuple[float, float], ...]
    beyond: tuple[tuple[float, float], ...] = ()  # those of the points whose values lie off the scale
    dtype: str = ""  # empty if it stands for them all
    on_request: bool = False  # it is shown only when its dtype is chosen


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    targets: tuple[str, ...]
    spoken: str  # what it shows, for those who cannot see it
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    limits: tuple[float, ...]  # the heights of dashed lines
    lines: tuple[Line, ...]
    background: str = ""  # the legend of the lines in the background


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


_Curve = dict[int, float]  # the worst error near each power of two


def error_plots(columns: Sequence[Column], *, across_targets: bool = False) -> list[Plot]:
    """A plot by target and operation. It has a line for each column, or for each dtype if it must."""
    panels: dict[tuple[str, str], dict[tuple[int, str], _Curve]] = defaultdict(dict)
    for index, column in enumerate(columns):
        for target, record in column.records.items():
            for (operation, dtype), curve in _curves(record).items():
                panels["" if across_targets else target, operation][index, dtype] = curve
    if not panels:
        return []
    whole = _worst(curve for curves in panels.values() for curve in curves.values())
    least = min(min(curve.values()) for curves in panels.values() for curve in curves.values())
    largest_n, low = max(2, *whole), math.floor(math.log10(min(0.1, max(least, _SMALLEST_ERROR))))
    high = min(max(2, *whole.values()), _LARGEST_ERROR)
    x, y = _log_scale(1, largest_n, LEFT, RIGHT), _log_scale(10**low, high, BOTTOM, TOP)

    def line(name: str, colour: int, curve: _Curve, dtype: str, on_request: bool) -> Line:
        points = {n: (x(n), y(min(max(curve[n], 10**low), high))) for n in sorted(curve)}
        beyond = tuple(point for n, point in points.items() if not 10**low <= curve[n] <= high)
        name += f" (up to {max(curve.values()):.2g})" * (max(curve.values()) > high)
        return Line(name, colour, tuple(points.values()), beyond, dtype, on_request)

    plots = []
    for (target, operation), curves in sorted(panels.items()):
        shown = sorted({index for index, _ in curves})
        n, worst = max(_worst(curves.values()).items(), key=lambda item: item[1])
        title = f"{target or 'All targets'}: {operation}"
        title += f", the worst of {len(shown)} records" * (len(shown) > COLOURS)
        plots.append(
            Plot(
                title=title,
                targets=(target,) if target else tuple(t for index in shown for t in columns[index].records),
                spoken=f"{title}. The worst error is {worst:.2g} of its bound, near n = {n}.",
                x_ticks={x(2**p): str(2**p) for p in range(0, largest_n.bit_length(), 1 + (largest_n > 16))},
                y_ticks={y(10**power): f"{10**power:g}" for power in range(low, int(math.log10(high)) + 1)},
                limits=(y(1),),
                lines=tuple(line(*each) for each in _error_lines(curves, shown, columns)),
            )
        )
    return plots


def _error_lines(
    curves: dict[tuple[int, str], _Curve], shown: Sequence[int], columns: Sequence[Column]
) -> Iterator[tuple[str, int, _Curve, str, bool]]:
    """Name, colour, curve, dtype, and whether it waits for that dtype to be chosen."""
    if len(columns) == 1 or len(shown) > COLOURS:
        for colour, dtype in enumerate(DTYPES):
            if curve := _worst(curve for (_, own), curve in curves.items() if own == dtype):
                yield dtype, colour, curve, dtype, False
        return
    for position, index in enumerate(shown):
        own = {dtype: curve for (column, dtype), curve in curves.items() if column == index}
        colour = index if len(columns) <= COLOURS else position
        yield columns[index].title, colour, _worst(own.values()), "", False
        yield from ((columns[index].title, colour, curve, dtype, True) for dtype, curve in own.items())


def _curves(record: Record) -> dict[tuple[str, str], _Curve]:
    """By operation and dtype. Exact results have no place on a logarithmic axis."""
    worst: dict[tuple[str, str, int], float] = {}
    for result in record.results:
        if (error := result.error) and (case := result.case).n:
            key = case.operation, case.dtype, case.n
            if not error <= worst.get(key, 0):
                worst[key] = math.inf if math.isnan(error) else error
    curves: dict[tuple[str, str], _Curve] = defaultdict(dict)
    for (operation, dtype, n), error in worst.items():
        curve, power = curves[operation, dtype], 2 ** round(math.log2(n))
        curve[power] = max(error, curve.get(power, 0))
    return curves


def _worst(curves: Iterable[_Curve]) -> _Curve:
    worst: _Curve = {}
    for curve in curves:
        for n, error in curve.items():
            worst[n] = max(error, worst.get(n, 0))
    return worst


def speed_plots(comparison: Comparison) -> Iterator[Plot]:
    """Median time relative to the first column that has it: a plot for each target, a line for each call."""
    timed = sorted({index for pace in comparison.paces for index in pace.seconds})
    changed = {id(change.pace) for change in comparison.speed}
    panels: dict[tuple[str, str], list[Pace]] = defaultdict(list)
    for pace in comparison.paces:
        panels[pace.target, pace.gpu].append(pace)
    widest = max([1.6, *(max(r, 1 / r) for pace in comparison.paces for r in _ratios(pace).values())])
    spread = min(widest, _LARGEST_RATIO)
    y = _log_scale(1 / spread, spread, BOTTOM, TOP)
    x = {index: round(LEFT + (RIGHT - LEFT) * (i + 0.5) / len(timed), 1) for i, index in enumerate(timed)}
    ticks = (2 / 3, 1, 1.5) if spread < 2 else [2.0**p for p in range(-6, 7) if abs(p) <= math.log2(spread)]
    titles = {index: comparison.columns[index].title.removeprefix("CUDA ")[-14:] for index in timed}

    def line(pace: Pace, colour: int | None) -> Line:
        ratios = _ratios(pace)
        points = {index: (x[index], y(min(max(r, 1 / spread), spread))) for index, r in ratios.items()}
        beyond = tuple(points[index] for index, r in ratios.items() if max(r, 1 / r) > spread)
        return Line(pace.name, colour, tuple(points.values()), beyond, pace.call.dtype)

    for (target, gpu), paces in sorted(panels.items(), key=lambda item: item[0]):
        moved = [pace for pace in paces if id(pace) in changed]
        moved.sort(key=lambda pace: -max(max(r, 1 / r) for r in _ratios(pace).values()))
        colours = {id(pace): colour for colour, pace in enumerate(moved[:COLOURS])}
        title = ", ".join(filter(None, (target, gpu)))
        yield Plot(
            title=title,
            targets=(target,) if target else tuple(t for i in timed for t in comparison.columns[i].records),
            spoken=f"{title}. The speed of {len(moved)} of {len(paces)} timed calls changes.",
            x_ticks={x[index]: titles[index] for index in timed[:: math.ceil(len(timed) / 6)]},
            y_ticks={y(tick): f"{tick:.2g}" for tick in ticks},
            limits=(y(LARGE), y(1 / LARGE)),
            lines=tuple(line(pace, colours.get(id(pace))) for pace in paces),
            background="the other calls" if len(moved) > COLOURS else "calls whose speed does not change",
        )


def _ratios(pace: Pace) -> dict[int, float]:
    first = pace.median(min(pace.seconds))
    return {index: pace.median(index) / first for index in pace.seconds}


def _log_scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (end - start) * math.log(value / low) / math.log(high / low), 1)
