"""The measurements as text. The tables are aligned for a terminal, and are also Markdown."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import chol
from chol_conformance.bench import residual, threshold
from chol_conformance.bench.contest import Contest, Verdict
from chol_conformance.bench.goals import Sweep
from chol_conformance.bench.measurement import Measurement
from chol_conformance.bench.session import Column, Session
from chol_conformance.bench.workload import Workload
from chol_conformance.model.case import DTYPES, Triangle
from chol_conformance.targets.target import Device

_VERDICTS = {True: "met", False: "MISSED", None: "not measured"}
_NAMED_LIBRARIES = ("cusolver", "cupy", "torch", "jax", "mlx", "numpy", "scipy")


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()

    def lines(self) -> Iterator[str]:
        widths = [max(2, *map(len, cells)) for cells in zip(self.header, *self.rows, strict=True)]
        yield from ("", self.title, "")
        for cells in (self.header, [":".rjust(width, "-") for width in widths], *self.rows):
            yield f"| {' | '.join(map(str.rjust, cells, widths))} |"
        yield from ("", *self.notes) if self.notes else ()


def report(session: Session, contests: Sequence[Contest], sweep: Sweep | None = None) -> Iterator[str]:
    if contests:
        yield setting(session)
    grids = (_threshold_table(session, dtype, fill) for dtype in DTYPES for fill in Triangle)
    for table in (*(_timing_table(contest, session) for contest in contests), *filter(None, grids)):
        yield from table.lines()
    if sweep and any(contest.baseline for contest in contests):
        yield from summary([contest for contest in contests if contest.baseline], sweep).lines()
    yield ""
    yield from _legend(contests)
    yield from _gaps(session)
    yield from (f"Left out {name}: {reason}" for name, reason in session.left_out.items())


def setting(session: Session) -> str:
    """The hardware and the libraries, in a line."""
    environments = [column.environment for column in session.columns.values() if column.environment]
    facts = [f"{each.gpu}, driver {each.driver}" for each in environments if each.gpu]
    facts += [f"CUDA {each.cuda}" for each in environments if each.gpu and each.cuda]
    named = _NAMED_LIBRARIES if facts else _NAMED_LIBRARIES[1:]  # PyTorch maps cuSOLVER even for the CPU
    if not facts:
        facts += [each.platform for each in environments]
        facts += [f"BLAS threads: {each.threads}" for each in environments[:1] if each.threads]
    libraries = (library for each in environments for library in each.libraries if library.version)
    facts += [f"{each.name} {each.version}" for each in libraries if each.name in named]
    facts.append(f"chol {chol.__version__}")
    if session.rounds > 1:
        facts.append(f"best of {session.rounds} rounds")
    return "; ".join(dict.fromkeys(facts))


def summary(contests: Sequence[Contest], sweep: Sweep) -> Table:
    """A row for each group of shapes that was timed, and a column for each kind of call."""
    rows = []
    for name, shapes in sweep.rows.items():
        groups = [(each, [w for w in each.workloads if (w.batch, w.n) in shapes]) for each in contests]
        if any(workloads for _, workloads in groups):
            verdicts = [each.speed_verdict(w) for each, workloads in groups for w in workloads]
            goals = [verdict.goal for verdict in verdicts if verdict]
            rows.append((name, _span(goals), *itertools.starmap(_speed_ups, groups)))
    return Table(
        f"Speed-up of {contests[0].columns[0].target}, from the least to the greatest over the shapes",
        ("batch x n", "goal", *(contest.workloads[0].kind for contest in contests)),
        tuple(rows),
    )


def _speed_ups(contest: Contest, workloads: Sequence[Workload]) -> str:
    missed = sum(verdict.met is False for verdict in filter(None, map(contest.speed_verdict, workloads)))
    return _span(map(contest.speedup, workloads)) + (f", {missed} MISSED" if missed else "")


def _span(ratios: Iterable[float | None]) -> str:
    known = sorted(filter(None, ratios))
    return " to ".join(dict.fromkeys(f"{ratio:.3g}x" for ratio in known[:1] + known[-1:])) or "-"


def _timing_table(contest: Contest, session: Session) -> Table:
    subject, workloads = contest.subject, contest.workloads
    cells = [("batch x n", [workload.shape for workload in workloads])]
    for column in contest.columns:
        cells.append((column.target, [_time(column.measurements.get(workload)) for workload in workloads]))
        if any(column.error(workload) is not None for workload in workloads):
            cells.append(("error", [_error(column.error(workload)) for workload in workloads]))
    notes = []
    if contest.baseline:
        cells.append(("speed-up", [_times(contest.speedup(workload)) for workload in workloads]))
        notes.append(f"Speed-up: the time of {contest.yardstick} over that of {subject.target}.")
    notes += _mean(contest)
    for name, judge, unit in (
        ("goal", contest.speed_verdict, "x"),
        ("error goal", contest.error_verdict, " u"),
    ):
        if any(verdicts := list(map(judge, workloads))):
            cells.append((name, [_verdict(verdict, unit) for verdict in verdicts]))
    if ceilings := session.ceilings:
        bounds = [(*ceilings.bound(workload), subject.median(workload)) for workload in workloads]
        shares = [f"{least / took:.0%} {name}" if took else "-" for least, name, took in bounds]
        cells.append(("of ceiling", shares))
        dtype = workloads[0].dtype
        flops = ceilings.flops_per_second[dtype] * (4 if dtype.startswith("complex") else 1)
        notes.append(
            f"Ceilings for {subject.target}: a copy moves {ceilings.bytes_per_second / 1e9:,.0f} GB/s, "
            f"and a matrix product runs at {flops / 1e9:,.0f} GFLOP/s."
        )
    header, columns = zip(*cells, strict=True)
    title = f"{contest.title}: median ms per call ± half the interquartile range"
    return Table(title, header, tuple(zip(*columns, strict=True)), tuple(notes))


def _mean(contest: Contest) -> Iterator[str]:
    mean, verdict = contest.mean_speedup(), contest.mean_verdict
    if contest.has_mean and (mean or verdict):
        timed = sum(bool(contest.speedup(workload)) for workload in contest.workloads)
        shapes = f"{timed} of {len(contest.workloads)} shapes"
        line = f"Geometric mean of the speed-up, over {shapes}: {_times(mean)}."
        yield f"{line} Goal for all: {_verdict(verdict, 'x')}." if verdict else line


def _legend(contests: Sequence[Contest]) -> Iterator[str]:
    pairs = [(contest, workload) for contest in contests for workload in contest.workloads]
    if any(column.error(workload) is not None for contest, workload in pairs for column in contest.columns):
        yield "Error: max |L L^H - A|_ij / sqrt(a_ii a_jj), in higher precision. u is the unit roundoff."
        yield (
            "An input with no error goal is sampled, so its true error may be greater: at most "
            f"{residual.MOST_ROWS} rows, of one member or of enough for {residual.MOST_ENTRIES:,} entries."
        )
    if any(contest.error_verdict(workload) for contest, workload in pairs):
        yield "Error goal: at most twice PyTorch's error, or 32 u."
    for named in {contest.named.name: contest.named for contest in contests if contest.named}.values():
        if named.has_speed_goals:
            rivals = " and ".join(named.rivals(Device.CUDA))
            yield f"The speed goals of {named.name} are for chol on a GPU, and need the times of {rivals}."


def _threshold_table(session: Session, dtype: str, fill: Triangle) -> Table | None:
    looped, batched = (
        session.columns.get(name, Column(name)) for name in (threshold.LOOPED, threshold.BATCHED)
    )
    pairs = {(w.batch, w.n): (looped.median(w), batched.median(w)) for w in threshold.grid(dtype, fill)}
    ratios = {shape: loop / batch for shape, (loop, batch) in pairs.items() if loop and batch}
    if len(ratios) < len(pairs) / 2:  # a few shapes of another table are no grid
        return None
    rule = threshold.best_rule(ratios)
    miss = "Its worst miss is {:.2f}x, at {} x {}.".format(rule.worst_miss, *rule.worst_shape)
    return Table(
        f"bare cuSOLVER, {dtype}, fill mode {fill.name}: time of looped Xpotrf over that of potrfBatched",
        ("batch", *(f"n = {n}" for n in threshold.SIZES)),
        tuple((str(b), *(_times(ratios.get((b, n))) for n in threshold.SIZES)) for b in threshold.BATCHES),
        (
            f"Best rule: potrfBatched when batch x {rule.constant:g} > n. "
            + (miss if rule.worst_miss > 1 else "It takes the faster routine everywhere."),
        ),
    )


def _gaps(session: Session) -> Iterator[str]:
    """A line for each reason that a target was not timed on something."""
    for column in session.columns.values():
        by_reason = defaultdict(list)
        for workload, measurement in column.measurements.items():
            if not measurement.seconds:
                by_reason[bool(measurement.fault), measurement.fault or measurement.skipped].append(workload)
        for (is_fault, reason), (first, *more) in by_reason.items():
            which = f"{first.shape} ({first.kind})" + (f" and {len(more)} more" if more else "")
            yield f"{column.target} {'FAILED on' if is_fault else 'skipped'} {which}: {reason}"


def _time(measurement: Measurement | None) -> str:
    if measurement is None or not measurement.seconds:
        return "FAILED" if measurement and measurement.fault else "-"
    return f"{_digits(measurement.median * 1e3)} ±{measurement.spread:.0%}"


def _error(error: float | None) -> str:
    return "-" if error is None else f"{_digits(error)} u"


def _verdict(verdict: Verdict | None, unit: str) -> str:
    if verdict is None:
        return "-"
    goal = f"{verdict.goal:.3g}" if verdict.goal < 100 else _digits(verdict.goal)
    return f"{goal}{unit} {_VERDICTS[verdict.met]}"


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{_digits(ratio)}x"


def _digits(value: float) -> str:
    """Three significant digits, and no exponent for a large value."""
    return f"{value:#.3g}" if value < 99.95 else f"{value:.0f}"
