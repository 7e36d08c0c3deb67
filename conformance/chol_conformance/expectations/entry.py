"""One expectation, and which results it explains."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from chol_conformance.records.record import Environment, Known, Result, Status


@dataclass(frozen=True, slots=True)
class Expectation:
    """One `[[expect]]` entry. The fields are its keys."""

    case: tuple[str, ...]
    reason: str
    target: tuple[str, ...] = ("*",)
    check: tuple[str, ...] = ("*",)
    link: str | None = None
    library: str | None = None
    versions: str | None = None
    except_target: tuple[str, ...] = ()
    except_case: tuple[str, ...] = ()

    def names_target(self, target: str) -> bool:
        return _matches(target, self.target) and not _matches(target, self.except_target)

    def names_case(self, case_id: str) -> bool:
        return _matches(case_id, self.case) and not _matches(case_id, self.except_case)

    def names_check(self, check: str) -> bool:
        return _matches(check, self.check)

    def lacks_library(self, environment: Environment) -> bool:
        return self.library is not None and not versions_of(self.library, environment)

    def applies(self, target: str, environment: Environment | None) -> bool:
        if not self.names_target(target):
            return False
        if self.library is None:
            return True
        found = versions_of(self.library, environment)
        if self.versions is None:
            return bool(found)
        return any(within(version, self.versions) for version in found)


def mark(result: Result, entries: Sequence[Expectation]) -> Result:
    """Mark a fault as known if `entries` explain all of it: one more failed check makes it news."""
    if not result.status.is_fault:
        return result
    case_id = result.case.id
    named = [entry for entry in entries if entry.names_case(case_id)]
    explained = [
        next((entry for entry in named if entry.names_check(c)), None) for c in failed_checks(result)
    ]
    if explained[0] is None or None in explained:
        return replace(result, known=None)
    return replace(result, known=Known(explained[0].reason, explained[0].link))


def failed_checks(result: Result) -> tuple[str, ...]:
    if result.status is Status.FAIL and result.findings:
        return tuple(dict.fromkeys(finding.check for finding in result.findings))
    return (result.status.value,)


def versions_of(library: str, environment: Environment | None) -> list[str | None]:
    if environment is None:
        return []
    if library == "cuda":
        return [environment.cuda] if environment.cuda else []
    return [
        loaded.version
        for loaded in environment.libraries
        if canonicalize_name(library) in map(canonicalize_name, (loaded.name, loaded.distribution or ""))
    ]


def within(version: str | None, versions: str) -> bool:
    try:
        return SpecifierSet(versions).contains(Version(version or ""), prereleases=True)
    except InvalidVersion:
        return False


@functools.lru_cache(maxsize=1 << 16)  # a history has the same faults in release after release
def _matches_any(text: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def _matches(text: str, patterns: Iterable[str]) -> bool:
    return _matches_any(text, tuple(patterns))
