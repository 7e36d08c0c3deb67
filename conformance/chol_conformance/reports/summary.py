"""The report on a comparison, from the answer down."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from chol.errors import ExitCode
from chol_conformance.comparison import Comparison, Flip, Group, History, Kind, Steady
from chol_conformance.invocation import NO_OPTIONS
from chol_conformance.reports import answer, tables
from chol_conformance.reports.bug_reports import Faults
from chol_conformance.reports.commands import Replay
from chol_conformance.reports.content import Report, Row, Statement, Tone, counted, listed
from chol_conformance.reports.findings import Telling, ranked, speed_rows, with_bug_reports

_NAMED = 6  # the longest list in a sentence

# The worst first. A case counts under the first that it has.
_PREDICATES: dict[Kind | Flip, tuple[str, str]] = {
    Kind.REGRESSION: ("newly fails", "newly fail"),
    Flip.STOPPED: ("stops factoring", "stop factoring"),
    Kind.COMMON: ("fails throughout", "fail throughout"),
    Kind.FIX: ("is fixed", "are fixed"),
    Kind.BEHAVIOUR: ("changes behaviour", "change behaviour"),
    Kind.DRIFT: ("drifts in accuracy", "drift in accuracy"),
    Kind.BITS: ("changes only its bits", "change only their bits"),
}
_Counts = Counter[Kind | Flip | None]  # None: the cases that do not change


def of_comparison(comparison: Comparison, replay: Replay = NO_OPTIONS) -> Report:
    columns, across = comparison.columns, comparison.across_targets
    telling = Telling(columns, replay, across)
    found = ranked(comparison.groups, telling)
    counts, faults = _count_cases(comparison), Faults(columns)
    lead = None if across else answer.of(faults)
    timeline = {row.anchor for rows in lead.timeline.values() for row in rows} if lead else set()
    return Report(
        subject=f"Comparison of {counted(len(columns), 'target' if across else 'environment')}",
        verdict=_verdict(comparison, counts),
        headlines=(
            *(
                _stopped(group, row)
                for group, row in found
                if group.change.flip is Flip.STOPPED and (row.is_news or not lead)
            ),
            *_breakdown(counts),
            *_steady(comparison),
            *_gaps(comparison),
        ),
        columns=columns,
        rows=(*with_bug_reports(found, faults, timeline), *speed_rows(comparison.speed, telling)),
        tally=tables.comparison_tally(columns, across_targets=across),
        environments=tables.environments(columns),
        versions=tables.versions(columns),
        answer=lead,
    )


def _verdict(comparison: Comparison, counts: _Counts) -> Statement:
    first, *others = (column.title for column in comparison.columns)
    if comparison.across_targets:
        span = f"For {listed(others, _NAMED)} against {first}"
    else:
        span = f"From {first} to {others[-1]}"
    if not comparison.compared and not comparison.paces:
        return Statement(f"{span}: no case ran twice on the same input, so there is no verdict.", Tone.WARN)
    uncompared = [h for g in comparison.groups if g.change.kind is Kind.NOT_COMPARABLE for h in g.histories]
    rest = listed(
        [*_counted(counts, (Kind.COMMON, Kind.FIX, Kind.BEHAVIOUR)), *_else(comparison, uncompared)]
    )
    sentence = f"{span}: {'; '.join(filter(None, (_worst(comparison, counts), rest)))}."
    if any(gap.hides for gap in comparison.gaps):
        sentence = f"Incomplete. {sentence}"
    if counts[Kind.REGRESSION] or counts[Flip.STOPPED]:
        return Statement(sentence, Tone.BAD)
    clear = comparison.exit_code(fail_on_behaviour=True) is ExitCode.OK and not uncompared
    return Statement(sentence, Tone.GOOD if clear else Tone.WARN)


def _count_cases(comparison: Comparison) -> _Counts:
    """Each case counts once, however often it changes, so that the counts add up."""
    counts: _Counts = Counter()
    seen: set[int] = set()
    lost = 0  # cases that ran once and are now unsupported: changed, though they were not compared
    for key in _PREDICATES:
        for group in comparison.groups:
            if key in (group.change.kind, group.change.flip):
                fresh = [history for history in group.histories if id(history) not in seen]
                seen.update(map(id, fresh))
                counts[key] += len(fresh)
                lost += sum(len(history.judged()) == 1 for history in fresh) if key is Kind.BEHAVIOUR else 0
    counts[None] = max(0, comparison.compared + lost - len(seen))
    return counts


def _counted(counts: _Counts, keys: Sequence[Kind | Flip]) -> list[str]:
    return [f"{counts[key]:,} {_PREDICATES[key][counts[key] > 1]}" for key in keys if counts[key]]


def _breakdown(counts: _Counts) -> Iterator[Statement]:
    if parts := _counted(counts, list(_PREDICATES)):
        parts += [f"{counts[None]:,} do{'es' * (counts[None] == 1)} not change"] * bool(counts[None])
        total = counted(counts.total(), "case")
        yield Statement(f"Of {total}, each counted once by the worst that it does: {listed(parts)}.")


def _worst(comparison: Comparison, counts: _Counts) -> str:
    """What breaks people's programs."""
    if not comparison.compared:
        return ""
    failing, stopped, total = counts[Kind.REGRESSION], counts[Flip.STOPPED], counted(counts.total(), "case")
    words = f"{failing:,} of {total} newly fail{'s' * (failing == 1)}"
    words = words if failing else f"no new failure in {total}"
    if stopped:
        titles = [group.change.title for group in comparison.groups if group.change.flip is Flip.STOPPED]
        now = "NaN" if all("NaN" in title for title in titles) else "NaN or no factor"
        now = now if any("NaN" in title for title in titles) else "no factor"
        words += f", and {stopped:,} more" if failing else f", but {stopped:,}"
        words += f" that factored before give{'s' * (stopped == 1)} {now} now"
    return words


def _else(comparison: Comparison, uncompared: Sequence[History]) -> Iterator[str]:
    """What stands outside the count of cases."""
    if cases := {id(history): history for history in uncompared}.values():
        failing = sum(history.judged()[-1][1].status.is_fault for history in cases)
        which = f" (of which {failing:,} fail{'s' * (failing == 1)})" * bool(failing)
        yield f"{'another ' * bool(comparison.compared)}{len(cases):,} could not be compared{which}"
    if comparison.speed or not comparison.compared:
        changed = len({id(change.pace) for change in comparison.speed})
        yield f"speed changes in {changed} of {counted(len(comparison.paces), 'timed call')}"


def _stopped(group: Group, row: Row) -> Statement:
    families = listed(sorted({history.case.family for history in group.histories}), 4)
    truths = listed(sorted({history.truth.value for history in group.histories}))
    where = f"{row.size} of {truths} input ({families}) on {listed(row.targets, _NAMED)}"
    return Statement(f"{group.change.title}, {row.when}: {where}.", row.tone)


def _gaps(comparison: Comparison) -> Iterator[Statement]:
    """One statement for each cause, however many targets and columns it concerns."""
    targets = defaultdict(list)
    for gap in comparison.gaps:
        targets[gap.column, gap.cause, gap.hides].append(gap.target)
    titles = defaultdict(list)
    for (index, cause, hides), names in targets.items():
        column = comparison.columns[index]
        who = "" if set(names) == set(column.records) else f"{listed(sorted(names), _NAMED)} on "
        titles[who, cause, hides].append(column.title)
    for (who, cause, hides), where in titles.items():
        yield Statement(
            f"Not fully tested: {who}{listed(where, _NAMED)}: {cause}", Tone.WARN if hides else Tone.QUIET
        )


def _steady(comparison: Comparison) -> Iterator[Statement]:
    alike: dict[tuple[bool, bool], list[Steady]] = defaultdict(list)
    for steady in comparison.steady:
        alike[steady.failing > 0, steady.only_known_answers].append(steady)
    for (failing, only_known_answers), group in sorted(alike.items(), key=lambda item: item[0]):
        total, ran = len(comparison.columns), sorted({steady.columns for steady in group})
        where = f"{' to '.join(map(str, dict.fromkeys((ran[0], ran[-1]))))} of the {total}"
        if ran == [total]:
            where = "both" if total == 2 else f"all {total}"
        cases = counted(sum(steady.cases for steady in group), "case")
        cases += " with a known answer" if only_known_answers else " compared"
        score = (
            f"{sum(steady.failing for steady in group):,} of {cases} fail"
            if failing
            else f"{cases}, none failing"
        )
        who = f"environments for {listed(sorted(steady.target for steady in group), _NAMED)}"
        words = f"The same verdicts in {where} {'targets' if comparison.across_targets else who}: {score}."
        yield Statement(words, Tone.QUIET if failing else Tone.GOOD)
