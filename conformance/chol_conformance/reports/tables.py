"""The tables of a report: how many cases passed, and in what environments."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from chol_conformance.comparison import Column
from chol_conformance.model.case import DTYPES
from chol_conformance.records import Environment, Library, Record, Status
from chol_conformance.reports.content import Statement, Table, Tone, listed


def count(records: Iterable[Record]) -> Counter[str]:
    """Results by status, with the faults that were expected under `known`."""
    return Counter(
        "known" if result.known and result.status.is_fault else result.status.value
        for record in records
        for result in record.results
    )


def unexpected(counts: Counter[str]) -> int:
    return sum(counts[status] for status in Status if status.is_fault)


def judged(counts: Counter[str]) -> int:
    return counts["pass"] + counts["known"] + unexpected(counts)


def versions(columns: Sequence[Column]) -> str:
    return listed(sorted({record.chol_version for column in columns for record in column.records.values()}))


_ByDtype = dict[str, Counter[str]]


def _count_by_dtype(record: Record) -> _ByDtype:
    counts: _ByDtype = defaultdict(Counter, {dtype: Counter() for dtype in DTYPES})
    for (dtype, status), number in Counter(map(attrgetter("case.dtype", "status"), record.results)).items():
        counts[dtype][status.value] = number
    for result in record.faults:
        if result.known:
            counts[result.case.dtype].update({"known": 1, result.status.value: -1})
    return counts


def _said(counts: _ByDtype, say: Callable[[Counter[str]], Statement]) -> Statement:
    """What `say` makes of all the counts, and of each dtype's."""
    parts = tuple((dtype, say(each)) for dtype, each in counts.items())
    return replace(say(sum(counts.values(), Counter())), by_dtype=parts)


def shared_gpu(records: Sequence[Record]) -> str:
    """The GPU and its release, if all the targets that used one agree in them."""
    distinct = {_gpu(record.environment) for record in records if record.environment} - {""}
    return distinct.pop() if len(distinct) == 1 else ""


def _gpu(environment: Environment) -> str:
    versions = {"CUDA": environment.cuda, "cuSOLVER": environment.cusolver}
    words = [f"{name} {version}" for name, version in versions.items() if version]
    return ", ".join(filter(None, [environment.gpu, *words]))


def run_tally(records: Sequence[Record]) -> Table:
    """A line for each record. The rarer statuses get a column only if they occurred."""
    total, shared = count(records), shared_gpu(records)
    tones = {"pass": Tone.GOOD, "fail": Tone.BAD, "known": Tone.WARN, "unsupported": Tone.QUIET}
    tones |= {status: Tone.BAD for status in (Status.ERROR, Status.CRASH, Status.TIMEOUT) if total[status]}

    def number(key: str, counts: Counter[str]) -> Statement:
        return Statement(f"{counts[key]:,}", tones[key] if counts[key] else Tone.QUIET)

    rows = (
        (
            Statement(record.target),
            *(_said(counts, partial(number, key)) for key in tones),
            Statement(_under_test(record, shared)),
        )
        for record in sorted(records, key=lambda record: record.target)
        for counts in [_count_by_dtype(record)]
    )
    return Table(("Target", *(key.capitalize() for key in tones), "Version"), tuple(rows), by_target=True)


def _under_test(record: Record, shared: str) -> str:
    if record.environment is None:
        return "did not start"
    own = record.target.partition("-")[0]
    versions = (library.version for library in record.environment.libraries if library.name == own)
    return ", ".join(filter(None, [next(versions, None), "" if shared else _gpu(record.environment)]))


def comparison_tally(columns: Sequence[Column], *, across_targets: bool) -> Table:
    """A line for each target, with its score in each column."""
    if across_targets:
        rows = (
            (Statement(target), Statement(_place(column, target)), _score(record))
            for column in columns
            for target, record in column.records.items()
        )
        return Table(("Target", "Where", "Cases"), tuple(rows), by_target=True)
    targets = sorted({target for column in columns for target in column.records})
    lines = ((Statement(t), *(_score(column.records.get(t)) for column in columns)) for t in targets)
    return Table(("Target", *(column.title for column in columns)), tuple(lines), by_target=True)


def _place(column: Column, target: str) -> str:
    return ", ".join(filter(None, (column.title.removeprefix(target).removeprefix(" on "), column.subtitle)))


def _score(record: Record | None) -> Statement:
    if record is None or record.unavailable is not None:
        return Statement("unavailable" if record else "no record", Tone.WARN)

    def say(counts: Counter[str]) -> Statement:
        failing = judged(counts) - counts["pass"]
        words = f"{counts['pass']:,} pass" + f", {failing:,} fail" * bool(failing)
        if not record.complete:
            return Statement(f"{words}, incomplete", Tone.WARN)
        if not judged(counts):
            return Statement("no cases")
        return Statement(words, Tone.BAD if failing else Tone.GOOD)

    return _said(_count_by_dtype(record), say)


def environments(columns: Sequence[Column]) -> Table:
    """A line for each fact. Where a column's targets disagree, each value names its targets."""
    facts: dict[str, list[dict[str, list[str]]]] = defaultdict(lambda: [defaultdict(list) for _ in columns])
    for index, column in enumerate(columns):
        for target, record in column.records.items():
            if record.environment:
                for name, value in _facts(record.environment):
                    facts[name][index][value].append(target)
    rows = []
    for name, cells in facts.items():
        texts = [_values(cell) for cell in cells]
        tone = Tone.NOTE if len(set(texts) - {""}) > 1 else Tone.QUIET
        rows.append((Statement(name), *(Statement(text, tone) for text in texts)))
    return Table(("", *(column.title for column in columns)), tuple(rows))


def _values(targets_by_value: dict[str, list[str]]) -> str:
    if len(targets_by_value) == 1:
        return next(iter(targets_by_value))
    return "; ".join(f"{value} ({listed(targets, 3)})" for value, targets in targets_by_value.items())


def _facts(environment: Environment) -> Iterator[tuple[str, str]]:
    """The driver is also among the libraries, and is given once."""
    libraries: dict[str, list[Library]] = defaultdict(list)
    for library in environment.libraries:
        if library.version is None or library.version != environment.driver:
            libraries[library.name].append(library)
    facts = {
        "CUDA": environment.cuda,
        "GPU": environment.gpu,
        "Driver": environment.driver,
        **{
            name: " and ".join(c.version or c.distribution or c.path or "loaded" for c in copies)
            for name, copies in libraries.items()
        },
        "Python": environment.python,
        "Platform": environment.platform,
        "BLAS threads": environment.threads,
        **environment.variables,
    }
    return ((name, str(value)) for name, value in facts.items() if value is not None)
