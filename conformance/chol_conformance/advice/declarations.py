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

    def covers(self, target: str, environment: Environment | None, result: Result) -> bool:
        """Whether it explains every check that a faulty result failed."""
        case_id = result.case.id
        named = [p for p in self.patterns if p.applies(target, environment) and p.names_case(case_id)]
        return all(any(each.names_check(check) for each in named) for check in failed_checks(result))


@functools.cache
def declared() -> tuple[Declaration, ...]:
    return tuple(_parse(name, entry) for name, entry in tomllib.loads(FILE.read_text("utf-8")).items())


@functools.cache
def naming(target: str) -> tuple[Declaration, ...]:
    """The declarations that may cover a target's results."""
    named = (each for each in declared() if any(p.names_target(target) for p in each.patterns))
    return tuple(named) if is_third_party(target) else ()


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
