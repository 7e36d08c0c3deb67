"""Comparing records: every case is followed from column to column, and what differs is grouped by cause."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chol.errors import ExitCode, NothingRanError
from chol_conformance.comparison.changes import INPUT_CHANGED, difference, fault, gave_factor
from chol_conformance.comparison.columns import Column, by_environment, by_target
from chol_conformance.comparison.grouping import Population, in_order
from chol_conformance.comparison.history import Change, Group, History, Kind
from chol_conformance.comparison.known import named
from chol_conformance.comparison.speed import Pace, SpeedChange, paces, speed_changes
from chol_conformance.model.case import Case, Truth
from chol_conformance.records import BASELINES, Record, Result, Status
from chol_conformance.records.history import is_release

_Step = tuple[int, int]
_UNSUPPORTED = Status.UNSUPPORTED  # looking up a member is slow, and a history has half a million results
_LEFT_OUT = Change(Kind.NOT_COMPARABLE, "Left out of some runs")


@dataclass(frozen=True, slots=True)
class Gap:
    """A target that has no whole run in a column."""

    column: int
    target: str
    cause: str
    hides: bool  # a regression could lie in it; not so before the first release that the target runs on


@dataclass(frozen=True, slots=True)
class Steady:
    """A target whose verdicts are the same in every column in which it ran."""

    target: str
    columns: int
    cases: int
    failing: int
    only_known_answers: bool  # its verdicts on borderline input do differ


@dataclass(frozen=True, slots=True)
class Comparison:
    columns: tuple[Column, ...]
    across_targets: bool  # each column is a target, set against the first; otherwise against the one before
    compared: int  # cases that ran on the same input in at least two columns
    groups: tuple[Group, ...]
    steady: tuple[Steady, ...]
    gaps: tuple[Gap, ...]
    paces: tuple[Pace, ...]
    speed: tuple[SpeedChange, ...]

    def exit_code(self, *, fail_on_behaviour: bool = False) -> ExitCode:
        """0 only if something was compared, nothing is missing and nothing got worse."""
        if any(group.change.kind is Kind.REGRESSION and not self._shipped(group) for group in self.groups):
            return ExitCode.FINDING
        if fail_on_behaviour and any(group.change.kind is Kind.BEHAVIOUR for group in self.groups):
            return ExitCode.FINDING
        if any(gap.hides for gap in self.gaps):
            return ExitCode.ENVIRONMENT
        return ExitCode.OK if self.compared or self.paces else ExitCode.NOTHING_RAN

    def _shipped(self, group: Group) -> bool:
        """Whether it lies between two of the shipped records, and so is no news about the user's own."""
        targets = {history.target for history in group.histories}
        ends = [self.columns[index].records for index in group.step or ()]
        sources = [each.source for end in ends for name, each in end.items() if targets & {name, ""}]
        return bool(sources) and all(source and source.parent == BASELINES for source in sources)


def compare(records: Sequence[Record], *, across_targets: bool = False) -> Comparison:
    """Set each target against itself from one environment to the next.

    With `across_targets`, or if no target has two records, set every record against the first instead.
    """
    columns = by_environment([named(each) if _is_of_history(each) else each for each in records])
    targets = [target for column in columns for target in column.records]
    if len(targets) < 2:
        raise NothingRanError(
            "there is only one record, so nothing to compare. Add that of another environment or target."
        )
    across_targets = across_targets or len(set(targets)) == len(targets)
    if across_targets:
        columns = by_target(columns, records)
    histories = _histories(columns, across_targets)
    tally = _Tally(columns, same_target=not across_targets)
    for position, history in enumerate(histories):
        tally.add(position, history)
    timed = paces(columns, across_targets=across_targets)
    return Comparison(
        columns=tuple(columns),
        across_targets=across_targets,
        compared=len(tally.compared),
        groups=tuple(in_order(tally.groups(histories))),
        steady=tuple(_steady([histories[position] for position in tally.compared])),
        gaps=(*_gaps(columns, tally.linked, across_targets), *_untraced(columns, histories)),
        paces=tuple(timed),
        speed=tuple(
            change for pace in timed for change in speed_changes(pace, across_targets=across_targets)
        ),
    )


def _histories(columns: Sequence[Column], across_targets: bool) -> list[History]:
    rows: dict[tuple[str, Case], list[Result | None]] = defaultdict(lambda: [None] * len(columns))
    last: dict[str, tuple[list[Case], list[list[Result | None]]]] = {}  # a target's cases seldom change
    for index, column in enumerate(columns):
        for target, record in column.records.items():
            cases = [result.case for result in record.results]
            if target not in last or last[target][0] != cases:
                last[target] = cases, [rows["" if across_targets else target, case] for case in cases]
            for row, result in zip(last[target][1], record.results, strict=True):
                row[index] = result
    return [
        History(target, case, next(filter(None, reversed(results))).truth, tuple(results))
        for (target, case), results in rows.items()
    ]


class _Tally:
    """Which histories show each change, and which could have."""

    def __init__(self, columns: Sequence[Column], *, same_target: bool) -> None:
        self.compared: list[int] = []
        self._whole: dict[str, list[int]] = defaultdict(list)  # the columns with a whole run of each target
        for index, column in enumerate(columns):
            for target, record in column.records.items():
                if _is_whole(record):
                    self._whole[target if same_target else ""].append(index)
        self._same_target = same_target
        self._hits: dict[tuple[Change, _Step | None], list[int]] = defaultdict(list)
        # By target, then by the steps in which a history could show a change: most have the same.
        self._ran: dict[tuple[str, tuple[_Step, ...]], list[int]] = defaultdict(list)
        self._factored: dict[tuple[str, tuple[_Step, ...]], list[int]] = defaultdict(list)

    @property
    def linked(self) -> set[tuple[int, str]]:
        """The columns and targets with a case that is set against an earlier one."""
        return {(column, target) for target, steps in self._ran for _, column in steps}

    def add(self, position: int, history: History) -> None:
        steps = list(self._steps(history))
        ran, factored = [], []
        seen, whole = None, False
        for step, before, after in steps:
            change = None if before is after else difference(before, after, same_target=self._same_target)
            if change:
                self._hits[change, step].append(position)
            if change is not INPUT_CHANGED and after.status is not _UNSUPPORTED:
                ran.append(step)
                if after is not seen:
                    seen, whole = after, gave_factor(after)
                if whole and (before is after or gave_factor(before)):
                    factored.append(step)
        self._ran[history.target, tuple(ran)].append(position)
        self._factored[history.target, tuple(factored)].append(position)
        judged = [result for _, result in history.judged()]
        if ran:
            self.compared.append(position)
            gained = steps[0][1].status is Status.UNSUPPORTED
            if not gained and all(result.status.is_fault for result in judged):
                self._hits[fault(Kind.COMMON, judged[-1]), None].append(position)
            if any(history.results[column] is None for column in self._whole[history.target]):
                self._hits[_LEFT_OUT, None].append(position)
        elif len(judged) == 1 and not (steps and self._same_target):
            self._hits[_alone(judged[0]), None].append(position)

    def _steps(self, history: History) -> Iterator[tuple[_Step, Result, Result]]:
        """Each result with the one it is set against. A column that lacks the case is stepped over."""
        judged = history.judged()
        if not judged:
            return
        start, before = judged[0]
        declined = [(i, result) for i, result in enumerate(history.results[:start]) if result]
        if declined and before.status.is_fault:
            yield (declined[-1][0], start), declined[-1][1], before
        previous = before
        for index, after in enumerate(history.results[start + 1 :], start + 1):
            if after is None:
                continue
            if after.status is not _UNSUPPORTED:
                yield (start, index), before, after
                if self._same_target:
                    start, before = index, after
            elif previous.status is not Status.UNSUPPORTED:
                yield (start, index), before, after
            previous = after

    def groups(self, histories: Sequence[History]) -> Iterator[Group]:
        if not self._hits:
            return
        population = Population(histories)
        for (change, step), hits in self._hits.items():
            numerical = change.kind in (Kind.DRIFT, Kind.BITS)
            among = self._factored if numerical else self._ran
            eligible = [p for (_, steps), positions in among.items() if step in steps for p in positions]
            yield population.group(change, step, hits, eligible if step else self.compared)


def _alone(result: Result) -> Change:
    if result.status.is_fault:
        return Change(Kind.NOT_COMPARABLE, f"Ran only once, and failed ({result.cause})", known=result.known)
    return Change(Kind.NOT_COMPARABLE, "Ran only once, and passed")


def _steady(compared: Sequence[History]) -> Iterator[Steady]:
    by_target: dict[str, list[History]] = defaultdict(list)
    for history in compared:
        by_target[history.target].append(history)
    for target, histories in by_target.items():
        certain = [history for history in histories if history.truth is not Truth.BORDERLINE]
        if any(map(_verdict_varies, certain)):
            continue
        varying = any(_verdict_varies(h) for h in histories if h.truth is Truth.BORDERLINE)
        if held := certain if varying else histories:
            columns = sum(
                any(result and result.status is not _UNSUPPORTED for result in column)
                for column in zip(*(history.results for history in held), strict=True)
            )
            first = (next(r for r in h.results if r and r.status is not _UNSUPPORTED) for h in held)
            failing = sum(result.status.is_fault for result in first)
            yield Steady(target, columns, len(held), failing, only_known_answers=varying)


def _verdict_varies(history: History) -> bool:
    judged = history.judged()
    first, result = judged[0]
    gained_fault = result.status.is_fault and any(history.results[:first])
    return gained_fault or any(
        other is not result and (other.status is not result.status or other.cause != result.cause)
        for _, other in judged
    )


def _is_whole(record: Record) -> bool:
    return record.gap is None and bool(record.results)


def _judges_any(record: Record) -> bool:
    """Not so on a release that lacks the target's routine."""
    return any(result.status is not _UNSUPPORTED for result in record.results)


def _is_of_history(record: Record) -> bool:
    """A history holds some targets on only a few releases, and that is no run gone missing."""
    return record.source is not None and is_release(record.source)


def _gaps(columns: Sequence[Column], linked: set[tuple[int, str]], across_targets: bool) -> Iterator[Gap]:
    started: dict[str, None] = {}  # the targets that an earlier column has cases of
    for index, column in enumerate(columns):
        ran = {target: record for target, record in column.records.items() if record.unavailable is None}
        for target, record in column.records.items():
            cause = record.gap
            if cause is None and not record.results and (target in started or not record.timings):
                cause = "the record holds no cases"
            follows = bool(started) if across_targets else target in started
            if (
                cause is None
                and follows
                and linked
                and (index, "" if across_targets else target) not in linked
            ):
                cause = "no case can be set against an earlier record"
            if cause is not None:
                yield Gap(index, target, cause, hides=not ran or target in ran or target in started)
        if ran and not across_targets and not all(map(_is_of_history, ran.values())):
            for target in started:
                if target not in column.records:
                    yield Gap(index, target, "there is no record", hides=True)
        started |= {target: None for target, record in ran.items() if _judges_any(record)}


def _untraced(columns: Sequence[Column], histories: Sequence[History]) -> Iterator[Gap]:
    """Unexpected faults in cases that the target's earlier records lack. They may be new, or not."""
    counts: Counter[tuple[int, str]] = Counter()
    for history in histories:
        for first, result in history.judged()[:1] if history.results[0] is None else ():
            if result.status.is_fault and not result.known and not any(history.results[:first]):
                counts[first, history.target] += any(history.target in c.records for c in columns[:first])
    for (column, target), count in (+counts).items():
        yield Gap(column, target, f"no earlier record has {count:,} of the cases that fail here", hides=True)
