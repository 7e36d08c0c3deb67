"""Groups of cases as the rows of a report, the most harmful first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from chol_conformance.advice import Harm, harm_of, routines
from chol_conformance.comparison import Clause, Column, Flip, Group, History, Kind, SpeedChange
from chol_conformance.expectations.shipped import is_third_party
from chol_conformance.records import Record, Result
from chol_conformance.reports import commands, words
from chol_conformance.reports.bug_reports import Faults
from chol_conformance.reports.cells import cells
from chol_conformance.reports.commands import Replay, options_for
from chol_conformance.reports.content import Part, Row, Scope, Tone, anchor, counted
from chol_conformance.reports.evidence import complaints, conduct, evidence, failure_rate

FAILING = (Kind.FAILURE, Kind.KNOWN, Kind.REGRESSION, Kind.COMMON, Kind.FIX)
_NUMERICAL = (Kind.DRIFT, Kind.BITS)
_LISTED_CASES = 24
_TONES = {
    Kind.FAILURE: Tone.BAD,
    Kind.KNOWN: Tone.WARN,
    Kind.REGRESSION: Tone.BAD,
    Kind.BEHAVIOUR: Tone.WARN,
    Kind.FIX: Tone.GOOD,
    Kind.COMMON: Tone.BAD,
    Kind.DRIFT: Tone.NOTE,
    Kind.BITS: Tone.NOTE,
    Kind.NOT_COMPARABLE: Tone.QUIET,
}
_WHEN = {
    Kind.REGRESSION: "first seen in {after}; not in {before}",
    Kind.FIX: "fixed by {after}; last seen in {before}",
}


@dataclass(frozen=True, slots=True)
class Telling:
    """What every row of one report is told against."""

    columns: Sequence[Column]
    replay: Replay
    across_targets: bool = False

    def record(self, target: str, column: int) -> Record:
        """`target` is empty where each column is another target."""
        records = self.columns[column].records
        return records[target] if target else next(iter(records.values()))

    def when(self, kind: Kind, step: tuple[int, int] | None) -> str:
        if step is None:
            return ""
        form = _WHEN.get(kind, "changed between {before} and {after}")
        form = "{after} against {before}" if self.across_targets else form
        return form.format(before=self.columns[step[0]].title, after=self.columns[step[1]].title)

    def later(self, step: tuple[int, int] | None) -> str:
        return self.columns[step[1]].title if step else ""


def ranked(groups: Iterable[Group], telling: Telling) -> list[tuple[Group, Row]]:
    """By kind, then by harm. What stopped or started factoring leads its kind."""
    flips = [Flip.STOPPED, Flip.STARTED, None]
    ordered = sorted(groups, key=lambda group: (flips.index(group.change.flip), -len(group.histories)))
    found = sorted(((group, _row(group, telling)) for group in ordered), key=lambda pair: _rank(pair[1]))
    titles = Counter((row.kind, row.title) for _, row in found)
    nearest = {row.anchor: group.step for group, row in sorted(found, key=lambda pair: pair[0].step or ())}

    def distinct(group: Group, row: Row) -> Row:
        """One change may happen at several steps, and two targets may last have run in different columns."""
        if group.step is None or titles[row.kind, row.title] == 1:
            return row
        before, after = (telling.columns[side].title for side in group.step)
        if group.step == nearest[row.anchor]:
            return replace(row, title=f"{row.title}, in {after}")
        return replace(
            row, title=f"{row.title}, in {after} against {before}", anchor=anchor(row.anchor, before)
        )

    return [(group, distinct(group, row)) for group, row in found]


def _rank(row: Row) -> tuple[int, int]:
    return list(Kind).index(row.kind), len(Harm) if row.harm is None else row.harm


def with_bug_reports(
    found: Iterable[tuple[Group, Row]], faults: Faults, timeline: Collection[str] = ()
) -> list[Row]:
    """A finding that is one fault of a library gets its bug report, or a link to the `timeline`'s."""
    return sorted((_with_bug_report(group, row, faults, timeline) for group, row in found), key=_rank)


def _with_bug_report(group: Group, row: Row, faults: Faults, timeline: Collection[str]) -> Row:
    if row.harm is None or not (timeline or all(map(is_third_party, row.targets))):
        return row
    shown = ((each.target or row.parts[0].target, shown_in(group, each)[1]) for each in group.histories)
    fault, *others = {faults.derived.of(target, result) for target, result in shown}
    if fault is None or others:
        return row
    row = replace(row, harm=max(row.harm, fault.harm))  # a fault may be declared milder than its check
    if fault.id in timeline:
        return replace(row, fault=fault.id)
    return replace(row, bug_report=faults.bug_report(fault))


def shown_in(group: Group, history: History) -> tuple[int, Result]:
    """The column in which a case shows what its group is about, and its result there."""
    if group.step is None:
        return history.judged()[-1]
    column = group.step[group.change.kind is not Kind.FIX]
    result = history.results[column]
    assert result is not None
    return column, result


def _row(group: Group, telling: Telling) -> Row:
    change, kind, known = group.change, group.change.kind, group.change.known
    divided = _divided(group)
    column, example = shown_in(group, group.example)
    failing, numerical = kind in FAILING, kind in _NUMERICAL
    scopes = tuple(_scope(clause, kind) for clause in group.clauses)
    advice = words.on_fault(example.cause) if failing else words.Advice()
    most = 0 if numerical else -(-_LISTED_CASES // len(divided))
    compared = len(telling.columns) > 1 and not numerical
    parts = tuple(_part(group, histories, most, telling) for histories in divided)
    title = change.title.replace("`", "") if change.explanation else change.title
    fixable = (
        kind in (Kind.FAILURE, Kind.REGRESSION) and not known and not routines.of_target(parts[0].target)
    )
    return Row(
        kind=kind,
        anchor=anchor(kind.name, change.title, telling.later(group.step), known.reason if known else ""),
        title=f"{known.reason.removesuffix('.')} ({title})" if known and failing else title,
        tone=Tone.BAD if change.flip is Flip.STOPPED else _TONES[kind],
        parts=parts,
        harm=min(harm_of(shown_in(group, each)[1]) for each in group.histories) if failing else None,
        when=telling.when(kind, group.step),
        meaning="" if known else advice.meaning,
        remedy=change.explanation.remedy if change.explanation else advice.remedy * fixable,
        known=known,
        scopes=scopes,
        cells=tuple(cells(group, divided, telling.columns)) if compared else (),
        evidence=tuple(evidence(group.example, group.step or (column,), telling.columns)),
        words=words.names_in((text for scope in scopes for text in scope.conditions), example.case),
    )


def _divided(group: Group) -> list[list[History]]:
    """By target and dtype, with the simplest case first in each, and the group's example first of all."""
    parts: dict[tuple[str, str], list[History]] = defaultdict(list)
    for history in (group.example, *sorted(group.histories, key=_size)):
        if history is not group.example or not parts:
            parts[history.target, history.case.dtype].append(history)
    return list(parts.values())


def _size(history: History) -> tuple[bool, bool, int]:
    case = history.case
    return case.n < 3, bool(case.batch), case.n


def _part(group: Group, histories: Sequence[History], most: int, telling: Telling) -> Part:
    first = histories[0]
    column, result = shown_in(group, first)
    record = telling.record(first.target, column)
    compared = len(telling.columns) > 1 and not telling.across_targets
    sides = [telling.record(first.target, side) for side in group.step or (column,)] if compared else []
    offered = tuple(commands.for_case(result, record, options_for(record, telling.replay), sides))
    return Part(
        target=record.target,
        dtype=first.case.dtype,
        count=len(histories),
        symptom=_symptom(group, first),
        commands=offered[:1] if group.change.kind in _NUMERICAL else offered,
        listed=tuple(f"{record.target} {history.case.id}" for history in histories[:most]),
    )


def _symptom(group: Group, history: History) -> str:
    kind = group.change.kind
    sides = [result for side in group.step or () if (result := history.results[side])]
    if kind is Kind.BITS:
        return ""
    if kind is Kind.DRIFT:
        shown = "the error is {:.2g} of its bound, then {:.2g}".format(*(result.error for result in sides))
    elif kind is Kind.BEHAVIOUR:
        said = list(dict.fromkeys(conduct(result, exact=True) for result in sides))
        shown = "; then ".join(said) if len(said) > 1 else ""
    else:
        _, faulty = shown_in(group, history)
        complaint = next(complaints(faulty), "").partition("\n")[0]
        shown = "; ".join(filter(None, dict.fromkeys((complaint, failure_rate(faulty)))))
    return f"For example, on {words.input_of(history.case)}" + f": {shown}" * bool(shown)


def _scope(clause: Clause, kind: Kind) -> Scope:
    if kind is Kind.NOT_COMPARABLE:  # they were not set against the target's other cases
        share = counted(clause.hits, "case")
    elif clause.hits < clause.among:
        share = (
            f"{clause.hits:,} of {clause.among:,} such cases; not the other {clause.among - clause.hits:,}"
        )
    else:
        share = "the only such case" if clause.hits == 1 else f"all {clause.hits:,} such cases"
    return Scope(clause.targets, clause.conditions, share, clause.dtypes)


def speed_rows(changes: Sequence[SpeedChange], telling: Telling) -> Iterator[Row]:
    """One row for each target, GPU, step and direction. Its example is its largest change."""
    alike: dict[tuple[bool, tuple[int, int], str, str], dict[str, list[SpeedChange]]] = {}
    for change in sorted(changes, key=lambda change: -max(change.ratio, 1 / change.ratio)):
        key = change.ratio < 1, change.step, change.pace.target, change.pace.gpu
        alike.setdefault(key, defaultdict(list))[change.pace.call.dtype].append(change)
    for (faster, step, target, gpu), by_dtype in sorted(alike.items(), key=lambda item: item[0]):
        record = telling.record(target, step[1])
        options = options_for(record, telling.replay)
        title = f"{record.target} is {'faster' if faster else 'slower'} on {gpu}"
        yield Row(
            kind=Kind.SPEED,
            anchor=anchor(Kind.SPEED.name, title, telling.later(step)),
            title=title,
            tone=Tone.GOOD if faster else Tone.WARN,
            noun="shape",
            when=telling.when(Kind.SPEED, step),
            parts=tuple(
                Part(
                    record.target,
                    dtype,
                    len(group),
                    f"For example, {_times(group[0])}",
                    (commands.for_timing(group[0].pace.call, record.target, options),),
                    tuple(map(_times, group)),
                )
                for dtype, group in by_dtype.items()
            ),
        )


def _times(change: SpeedChange) -> str:
    before, after = (change.pace.median(side) * 1e3 for side in change.step)
    return f"{change.pace.name}: {before:.3g} ms, then {after:.3g} ms"
