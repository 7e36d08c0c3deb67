"""Expected faults: the TOML file that lists them, and how they meet a run's results.

format = 1

[[expect]]
case = ["nan-pivot@*/upper/*"]  # globs over case ids; one string will do
reason = "A NaN pivot is not reported."
target = "cusolver-*"           # optional: globs over target names
check = "missed-failure"        # optional: check names, or `crash`, `timeout`, `error`
link = "..."                    # optional
library = "cusolver"            # optional, with `versions`: a library in the record, or `cuda`
versions = "<12.4"
"""

from __future__ import annotations

import functools
import glob
import json
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from chol.atomic import replacing
from chol.errors import InputError
from chol.text import printable
from chol_conformance.cases.support import USERS_PREFIX
from chol_conformance.judge.findings import Check
from chol_conformance.records.record import Environment, Known, Record, Result, Status
from chol_conformance.targets import KNOWN_FAULTS, catalog

FORMAT = 1
_LISTS = ("target", "case", "check")
_STRINGS = ("reason", "link", "library", "versions")
_CHECKS = (*Check, Status.CRASH, Status.TIMEOUT, Status.ERROR)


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

    def names_target(self, target: str) -> bool:
        return _matches(target, self.target)

    def names_case(self, case_id: str) -> bool:
        return _matches(case_id, self.case)

    def names_check(self, check: str) -> bool:
        return _matches(check, self.check)

    def applies(self, target: str, environment: Environment | None) -> bool:
        if not self.names_target(target):
            return False
        if self.library is None:
            return True
        found = _versions_of(self.library, environment)
        if self.versions is None:
            return bool(found)
        return any(_within(version, self.versions) for version in found)


def read(path: Path) -> tuple[Expectation, ...]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the expectations file {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if (version := document.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"{path} has format {version!r}, and this chol reads format {FORMAT}. Upgrade chol.")
    entries = document.pop("expect", [])
    if document or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} must hold only `format = {FORMAT}` and tables that open with [[expect]].")
    return tuple(_parse(entry, f"{path}, entry {number}") for number, entry in enumerate(entries, 1))


@functools.cache
def _shipped() -> tuple[Expectation, ...]:
    return read(KNOWN_FAULTS)


def known_faults(target: str) -> tuple[Expectation, ...]:
    """The shipped faults of a third-party target. None is ever granted to chol, or to a user's function."""
    if target.partition("-")[0] == "chol" or ":" in target:
        return ()
    return tuple(entry for entry in _shipped() if entry.names_target(target))


def mark(result: Result, entries: Sequence[Expectation]) -> Result:
    """Mark a fault as known if `entries` explain all of it: one more failed check makes it news."""
    if not result.status.is_fault:
        return result
    case_id = result.case.id
    named = [entry for entry in entries if entry.names_case(case_id)]
    explained = [next((entry for entry in named if entry.names_check(c)), None) for c in _checks(result)]
    if explained[0] is None or None in explained:
        return replace(result, known=None)
    return replace(result, known=Known(explained[0].reason, explained[0].link))


def review(
    entries: Sequence[Expectation], records: Sequence[Record], every_id: Sequence[str]
) -> Iterator[str]:
    """Yield a line for each stale entry, and each that expects a fault of a case that passed.

    `every_id` lists all cases that exist, so that running a part of the suite makes no entry stale.
    """
    for number, entry in enumerate(entries, 1):
        name = f"entry {number} ({entry.reason})"
        if not any(map(entry.names_case, every_id)) and not _of_other_files(entry, every_id):
            yield f"Stale expectation: {name} matches no case."
            continue
        names = [*(target.name for target in catalog()), *(record.target for record in records)]
        if not any(map(entry.names_target, names)) and not any(":" in each for each in entry.target):
            yield f"Stale expectation: {name} matches no target."
        for record in records:
            if record.environment is None or not entry.names_target(record.target):
                continue
            if entry.library and not _versions_of(entry.library, record.environment):
                yield f"Stale expectation: {name} names {entry.library}, which {record.target} did not load."
            elif entry.applies(record.target, record.environment):
                named = [result for result in record.results if entry.names_case(result.case.id)]
                if passed := [result.case.id for result in named if result.status is Status.PASS]:
                    yield (
                        f"Unexpected pass: {record.target} passed {len(passed)} of the {len(named)} cases "
                        f"of {name}, such as {passed[0]}"
                    )


def regenerate(
    earlier: Sequence[Expectation], records: Sequence[Record], every_id: Sequence[str]
) -> list[Expectation]:
    """The entries under which `records` hold no surprise.

    `records` were marked with `earlier`, whose entries keep their reasons, their links, and whatever they
    say of cases that did not run.
    """
    kept = [part for entry in earlier for part in _without_passes(entry, records, every_id)]
    added: dict[tuple[str, tuple[str, ...]], list[Result]] = defaultdict(list)
    for record in records:
        for result in record.results:
            if result.status.is_fault and result.known is None:
                added[record.target, _checks(result)].append(result)
    return kept + [
        Expectation(_literally(result.case.id for result in results), _symptom(results[0]), (name,), checks)
        for (target, checks), results in added.items()
        for name in _literally([target])
    ]


def write(entries: Iterable[Expectation], path: Path) -> None:
    lines = [f"format = {FORMAT}"]
    for entry in entries:
        lines += ["", "[[expect]]"]
        lines += [f"{key} = {_quoted(value)}" for key in _STRINGS if (value := getattr(entry, key))]
        for key in ("target", "check", "case"):
            values = [_quoted(value) for value in getattr(entry, key)]
            if len(values) > 1:
                lines += [f"{key} = [", *(f"    {value}," for value in values), "]"]
            elif key == "case" or values != ['"*"']:
                lines.append(f"{key} = {values[0]}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write("\n".join([*lines, ""]).encode())


def _parse(entry: dict[str, Any], place: str) -> Expectation:
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        if key not in _LISTS + _STRINGS:
            raise InputError(f"{place}: unknown key {key!r}. The keys are {', '.join(_LISTS + _STRINGS)}.")
        values = value if key in _LISTS and isinstance(value, list) else [value]
        if not values or not all(isinstance(text, str) and text.strip() for text in values):
            kind = "a string or a list of strings" if key in _LISTS else "a string"
            raise InputError(f"{place}: `{key}` must be {kind}, and not empty.")
        fields[key] = tuple(values) if key in _LISTS else value
    for key in ("case", "reason"):
        if key not in fields:
            raise InputError(f"{place}: `{key}` is missing.")
    for check in fields.get("check", ()):
        if not any(fnmatchcase(name, check) for name in _CHECKS):
            raise InputError(f"{place}: there is no check {check!r}. The checks are {', '.join(_CHECKS)}.")
    if "versions" in fields:
        if "library" not in fields:
            raise InputError(f'{place}: `versions` needs to know of what. Add a line like library = "torch".')
        try:
            SpecifierSet(fields["versions"])
        except InvalidSpecifier:
            raise InputError(
                f'{place}: write `versions` like ">=2.1,<2.4", not {entry["versions"]!r}.'
            ) from None
    return Expectation(**fields)


def _without_passes(
    entry: Expectation, records: Sequence[Record], every_id: Sequence[str]
) -> Iterator[Expectation]:
    """The entry as it is if none of its cases passed; or else, for each target, its other cases."""
    named = [case_id for case_id in every_id if entry.names_case(case_id)]
    unseen = _of_other_files(entry, every_id)
    passed = {
        record.target: {result.case.id for result in record.results if result.status is Status.PASS}
        for record in records
        if entry.applies(record.target, record.environment)
    }
    if not any(passes.intersection(named) for passes in passed.values()):
        yield from [entry] if named or unseen else []
        return
    for target, passes in passed.items():
        if others := _literally(case_id for case_id in named if case_id not in passes) + unseen:
            yield replace(entry, target=_literally([target]), case=others)
    if idle := tuple(each for each in entry.target if not any(fnmatchcase(name, each) for name in passed)):
        yield replace(entry, target=idle)


def _of_other_files(entry: Expectation, every_id: Sequence[str]) -> tuple[str, ...]:
    """Its globs over the cases of matrix files that this run was not given. No suite holds those."""
    own = [pattern for pattern in entry.case if pattern.startswith(USERS_PREFIX)]
    return tuple(pattern for pattern in own if not any(fnmatchcase(each, pattern) for each in every_id))


def _checks(result: Result) -> tuple[str, ...]:
    if result.status is Status.FAIL and result.findings:
        return tuple(dict.fromkeys(finding.check for finding in result.findings))
    return (result.status.value,)


def _symptom(result: Result) -> str:
    if result.findings:
        return f"observed {result.findings[0].observed}; expected {result.findings[0].expected}"
    return result.detail.strip().partition("\n")[0] or result.status.value


def _versions_of(library: str, environment: Environment | None) -> list[str | None]:
    if environment is None:
        return []
    if library == "cuda":
        return [environment.cuda] if environment.cuda else []
    return [
        loaded.version
        for loaded in environment.libraries
        if canonicalize_name(library) in map(canonicalize_name, (loaded.name, loaded.distribution or ""))
    ]


def _within(version: str | None, versions: str) -> bool:
    try:
        return SpecifierSet(versions).contains(Version(version or ""), prereleases=True)
    except InvalidVersion:
        return False


def _matches(text: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def _literally(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(glob.escape, texts))


def _quoted(text: str) -> str:
    # Without control characters, a JSON string is a TOML string.
    return json.dumps(printable(text, multiline=True), ensure_ascii=False)
