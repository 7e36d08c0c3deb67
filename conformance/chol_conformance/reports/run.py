"""The report on one run, from the verdict down."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from chol_conformance.cases.users import USERS_PREFIX, is_users
from chol_conformance.comparison import Column, Kind, group_faults
from chol_conformance.invocation import NO_OPTIONS
from chol_conformance.records import Record, Result
from chol_conformance.reports import tables
from chol_conformance.reports.bug_reports import Faults
from chol_conformance.reports.commands import Replay
from chol_conformance.reports.content import Report, Row, Statement, Tone, counted, listed
from chol_conformance.reports.evidence import conduct
from chol_conformance.reports.findings import Telling, ranked, with_bug_reports

_NAMED_TARGETS = 3
_NAMED_CAUSES = 5


def run_column(records: Sequence[Record]) -> Column:
    return Column(records[0].label if records else "", "", {record.target: record for record in records})


def of_run(records: Sequence[Record], replay: Replay = NO_OPTIONS) -> Report:
    """`records` are those of one run: one for each target."""
    column = run_column(records)
    rows = tuple(with_bug_reports(ranked(group_faults(records), Telling([column], replay)), Faults([column])))
    about = [f"{record.suite} suite" for record in records]
    about += ["shard {} of {}".format(*record.shard) for record in records if record.shard]
    return Report(
        subject=", ".join(
            dict.fromkeys(filter(None, ["Conformance run", column.title, *about, tables.shared_gpu(records)]))
        ),
        verdict=_verdict(records),
        headlines=(
            *_causes(rows),
            *(statement for record in records for statement in _source_trees(record)),
            *(statement for record in records for statement in _own_matrices(record)),
            *(Statement(f"{r.target}: {r.gap}", Tone.WARN) for r in records if r.gap is not None),
        ),
        columns=(),
        rows=rows,
        tally=tables.run_tally(records),
        environments=tables.environments([column]),
        versions=tables.versions([column]),
    )


def _causes(rows: Sequence[Row]) -> Iterator[Statement]:
    """All the failures in a line, where they will not all fit on the first screen."""
    titles = [row.title for row in rows if row.kind is Kind.FAILURE]
    if len(titles) > 1:
        more = f" And {len(titles) - _NAMED_CAUSES} more." * (len(titles) > _NAMED_CAUSES)
        causes = " ".join(f"({number}) {title}." for number, title in enumerate(titles[:_NAMED_CAUSES], 1))
        yield Statement(f"What is wrong, the worst first: {causes}{more}", Tone.BAD)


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


def _verdict(records: Sequence[Record]) -> Statement:
    counts = tables.count(records)
    known, judged = counts["known"], tables.judged(counts)
    incomplete = any(record.gap is not None for record in records)
    whom = records[0].target if len(records) == 1 else counted(len(records), "target")
    if tables.unexpected(counts):
        return Statement(_failures(records) + " The run is incomplete." * incomplete, Tone.BAD)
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


def _failures(records: Sequence[Record]) -> str:
    """Each count is out of the cases of the targets that it names."""
    culprits = sorted((r for r in records if tables.unexpected(tables.count([r]))), key=lambda r: r.target)
    if len(culprits) > _NAMED_TARGETS:
        words = _score(f"{len(culprits)} targets", "their", culprits)
    else:
        words = listed([_score(record.target, "its", [record]) for record in culprits])
    known = tables.count(culprits)["known"]
    words += f", besides {known:,} with known faults" * bool(known)
    others = [record.target for record in records if record not in culprits and record.gap is None]
    who = listed(others) if len(others) <= _NAMED_TARGETS else f"the other {len(others)} targets"
    return f"{words}." + f" No new failure on {who}." * bool(others)


def _score(who: str, whose: str, records: Sequence[Record]) -> str:
    counts = tables.count(records)
    return f"{who} failed {tables.unexpected(counts):,} of {whose} {counted(tables.judged(counts), 'case')}"
