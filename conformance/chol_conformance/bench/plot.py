"""One picture of a benchmark: panels of speed and of error, a row for each shape, a mark for each target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from chol.atomic import replacing
from chol.text import printable
from chol_conformance.bench.contest import Contest, Verdict
from chol_conformance.bench.session import Column

_MARKERS = "os^Dv<>PX*"
_MOST_PANELS = 24


def write_plot(contests: Sequence[Contest], caption: str, path: Path) -> None:
    panels = []
    for contest in (each for each in contests if each.is_timed):
        panels.append((_draw_speed, contest))
        if any(column.error(workload) for column in contest.columns for workload in contest.workloads):
            panels.append((_draw_error, contest))
    panels = panels[:_MOST_PANELS]
    across = min(len(panels), 2)
    down = math.ceil(len(panels) / across)
    height = min(1.5 + 0.28 * max(len(contest.workloads) for contest in contests), 20)
    figure = Figure(figsize=(8.5 * across, height * down), layout="constrained")
    names = list(dict.fromkeys(column.target for contest in contests for column in contest.columns))
    for number, (draw, contest) in enumerate(panels, 1):
        draw(figure.add_subplot(down, across, number), contest, names)
    figure.supxlabel(_literal(caption), fontsize="small", color="0.35", wrap=True)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)


def _draw_speed(axes: Axes, contest: Contest, names: list[str]) -> None:
    workloads, baseline = contest.workloads, contest.baseline
    for column in contest.columns:
        if contest.rivals == (column,):
            axes.axvline(1, color="0.3", linewidth=1, label=_literal(column.target))
            continue
        values = [contest.speedup(w, column) if baseline else column.median(w) for w in workloads]
        _mark(axes, values + [contest.mean_speedup(column)] * contest.has_mean, column, contest, names)
    rows = [workload.shape for workload in workloads]
    rows += [f"geometric mean of {sum(bool(contest.speedup(w)) for w in workloads)}"] * contest.has_mean
    if baseline:
        _mark_goals(axes, [*map(contest.speed_verdict, workloads), contest.mean_verdict])
        _frame(axes, contest, rows, f"speed relative to {_literal(contest.yardstick)}", "x")
    else:
        _frame(axes, contest, rows, "seconds per call", "")


def _draw_error(axes: Axes, contest: Contest, names: list[str]) -> None:
    workloads = contest.workloads
    for column in contest.columns:
        _mark(axes, list(map(column.error, workloads)), column, contest, names)
    _mark_goals(axes, list(map(contest.error_verdict, workloads)))
    axes.update_datalim([(1, 0), (10, 0)])  # or else errors that hardly differ would span the panel
    label = "max |L L^H - A|_ij / sqrt(a_ii a_jj); less is better"
    _frame(axes, contest, [workload.shape for workload in workloads] + [""] * contest.has_mean, label, " u")


def _mark(axes: Axes, values: list[float | None], column: Column, contest: Contest, names: list[str]) -> None:
    style, is_subject = names.index(column.target), column is contest.subject
    axes.scatter(
        [value or math.nan for value in values],
        range(len(values)),
        s=60 if is_subject else 28,
        color=f"C{style % 10}",
        marker=_MARKERS[style % len(_MARKERS)],
        zorder=4 if is_subject else 3,
        label=_literal(column.target),
    )


def _mark_goals(axes: Axes, verdicts: list[Verdict | None]) -> None:
    if marks := [(verdict.goal, row) for row, verdict in enumerate(verdicts) if verdict]:
        goals, rows = zip(*marks, strict=True)
        axes.scatter(goals, rows, s=170, color="black", marker="|", zorder=5, label="goal")


def _frame(axes: Axes, contest: Contest, rows: list[str], label: str, unit: str) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}{unit}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(range(len(rows)), rows)
    axes.set(title=contest.title, xlabel=label, ylabel="batch x n", ylim=(len(rows) - 0.5, -0.5))
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _literal(text: str) -> str:
    """Matplotlib takes `$` for mathematics, and leaves a label that begins with `_` out of the legend."""
    return (" " if text.startswith("_") else "") + printable(text).replace("$", r"\$")
