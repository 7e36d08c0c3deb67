"""One record of a history, stored as its differences from the same target's record in another release.

From release to release few verdicts change, but the bits of a routine's results often do. So the measurements
of passing results (output digest, error and distance) are kept apart, in columns, which also compress better.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Annotated

import msgspec

from chol_conformance.records import stored
from chol_conformance.records.record import Record, Result, Status


class Base(stored.Stored):
    file: str
    checksum: str


class Differences(stored.Stored):
    record: stored.Record  # with only the results whose verdict differs from the base's
    checksum: str  # of all its results, so that a base that has been exchanged is noticed
    base: Base | None = None
    dropped: tuple[str, ...] = ()  # the base's cases that it lacks
    steps: tuple[Annotated[int, msgspec.Meta(ge=0)], ...] = ()  # between the positions of measured results
    output_digests: tuple[str | None, ...] = ()
    errors: tuple[stored.Number | None, ...] = ()
    distances: tuple[stored.Number | None, ...] = ()


Results = dict[str, Result]  # by case id, in its order


def between(before: Results, record: Record, checksum: str, base: Base | None) -> Differences:
    """`record`, whose results are sorted, less what the results of `base` say."""
    verdicts, measured = [], {}
    remaining = dict(before)
    for position, result in enumerate(record.results):
        old = remaining.pop(result.case.id, None)
        if result == old:
            continue
        if old is None or _verdict(old) != _verdict(result):
            verdicts.append(_verdict(result))
        if result.status is Status.PASS:
            measured[position] = result
    return Differences(
        stored.of_record(replace(record, results=tuple(verdicts))),
        checksum,
        base,
        dropped=tuple(remaining),
        steps=tuple(end - start for start, end in pairwise((0, *measured))),
        output_digests=tuple(result.output_digest for result in measured.values()),
        errors=tuple(stored.number(result.error) for result in measured.values()),
        distances=tuple(stored.number(result.distance) for result in measured.values()),
    )


def apply(before: Results, differences: Differences, *, measurements: bool) -> tuple[Record, Results]:
    """The inverse of `between`. Raises `msgspec.ValidationError` if the parts do not fit together."""
    record = stored.to_record(differences.record)
    results = before | dict(zip((r.case for r in differences.record.results), record.results, strict=True))
    if len(results) > len(before):
        results = dict(sorted(results.items()))
    try:
        for case in differences.dropped:
            del results[case]
        if measurements and differences.steps:
            _measure(results, differences)
    except (LookupError, ValueError):
        raise msgspec.ValidationError(f"its record of {record.target} does not fit its base") from None
    return replace(record, results=tuple(results.values())), results


def _measure(results: Results, differences: Differences) -> None:
    cases = list(results)
    columns = differences.output_digests, differences.errors, differences.distances
    for position, digest, error, distance in zip(accumulate(differences.steps), *columns, strict=True):
        old = results[cases[position]]
        # `replace` takes twice as long, and this runs for most results of a history.
        results[cases[position]] = Result(
            old.case, old.truth, old.status, old.input_digest, digest, old.findings, old.detail,
            old.behaviour, None if error is None else float(error),
            None if distance is None else float(distance), old.sketch, old.known, old.runs, old.failed_runs,
        )  # fmt: skip


def _verdict(result: Result) -> Result:
    if result.status is not Status.PASS:
        return result
    return replace(result, output_digest=None, error=None, distance=None)
