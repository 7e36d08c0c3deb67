"""A group of cases as a row of a report: its words, its cells in the grid and its commands."""

from __future__ import annotations

import shlex
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from chol_conformance.comparison import Clause, Column, Flip, Group, History, Kind, SpeedChange
from chol_conformance.records import Result, Status, Timing
from chol_conformance.reports.content import Row, Scope, Statement, Tone, counted
from chol_conformance.reports.evidence import (
    Replay,
    complaints,
    conduct,
    evidence,
    failure_rate,
    matrix_words,
    options_for,
    replay_command,
)

_LISTED_CASES = 40
_BASELINE = Statement("baseline")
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


def group_row(group: Group, columns: Sequence[Column], replay: Replay) -> Row:
    change, example = group.change, group.example
    step = group.step
    targets = [history.target for history in group.histories if history.target]
    cases = sorted(group.histories, key=lambda history: history.case.n)
    return Row(
        kind=change.kind,
        title=change.title,
        tone=_tone(group),
        size=counted(len(cases), "case"),
        scopes=tuple(map(_scope, group.clauses)),
        targets=tuple(dict.fromkeys(targets or (column.title for column in columns))),
        commands=tuple(_commands(example, step, columns, replay)),
        cells=_cells(group, len(columns)) if len(columns) > 1 else (),
        step=step,
        when=_when(step, columns),
        known=change.known,
        example=f"{example.target} {example.case.id}".lstrip(),
        symptom=_symptom(group),
        evidence=tuple(evidence(example, columns)),
        cases=tuple(f"{history.target} {history.case.id}".lstrip() for history in cases[:_LISTED_CASES]),
        more_cases=max(0, len(cases) - _LISTED_CASES),
    )


def _tone(group: Group) -> Tone:
    return Tone.BAD if group.change.flip is Flip.STOPPED else _TONES[group.change.kind]


def _symptom(group: Group) -> str:
    kind, example = group.change.kind, group.example
    sides = group.step or (example.judged()[-1][0],)
    if kind in (Kind.BITS, Kind.DRIFT):
        errors = (
            [r.error for side in sides if (r := history.results[side]) and r.error]
            for history in group.histories
        )
        ratios = [pair[1] / pair[0] for pair in errors if len(pair) == 2]
        return f"The median error is {statistics.median(ratios):.2f} times as large." if ratios else ""
    results = [result for side in sides if (result := example.results[side])]
    if kind is Kind.BEHAVIOUR:
        words = list(dict.fromkeys(conduct(result, exact=True) for result in results))
        shown = "; then ".join(words) if len(words) > 1 else ""
    else:
        faulty = results[0 if kind is Kind.FIX else -1]
        complaint = next(complaints(faulty), "").partition("\n")[0]
        shown = "; ".join(filter(None, dict.fromkeys((complaint, failure_rate(faulty)))))
    return shown and f"For example {example.case.id}: {shown}"


def _when(step: tuple[int, int] | None, columns: Sequence[Column]) -> str:
    return f"{columns[step[0]].title} to {columns[step[1]].title}" if step else ""


def _scope(clause: Clause) -> Scope:
    if clause.hits < clause.among:
        share = f"{clause.hits:,} of {clause.among:,} such cases"
    else:
        share = "the only such case" if clause.hits == 1 else f"all {clause.hits:,} such cases"
    return Scope(clause.targets, clause.conditions, share)


def _commands(
    example: History, step: tuple[int, int] | None, columns: Sequence[Column], replay: Replay
) -> Iterator[str]:
    """The replay, and then the command that sets up both releases, where they are known ones."""
    index = step[1] if step else example.judged()[-1][0]
    target = example.target or next(iter(columns[index].records))
    options = options_for(columns[index].records[target], replay)
    yield options.complete(replay_command(example.results[index] or example.judged()[-1][1], target))
    if step and example.target:
        records = [columns[side].records[target] for side in step]
        releases = {r.environment.cuda: None for r in records if r.environment and r.environment.cuda}
        if len(releases) == 2:
            words = [word for release in releases for word in ("--cuda", release)]
            words += matrix_words(example.case) or ["--suite", records[1].suite] * (
                records[1].suite != "quick"
            )
            command = ["chol-conformance", "matrix", *words, "--target", target, "-k", example.case.id]
            yield replace(options, cusolver=None).complete(shlex.join(command))


def _cells(group: Group, columns: int) -> tuple[Statement, ...]:
    bits = _bits(group) if group.change.kind is Kind.BITS else {}
    return tuple(bits.get(index) or _cell(group, index) for index in range(columns))


def _cell(group: Group, index: int) -> Statement:
    """What the group's cases did in one column."""
    kind = group.change.kind
    results = [result for history in group.histories if (result := history.results[index])]
    ran = [result for result in results if result.status is not Status.UNSUPPORTED]
    if not ran:
        return Statement("unsupported" if results else "not run")
    if kind is Kind.DRIFT and (errors := [result.error for result in ran if result.error is not None]):
        return Statement(f"{statistics.median(errors):.2g} of bound", _changed(group, index))
    if kind is Kind.BEHAVIOUR:
        return _behaviour(ran, _changed(group, index))
    failing = sum(result.status.is_fault for result in ran)
    if not failing:
        return Statement("pass", Tone.GOOD)
    return Statement("fail" if failing == len(ran) else f"{failing:,} of {len(ran):,} fail", Tone.BAD)


def _changed(group: Group, index: int) -> Tone:
    return _tone(group) if group.step and index == group.step[1] else Tone.QUIET


def _behaviour(results: Sequence[Result], tone: Tone) -> Statement:
    words = Counter(conduct(result, exact=True) for result in results)
    if len(words) > 1:
        words = Counter(conduct(result) for result in results)
    word, count = words.most_common(1)[0]
    return Statement(word if count == len(results) else f"{word} ({count:,} of {len(results):,})", tone)


def _bits(group: Group) -> dict[int, Statement]:
    """Each column against the one before; or, between targets, against the first."""
    differing: dict[int, list[bool]] = defaultdict(list)
    cells = {}
    for history in group.histories:
        (start, reference), *later = ((i, r.output_digest) for i, r in history.judged() if r.output_digest)
        cells[start] = _BASELINE
        for index, digest in later:
            differing[index].append(digest != reference)
            reference = digest if history.target else reference
    for index, flags in differing.items():
        words = "other bits" if all(flags) else f"{sum(flags):,} differ"
        cells[index] = Statement(words, Tone.NOTE) if any(flags) else Statement("same bits")
    return cells


def speed_rows(changes: Sequence[SpeedChange], columns: Sequence[Column], replay: Replay) -> Iterator[Row]:
    """One row for each target, step and direction, with the times of its largest change in the cells."""
    alike = defaultdict(list)
    for change in sorted(changes, key=lambda change: -max(change.ratio, 1 / change.ratio)):
        alike[change.ratio < 1, change.step, change.pace.target].append(change)
    for (faster, step, target), group in sorted(alike.items(), key=lambda item: item[0]):
        word, tone = ("faster", Tone.GOOD) if faster else ("slower", Tone.WARN)
        pace = group[0].pace
        target = target or next(iter(columns[step[1]].records))
        options = options_for(columns[step[1]].records[target], replay)
        lines = [
            Scope((target,), (each.pace.name,), f"{max(each.ratio, 1 / each.ratio):.2f} times {word}")
            for each in group
        ]
        yield Row(
            kind=Kind.SPEED,
            title=f"{word.capitalize()} on {pace.gpu}",
            tone=tone,
            size=counted(len(group), "shape"),
            scopes=tuple(lines[:3]),
            targets=(target,),
            commands=(options.complete(_bench_command(target, pace.call)),),
            cells=tuple(
                Statement(f"{pace.median(index) * 1e3:.3g} ms", tone if index == step[1] else Tone.QUIET)
                if index in pace.seconds
                else Statement("not timed")
                for index in range(len(columns))
            ),
            step=step,
            when=_when(step, columns),
            cases=tuple(map(str, lines)),
        )


def _bench_command(target: str, call: Timing) -> str:
    operation = call.operation.rstrip("0123456789")  # `solve4` has four right-hand sides
    options = {
        "--target": target,
        "--shape": f"{call.batch}x{call.n}",
        "--dtype": call.dtype,
        "--triangle": call.triangle,
        "--operation": operation,
        "--columns": call.operation.removeprefix(operation),
    }
    return shlex.join(
        ["chol-conformance", "bench", *(word for pair in options.items() if pair[1] for word in pair)]
    )
