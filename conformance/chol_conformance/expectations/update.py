"""Rewriting the entries from a run. Only what that run disproved is taken out."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from chol_conformance.cases.users import USERS_PREFIX
from chol_conformance.expectations.entry import Expectation, failed_checks, versions_of, within
from chol_conformance.records.record import Record, Result, Status


def regenerate(
    earlier: Sequence[Expectation], records: Sequence[Record], every_id: Sequence[str]
) -> list[Expectation]:
    """The entries under which `records` hold no surprise.

    `records` were marked with `earlier`, whose entries keep their reasons, their links, and whatever they
    say of cases, targets and versions that did not run.
    """
    kept = [part for entry in earlier for part in _without_passes(entry, records, every_id)]
    added: dict[tuple[str, tuple[str, ...]], list[Result]] = defaultdict(list)
    for record in records:
        for result in record.results:
            if result.status.is_fault and result.known is None:
                added[record.target, failed_checks(result)].append(result)
    return kept + [
        Expectation(_literally(result.case.id for result in results), _symptom(results[0]), (name,), checks)
        for (target, checks), results in added.items()
        for name in _literally([target])
    ]


def _without_passes(
    entry: Expectation, records: Sequence[Record], every_id: Sequence[str]
) -> Iterator[Expectation]:
    """The entry, split so that it leaves out each case on each target that passed it."""
    named = [case_id for case_id in every_id if entry.names_case(case_id)]
    if not named and not any(pattern.startswith(USERS_PREFIX) for pattern in entry.case):
        return
    cured: list[str] = []
    for record in records:
        passed = [
            r.case.id for r in record.results if r.status is Status.PASS and entry.names_case(r.case.id)
        ]
        if passed and entry.applies(record.target, record.environment):
            cured += _literally([record.target])
            own = replace(entry, target=(cured[-1],), except_target=())
            yield from _other_cases(own, named, passed)
            yield from _other_versions(replace(own, case=_literally(passed), except_case=()), record)
    if others := tuple(pattern for pattern in entry.target if pattern not in cured):
        rest = replace(entry, target=others)
        covered = [glob.escape(r.target) for r in records if rest.names_target(r.target)]
        yield replace(rest, except_target=(*entry.except_target, *(x for x in cured if x in covered)))


def _other_cases(entry: Expectation, named: Sequence[str], passed: Sequence[str]) -> Iterator[Expectation]:
    """The suites' cases by id. Matrix files cannot be listed, so their globs stay, less what passed."""
    gone = set(_literally(passed))
    of_files = [USERS_PREFIX * pattern.startswith("*") + pattern for pattern in entry.case]
    of_files = [pattern for pattern in of_files if pattern.startswith(USERS_PREFIX) and pattern not in gone]
    excepted = _literally(x for x in passed if any(fnmatchcase(x, pattern) for pattern in of_files))
    if case := tuple(dict.fromkeys([*(x for x in _literally(named) if x not in gone), *of_files])):
        yield replace(entry, case=case, except_case=(*entry.except_case, *excepted))


def _other_versions(entry: Expectation, record: Record) -> Iterator[Expectation]:
    """A pass says nothing of the rest of a range of versions."""
    if entry.library is None or entry.versions is None:
        return
    allowed = SpecifierSet(entry.versions)
    if not any(bound.operator in ("==", "===") and "*" not in bound.version for bound in allowed):
        loaded = versions_of(entry.library, record.environment)
        ran = sorted({Version(each).public for each in loaded if each and within(each, entry.versions)})
        yield replace(entry, versions=",".join([entry.versions, *(f"!={version}" for version in ran)]))


def _symptom(result: Result) -> str:
    if result.findings:
        return f"observed {result.findings[0].observed}; expected {result.findings[0].expected}"
    return result.detail.strip().partition("\n")[0] or result.status.value


def _literally(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(glob.escape, texts))
