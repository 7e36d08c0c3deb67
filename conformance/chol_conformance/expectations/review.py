"""Finding the entries that no longer say what is true."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from chol_conformance import cases
from chol_conformance.cases.users import USERS_PREFIX
from chol_conformance.expectations.entry import Expectation
from chol_conformance.model.case import Case
from chol_conformance.records.record import Record, Status
from chol_conformance.targets import catalog


def every_case_id(selected: Iterable[Case] = ()) -> list[str]:
    """Those of every suite, and of the `selected` cases, which may be of users' matrices."""
    in_suites = (case for name in cases.SUITES for case in cases.suite(name, "all"))
    return list(dict.fromkeys(case.id for case in (*in_suites, *selected)))


def review(
    entries: Sequence[Expectation], records: Sequence[Record], every_id: Sequence[str]
) -> Iterator[str]:
    """Yield a line for each stale entry, and each that expects a fault of a case that passed.

    `every_id` lists all cases that exist, so that running a part of the suite makes no entry stale.
    """
    for number, entry in enumerate(entries, 1):
        name = f"entry {number} ({entry.reason})"
        of_files = any(pattern.startswith(USERS_PREFIX) for pattern in entry.case)  # which no suite holds
        if not of_files and not any(map(entry.names_case, every_id)):
            yield f"Stale expectation: {name} matches no case."
            continue
        names = [*(target.name for target in catalog()), *(record.target for record in records)]
        of_functions = entry.except_target or any(":" in each for each in entry.target)
        if not of_functions and not any(map(entry.names_target, names)):
            yield f"Stale expectation: {name} matches no target."
        for record in records:
            if record.environment is None or not entry.names_target(record.target):
                continue
            if entry.lacks_library(record.environment):
                yield f"Stale expectation: {name} names {entry.library}, which {record.target} did not load."
            elif entry.applies(record.target, record.environment):
                named = [result for result in record.results if entry.names_case(result.case.id)]
                if passed := [result.case.id for result in named if result.status is Status.PASS]:
                    yield (
                        f"Unexpected pass: {record.target} passed {len(passed)} of the {len(named)} cases "
                        f"of {name}, such as {passed[0]}"
                    )
