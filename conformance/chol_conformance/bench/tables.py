"""The measurements as text. The tables are aligned for a terminal, and are also Markdown."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import chol
from chol_conformance.bench import threshold
from chol_conformance.bench.goals import CPU_PEERS, Sweep, goal
from chol_conformance.bench.measurement import Measurement
from chol_conformance.bench.session import Column, Session
from chol_conformance.bench.workload import Workload
from chol_conformance.model.case import DTYPES, Triangle

_USUAL_BASELINES = ("torch-cuda", "numpy", "torch")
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


@dataclass(frozen=True, slots=True)
class Contest:
    """The workloads of one kind, and the targets that were timed on them. The first is the subject."""

    workloads: tuple[Workload, ...]
    columns: tuple[Column, ...]

    @property
    def baseline(self) -> Column | None:
        others = {column.target: column for column in self.columns[1:]}
        return next((others[name] for name in (*_USUAL_BASELINES, *others) if name in others), None)

    @property
    def rivals(self) -> tuple[Column, ...]:
        """Whose best time the subject is held to: for chol on the CPU its peers, or else the baseline."""
        peers = tuple(column for column in self.columns[1:] if column.target in CPU_PEERS)
        return peers if peers and self.columns[0].target == "chol" else tuple(filter(None, [self.baseline]))

    def speedup(self, workload: Workload, column: Column | None = None) -> float | None:
        """The rivals' best time over that of `column`, or of the subject."""
        ours = (column or self.columns[0]).median(workload)
        theirs = min(filter(None, (rival.median(workload) for rival in self.rivals)), default=None)
        return theirs / ours if ours and theirs else None

    @property
    def yardstick(self) -> str:
        names = [rival.target for rival in self.rivals]
        return f"the fastest of {', '.join(names)}" if len(names) > 1 else "".join(names)

    def goal(self, workload: Workload) -> float | None:
        return goal(workload, self.columns[0].target, self.baseline.target) if self.baseline else None

    def is_met(self, workload: Workload) -> bool | None:
        """None where there is no goal, or nothing to hold to it."""
        least, speedup = self.goal(workload), self.speedup(workload)
        return speedup >= least if least and speedup else None


def contests(columns: Sequence[Column], workloads: Sequence[Workload]) -> Iterator[Contest]:
    for kind in dict.fromkeys(workload.kind for workload in workloads):
        own = tuple(workload for workload in workloads if workload.kind == kind)
        if timed := tuple(column for column in columns if any(map(column.median, own))):
            yield Contest(own, timed)


def report(session: Session, contests: Sequence[Contest], sweep: Sweep | None = None) -> Iterator[str]:
    if contests:
        yield setting(session)
    grids = (_threshold_table(session, dtype, fill) for dtype in DTYPES for fill in Triangle)
    for table in (*(_timing_table(contest, session) for contest in contests), *filter(None, grids)):
        yield from table.lines()
    if sweep and any(contest.baseline for contest in contests):
        yield from summary([contest for contest in contests if contest.baseline], sweep).lines()
    yield ""
    yield from _gaps(session)
    yield from (f"Left out {name}: {reason}" for name, reason in session.left_out.items())


def setting(session: Session) -> str:
    """The hardware and the libraries, in a line."""
    environments = [column.environment for column in session.columns.values() if column.environment]
    facts = [f"{each.gpu}, driver {each.driver}" for each in environments if each.gpu]
    facts += [f"CUDA {each.cuda}" for each in environments if each.cuda]
    if not facts:
        facts += [each.platform for each in environments]
        facts += [f"BLAS threads: {each.threads}" for each in environments[:1] if each.threads]
    libraries = (library for each in environments for library in each.libraries if library.version)
    facts += [f"{each.name} {each.version}" for each in libraries if each.name in _NAMED_LIBRARIES]
    return "; ".join(dict.fromkeys([*facts, f"chol {chol.__version__}"]))


def summary(contests: Sequence[Contest], sweep: Sweep) -> Table:
    """A row for each group of shapes that was timed, and a column for each kind of call."""
    rows = []
    for name, shapes in sweep.rows.items():
        groups = [(each, [w for w in each.workloads if (w.batch, w.n) in shapes]) for each in contests]
        if any(workloads for _, workloads in groups):
            goals = [each.goal(w) for each, workloads in groups for w in workloads]
            rows.append((name, _span(goals), *itertools.starmap(_speed_ups, groups)))
    return Table(
        f"Speed-up of {contests[0].columns[0].target}, from the least to the greatest over the shapes",
        ("batch x n", "goal", *(contest.workloads[0].kind for contest in contests)),
        tuple(rows),
    )


def _speed_ups(contest: Contest, workloads: Sequence[Workload]) -> str:
    missed = sum(contest.is_met(workload) is False for workload in workloads)
    return _span(map(contest.speedup, workloads)) + (f", {missed} MISSED" if missed else "")


def _span(ratios: Iterable[float | None]) -> str:
    known = sorted(filter(None, ratios))
    return " to ".join(dict.fromkeys(f"{ratio:.3g}x" for ratio in known[:1] + known[-1:])) or "-"


def _timing_table(contest: Contest, session: Session) -> Table:
    subject, baseline = contest.columns[0], contest.baseline
    cells = {"batch x n": [workload.shape for workload in contest.workloads]}
    for column in contest.columns:
        cells[column.target] = [_time(column.measurements.get(workload)) for workload in contest.workloads]
    notes = []
    if baseline:
        cells["speed-up"] = [_times(contest.speedup(workload)) for workload in contest.workloads]
        notes.append(f"Speed-up: the time of {contest.yardstick} over that of {subject.target}.")
    if any(map(contest.goal, contest.workloads)):
        verdicts = {True: " met", False: " MISSED", None: ""}
        goals = ((contest.goal(workload), contest.is_met(workload)) for workload in contest.workloads)
        cells["goal"] = [f"{least:.3g}x{verdicts[met]}" if least else "-" for least, met in goals]
    if ceilings := session.ceilings:
        bounds = [(*ceilings.bound(workload), subject.median(workload)) for workload in contest.workloads]
        cells["of ceiling"] = [f"{least / took:.0%} {name}" if took else "-" for least, name, took in bounds]
        dtype = contest.workloads[0].dtype
        flops = ceilings.flops_per_second[dtype] * (4 if dtype.startswith("complex") else 1)
        notes.append(
            f"Ceilings for {subject.target}: a copy moves {ceilings.bytes_per_second / 1e9:,.0f} GB/s, "
            f"and a matrix product runs at {flops / 1e9:,.0f} GFLOP/s."
        )
    title = f"{contest.workloads[0].kind}: median ms per call ± half the interquartile range"
    return Table(title, tuple(cells), tuple(zip(*cells.values(), strict=True)), tuple(notes))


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


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{_digits(ratio)}x"


def _digits(value: float) -> str:
    """Three significant digits, and no exponent for a large value."""
    return f"{value:#.3g}" if value < 99.95 else f"{value:.0f}"
