"""The hand-written part of the list of faults: faults.toml, which describes its own keys."""

from __future__ import annotations

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chol_conformance.expectations.entry import Expectation, failed_checks
from chol_conformance.expectations.shipped import is_third_party
from chol_conformance.model.case import Case
from chol_conformance.model.verdict import Result
from chol_conformance.records.record import Environment

FILE = Path(__file__).with_name("faults.toml")


@dataclass(frozen=True, slots=True, eq=False)
class Declaration:
    id: str
    summary: str
    trigger: str
    patterns: tuple[Expectation, ...]
    links: tuple[str, ...] = ()
    example: Case | None = None
    seen: str = ""
    blemish: bool = False

    @property
    def target(self) -> str:
        """The first that it names, whose library is at fault."""
        return self.patterns[0].target[0].rstrip("*")


@functools.cache
def declared() -> tuple[Declaration, ...]:
    return tuple(_parse(name, entry) for name, entry in tomllib.loads(FILE.read_text("utf-8")).items())


def covering(target: str, environment: Environment | None, result: Result) -> list[Declaration]:
    """Those that name a faulty result's cause; none if it failed a further check that nothing explains."""
    named = [(each, p) for each, p in _naming_case(target, result.case.id) if p.applies(target, environment)]
    explaining = [[each for each, p in named if p.names_check(check)] for check in failed_checks(result)]
    return list(dict.fromkeys(explaining[0])) if all(explaining) else []


@functools.cache
def _naming_case(target: str, case_id: str) -> list[tuple[Declaration, Expectation]]:
    return [(each, pattern) for each, pattern in _naming(target) if pattern.names_case(case_id)]


@functools.cache
def _naming(target: str) -> list[tuple[Declaration, Expectation]]:
    every = ((each, pattern) for each in declared() for pattern in each.patterns)
    return [
        (each, pattern) for each, pattern in every if is_third_party(target) and pattern.names_target(target)
    ]


def _parse(name: str, entry: dict[str, Any]) -> Declaration:
    links = tuple(entry.get("links", ()))

    def pattern(keys: dict[str, Any]) -> Expectation:
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in keys.items()}
        return Expectation(reason=entry["summary"], link=next(iter(links), None), **fields)

    return Declaration(
        name,
        entry["summary"],
        entry["trigger"],
        tuple(map(pattern, entry["match"])),
        links,
        Case.parse(entry["example"]) if "example" in entry else None,
        entry.get("seen", ""),
        entry.get("blemish", False),
    )
