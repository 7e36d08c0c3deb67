"""The report on a run or on a comparison, from the verdict down."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from chol.errors import ExitCode
from chol_conformance.cases.users import USERS_PREFIX, is_users
from chol_conformance.comparison import Column, Comparison, Flip, Group, Kind, Steady, group_faults
from chol_conformance.invocation import NO_OPTIONS
from chol_conformance.records import Record, Result
from chol_conformance.reports import tables
from chol_conformance.reports.content import Report, Row, Statement, Tone, counted, listed
from chol_conformance.reports.evidence import Replay, conduct
from chol_conformance.reports.findings import group_row, speed_rows

_PREDICATES = {
    Kind.BEHAVIOUR: ("changes behaviour", "change behaviour"),
    Kind.FIX: ("is fixed", "are fixed"),
    Kind.COMMON: ("fails throughout", "fail throughout"),
    Kind.DRIFT: ("drifts in accuracy", "drift in accuracy"),
    Kind.BITS: ("changes bits", "change bits"),
    Kind.NOT_COMPARABLE: ("could not be compared", "could not be compared"),
}


def run_column(records: Sequence[Record]) -> Column:
    return Column(records[0].label if records else "", "", {record.target: record for record in records})


def of_run(records: Sequence[Record], replay: Replay = NO_OPTIONS) -> Report:
    """`records` are those of one run: one for each target."""
    column = run_column(records)
    groups = group_faults(records)
    about = [f"{record.suite} suite" for record in records]
    about += ["shard {} of {}".format(*record.shard) for record in records if record.shard]
    return Report(
        subject=", ".join(
            dict.fromkeys(filter(None, ["Conformance run", column.title, *about, tables.shared_gpu(records)]))
        ),
        verdict=_run_verdict(records, groups),
        headlines=(
            *(statement for record in records for statement in _source_trees(record)),
            *(statement for record in records for statement in _own_matrices(record)),
            *(Statement(f"{r.target}: {r.gap}", Tone.WARN) for r in records if r.gap is not None),
        ),
        columns=(),
        rows=tuple(group_row(group, [column], replay) for group in groups),
        tally=tables.run_tally(records),
        environments=tables.environments([column]),
        versions=_versions([column]),
    )


def _source_trees(record: Record) -> Iterator[Statement]:
    """A verdict on a package that is not installed says nothing of its build."""
    for library in record.environment.libraries if record.environment else ():
        if not library.distribution and (library.path or "").endswith("/__init__.py"):
            words = f"{record.target} imported {library.path} from a source tree, not an installed build."
            yield Statement(words, Tone.NOTE)


def _own_matrices(record: Record) -> Iterator[Statement]:
    """What the target did with each of the user's matrices: on a borderline one, a pass does not say."""
    by_file = defaultdict(list)
    for result in record.results:
        if is_users(result.case):
            by_file[result.case.family.removeprefix(USERS_PREFIX)].append(result)
    for name, results in by_file.items():
        outcomes = "; ".join(
            f"{_call(result)}: {conduct(result, exact=True)}"
            + f" ({result.truth}: {result.status})" * bool(result.behaviour)
            for result in results
        )
        faulty = any(result.status.is_fault for result in results)
        yield Statement(f"{record.target} on {name}: {outcomes}", Tone.BAD if faulty else Tone.QUIET)


def _call(result: Result) -> str:
    """The operation, where the id names it, and the triangle."""
    return " ".join(filter(None, (result.case.id.rpartition(":")[0], result.case.triangle)))


def _run_verdict(records: Sequence[Record], groups: Sequence[Group]) -> Statement:
    counts = tables.count(records)
    failing, known = tables.unexpected(counts), counts["known"]
    judged = counts["pass"] + known + failing
    incomplete = any(record.gap is not None for record in records)
    whom = records[0].target if len(records) == 1 else counted(len(records), "target")
    if failing:
        culprits = {h.target for g in groups if g.change.kind is Kind.FAILURE for h in g.histories}
        whom = listed(sorted(culprits)) if len(culprits) <= 3 else counted(len(culprits), "target")
        words = f"{failing:,} of {counted(judged, 'case')} failed, on {whom}"
        words += f", besides {known:,} with known faults" * bool(known)
        return Statement(words + "; the run is incomplete" * incomplete + ".", Tone.BAD)
    if not judged:
        return Statement("No case was judged, so there is no verdict.", Tone.WARN)
    if incomplete:
        return Statement(
            f"The run is incomplete: no new failure in the {counted(judged, 'case')} that ran.", Tone.WARN
        )
    if known:
        words = (
            f"No new failure: {counts['pass']:,} passed on {whom}, and {known:,} failed with known faults."
        )
        return Statement(words, Tone.GOOD)
    return Statement(f"Every case passed: {judged:,} on {whom}.", Tone.GOOD)


def of_comparison(comparison: Comparison, replay: Replay = NO_OPTIONS) -> Report:
    columns, across = comparison.columns, comparison.across_targets
    rows = [group_row(group, columns, replay) for group in comparison.groups]
    flips = [(group, row) for group, row in zip(comparison.groups, rows, strict=True) if group.change.flip]
    return Report(
        subject=f"Comparison of {counted(len(columns), 'target' if across else 'environment')}",
        verdict=_verdict(comparison),
        headlines=(*(_flip(*flip) for flip in flips), *_gaps(comparison), *_steady(comparison)),
        columns=columns,
        rows=(*rows, *speed_rows(comparison.speed, columns, replay)),
        tally=tables.comparison_tally(columns, across_targets=across),
        environments=tables.environments(columns),
        versions=_versions(columns),
    )


def _verdict(comparison: Comparison) -> Statement:
    first, *others = (column.title for column in comparison.columns)
    span = (
        f"For {listed(others)} against {first}"
        if comparison.across_targets
        else f"From {first} to {others[-1]}"
    )
    if not comparison.compared and not comparison.paces:
        return Statement(f"{span}: no case ran twice on the same input, so there is no verdict.", Tone.WARN)
    counts = _count_cases(comparison.groups)
    sentence = f"{span}: {'; '.join(filter(None, (_worst(comparison, counts), _rest(comparison, counts))))}."
    if any(gap.hides for gap in comparison.gaps):
        sentence = f"Incomplete. {sentence}"
    if counts[Kind.REGRESSION] or counts[Flip.STOPPED]:
        return Statement(sentence, Tone.BAD)
    clear = comparison.exit_code(fail_on_behaviour=True) is ExitCode.OK and not counts[Kind.NOT_COMPARABLE]
    return Statement(sentence, Tone.GOOD if clear else Tone.WARN)


def _count_cases(groups: Sequence[Group]) -> Counter[Kind | Flip]:
    """A case counts once for each kind, however often it changes. Those that stop factoring count apart."""
    cases: dict[Kind | Flip, set[int]] = defaultdict(set)
    for group in groups:
        cases[group.change.kind].update(map(id, group.histories))
        if group.change.flip:
            cases[group.change.flip].update(map(id, group.histories))
    cases[Kind.BEHAVIOUR] -= cases[Flip.STOPPED]
    return Counter({key: len(histories) for key, histories in cases.items()})


def _worst(comparison: Comparison, counts: Counter[Kind | Flip]) -> str:
    """What breaks people's programs."""
    if not comparison.compared:
        return ""
    failing, stopped, total = (
        counts[Kind.REGRESSION],
        counts[Flip.STOPPED],
        counted(comparison.compared, "case"),
    )
    words = (
        f"{failing:,} of {total} newly fail{'s' * (failing == 1)}"
        if failing
        else f"no new failure in {total}"
    )
    if stopped:
        titles = [group.change.title for group in comparison.groups if group.change.flip is Flip.STOPPED]
        now = "NaN" if all("NaN" in title for title in titles) else "NaN or no factor"
        now = now if any("NaN" in title for title in titles) else "no factor"
        words += f", {'and' if failing else 'but'} {stopped:,} that factored before"
        words += f" give{'s' * (stopped == 1)} {now} now"
    return words


def _rest(comparison: Comparison, counts: Counter[Kind | Flip]) -> str:
    """Drift, bits and speed are named only where there is little else to say."""
    little = sum(counts[kind] > 0 for kind in (Kind.BEHAVIOUR, Kind.FIX, Kind.COMMON)) < 2
    parts = [
        f"{counts[kind]:,} {forms[counts[kind] > 1]}"
        for kind, forms in _PREDICATES.items()
        if counts[kind] and (little or kind not in (Kind.DRIFT, Kind.BITS))
    ]
    uncompared = (h for g in comparison.groups if g.change.kind is Kind.NOT_COMPARABLE for h in g.histories)
    if failing := len({id(h) for h in uncompared if h.judged()[-1][1].status.is_fault}):
        parts[-1] += f" (of which {failing:,} fail{'s' * (failing == 1)})"
    if (comparison.speed and little) or not comparison.compared:
        changed = len({id(change.pace) for change in comparison.speed})
        parts.append(f"speed changes in {changed} of {counted(len(comparison.paces), 'timed call')}")
    return listed(parts)


def _flip(group: Group, row: Row) -> Statement:
    families = sorted({history.case.family for history in group.histories})
    inputs = listed(families if len(families) <= 4 else [*families[:3], f"{len(families) - 3} more families"])
    truths = listed(sorted({history.truth.value for history in group.histories}))
    targets = f" on {listed(row.targets)}" * bool(group.histories[0].target)
    return Statement(
        f"{row.title}, from {row.when}: {row.size} of {truths} input ({inputs}){targets}.", row.tone
    )


def _gaps(comparison: Comparison) -> Iterator[Statement]:
    """One statement for each cause, however many targets and columns it concerns."""
    targets = defaultdict(list)
    for gap in comparison.gaps:
        targets[gap.column, gap.cause, gap.hides].append(gap.target)
    titles = defaultdict(list)
    for (index, cause, hides), names in targets.items():
        column = comparison.columns[index]
        who = "" if set(names) == set(column.records) else f"{listed(sorted(names))} on "
        titles[who, cause, hides].append(column.title)
    for (who, cause, hides), where in titles.items():
        yield Statement(
            f"Not fully tested: {who}{listed(where)}: {cause}", Tone.WARN if hides else Tone.QUIET
        )


def _steady(comparison: Comparison) -> Iterator[Statement]:
    alike: dict[tuple[bool, bool, int], list[Steady]] = defaultdict(list)
    for steady in comparison.steady:
        alike[steady.failing > 0, steady.only_known_answers, steady.columns].append(steady)
    for (failing, only_known_answers, columns), group in sorted(alike.items(), key=lambda item: item[0]):
        everywhere = "both" if columns == 2 else f"all {columns}"
        where = (
            everywhere
            if columns == len(comparison.columns)
            else f"{columns} of the {len(comparison.columns)}"
        )
        cases = counted(sum(steady.cases for steady in group), "case")
        cases += " with a known answer" if only_known_answers else " compared"
        score = (
            f"{sum(steady.failing for steady in group):,} of {cases} fail"
            if failing
            else f"{cases}, none failing"
        )
        who = f"environments for {listed(sorted(steady.target for steady in group))}"
        words = f"The same verdicts in {where} {'targets' if comparison.across_targets else who}: {score}."
        yield Statement(words, Tone.QUIET if failing else Tone.GOOD)


def _versions(columns: Sequence[Column]) -> str:
    return listed(sorted({record.chol_version for column in columns for record in column.records.values()}))
