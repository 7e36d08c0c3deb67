"""One picture of a benchmark: a panel for each table, a row for each shape, a mark for each target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from chol.atomic import replacing
from chol.text import printable
from chol_conformance.bench.tables import Contest

_MARKERS = "os^Dv<>PX*"
_MOST_PANELS = 24


def write_plot(contests: Sequence[Contest], caption: str, path: Path) -> None:
    contests = contests[:_MOST_PANELS]
    across = min(len(contests), 2)
    down = math.ceil(len(contests) / across)
    height = min(1.5 + 0.28 * len(contests[0].workloads), 20)
    figure = Figure(figsize=(8.5 * across, height * down), layout="constrained")
    names = list(dict.fromkeys(column.target for contest in contests for column in contest.columns))
    for number, contest in enumerate(contests, 1):
        _draw(figure.add_subplot(down, across, number), contest, names)
    figure.supxlabel(_literal(caption), fontsize="small", color="0.35", wrap=True)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)


def _draw(axes: Axes, contest: Contest, names: list[str]) -> None:
    workloads, baseline = contest.workloads, contest.baseline
    rows = range(len(workloads))
    for column in contest.columns:
        if contest.rivals == (column,):
            axes.axvline(1, color="0.3", linewidth=1, label=_literal(column.target))
            continue
        values = [contest.speedup(w, column) if baseline else column.median(w) for w in workloads]
        style, is_subject = names.index(column.target), column is contest.columns[0]
        axes.scatter(
            [value or math.nan for value in values],
            rows,
            s=60 if is_subject else 28,
            color=f"C{style % 10}",
            marker=_MARKERS[style % len(_MARKERS)],
            zorder=4 if is_subject else 3,
            label=_literal(column.target),
        )
    if any(goals := [contest.goal(workload) for workload in workloads]):
        marks = [goal or math.nan for goal in goals]
        axes.scatter(marks, rows, s=170, color="black", marker="|", zorder=5, label="goal")
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}" + "x" * bool(baseline)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(f"speed relative to {_literal(contest.yardstick)}" if baseline else "seconds per call")
    axes.set_yticks(rows, [workload.shape for workload in workloads])
    axes.set(title=workloads[0].kind, ylabel="batch x n", ylim=(len(workloads) - 0.5, -0.5))
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _literal(text: str) -> str:
    """Matplotlib takes `$` for mathematics, and leaves a label that begins with `_` out of the legend."""
    return (" " if text.startswith("_") else "") + printable(text).replace("$", r"\$")
