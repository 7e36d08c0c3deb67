"""What records come to: an exit code, and a count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from chol.errors import ExitCode
from chol_conformance.records.record import Record, Status


def exit_code(records: Sequence[Record]) -> ExitCode:
    results = [result for record in records for result in record.results]
    if any(record.unavailable or not record.complete for record in records):
        return ExitCode.ENVIRONMENT
    if any(result.status.is_fault and result.known is None for result in results):
        return ExitCode.FINDING
    if all(result.status is Status.UNSUPPORTED for result in results):
        return ExitCode.NOTHING_RAN
    return ExitCode.OK


def tally(records: Sequence[Record]) -> str:
    """Such as `2400 pass, 3 known, 1 crash`."""
    counts = Counter(
        "known" if result.known else result.status.value for record in records for result in record.results
    )
    return ", ".join(f"{count} {word}" for word, count in counts.most_common()) or "no results"
